"""A local worker process. It holds a file lock, by which the driver notices its death, and it ends with the driver."""

import fcntl
import gc
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from beam_pipeline.base import liveness
from beam_pipeline.errors import RunnerError
from beam_pipeline.runners import beam_patches

_MAX_START_SECONDS = 60
_HIDE_FLAG = "--hide-connectors"
# glibc and Arrow each keep a heap for every thread. A worker's threads take turns, so one heap is no slower, and it
# saves 60 MB per worker when writing Parquet.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


def command(folder: str) -> str:
    """The shell command that starts a worker of the run whose channel is `folder`."""
    package_root = str(Path(__file__).parents[2])
    search_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), package_root]))
    program = [sys.executable, "-P", "-m", __name__, folder]
    if beam_patches.connectors_are_hidden():
        program.append(_HIDE_FLAG)
    variables = {name: os.environ.get(name, value) for name, value in _ONE_HEAP.items()} | {"PYTHONPATH": search_path}
    assignments = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    return f"{assignments} exec {shlex.join(program)}"


@contextmanager
def watching(folder: str, expected: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call now and then. It raises RunnerError once a worker has died, or has not started."""
    deadline = time.monotonic() + _MAX_START_SECONDS
    lock_files: dict[str, IO[bytes]] = {}  # Kept open, so that they work even if the folder is emptied.

    def check_workers() -> None:
        with suppress(OSError):
            for path in Path(folder).glob("worker-*"):
                if path.name not in lock_files:
                    lock_files[path.name] = opened.enter_context(path.open("rb"))
        for name, lock_file in lock_files.items():
            if _has_died(lock_file):
                raise RunnerError(
                    f"The worker process {name.removeprefix('worker-')} was killed, perhaps for lack of "
                    "memory. Run the same command again: it carries on where it stopped."
                )
        if len(lock_files) < expected and time.monotonic() > deadline:
            raise RunnerError("A worker process did not start. Try --direct_running_mode=multi_threading.")

    with ExitStack() as opened:
        yield check_workers


def _has_died(lock_file: IO[bytes]) -> bool:
    """A worker has died if its file is no longer locked, and is still empty."""
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return os.fstat(lock_file.fileno()).st_size == 0


def _serve(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The driver decides how a run ends.
    threading.Thread(target=_end_with_driver, args=(folder,), daemon=True).start()
    with open(os.path.join(folder, f"starting-{os.getpid()}"), "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        os.rename(lock_file.name, os.path.join(folder, f"worker-{os.getpid()}"))
        from apache_beam.runners.worker import sdk_worker_main

        from beam_pipeline.pipeline import failures

        beam_patches.silence_worker_tracebacks()
        with failures.hiding_wrapped_errors():
            sdk_worker_main.main([])
        lock_file.truncate(1)  # Marks a normal exit, and needs no room on the disk.


def _end_with_driver(folder: str) -> None:
    liveness.wait_for_end(folder)
    os._exit(0)


if __name__ == "__main__":
    gc.set_threshold(200_000)  # With the default, garbage collection takes a quarter of the start-up.
    if _HIDE_FLAG in sys.argv:
        beam_patches.hide_connectors()
    _serve(sys.argv[1])
    os._exit(0)
