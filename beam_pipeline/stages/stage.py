"""The two shapes that a stage can have, and the graph as a chain of stages whose types must fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.errors import Error
from beam_pipeline.outcome import Outcome

In = TypeVar("In")
Out = TypeVar("Out")
Next = TypeVar("Next")
Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Step(Generic[In, Out]):
    """A stage that is one function on one worker."""

    name: str
    apply: Callable[[In], Out]


@dataclass(frozen=True)
class Done(Generic[Result]):
    """What a job returns."""

    # All of a stage's results go to one worker, so each must be tiny.
    result: Result
    # What it adds to the runner's counters.
    counts: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class FanOut(Generic[In, Job, Result, Out]):
    """A stage whose jobs run in parallel. Any of its functions may run twice, also long after later stages."""

    name: str
    make_jobs: Callable[[In], Sequence[Job]]
    work: Callable[[Job], Done[Result]]
    # It gets one result for each job, in the order of the jobs.
    gather: Callable[[In, list[Result]], Out]
    # Called in place of `gather` if the results do not fit the jobs, with the error that says so. A runner that
    # computes the stage again after the build has ended may make other jobs. Returns the next edge, or raises.
    recover: Callable[[In, Error], Out] | None = None
    # The nodes that do the work in a runner's picture of the job, and which of them takes a job.
    nodes: Callable[[JobSettings], Sequence[str]] = lambda settings: ("Work",)
    node_of: Callable[[Job], str] = lambda job: "Work"


AnyFanOut = FanOut[Any, Any, Any, Any]
Stage = Step[Any, Any] | AnyFanOut


@dataclass(frozen=True)
class Graph:
    """Stages that run one after the other, and a last step that gives the job's outcome."""

    stages: tuple[Stage, ...]
    last: Step[Any, Outcome]


@dataclass(frozen=True)
class Chain(Generic[Out]):
    """The first stages of a graph. mypy refuses a stage that does not take what the one before it gives."""

    stages: tuple[Stage, ...] = ()

    def then(self, stage: Step[Out, Next] | FanOut[Out, Any, Any, Next]) -> "Chain[Next]":
        return Chain((*self.stages, stage))

    def finally_(self, last: Step[Out, Outcome]) -> Graph:
        return Graph(self.stages, last)
