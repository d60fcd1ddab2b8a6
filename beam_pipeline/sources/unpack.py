"""Streams an archive that cannot be read by range, such as a download or a .tar.gz, into pieces that can.

A decompressor cannot start in the middle of a stream. So after an interruption the archive is read from its start
again, but the pieces that are there are only compared with it, and not written a second time.
"""

import hashlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import read_ahead
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Allowance, Limits, past_limit
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.sources import compression, extents
from beam_pipeline.sources.containers.base import HEAD_BYTES
from beam_pipeline.sources.extents import Extent
from beam_pipeline.storage import Sink, Stat, urls

PIECE_BYTES = 256 << 20


@dataclass(frozen=True)
class Piece:
    """A file in the work folder that holds a part of an unpacked archive."""

    url: str
    size: int
    crc32c: int


def stored_bytes(whole: Sequence[Extent], md5s: dict[str, str]) -> Iterator[bytes]:
    """An archive's bytes as they are stored. A download is checked against its MD5, if `md5s` has its base name."""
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


def decompressed(chunks: Iterator[bytes], allowance: Allowance) -> tuple[bytes, Iterator[bytes]]:
    """Removes every layer of compression from a file. Returns its first bytes, and the whole stream.

    The stream raises `PastLimit` once the file has grown past its `allowance`.
    """
    head, chunks = _peek(chunks)
    layers = 0
    while kind := compression.kind_of(head):
        layers += 1
        check_nesting(allowance.name, layers, allowance.limits)
        head, chunks = _peek(_bounded(compression.decompress(chunks, kind), allowance))
    return head, _bounded(chunks, allowance)


def check_nesting(name: str, depth: int, limits: Limits) -> None:
    """Refuses archives or layers of compression that are nested deeper than the limit."""
    if depth > limits.max_nesting:
        raise past_limit(f"{name} is packed more than {limits.max_nesting} deep", "--max-nesting")


def check_size(size: int, allowance: Allowance) -> None:
    """Refuses a file that has unpacked to more bytes than the limits allow."""
    most = allowance.limits.max_unpacked_bytes
    if size > most:
        raise past_limit(f"{allowance.name} unpacks to more than {most:,} bytes", "--max-unpacked-bytes")
    allowance.check(size)


def storing(
    chunks: Iterator[bytes], stem: str, pieces: list[Piece], before_new_piece: Callable[[], None]
) -> Iterator[bytes]:
    """Passes the chunks on, and stores them as `stem-00000`, `stem-00001` and so on.

    Each piece is added to `pieces` once it is complete. The same stream always gives the same pieces.
    `before_new_piece` is called for each that no earlier run has left, and may raise.
    """
    # Unpacking runs a little ahead on its own thread, since it is the one step that cannot run in parallel.
    cursor = Cursor(read_ahead(chunks))
    while chunk := cursor.rest_of_chunk():
        cursor.give_back(chunk)
        url = f"{stem}-{len(pieces):05d}"
        if (kept := storage.stat(url)) is None:
            before_new_piece()
        pieces.append((yield from _storing_piece(_next_piece(cursor), url, kept.size if kept else 0)))


def _next_piece(cursor: Cursor) -> Iterator[bytes]:
    """The chunks of one piece. It ends at a fixed offset, so that every run stores the same pieces."""
    room = PIECE_BYTES
    while room and (chunk := cursor.rest_of_chunk()):
        cursor.give_back(chunk[room:])
        yield chunk[:room]
        room -= min(room, len(chunk))


def _storing_piece(chunks: Iterator[bytes], url: str, kept_size: int) -> Generator[bytes, None, Piece]:
    """Passes the chunks on, and stores them at `url`, unless its `kept_size` bytes are exactly those."""
    kept = Cursor(extents.stream([Extent(url, "", 0, kept_size)]))
    same = Piece(url, 0, 0)  # What has agreed so far.
    with ExitStack() as files:
        sink = None
        for chunk in chunks:
            yield chunk
            if sink is None and kept.read(len(chunk)) == chunk:
                same = Piece(url, same.size + len(chunk), crc32c(chunk, same.crc32c))
            else:
                sink = sink or _replacement(same, files)
                sink.write(chunk)
        if sink is None and same.size == kept_size:
            return same
        sink = sink or _replacement(same, files)
    return Piece(url, sink.size, sink.crc32c)


def _replacement(start: Piece, files: ExitStack) -> Sink:
    """Opens a file that takes the place of `start.url` when `files` closes, and copies those first bytes into it."""
    sink = files.enter_context(storage.store(start.url).create(start.url, storage.Writing.CACHED))
    for chunk in extents.stream([Extent(start.url, "", 0, start.size)]):
        sink.write(chunk)
    if sink.crc32c != start.crc32c:
        raise StorageError(f"{start.url} is damaged. Run the same command again: it makes that file anew.")
    return sink


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The first bytes, enough to tell the kind of file, and the whole stream."""
    cursor = Cursor(chunks)
    head = cursor.read(HEAD_BYTES)
    return head, chain([head], iter(cursor.rest_of_chunk, b""))


def _bounded(chunks: Iterator[bytes], allowance: Allowance) -> Iterator[bytes]:
    """Passes the chunks on, and refuses a file that unpacks to more than the limits allow."""
    size = 0
    for chunk in chunks:
        size += len(chunk)
        check_size(size, allowance)
        yield chunk
