"""Dealing a machine's GPUs out to its worker processes, with no framework."""

import ctypes
import fcntl
import os
import tempfile
from functools import cache
from itertools import count


@cache
def gpu_count() -> int:
    """The number of NVIDIA GPUs that this process may use. The driver's library heeds CUDA_VISIBLE_DEVICES."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    found = ctypes.c_int()
    return 0 if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(found)) else found.value


@cache
def own_device() -> str:
    """`cpu` on a machine without a GPU. Otherwise `cuda:N`, where the machine's processes take the GPUs in turn."""
    return f"cuda:{_take_turn() % gpu_count()}" if gpu_count() else "cpu"


def _take_turn() -> int:
    """The lowest number that no other process of this user holds. It is held by a lock, until the process ends."""
    for turn in count():
        path = os.path.join(tempfile.gettempdir(), f"imagenet-beam-{os.getuid()}-gpu-{turn}")
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            os.close(descriptor)
    return turn
