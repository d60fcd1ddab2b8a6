"""Making a stage for a whole dataset out of the stage for one split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from beam_pipeline.errors import Error, naming_split
from beam_pipeline.stages import recovery
from beam_pipeline.stages.edges import Carried, Finished, Run, Together, UnderWay
from beam_pipeline.stages.stage import AnyFanOut, Done, FanOut

T = TypeVar("T")
SplitEdge = UnderWay | Finished
# A job's result, with the number of its split.
SplitResult = tuple[int, Any]


@dataclass(frozen=True)
class SplitJob:
    """A job of one of the dataset's splits."""

    run: Run
    job: Any
    # As `FanOut.node_of` gives it.
    node: str


DatasetStage = FanOut[Together, SplitJob, SplitResult, Together]


def for_each_split(
    stage: AnyFanOut, *, then: Callable[[Together], Together] = lambda together: together
) -> DatasetStage:
    """The stage for every split that is being built. `then` gets the dataset after it."""

    def gather(together: Together, results: list[SplitResult]) -> Together:
        of_splits = zip(together.edges, results_by_split(together, results), strict=True)
        return then(together.with_edges(gather_one(stage, edge, own) for edge, own in of_splits))

    return FanOut(
        stage.name,
        partial(jobs_of_all, stage, lambda edge: stage.split(edge) if is_being_built(edge) else ()),
        partial(work, stage),
        gather,
        stage.nodes,
        lambda job: job.node,
    )


def is_being_built(edge: SplitEdge) -> bool:
    return not isinstance(edge, Finished | Carried)


def attempt(edge: SplitEdge, action: Callable[[], T]) -> T | Finished:
    """Runs a step of one split. It ends that split if it fails because a twin has published it, and else the job."""
    with naming_split(edge.run.space.split):
        try:
            return action()
        except Error as error:
            ending = recovery.explain(edge, error)
            if isinstance(ending, Finished):
                return ending
            if ending is error:
                raise
            raise ending from error


def jobs_of_all(stage: AnyFanOut, jobs_of: Callable[[Any], Sequence[Any]], together: Together) -> list[SplitJob]:
    """The jobs of every split. One that a twin has just published gets a job that only says so."""
    jobs: list[SplitJob] = []
    for edge in together.edges:
        own = attempt(edge, partial(jobs_of, edge))
        if isinstance(own, Finished):
            jobs.append(SplitJob(edge.run, recovery.Overtaken(), stage.nodes(edge.run.settings)[0]))
        else:
            jobs += (SplitJob(edge.run, job, stage.node_of(job)) for job in own)
    return jobs


def work(stage: AnyFanOut, _: Run, job: SplitJob) -> Done[SplitResult]:
    number = job.run.channel.split_number
    if isinstance(job.job, recovery.Overtaken):
        return Done((number, job.job))
    with naming_split(job.run.space.split):
        try:
            done = stage.work(job.run, job.job)
        except Error:
            if recovery.is_overtaken(job.run):
                return Done((number, recovery.Overtaken()))
            raise
    return Done((number, done.result), done.counts)


def results_by_split(together: Together, results: Sequence[SplitResult]) -> list[list[Any]]:
    by_split: list[list[Any]] = [[] for _ in together.edges]
    for number, result in results:
        by_split[number].append(result)
    return by_split


def gather_one(stage: AnyFanOut, edge: SplitEdge, results: list[Any]) -> SplitEdge:
    """One split's edge after the stage."""

    def gather() -> SplitEdge:
        recovery.refuse_overtaken(stage.name, results)
        return stage.gather(edge, results)

    return attempt(edge, gather) if is_being_built(edge) else edge
