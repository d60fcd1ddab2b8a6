"""The graph's own stages, one after the other without Beam's second of start-up, for tests that need hundreds."""

import re
import shlex
import weakref
from contextlib import ExitStack, contextmanager

import pytest

from beam_pipeline import DataError, Error
from beam_pipeline.channel import local_channel
from beam_pipeline.cli import arguments
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.conversion.plan import read_names_and_labels
from beam_pipeline.dataset import workspace
from beam_pipeline.pipeline import execution
from beam_pipeline.pipeline.graph import GRAPH, graph_for
from beam_pipeline.planning.make_plan import make_plan
from beam_pipeline.request import settings_from_keywords
from beam_pipeline.sources import catalogue
from beam_pipeline.stages.edges import request
from tests.support import make

STAGES = [stage.name for stage in GRAPH.stages]


class Stepper:
    """A build that a test can hold between any two stages. `edge` is the value that the last one gave."""

    def __init__(self, input, output, *, versioned=False, keep=None, config=None, dataset=None, **options):
        options = {"recipe": make.SMALL, "shards": 2} | options
        alive = ExitStack()
        channel = alive.enter_context(local_channel())
        self.end = weakref.finalize(self, alive.close)  # As if its process had gone.
        given = {"input": input, "output": output, **options}
        settings = settings_from_keywords(given, config, dataset, versioned=versioned, keep=keep)
        self.edge, self._graph, self._stages_done = request(settings, channel), graph_for(settings), 0

    @property
    def run(self):
        """That of the first split, once there is one."""
        return self.edge.splits[0].run if hasattr(self.edge, "splits") else self.edge.run

    def load(self, field):
        """What the first split keeps in the work folder, such as its "scans" or its "conversion"."""
        return getattr(self.edge.splits[0], field).load(self.run.space)

    def plans(self):
        """Lists the input. Returns each split's plan, and its (name, label) in order, by the split's name."""
        splits = self.through("ListInnerArchives").edge.splits
        plans = {x.run.settings.split: make_plan(x.build, x.scans.load(x.run.space)) for x in splits}
        return {
            name: (plan, [x for task in plan.tasks for x in read_names_and_labels(task)])
            for name, plan in plans.items()
        }

    def through(self, last):
        for stage in self._graph.stages[self._stages_done : STAGES.index(last) + 1]:
            self._stages_done += 1
            with self._as_the_driver():
                self.edge = execution.run_stage(stage, self.edge)
        return self

    def finish(self):
        self.through(STAGES[-1])
        with self._as_the_driver():
            return execution.finish(self._graph.last, self.edge)

    @contextmanager
    def _as_the_driver(self):
        try:
            yield
        except Error:
            if space := self.run.channel.failure().to_tidy:
                workspace.tidy(space)
            raise


def build(input, output, **options):
    return Stepper(input, output, **options).finish()


def options_of(*flags):
    """The options that these flags of `imagenet-beam build` give."""
    parsed, for_beam = arguments.parse(["build", *flags])
    assert not for_beam
    return {name: value for name in OPTIONS if (value := getattr(parsed, name)) is not None}


def command(*flags):
    """Builds as `imagenet-beam build` would with these flags."""
    return build(**options_of(*flags))


def listed(input, **options):
    """The catalogue of the input's members."""
    stepper = Stepper(input, "/nowhere", dry_run=True, **options).through("ListInnerArchives")
    return catalogue.load(stepper.load("scans"))


def planned(input, **options):
    """(name, label) in order, as a build would convert them."""
    ((_, examples),) = Stepper(input, "/nowhere", dry_run=True, **options).plans().values()
    return examples


def labels(input, **options):
    """The labels that a build would give, by the image's name."""
    return dict(planned(input, **options))


def advice(message):
    """The options of each choice that a refusal offers."""
    return [options_of(*shlex.split(flags)) for flags in re.findall(r"^  .*\. Pass (--.*)$", message, re.MULTILINE)]


def refusal(input, **options):
    """The message with which a build refuses this input before it decodes anything."""
    with pytest.raises(DataError) as caught:
        Stepper(input, "/nowhere", dry_run=True, **options).finish()
    return str(caught.value)
