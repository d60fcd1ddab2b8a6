"""Confirming that a plain baseline JPEG is whole, much faster than by decoding it.

This never refuses an image: whatever it cannot vouch for goes to the decoder, which has the last word.
"""

from beam_pipeline.imaging.huffman import LONGEST_CODE, scan_is_whole
from beam_pipeline.imaging.jpeg import ALL_COEFFICIENTS, NOTES, START_OF_SCAN

_FRAME, _HUFFMAN_TABLES, _QUANTISATION_TABLES, _RESTART_INTERVAL = 0xC0, 0xC4, 0xDB, 0xDD
_QUANTISATION_BYTES = 65
_AC = 0x10
_MAX_BLOCKS_PER_UNIT = 10


def is_whole(data: bytes) -> bool:
    """For a file whose header the decoder has read without a complaint."""
    frame, interval, quantisation, codes, at = b"", 0, b"", {}, 2
    while at + 4 <= len(data) and data[at] == 0xFF:
        marker, start, at = data[at + 1], at + 4, at + 2 + (data[at + 2] << 8 | data[at + 3])
        if at < start:
            break
        if marker in NOTES:
            continue
        body = data[start:at]
        if marker == _FRAME:
            frame = body
        elif marker == _RESTART_INTERVAL:
            interval = int.from_bytes(body)
        elif marker == _QUANTISATION_TABLES and max(body[::_QUANTISATION_BYTES], default=0) < 4:  # 8 bits a value.
            quantisation += body[::_QUANTISATION_BYTES]
        elif marker == _HUFFMAN_TABLES and (defined := _codes(body)):
            codes.update(defined)
        elif marker == START_OF_SCAN and _is_usual(frame, body) and set(frame[8::3]) <= set(quantisation):
            return _walk(memoryview(data)[at:], frame, body[2:-3:2], interval, codes)
        else:
            break
    return False


def _codes(segment: bytes) -> dict[int, bytes]:
    """By kind and slot. Empty if one is cut."""
    codes = {}
    while segment:
        size = 1 + LONGEST_CODE + sum(segment[1 : 1 + LONGEST_CODE])
        if size > len(segment):
            return {}
        codes[segment[0]] = bytes([segment[0] & _AC]) + segment[1:size]
        segment = segment[size:]
    return codes


def _is_usual(frame: bytes, scan: bytes) -> bool:
    """8 bits, and one scan with all of every channel."""
    channels = frame[6::3]
    return (
        _is_sampling(frame[7::3])
        and frame[0] == 8
        and len(frame) == 6 + 3 * len(channels)
        and scan[1:-3:2] == channels
        and len(set(channels)) == len(channels)
        and scan[1 + 2 * len(channels) :] == ALL_COEFFICIENTS
    )


def _is_sampling(factors: bytes) -> bool:
    """Whether libjpeg takes these, which are each channel's blocks across and down in a unit, as hexadecimal digits."""
    if len(factors) != 3:
        return factors == b"\x11"
    across, down = [factor >> 4 for factor in factors], [factor & 15 for factor in factors]
    divide_evenly = all(1 <= count <= 4 and max(side) % count == 0 for side in (across, down) for count in side)
    return divide_evenly and sum(map(_blocks_per_unit, factors)) <= _MAX_BLOCKS_PER_UNIT


def _blocks_per_unit(factor: int) -> int:
    return (factor >> 4) * (factor & 15)


def _walk(scan: memoryview, frame: bytes, slots: bytes, interval: int, codes: dict[int, bytes]) -> bool:
    height, width, factors = int.from_bytes(frame[1:3]), int.from_bytes(frame[3:5]), frame[7::3]
    across, down = max(factor >> 4 for factor in factors), max(factor & 15 for factor in factors)
    units = -(-width // (8 * across)) * -(-height // (8 * down))
    blocks = []
    for slot, factor in zip(slots, factors, strict=True):
        blocks += [(slot >> 4, _AC | slot & 15)] * _blocks_per_unit(factor)
    used = sorted({key for pair in blocks for key in pair})
    if not units or not codes.keys() >= set(used):
        return False
    uses = [(used.index(dc), used.index(ac)) for dc, ac in blocks]
    return scan_is_whole(scan, units, interval or units, [codes[key] for key in used], uses)
