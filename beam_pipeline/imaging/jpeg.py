"""Telling a JPEG that is merely untidy from one that is damaged, or that ends early."""

import re
from collections.abc import Iterator

import simplejpeg

from beam_pipeline.imaging import memory

MAGIC = b"\xff\xd8\xff"
END = b"\xff\xd9"
START_OF_SCAN = 0xDA
NOTES = {*range(0xE0, 0xF0), 0xFE}
ALL_COEFFICIENTS = bytes((0, 63, 0))

_SEGMENT = re.compile(rb"\xff[^\x00\xff\x01\xd0-\xd8]")
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_RESTARTS = range(0xD0, 0xD8)
_SEQUENTIAL_FRAMES, _LOSSLESS_FRAMES = {0xC0, 0xC1, 0xC9}, {0xC3, 0xCB}
# What may stand between scans: the next one, notes, Huffman, arithmetic and quantisation tables, a restart interval.
_BETWEEN_SCANS = {START_OF_SCAN, *NOTES, 0xC4, 0xCC, 0xDB, 0xDD}
_MIN_ZERO_FILL = 64

# libjpeg tells its complaints apart by their words alone.
_NO_MEMORY = re.compile(r"insufficient memory|memory allocation", re.IGNORECASE)
_ENDS_EARLY = re.compile(r"premature end|found marker 0xd9", re.IGNORECASE)
_STRAY_BYTES = re.compile(r"extraneous bytes before marker")


class EndsEarly(Exception):
    """Some of a JPEG's pixel data is missing."""


def is_lossless(data: bytes) -> bool:
    """Whether this is the rare lossless kind, which TensorFlow refuses.

    libjpeg ignores a request to scale one down, and would write all its pixels into simplejpeg's smaller buffer.
    """
    return any(marker in _LOSSLESS_FRAMES for marker, _, _ in _header_segments(data))


def raise_if_out_of_memory(complaint: Exception) -> None:
    """simplejpeg raises libjpeg's failure to allocate as it does any other complaint."""
    if isinstance(complaint, MemoryError) or _NO_MEMORY.search(str(complaint)):
        raise MemoryError(str(complaint)) from complaint


def is_sound(data: bytes, mode: str) -> bool:
    """Whether any reader will take these bytes, given that Pillow does. `mode` is Pillow's. Raises EndsEarly.

    Pillow forgives more than TensorFlow, so a strict decoder or the walk must accept them too. A strict decode
    reports only its first complaint, so it gets a copy without the harmless flaws that would hide a later one.
    """
    tidy, closed = _tidied(data), _markers_lead_to_the_end(data)
    if not closed and tidy.endswith(bytes(_MIN_ZERO_FILL)):
        tidy = tidy.rstrip(b"\0") + b"\0"  # The zeros of an unfinished download would decode as pixels.
    try:
        memory.run_codec(lambda: _decode_strictly(tidy + END, mode), needed_bytes=0)
    except MemoryError:
        raise
    except Exception as complaint:
        if _ENDS_EARLY.search(str(complaint)):
            raise EndsEarly from complaint
        if not _STRAY_BYTES.search(str(complaint)):
            from beam_pipeline.imaging import baseline  # Here, since Numba takes half a second to load.

            return baseline.is_whole(tidy)  # It knows samplings that simplejpeg does not, such as 4:1:0.
    return closed and not is_lossless(data)


def _decode_strictly(data: bytes, mode: str) -> None:
    try:
        if is_lossless(data):
            simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode)
        else:
            simplejpeg.decode_jpeg(data, "CMYK" if mode == "CMYK" else "GRAY", min_height=1, min_width=1)
    except ValueError as complaint:
        raise_if_out_of_memory(complaint)
        raise


def _header_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment, up to and with the header of the first scan."""
    end = 2
    while found := _SEGMENT.search(data, end):
        marker, end = found[0][1], _end_of_segment(data, found.end())
        yield marker, found.start(), end
        if marker == START_OF_SCAN:
            return


def _end_of_segment(data: bytes, length_at: int) -> int:
    return length_at + int.from_bytes(data[length_at : length_at + 2])


def _tidied(data: bytes) -> bytes:
    """A copy whose header has no notes, no stray bytes, and no wrong values where decoders ignore them."""
    kept, sequential = [data[:2]], False
    for marker, start, end in _header_segments(data):
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == START_OF_SCAN:
            # Some phones write zeros for these three bytes, which only a progressive scan needs.
            header = data[start : end - 3] + ALL_COEFFICIENTS if sequential else data[start:end]
            return b"".join([*kept, header, data[end:]])
        if marker not in NOTES:
            kept.append(data[start:end])
    return data


def _markers_lead_to_the_end(data: bytes) -> bool:
    """Whether the scans have their restarts in order, whole segments between them, and the end marker after them."""
    at, restarts = max((end for _, _, end in _header_segments(data)), default=len(data)), 0
    while found := _MARKER.search(data, at):
        marker = found[0][1]
        if marker == _RESTARTS[restarts % len(_RESTARTS)]:
            at, restarts = found.end(), restarts + 1
        elif marker in _BETWEEN_SCANS:
            at, restarts = _end_of_segment(data, found.end()), 0
        else:
            return found[0] == END
    return False
