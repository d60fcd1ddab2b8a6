"""Thread helpers that overlap waits for storage, while keeping memory bounded."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

REQUESTS_IN_FLIGHT = 32

_this_thread = threading.local()


class JobPool(Generic[R]):
    """A pool of `count` threads that share `cores` cores: some jobs compute while others wait for storage.

    Jobs take turns by computing inside `cpu_turn()`. A job's exception is raised by the call that would have returned
    its result.
    """

    def __init__(self, count: int, cores: int = 1) -> None:
        self._free_threads = threading.Semaphore(count)
        locks = {"cpu_lock": threading.Semaphore(cores), "python_lock": threading.Lock()}
        self._pool = ThreadPoolExecutor(count, initializer=lambda: vars(_this_thread).update(locks))
        self._jobs: list[Future[R]] = []

    def start(self, job: Callable[[], R]) -> list[R]:
        """Starts `job` once a thread is free. Returns the results of the jobs that ended since the last call."""
        self._free_threads.acquire()
        ended = [future for future in self._jobs if future.done()]
        self._jobs = [future for future in self._jobs if future not in ended]
        self._jobs.append(self._pool.submit(job))
        self._jobs[-1].add_done_callback(lambda _: self._free_threads.release())
        return [future.result() for future in ended]

    def finish(self) -> list[R]:
        """Waits for all jobs, and returns the results that `start` has not returned."""
        self._pool.shutdown()
        return [future.result() for future in self._jobs]


def cpu_turn() -> AbstractContextManager[object]:
    """The lock to hold while computing, so that the threads of a `JobPool` share its cores. Elsewhere it is a no-op."""
    return getattr(_this_thread, "cpu_lock", None) or nullcontext()


def python_turn() -> AbstractContextManager[object]:
    """Like `cpu_turn`, for work that holds the GIL but for many very short calls. Take it before `cpu_turn`.

    Two threads would hand each other the GIL at each of those calls, which takes longer than the call.
    """
    return getattr(_this_thread, "python_lock", None) or nullcontext()


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], width: int = REQUESTS_IN_FLIGHT
) -> Generator[R, None, None]:
    """Like `map`, with up to `width` calls running ahead of the consumer."""
    if width <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(width)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def read_ahead(chunks: Iterator[bytes], depth: int = 4) -> Iterator[bytes]:
    """Yields the same chunks, while another thread produces up to `depth` of them ahead of the consumer."""
    pool = ThreadPoolExecutor(1)
    pending = deque(pool.submit(next, chunks, None) for _ in range(depth))
    try:
        while (chunk := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, chunks, None))
            yield chunk
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Lists of `size` items, of which the last may be shorter. `itertools.batched` needs Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
