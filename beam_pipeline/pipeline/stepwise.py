"""Running the graph's stages one after the other in this process, without Beam.

A dry run inside a user's pipeline runs this way, and so do the tests that hold a build between two stages.
"""

from functools import partial

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.channel import local_channel
from beam_pipeline.config.settings import Settings
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline import execution
from beam_pipeline.pipeline.graph import graph_for
from beam_pipeline.stages.edges import Edge, Finished, request
from beam_pipeline.stages.stage import Stage, Step


def run_graph(settings: Settings) -> Outcome:
    """Runs every stage, with this machine's temporary folder for the channel."""
    graph = graph_for(settings)
    with local_channel() as channel:
        edge: Edge = request(settings, channel)
        for stage in graph.stages:
            edge = run_stage(stage, edge, threads=core_count())
        assert isinstance(edge, Finished)
        return execution.finish(graph.last, edge)


def run_stage(stage: Stage, edge: Edge, threads: int = 1) -> Edge:
    """The edge after one stage, whose jobs run on this many threads."""
    if isinstance(stage, Step):
        return execution.apply(stage, edge)
    header, jobs = execution.split(stage, edge)
    done = ordered_map(partial(execution.work, stage), jobs, threads)
    return execution.gather(stage, [header, *(result for result, _ in done)])
