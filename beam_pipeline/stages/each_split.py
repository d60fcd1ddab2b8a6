"""Making a stage for a dataset out of three functions that each know one split.

A stage's jobs are those of all splits, so the workers stay busy until the last split is done.

A split's step may fail only because another build has overtaken this one and deleted its work. If that was a concurrent
run with the same fingerprint, the split is published, and has succeeded here too.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from beam_pipeline.dataset import commit, workspace
from beam_pipeline.errors import CARRY_ON, Error, RunnerError, StorageError
from beam_pipeline.planning.builds import Finished
from beam_pipeline.run import Run
from beam_pipeline.stages.edges import Carried, DatasetState, UnderWay
from beam_pipeline.stages.stage import Done, FanOut

T = TypeVar("T")
In = TypeVar("In", bound=UnderWay)
Out = TypeVar("Out")
Job = TypeVar("Job")
Result = TypeVar("Result")

# A job's result, after the number of its split.
SplitResult = tuple[int, Any]


@dataclass(frozen=True)
class SplitJob:
    """A job of one of the dataset's splits."""

    run: Run
    job: Any


@dataclass(frozen=True)
class Overtaken:
    """Stands for a job, or for its result, once another build has published or claimed the split."""


def for_each_split(
    name: str,
    make_jobs: Callable[[In], Sequence[Job]],
    work: Callable[[Run, Job], Done[Result]],
    gather: Callable[[In, list[Result]], Out | Carried],
    *,
    takes_carried: bool = False,
) -> FanOut[DatasetState[In], SplitJob, SplitResult, DatasetState[Out]]:
    """The stage that does this for every split that is being built, and with `takes_carried` for carried ones too.

    The three functions are those of a `FanOut`, for one split. Other splits pass through.
    """

    def passes(split: object) -> bool:
        return isinstance(split, Finished) or (isinstance(split, Carried) and not takes_carried)

    def jobs_of(split: Any) -> list[SplitJob]:
        jobs = [] if passes(split) else attempt(split, partial(make_jobs, split))
        return [SplitJob(split.run, job) for job in ([Overtaken()] if isinstance(jobs, Finished) else jobs)]

    def make_all_jobs(dataset: DatasetState[In]) -> list[SplitJob]:
        return [job for split in dataset.splits for job in jobs_of(split)]

    def next_state(split: Any, results: list[Any]) -> Any:
        return split if passes(split) else attempt(split, partial(gather_one, split, results))

    def gather_one(split: Any, results: list[Any]) -> Out | Carried:
        if any(isinstance(result, Overtaken) for result in results):
            raise RunnerError(f"Another build took over while {name} ran. {CARRY_ON}")  # `attempt` says which.
        return gather(split, results)

    def gather_all(dataset: DatasetState[In], results: list[SplitResult]) -> DatasetState[Out]:
        return dataset.with_splits(map(next_state, dataset.splits, results_by_split(dataset, results)))

    return FanOut(name, make_all_jobs, partial(work_on_split, work), gather_all, _unless_all_are_published)


def work_on_split(work: Callable[[Run, Any], Done[Any]], job: SplitJob) -> Done[SplitResult]:
    """Runs one job, and pairs its result with the number of its split."""
    done: Done[Any] = Done(Overtaken())
    with job.run.naming_errors():
        try:
            if not isinstance(job.job, Overtaken):
                done = work(job.run, job.job)
        except Error:
            if not _is_overtaken(job.run):
                raise
    return Done((job.run.channel.split_number, done.result), done.counts)


def results_by_split(dataset: DatasetState[Any], results: Sequence[SplitResult]) -> list[list[Any]]:
    """The results of each of the dataset's splits, in the order of its jobs."""
    by_split: list[list[Any]] = [[] for _ in dataset.splits]
    for number, result in results:
        by_split[number].append(result)
    return by_split


def attempt(split: UnderWay, action: Callable[[], T]) -> T | Finished:
    """Runs a step of one split, and returns its result.

    If the step fails and a concurrent run has published the split, this returns `Finished`. If a different build has
    taken the split over, it raises a DataError that says how the two differ. Any other error passes on.
    """
    space = split.run.space
    with split.run.naming_errors():
        try:
            return action()
        except Error:
            with suppress(StorageError):
                if _has_claimed(split.run):
                    if published := commit.up_to_date(space):
                        return split.build.finished("built", published)
                    origin = split.build.inputs.origin
                    workspace.refuse_other_holder(space, origin.identity, workspace.holder(space))
                    commit.existing(space, origin, overwrite=split.run.settings.overwrite)
            raise


def _unless_all_are_published(dataset: DatasetState[Any], error: Error) -> DatasetState[Any]:
    """Raises `error`, unless every split is finished by now."""

    def fail() -> Finished:
        raise error

    return dataset.with_splits(x if isinstance(x, Finished) else attempt(x, fail) for x in dataset.splits)


def _is_overtaken(run: Run) -> bool:
    """Whether another build has published or claimed the split."""
    with suppress(StorageError):
        if _has_claimed(run):
            space = run.space
            return bool(commit.up_to_date(space)) or workspace.is_held_by_another(space, workspace.holder(space))
    return False


def _has_claimed(run: Run) -> bool:
    return bool(run.space.name) and not run.settings.dry_run
