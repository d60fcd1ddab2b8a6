"""Listing a split's inputs: the options that a scan takes from the run, and a listing on one worker."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.config.settings import Settings
from beam_pipeline.run import Run
from beam_pipeline.sources import scans
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.lister import Context
from beam_pipeline.sources.records import WantedFields
from beam_pipeline.sources.scans import Scan, ScanJob

_BYTES_PER_PROGRESS_MARK = 64 << 20


def context_of(run: Run, activity: str = "listing", job_key: str = "") -> Context:
    """What a scan needs of the run. A long read shows its progress as `activity`, and ends if another job fails."""
    reported, stop_if_failed = 0, run.channel.stop_check()

    def on_progress(size: int) -> None:
        nonlocal reported
        stop_if_failed()
        if size >= reported + _BYTES_PER_PROGRESS_MARK:
            reported = size
            run.channel.advance(activity, job_key, size)

    settings, space = run.settings, run.space
    return Context(
        space.url(),
        space.inputs_key,
        settings.output,
        settings.limits,
        settings.input_md5,
        on_progress,
        settings.encoding,
        wanted_fields(settings),
    )


def quiet_context_of(run: Run) -> Context:
    """Like `context_of`, for a listing outside the listing stages. It shows no progress."""
    stop_if_failed = run.channel.stop_check()
    return replace(context_of(run), on_progress=lambda size: stop_if_failed())


def wanted_fields(settings: Settings) -> WantedFields:
    """What listing takes from a record. With a --label-file, the options for columns mean that file's."""
    needs_label = settings.takes_labels_of_records
    return WantedFields(
        split="all" if settings.column_of_splits else settings.split_in_source,
        needs_label=needs_label,
        label=settings.label_column if needs_label else None,
        name=None if settings.label_file else settings.name_column,
        kept=settings.further_columns,
        multi_label=settings.multi_label,
    )


def list_here(sources: Sequence[Source], context: Context) -> list[Scan]:
    """Does both listing stages on this worker's cores, for inputs that are small or turn up late."""

    def scan_all(jobs: Sequence[ScanJob]) -> list[Scan]:
        return list(ordered_map(lambda job: scans.scan_once(job, context), jobs, core_count()))

    jobs = scans.source_jobs(sources, context)
    outer = scans.stitch(jobs, scan_all(jobs), context)
    every = [*outer, *scan_all(scans.inner_jobs(outer))]
    scans.confirm(sources, every, context)
    return every
