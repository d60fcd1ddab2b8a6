"""Telling a JPEG that ends early from one that is merely untidy."""

import re

import simplejpeg

MAGIC = b"\xff\xd8\xff"
END = b"\xff\xd9"

_MARKER = re.compile(rb"\xff([^\x00\xff\x01\xd0-\xd8])")
START_OF_SCAN = 0xDA
NOTES = {*range(0xE0, 0xF0), 0xFE}


def ends_early(data: bytes) -> bool:
    """Whether pixel data is missing.

    A strict decode reports only its first complaint, so stray bytes or a broken profile would hide a cut
    that comes later. This decodes a copy without them.
    """
    tidy = _without_notes(data) + END
    try:
        colours = "CMYK" if simplejpeg.decode_jpeg_header(tidy)[2] in ("CMYK", "YCCK") else "GRAY"
        simplejpeg.decode_jpeg(tidy, colours, min_height=1, min_width=1)
    except ValueError as complaint:
        return bool(re.search(r"premature end|found marker 0xd9", str(complaint), re.IGNORECASE))
    return False


def _without_notes(data: bytes) -> bytes:
    kept, at = [data[:2]], 2
    while marker := _MARKER.search(data, at):
        if marker[1][0] == START_OF_SCAN:
            return b"".join([*kept, data[marker.start() :]])
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2], "big")
        if marker[1][0] not in NOTES:
            kept.append(data[marker.start() : at])
    return data
