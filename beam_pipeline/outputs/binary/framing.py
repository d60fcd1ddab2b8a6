"""The ordered binary: a count, then every image, then every label. Little-endian, with no magic number."""

import struct
from collections.abc import Sequence

HEADER_BYTES = 8
LABEL_BYTES = 8


def header(count: int) -> bytes:
    """The start of a file with this many images."""
    return struct.pack("<q", count)


def labels(values: Sequence[int]) -> bytes:
    """The end of a file whose images have these labels."""
    return struct.pack(f"<{len(values)}q", *values)


def parse_integers(data: bytes) -> tuple[int, ...]:
    """The count in a header, or a run of labels."""
    return struct.unpack(f"<{len(data) // LABEL_BYTES}q", data)


def image_offset(position: int, image_bytes: int) -> int:
    return HEADER_BYTES + position * image_bytes


def label_offset(position: int, count: int, image_bytes: int) -> int:
    return image_offset(count, image_bytes) + position * LABEL_BYTES


def file_size(count: int, image_bytes: int) -> int:
    return label_offset(count, count, image_bytes)
