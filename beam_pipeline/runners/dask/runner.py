"""Beam's DaskRunner, changed so that the graph's Spread and Collect set the number of partitions.

In Beam's own, a Reshuffle does nothing and a job keeps the number of partitions that it began with, so that one worker
would convert everything. Beginning with many would make each GroupByKey cost the square of their number in Dask tasks.
"""

import uuid
from collections.abc import Iterable
from typing import Any

import dask.bag
from apache_beam.pipeline import PipelineVisitor
from apache_beam.runners.dask.dask_runner import DaskOptions, DaskRunner
from dask.highlevelgraph import HighLevelGraph

from beam_pipeline.pipeline.transforms import Collect, Spread


class SpreadingDaskRunner(DaskRunner):
    """Deals each stage's jobs out to `partitions` Dask tasks, and brings their results back to one."""

    def __init__(self, partitions: int) -> None:
        super().__init__()
        self._partitions = partitions

    def is_fnapi_compatible(self) -> bool:
        """Else Beam first turns the pipeline into a message and back, and the transforms lose their classes."""
        return True

    def run_pipeline(self, pipeline: Any, options: Any) -> Any:
        options.view_as(DaskOptions).npartitions = 1  # To Beam, that is the number of the first element's partitions.
        return super().run_pipeline(pipeline, options)

    def to_dask_bag_visitor(self, *arguments: Any) -> PipelineVisitor:
        return _Repartition(super().to_dask_bag_visitor(*arguments), self._partitions)


class _Repartition(PipelineVisitor):
    """Lets Beam's visitor make a bag for each step, and replaces those before a Collect and around a Spread."""

    def __init__(self, translator: Any, partitions: int) -> None:
        self._translator, self._partitions = translator, partitions
        self.bags = translator.bags

    def visit_transform(self, node: Any) -> None:
        self._translator.visit_transform(node)

    def enter_composite_transform(self, node: Any) -> None:
        if isinstance(node.transform, Collect | Spread):
            step = node.inputs[0].producer
            self.bags[step] = _deal(self.bags[step].repartition(npartitions=1), 1, node)

    def leave_composite_transform(self, node: Any) -> None:
        if isinstance(node.transform, Spread):
            step = node.outputs[None].producer
            self.bags[step] = _deal(self.bags[step], self._partitions, node)


def _deal(bag: Any, partitions: int, node: Any) -> Any:
    """The items of a bag with one partition, dealt out in turn by tasks that are named after the node's stage.

    Dask learns how long tasks take by their names, and shows those in its dashboard. When it fuses a chain of tasks, it
    joins the first words of their names, and cuts a long result short with a hash of at most 16 bits. Two chains could
    then get one name, and one stage another's jobs. So each chain has a task from here, whose first word is unique and,
    with its capital letter, sorts first.
    """
    name = f"{node.parent.full_label.rpartition('/')[2]}_{uuid.uuid4().hex[:16]}"
    tasks = {(name, at): (_every_nth, (bag.name, 0), at, partitions) for at in range(partitions)}
    return dask.bag.Bag(HighLevelGraph.from_collections(name, tasks, dependencies=[bag]), name, partitions)


def _every_nth(items: Iterable[Any], first: int, step: int) -> list[Any]:
    return list(items)[first::step]
