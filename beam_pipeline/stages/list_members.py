"""ListMembers: finds each member's name, offset and size. What cannot be read by range is unpacked first."""

from functools import partial

from beam_pipeline.dataset.stored import Stored, store
from beam_pipeline.guards.room import make_room_to_unpack
from beam_pipeline.sources import scans
from beam_pipeline.sources.listing import FinishedScan, context_of, load_all, scan
from beam_pipeline.sources.scans import ScanJob
from beam_pipeline.stages.edges import Claimed, Scanned
from beam_pipeline.stages.stage import FanOut


def split(claimed: Claimed) -> list[ScanJob]:
    """One job for each archive or folder, and one for each byte range of a large plain tar."""
    run = claimed.run
    jobs = scans.source_jobs(claimed.build.inputs.unpack().sources, context_of(run))
    jobs = [job for job in jobs if job.source not in claimed.listed_by_others]
    make_room_to_unpack(run, sum(job.size for job in jobs if job.unpacks))
    run.channel.begin("listing", sum(job.size for job in jobs))
    return jobs


def gather(claimed: Claimed, results: list[Stored[FinishedScan]]) -> Scanned:
    """Joins the byte ranges of each tar into one chain of members."""
    run = claimed.run
    done = load_all(run, results)
    stitched = scans.stitch([item.job for item in done], [item.scan for item in done], context_of(run))
    return Scanned(claimed.build, store(run.space, tuple(stitched)))


LIST_MEMBERS: FanOut[Claimed, ScanJob, Stored[FinishedScan], Scanned] = FanOut(
    "ListMembers", split, partial(scan, "listing"), gather
)
