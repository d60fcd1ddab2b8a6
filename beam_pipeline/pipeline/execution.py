"""Running one piece of a stage, with the rules that hold on every runner. `transforms` and `stepwise` only call these.

A fan-out runs in three pieces. `split` makes a `Header` and the jobs. `work` turns a job into a `JobResult`. `gather`
gets the header and the results in any order, and counts them.
"""

import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from beam_pipeline.base.resources import shortage
from beam_pipeline.channel import Stopped
from beam_pipeline.errors import CARRY_ON, Error, RunnerError
from beam_pipeline.outcome import Outcome
from beam_pipeline.stages import recovery
from beam_pipeline.stages.edges import Edge, Finished, Run
from beam_pipeline.stages.stage import AnyFanOut, Done, Step

T = TypeVar("T")


@dataclass(frozen=True)
class Header:
    """Carries a stage's input past its jobs to `gather`, in place of a side input, and says how many jobs there are."""

    edge: Edge
    job_count: int


@dataclass(frozen=True)
class NumberedJob:
    """A job on its way to a worker. Its number pairs it with its result."""

    number: int
    run: Run
    job: Any


class JobResult(NamedTuple):
    """A tuple, because that pickles smaller, and all of a stage's results form one element."""

    number: int
    result: Any


def apply(step: Step[Any, Any], edge: Edge) -> Edge:
    """The edge after a step. A build that is finished passes through."""
    if isinstance(edge, Finished):
        return edge
    return _guarded(edge.run, partial(step.apply, edge), partial(recovery.recover, edge))


def split(stage: AnyFanOut, edge: Edge) -> tuple[Header, list[NumberedJob]]:
    """A stage's header and its jobs. A build that is finished has no jobs."""
    if isinstance(edge, Finished):
        return Header(edge, 0), []
    make_jobs: Callable[[], Sequence[Any] | Finished] = partial(stage.split, edge)
    jobs = _guarded(edge.run, make_jobs, partial(recovery.recover, edge))
    if isinstance(jobs, Finished):
        return Header(jobs, 0), []
    return Header(edge, len(jobs)), [NumberedJob(number, edge.run, job) for number, job in enumerate(jobs)]


def work(stage: AnyFanOut, numbered: NumberedJob) -> tuple[JobResult, Mapping[str, int]]:
    """The job's result, and what it adds to the runner's counters."""
    run = numbered.run

    def on_error(error: Error) -> Done[Any]:
        if recovery.is_overtaken(run):
            return Done(recovery.Overtaken())
        raise recovery.give_up(run, error)

    done = _guarded(run, partial(stage.work, run, numbered.job), on_error)
    return JobResult(numbered.number, done.result), done.counts


def gather(stage: AnyFanOut, delivered: Iterable[Header | JobResult]) -> Edge:
    """The next edge. Raises RunnerError unless the header and each job's result have arrived exactly once."""
    items = list(delivered)
    headers = [item for item in items if isinstance(item, Header)]
    if len(headers) != 1:
        raise RunnerError(f"The runner delivered the input of {stage.name} {len(headers)} times. {CARRY_ON}")
    arrived = [item for item in items if isinstance(item, JobResult)]

    def gather_in_order(edge: Edge) -> Edge:
        recovery.refuse_overtaken(stage.name, (item.result for item in arrived))
        return stage.gather(edge, _in_job_order(stage.name, headers[0].job_count, arrived))

    return apply(Step(stage.name, gather_in_order), headers[0].edge)


def finish(last: Callable[[Finished], Outcome], finished: Finished) -> Outcome:
    """Runs the graph's last function."""

    def on_error(error: Error) -> Outcome:
        raise recovery.give_up(finished.run, error, holds_work=False)

    return _guarded(finished.run, partial(last, finished), on_error)


def _in_job_order(stage: str, job_count: int, arrived: Sequence[JobResult]) -> list[Any]:
    expected, numbers = Counter(range(job_count)), Counter(item.number for item in arrived)
    for problem, at_fault in (("no result", expected - numbers), ("a result too many", numbers - expected)):
        if at_fault:
            raise RunnerError(
                f"The runner delivered {problem} for job {min(at_fault)} of the {job_count:,} in {stage}. {CARRY_ON}"
            )
    return [item.result for item in sorted(arrived, key=lambda item: item.number)]


def _guarded(run: Run, action: Callable[[], T], on_error: Callable[[Error], T]) -> T:
    """Runs an action, unless another has failed. Whatever it raises goes to `on_error` as one of our errors."""
    with run.channel.step():
        try:
            run.channel.stop_if_failed()
            return action()
        except Stopped as stop:  # A runner passes on any one exception, so each must carry the first failure.
            first_failure = stop.failure.error()
        except Exception as exception:
            return on_error(_as_our_error(exception))
        raise first_failure


def _as_our_error(exception: Exception) -> Error:
    if isinstance(exception, Error):
        return exception
    trace = "".join(traceback.format_exception(exception)).splitlines()
    error = shortage(exception) or RunnerError("imagenet-beam met a bug of its own. Please report it.", *trace)
    error.__cause__ = exception
    return error
