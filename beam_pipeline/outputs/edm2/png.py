"""PNG files without compression. They have the same bytes with any library, and a size that only the crop's decides."""

import struct

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ZLIB_HEADER = b"\x78\x01"
_BLOCK_BYTES = 0xFFFF
_RGB = 2


def encode(crop: NDArray[np.uint32]) -> bytes:
    """An RGB PNG of a crop that has one uint32 (RGBX) per pixel."""
    height, width = crop.shape
    rows = np.zeros((height, 1 + 3 * width), np.uint8)  # Each starts with its filter, which is none.
    channels = np.ascontiguousarray(crop).view(np.uint8)
    for channel in range(3):
        rows[:, 1 + channel :: 3] = channels[:, channel::4]
    data = rows.reshape(-1).data
    pieces: list[bytes | memoryview] = [_ZLIB_HEADER]
    for start in range(0, len(data), _BLOCK_BYTES):
        block = data[start : start + _BLOCK_BYTES]
        pieces += struct.pack("<BHH", start + len(block) == len(data), len(block), len(block) ^ 0xFFFF), block
    pixels = b"".join([*pieces, struct.pack(">I", isal_zlib.adler32(data))])
    header = struct.pack(">2I5B", width, height, 8, _RGB, 0, 0, 0)
    return b"".join([_SIGNATURE, *_chunk(b"IHDR", header), *_chunk(b"IDAT", pixels), *_chunk(b"IEND", b"")])


def _chunk(kind: bytes, data: bytes) -> tuple[bytes, ...]:
    return struct.pack(">I", len(data)), kind, data, struct.pack(">I", isal_zlib.crc32(data, isal_zlib.crc32(kind)))
