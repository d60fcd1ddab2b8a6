"""Running on this machine, on every core, with no network."""

import os
import tempfile
from collections.abc import Callable

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms import environments

from beam_pipeline.concurrency import core_count
from beam_pipeline.errors import UsageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline import worker
from beam_pipeline.pipeline.beam_options import BeamOptions
from beam_pipeline.pipeline.graph import Build
from beam_pipeline.pipeline.waiting import wait
from beam_pipeline.progress import Channel, Progress
from beam_pipeline.settings import Settings

# Past these, queueing for the GIL costs more than starting processes. docs/performance.md has the measurements.
_MOST_THREADS = 2
_MOST_BYTES_WITHOUT_PIXELS = 1 << 30


def prefers_processes(settings: Settings, workers: int) -> bool:
    if workers != _MOST_THREADS or settings.needs_pixels or settings.dry_run:
        return workers > _MOST_THREADS
    # Only files on a disk tell their size before they are listed.
    return sum(map(os.path.getsize, filter(os.path.isfile, settings.input))) > _MOST_BYTES_WITHOUT_PIXELS


def run(settings: Settings, given: BeamOptions, on_progress: Callable[[Progress], None]) -> Outcome:
    arguments = given.arguments if not given.runner else ()  # A dry run stays here, whatever runner is named.
    named = {argument.partition("=")[0] for argument in arguments}
    workers = (given.values["direct_num_workers"] if "--direct_num_workers" in named else 0) or core_count()
    if workers < 0:
        raise UsageError("--direct_num_workers must be 1 or more, or 0 for one a core.")
    mode = "multi_processing" if prefers_processes(settings, workers) else "multi_threading"
    if "--direct_running_mode" in named:
        mode = given.values["direct_running_mode"]
    options = PipelineOptions(list(arguments), save_main_session=False)
    direct = options.view_as(DirectOptions)
    direct.direct_num_workers = 1 if mode == "in_memory" else workers
    with tempfile.TemporaryDirectory(prefix="imagenet-beam-", ignore_cleanup_errors=True) as folder:
        channel, environment, look = Channel(folder, local=True), None, lambda: None
        if mode == "multi_processing":
            # Beam's own worker command breaks on a path with a space, and hangs when a worker is killed.
            environment = environments.SubprocessSDKEnvironment.from_command_string(worker.command(folder))
            mode, look = "in_memory", worker.watcher(channel, workers)
        direct.direct_running_mode = mode
        # Named outright: DirectRunner would first try to download another engine.
        pipeline = beam.Pipeline(FnApiRunner(default_environment=environment), options)
        pipeline | Build(settings, channel)
        return wait(lambda: pipeline.run().wait_until_finish(), channel, on_progress, every=0.25, look=look)
