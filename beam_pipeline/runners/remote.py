"""A build on a cluster, from its submission to its outcome."""

import time
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import replace

from beam_pipeline.base.progress import Progress
from beam_pipeline.channel import STOP_CHECK_SECONDS, Channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.dataset.workspace import Workspace, delete_run_folder
from beam_pipeline.errors import Error, RunnerError, StorageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline.failures import RERUN_HINT, summary
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.job import Cancelled, ClusterJob, Ending, Job, Report, in_background, outcome_of, watch
from beam_pipeline.runners.preconditions import check_submission
from beam_pipeline.runners.submission import announce, submit

POLL_SECONDS = 2.0
# Longer than Dataflow's quotas, which count requests by the minute, and than a job server's restart.
MAX_UNSEEN_SECONDS = 180.0
MAX_CANCEL_SECONDS = 60.0
MAX_POLL_SECONDS = 15.0
# Well within the 30 s that Kubernetes and Slurm leave between SIGTERM and SIGKILL.
MARK_HEAD_START_SECONDS = 5.0


def run_on_cluster(
    settings: JobSettings,
    given: BeamOptions,
    on_progress: Callable[[Progress], None],
    report: Report,
    *,
    waits: bool,
    shared_paths: bool,
) -> Outcome:
    """Submits the graph as a job and, if `waits`, watches it to its end.

    Ctrl-C leaves a stop mark and cancels the job. The mark outlasts this process, since a runner may start or continue
    a job that it reports as cancelled.
    """
    for warning in check_submission(given, settings, waits=waits, shared_paths=shared_paths):
        report(f"Warning: {warning}")
    with ExitStack() as afterwards:
        if not waits or given.values["template_location"]:
            if submitted := submit(settings, given, Channel(), report, afterwards):
                announce(submitted, report)
            job_id = submitted.id if submitted else None
            return Outcome("submitted", settings.split, settings.output, job_id=job_id, labelled=settings.is_labelled)
        space = Workspace(settings.output, settings.split, "")
        channel, job = _new_channel(space), None
        try:
            submitted = submit(settings, given, channel, report, afterwards)
            assert submitted
            job = _RetryingJob(submitted, report)
            announce(submitted, report)
            ending = watch(job, channel, on_progress)
        except _LostSight:
            if not (channel.failure() or channel.outcome()):
                raise  # The job may go on, and then still writes to its channel.
            ending = None
        except BaseException as exception:
            # An interrupted submission may have made a job. Only Dask drops that along with this process.
            if job or not (isinstance(exception, Error) or given.runner == "dask"):
                if not job:
                    report("The runner may have got the job already. If that starts, it fails at its first step.")
                _stop(job, channel, RunnerError("The run was interrupted."), report)
            else:
                _delete_channel(space, channel)
            raise
        assert job
        if isinstance(ending, Cancelled) and not channel.outcome():
            error = RunnerError(f"The job {job.id} was cancelled from elsewhere. {RERUN_HINT}")
            _stop(None, channel, error, report)
            raise error
        outcome = outcome_of(ending, channel, lambda: _stop_after_failure(job, ending, space, channel))
        _delete_channel(space, channel)
        return replace(outcome, job_id=job.id)


class _LostSight(RunnerError):
    """The runner no longer reports the job's state, and the job may still be running."""


class _RetryingJob:
    """A cluster's job whose calls are repeated when they fail, and do not hold up the driver when they hang."""

    def __init__(self, job: ClusterJob, report: Report) -> None:
        self.id = job.id
        self._job, self._report = job, report
        self._pending_poll: futures.Future[Ending | None] | None = None
        self._next_poll_at = 0.0
        # Timed from a request, not from the last answer, since a busy bucket can delay the next poll for minutes.
        self._unanswered_since: float | None = None
        self._last_error: BaseException | None = None

    def poll(self) -> Ending | None:
        """Takes about POLL_SECONDS while the job runs. Raises _LostSight after some minutes without an answer."""
        time.sleep(max(0, self._next_poll_at - time.monotonic()))
        self._next_poll_at = time.monotonic() + POLL_SECONDS
        self._unanswered_since = self._unanswered_since or time.monotonic()
        poll = self._pending_poll = self._pending_poll or in_background(self._job.poll)
        if futures.wait([poll], POLL_SECONDS).done:
            self._pending_poll, self._last_error = None, poll.exception()
            if not self._last_error:
                self._unanswered_since = None
                return poll.result()
        if time.monotonic() - self._unanswered_since > MAX_UNSEEN_SECONDS:
            problem = summary(self._last_error) if self._last_error else "It does not answer."
            raise _LostSight(
                f"Lost sight of the job {self.id}: {problem} The job may still be running, and may yet publish. "
                f"Look before you run the command again. {self._job.how_to_look}"
            )
        return None

    def cancel(self) -> None:
        """Keeps trying for a while, since Dataflow refuses while a job is pending. Warns if that does not succeed."""
        deadline, is_first_try, advice = time.monotonic() + MAX_CANCEL_SECONDS, True, self._job.how_to_cancel
        while True:
            try:
                in_background(self._job.cancel).result(max(POLL_SECONDS, deadline - time.monotonic()))
                return
            except Exception as exception:
                problem = summary(exception)
            if time.monotonic() > deadline:
                self._report(f"Warning: the job {self.id} was not cancelled, and may still run: {problem} {advice}")
                return
            if is_first_try:  # Said now, since a second Ctrl-C or a SIGKILL may follow.
                trying = f"Trying for {MAX_CANCEL_SECONDS:.0f} s."
                self._report(f"The job {self.id} cannot be cancelled yet: {problem} {trying} {advice}")
            is_first_try = False
            time.sleep(POLL_SECONDS)

    def has_ended(self) -> bool:
        """Asks the runner once. An error, or no answer in time, counts as no."""
        with suppress(Exception):
            return in_background(self._job.poll).result(MAX_POLL_SECONDS) is not None
        return False


def _stop(job: Job | None, channel: Channel, reason: Error, report: Report) -> None:
    """Leaves the stop mark, and cancels the job. Slow storage does not delay the cancelling for long."""
    marking = in_background(lambda: channel.fail(reason))
    futures.wait([marking], MARK_HEAD_START_SECONDS)
    if job:
        job.cancel()
    marking.result()
    if not channel.failure():
        report(f"Warning: no stop mark could be left in {channel.folder}, so workers that run on may publish.")
    with suppress(StorageError):
        channel.delete_progress()


def _stop_after_failure(job: _RetryingJob, ending: Ending | None, space: Workspace, channel: Channel) -> None:
    job.cancel()
    time.sleep(2 * STOP_CHECK_SECONDS)  # Until the other workers have seen the mark.
    if ending or job.has_ended():
        _delete_channel(space, channel)
    else:  # The mark must stay: the runner may retry the step that failed, which could go on to publish.
        with suppress(StorageError):
            channel.delete_progress()


def _new_channel(space: Workspace) -> Channel:
    """A channel beside the output, which is the one place that the driver and the workers are sure to share."""
    channel = Channel(space.new_channel())
    try:
        space.store.delete(channel.leave_proof())
    except StorageError as error:
        refusal = f"No job was submitted, since this command must be able to write to {space.root} too."
        raise StorageError(f"{refusal} {error}") from error
    return channel


def _delete_channel(space: Workspace, channel: Channel) -> None:
    assert channel.folder
    with suppress(StorageError):
        delete_run_folder(space, channel.folder)
