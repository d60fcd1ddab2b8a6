"""Finding the GPS position in an image's metadata, and taking it out."""

import re
from collections.abc import Callable, Sequence

from PIL import ExifTags, Image

from beam_pipeline.imaging.metadata import EXIF_PREFIX, Block, Kind, exif_of

# EXIF's entry that points to its GPS tags, in either byte order.
_GPS_POINTERS = (re.compile(rb"\x88\x25\0[\x04\x0d]\0\0\0\x01"), re.compile(rb"\x25\x88[\x04\x0d]\0\x01\0\0\0"))
# The end of a name in XMP, such as `exif:GPSLatitude` or `drone-dji:Longitude`.
_XMP_NAME = rb":\w{0,30}?(?i:gps(?!version)[a-z]{3}|latitude|longt?itude)\w{0,30}"
_XMP_MENTION = re.compile(_XMP_NAME)
# An attribute, or an element that holds only text.
_XMP_PROPERTY = re.compile(
    rb"""\s[\w.-]{1,40}%b\s*=\s*(?:"[^"]*"|'[^']*')|<([\w.-]{1,40}%b)>[^<]*</\1>""" % (_XMP_NAME, _XMP_NAME)
)
# The two ways in which a video clip, as in a motion photo, names its position, and Flickr's keywords for one.
_OTHER_MENTIONS = tuple(map(re.compile, (rb"(?s)\xa9xyz....[+-]\d", rb"location\.ISO6709", rb"geo:l(?:at|on)=")))
# A maker's notes may repeat the position, and cannot be moved, since they point into the file.
_PRIVATE_TAGS = (ExifTags.IFD.GPSInfo, ExifTags.Base.XMLPacket, ExifTags.Base.MakerNote)


def is_in(blocks: Sequence[Block]) -> bool:
    """Whether any of a file's metadata gives a position."""
    return _is_in_exif(exif_of(blocks)) or any(_is_mentioned(x.content) for x in blocks if x.kind != "exif")


def replacements(blocks: Sequence[Block], block_bytes: Callable[[Kind, bytes], bytes]) -> dict[Block, bytes]:
    """What to put in place of the blocks that give the position. `block_bytes` wraps EXIF or XMP for the file.

    EXIF and XMP keep their other values where they can be rewritten. Any other block that gives it goes whole, and so
    does all that is appended to the picture.
    """
    found = {}
    if _is_in_exif(exif := exif_of(blocks)):
        first, *others = (block for block in blocks if block.kind == "exif")
        rest = _exif_without(exif)
        found = {first: block_bytes("exif", rest) if rest else b"", **dict.fromkeys(others, b"")}
    for block in blocks:
        if block.kind == "appended" or (block.kind != "exif" and _is_mentioned(block.content)):
            rest = _XMP_PROPERTY.sub(b"", block.content) if block.kind == "xmp" else b""
            found[block] = block_bytes("xmp", rest) if rest and not _is_mentioned(rest) else b""
    return found


def _is_mentioned(content: bytes) -> bool:
    return any(pattern.search(content) for pattern in (*_GPS_POINTERS, _XMP_MENTION, *_OTHER_MENTIONS))


def _is_in_exif(content: bytes) -> bool:
    """Cameras without a receiver write a single GPS tag, the version, which does not count."""
    if _XMP_MENTION.search(content):
        return True
    pointers = sum(len(pattern.findall(content)) for pattern in _GPS_POINTERS)
    if pointers != 1:
        return pointers > 1
    try:
        exif = _parsed(content)
        return ExifTags.IFD.GPSInfo not in exif or any(exif.get_ifd(ExifTags.IFD.GPSInfo))  # The version is tag 0.
    except MemoryError:
        raise
    except Exception:  # Pillow raises many types for a broken block, which another program may still read.
        return True


def _exif_without(content: bytes) -> bytes:
    """The EXIF without its GPS tags, maker's notes and thumbnail. Empty if it is too broken to be written again."""
    try:
        exif = _parsed(content)
        for tags in (exif, exif.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in exif else {}):
            for tag in _PRIVATE_TAGS:
                if tag in tags:
                    del tags[tag]
        rest = exif.tobytes().removeprefix(EXIF_PREFIX)
    except MemoryError:
        raise
    except Exception:
        return b""
    return b"" if _is_mentioned(rest) else rest


def _parsed(content: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(content)
    return exif
