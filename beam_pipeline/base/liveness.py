"""Telling whether a run is still alive.

A worker process asks so that it can exit with its driver. Another run asks before it deletes this run's work.
"""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# A run that is not known to have ended, such as one on a cluster, is taken to be alive for this long.
PRESUMED_ALIVE_SECONDS = 24 * 3600

_LOCK_FILE = "driver"

# The progress folders of the local runs that this process is driving now.
_live_folders: set[str] = set()


@dataclass(frozen=True)
class Owner:
    """Identifies a run in stored records, so that another run can tell whether it has ended."""

    # When the run began, in seconds since 1970.
    since: float
    # Only for a local run: its progress folder, its driver's process id, and the machine on which that id is valid.
    folder: str = ""
    process: int = 0
    machine: str = ""


@contextmanager
def alive(folder: str) -> Iterator[None]:
    """Marks the local run with this progress folder as alive until the block ends.

    The mark is a file lock, so the kernel removes it if the driver is killed.
    """
    descriptor = os.open(os.path.join(folder, _LOCK_FILE), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _live_folders.add(folder)
        yield
    finally:
        _live_folders.discard(folder)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing alone would leave the lock to a forked child.
        os.close(descriptor)


def wait_for_end(folder: str) -> None:
    """Blocks a worker process until its driver leaves `alive(folder)` or dies."""
    with suppress(FileNotFoundError), open(os.path.join(folder, _LOCK_FILE), "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)


def local_owner(folder: str, driver: int) -> Owner:
    """Identifies a run on this machine by its progress folder and its driver's process id."""
    return Owner(time.time(), folder, driver, _this_machine())


def cluster_owner() -> Owner:
    """Identifies a run on a cluster by its start time alone, since the job may outlive its driver."""
    return Owner(time.time())


def has_ended(run: Owner) -> bool:
    """Whether the run's process is known to be gone, or the run is too old to be presumed alive."""
    if run.machine == _this_machine():
        if run.process == os.getpid():
            return run.folder not in _live_folders
        try:
            os.kill(run.process, 0)
        except ProcessLookupError:
            return True
        except PermissionError:  # It exists, and belongs to another user.
            pass
    return abs(time.time() - run.since) > PRESUMED_ALIVE_SECONDS  # Its clock may have been ahead.


def _this_machine() -> str:
    """A name for the scope of a process id: the host, and on Linux also the boot and the container."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text().strip(), os.readlink("/proc/self/ns/pid")]
    return " ".join(parts)
