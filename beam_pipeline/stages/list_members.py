"""ListMembers: finds each member's name, offset and size. What cannot be read by range is unpacked first."""

from functools import partial

from beam_pipeline.dataset.stored import store
from beam_pipeline.guards.room import make_room_to_unpack
from beam_pipeline.sources import scans
from beam_pipeline.sources.listing import context_of
from beam_pipeline.sources.scans import ScanJob
from beam_pipeline.stages.each_split import for_each_split
from beam_pipeline.stages.edges import Claimed, Scanned
from beam_pipeline.stages.jobs import ScanResult, load_scans, scan


def make_jobs(claimed: Claimed) -> list[ScanJob]:
    """One job for each archive or folder, and one for each byte range of a large plain tar."""
    run = claimed.run
    jobs = scans.source_jobs(claimed.build.inputs.sources, context_of(run))
    jobs = [job for job in jobs if job.source not in claimed.listed_by_others]
    make_room_to_unpack(run, sum(job.unpacks for job in jobs))
    run.channel.begin("listing", sum(job.size for job in jobs))
    return jobs


def gather(claimed: Claimed, results: list[ScanResult]) -> Scanned:
    """Joins the byte ranges of each tar into one chain of members."""
    run = claimed.run
    done = load_scans(run, results)
    stitched = scans.stitch([job for job, _ in done], [found for _, found in done], context_of(run))
    return Scanned(claimed.build, store(run.space, tuple(stitched)))


LIST_MEMBERS = for_each_split("ListMembers", make_jobs, partial(scan, "listing"), gather)
