"""Running the pieces of a stage, with the rules that hold on every runner, and a loop that runs them without Beam.

A fan-out runs in three pieces. `make_jobs` gives a `Header` and the jobs. `work` turns a job into a `JobResult`.
`gather` gets the header and the results in any order, and counts them. Each raises only our own errors.
"""

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count, shortage
from beam_pipeline.channel import Stopped, local_channel
from beam_pipeline.config.jobs import DatasetSettings, JobSettings
from beam_pipeline.errors import (
    CARRY_ON,
    DataError,
    Error,
    NoRoom,
    NotFound,
    RunnerError,
    ShortFile,
    StaleListing,
    StorageError,
    UsageError,
)
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline.graph import graph_for
from beam_pipeline.sources import catalogue
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.stages.edges import DatasetRun, request
from beam_pipeline.stages.list_inner_archives import LIST_INNER_ARCHIVES
from beam_pipeline.stages.stage import AnyFanOut, Stage, Step

T = TypeVar("T")


class Edge(Protocol):
    """Any value that passes between two stages."""

    @property
    def run(self) -> DatasetRun: ...


@dataclass(frozen=True)
class Header:
    """Carries a stage's input past its jobs to `gather`, in place of a side input, and says how many jobs there are."""

    edge: Edge
    job_count: int


@dataclass(frozen=True)
class NumberedJob:
    """A job on its way to a worker. Its number pairs it with its result."""

    number: int
    run: DatasetRun
    job: Any


class JobResult(NamedTuple):
    """A tuple, because that pickles smaller, and all of a stage's results form one element."""

    number: int
    result: Any


def apply(step: Step[Any, Any], edge: Edge) -> Edge:
    """The edge after a step."""
    return _guarded(edge.run, partial(step.apply, edge))


def make_jobs(stage: AnyFanOut, edge: Edge) -> tuple[Header, list[NumberedJob]]:
    """A stage's header and its jobs."""
    jobs = _guarded(edge.run, partial(stage.make_jobs, edge))
    return Header(edge, len(jobs)), [NumberedJob(number, edge.run, job) for number, job in enumerate(jobs)]


def work(stage: AnyFanOut, numbered: NumberedJob) -> tuple[JobResult, Mapping[str, int]]:
    """The job's result, and what it adds to the runner's counters."""
    done = _guarded(numbered.run, partial(stage.work, numbered.job))
    return JobResult(numbered.number, done.result), done.counts


def gather(stage: AnyFanOut, delivered: Iterable[Header | JobResult]) -> Edge:
    """The next edge. Raises RunnerError unless the header and each job's result have arrived exactly once."""
    items = list(delivered)
    headers = [item for item in items if isinstance(item, Header)]
    if len(headers) != 1:
        raise RunnerError(f"The runner delivered the input of {stage.name} {len(headers)} times. {CARRY_ON}")
    (header,), arrived = headers, [item for item in items if isinstance(item, JobResult)]

    def gather_in_order(edge: Edge) -> Edge:
        if error := _miscount(stage.name, header.job_count, arrived):
            if stage.recover is None:
                raise error
            return stage.recover(edge, error)
        return stage.gather(edge, [item.result for item in sorted(arrived, key=lambda item: item.number)])

    return apply(Step(stage.name, gather_in_order), header.edge)


def finish(last: Step[Any, Outcome], edge: Edge) -> Outcome:
    """Runs the graph's last step."""
    return _guarded(edge.run, partial(last.apply, edge), is_last=True)


def run_stage(stage: Stage, edge: Edge, threads: int = 1) -> Edge:
    """Runs a whole stage in this process, with its jobs on this many threads. Returns the edge after it."""
    if isinstance(stage, Step):
        return apply(stage, edge)
    header, jobs = make_jobs(stage, edge)
    return gather(stage, [header, *(result for result, _ in ordered_map(partial(work, stage), jobs, threads))])


def run_without_beam(settings: JobSettings) -> Outcome:
    """Runs every stage in this process. A dry run inside a user's pipeline runs this way."""
    graph = graph_for(settings)
    with local_channel() as channel:
        edge: Edge = request(settings, channel)
        for stage in graph.stages:
            edge = run_stage(stage, edge, threads=core_count())
        return finish(graph.last, edge)


@contextmanager
def listed_without_beam(settings: DatasetSettings) -> Iterator[Catalogue]:
    """Runs a dry run's stages up to the listing in this process. The members can be read until the block ends."""
    stages = graph_for(settings).stages
    with local_channel() as channel:
        edge: Any = request(settings, channel)
        for stage in stages[: stages.index(LIST_INNER_ARCHIVES) + 1]:
            edge = run_stage(stage, edge, threads=core_count())
        (split,) = edge.splits
        yield catalogue.load(split.scans.load(split.run.space))


def _miscount(stage: str, job_count: int, arrived: Sequence[JobResult]) -> RunnerError | None:
    expected, numbers = Counter(range(job_count)), Counter(item.number for item in arrived)
    for problem, at_fault in (("no result", expected - numbers), ("a result too many", numbers - expected)):
        if at_fault:
            return RunnerError(
                f"The runner delivered {problem} for job {min(at_fault)} of the {job_count:,} in {stage}. {CARRY_ON}"
            )
    return None


def _guarded(run: DatasetRun, action: Callable[[], T], *, is_last: bool = False) -> T:
    """Runs an action, unless another has failed. Whatever it raises leaves as one of our errors."""
    with run.channel.step():
        try:
            run.channel.stop_if_failed()
            return action()
        except Stopped as stop:  # A runner passes on any one exception, so each must carry the first failure.
            error = stop.failure.error()
        except Exception as exception:
            error = _give_up(run, _as_our_error(exception), has_work=not is_last)
        raise error


def _as_our_error(exception: Exception) -> Error:
    if isinstance(exception, Error):
        return exception
    trace = "".join(traceback.format_exception(exception)).splitlines()
    error = shortage(exception) or RunnerError("imagenet-beam met a bug of its own. Please report it.", *trace)
    error.__cause__ = exception
    return error


def _give_up(run: DatasetRun, error: Error, *, has_work: bool) -> Error:
    """Ends the job, unless a cluster's runner may retry the step with success. Returns the error to raise.

    If no retry can help, the job releases its claims. The corrected command then just runs, and inherits the work.
    """
    with_work = [space for space in run.space.of_splits if space.name and has_work]
    if isinstance(error, StaleListing):
        with suppress(StorageError):
            for space in with_work:
                space.store.delete_tree(space.url("listings"))
    if with_work and isinstance(error, NotFound | ShortFile):
        lost = StorageError(f"{error} Run the same command again: it makes lost work anew.")
        lost.__cause__, error = error.__cause__, lost
    is_final = isinstance(error, DataError | UsageError | NoRoom)
    if is_final or run.channel.local:
        run.channel.fail(error, run.publisher.abandon(run.space, releases_claims=is_final and bool(with_work)))
    return error
