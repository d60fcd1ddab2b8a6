"""A PNG's metadata: finding and unpacking its optional chunks, and writing new ones."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from beam_pipeline.errors import BadImage
from beam_pipeline.imaging.metadata import EXIF_PREFIX, Block, Kind

MAGIC = b"\x89PNG\r\n\x1a\n"
BIT_DEPTH_AT = 24

_COLOUR_TYPE_AT = 25
# A chunk's length, type and checksum.
_FRAME_BYTES = 12
# What all of a file's chunks may unpack to, and what Pillow allows one of them by default.
_MAX_UNPACKED_BYTES, _PILLOW_MAX_BYTES = 64 << 20, 1 << 20
# The size of `tRNS` in a grey and in an RGB file, by colour type.
_TRANSPARENCY_BYTES = {b"\0": 2, b"\2": 6}
# Readers disagree on which picture of an animation to give.
_ANIMATION = (b"acTL", b"fcTL", b"fdAT")
# Pillow stores texts in `Image.info` by keyword, where these would overwrite its own entries.
_PILLOWS_KEYS = (b"bbox", b"default_image", b"interlace", b"transparency")
_XMP_KEYWORD = b"XML:com.adobe.xmp"
# ImageMagick and exiv2 store metadata as text under this keyword: three lines of header, and then hex digits.
_RAW_PROFILE = b"Raw profile type "


def metadata_blocks(data: bytes) -> list[Block]:
    """The optional chunks, and whatever follows the last chunk. Raises BadImage if they unpack past the limit."""
    blocks, room = [], _MAX_UNPACKED_BYTES
    for chunk_type, start, end in _chunks(data):
        if chunk_type == b"IEND" and end < len(data):
            blocks.append(Block("appended", data[end:], end, len(data)))
        elif chunk_type[:1].islower():
            body = data[start + 8 : end - 4]
            keyword, content, unpacked_bytes = _unpack(chunk_type, body, room)
            room -= unpacked_bytes
            kind, content = _kind_and_content(chunk_type, keyword, content)
            is_damaged = data[start:end] != chunk(chunk_type, body)
            if kind == "transparency":
                is_damaged |= len(body) < _TRANSPARENCY_BYTES.get(data[_COLOUR_TYPE_AT : _COLOUR_TYPE_AT + 1], 0)
            # With a transparent colour, OpenCV gives four channels.
            is_flawed = is_damaged or unpacked_bytes >= _PILLOW_MAX_BYTES or chunk_type in (b"tRNS", *_ANIMATION)
            is_flawed |= keyword in _PILLOWS_KEYS
            blocks.append(Block("other" if is_damaged else kind, content, start, end, is_flawed))
    return blocks


def chunk(chunk_type: bytes, body: bytes) -> bytes:
    """A whole chunk, with its length and checksum."""
    return len(body).to_bytes(4) + chunk_type + body + zlib.crc32(chunk_type + body).to_bytes(4)


def block_bytes(kind: Kind, content: bytes) -> bytes:
    """The chunk that holds this EXIF or XMP."""
    return chunk(b"eXIf", content) if kind == "exif" else chunk(b"iTXt", _XMP_KEYWORD + bytes(5) + content)


def one_pixel_with(chunks: Iterable[bytes]) -> bytes:
    """The smallest PNG that has these chunks, to try them on a reader."""
    header = chunk(b"IHDR", struct.pack(">IIB4x", 1, 1, 8))
    return b"".join([MAGIC, header, *chunks, chunk(b"IDAT", zlib.compress(bytes(2))), chunk(b"IEND", b"")])


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The type, start and end of each chunk, up to the last or to one that is cut."""
    start, chunk_type = len(MAGIC), b""
    while chunk_type != b"IEND":
        end = start + int.from_bytes(data[start : start + 4]) + _FRAME_BYTES
        if end > len(data):
            return
        chunk_type = data[start + 4 : start + 8]
        yield chunk_type, start, end
        start = end


def _unpack(chunk_type: bytes, body: bytes, room: int) -> tuple[bytes, bytes, int]:
    """A chunk's keyword, its content, and how many bytes of that were unpacked, which `room` limits."""
    if chunk_type not in (b"tEXt", b"zTXt", b"iTXt", b"iCCP"):
        return b"", body, 0
    keyword, _, text = body.partition(b"\0")
    if chunk_type == b"tEXt":
        return keyword, text, 0
    is_packed = chunk_type != b"iTXt" or text[:1] != b"\0"
    # What comes first is the method of compression, and in `iTXt` also a flag, a language and a translated keyword.
    text = text[2:].split(b"\0", 2)[-1] if chunk_type == b"iTXt" else text[1:]
    if not is_packed:
        return keyword, text, 0
    try:
        text = zlib.decompressobj().decompress(text, room + 1)
    except zlib.error:
        text = b""
    if len(text) > room:
        raise BadImage(f"its metadata is too large: it unpacks to over {_MAX_UNPACKED_BYTES >> 20} MiB")
    return keyword, text, len(text)


def _kind_and_content(chunk_type: bytes, keyword: bytes, content: bytes) -> tuple[Kind, bytes]:
    if keyword.startswith(_RAW_PROFILE):
        with suppress(ValueError):
            content = bytes.fromhex(content.split(b"\n", 3)[-1].decode())
    if chunk_type == b"eXIf" or keyword in (b"exif", _RAW_PROFILE + b"exif"):
        return "exif", content.removeprefix(EXIF_PREFIX)
    if chunk_type == b"tRNS":
        return "transparency", content
    return ("xmp", content) if keyword == _XMP_KEYWORD else ("other", keyword + b" " + content)
