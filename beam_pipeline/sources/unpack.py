"""Streams an archive that cannot be read by range, such as a download or a .tar.gz, into pieces that can."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from beam_pipeline import storage
from beam_pipeline.base.concurrency import read_ahead
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import DataError
from beam_pipeline.sources import compression, extents
from beam_pipeline.sources.containers.base import HEAD_BYTES
from beam_pipeline.sources.extents import Extent
from beam_pipeline.storage import Stat, urls

PIECE_BYTES = 256 << 20

# This much may be unpacked whatever the ratio, since a small archive can be mostly padding.
_RATIO_GRACE_BYTES = 64_000_000


@dataclass(frozen=True)
class Piece:
    """A file in the work folder that holds a run of an unpacked archive."""

    url: str
    size: int
    crc32c: int


def stored_bytes(whole: Sequence[Extent], md5s: dict[str, str]) -> Iterator[bytes]:
    """An archive's bytes as they are stored. A download is held against its MD5, if `md5s` has its base name."""
    for extent in whole:
        if urls.is_web(extent.url):
            from beam_pipeline.storage import web

            chunks = web.download(Stat(extent.url, extent.size, extent.version))
            expected = md5s.get(urls.base_name(extent.url))
            yield from checking_md5(chunks, extent.url, expected) if expected else chunks
        else:
            yield from extents.stream([extent])


def checking_md5(chunks: Iterator[bytes], url: str, expected: str) -> Iterator[bytes]:
    """Passes the chunks on, and raises `DataError` after the last if their MD5 is not the expected one."""
    md5 = hashlib.md5(usedforsecurity=False)
    for chunk in chunks:
        md5.update(chunk)
        yield chunk
    if md5.hexdigest() != expected:
        raise DataError(
            f"{urls.display(url)} has the MD5 {md5.hexdigest()}, and --input-md5 expects {expected}. "
            "Download it again, or correct the value."
        )


def decompressed(
    chunks: Iterator[bytes], name: str, limits: Limits, packed_bytes: Callable[[], int]
) -> tuple[bytes, Iterator[bytes]]:
    """Takes every layer of compression off the file `name`. Returns its first bytes, and the whole stream.

    `packed_bytes` tells how many bytes have gone in so far, so that a file which swells past the limits is refused.
    """
    head, chunks = _peek(chunks)
    layers = 0
    while kind := compression.kind_of(head):
        layers += 1
        check_nesting(name, layers, limits)
        head, chunks = _peek(_bounded(compression.decompress(chunks, kind), name, limits, packed_bytes))
    return head, _bounded(chunks, name, limits, packed_bytes)


def check_nesting(name: str, depth: int, limits: Limits) -> None:
    """Refuses archives or layers of compression that lie deeper inside one another than the limit."""
    if depth > limits.max_nesting:
        raise DataError(f"{name} is packed more than {limits.max_nesting} deep. If that is right, raise --max-nesting.")


def check_size(name: str, size: int, packed_size: int, limits: Limits) -> None:
    """Refuses a file of which `packed_size` bytes have unpacked to more than the limits allow."""
    if size > limits.max_unpacked_bytes:
        raise DataError(
            f"{name} unpacks to more than {limits.max_unpacked_bytes:,} bytes. "
            "If that is right, raise --max-unpacked-bytes."
        )
    if size > _RATIO_GRACE_BYTES + limits.max_unpack_ratio * packed_size:
        raise DataError(
            f"{name} unpacks to more than {limits.max_unpack_ratio:,} times its size. "
            "If that is right, raise --max-unpack-ratio."
        )


def storing(chunks: Iterator[bytes], stem: str, pieces: list[Piece]) -> Iterator[bytes]:
    """Passes the chunks on, and stores them as `stem-00000`, `stem-00001` and so on.

    Each piece is added to `pieces` once it is complete. The same stream always gives the same pieces.
    """
    # Unpacking runs a little ahead on its own thread, since it is the one step that cannot be spread.
    cursor = Cursor(read_ahead(chunks))
    while chunk := cursor.rest_of_chunk():
        url = f"{stem}-{len(pieces):05d}"
        with storage.store(url).create(url, storage.Writing.CACHED) as sink:
            while chunk:
                # Cut at fixed offsets, so that builds which overlap store the same pieces.
                room = PIECE_BYTES - sink.size
                cursor.give_back(chunk[room:])
                yield chunk[:room]
                sink.write(chunk[:room])
                chunk = cursor.rest_of_chunk() if sink.size < PIECE_BYTES else b""
        pieces.append(Piece(url, sink.size, sink.crc32c))


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, enough to tell the kind of file, and the whole stream."""
    cursor = Cursor(chunks)
    head = cursor.read(HEAD_BYTES)
    return head, chain([head], iter(cursor.rest_of_chunk, b""))


def _bounded(chunks: Iterator[bytes], name: str, limits: Limits, packed_bytes: Callable[[], int]) -> Iterator[bytes]:
    """Passes the chunks on, and refuses a file that unpacks to more than the limits allow."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_size(name, size, packed_bytes(), limits)
        yield chunk
