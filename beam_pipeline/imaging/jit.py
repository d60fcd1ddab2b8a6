"""The decorator that compiles the imaging kernels with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])


class _QuickCache(FunctionCache):
    """Numba's cache on disk, but it loads a kernel without first importing all that the compiler may need.

    That includes SciPy's linear algebra, and takes half of Numba's start-up. Kernels may rely only on `math` and
    on the runtime that allocates arrays. If one is not in the cache, the compiler imports the rest itself.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        # Those imports are what the context's `refresh` does.
        return super().load_overload(signature, context.subtarget(refresh=lambda: None))


def compiled(function: F) -> F:
    """Compiles `function` on its first call, to run without the GIL. The code is cached on disk if possible."""
    kernel = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Both the install and the home folder are read-only.
        kernel._cache = _QuickCache(function)
    return kernel
