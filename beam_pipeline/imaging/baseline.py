"""Confirming that an ordinary baseline JPEG is complete, in half the time of the cheapest decode.

Shards need no pixels, only the knowledge that none are missing. So this "JPEG walk" parses the header, and then steps
over the Huffman codes, several at a time, without decoding their values. It never refuses an image: whatever it
cannot confirm goes to the decoder, which decides.

A unit is the standard's MCU: the 8 × 8 blocks of all channels that cover one patch of the image.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.jit import compiled
from beam_pipeline.imaging.jpeg import ALL_COEFFICIENTS, MAGIC, METADATA_MARKERS, START_OF_SCAN

Array: TypeAlias = NDArray[Any]

_FRAME, _HUFFMAN_TABLES, _QUANTISATION_TABLES, _RESTART_INTERVAL = 0xC0, 0xC4, 0xDB, 0xDD
_QUANTISATION_TABLE_BYTES = 65
_AC = 0x10  # Set in the first byte of a Huffman table for AC coefficients. The low four bits are its slot.
_MAX_BLOCKS_PER_UNIT = 10

# A frame header has three bytes for each channel, and a scan header two. Each slice picks one of them for all channels.
_FRAME_CHANNEL_IDS, _FRAME_SAMPLING, _FRAME_QUANTISATION = slice(6, None, 3), slice(7, None, 3), slice(8, None, 3)
_SCAN_CHANNEL_IDS, _SCAN_HUFFMAN_SLOTS = slice(1, -3, 2), slice(2, -3, 2)

_COEFFICIENTS, _MAX_CODE_BITS, _MAX_DC_VALUE_BITS = 64, 16, 11
_FIRST_RESTART, _END = 0xD0, 0xD9
# Numba checks no bounds, and we check only after each block. The padding covers one block, which is at most 64 codes of
# 31 bits, and the bytes that are read ahead.
_PADDING_BYTES = 512
_PIECE_BYTES = 128  # Searched for 0xFF at once. It must fit in a uint8.

# A lookup table maps the next _WINDOW bits of the scan to a "step". A step's low byte is the number of bits to drop,
# and its high byte is the number of coefficients that those bits encode.
_ENDS_BLOCK, _NO_STEP = 128 << 8, 127 << 8
_WINDOW = 11
# A table's rows: the step of the first code in a window, that code's length, the step of all codes in the window,
# and the step of a longer code. Those sort last, so their row covers only the highest 16-bit values.
_ONE, _LENGTH, _SEVERAL, _LONG = range(4)
_FIRST_LONG = (1 << _MAX_CODE_BITS) - (1 << _WINDOW)


class _Scan(NamedTuple):
    """A JPEG's pixel data, and what its header says about it."""

    # From the end of the header to the end of the file.
    data: memoryview
    units: int
    # The number of units from one restart marker to the next.
    interval: int
    # The Huffman tables. Each has a byte that is 0 for DC and not 0 for AC, a count for each code length, and as many
    # symbols as those add up to.
    codes: Sequence[bytes]
    # The DC and the AC table of each block of a unit, as indices into `codes`.
    uses: Sequence[tuple[int, int]]


def are_whole(files: Sequence[bytes]) -> list[bool]:
    """For each file, True if it is a JPEG with all of its pixel data. False means only that a decoder must be asked.

    The files may hold any bytes, but True counts only if the decoder also reads their header without an error.
    """
    scans = [_only_scan(data) if data.startswith(MAGIC) else None for data in files]
    verdicts = iter(_scans_are_whole([scan for scan in scans if scan]))
    return [next(verdicts) if scan else False for scan in scans]


def _only_scan(data: bytes) -> _Scan | None:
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
        size = 1 + _MAX_CODE_BITS + sum(segment[1 : 1 + _MAX_CODE_BITS])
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
) -> _Scan | None:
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
    return _Scan(data, units, restart_interval or units, [tables[key] for key in used], uses)


def _scans_are_whole(scans: Sequence[_Scan]) -> list[bool]:
    """For each scan, whether it has exactly its units, its restart markers and the end marker.

    The kernel is called once for all scans. With a call for each, threads spend much time waiting for the GIL.
    """
    if not scans:
        return []
    # A file that comes alone may be too large to copy.
    data = scans[0].data if len(scans) == 1 else b"".join(scan.data for scan in scans)
    codes = b"".join(code for scan in scans for code in scan.codes)
    uses = [pair for scan in scans for pair in scan.uses]
    counts = [(len(x.data), sum(map(len, x.codes)), len(x.codes), len(x.uses), x.units, x.interval) for x in scans]
    return _are_whole(
        np.frombuffer(data, np.uint8), np.frombuffer(codes, np.uint8), np.array(uses, np.uint64), np.array(counts)
    ).tolist()


@compiled
def _are_whole(data: Array, codes: Array, uses: Array, counts: Array) -> Array:
    """`data`, `codes` and `uses` are those fields of all scans, concatenated. `counts` has a row for each scan."""
    verdicts = np.empty(len(counts), np.bool_)
    for number in range(len(counts)):
        data_bytes, code_bytes, table_count, blocks, units, interval = counts[number]
        verdicts[number] = _is_whole(data[:data_bytes], units, interval, codes[:code_bytes], table_count, uses[:blocks])
        data, codes, uses = data[data_bytes:], codes[code_bytes:], uses[blocks:]
    return verdicts


@compiled
def _is_whole(scan: Array, units: int, interval: int, codes: Array, table_count: int, uses: Array) -> bool:
    tables = np.empty((table_count, 4, 1 << _WINDOW), np.uint16)
    unstuffed = np.empty(len(scan) + _PADDING_BYTES, np.uint8)
    for number in range(len(tables)):
        taken = _fill_table(codes, tables[number])
        if not taken:
            return False
        codes = codes[taken:]
    for restart in range((units + interval - 1) // interval):
        size, taken = _unstuff(scan, unstuffed)
        marker = _END if units <= interval else _FIRST_RESTART + restart % 8
        if taken + 2 > len(scan) or scan[taken + 1] != marker:
            return False
        if not _holds_blocks(unstuffed, size, min(units, interval), uses, tables):
            return False
        scan, units = scan[taken + 2 :], units - interval
    return True


@compiled
def _fill_table(definition: Array, table: Array) -> int:
    """Builds a lookup table. Returns the length of the definition in bytes, or 0 if it is not a valid code."""
    for row in range(len(table)):
        for window in range(1 << _WINDOW):
            table[row, window] = _NO_STEP
    is_ac, code, at = definition[0] != 0, 0, 1 + _MAX_CODE_BITS
    for length in range(1, _MAX_CODE_BITS + 1):
        if code + definition[length] >= 1 << length:  # No code may be all ones.
            return 0
        for _ in range(definition[length]):
            zeros, value_bits = int(definition[at]) >> 4, int(definition[at]) & 15
            if not is_ac and definition[at] > _MAX_DC_VALUE_BITS:
                return 0
            step = (zeros + 1) << 8 | length + value_bits
            if is_ac and not value_bits and zeros < 15:
                step = _NO_STEP if zeros else _ENDS_BLOCK | length
            if length <= _WINDOW:
                for window in range(code << _WINDOW - length, code + 1 << _WINDOW - length):
                    table[_ONE, window], table[_LENGTH, window] = step, length
            else:
                shift = _MAX_CODE_BITS - length
                for bits in range(max(code << shift, _FIRST_LONG), code + 1 << shift):
                    table[_LONG, bits - _FIRST_LONG] = step
            code, at = code + 1, at + 1
        code <<= 1
    for window in range(1 << _WINDOW if is_ac else 0):
        total = np.int64(table[_ONE, window])
        while total >> 8 < _COEFFICIENTS and total & 255 < _WINDOW:
            rest = window << (total & 255) & (1 << _WINDOW) - 1
            if (total & 255) + table[_LENGTH, rest] > _WINDOW or table[_ONE, rest] == _NO_STEP:
                break
            total += table[_ONE, rest]
        table[_SEVERAL, window] = total
    return at


@compiled
def _word(data: Array, at: np.uint64) -> np.uint64:
    """Eight bytes as a big-endian number, compiled to one load. Unsigned indices need no check for negatives."""
    word = np.uint64(0)
    for offset in range(8):
        word = word << np.uint64(8) | np.uint64(data[at + np.uint64(offset)])
    return word


@compiled
def _unstuff(scan: Array, target: Array) -> tuple[int, int]:
    """Copies up to the next marker, without the zero after each 0xFF. Returns the bytes written and read."""
    size, at = 0, 0
    while True:
        while at + _PIECE_BYTES < len(scan):
            # Without a branch, the compiler makes vector code of this. What follows a 0xFF is later written over.
            piece, copy, plain_bytes = scan[at:], target[size:], np.uint8(_PIECE_BYTES)
            for offset in range(_PIECE_BYTES):
                copy[offset] = byte = piece[offset]
                plain_bytes = min(plain_bytes, np.uint8(offset if byte == 0xFF else _PIECE_BYTES))
            size, at = size + int(plain_bytes), at + int(plain_bytes)
            if plain_bytes < _PIECE_BYTES:
                break
        while at + 1 < len(scan) and scan[at] != 0xFF:
            target[size] = scan[at]
            size, at = size + 1, at + 1
        if at + 1 >= len(scan) or scan[at + 1]:
            return size, at
        target[size] = 0xFF
        size, at = size + 1, at + 2


@compiled
def _one_step(tables: Array, number: np.uint64, bit_buffer: np.uint64) -> int:
    """The step of the first code in `bit_buffer`, from table `number`."""
    step = tables[number, _ONE, bit_buffer >> np.uint64(64 - _WINDOW)]
    bits = np.int64(bit_buffer >> np.uint64(64 - _MAX_CODE_BITS))
    return int(tables[number, _LONG, bits - _FIRST_LONG] if step == _NO_STEP and bits >= _FIRST_LONG else step)


@compiled
def _holds_blocks(data: Array, size: int, units: int, uses: Array, tables: Array) -> bool:
    """Whether the first `size` bytes are exactly `units` units, followed by less than a byte of padding."""
    # The next bits of the scan, how many of them are valid, and the offset of the byte that follows those.
    bit_buffer, count, at = _word(data, np.uint64(0)), np.uint64(56), np.uint64(7)
    for _ in range(units):
        for block in range(len(uses)):
            step, ac, passed = np.int64(_one_step(tables, uses[block, 0], bit_buffer)), uses[block, 1], 0
            while True:
                dropped = np.uint64(step & 63)
                bit_buffer = (bit_buffer | _word(data, at) >> count) << dropped
                count, at = (count | np.uint64(56)) - dropped, at + (np.uint64(63) - count >> np.uint64(3))
                passed += int(step) >> 8
                if passed >= _COEFFICIENTS:
                    break
                step = np.int64(tables[ac, _SEVERAL, bit_buffer >> np.uint64(64 - _WINDOW)])
                if passed + (step >> 8 & 127) >= _COEFFICIENTS:  # The later codes may belong to the next block.
                    step = np.int64(_one_step(tables, ac, bit_buffer))
            if step == _NO_STEP or _COEFFICIENTS < passed < _ENDS_BLOCK >> 8 or np.int64(at) > size + 8:
                return False
    return bool(0 <= 8 * (size - np.int64(at)) + np.int64(count) < 8)
