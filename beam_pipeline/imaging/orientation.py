"""An image's orientation, read as Pillow's `ImageOps.exif_transpose` reads it.

An orientation is EXIF's number for it: 1 is upright, and 2 to 8 are the ways to rotate and mirror a picture.
"""

import re
from collections.abc import Sequence

from PIL import ExifTags, Image

from beam_pipeline.imaging.metadata import Block, exif_of

UPRIGHT = 1

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# These match any orientation but the usual "upright": an EXIF entry in either byte order, or XMP. Three patterns with
# a fixed start each are many times faster than one pattern with three alternatives.
_MENTIONS = (
    re.compile(rb"\x01\x12\x00(?!\x03\x00\x00\x00\x01\x00\x01)[\x01-\x10]\x00\x00\x00"),
    re.compile(rb"\x12\x01(?!\x03\x00\x01\x00\x00\x00\x01\x00)[\x01-\x10]\x00.\x00\x00\x00", re.DOTALL),
    re.compile(rb'tiff:Orientation(?:="|>)[2-8]'),
)


def of_image(image: Image.Image) -> int:
    """The orientation of an image that Pillow has opened. One with broken metadata counts as upright."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
        return int(value) if value in _TRANSPOSITIONS else UPRIGHT
    except MemoryError:
        raise
    except Exception:  # Pillow raises many types of exception for a broken block, and the pixels are still intact.
        return UPRIGHT


def of_metadata(blocks: Sequence[Block]) -> int:
    """The orientation of a JPEG or PNG with this metadata, whatever flaws its other blocks have.

    Parsing with Pillow is slow, so it is done only if a quick search finds an orientation other than upright.
    """
    for block in blocks:
        if block.kind in ("exif", "xmp"):
            break
    else:
        return UPRIGHT
    exif, xmp = exif_of(blocks), b"".join(block.content for block in blocks if block.kind == "xmp")
    text = exif + xmp
    if not any(mention.search(text) for mention in _MENTIONS):
        return UPRIGHT
    stand_in = Image.new("L", (1, 1))
    stand_in.info = {"exif": exif, "xmp": xmp}
    return of_image(stand_in)


def swaps_sides(orientation: int) -> bool:
    """Whether the upright image's width is the stored one's height."""
    return orientation in (5, 6, 7, 8)


def turn(image: Image.Image, orientation: int) -> Image.Image:
    """The upright form of an image that has this orientation."""
    return image if orientation == UPRIGHT else image.transpose(_TRANSPOSITIONS[orientation])


def turn_point(x: float, y: float, orientation: int) -> tuple[float, float]:
    """Where `turn` moves a point, given and returned in fractions of the width and the height."""
    if swaps_sides(orientation):
        x, y = y, x
    return 1 - x if orientation in (2, 3, 6, 7) else x, 1 - y if orientation in (3, 4, 7, 8) else y
