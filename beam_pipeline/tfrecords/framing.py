"""TFRecord framing: a length, its checksum, the payload, its checksum.

Beam's `WriteToTFRecord` is not used: it orders records differently on every run, and shuffles the images to fix the
number of shards.
"""

import struct
from collections.abc import Callable
from functools import lru_cache

from beam_pipeline.base.checksums import Buffer, crc32c
from beam_pipeline.base.cursor import Cursor

HEADER_BYTES, _TRAILER_BYTES = 12, 4
FRAME_BYTES = HEADER_BYTES + _TRAILER_BYTES


class BadFrame(ValueError):
    """A record's end cannot be found, so nothing after it can be read either."""


class BadPayload(ValueError):
    """A record's content fails its checksum. The next record can still be read."""


class TooLong(BadFrame):
    """A record has a valid header, but is longer than its reader allows."""


def write(payload: bytes, sink: Callable[[Buffer], object]) -> int:
    """Writes one record to `sink`, and returns its length with the frame."""
    sink(_header(len(payload)))
    sink(payload)
    sink(_masked_crc(payload))
    return len(payload) + FRAME_BYTES


def starts_with_header(data: Buffer) -> bool:
    """Whether `data` starts with a length and its checksum. The format has no other signature."""
    return data[8:HEADER_BYTES] == _masked_crc(data[:8])


def payload_of(record: Buffer) -> memoryview:
    """The payload of exactly one record. Raises `BadFrame` or `BadPayload`."""
    view = memoryview(record)
    if len(view) < FRAME_BYTES or bytes(view[:HEADER_BYTES]) != _header(len(view) - FRAME_BYTES):
        is_intact = len(view) >= FRAME_BYTES and starts_with_header(view)
        raise BadFrame("its length is not the one in the index" if is_intact else "its length is damaged")
    payload = view[HEADER_BYTES:-_TRAILER_BYTES]
    _check(payload, view[-_TRAILER_BYTES:])
    return payload


def read(cursor: Cursor, max_bytes: int) -> bytes | None:
    """The payload of the record at the cursor, or None at the file's end. Raises `BadFrame` or `BadPayload`."""
    header = cursor.read(HEADER_BYTES)
    if not header:
        return None
    if len(header) < HEADER_BYTES:
        raise BadFrame("the file ends inside it")
    if not starts_with_header(header):
        raise BadFrame("its length is damaged")
    (length,) = struct.unpack("<Q", header[:8])
    if length > max_bytes:
        raise TooLong(f"it has {length:,} bytes")
    payload, checksum = cursor.read(length), cursor.read(_TRAILER_BYTES)
    if len(checksum) < _TRAILER_BYTES:
        raise BadFrame("the file ends inside it")
    _check(payload, checksum)
    return payload


@lru_cache(maxsize=4096)  # Small records have few lengths.
def _header(payload_bytes: int) -> bytes:
    length = payload_bytes.to_bytes(8, "little")
    return length + _masked_crc(length)


def _check(payload: Buffer, checksum: Buffer) -> None:
    if checksum != _masked_crc(payload):
        raise BadPayload("its checksum does not match")


def _masked_crc(data: Buffer) -> bytes:
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
