"""Joins the tasks' parts into whole files, and writes the index and the rejects file, in the work folder.

The small files are not synced here: that would delay the check until the disk has flushed all that the tasks wrote.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.base.serial import digest
from beam_pipeline.conversion import reuse, work_files
from beam_pipeline.conversion.parts import span_of
from beam_pipeline.conversion.placement import (
    PlacedTask,
    count_examples,
    count_skipped,
    with_attempts,
    written_examples,
    written_labels,
)
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import index, layout, listings
from beam_pipeline.dataset.manifest import SIDE_FILE, Block, File, file_of
from beam_pipeline.outputs.format import OutputFormat, Written
from beam_pipeline.storage import Span, Writing

# Names the job that writes the index, the rejects file and the files of hashes, which belong to no output format.
INDEX = "index"

# A job has a fixed cost, and most shards need little or no joining, so small ones share a job.
_MIN_JOB_BYTES = 64 << 20
_MAX_JOBS_PER_FORMAT = 128
_FILES_AT_ONCE = 4
_SIDE_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class AssemblyJob:
    """Some files of one output."""

    # An output format's name, or INDEX.
    output: str
    # For each file, the tasks that it is made of, as a slice of the placed tasks.
    files: tuple[slice, ...] = ()


@dataclass(frozen=True)
class StagedFile:
    """A finished file's entry for the manifest, and its URL until it is published."""

    file: File
    url: str


def jobs(conversion: Conversion, placed: Sequence[PlacedTask]) -> list[AssemblyJob]:
    """Returns the jobs that make all of a split's files, in the manifest's order."""
    return [*(job for format in conversion.formats for job in _jobs_of(format, placed)), AssemblyJob(INDEX)]


def assemble(conversion: Conversion, placed: Sequence[PlacedTask], job: AssemblyJob) -> list[StagedFile]:
    """Makes and returns one job's files. It leaves the parts unchanged, so it may be interrupted or run twice."""
    conversion = with_attempts(conversion, placed)
    if job.output == INDEX:
        staged = [_write_index(conversion, placed)]
        if count_skipped(conversion, placed):
            staged.append(_write_rejects(conversion, placed))
        staged += (_write_side_file(conversion, *file) for file in reuse.files_for_reuse(conversion, placed).items())
    else:
        join = partial(
            _join_parts, conversion, next(format for format in conversion.formats if format.name == job.output)
        )
        staged = list(ordered_map(join, (placed[tasks] for tasks in job.files), _FILES_AT_ONCE))
    return [StagedFile(item.file, reuse.deduplicated_url(conversion, item.file, item.url)) for item in staged]


def stage_small_file(conversion: Conversion, path: str, kind: str, data: bytes) -> StagedFile:
    """Writes `data` as a file without examples, to be published at `path` as a file of this `kind`."""
    url = work_files.staged_url(conversion, path)
    storage.write(url, data, Writing.UNSYNCED)
    return StagedFile(file_of(path, kind, _plain_block(data)), url)


def _jobs_of(format: OutputFormat, placed: Sequence[PlacedTask]) -> Iterator[AssemblyJob]:
    if not format.is_sharded:
        yield AssemblyJob(format.name, (slice(0, len(placed)),))
        return
    task_counts = [len(list(tasks)) for _, tasks in groupby(placed, lambda item: item.task.shard)]
    ends = accumulate(task_counts)
    shards = [slice(end - count, end) for count, end in zip(task_counts, ends, strict=True)]
    size = sum(item.receipt.parts[format.name].size for item in placed)
    job_count = min(_MAX_JOBS_PER_FORMAT, max(1, size // _MIN_JOB_BYTES))
    for files in batched(shards, math.ceil(len(shards) / job_count)):
        yield AssemblyJob(format.name, tuple(files))


def _join_parts(conversion: Conversion, format: OutputFormat, placed: Sequence[PlacedTask]) -> StagedFile:
    """Makes one file of a format from its header, these tasks' parts and its trailer. It copies only if it must."""
    path = format.path(conversion.settings, placed[0].task.shard, conversion.plan.shards)
    count = count_examples(placed)
    header = format.header(conversion.settings.recipe, count) if format.header else b""
    trailer = format.trailer(_written(conversion, format, placed)) if format.trailer else b""
    spans = [span_of(conversion, item.task, format, item.receipt.parts[format.name]) for item in placed]
    is_in_place = conversion.is_in_place(format)
    borrowed_from = [item.receipt.borrowed_from for item in placed]
    is_reused_whole = all(borrowed_from) and _is_all_of_one_file(spans, len(header), len(trailer))
    is_one_whole_part = len(spans) == 1 and not (is_in_place or header or trailer or any(borrowed_from))
    if format.loose_files:
        url = work_files.listing_url(conversion, format)
        listings.write_files(url, ((entry.path, b"") for entry in listings.parse(trailer, url)))
        _concatenate(conversion, header, spans, trailer, url)
    elif is_reused_whole or is_one_whole_part:
        url = spans[0].url
    elif is_in_place and count == conversion.plan.count:  # A skipped image leaves a gap, which only a copy closes.
        url = spans[0].url
        _write_at(url, 0, header)
        _write_at(url, spans[-1].offset + spans[-1].size, trailer)
    else:
        # Two runs may reuse different parts of the previous version, so the file's name includes which.
        url = work_files.staged_url(conversion, f"{path}.{digest(borrowed_from)}" if any(borrowed_from) else path)
        _concatenate(conversion, header, spans, trailer, url)
    blocks = [
        replace(block, first=item.first + block.first)
        for item in placed
        for block in item.receipt.parts[format.name].blocks
    ]
    return StagedFile(file_of(path, format.kind, [*_plain_block(header), *blocks, *_plain_block(trailer)]), url)


def _is_all_of_one_file(spans: Sequence[Span], header_size: int, trailer_size: int) -> bool:
    """Whether these ranges, in this order, are all that lies between a file's header and its trailer."""
    url, end = spans[0].url, header_size
    for span in spans:
        if (span.url, span.offset) != (url, end):
            return False
        end += span.size
    return storage.store(url).require(url).size == end + trailer_size


def _concatenate(conversion: Conversion, header: bytes, spans: Sequence[Span], trailer: bytes, url: str) -> None:
    pieces = [_as_file(f"{url}.header", header), *spans, _as_file(f"{url}.trailer", trailer)]
    conversion.space.store.concatenate([piece for piece in pieces if piece.size], url)


def _written(conversion: Conversion, format: OutputFormat, placed: Sequence[PlacedTask]) -> Written:
    notes = [note for item in placed for note in item.receipt.parts[format.name].notes]
    return Written(conversion.settings, conversion.plan.schema, written_labels(placed), notes)


def _write_at(url: str, offset: int, data: bytes) -> None:
    if data:
        with storage.DISK.fill(url, offset) as sink:
            sink.write(data)


def _as_file(url: str, data: bytes) -> Span:
    """Stores bytes as a file to concatenate, since a bucket joins only whole objects."""
    if data:
        storage.write(url, data, Writing.CACHED)
    return Span(url, 0, len(data))


def _plain_block(data: bytes) -> list[Block]:
    """Returns the block for bytes that belong to no example, in a list that is empty if there are none."""
    return [Block(0, len(data), crc32c(data))] if data else []


def _write_index(conversion: Conversion, placed: Sequence[PlacedTask]) -> StagedFile:
    """Writes the index, with one block for each task that wrote an example."""
    path = layout.index(conversion.settings.split)
    url, blocks = work_files.staged_url(conversion, path), _plain_block(index.HEADER)
    with conversion.space.store.create(url, Writing.UNSYNCED) as sink:
        sink.write(index.HEADER)
        for rows in filter(None, _index_rows(conversion, placed)):
            data = index.format_rows(rows)
            sink.write(data)
            blocks.append(Block(0, len(data), crc32c(data), rows[0].position, len(rows)))
    return StagedFile(file_of(path, "index", blocks), url)


def _index_rows(conversion: Conversion, placed: Sequence[PlacedTask]) -> Iterator[list[index.Row]]:
    """Yields the index rows of each task."""
    indexed = next((format for format in conversion.formats if format.fills_index), None)
    shard_sizes: Counter[str] = Counter()
    for item, examples in zip(placed, written_examples(placed), strict=True):
        lengths: Sequence[int]
        shard, lengths = "", (0,) * len(examples)
        if indexed:
            shard = indexed.path(conversion.settings, item.task.shard, conversion.plan.shards)
            lengths = item.receipt.parts[indexed.name].notes
        offsets = accumulate(lengths, initial=shard_sizes[shard])
        shard_sizes[shard] += sum(lengths)
        yield [
            index.Row(position, name, label, shard, next(offsets), length)
            for position, ((name, label), length) in enumerate(zip(examples, lengths, strict=True), item.first)
        ]


def _write_side_file(conversion: Conversion, path: str, pieces: Iterable[bytes]) -> StagedFile:
    """Writes the pieces as one file, whose blocks end between pieces and are small enough to read whole."""
    url, blocks = work_files.staged_url(conversion, path), []
    with conversion.space.store.create(url, Writing.UNSYNCED) as sink:
        start, checksum = 0, 0
        for piece in pieces:
            if sink.size - start >= _SIDE_BLOCK_BYTES:
                blocks.append(Block(start, sink.size - start, checksum))
                start, checksum = sink.size, 0
            sink.write(piece)
            checksum = crc32c(piece, checksum)
        blocks.append(Block(start, sink.size - start, checksum))
    return StagedFile(file_of(path, SIDE_FILE, blocks), url)


def _write_rejects(conversion: Conversion, placed: Sequence[PlacedTask]) -> StagedFile:
    plan = conversion.plan
    left_out_by_the_join = storage.read_checked(plan.rejects, plan.rejects_crc32c)
    left_out_by_tasks = index.format_rejects(reject for item in placed for reject in item.receipt.rejects)
    data = index.REJECTS_HEADER + left_out_by_the_join + left_out_by_tasks
    return stage_small_file(conversion, layout.rejects(conversion.settings.split), "rejects", data)
