"""ListInnerArchives: lists the archives that lie inside the inputs, such as the class tars of ImageNet's train set."""

from functools import partial

from beam_pipeline.dataset.stored import Stored, store
from beam_pipeline.guards.room import make_room_to_unpack
from beam_pipeline.sources import scans
from beam_pipeline.sources.listing import FinishedScan, context_of, load_all, scan
from beam_pipeline.sources.scans import ScanJob
from beam_pipeline.stages.edges import Listed, Scanned
from beam_pipeline.stages.stage import FanOut


def split(scanned: Scanned) -> list[ScanJob]:
    """Jobs of a few inner archives each. A job lists whatever lies deeper too."""
    jobs = scans.inner_jobs(scanned.scans.load(scanned.run.space))
    if needed := sum(job.size for job in jobs if job.unpacks):
        make_room_to_unpack(scanned.run, needed)
    if jobs:
        scanned.run.channel.begin("listing-inner", sum(job.size for job in jobs))
    return jobs


def gather(scanned: Scanned, results: list[Stored[FinishedScan]]) -> Listed:
    """Holds the bytes that both listing stages have read against the store's checksums of the inputs."""
    run = scanned.run
    every = (*scanned.scans.load(run.space), *(item.scan for item in load_all(run, results)))
    scans.confirm(scanned.build.inputs.unpack().sources, every, context_of(run))
    return Listed(scanned.build, store(run.space, every) if results else scanned.scans)


LIST_INNER_ARCHIVES: FanOut[Scanned, ScanJob, Stored[FinishedScan], Listed] = FanOut(
    "ListInnerArchives", split, partial(scan, "listing-inner"), gather
)
