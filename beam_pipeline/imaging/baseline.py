"""Confirming that an ordinary baseline JPEG is complete, in half the time of the cheapest decode.

Shards need no pixels, only the knowledge that none are missing. So this "JPEG walk" parses the header, and then steps
over the Huffman codes, several at a time, without decoding their values. It never refuses an image: whatever it
cannot confirm goes to the decoder, which decides.

A unit is the standard's MCU: the 8 × 8 blocks of all channels that cover one patch of the image.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.jit import compiled
from beam_pipeline.imaging.jpeg import START_OF_SCAN

Array: TypeAlias = NDArray[Any]
# In a kernel, `int` would leave a byte unsigned.
_int64: Any = np.int64

_FRAME, _HUFFMAN_TABLES, _QUANTISATION_TABLES, _RESTART_INTERVAL = 0xC0, 0xC4, 0xDB, 0xDD
_START, _FIRST_APPLICATION, _LAST_APPLICATION, _COMMENT = 0xD8, 0xE0, 0xEF, 0xFE
_QUANTISATION_TABLE_BYTES, _QUANTISATION_SLOTS = 65, 4
_AC = 0x10  # Set in the first byte of a Huffman table for AC coefficients. The low four bits are its slot.
_MAX_BLOCKS_PER_UNIT = 10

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
# For a shorter scan, filling the row for several codes takes longer than it saves.
_MIN_BYTES_FOR_SEVERAL = 4096


def whole_lengths(files: Sequence[bytes]) -> list[int]:
    """For each file that is a JPEG with all of its pixel data, its length up to and including the end marker.

    Any other gets 0, which means only that a decoder must be asked. The files may hold any bytes, but a length counts
    only if the decoder also reads their header without an error.
    """
    # One call for all files, since threads wait for the GIL after each. Joining one file alone does not copy it.
    return _whole_lengths(np.frombuffer(b"".join(files), np.uint8), np.array(list(map(len, files)), np.int64)).tolist()


@compiled
def _whole_lengths(data: Array, sizes: Array) -> Array:
    lengths = np.empty(len(sizes), np.int64)
    for number in range(len(sizes)):
        lengths[number], data = _whole_length(data[: sizes[number]]), data[sizes[number] :]
    return lengths


@compiled
def _whole_length(file: Array) -> int:
    """Reads the header, and walks the scan after it. Returns 0 if the header has anything that it does not know."""
    if len(file) < 2 or file[0] != 0xFF or file[1] != _START:
        return 0
    frame, restart_interval = file[:0], _int64(0)
    has_quantisation = np.zeros(256, np.int64)
    # Where each Huffman table starts in the file, by its first byte. It is 0 for those that are not defined.
    definitions = np.zeros(256, np.int64)
    at = _int64(2)  # A literal would have the kernels below compiled twice.
    while at + 4 <= len(file) and file[at] == 0xFF:
        marker, start, at = file[at + 1], at + 4, at + 2 + _two_bytes(file[at + 2 :])
        if not start <= at <= len(file):
            return 0
        body = file[start:at]
        if marker == _FRAME:
            frame = body
        elif marker == _RESTART_INTERVAL and len(body) == 2:
            restart_interval = _two_bytes(body)
        elif marker == _QUANTISATION_TABLES:
            for slot in body[::_QUANTISATION_TABLE_BYTES]:
                if slot >= _QUANTISATION_SLOTS:  # A table of 16-bit values, or a slot that does not exist.
                    return 0
                has_quantisation[slot] = 1
        elif marker == _HUFFMAN_TABLES and len(body):
            while start < at:  # A table has a count for each code length, and as many symbols as those add up to.
                definitions[file[start]], counts = start, file[start + 1 : start + 1 + _MAX_CODE_BITS]
                start += 1 + _MAX_CODE_BITS
                for count in counts:
                    start += int(count)
            if start > at:
                return 0
        elif marker == START_OF_SCAN and _is_single_full_scan(frame, body, has_quantisation):
            return _end_of_scan(file, at, frame, body, restart_interval, definitions)
        elif not (_FIRST_APPLICATION <= marker <= _LAST_APPLICATION or marker == _COMMENT):
            return 0
    return 0


@compiled
def _two_bytes(data: Array) -> int:
    return _int64(data[0]) << 8 | _int64(data[1])


@compiled
def _is_single_full_scan(frame: Array, scan: Array, has_quantisation: Array) -> bool:
    """Whether these headers describe an 8-bit image whose one scan has all coefficients of all channels.

    After six bytes, a frame's header has three for each channel: its id, its sampling and its quantisation table. After
    one byte, a scan's has two: the id, and the slots of the DC and the AC table.
    """
    channels = 1 if len(frame) == 9 else 3
    if len(frame) != 6 + 3 * channels or len(scan) != 4 + 2 * channels or frame[0] != 8:
        return False
    for channel in range(channels):
        if scan[1 + 2 * channel] != frame[6 + 3 * channel] or not has_quantisation[frame[8 + 3 * channel]]:
            return False
    if channels == 3 and (scan[1] == scan[3] or scan[1] == scan[5] or scan[3] == scan[5]):
        return False
    return bool(scan[-3] == 0 and scan[-2] == _COEFFICIENTS - 1 and scan[-1] == 0)


@compiled
def _unit_of(frame: Array) -> tuple[int, int, int]:
    """A unit's size in blocks across and down, and its blocks in all channels. Zeros if libjpeg refuses the sampling.

    The high and low four bits of a channel's sampling give its own blocks across and down.
    """
    factors, across, down, blocks = frame[7::3], 0, 0, 0
    for factor in factors:
        across, down = max(across, _int64(factor) >> 4), max(down, _int64(factor) & 15)
    for factor in factors:
        x, y = _int64(factor) >> 4, _int64(factor) & 15
        if not (1 <= x <= 4 and 1 <= y <= 4) or across % x or down % y:
            return 0, 0, 0
        blocks += x * y
    return (across, down, blocks) if blocks <= (_MAX_BLOCKS_PER_UNIT if len(factors) > 1 else 1) else (0, 0, 0)


@compiled
def _end_of_scan(file: Array, at: int, frame: Array, header: Array, restart_interval: int, definitions: Array) -> int:
    """The offset after the end marker, if the scan at `at` has exactly its units and restart markers. Otherwise 0."""
    across, down, blocks = _unit_of(frame)
    height, width = _two_bytes(frame[1:]), _two_bytes(frame[3:])
    if not (blocks and height and width):
        return 0
    units = ((width - 1) // (8 * across) + 1) * ((height - 1) // (8 * down) + 1)
    tables, uses = _tables_of(file, frame, header, blocks, definitions, len(file) - at >= _MIN_BYTES_FOR_SEVERAL)
    if not len(tables):
        return 0
    interval, unstuffed = restart_interval or units, np.empty(len(file) - at + _PADDING_BYTES, np.uint8)
    for restart in range((units + interval - 1) // interval):
        size, taken = _unstuff(file[at:], unstuffed)
        at += taken + 2
        if at > len(file) or file[at - 1] != (_END if units <= interval else _FIRST_RESTART + restart % 8):
            return 0
        if not _holds_blocks(unstuffed, size, min(units, interval), uses, tables):
            return 0
        units -= interval
    return at


@compiled
def _tables_of(
    file: Array, frame: Array, header: Array, blocks: int, definitions: Array, with_several: bool
) -> tuple[Array, Array]:
    """A scan's lookup tables, and for each block of a unit the numbers of its DC and its AC table among them.

    There are no tables if one of them is missing or not valid.
    """
    channels, filled, block = (len(frame) - 6) // 3, 0, 0
    tables, uses = np.empty((2 * channels, 4, 1 << _WINDOW), np.uint16), np.empty((blocks, 2), np.uint64)
    numbers = np.zeros(2 * _AC, np.int64)  # By a table's first byte, counted from 1.
    for channel in range(channels):
        slots, factor = _int64(header[2 + 2 * channel]), _int64(frame[7 + 3 * channel])
        end = block + (factor >> 4) * (factor & 15)
        for column in range(2):
            key = _AC | slots & 15 if column else slots >> 4
            if not numbers[key]:
                if not (definitions[key] and _fill_table(file[definitions[key] :], tables[filled], with_several)):
                    return tables[:0], uses
                numbers[key] = filled = filled + 1
            for row in range(block, end):
                uses[row, column] = numbers[key] - 1
        block = end
    return tables, uses


@compiled
def _fill_table(definition: Array, table: Array, with_several: bool) -> bool:
    """Builds a lookup table, and returns whether the definition is a valid code."""
    for row in range(len(table)):
        for window in range(1 << _WINDOW):
            table[row, window] = _NO_STEP
    is_ac, code, at = definition[0] & _AC != 0, 0, 1 + _MAX_CODE_BITS
    for length in range(1, _MAX_CODE_BITS + 1):
        if code + definition[length] >= 1 << length:  # No code may be all ones.
            return False
        for _ in range(definition[length]):
            zeros, value_bits = int(definition[at]) >> 4, int(definition[at]) & 15
            if not is_ac and definition[at] > _MAX_DC_VALUE_BITS:
                return False
            step = (zeros + 1) << 8 | length + value_bits
            if is_ac and not value_bits and zeros < 15:
                step = _NO_STEP if zeros else _ENDS_BLOCK | length
            if length <= _WINDOW:
                for window in range(code << _WINDOW - length, code + 1 << _WINDOW - length):
                    at_window = np.uint64(window)  # Unsigned, so that the compiler makes vector code.
                    table[_ONE, at_window], table[_SEVERAL, at_window], table[_LENGTH, at_window] = step, step, length
            else:
                shift = _MAX_CODE_BITS - length
                for bits in range(max(code << shift, _FIRST_LONG), code + 1 << shift):
                    table[_LONG, bits - _FIRST_LONG] = step
            code, at = code + 1, at + 1
        code <<= 1
    for window in range(1 << _WINDOW if is_ac and with_several else 0):
        total = np.int64(table[_ONE, window])
        while total >> 8 < _COEFFICIENTS and total & 255 < _WINDOW:
            rest = window << (total & 255) & (1 << _WINDOW) - 1
            if (total & 255) + table[_LENGTH, rest] > _WINDOW or table[_ONE, rest] == _NO_STEP:
                break
            total += table[_ONE, rest]
        table[_SEVERAL, window] = total
    return True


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
