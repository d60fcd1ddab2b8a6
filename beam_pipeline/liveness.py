"""Whether a run is still alive. A local run's driver shows it by a lock, which the kernel drops with the process."""

import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

# A run on another machine, or on a cluster, cannot be seen. It is taken to be alive for this long.
PRESUMED_ALIVE_SECONDS = 24 * 3600

_LOCK_FILE = "driver"


@dataclass(frozen=True)
class Owner:
    """What others can tell a run by."""

    since: float
    # For a local run: the folder with its driver's lock, and where that path means this folder.
    folder: str = ""
    place: str = ""


@contextmanager
def alive(folder: str) -> Iterator[None]:
    """Held by a local run's driver for as long as it runs."""
    descriptor = os.open(os.path.join(folder, _LOCK_FILE), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing alone would leave the lock to a forked child.
        os.close(descriptor)


def wait_for_end(folder: str) -> None:
    """Returns once the driver has let go of its folder."""
    with suppress(FileNotFoundError):
        _lock_briefly(folder, fcntl.LOCK_SH)


def owner(folder: str | None) -> Owner:
    """`folder` holds the driver's lock, or None on a cluster."""
    return Owner(time.time(), folder or "", _place_of(folder) if folder else "")


def has_ended(run: Owner) -> bool:
    if run.place and run.place == _place_of(run.folder):
        try:
            _lock_briefly(run.folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        except FileNotFoundError:
            return True
        except BlockingIOError:
            return False
        except OSError:
            pass  # Another user's run.
    return abs(time.time() - run.since) > PRESUMED_ALIVE_SECONDS  # Its clock may have been ahead.


def _lock_briefly(folder: str, how: int) -> None:
    descriptor = os.open(os.path.join(folder, _LOCK_FILE), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
    finally:
        os.close(descriptor)


def _place_of(folder: str) -> str:
    """Containers and services on one host may each have a temporary folder of their own."""
    with suppress(OSError):
        parent = os.stat(os.path.dirname(folder))
        return f"{socket.gethostname()} {parent.st_dev} {parent.st_ino}"
    return ""
