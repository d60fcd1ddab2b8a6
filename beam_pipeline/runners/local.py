"""Running on this machine, on every core, with no network."""

import os
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import environments

from beam_pipeline.base.progress import Progress
from beam_pipeline.base.resources import default_workers, require_descriptors, require_threads
from beam_pipeline.channel import Channel, local_channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.conversion.computing import forget_model
from beam_pipeline.errors import RunnerError, UsageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs.registry import needs_pixels
from beam_pipeline.pipeline import transforms
from beam_pipeline.pipeline.transforms import RunGraph, reported_outcome
from beam_pipeline.runners import worker
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.job import Ending, Failed, Succeeded, in_background, outcome_of, watch
from beam_pipeline.user_code.devices import gpu_count

# Above these, waiting for the GIL costs more than starting processes. docs/performance.md has the measurements.
_MAX_THREADS = 2
_MAX_BYTES_WITHOUT_PIXELS = 1 << 30
# What Beam, gRPC and our own pools start in a build on a disk.
_BASE_THREADS, _THREADS_PER_WORKER = 56, 12
_BASE_SOCKETS, _SOCKETS_PER_WORKER = 12, 4
_POLL_SECONDS = 0.25
# How long workers get to stop after a failure or a signal.
_GRACE_SECONDS = 5


def prefers_processes(settings: JobSettings, workers: int) -> bool:
    """Whether this build is quicker with its workers as processes than as threads."""
    if any(split.map for split in settings.to_build) and not settings.dry_run:  # It runs one call at a time.
        return workers > 1
    if workers != _MAX_THREADS or any(map(needs_pixels, settings.to_build)) or settings.dry_run:
        return workers > _MAX_THREADS
    # Only files on a disk tell their size before they are listed.
    return sum(map(os.path.getsize, filter(os.path.isfile, settings.input))) > _MAX_BYTES_WITHOUT_PIXELS


def run_locally(settings: JobSettings, given: BeamOptions, on_progress: Callable[[Progress], None]) -> Outcome:
    """Runs the graph with Beam's local runner, and waits for it. Nothing is retried: the first failure is raised."""
    arguments = given.arguments if not given.runner else ()  # A dry run stays here, whatever runner is named.
    named = {argument.partition("=")[0] for argument in arguments}
    workers = (given.values["direct_num_workers"] if "--direct_num_workers" in named else 0) or default_workers()
    if workers < 0:
        raise UsageError("--direct_num_workers must be 1 or more, or 0 for one a core.")
    if "--direct_running_mode" in named:
        mode, cores_per_worker = given.values["direct_running_mode"], 1
    elif any(split.compute for split in settings.to_build):
        # Each process loads the model, so there is one for each GPU. On a CPU, a framework uses every core by itself.
        processes = 1 if settings.dry_run else min(workers, gpu_count() or 1)
        mode, cores_per_worker = "multi_processing" if processes > 1 else "in_memory", workers // processes
        workers = processes
    elif prefers_processes(settings, workers):
        mode, cores_per_worker = "multi_processing", 1
    else:
        # Our threads in one worker. Beam's own talk over gRPC and get their jobs in advance, so one may finish early.
        mode, cores_per_worker = "in_memory", workers
    # The graph holds only our own transforms, and Beam's check of their type hints takes a sixth of the start-up.
    options = PipelineOptions(list(arguments), save_main_session=False, pipeline_type_check=False)
    direct = options.view_as(DirectOptions)
    direct.direct_num_workers = 1 if mode == "in_memory" else workers
    cores = direct.direct_num_workers * cores_per_worker
    require_threads(_BASE_THREADS + cores * _THREADS_PER_WORKER)
    require_descriptors(_BASE_SOCKETS + cores * _SOCKETS_PER_WORKER)
    transforms.turn_off_flush_timer()
    with local_channel() as channel, ExitStack() as afterwards:
        assert channel.folder
        afterwards.callback(forget_model)
        environment, check_workers = None, lambda: None
        if mode == "multi_processing":
            # Beam's own worker command breaks on a path with a space, and hangs when a worker is killed.
            environment = environments.SubprocessSDKEnvironment.from_command_string(worker.command(channel.folder))
            mode, check_workers = "in_memory", afterwards.enter_context(worker.watching(channel.folder, workers))
        direct.direct_running_mode = mode
        # Not DirectRunner, which would first try to download Prism.
        pipeline = beam.Pipeline(FnApiRunner(default_environment=environment), options)
        pipeline | RunGraph(settings, channel, cores_per_worker)
        job = _LocalJob(pipeline, channel, check_workers)
        try:
            ending = watch(job, channel, on_progress)
        except BaseException:
            channel.fail(RunnerError("The run was interrupted."))
            job.cancel()
            raise
        return outcome_of(ending, channel, job.cancel)


class _LocalJob:
    """Runs a pipeline on another thread, so that neither a signal nor a failure has to wait for the runner."""

    def __init__(self, pipeline: beam.Pipeline, channel: Channel, check_workers: Callable[[], None]) -> None:
        self._channel, self._check_workers = channel, check_workers
        self._result = in_background(pipeline.run)  # The local runner returns only once the job has ended.

    def poll(self) -> Ending | None:
        if futures.wait([self._result], _POLL_SECONDS).done:
            if exception := self._result.exception():
                return Failed(exception)
            return Succeeded(self._channel.outcome() or reported_outcome(self._result.result()))
        try:
            self._check_workers()
        except RunnerError as error:
            return Failed(error)
        return None

    def cancel(self) -> None:
        """The local runner cannot cancel. So this only waits for the workers, which end when they see the stop mark."""
        try:
            futures.wait([self._result], _GRACE_SECONDS)
        finally:
            self._channel.wait_for_steps(_GRACE_SECONDS)
