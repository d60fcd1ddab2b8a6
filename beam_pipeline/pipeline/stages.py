"""The three shapes that a stage takes in Beam. What each stage does is in `steps`."""

import logging
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.concurrency import Lanes
from beam_pipeline.errors import Error, RunnerError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline.failures import wrap
from beam_pipeline.progress import Stopped
from beam_pipeline.steps.run import Run, Stage, recover

_NAMESPACE = "imagenet-beam"
# Jobs that a worker has under way. With fewer, its core idles whenever storage stalls, as a disk does on a flush.
_LANES = 4

_logger = logging.getLogger(__name__)


class Apply(beam.PTransform):
    """One step on one worker."""

    def __init__(self, step: Callable[[Run], Run]) -> None:
        super().__init__()
        self._step = step

    def expand(self, runs: Any) -> Any:
        return runs | beam.FlatMap(_apply, self._step)


class FanOut(beam.PTransform):
    """Splits a run into jobs, spreads them over the workers, and gathers their results into the next run."""

    def __init__(self, stage: Stage, local: bool) -> None:
        super().__init__()
        self._stage, self._local = stage, local

    def expand(self, runs: Any) -> Any:
        results = (
            runs
            | "Split" >> beam.FlatMap(_split, self._stage)
            | "Spread" >> _Spread(self._local)
            | "Work" >> beam.ParDo(_Work(self._stage, self.label), beam.pvalue.AsList(runs))
        )
        return runs | "Gather" >> beam.FlatMap(_gather, self._stage, beam.pvalue.AsList(results))


class Finish(beam.PTransform):
    """The last step. The shuffle commits the stage before, which is then not retried with this one."""

    def __init__(self, step: Callable[[Run], Outcome], local: bool) -> None:
        super().__init__()
        self._step, self._local = step, local

    def expand(self, runs: Any) -> Any:
        committed = runs if self._local else runs | beam.Reshuffle()  # A local run retries nothing.
        return committed | beam.FlatMap(lambda run, step: _guarded(run, partial(step, run)), self._step)


class _Spread(beam.PTransform):
    """Deals numbered jobs out to the workers, each as a group of one."""

    def __init__(self, local: bool) -> None:
        super().__init__()
        self._local = local

    def expand(self, jobs: Any) -> Any:
        # The local runner deals keys in turn, and a Reshuffle's five steps would double its start-up.
        # A cluster may hash them, which loads its workers unevenly.
        if self._local:
            return jobs | beam.GroupByKey()
        return jobs | beam.Reshuffle() | beam.MapTuple(lambda number, job: (number, [job]))


class _Work(beam.DoFn):
    def __init__(self, stage: Stage, name: str) -> None:
        self._stage, self._name = stage, name

    def start_bundle(self) -> None:
        self._lanes: Lanes[list[Any]] = Lanes(_LANES)

    def process(self, numbered: tuple[int, Iterable[Any]], runs: Sequence[Run]) -> Iterator[Any]:
        (run,), (number, (job,)) = runs, numbered
        if isinstance(job, Run):
            yield number, None, job
            return
        yield from self._counted(self._lanes.start(partial(self._work, run, number, job)))

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._counted(self._lanes.finish()))

    def _work(self, run: Run, number: int, job: Any) -> list[Any]:
        start = time.monotonic()
        results = _guarded(run, partial(self._stage.work, run, job))
        if results:
            _logger.info("%s: job %d is done", self._name, number)
        return [(number, job, result, time.monotonic() - start) for result in results]

    def _counted(self, ended: list[list[Any]]) -> Iterator[Any]:
        # Here, since Beam's counters work only on the bundle's own thread.
        for number, job, result, seconds in (item for items in ended for item in items):
            Metrics.distribution(_NAMESPACE, "job_milliseconds").update(round(1000 * seconds))
            for name, amount in ({} if isinstance(result, Run) else self._stage.count(result)).items():
                Metrics.counter(_NAMESPACE, name).inc(amount)
            yield number, job, result


def _apply(run: Run, step: Callable[[Run], Run]) -> list[Run]:
    return [run] if run.outcome else _guarded(run, partial(step, run))


def _split(run: Run, stage: Stage) -> Iterator[tuple[int, Any]]:
    for jobs in [] if run.outcome else _guarded(run, partial(stage.split, run)):
        yield from enumerate([jobs] if isinstance(jobs, Run) else jobs)


def _gather(run: Run, stage: Stage, numbered: Sequence[tuple[int, Any, Any]]) -> list[Run]:
    ordered = sorted({item[0]: item for item in numbered}.values(), key=lambda item: item[0])
    jobs, results = [job for _, job, _ in ordered], [result for _, _, result in ordered]
    finished = next((result for result in results if isinstance(result, Run)), run)
    return _apply(finished, lambda run: stage.gather(run, jobs, results))


def _guarded(run: Run, action: Callable[[], Any]) -> list[Any]:
    """The action's result, or the finished run if another build did the work, or nothing after a failure.

    A local run has told its driver by then, and ends quietly. On a cluster the runner must see the failure.
    """
    try:
        try:
            run.channel.stop_if_failed()
            return [action()]
        except Error as error:
            return [recover(run, error)]
        except MemoryError:
            return [recover(run, RunnerError("A worker ran out of memory. Give it more, or use fewer workers."))]
    except Stopped:
        return []
    except Error as error:
        if not run.channel.local:
            raise wrap(error) from None
    except Exception:
        if not run.channel.local:
            raise
        run.channel.fail(
            RunnerError(f"imagenet-beam met a bug of its own. Please report it.\n{traceback.format_exc()}")
        )
    return []
