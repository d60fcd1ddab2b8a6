"""Confirming that an ordinary baseline JPEG is complete, faster than by decoding it.

This module parses the header, and `huffman` steps over the pixel data; together they are "the JPEG walk". The walk
never refuses an image: whatever it cannot confirm goes to the decoder, which decides.

A unit is the standard's MCU: the 8 × 8 blocks of all channels that cover one patch of the image.
"""

import math
from collections.abc import Sequence

from beam_pipeline.imaging import huffman
from beam_pipeline.imaging.huffman import MAX_CODE_BITS, Scan
from beam_pipeline.imaging.jpeg import ALL_COEFFICIENTS, MAGIC, METADATA_MARKERS, START_OF_SCAN

_FRAME, _HUFFMAN_TABLES, _QUANTISATION_TABLES, _RESTART_INTERVAL = 0xC0, 0xC4, 0xDB, 0xDD
_QUANTISATION_TABLE_BYTES = 65
_AC = 0x10  # Set in the first byte of a Huffman table for AC coefficients. The low four bits are its slot.
_MAX_BLOCKS_PER_UNIT = 10

# A frame header has three bytes for each channel, and a scan header two. Each slice picks one of them for all channels.
_FRAME_CHANNEL_IDS, _FRAME_SAMPLING, _FRAME_QUANTISATION = slice(6, None, 3), slice(7, None, 3), slice(8, None, 3)
_SCAN_CHANNEL_IDS, _SCAN_HUFFMAN_SLOTS = slice(1, -3, 2), slice(2, -3, 2)


def is_whole(data: bytes) -> bool:
    """True if all of the JPEG's pixel data is there. False means only that a decoder must be asked.

    It may be given any bytes, but True counts only if the decoder also reads their header without an error.
    """
    return are_whole([data])[0]


def are_whole(files: Sequence[bytes]) -> list[bool]:
    """`is_whole` for each file, but quicker where threads share the GIL."""
    scans = [_only_scan(data) if data.startswith(MAGIC) else None for data in files]
    verdicts = iter(huffman.are_whole([scan for scan in scans if scan]))
    return [next(verdicts) if scan else False for scan in scans]


def _only_scan(data: bytes) -> Scan | None:
    """The scan of an ordinary baseline JPEG. None if the header has anything that the walk does not know."""
    frame, restart_interval = b"", 0
    quantisation_slots: set[int] = set()
    tables: dict[int, bytes] = {}
    at = 2  # Past the start marker.
    while at + 4 <= len(data) and data[at] == 0xFF:
        marker, length = data[at + 1], data[at + 2] << 8 | data[at + 3]
        start, at = at + 4, at + 2 + length
        if at < start:
            break
        if marker in METADATA_MARKERS:
            continue
        body = data[start:at]
        if marker == _FRAME:
            frame = body
        elif marker == _RESTART_INTERVAL:
            restart_interval = int.from_bytes(body)
        elif marker == _QUANTISATION_TABLES:
            slots = body[::_QUANTISATION_TABLE_BYTES]
            if max(slots, default=0) >= 4:  # A table of 16-bit values, or a slot that does not exist.
                break
            quantisation_slots.update(slots)
        elif marker == _HUFFMAN_TABLES and (defined := _huffman_tables(body)):
            tables.update(defined)
        elif marker == START_OF_SCAN:
            if not _is_single_full_scan(frame, body) or not quantisation_slots.issuperset(frame[_FRAME_QUANTISATION]):
                break
            return _scan_of(memoryview(data)[at:], frame, body[_SCAN_HUFFMAN_SLOTS], restart_interval, tables)
        else:
            break
    return None


def _huffman_tables(segment: bytes) -> dict[int, bytes]:
    """The tables that a segment defines, by their kind and slot. Empty if one of them is cut short."""
    tables = {}
    while segment:
        size = 1 + MAX_CODE_BITS + sum(segment[1 : 1 + MAX_CODE_BITS])
        if size > len(segment):
            return {}
        tables[segment[0]] = bytes([segment[0] & _AC]) + segment[1:size]
        segment = segment[size:]
    return tables


def _is_single_full_scan(frame: bytes, scan: bytes) -> bool:
    """Whether these headers describe an 8-bit image whose one scan has all coefficients of all channels."""
    channels = frame[_FRAME_CHANNEL_IDS]
    return (
        _is_valid_sampling(frame[_FRAME_SAMPLING])
        and frame[0] == 8
        and len(frame) == 6 + 3 * len(channels)
        and scan[_SCAN_CHANNEL_IDS] == channels
        and len(set(channels)) == len(channels)
        and scan[1 + 2 * len(channels) :] == ALL_COEFFICIENTS
    )


def _is_valid_sampling(factors: bytes) -> bool:
    """Whether libjpeg accepts these sampling factors.

    There is a byte for each channel. Its high and low four bits give the blocks across and down in a unit.
    """
    if len(factors) != 3:
        return factors == b"\x11"
    across, down = [factor >> 4 for factor in factors], [factor & 15 for factor in factors]
    divide_evenly = all(1 <= count <= 4 and max(side) % count == 0 for side in (across, down) for count in side)
    return divide_evenly and sum(map(_blocks_per_unit, factors)) <= _MAX_BLOCKS_PER_UNIT


def _blocks_per_unit(factor: int) -> int:
    return (factor >> 4) * (factor & 15)


def _scan_of(
    data: memoryview, frame: bytes, slots: bytes, restart_interval: int, tables: dict[int, bytes]
) -> Scan | None:
    height, width, factors = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5]), frame[_FRAME_SAMPLING]
    across, down = max(factor >> 4 for factor in factors), max(factor & 15 for factor in factors)
    units = math.ceil(width / (8 * across)) * math.ceil(height / (8 * down))
    blocks = []
    for slot, factor in zip(slots, factors, strict=True):
        dc_table, ac_table = slot >> 4, _AC | (slot & 15)
        blocks += [(dc_table, ac_table)] * _blocks_per_unit(factor)
    used = sorted({key for pair in blocks for key in pair})
    if not units or not tables.keys() >= set(used):
        return None
    uses = [(used.index(dc), used.index(ac)) for dc, ac in blocks]
    return Scan(data, units, restart_interval or units, [tables[key] for key in used], uses)
