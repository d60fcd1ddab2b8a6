"""A dry run inside a user's pipeline. It may not touch the output, and workers share no other place, so one does it."""

from dataclasses import replace
from functools import partial

from beam_pipeline.concurrency import ordered_map
from beam_pipeline.outcome import Outcome
from beam_pipeline.progress import local_channel
from beam_pipeline.resources import core_count
from beam_pipeline.steps import finishing, listing, starting
from beam_pipeline.steps.run import Run


def on_one_worker(run: Run) -> Outcome:
    with local_channel() as channel:
        run = starting.resolve(replace(run, channel=channel))
        for stage in (listing.LIST_MEMBERS, listing.LIST_INNER_ARCHIVES):
            jobs = list(stage.split(run))
            run = stage.gather(run, jobs, list(ordered_map(partial(stage.work, run), jobs, core_count())))
        return finishing.finish(listing.join_labels(run))
