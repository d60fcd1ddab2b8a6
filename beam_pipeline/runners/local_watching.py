"""Following a pipeline on this machine to its end. `watching` does the same for a job on a cluster."""

from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from beam_pipeline.base.progress import Progress
from beam_pipeline.channel import Channel, Failure
from beam_pipeline.dataset import workspace
from beam_pipeline.errors import Error, RunnerError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline.failures import unwrap
from beam_pipeline.pipeline.transforms import reported_outcome
from beam_pipeline.runners.job import in_background
from beam_pipeline.runners.watching import show_progress

_GRACE_SECONDS = 5
_POLL_SECONDS = 0.25


def wait(
    pipeline: Any, channel: Channel, on_progress: Callable[[Progress], None], check_workers: Callable[[], None]
) -> Outcome:
    """Runs the pipeline on another thread, so that neither a signal nor a failure has to wait for the runner.

    `check_workers` is called now and then, and may raise.
    """
    job = in_background(lambda: _result_once_ended(pipeline))

    def has_ended(within: float) -> bool:
        return bool(futures.wait([job], within).done)

    try:
        while not has_ended(_POLL_SECONDS):
            if channel.failure():
                has_ended(_GRACE_SECONDS)
                break
            check_workers()
            show_progress(channel, on_progress)
    except BaseException:
        channel.fail(RunnerError("The run was interrupted."))
        has_ended(_GRACE_SECONDS)
        raise
    finally:
        channel.wait_for_steps(_GRACE_SECONDS)
    return _outcome(job, channel)


def raise_failure(failure: Failure | None) -> None:
    """Once the workers have stopped: tidies up after their failure, if they had one, and raises it."""
    if failure is None:
        return
    if failure.to_tidy:
        with suppress(Error):
            workspace.tidy(failure.to_tidy)
    raise failure.error()


def _result_once_ended(pipeline: Any) -> Any:
    result = pipeline.run()
    result.wait_until_finish()
    return result


def _outcome(job: Future[Any], channel: Channel) -> Outcome:
    """The outcome or the error of a job that has ended, by whichever way it has reached the driver."""
    raise_failure(channel.failure())
    if not job.done():
        raise RunnerError("The job failed. The same command carries on where it stopped.")
    if exception := job.exception():
        raise unwrap(exception)
    if outcome := reported_outcome(job.result()):
        return outcome
    raise RunnerError("The job ended without a result. The same command carries on where it stopped.")
