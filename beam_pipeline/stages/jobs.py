"""The two kinds of job that more than one stage runs: listing members, and reading a split back.

Each shows its progress under the name `activity`, which is one of `channel.ACTIVITIES`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.stored import Stored, store
from beam_pipeline.guards.room import require_room_to_go_on
from beam_pipeline.integrity import read_back
from beam_pipeline.integrity.read_back import CheckJob, ExamplesJob
from beam_pipeline.outputs.format import Fault
from beam_pipeline.run import Run
from beam_pipeline.sources import listing, scans
from beam_pipeline.sources.scans import Scan, ScanJob
from beam_pipeline.stages.stage import Done

# A listing job and what it found. It is stored, since it may name thousands of inner archives.
ScanResult = Stored[tuple[ScanJob, Scan]]


def scan(activity: str, run: Run, job: ScanJob) -> Done[ScanResult]:
    """Runs one listing job, unless an earlier run has. Raises DataError for a damaged input."""
    context = replace(listing.context_of(run, activity, job.key), require_room=partial(require_room_to_go_on, run))
    found = scans.scan_once(job, context)
    run.channel.advance(activity, job.key, job.size)
    return Done(store(run.space, (job, found)), {"members": found.count})


def load_scans(run: Run, results: Sequence[ScanResult]) -> list[tuple[ScanJob, Scan]]:
    """What `scan` has stored."""
    return list(ordered_map(lambda result: result.load(run.space), results))


def check_jobs(
    activity: str, run: Run, manifest: Manifest, locations: Mapping[str, str], checked: Collection[str] = ()
) -> list[CheckJob]:
    """The jobs that read a split's files back. The last three arguments are those of `read_back.jobs`."""
    run.channel.begin(activity, manifest.count)
    return read_back.jobs(manifest, locations, checked)


def check(activity: str, run: Run, job: CheckJob) -> Done[list[Fault]]:
    """Runs one of the `check_jobs`, and returns the faults that it found. It only reads."""
    faults = read_back.check(job)
    if isinstance(job, ExamplesJob):
        run.channel.advance(activity, str(job.rows.first), job.rows.count)
    return Done(faults, {"faults_found": len(faults)})
