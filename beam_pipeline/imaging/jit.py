"""The decorator that compiles the imaging kernels with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compiles `function` on its first call, to run without the GIL. The code is cached on disk if possible."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # Both the install and the home folder are read-only.
        return numba.njit(function, nogil=True, error_model="numpy")
