"""A job on a Dask cluster: connecting, checking the cluster first, polling and cancelling."""

import json
import os
import time
from concurrent import futures
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import distributed
from dask.utils import parse_timedelta

from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.errors import RunnerError, UsageError
from beam_pipeline.pipeline.failures import RERUN_HINT, summary
from beam_pipeline.runners.beam_options import BeamOptions
from beam_pipeline.runners.dask import allocator, workers
from beam_pipeline.runners.dask.runner import SpreadingDaskRunner
from beam_pipeline.runners.job import Ending, Failed, Report, Succeeded, in_background

# Dask itself would wait for ever. This is long enough for a batch system to start a worker that has a node.
MAX_SECONDS_WITHOUT_WORKERS = 300.0
MAX_SECONDS_WITHOUT_FILE = 60.0  # NFS remembers for as long that a file was missing.
_SILENT_SECONDS = 3.0  # After this long, the user is told what the command is waiting for.
# Several partitions per thread let a quick worker take more. The minimum leaves some for workers that join late.
_PARTITIONS_PER_THREAD, _MIN_PARTITIONS = 4, 16
_WAITING = "Waiting for a Dask worker."


def prepare(
    settings: JobSettings, given: BeamOptions, channel: Channel, report: Report
) -> tuple[SpreadingDaskRunner, Channel]:
    """Checks the scheduler and each worker, and returns the runner and the channel to submit with.

    Raises RunnerError, which names them, if any cannot run this build.
    """
    with _connect(given, report) as client:
        try:
            channel = _check_cluster(client, settings, channel, report)
            client.run(allocator.reuse_freed_memory, on_error="ignore")
            partitions = max(_MIN_PARTITIONS, _PARTITIONS_PER_THREAD * sum(client.nthreads().values()))
        except OSError as error:
            raise RunnerError(f"The Dask scheduler has gone, and nothing was run: {summary(error)}") from error
    return SpreadingDaskRunner(given.values["npartitions"] or partitions), channel


def _check_cluster(client: Any, settings: JobSettings, channel: Channel, report: Report) -> Channel:
    if not client.nthreads():
        report(_WAITING)
        try:
            client.wait_for_workers(1, MAX_SECONDS_WITHOUT_WORKERS)
        except TimeoutError as error:
            raise _no_workers() from error
    ours, paths = workers.survey(settings), [channel.leave_proof(), *workers.paths_to_look_for(settings)]
    scheduler = in_background(lambda: _survey_scheduler(client, settings))  # Each survey first imports Beam.
    by_address = client.run(workers.survey_on_a_thread, settings, paths, on_error="return")
    found = {f"The worker {address}": survey for address, survey in by_address.items()}
    if lines := workers.problems(ours, found | {"The scheduler": scheduler.result()}):
        raise RunnerError(
            "The Dask cluster is not fit for this build, and nothing was run.", *(f"  {line}" for line in lines)
        )
    return replace(channel, has_coherent_disk=all(survey.has_coherent_disk for survey in (ours, *found.values())))


class DaskJob:
    """The one Dask future that stands for the whole graph."""

    how_to_look = "Dask's dashboard shows its state."
    how_to_cancel = "Dask drops it once this command has ended."

    def __init__(self, result: Any, report: Report) -> None:
        self._client, (self._future,) = result.client, result.futures
        self.id: str = self._client.id
        self._report = report
        self._without_workers_since: float | None = None

    def poll(self) -> Ending | None:
        try:
            # Waiting here, and not between polls, shows the end at once.
            self._future.result(timeout=1)
        except TimeoutError as error:
            return Failed(error) if self._future.status == "error" else self._failure_without_workers()
        except CancelledError:
            return Failed(RunnerError(f"The Dask scheduler has gone, or has dropped the job. {RERUN_HINT}"))
        except distributed.KilledWorker as error:
            died = f"Dask's workers died one after another, {error.last_worker.address} last"
            return Failed(RunnerError(f"{died}, perhaps for lack of memory. {RERUN_HINT}"))
        except Exception as exception:
            if self._future.status != "error":
                raise
            return Failed(exception)
        return Succeeded()

    def cancel(self) -> None:
        if not self._future.done():
            self._client.cancel([self._future])

    def close(self) -> None:
        """Ends the connection, which Beam leaves open."""
        with suppress(OSError):
            self._client.close(timeout=5)

    def _failure_without_workers(self) -> Failed | None:
        if self._client.nthreads():
            self._without_workers_since = None
        elif self._without_workers_since is None:
            self._without_workers_since = time.monotonic()
            self._report(_WAITING)
        elif time.monotonic() - self._without_workers_since > MAX_SECONDS_WITHOUT_WORKERS:
            return Failed(_no_workers())
        return None


def _survey_scheduler(client: Any, settings: JobSettings) -> workers.Survey | BaseException:
    """The scheduler unpickles the graph, so it needs the same code as the workers, though none of the paths."""
    try:
        return client.run_on_scheduler(workers.survey_on_a_thread, settings, [])
    except (ImportError, AttributeError) as error:
        return error


def _no_workers() -> RunnerError:
    return RunnerError(
        f"The Dask cluster has had no worker for {MAX_SECONDS_WITHOUT_WORKERS:.0f} s. Start some. {RERUN_HINT}"
    )


def _connect(given: BeamOptions, report: Report) -> Any:
    """A client of the scheduler, for the caller to close."""
    values = given.values
    address = _address_in(values["scheduler_file"], report) if values["scheduler_file"] else values["address"]
    seconds = parse_timedelta(values["timeout"] or dask.config.get("distributed.comm.timeouts.connect"))
    try:
        # Checked first, since a client that fails on its address hangs for a minute as it closes.
        distributed.comm.get_address_host_port(address)
        client = in_background(lambda: distributed.Client(address, timeout=seconds, set_as_default=False))
        if not futures.wait([client], _SILENT_SECONDS).done:
            report(f"Waiting for the Dask scheduler at {address}.")
        # Dask's own limit does not cover a port that accepts and stays silent, as its dashboard's does.
        return client.result(seconds)
    except OSError as error:
        raise RunnerError(f"No Dask scheduler answers at {address}. Start it, or correct the address.") from error
    except (ValueError, TypeError) as error:  # This is how Dask refuses an address, or TLS without certificates.
        advice = "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        if address.startswith("tls://"):
            advice = "Set ca-file, client.cert and client.key under distributed.comm.tls in Dask's configuration."
        raise UsageError(f"Dask cannot use {address}: {summary(error)} {advice}") from error


def _address_in(path: str, report: Report) -> str:
    """A scheduler that has only just been started may not have written its file yet. Dask would wait for ever."""
    deadline = time.monotonic() + MAX_SECONDS_WITHOUT_FILE
    if not os.path.exists(path):
        report(f"Waiting for {path}.")
    while True:
        try:
            return str(json.loads(Path(path).read_bytes())["address"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() > deadline:
                problem = "holds no scheduler's address" if os.path.exists(path) else "does not exist"
                advice = "Name the file that `dask scheduler --scheduler-file` writes."
                raise RunnerError(f"{path} {problem}. {advice}") from error
        time.sleep(0.1)
