"""The cores, memory, threads and files that this process may use, and the errors for running out of them."""

import errno
import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from beam_pipeline.errors import RunnerError, UsageError

# The memory that one worker process needs. The driver needs as much.
WORKER_BYTES = 330_000_000

_PROC, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")
# A native library that cannot be mapped raises no MemoryError, so any failure this close to `ulimit -v` counts as a
# lack of memory. The largest library, Numba's, maps about 200 MB.
_ADDRESS_SPACE_MARGIN_BYTES = 400_000_000

_OUT_OF_MEMORY = (
    "The run is out of memory. Give it more (see `ulimit -v`, or the container's limit), or use fewer workers "
    "with --direct_num_workers. The same command carries on where it stopped."
)
_OUT_OF_THREADS = (
    "The system refuses more threads or processes. Raise `ulimit -u` or the container's process limit, "
    "or use fewer workers with --direct_num_workers."
)
_OUT_OF_FILES = "Too many files are open. Raise `ulimit -n`: the same command carries on where it stopped."


@cache
def core_count() -> int:
    """The cores that this process may use, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_cgroup_limits("", "cpu.max"), *_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def default_workers() -> int:
    """The number of local workers: one per core, or fewer if the container's memory limit requires it."""
    limits = [*_cgroup_limits("", "memory.max"), *_cgroup_limits("memory", "memory.limit_in_bytes")]
    workers = core_count()
    for (limit,) in limits:
        workers = min(workers, limit // WORKER_BYTES - 1)  # One share is the driver's.
    return max(1, workers)


def require_file_locks() -> None:
    """Raises UsageError on a system without `fcntl`, which is Windows. Only the readers work there."""
    try:
        import fcntl  # noqa: F401
    except ImportError as error:
        raise UsageError(
            "imagenet-beam needs Linux, macOS or WSL. On Windows, install and run it in WSL (wsl --install). "
            "`beam_pipeline.readers` reads a finished dataset on Windows too."
        ) from error


def require_threads(count: int) -> None:
    """Raises RunnerError unless `count` more threads can start.

    This is checked before a run, because gRPC waits for ever for a thread that did not start.
    """
    done, started = threading.Event(), []
    try:
        for _ in range(count):
            thread = threading.Thread(target=done.wait, daemon=True)
            thread.start()
            started.append(thread)
    except RuntimeError as error:
        advice = _OUT_OF_MEMORY if _address_space_was_full() else _OUT_OF_THREADS
        raise RunnerError(f"The run needs {count} threads, and {len(started)} started. {advice}") from error
    finally:
        done.set()
        for thread in started:
            thread.join()


def require_descriptors(count: int) -> None:
    """Raises RunnerError unless `count` more files can be opened.

    This is checked before a run, because gRPC would report only a closed channel.
    """
    try:
        with ExitStack() as opened:
            for _ in range(count):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        raise RunnerError(_OUT_OF_FILES) from error


def shortage(exception: BaseException) -> RunnerError | None:
    """The error for the user, if a lack of memory, threads or file descriptors explains `exception`."""
    code = exception.errno if isinstance(exception, OSError) else None
    if code in (errno.EMFILE, errno.ENFILE):
        return RunnerError(_OUT_OF_FILES)
    if isinstance(exception, MemoryError) or code == errno.ENOMEM or _address_space_was_full():
        return RunnerError(_OUT_OF_MEMORY)
    # Python has neither a type nor a code for a thread that cannot start, so only the text tells.
    if code == errno.EAGAIN or (isinstance(exception, RuntimeError) and "can't start new thread" in str(exception)):
        return RunnerError(_OUT_OF_THREADS)
    return None


def _address_space_was_full() -> bool:
    """Whether this process has at any time come close to its `ulimit -v`."""
    limit = re.search(r"Max address space\s+(\d+)", _read_or_empty(_PROC / "limits"))  # No match for "unlimited".
    peak = re.search(r"VmPeak:\s*(\d+) kB", _read_or_empty(_PROC / "status"))
    if limit is None or peak is None:
        return False
    return int(peak[1]) * 1024 > int(limit[1]) - _ADDRESS_SPACE_MARGIN_BYTES


def _cgroup_limits(controller: str, *names: str) -> Iterator[tuple[int, ...]]:
    """The numbers in these files, for each control group above this process that sets a limit.

    `controller` is empty for version 2 of control groups, which has one tree for all.
    """
    for line in _read_or_empty(_PROC / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):  # A container may see its own group as the top.
                contents = [_read_or_empty(_CGROUPS / controller / folder / name) for name in names]
                words = " ".join(contents).split()
                if words and all(word.isdigit() for word in words):  # "max" and -1 stand for no limit.
                    yield tuple(map(int, words))


def _read_or_empty(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
