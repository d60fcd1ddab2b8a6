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
from beam_pipeline.pipeline.failures import unwrap
from beam_pipeline.runners import watching
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.job import Cancelled, ClusterJob, Ending, Failed, Report, Succeeded, in_background
from beam_pipeline.runners.local_watching import raise_failure
from beam_pipeline.runners.preconditions import check_submission
from beam_pipeline.runners.submission import announce, submit

# Well within the 30 s that Kubernetes and Slurm leave between SIGTERM and SIGKILL.
MARK_HEAD_START_SECONDS = 5.0
_CARRY_ON = "The same command carries on where it stopped."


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

    Ctrl-C leaves a stop mark and cancels the job. The mark outlasts this process, since a runner may start or go on
    with a job that it has called cancelled.
    """
    for warning in check_submission(given, settings, waits=waits, shared_paths=shared_paths):
        report(f"Warning: {warning}")
    with ExitStack() as afterwards:
        if not waits or given.values["template_location"]:
            job = submit(settings, given, Channel(), report, afterwards)
            if job:
                announce(job, report)
            job_id = job.id if job else None
            return Outcome("submitted", settings.split, settings.output, job_id=job_id, labelled=settings.is_labelled)
        space = Workspace(settings.output, settings.split, "")
        channel, job = _new_channel(space), None
        try:
            job = submit(settings, given, channel, report, afterwards)
            assert job
            announce(job, report)
            ending = watching.watch(job, channel, on_progress)
        except watching.LostSight:
            raise  # The job may go on, and then still writes to its channel.
        except BaseException as exception:
            # An interrupted submission may have made a job. Only Dask drops that along with this process.
            if job or not (isinstance(exception, Error) or given.runner == "dask"):
                if not job:
                    report("The runner may have got the job already. If that starts, it fails at its first step.")
                _stop(job, channel, RunnerError("The run was interrupted."), report)
            else:
                _delete_channel(space, channel)
            raise
        return replace(_outcome(job, ending, space, channel, report), job_id=job.id)


def _outcome(job: ClusterJob, ending: Ending | None, space: Workspace, channel: Channel, report: Report) -> Outcome:
    """The outcome or the error of a job, by whichever way it has reached the driver."""
    if outcome := channel.outcome() or (ending.outcome if isinstance(ending, Succeeded) else None):
        _delete_channel(space, channel)
        return outcome
    if isinstance(ending, Cancelled):
        error: Error = RunnerError(f"The job {job.id} was cancelled from elsewhere. {_CARRY_ON}")
        _stop(None, channel, error, report)
        raise error
    error = RunnerError(f"The job ended without a result. {_CARRY_ON}")
    if isinstance(ending, Failed):
        error = unwrap(ending.cause)
    channel.fail(error)
    failure = channel.failure()
    watching.cancel(job, report)
    time.sleep(2 * STOP_CHECK_SECONDS)  # Until the other workers have seen the mark.
    if ending or watching.has_ended(job):
        _delete_channel(space, channel)
    else:  # The runner may retry the step that failed, and without the mark that could go on to publish.
        _delete_progress(channel)
    raise_failure(failure)
    raise error


def _stop(job: ClusterJob | None, channel: Channel, reason: Error, report: Report) -> None:
    """Leaves the stop mark, and cancels the job. Storage that is slow does not hold the cancelling up for long."""
    marking = in_background(lambda: channel.fail(reason))
    futures.wait([marking], MARK_HEAD_START_SECONDS)
    if job:
        watching.cancel(job, report)
    marking.result()
    if not channel.failure():
        report(f"Warning: no stop mark could be left in {channel.folder}, so workers that run on may publish.")
    _delete_progress(channel)


def _delete_progress(channel: Channel) -> None:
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
