"""ListInnerArchives: lists the archives that lie inside the inputs, such as the class tars of ImageNet's train set."""

from dataclasses import replace
from functools import partial

from beam_pipeline.dataset.stored import store
from beam_pipeline.guards.room import make_room_to_unpack
from beam_pipeline.planning import shared_inputs
from beam_pipeline.sources import scans
from beam_pipeline.sources.listing import context_of
from beam_pipeline.sources.scans import Scan, ScanJob
from beam_pipeline.stages.each_split import SplitResult, attempt, for_each_split
from beam_pipeline.stages.edges import DatasetState, Listed, Scanned
from beam_pipeline.stages.jobs import ScanResult, load_scans, scan


def make_jobs(scanned: Scanned) -> list[ScanJob]:
    """Jobs of a few inner archives each. A job lists whatever lies deeper too."""
    outer = scanned.scans.load(scanned.run.space)
    jobs = scans.inner_jobs(outer)
    if needed := sum(job.unpacks for job in jobs):
        make_room_to_unpack(scanned.run, needed + sum(piece.size for found in outer for piece in found.pieces))
    if jobs:
        scanned.run.channel.begin("listing-inner", sum(job.size for job in jobs))
    return jobs


def gather(scanned: Scanned, results: list[ScanResult]) -> Listed:
    """Compares the bytes that both listing stages have read with the store's checksums of the inputs."""
    run = scanned.run
    every = (*scanned.scans.load(run.space), *(found for _, found in load_scans(run, results)))
    scans.confirm(scanned.build.inputs.sources, every, context_of(run))
    return Listed(scanned.build, store(run.space, every) if results else scanned.scans)


def _gather_and_share(dataset: DatasetState[Scanned], results: list[SplitResult]) -> DatasetState[Listed]:
    """Also gives each split the members of the inputs that another has listed for it."""
    listed = _FOR_EACH_SPLIT.gather(dataset, results)
    by_key: dict[shared_inputs.Key, list[Scan]] = {}

    def completed(split: Listed) -> Listed:
        own = split.scans.load(split.run.space)
        shared = shared_inputs.scans_of_others(split.build, own, by_key)
        return replace(split, scans=store(split.run.space, (*own, *shared))) if shared else split

    return listed.with_splits(attempt(x, partial(completed, x)) if isinstance(x, Listed) else x for x in listed.splits)


_FOR_EACH_SPLIT = for_each_split("ListInnerArchives", make_jobs, partial(scan, "listing-inner"), gather)
LIST_INNER_ARCHIVES = replace(_FOR_EACH_SPLIT, gather=_gather_and_share)
