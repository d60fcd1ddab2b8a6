"""The graph as Beam transforms. A stage with parallel jobs has this shape on every runner, with no side input:

    edge ─► Split ─► Spread ─► Work ─► GroupByKey (one key) ─► Gather ─► next edge

Only Spread differs by runner. A side input would make Dask's runner compute its whole history again.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.metrics import Metrics, MetricsFilter
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.base import serial
from beam_pipeline.base.concurrency import JobPool
from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline import execution
from beam_pipeline.pipeline.execution import JobResult, NumberedJob
from beam_pipeline.pipeline.failures import marking_errors
from beam_pipeline.pipeline.graph import graph_for, stage_named
from beam_pipeline.stages.edges import request
from beam_pipeline.stages.stage import Stage, Step

T = TypeVar("T")
_Keyed = tuple[int, Any]

_NAMESPACE, _OUTCOME = "imagenet-beam", "outcome"
# Jobs that a worker has under way for each core. With fewer, the core idles whenever storage stalls.
_JOBS_PER_CORE = 4
_HEADER_KEY, _ONE_KEY = -1, 0

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _StageCall:
    """A stage as a transform holds it. Workers look it up by name, which keeps its code out of the serialised graph."""

    name: str
    # Whether a driver waits, to which errors must get through the runner.
    for_a_driver: bool

    @property
    def stage(self) -> Any:
        return stage_named(self.name)

    def run(self, piece: Callable[[Any, Any], T], element: Any) -> T:
        """Runs one of `execution`'s functions for this stage."""
        with marking_errors(self.for_a_driver):
            return piece(self.stage, element)


class RunGraph(beam.PTransform):
    """Runs the graph once, and emits the `Outcome`. Applied to a PCollection, it starts when that is complete."""

    def __init__(self, settings: JobSettings, channel: Channel, cores_per_worker: int = 1) -> None:
        super().__init__()
        self._settings, self._channel, self._cores_per_worker = settings, channel, cores_per_worker

    def expand(self, before: Any) -> Any:
        edge = before | "Start" >> Start(request(self._settings, self._channel))
        graph = graph_for(self._settings)
        edge = run_stages(edge, graph.stages, self._settings, self._channel, self._cores_per_worker)
        return run_last_step(edge, graph.last, self._channel)


def run_stages(edge: Any, stages: Iterable[Stage], settings: JobSettings, channel: Channel, cores: int = 1) -> Any:
    """Applies some of a graph's stages to a PCollection with one edge, and returns that with the edge after them."""
    for stage in stages:
        call = _StageCall(stage.name, for_a_driver=bool(channel.folder))
        if isinstance(stage, Step):
            edge = edge | stage.name >> beam.Map(_apply, call)
        else:
            edge = edge | stage.name >> _FanOut(call, stage.nodes(settings), channel.local, cores)
    return edge


def run_last_step(edge: Any, last: Step[Any, Outcome], channel: Channel) -> Any:
    """Applies a graph's last step, and returns the PCollection with the `Outcome`."""
    return edge | last.name >> _Finish(_StageCall(last.name, for_a_driver=bool(channel.folder)))


class Start(beam.PTransform):
    """Emits one element: at once, or when the PCollections that it is applied to are complete."""

    def __init__(self, element: Any) -> None:
        super().__init__()
        self._element = element

    def expand(self, before: Any) -> Any:
        if not isinstance(before, beam.PCollection | tuple | list):
            return before | beam.Create([self._element])
        awaited = [before] if isinstance(before, beam.PCollection) else before
        # A group is whole only once all its inputs are, so the empty ones hold the element back.
        empty = [
            items | f"Discard{at}" >> beam.FlatMap(lambda _: ()) | f"OneWindow{at}" >> beam.WindowInto(GlobalWindows())
            for at, items in enumerate(awaited)
        ]
        element = awaited[0].pipeline | beam.Create([self._element])
        return (element, *empty) | beam.Flatten() | "Wait" >> Collect() | "Release" >> beam.Map(_only)


class _FanOut(beam.PTransform):
    """Splits an edge into jobs, spreads them over the workers, and gathers their results into the next edge."""

    def __init__(self, stage: _StageCall, nodes: Iterable[str], local: bool, cores: int) -> None:
        super().__init__()
        self._stage, self._nodes, self._local, self._cores = stage, tuple(nodes), local, cores

    def expand(self, edge: Any) -> Any:
        keyed = edge | "Split" >> beam.FlatMap(_make_jobs, self._stage).with_output_types(_Keyed)
        items = keyed | "Spread" >> Spread(self._local)
        for node in self._nodes:
            items = items | node >> beam.ParDo(_Work(self._stage, node, self._cores))
        return items | "Collect" >> Collect() | "Gather" >> beam.Map(_gather, self._stage)


class Spread(beam.PTransform):
    """Deals keyed items out to the workers, and drops the keys."""

    def __init__(self, local: bool) -> None:
        super().__init__()
        self._local = local

    def expand(self, keyed: Any) -> Any:
        # The local runner deals keys in turn, and a Reshuffle's five steps would double its start-up.
        # A cluster may hash them, which loads its workers unevenly.
        if self._local:
            return keyed | beam.GroupByKey() | "Ungroup" >> beam.FlatMap(_second)
        return keyed | beam.Reshuffle() | "DropKey" >> beam.Map(_second)


class Collect(beam.PTransform):
    """Brings all elements to one worker as one group. The steps before it are not retried with those after."""

    def expand(self, items: Any) -> Any:
        return items | "OneKey" >> beam.Map(_with_one_key).with_output_types(_Keyed) | beam.GroupByKey()


class _Finish(beam.PTransform):
    def __init__(self, stage: _StageCall) -> None:
        super().__init__()
        self._stage = stage

    def expand(self, edge: Any) -> Any:
        return edge | "Commit" >> Collect() | "Finish" >> beam.Map(_finish, self._stage).with_output_types(Outcome)


@dataclass(frozen=True)
class _EndedJob:
    result: JobResult
    counts: Mapping[str, int]
    seconds: float


class _Work(beam.DoFn):
    """Runs the jobs of one node, a few at a time, and emits their results. Anything else passes through."""

    def __init__(self, stage: _StageCall, node: str, cores: int) -> None:
        self._stage, self._node, self._cores = stage, node, cores

    def start_bundle(self) -> None:
        self._pool: JobPool[_EndedJob] = JobPool(_JOBS_PER_CORE * self._cores, self._cores)

    def process(self, item: Any) -> Iterator[Any]:
        if isinstance(item, NumberedJob) and self._stage.stage.node_of(item.job) == self._node:
            yield from self._results(self._pool.start(partial(self._run, item)))
        else:
            yield item

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._results(self._pool.finish()))

    def _run(self, job: NumberedJob) -> _EndedJob:
        start = time.monotonic()
        result, counts = self._stage.run(execution.work, job)
        _logger.info("%s: job %d is done", self._stage.name, job.number)
        return _EndedJob(result, counts, time.monotonic() - start)

    def _results(self, ended: list[_EndedJob]) -> Iterator[JobResult]:
        # Counted here, since Beam's counters work only on the bundle's own thread.
        for job in ended:
            Metrics.distribution(_NAMESPACE, "job_milliseconds").update(round(1000 * job.seconds))
            for name, amount in job.counts.items():
                Metrics.counter(_NAMESPACE, name).inc(amount)
            yield job.result


def reported_outcome(result: Any) -> Outcome | None:
    """The outcome that the last step left in the metrics of a pipeline's result."""
    found = result.metrics().query(MetricsFilter().with_namespace(_NAMESPACE).with_name(_OUTCOME))["string_sets"]
    return next((serial.unseal(Outcome, text.encode()) for metric in found for text in metric.result), None)


def _apply(edge: Any, stage: _StageCall) -> Any:
    return stage.run(execution.apply, edge)


def _make_jobs(edge: Any, stage: _StageCall) -> list[tuple[int, Any]]:
    header, jobs = stage.run(execution.make_jobs, edge)
    return [(_HEADER_KEY, header), *((job.number, job) for job in jobs)]


def _gather(group: Any, stage: _StageCall) -> Any:
    return stage.run(execution.gather, _second(group))


def _finish(group: Any, stage: _StageCall) -> Outcome:
    outcome = stage.run(execution.finish, _only(group))
    if stage.for_a_driver:
        Metrics.string_set(_NAMESPACE, _OUTCOME).add(serial.seal(outcome).decode())
    return outcome


def _with_one_key(item: Any) -> tuple[int, Any]:
    return _ONE_KEY, item


def _second(pair: Any) -> Any:
    return pair[1]


def _only(group: Any) -> Any:
    (item,) = _second(group)
    return item


def turn_off_flush_timer() -> None:
    """Turns off, for the whole process, the timer with which Beam's local runner flushes its data streams.

    The timer's thread takes no lock against the writer. A flush in the middle of an element leaves a chunk without its
    header, and the reader then loses results or allocates without end. A batch job needs no timer, since each stream
    is flushed when it is full and when its bundle ends. Beam has no option for this: 0 means its default.
    """
    worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 0
