"""Handing the graph to a cluster's runner."""

import os
import re
import uuid
from contextlib import ExitStack, suppress
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions, SetupOptions
from apache_beam.runners.portability import portable_runner

from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.errors import Error, RunnerError, UsageError
from beam_pipeline.pipeline.failures import summary
from beam_pipeline.pipeline.transforms import RunGraph, reported_outcome
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.dataflow import DataflowJob
from beam_pipeline.runners.job import ClusterJob, Ending, Failed, Report, Succeeded, in_background
from beam_pipeline.runners.portable import PortableJob


def submit(
    settings: JobSettings, given: BeamOptions, channel: Channel, report: Report, afterwards: ExitStack
) -> ClusterJob | None:
    """Starts the job, or raises UsageError or RunnerError. Returns None where the options only write a template.

    What Beam opens for the job, such as a job server or a connection, is closed with `afterwards`.
    """
    runner = None
    if given.runner == "dask":
        from beam_pipeline.runners.dask import cluster

        runner, channel = cluster.prepare(settings, given, channel, report)
    options = _options(settings, given)
    try:
        pipeline = beam.Pipeline(runner, options)
        _stop_job_server_afterwards(pipeline.runner, afterwards)
        pipeline | "BuildDataset" >> RunGraph(settings, channel)
        result = pipeline.run()
    except Exception as exception:
        raise _not_submitted(exception, given) from exception
    values = given.values
    if values["template_location"]:
        report(f"Wrote the job to {values['template_location']}.")
        return None
    if given.runner == "dask":
        job = cluster.DaskJob(result, report)
        afterwards.callback(job.close)
        return job
    if given.runner == "dataflow":
        return DataflowJob(result, pipeline.runner.dataflow_client, values["project"], values["region"], report)
    if isinstance(result, portable_runner.PipelineResult):
        return PortableJob(result)
    return OtherJob(result, options.get_all_options()["job_name"])


def _options(settings: JobSettings, given: BeamOptions) -> PipelineOptions:
    name = re.sub(r"[^a-z0-9]+", "-", f"imagenet-beam-{settings.split or 'dataset'}-{uuid.uuid4().hex[:8]}".lower())
    # The main session is the command line, which workers do not need.
    options = PipelineOptions(list(given.arguments), job_name=given.values["job_name"] or name, save_main_session=False)
    if setup_file := given.values["setup_file"]:
        # Beam enters the file's folder and then uses the path again.
        options.view_as(SetupOptions).setup_file = os.path.abspath(setup_file)
    if given.runner != "dataflow":
        # Else Beam stages a list of packages, which Flink's workers can fetch only from a volume of the job server.
        options.view_as(DebugOptions).add_experiment("disable_logging_submission_environment")
    return options


def _stop_job_server_afterwards(runner: Any, afterwards: ExitStack) -> None:
    """Stops the job server, if Beam starts one. Beam leaves that to `atexit`, which the command line skips."""
    if make := getattr(runner, "default_job_server", None):

        def make_and_register(options: PipelineOptions) -> Any:
            server = make(options)
            afterwards.callback(server.stop)
            return server

        runner.default_job_server = make_and_register


def _not_submitted(exception: Exception, given: BeamOptions) -> Error:
    """What to tell the user of an exception that Beam raised while it submitted the job."""
    values, cause = given.values, summary(exception)
    if isinstance(exception, ImportError) and given.runner == "dataflow":
        return UsageError("Dataflow needs Beam's gcp extra. Run: pip install 'apache-beam[gcp]'")
    if isinstance(exception, ValueError):  # This is how Beam refuses an option.
        return UsageError(cause)
    # Beam raises a plain RuntimeError here, so only its text tells.
    if values["setup_file"] and "sdist" in str(exception):
        return UsageError(
            f"Beam could not build a source distribution from {values['setup_file']}. It uses the tools of this "
            "environment, so run: pip install --upgrade build setuptools. `python -m build --sdist` shows the cause."
        )
    if isinstance(exception, grpc.FutureTimeoutError) and values["job_endpoint"]:
        return RunnerError(f"No job server answers at {values['job_endpoint']}. Start it, or correct --job_endpoint.")
    return RunnerError(f"The job was not submitted: {cause}")


def announce(job: ClusterJob, report: Report) -> None:
    """Reports the job's id. Call it only once a signal would cancel the job: the user may press Ctrl-C at once."""
    report(f"Submitted the job {job.id}.")
    if isinstance(job, DataflowJob):
        report(job.console)


class OtherJob:
    """A job on a runner that the user has named by its class. Its state may not change unless someone waits for it."""

    how_to_look = "The runner's own tools show its state."
    how_to_cancel = "To cancel it yourself, use the runner's own tools."

    def __init__(self, result: Any, name: str) -> None:
        self.id = name
        self._result = result
        self._finished = in_background(result.wait_until_finish)

    def poll(self) -> Ending | None:
        if not self._finished.done():
            return None
        if exception := self._finished.exception():
            return Failed(exception)
        with suppress(NotImplementedError):
            return Succeeded(reported_outcome(self._result))
        return Succeeded()

    def cancel(self) -> None:
        with suppress(NotImplementedError):  # The stop mark ends it then.
            self._result.cancel()
