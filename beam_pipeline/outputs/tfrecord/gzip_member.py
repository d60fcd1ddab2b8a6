"""GZIP members made of stored blocks of a fixed size.

Deflate saves about 1% on JPEGs, and its output varies with the library and the CPU. Stored blocks are the same
everywhere, and a byte's place in them can be computed, so a GZIP shard can still be read at random.
"""

import struct
from collections.abc import Callable, Iterable, Iterator

from isal import isal_zlib

from beam_pipeline.base.checksums import Buffer

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_BLOCK_BYTES = 0xFFFF
_BLOCK_HEADER_BYTES = 5
_TRAILER_BYTES = 8


class Writer:
    """Wraps what is written to it in one gzip member, which goes to `sink`. It is complete after `close`."""

    def __init__(self, sink: Callable[[Buffer], object]) -> None:
        self._sink, self._held = sink, bytearray()
        self._crc = self._size = 0
        sink(_HEADER)

    def write(self, data: Buffer) -> None:
        self._crc, self._size = isal_zlib.crc32(data, self._crc), self._size + len(data)
        self._held += data
        while len(self._held) >= _BLOCK_BYTES:
            self._write_block(last=False)

    def close(self) -> None:
        self._write_block(last=True)
        self._sink(struct.pack("<II", self._crc, self._size & 0xFFFFFFFF))

    def _write_block(self, last: bool) -> None:
        block = self._held[:_BLOCK_BYTES]
        del self._held[:_BLOCK_BYTES]
        self._sink(struct.pack("<BHH", last, len(block), len(block) ^ 0xFFFF) + block)


def unpack(chunks: Iterable[Buffer]) -> Iterator[bytes]:
    """The content of one member. Raises ValueError where it is damaged."""
    inflater = isal_zlib.decompressobj(wbits=31)
    try:
        for chunk in chunks:
            # The trailer goes in last, so that a record's own checksum fails first and names the damaged record.
            yield inflater.decompress(memoryview(chunk)[:-_TRAILER_BYTES])
            yield inflater.decompress(memoryview(chunk)[-_TRAILER_BYTES:])
    except isal_zlib.error as error:
        raise ValueError(f"its GZIP frame is damaged: {error}") from error
    if not inflater.eof or inflater.unused_data:
        raise ValueError("its GZIP frame does not end where it should")


def read_range(read: Callable[[int, int], bytes], offset: int, size: int) -> bytes:
    """Part of a member's content, through one call of `read(offset, size)` on the member itself."""
    start, end = _place(offset), _place(offset + size - 1) + 1
    packed = read(start, end - start)
    first = _BLOCK_BYTES - offset % _BLOCK_BYTES
    later = range(first + _BLOCK_HEADER_BYTES, len(packed), _BLOCK_BYTES + _BLOCK_HEADER_BYTES)
    return b"".join([packed[:first], *(packed[at : at + _BLOCK_BYTES] for at in later)])


def _place(offset: int) -> int:
    return len(_HEADER) + (offset // _BLOCK_BYTES + 1) * _BLOCK_HEADER_BYTES + offset
