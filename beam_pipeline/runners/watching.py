"""Following a job on a cluster to its end, and stopping it."""

import time
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress

from beam_pipeline.base.progress import Progress
from beam_pipeline.channel import Channel
from beam_pipeline.errors import Error, RunnerError
from beam_pipeline.pipeline.failures import summary
from beam_pipeline.runners.job import ClusterJob, Ending, Report, in_background

POLL_SECONDS = 2.0
# Longer than Dataflow's quotas, which count requests by the minute, and than a job server's restart.
MAX_UNSEEN_SECONDS = 180.0
MAX_CANCEL_SECONDS = 60.0
MAX_POLL_SECONDS = 15.0


class LostSight(RunnerError):
    """The runner no longer says how the job is, and the job may well be running."""


def watch(job: ClusterJob, channel: Channel, on_progress: Callable[[Progress], None]) -> Ending | None:
    """How the job has ended. None if the workers have left a failure or an outcome, and the runner lags behind.

    A poll that fails or hangs is tried again. Raises LostSight if none has been answered for some minutes.
    """
    # Timed from a question, not from the last answer, since a busy bucket can hold this loop up for minutes.
    unanswered_since: float | None = time.monotonic()
    poll, problem = in_background(job.poll), "It does not answer."
    while True:
        next_round = time.monotonic() + POLL_SECONDS
        if has_returned := bool(futures.wait([poll], POLL_SECONDS).done):
            if exception := poll.exception():
                problem = summary(exception)
            elif ending := poll.result():
                return ending
            else:
                unanswered_since, problem = None, "It does not answer."
        is_lost = unanswered_since is not None and time.monotonic() - unanswered_since > MAX_UNSEEN_SECONDS
        if channel.failure():
            return None
        if is_lost:
            if channel.outcome():
                return None
            raise LostSight(
                f"Lost sight of the job {job.id}: {problem} The job may still be running, and may yet publish. "
                f"Look before you run the command again. {job.how_to_look}"
            )
        show_progress(channel, on_progress)
        time.sleep(max(0, next_round - time.monotonic()))
        if has_returned:
            poll, unanswered_since = in_background(job.poll), unanswered_since or time.monotonic()


def cancel(job: ClusterJob, report: Report) -> None:
    """Asks the runner to end the job, again and again for a while: Dataflow refuses while a job is pending."""
    deadline, is_first_try = time.monotonic() + MAX_CANCEL_SECONDS, True
    while True:
        try:
            in_background(job.cancel).result(max(POLL_SECONDS, deadline - time.monotonic()))
            return
        except Exception as exception:
            problem = summary(exception)
        if time.monotonic() > deadline:
            report(f"Warning: the job {job.id} was not cancelled, and may still run: {problem} {job.how_to_cancel}")
            return
        if is_first_try:  # Said now, since a second Ctrl-C or a SIGKILL may follow.
            report(
                f"The job {job.id} cannot be cancelled yet: {problem} Trying for {MAX_CANCEL_SECONDS:.0f} s. "
                f"{job.how_to_cancel}"
            )
        is_first_try = False
        time.sleep(POLL_SECONDS)


def show_progress(channel: Channel, on_progress: Callable[[Progress], None]) -> None:
    """Passes on how far the workers have come, if they have said."""
    progress = None
    with suppress(Error, OSError):  # The job does not depend on our watching it.
        progress = channel.progress()
    if progress:
        on_progress(progress)


def has_ended(job: ClusterJob) -> bool:
    """Asks the runner once whether the job has ended. An error, or no answer in time, counts as no."""
    with suppress(Exception):
        return in_background(job.poll).result(MAX_POLL_SECONDS) is not None
    return False
