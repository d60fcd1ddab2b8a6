"""Removing the GPS position and flawed metadata from a JPEG or PNG, without re-encoding its pixels."""

import io
import re
from collections.abc import Sequence

from PIL import ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin

from beam_pipeline.imaging import jpeg, metadata, png
from beam_pipeline.imaging.decode import Decoded, blocks_of
from beam_pipeline.imaging.metadata import EXIF_PREFIX, Block, exif_of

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


def has_location(decoded: Decoded, data: bytes) -> bool:
    """Whether the file `data`, of any format, gives a GPS position."""
    blocks = _all_blocks(decoded, data)
    return _exif_has_location(exif_of(blocks)) or any(
        _mentions_location(block.content) for block in blocks if block.kind != "exif"
    )


def without_location(decoded: Decoded, data: bytes) -> bytes:
    """The JPEG or PNG `data` without its GPS position.

    EXIF and XMP keep their other values where they can be rewritten. Any other block with a position is removed, and
    so is all that is appended to the picture.
    """
    blocks, replacements = _all_blocks(decoded, data), {}
    block_bytes = png.block_bytes if decoded.format == "PNG" else jpeg.block_bytes
    if _exif_has_location(exif := exif_of(blocks)):
        first, *others = (block for block in blocks if block.kind == "exif")
        rest = _exif_without_location(exif)
        replacements = {first: block_bytes("exif", rest) if rest else b"", **dict.fromkeys(others, b"")}
    for block in blocks:
        if block.kind == "appended" or (block.kind != "exif" and _mentions_location(block.content)):
            rest = _XMP_PROPERTY.sub(b"", block.content) if block.kind == "xmp" else b""
            replacements[block] = block_bytes("xmp", rest) if rest and not _mentions_location(rest) else b""
    return metadata.replaced(data, replacements)


def without_flaws(data: bytes) -> bytes | None:
    """The file without the blocks that Hugging Face `datasets`, webdataset, timm or `tfds.data_source` fail on.

    A file that they all read is returned as it is. None if leaving out blocks is not enough.
    """
    blocks = blocks_of(data)
    kept = [block for block in blocks if not block.is_flawed]
    if not _is_readable(data, blocks, kept):
        kept = [block for block in kept if _is_readable(data, blocks, [block])]
        if not _is_readable(data, blocks, kept):
            return None
    return _keeping(data, blocks, kept)


def _all_blocks(decoded: Decoded, data: bytes) -> list[Block]:
    may_have_more = decoded.format == "JPEG" and not decoded.ends_with_pixels
    return [*decoded.metadata, *(jpeg.metadata_after_header(data) if may_have_more else ())]


def _keeping(data: bytes, blocks: Sequence[Block], kept: Sequence[Block]) -> bytes:
    starts = {block.start for block in kept}
    return metadata.replaced(data, {block: b"" for block in blocks if block.start not in starts})


def _is_readable(data: bytes, blocks: Sequence[Block], kept: Sequence[Block]) -> bool:
    """Tries the file, with only the `kept` blocks, as the strictest of those readers would. No pixel is decoded."""
    image: Image.Image
    try:
        if data.startswith(png.MAGIC):
            chunks = (data[block.start : block.end] for block in kept if block.kind != "appended")
            image = PngImagePlugin.PngImageFile(io.BytesIO(png.one_pixel_with(chunks)))
            image.load()
        else:
            image = JpegImagePlugin.jpeg_factory(io.BytesIO(_keeping(data, blocks, kept)))
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            stand_in = Image.new("L", (1, 1))
            stand_in.info = image.info
            ImageOps.exif_transpose(stand_in)  # It writes the EXIF again, which fails on a tag of the wrong type.
    except MemoryError:
        raise
    except Exception:  # Whatever Pillow raises here would stop a training run.
        return False
    return True


def _mentions_location(content: bytes) -> bool:
    return any(pattern.search(content) for pattern in (*_GPS_POINTERS, _XMP_MENTION, *_OTHER_MENTIONS))


def _exif_has_location(content: bytes) -> bool:
    """Cameras without a receiver write a single GPS tag, the version, which does not count."""
    if not content:
        return False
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


def _exif_without_location(content: bytes) -> bytes:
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
    return b"" if _mentions_location(rest) else rest


def _parsed(content: bytes) -> Image.Exif:
    exif = Image.Exif()
    exif.load(content)
    return exif
