"""gzip, bzip2, xz and zstd, recognised by content, unpacked in bounded memory and checked to the last byte."""

import bz2
import lzma
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

from isal import igzip_lib

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.sources.containers import tar
from beam_pipeline.sources.members import Damage
from beam_pipeline.tfrecords import framing

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MAX_CHUNK_BYTES = 2 << 20
MAX_LZMA_MEMORY_BYTES = 600 << 20
# The flags of a gzip header that announce optional fields.
_HAS_HEADER_CRC, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_MAGIC = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # The skippable frame that pzstd starts with.
}
DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "deflate": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE),
    "zlib": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_ZLIB),
    "gzip": lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP_NO_HDR),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=MAX_LZMA_MEMORY_BYTES),
    "zstd": zstd.ZstdDecompressor,
}


def kind_of(head: bytes) -> str | None:
    """The compression of a file that starts with `head`, as a key of `DECOMPRESSORS`, or None."""
    # A tar's first name, and a TFRecord's first length, may start like anything.
    if tar.is_header(head) or framing.starts_with_header(head):
        return None
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)


def decompress(chunks: Iterator[bytes], kind: str) -> Iterator[bytes]:
    """The content of a compressed file, which may hold several streams. Raises `Damage` if it is broken."""
    cursor = Cursor(chunks)
    while chunk := cursor.rest_of_chunk():
        if start := chunk.lstrip(b"\0"):  # There may be zeros between streams.
            cursor.give_back(start)
            yield from _gzip_member(cursor) if kind == "gzip" else one_stream(cursor, DECOMPRESSORS[kind](), kind)


def one_stream(cursor: Cursor, decompressor: Any, kind: str) -> Iterator[bytes]:
    """The content of the stream at the cursor, which is left just after it. `kind` is for messages."""
    while not decompressor.eof:
        needs_input = decompressor.needs_input
        packed = cursor.rest_of_chunk() if needs_input else b""
        try:
            data = decompressor.decompress(packed, _MAX_CHUNK_BYTES)
        except (OSError, EOFError, igzip_lib.IsalError, lzma.LZMAError, zstd.ZstdError) as error:
            raise Damage(f"its {kind} data is damaged before packed byte {cursor.position:,} ({error})") from error
        if needs_input and not (packed or data or decompressor.eof):
            raise Damage(f"its {kind} data ends early, at packed byte {cursor.position:,}")
        yield data
    cursor.give_back(decompressor.unused_data)


def _gzip_member(cursor: Cursor) -> Iterator[bytes]:
    """One gzip stream. Its header and trailer are parsed here, so that all data is yielded before a checksum fails."""
    start, header = cursor.position, cursor.read(10)
    if len(header) < 10 or _MAGIC.get(header[:3]) != "gzip":
        raise Damage(f"what follows its gzip data at packed byte {start:,} is not gzip")
    flags = header[3]
    if flags & _HAS_EXTRA:
        cursor.read(int.from_bytes(cursor.read(2), "little"))
    for text_field in (_HAS_NAME, _HAS_COMMENT):
        if flags & text_field:
            while cursor.read(1) not in (b"\0", b""):
                pass
    if flags & _HAS_HEADER_CRC:
        cursor.read(2)
    size, decompressor = 0, DECOMPRESSORS["gzip"]()
    for data in one_stream(cursor, decompressor, "gzip"):
        size += len(data)
        yield data
    at, trailer = cursor.position, cursor.read(8)
    if len(trailer) < 8:
        raise Damage(f"its gzip data ends without its checksum, at packed byte {at:,}")
    if trailer != struct.pack("<II", decompressor.crc, size & 0xFFFFFFFF):
        raise Damage(f"the gzip checksum at packed byte {at:,} does not match, so any member may be wrong")
