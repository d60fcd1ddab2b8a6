"""A JPEG's structure: its segments, its metadata and the order of its markers. Nothing here decodes pixels."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from beam_pipeline.imaging.metadata import EXIF_PREFIX, Block, Kind

MAGIC = b"\xff\xd8\xff"
END = b"\xff\xd9"
START_OF_SCAN = 0xDA
_METADATA_MARKERS = {*range(0xE0, 0xF0), 0xFE}  # Application segments, such as EXIF, and comments.
# The end of the header of a scan that holds coefficients 0 to 63 at full precision.
_ALL_COEFFICIENTS = bytes((0, 63, 0))

_NO_SEGMENT = {0x00, 0x01, *range(0xD0, 0xD9), 0xFF}  # After 0xFF, these are not followed by a length.
_SEGMENT = re.compile(rb"\xff[^%b]" % bytes(sorted(_NO_SEGMENT)))
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_RESTARTS = range(0xD0, 0xD8)
_EXIF_OR_XMP, _PICTURE_INDEX = 0xE1, 0xE2
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
# These two segments give a decoder the colour space, so they do not count as metadata unless they are cut short.
_COLOUR_SPACE = re.compile(rb"\xff\xe0..JFIF...|\xff\xee..Adobe..", re.DOTALL)
_MAX_SEGMENT_BYTES = 0xFFFF
_SEQUENTIAL_FRAMES, _LOSSLESS_FRAMES = {0xC0, 0xC1, 0xC9}, {0xC3, 0xCB}
# What may stand between scans: the next one, metadata, Huffman, arithmetic and quantisation tables, a restart interval.
_BETWEEN_SCANS = {START_OF_SCAN, *_METADATA_MARKERS, 0xC4, 0xCC, 0xDB, 0xDD}


class Header(NamedTuple):
    """What a JPEG's header says, beyond what simplejpeg reports."""

    # Whether this is the rare lossless kind, which TensorFlow refuses. libjpeg ignores a request to scale one down,
    # and would write all its pixels into simplejpeg's smaller buffer.
    is_lossless: bool
    metadata: list[Block]


def read_header(data: bytes) -> Header:
    """Parses a JPEG's header in one pass, since it takes a measurable part of each image's time. Never raises."""
    is_lossless, blocks = False, []
    for marker, start, end in _header_segments(data):
        if marker in _LOSSLESS_FRAMES:
            is_lossless = True
        elif marker in _METADATA_MARKERS and not _COLOUR_SPACE.match(data, start, end):
            blocks.append(Block(*_kind_and_content(marker, data[start + 4 : end]), start, max(end, start + 4)))
    return Header(is_lossless, blocks)


def metadata_after_header(data: bytes) -> list[Block]:
    """The rare metadata among and after the scans, and whatever is appended. Finding it takes a pass over the file."""
    blocks = []
    for marker, start, end in _segments_after_header(data):
        if marker in _METADATA_MARKERS:
            blocks.append(Block("other", data[start + 4 : end], start, max(end, start + 4)))
        elif marker == END[1] and end < len(data):
            blocks.append(Block("appended", data[end:], end, len(data)))
    return blocks


def block_bytes(kind: Kind, content: bytes) -> bytes:
    """The segment that holds this EXIF or XMP. Empty if it does not fit into one."""
    body = (EXIF_PREFIX if kind == "exif" else _XMP_PREFIX) + content
    length = len(body) + 2
    return bytes((0xFF, _EXIF_OR_XMP)) + length.to_bytes(2) + body if length <= _MAX_SEGMENT_BYTES else b""


def _kind_and_content(marker: int, body: bytes) -> tuple[Kind, bytes]:
    if marker == _EXIF_OR_XMP and body.startswith(EXIF_PREFIX):
        return "exif", body.removeprefix(EXIF_PREFIX)
    if marker == _EXIF_OR_XMP and body.startswith(_XMP_PREFIX):
        return "xmp", body.removeprefix(_XMP_PREFIX)
    return "appended" if marker == _PICTURE_INDEX and body.startswith(b"MPF\0") else "other", body


def without_harmless_flaws(data: bytes) -> bytes:
    """A copy whose header has no metadata, no stray bytes, and no wrong values that decoders ignore."""
    kept, sequential = [data[:2]], False
    for marker, start, end in _header_segments(data):
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == START_OF_SCAN:
            # Some phones write zeros for these three bytes, which only a progressive scan needs.
            header = data[start : end - 3] + _ALL_COEFFICIENTS if sequential else data[start:end]
            return b"".join([*kept, header, data[end:]])
        if marker not in _METADATA_MARKERS:
            kept.append(data[start:end])
    return data


def markers_reach_end(data: bytes) -> bool:
    """Whether the scans have their restarts in order, complete segments between them, and the end marker after them."""
    restarts = 0
    for marker, _, _ in _segments_after_header(data):
        if marker == _RESTARTS[restarts % len(_RESTARTS)]:
            restarts += 1
        elif marker in _BETWEEN_SCANS:
            restarts = 0
        else:
            return marker == END[1]
    return False


def _header_segments(data: bytes) -> list[tuple[int, int, int]]:
    """The marker, start and end of each segment, up to and including the header of the first scan."""
    segments, marker, end, last_start = [], 0, 2, len(data) - 4
    while marker != START_OF_SCAN:
        # A segment nearly always starts where the last has ended, and a search takes three times as long.
        if end <= last_start and data[end] == 0xFF and (marker := data[end + 1]) not in _NO_SEGMENT:
            start, end = end, end + 2 + (data[end + 2] << 8 | data[end + 3])
        elif found := _SEGMENT.search(data, end):
            start, length_at = found.span()
            marker, end = data[start + 1], length_at + int.from_bytes(data[length_at : length_at + 2])
        else:
            break
        segments.append((marker, start, end))
    return segments


def _segments_after_header(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment and each lone marker from the first scan on, up to the end marker."""
    end, marker = max((end for _, _, end in _header_segments(data)), default=len(data)), 0
    while marker != END[1] and (found := _MARKER.search(data, end)):
        marker, end = found[0][1], found.end()
        if marker in _BETWEEN_SCANS:
            end += int.from_bytes(data[end : end + 2])
        yield marker, found.start(), end
