"""An archive that is waiting to be listed: an input itself, or a file found inside another archive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import GRACE_BYTES, Allowance, Limits
from beam_pipeline.errors import DataError
from beam_pipeline.sources import extents, names
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import Container, OpenArchive
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.members import Entry
from beam_pipeline.storage import urls


@dataclass(frozen=True)
class Packing:
    """How an inner archive is packed in its outer one, as a tar in a zip is: what `Container.unpack` needs."""

    container: str
    length: int
    checksum: int


@dataclass(frozen=True)
class Archive:
    """Where an archive's bytes are, and the folder of its members. It is stored as JSON, and sent to workers."""

    name: str  # For messages.
    extents: tuple[Extent, ...]
    prefix: str = ""  # The folder that its members appear in.
    depth: int = 1  # 1 for an input, 2 for an archive inside it, and so on.
    source: int = 0  # The number of the input that it comes from.
    # Its offset in that input. None if it is compressed there, or has been unpacked.
    source_offset: int | None = 0
    packing: Packing | None = None
    # So that nested archives do not multiply the limits: its share of the input's `GRACE_BYTES`, and how many bytes
    # of the input there are for each of its own.
    grace_bytes: float = GRACE_BYTES
    input_bytes_per_byte: float = 1.0

    @property
    def is_on_the_web(self) -> bool:
        return any(urls.is_web(extent.url) for extent in self.extents)

    def allowance(self, limits: Limits, bytes_read: Callable[[], int] | None = None) -> Allowance:
        """What it may unpack to: by its size, or while it is streamed, by the `bytes_read` so far."""
        size = bytes_read or partial(extents.total, self.extents)
        return Allowance(self.name, limits, lambda: size() * self.input_bytes_per_byte, self.grace_bytes)


def of_source(source: Source, number: int) -> Archive:
    """The archive for input `number`.

    Its members appear at the top, unless the file's name says something that theirs do not: their class, or which
    batch of numbered records they are.
    """
    name = urls.base_name(source.name)
    stem = registry.archive_stem(name)
    prefix = stem if names.WNID.fullmatch(stem) or registry.numbers_entries(name) else ""
    whole = tuple(Extent(piece.url, piece.version, 0, piece.size) for piece in source.pieces)
    return Archive(source.name, whole, prefix, source=number)


def of_entry(outer: Archive, container: Container, entry: Entry, starts: Sequence[int]) -> Archive:
    """The archive for an entry of `outer`, whose extents have these `starts`. Raises `DataError` if unreadable."""
    shown = f"{outer.name}, {entry.name}"
    if entry.problem:
        raise DataError(f"{shown}: {entry.problem}.")
    packing = Packing(container.name, entry.length, entry.checksum) if container.unpack else None
    return Archive(
        name=shown,
        extents=extents.cut_by_starts(outer.extents, starts, entry.offset, entry.size),
        prefix=registry.archive_stem(names.under(outer.prefix, entry.name)),
        depth=outer.depth + 1,
        source=outer.source,
        source_offset=None if packing or outer.source_offset is None else outer.source_offset + entry.offset,
        packing=packing,
        input_bytes_per_byte=outer.input_bytes_per_byte,
    )


def open_in_place(archive: Archive, limits: Limits, start: int = 0, stop: int | None = None) -> OpenArchive:
    """Opens an archive that can be read by range, with the cursor at `start`. Little is read ahead beyond `stop`."""
    is_remote = extents.is_remote(archive.extents)
    reopen = partial(extents.stream, archive.extents, needed_to=stop)
    cursor = Cursor(reopen(start), start, reopen, keep_checksums=is_remote)
    return OpenArchive(cursor, archive.extents, limits, lambda name: is_remote and _wants_checksum(name))


def open_stream(cursor: Cursor, limits: Limits) -> OpenArchive:
    """Opens an archive that is being unpacked. All its bytes pass by anyway, so checksums cost little."""
    return OpenArchive(cursor, (), limits, _wants_checksum)


def _wants_checksum(name: str) -> bool:
    """An inner archive is skipped over, since its own listing reads it."""
    return not registry.is_archive(name)
