"""A running pipeline as its driver sees it, on this machine or on a cluster: watching it, and finding its outcome."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, TypeVar

from beam_pipeline.base.progress import Progress
from beam_pipeline.channel import Channel
from beam_pipeline.dataset import workspace
from beam_pipeline.errors import Error, RunnerError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline.failures import RERUN_HINT, unwrap

T = TypeVar("T")

# Each look at the progress lists a mark for every job so far. With thousands, looks become rarer, to take only this
# share of a core.
_SHARE_FOR_PROGRESS, _MAX_PAUSE_SECONDS = 0.02, 2

# Takes the lines that the user should see at once, such as warnings and a job's id.
Report = Callable[[str], None]


@dataclass(frozen=True)
class Succeeded:
    """The job has run to its end."""

    # None where the runner has no metrics to carry it.
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Failed:
    """The runner has given up on the job."""

    cause: BaseException


@dataclass(frozen=True)
class Cancelled:
    """Someone other than this driver has ended the job."""


Ending = Succeeded | Failed | Cancelled


class Job(Protocol):
    """A pipeline that has been started."""

    def poll(self) -> Ending | None:
        """How the job has ended, or None while it runs."""

    def cancel(self) -> None:
        """Asks the job to end."""


class ClusterJob(Job, Protocol):
    """A job on a cluster. Its methods call a service, so they may block or raise anything, whatever the job's state."""

    # The name by which the runner knows the job.
    id: str
    # A sentence each, on how the user can see the job's state and cancel it without us.
    how_to_look: str
    how_to_cancel: str


def watch(job: Job, channel: Channel, on_progress: Callable[[Progress], None]) -> Ending | None:
    """Shows progress until the job ends, and returns how. Returns None if a worker reports a failure before that.

    The job's `poll` must wait a moment before it returns None.
    """
    due = 0.0
    while not (ending := job.poll()) and not channel.failure():
        if time.monotonic() < due:
            continue
        progress, start = None, time.thread_time()
        with suppress(Error, OSError):  # The job does not depend on our watching it.
            progress = channel.progress()
        due = time.monotonic() + min(_MAX_PAUSE_SECONDS, (time.thread_time() - start) / _SHARE_FOR_PROGRESS)
        if progress:
            on_progress(progress)
    return ending


def outcome_of(ending: Ending | None, channel: Channel, stop_workers: Callable[[], None]) -> Outcome:
    """The outcome of a job that `watch` has returned from, from its channel or from its runner.

    If it has none, this leaves the stop mark, calls `stop_workers`, tidies up, and raises the job's first failure.
    """
    if outcome := channel.outcome() or (ending.outcome if isinstance(ending, Succeeded) else None):
        return outcome
    error: Error = RunnerError(f"The job ended without a result. {RERUN_HINT}")
    if isinstance(ending, Failed):
        error = unwrap(ending.cause)
    if not channel.failure():  # A worker's own failure says more than the runner's.
        channel.fail(error)
    failure = channel.failure()  # Read now, since `stop_workers` may delete the channel.
    stop_workers()
    if failure and failure.to_tidy:
        with suppress(Error):
            workspace.tidy(failure.to_tidy)
    raise failure.error() if failure else error


def in_background(function: Callable[[], T]) -> Future[T]:
    """Calls `function` on a daemon thread. A pool's thread would hold up the process's exit."""
    future: Future[T] = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as exception:
            future.set_exception(exception)

    threading.Thread(target=call, daemon=True).start()
    return future
