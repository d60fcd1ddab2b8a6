"""Listing the inputs as jobs that run in parallel. Each job's result is stored, so that a rerun does not scan again.

A build calls `source_jobs`, `scan_once` for each job, and `stitch`; then `inner_jobs`, `scan_once` for each of those,
and `confirm`.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa

from beam_pipeline import storage
from beam_pipeline.base.checksums import combine, crc32c
from beam_pipeline.base.concurrency import batched, ordered_map, python_turn
from beam_pipeline.base.cursor import Checksum
from beam_pipeline.base.limits import GRACE_BYTES
from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import examples
from beam_pipeline.errors import DataError, StorageError, UsageError
from beam_pipeline.sources import archives, compression, extents, folders, members, records, tar_ranges, unpack
from beam_pipeline.sources.archives import Archive
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import HEAD_BYTES
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.lister import Context, Lister
from beam_pipeline.sources.records import WantedFields
from beam_pipeline.sources.tar_ranges import Chain
from beam_pipeline.sources.unpack import Piece
from beam_pipeline.storage import Span, urls

# A plain tar that is larger than this is listed in byte ranges of at least this size.
RANGE_BYTES = 64 << 20

_MAX_INNER_JOBS = 256
# Listing an inner archive of this size on a disk is nearly all Python, so threads take turns at it.
_SMALL_BYTES = 2 << 20


@dataclass(frozen=True)
class ScanJob:
    """One worker's share of the listing: whole archives, a byte range of a tar, loose files, or an MD5 to check."""

    key: str  # Unique among the jobs of its stage.
    source: int  # The number of the input.
    size: int  # How many bytes of input it covers, for showing progress.
    archives: tuple[Archive, ...] = ()
    # A byte range of one plain tar. With `guess`, no header is known to be at `start`, and one is searched for.
    start: int | None = None
    stop: int | None = None
    guess: bool = False
    # In place of archives: a folder or a glob to list, or a file to check against --input-md5.
    loose: Source | None = None
    md5_of: Extent | None = None
    # Whether the archives found inside are listed too, or left to later jobs.
    descend: bool = False
    # How many bytes it will unpack into the work folder at least.
    unpacks: int = 0


@dataclass(frozen=True)
class Scan:
    """What a `ScanJob` found. The members themselves are in a file in the work folder."""

    source: int  # The number of the input.
    # Where the table of members is stored, its checksum, and how many it has.
    table: Span | None = None
    table_crc32c: int = 0
    count: int = 0
    # The archives among the members that are still to be listed.
    inner: tuple[Archive, ...] = ()
    # Of the input's bytes that it read, for `confirm`.
    checksums: tuple[Checksum, ...] = ()
    # For a range of a tar: the headers that it followed, and the name of its last member.
    chain: Chain | None = None
    last: str = ""
    # What it unpacked. The members in its table are stored there.
    pieces: tuple[Piece, ...] = ()
    # The folders that hold none of its members. They may hold those of another scan.
    empty_folders: tuple[str, ...] = ()
    note_on_encoding: str = ""
    # If it found records: the fields that it took from them. Other options need another scan.
    wanted: WantedFields | None = None
    # The `RecordSchema.class_names` of its records, as JSON. Scans with the same names share one file.
    class_names: Piece | None = None


def source_jobs(sources: Sequence[Source], context: Context) -> list[ScanJob]:
    """The jobs that list the inputs, in order. Raises `UsageError` if --input-md5 names a file that is no input."""
    known = [urls.base_name(piece.url) for source in sources for piece in source.pieces]
    if unknown := context.md5s.keys() - set(known):
        raise UsageError(f"--input-md5 names {examples(unknown)}, but the inputs are {examples(known)}.")
    per_source = ordered_map(lambda numbered: list(_jobs_of(*numbered, context, len(sources))), enumerate(sources))
    return [job for jobs in per_source for job in jobs]


def inner_jobs(scans: Sequence[Scan]) -> list[ScanJob]:
    """The jobs that list the archives which `scans` found inside the inputs, and any archives inside those."""
    inner = [archive for scan in scans for archive in scan.inner]
    archives_per_job = math.ceil(len(inner) / _MAX_INNER_JOBS)
    # A tar of tars may hold thousands, and reading the start of each would take long.
    may_unpack = [archive for archive in inner if archive.packing or not archive.name.endswith(".tar")]
    least_unpacked = dict(zip(may_unpack, ordered_map(_least_unpacked, may_unpack), strict=True))
    jobs: list[ScanJob] = []
    for source, of_source in groupby(inner, lambda archive: archive.source):
        for group in batched(of_source, archives_per_job):
            size = sum(extents.total(archive.extents) for archive in group)
            unpacks = sum(least_unpacked.get(archive, 0) for archive in group)
            jobs.append(ScanJob(f"inner-{len(jobs)}", source, size, tuple(group), descend=True, unpacks=unpacks))
    return jobs


def scan_once(job: ScanJob, context: Context, last: str = "") -> Scan:
    """Does a job, or returns its result from an earlier run if the files that it stored are still intact.

    The result is recorded last, so an interrupted job lists again. Two runs of one job store the same files, and
    may overlap. `last` names the member before the job's range, for an error. Raises `DataError` for a damaged input.
    """
    read = [job.md5_of] if job.md5_of else [extent for archive in job.archives for extent in archive.extents]
    expected_md5s = [context.md5s.get(urls.base_name(extent.url)) for extent in read]
    record = urls.join(context.folder, "listings", f"{context.key}-{job.key}-{digest((job, expected_md5s))}.json")
    scan = storage.load(record, Scan)
    if scan is None or scan.wanted not in (None, context.wanted) or not _is_intact(scan):
        scan = _scan_with_retries(job, context, last)
        storage.save(record, scan, storage.Writing.CACHED)
    return scan


def stitch(jobs: Sequence[ScanJob], scans: Sequence[Scan], context: Context) -> list[Scan]:
    """Joins the ranges of each tar, given the jobs of `source_jobs` and their scans in the same order.

    A range counts only if its chain of headers begins where the one before ended. Any other is scanned again from
    there, or dropped if no member starts in it. Scans of whole inputs pass through. It is safe to repeat.
    """
    accepted: list[Scan] = []
    for job, scan in zip(jobs, scans, strict=True):
        if job.guess:
            before = accepted[-1]
            assert before.chain, "The first range starts at a known header, and so does one that is scanned again."
            position = before.chain.end
            if before.chain.closed:
                continue
            if scan.chain is None or scan.chain.begin != position:
                if job.stop is not None and position > job.stop:
                    continue  # One member covers the whole range.
                from_known_header = replace(job, key=f"{job.key}-from-{position}", start=position, guess=False)
                scan = scan_once(from_known_header, context, before.last)
            scan = replace(scan, last=scan.last or before.last)
        accepted.append(scan)
    return accepted


def confirm(sources: Sequence[Source], scans: Sequence[Scan], context: Context) -> None:
    """Compares the bytes that the scans read with the CRC32C that the store has for each input.

    If they differ, the stored listings are deleted, so that the next run reads anew, and `StorageError` is raised.
    """
    read: dict[int, list[Checksum]] = {}
    for scan in scans:
        read.setdefault(scan.source, []).extend(scan.checksums)
    for number, checksums in read.items():
        source = sources[number]
        stated = [(piece.crc32c, piece.size) for piece in source.pieces if piece.crc32c is not None]
        if checksums and stated and len(stated) == len(source.pieces):
            whole = archives.of_source(source, number).extents
            if combine(_with_gaps(checksums, whole)) != combine(stated):
                storage.store(context.folder).delete_tree(urls.join(context.folder, "listings"))
                raise StorageError(
                    f"{source.name}: the bytes that arrived do not have the CRC32C that the store reports. "
                    "Run the same command again."
                )


def _is_intact(scan: Scan) -> bool:
    """Whether a stored scan's files have their checksums. Damage in a piece would otherwise look like a bad image."""
    table = [Piece(scan.table.url, scan.table.size, scan.table_crc32c)] if scan.table else []
    return all(
        storage.holds(file.url, file.size, file.crc32c) for file in (*table, *scan.pieces, scan.class_names) if file
    )


def _jobs_of(number: int, source: Source, context: Context, source_count: int) -> Iterator[ScanJob]:
    if not source.pieces:
        yield ScanJob(f"{number}", number, source.size, loose=source)
        return
    archive = replace(archives.of_source(source, number), grace_bytes=GRACE_BYTES / source_count)
    head = b"" if archive.is_on_the_web else extents.read(archive.extents, 0, HEAD_BYTES)
    for index, extent in enumerate(archive.extents):
        if not urls.is_web(extent.url) and urls.base_name(extent.url) in context.md5s:
            yield ScanJob(f"{number}-md5-{index}", number, extent.size, md5_of=extent)
    ranges = tar_ranges.split(archive, head, RANGE_BYTES, context.limits)
    for start, stop in ranges:
        size = (stop or source.size) - start
        yield ScanJob(f"{number}-at-{start}", number, size, (archive,), start, stop, guess=start > 0)
    if not ranges:
        yield ScanJob(f"{number}", number, source.size, (archive,), unpacks=_least_unpacked(archive, head))


def _least_unpacked(archive: Archive, head: bytes | None = None) -> int:
    """The bytes that listing an archive stores, if it does not swell. Its `head` is read unless it is given."""
    if archive.packing:
        return archive.packing.length
    head = extents.read(archive.extents, 0, HEAD_BYTES) if head is None else head
    container = registry.recognise(head, archive.prefix, accept_damaged=False)
    unpacks = archive.is_on_the_web or compression.kind_of(head) or (container and container.copies_entries)
    return extents.total(archive.extents) if unpacks else 0


def _scan_with_retries(job: ScanJob, context: Context, last: str) -> Scan:
    """Scans. Over a network, damage is reported only once two scans have failed with the same error."""
    remote = any(extents.is_remote(archive.extents) for archive in job.archives)
    seen: list[tuple[object, ...]] = []
    while True:
        try:
            return _scan(job, context, last)
        except DataError as error:
            if job.guess:
                return Scan(job.source)  # What looked like a header may have been data. `stitch` will tell.
            if not remote or error.args in seen:
                raise
            seen.append(error.args)
            if len(seen) == storage.READ_TRIES:
                raise StorageError(f"Every read gives other bytes; check the network. The last: {error}") from error


def _scan(job: ScanJob, context: Context, last: str) -> Scan:
    """Does a job once, and stores its table of members."""
    lister, chain = Lister(context, last), None
    if job.md5_of:
        expected = context.md5s[urls.base_name(job.md5_of.url)]
        for _ in unpack.checking_md5(extents.stream([job.md5_of]), job.md5_of.url, expected):
            pass
    elif job.loose:
        folders.list_files(lister, job.loose, job.source)
    elif job.start is not None:
        chain = tar_ranges.list_range(lister, job.archives[0], job.start, job.stop, guess=job.guess)
    else:
        for archive in job.archives:
            is_quick_to_read = extents.total(archive.extents) <= _SMALL_BYTES and not extents.is_remote(archive.extents)
            with python_turn() if is_quick_to_read and job.descend else nullcontext():
                lister.add_archive(archive)
    while job.descend and lister.inner:
        lister.add_archive(lister.inner.pop(0))
    if not lister.tables:
        return Scan(job.source)
    table = pa.concat_tables(lister.tables)
    if len(lister.tables) > 1:  # Each of many small chunks would be compressed on its own.
        table = table.combine_chunks()
    schema = records.merge(lister.record_schemas)
    data = members.serialise(records.with_schema(table, schema))
    # Named by content, since a corrupted read in a concurrent run may give another table.
    url = urls.join(context.folder, "listings", f"{context.key}-{job.key}-{crc32c(data):08x}.arrow")
    storage.write(url, data, storage.Writing.CACHED)
    return Scan(
        source=job.source,
        table=Span(url, 0, len(data)),
        table_crc32c=crc32c(data),
        count=len(table),
        inner=tuple(lister.inner),
        checksums=tuple(lister.checksums),
        chain=chain,
        last=lister.last_member,
        pieces=tuple(lister.pieces),
        note_on_encoding=lister.note_on_encoding,
        wanted=context.wanted if lister.record_schemas else None,
        class_names=_store_once(schema.class_names, context) if schema and schema.class_names else None,
        empty_folders=members.empty_folders(lister.folders, table["name"]),
    )


def _store_once(class_names: Sequence[str], context: Context) -> Piece:
    """Stores the names under their hash, unless another job has."""
    data = json.dumps(class_names).encode()
    name = f"{context.key}-classes-{hashlib.sha256(data).hexdigest()[:16]}.json"
    file = Piece(urls.join(context.folder, "listings", name), len(data), crc32c(data))
    if not storage.holds(file.url, file.size, file.crc32c):
        storage.write(file.url, data)
    return file


def _with_gaps(checksums: Sequence[Checksum], whole: Sequence[Extent]) -> Iterator[tuple[int, int]]:
    """The CRC32C and size of ranges that cover the input once, in order. Bytes that no scan read are read here."""
    position = 0
    end = Checksum(extents.total(whole), 0, 0)  # So that the gap after the last range is read too.
    for item in [*sorted(checksums, key=lambda item: item.offset), end]:
        if item.offset >= position:
            for chunk in extents.stream(extents.cut(whole, position, item.offset - position)):
                yield crc32c(chunk), len(chunk)
            yield item.crc32c, item.size
            position = item.offset + item.size
