"""Letting a Dask worker reuse the memory of one image for the next.

Dask starts workers with MALLOC_TRIM_THRESHOLD_ set, and glibc then maps fresh pages for every allocation over 128 kB.
Faulting those in took a fifth of a build's CPU time.
"""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The highest values that glibc would reach by itself.
_TRIM_BYTES, _MMAP_BYTES = 64 << 20, 32 << 20


def reuse_freed_memory() -> None:
    """Lasts as long as this process. A threshold for mapping that the user has set is left alone."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _TRIM_BYTES)
