"""Running on this machine, on every core, with no network."""

import os
from collections.abc import Callable
from contextlib import ExitStack

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import environments

from beam_pipeline.base.progress import Progress
from beam_pipeline.base.resources import default_workers, require_descriptors, require_threads
from beam_pipeline.channel import local_channel
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import UsageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs.registry import needs_pixels
from beam_pipeline.pipeline import flush_timer
from beam_pipeline.pipeline.transforms import RunGraph
from beam_pipeline.runners import worker
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.local_watching import wait

# Past these, queueing for the GIL costs more than starting processes. docs/performance.md has the measurements.
_MAX_THREADS = 2
_MAX_BYTES_WITHOUT_PIXELS = 1 << 30
# What Beam, gRPC and our own pools start in a build on a disk.
_BASE_THREADS, _THREADS_PER_WORKER = 56, 12
_BASE_SOCKETS, _SOCKETS_PER_WORKER = 12, 4


def prefers_processes(settings: Settings, workers: int) -> bool:
    """Whether this build is quicker with its workers as processes than as threads."""
    if workers != _MAX_THREADS or any(map(needs_pixels, settings.to_build)) or settings.dry_run:
        return workers > _MAX_THREADS
    # Only files on a disk tell their size before they are listed.
    return sum(map(os.path.getsize, filter(os.path.isfile, settings.input))) > _MAX_BYTES_WITHOUT_PIXELS


def run_locally(settings: Settings, given: BeamOptions, on_progress: Callable[[Progress], None]) -> Outcome:
    """Runs the graph with Beam's local runner, and waits for it. Nothing is retried: the first failure is raised."""
    arguments = given.arguments if not given.runner else ()  # A dry run stays here, whatever runner is named.
    named = {argument.partition("=")[0] for argument in arguments}
    workers = (given.values["direct_num_workers"] if "--direct_num_workers" in named else 0) or default_workers()
    if workers < 0:
        raise UsageError("--direct_num_workers must be 1 or more, or 0 for one a core.")
    if "--direct_running_mode" in named:
        mode, cores_per_worker = given.values["direct_running_mode"], 1
    elif prefers_processes(settings, workers):
        mode, cores_per_worker = "multi_processing", 1
    else:
        # Beam's own threads need gRPC, and each is dealt its jobs beforehand, so one may run out early.
        mode, cores_per_worker = "in_memory", workers
    options = PipelineOptions(list(arguments), save_main_session=False)
    direct = options.view_as(DirectOptions)
    direct.direct_num_workers = 1 if mode == "in_memory" else workers
    cores = direct.direct_num_workers * cores_per_worker
    require_threads(_BASE_THREADS + cores * _THREADS_PER_WORKER)
    require_descriptors(_BASE_SOCKETS + cores * _SOCKETS_PER_WORKER)
    flush_timer.turn_off()
    with local_channel() as channel, ExitStack() as afterwards:
        assert channel.folder
        environment, check_workers = None, lambda: None
        if mode == "multi_processing":
            # Beam's own worker command breaks on a path with a space, and hangs when a worker is killed.
            environment = environments.SubprocessSDKEnvironment.from_command_string(worker.command(channel.folder))
            mode, check_workers = "in_memory", afterwards.enter_context(worker.watching(channel.folder, workers))
        direct.direct_running_mode = mode
        # Named outright: DirectRunner would first try to download another engine.
        pipeline = beam.Pipeline(FnApiRunner(default_environment=environment), options)
        pipeline | RunGraph(settings, channel, cores_per_worker)
        return wait(pipeline, channel, on_progress, check_workers)
