"""Choosing the image bytes that a record holds: the original file, or a new encoding."""

import io
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import memory, metadata, orientation
from beam_pipeline.imaging.decode import Decoded
from beam_pipeline.imaging.orientation import UPRIGHT

_MAX_JPEG_SIDE = 65_500
_PROFILE_PREFIX = b"ICC_PROFILE\0"
# Below this, colour is stored at half the resolution, as cameras do.
_MIN_FULL_COLOUR_QUALITY = 95


class Encoded(NamedTuple):
    """An image file's bytes, with the facts that a record states about them. A tuple is quick to make."""

    data: bytes
    format: str
    width: int
    height: int
    channels: int


def original_if_usable(decoded: Decoded, data: bytes, named_format: str | None) -> Encoded | None:
    """The original bytes if they are a plain JPEG or PNG, and `named_format`, from the file's extension, agrees."""
    if not decoded.plain_channels or named_format not in (None, decoded.format):
        return None
    return Encoded(data, decoded.format, decoded.width, decoded.height, decoded.plain_channels)


def encode(image: Image.Image, format: str, quality: int = 100, exif_orientation: int = UPRIGHT) -> Encoded:
    """Encodes `image` as RGB, with no metadata but the orientation. Raises BadImage if it is too large for a JPEG."""
    options: dict[str, Any] = {}
    if format == "JPEG":
        options |= {"quality": quality, "subsampling": "4:4:4" if quality >= _MIN_FULL_COLOUR_QUALITY else "4:2:0"}
    if exif_orientation != UPRIGHT:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = exif_orientation
    return _encode_with(image, format, options)


def like_original(turned: Decoded, data: bytes) -> Encoded | None:
    """Encodes an image that was turned upright as its JPEG `data` was encoded, so that it keeps its size and quality.

    None if that file has no quantisation tables that Pillow can read.
    """
    try:
        original = JpegImagePlugin.JpegImageFile(io.BytesIO(metadata.pixels_only(data, turned.metadata)))
        tables = [np.reshape(original.quantization[table], (8, 8)) for *_, table in original.layer[:2]]
    except (OSError, SyntaxError, KeyError):
        return None
    swaps_sides = orientation.swaps_sides(turned.orientation)
    # Pillow fits the Huffman tables in a buffer of two bytes per pixel, and fails on a file that needs more.
    fits_buffer = len(data) < 1.5 * turned.width * turned.height
    options = {
        "qtables": [(table.T if swaps_sides else table).ravel().tolist() for table in tables],
        "subsampling": JpegImagePlugin.get_sampling(original),
        "optimize": fits_buffer,
        "progressive": fits_buffer and "progressive" in original.info,
        "icc_profile": _colour_profile(turned) if original.mode == "RGB" else None,
    }
    return _encode_with(turned.to_pillow(), "JPEG", options)


def shrunk(image: Image.Image, short_side: int) -> Image.Image:
    """The image in RGB, resized by Lanczos to this short side. The long side is rounded, halves up."""
    shortest = min(image.size)
    width, height = ((2 * side * short_side + shortest) // (2 * shortest) for side in image.size)
    return image.convert("RGB").resize((width, height), Image.Resampling.LANCZOS)


def _colour_profile(decoded: Decoded) -> bytes:
    """A JPEG's ICC profile. Each of its segments has the prefix, its number, the number of segments, and a piece."""
    segments = sorted(block.content for block in decoded.metadata if block.content.startswith(_PROFILE_PREFIX))
    return b"".join(segment[len(_PROFILE_PREFIX) + 2 :] for segment in segments)


def _encode_with(image: Image.Image, format: str, options: dict[str, Any]) -> Encoded:
    if format == "JPEG" and max(image.size) > _MAX_JPEG_SIDE:
        raise BadImage(f"it must be stored as a JPEG, which cannot hold {image.width} × {image.height} pixels")
    image = image.convert("RGB")
    image.info = {}  # A CMYK profile or a transparent colour would not apply to the new pixels.

    def save() -> bytes:
        buffer = io.BytesIO()
        image.save(buffer, format, **options)
        return buffer.getvalue()

    data = memory.run_codec(save, memory.needed_for(format, image.width * image.height))
    return Encoded(data, format, image.width, image.height, 3)
