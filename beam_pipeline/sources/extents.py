"""Reading several byte ranges ("extents") as if they were one file, as an archive that is split into pieces needs."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.storage import urls

_CHUNK_BYTES = 4 << 20
_FIRST_CHUNK_BYTES = 4 << 10
_CHUNK_GROWTH = 32
_REMOTE_READS_IN_FLIGHT = 6


@dataclass(frozen=True)
class Extent:
    """A range of bytes in one version of one file. Reading it fails if the file has been replaced since."""

    url: str
    version: str
    offset: int
    size: int

    def read(self) -> bytes:
        return storage.store(self.url).read(self.url, self.offset, self.size, self.version)


def total(extents: Sequence[Extent]) -> int:
    return sum(extent.size for extent in extents)


def is_remote(extents: Sequence[Extent]) -> bool:
    """Whether any extent is read over a network."""
    return not all(urls.is_local(extent.url) for extent in extents)


def cut(extents: Sequence[Extent], offset: int, size: int) -> tuple[Extent, ...]:
    """The extents that cover `size` bytes from `offset` of the joined extents, or fewer bytes at the end."""
    found = []
    for extent in extents:
        if size <= 0:
            break
        if offset < extent.size:
            taken = min(size, extent.size - offset)
            found.append(Extent(extent.url, extent.version, extent.offset + offset, taken))
            size -= taken
        offset = max(0, offset - extent.size)
    return tuple(found)


def starts_of(extents: Sequence[Extent]) -> list[int]:
    """The offset of each extent within the joined extents."""
    return list(accumulate((extent.size for extent in extents[:-1]), initial=0))


def cut_by_starts(extents: Sequence[Extent], starts: Sequence[int], offset: int, size: int) -> tuple[Extent, ...]:
    """Like `cut`, for many cuts of thousands of extents. `starts` is their `starts_of`."""
    first, last = bisect_right(starts, offset) - 1, bisect_right(starts, offset + size)
    return cut(extents[first:last], offset - starts[first], size)


def read(extents: Sequence[Extent], offset: int, size: int) -> bytes:
    """Reads `size` bytes from `offset` of the joined extents, or fewer at the end."""
    return b"".join([extent.read() for extent in cut(extents, offset, size)])


def read_confirmed(extents: Sequence[Extent], offset: int, size: int) -> bytes:
    """Like `read`, for bytes that may have no checksum. Over a network they are read until two reads agree."""
    if not is_remote(extents):
        return read(extents, offset, size)
    return storage.read_until_stable(lambda: read(extents, offset, size), extents[0].url)


def stream(extents: Sequence[Extent], offset: int = 0, needed_to: int | None = None) -> Iterator[bytes]:
    """The bytes from `offset` to the end, in chunks.

    Reads start small and grow, since the caller may want just a header. They start small again at `needed_to`, past
    which the caller expects to need little.
    """
    size = total(extents)
    width = _REMOTE_READS_IN_FLIGHT if is_remote(extents) else 1
    for end in (min(size, needed_to or 0), size):
        step = _FIRST_CHUNK_BYTES
        while offset < end and step < _CHUNK_BYTES:
            yield read(extents, offset, min(step, end - offset))
            offset, step = min(end, offset + step), step * _CHUNK_GROWTH
        pieces = (cut(extents, at, min(_CHUNK_BYTES, end - at)) for at in range(offset, end, _CHUNK_BYTES))
        yield from ordered_map(lambda piece: read(piece, 0, _CHUNK_BYTES), pieces, width)
        offset = max(offset, end)
