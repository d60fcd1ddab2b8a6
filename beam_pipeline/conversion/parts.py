"""Writes one task's part of one output format, and computes the checksums of its blocks on the way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.base.checksums import of_appended
from beam_pipeline.base.serial import Packed, packed
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import Task
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import listings
from beam_pipeline.dataset.manifest import Block
from beam_pipeline.outputs.format import Batch, OutputFormat
from beam_pipeline.storage import Sink, Span, urls


@dataclass(frozen=True)
class Part:
    """What one task wrote in one output format."""

    # Its range in the file that `work_files.part_url` names. The URL is not kept, since the folder may be moved.
    offset: int
    size: int
    # Their offsets and positions count from the start of the part.
    blocks: tuple[Block, ...]
    # What the format's `BatchWriter` returned. Some stages hold those of all tasks.
    notes: Packed
    # For a borrowed or published part: the path, within its version, of the file that holds it instead.
    path: str = ""
    # With a user's step, until it is published: what tells this run of the task from any other.
    attempt: str = ""


class _Mark(NamedTuple):
    """The state of a part at a block boundary. Two marks give the block's checksum without a second pass."""

    size: int
    crc32c: int
    examples: int


class PartWriter:
    """Writes a task's batches in one format. The part is on storage once `files` has closed without an error."""

    def __init__(
        self, conversion: Conversion, task: Task, format: OutputFormat, files: ExitStack, attempt: str
    ) -> None:
        self._offset, self._attempt = _offset_of_part(conversion, task, format), attempt
        url = work_files.part_url(conversion, task, format, attempt)
        self._sink = files.enter_context(_open_sink(conversion, format, url, self._offset))
        self._end_marker = format.end_marker if task.ends_shard else b""
        self._marks = [_Mark(0, 0, 0)]
        files.push(self._end_part)
        self._write_batch = files.enter_context(
            format.write_part(conversion.settings, conversion.plan.schema, self._sink.write)
        )
        self._listing = work_files.listing_url(conversion, format)
        self._path_of = format.loose_files and format.loose_files.paths(conversion.settings, conversion.plan.schema)
        self._examples_per_block = format.examples_per_block or task.count
        self._count = 0
        self._notes: list[int] = []

    def add(self, batch: Batch) -> None:
        """Writes a batch, and starts a new block whenever one is full."""
        if path_of := self._path_of:
            listings.write_files(self._listing, ((path_of(example), example.file.data) for example in batch.examples))
        while len(batch):
            if self._count == self._marks[-1].examples + self._examples_per_block:
                self._marks.append(self._mark())
            room = self._marks[-1].examples + self._examples_per_block - self._count
            in_this_block, batch = batch[:room], batch[room:]
            self._notes += self._write_batch(in_this_block) or ()
            self._count += len(in_this_block)

    def part(self) -> Part:
        """Returns what was written. Call it after `files` has closed."""
        return Part(self._offset, self._sink.size, tuple(self._blocks()), packed(self._notes), attempt=self._attempt)

    def _end_part(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Runs between the format's last write and the closing of the file."""
        if self._end_marker and error_type is None:
            self._marks.append(self._mark())
            self._sink.write(self._end_marker)

    def _mark(self) -> _Mark:
        return _Mark(self._sink.size, self._sink.crc32c, self._count)

    def _blocks(self) -> Iterator[Block]:
        for start, end in pairwise([*self._marks, self._mark()]):
            if size := end.size - start.size:
                checksum = of_appended(start.crc32c, end.crc32c, size)
                yield Block(start.size, size, checksum, start.examples, end.examples - start.examples)


def span_of(conversion: Conversion, task: Task, format: OutputFormat, part: Part) -> Span:
    """Returns the byte range of a part, in the work folder or in the previous version."""
    if part.path:
        assert conversion.previous
        return Span(urls.join(conversion.previous.folder, part.path), part.offset, part.size)
    return Span(work_files.part_url(conversion, task, format, part.attempt), part.offset, part.size)


def allocate_shared_files(conversion: Conversion) -> None:
    """Creates the files that all tasks write into at their offsets. An existing one keeps its content."""
    plan = conversion.plan
    for format in filter(conversion.is_in_place, conversion.formats):
        size = format.estimate_size(conversion.settings, plan.count, plan.image_bytes)
        storage.DISK.allocate(work_files.in_place_url(conversion, format), size)


def _offset_of_part(conversion: Conversion, task: Task, format: OutputFormat) -> int:
    if not (conversion.is_in_place(format) and format.bytes_per_example):
        return 0
    header = format.header(conversion.settings.recipe, conversion.plan.count) if format.header else b""
    return len(header) + task.first * format.bytes_per_example(conversion.settings)


def _open_sink(conversion: Conversion, format: OutputFormat, url: str, offset: int) -> AbstractContextManager[Sink]:
    if conversion.is_in_place(format):
        return storage.DISK.fill(url, offset)
    return conversion.space.store.create(url, storage.Writing.UNSYNCED)  # It is synced once it is whole.
