"""One image file to what the outputs store of it. It is decoded once, for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import PIL
import simplejpeg
from numpy.typing import NDArray

from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import BadImage, UnsupportedImage
from beam_pipeline.imaging import encode, heif, lookalikes
from beam_pipeline.imaging.decode import Decoded, are_whole_jpegs, decode, pillow_of, upright
from beam_pipeline.imaging.orientation import UPRIGHT
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.imaging.values import PixelTotals
from beam_pipeline.outputs import registry
from beam_pipeline.sources import names


@dataclass(frozen=True)
class Needs:
    """What a build's output formats need of each image."""

    # The recipe's crop, for a tensor or to be stored as a file.
    crop: bool
    tensor: bool
    file: bool


@dataclass(frozen=True)
class ConvertedImage:
    """What became of one image, apart from its tensor."""

    file: encode.Encoded | None
    totals: PixelTotals
    # Whether `file` is a new JPEG, because readers would not take the original, or would show it turned.
    reencoded: bool
    # Whether `file` is a new JPEG because of --shrink.
    shrunk: bool
    # How its EXIF asks for it to be turned, whatever --exif says, and its width and height before any turn.
    orientation: int
    size: tuple[int, int]


def needs_of(settings: Settings) -> Needs:
    """What the build's outputs need to be made of each image."""
    formats = registry.written_by(settings)
    return Needs(
        crop=registry.needs_pixels(settings),
        tensor=any(format.needs_tensors for format in formats),
        file=any(format.needs_files for format in formats),
    )


def decoder_versions(settings: Settings) -> dict[str, str]:
    """The libraries whose versions can change the bytes."""
    versions = {"pillow": PIL.__version__, "simplejpeg": simplejpeg.__version__, **heif.library_versions()}
    if settings.recipe.filter == OPENCV_FILTER:
        import cv2

        versions["opencv"] = cv2.__version__
    return versions


def which_are_whole(settings: Settings, needs: Needs, contents: Sequence[bytes | BadImage]) -> list[bool]:
    """Each image's `known_whole` for `convert_image`, which checks the others itself."""
    # A very large file is alone in its batch, and is held against the limits before it costs any more memory.
    if _needs_pixels(settings, needs) or len(contents) == 1:
        return [False] * len(contents)
    return are_whole_jpegs([data if isinstance(data, bytes) else b"" for data in contents])


def convert_image(
    settings: Settings, needs: Needs, name: str, data: bytes, tensor: NDArray[np.uint8], *, known_whole: bool = False
) -> ConvertedImage:
    """Decodes the file `data`, and fills `tensor` if one is needed. Raises BadImage if the file cannot be used."""
    has_pixels = _needs_pixels(settings, needs)
    decoded = _decode_member(settings, name, data, check_only=not has_pixels, known_whole=known_whole)
    asked, size, applies_exif = decoded.orientation, (decoded.width, decoded.height), settings.exif == "apply"
    if asked != UPRIGHT and applies_exif:
        decoded, has_pixels = upright(decoded if has_pixels else decode(data, settings.limits)), True
    totals = PixelTotals()
    if needs.crop:
        # Imported here: Numba is slow to load, and a driver or a dry run does not need it.
        from beam_pipeline.imaging.crop import resize_and_crop
        from beam_pipeline.imaging.tensors import write_tensor

        crop = resize_and_crop(settings.recipe, decoded, data, is_upright=applies_exif)
        if needs.tensor:
            totals = write_tensor(settings.recipe, crop, tensor)
    file, reencoded, shrunk, quality = None, False, False, settings.jpeg_quality
    if needs.file and settings.store != "original":
        file = encode.encode(pillow_of(crop), settings.store.upper(), quality)
    elif needs.file and settings.shrink and min(size) > settings.shrink:
        # It keeps its orientation, so that a reader which heeds EXIF treats it like the images that keep their bytes.
        smaller = encode.shrunk(decoded.to_pillow(), settings.shrink)
        file, shrunk = encode.encode(smaller, "JPEG", quality, UPRIGHT if applies_exif else asked), True
    elif needs.file:
        file = encode.original_if_usable(decoded, data, names.IMAGE_FORMATS.get(names.extension(name)))
        if file is None:
            with_pixels = decoded if has_pixels else decode(data, settings.limits)
            file, reencoded = encode.encode(with_pixels.to_pillow(), "JPEG", quality), True
    return ConvertedImage(file, totals, reencoded, shrunk, asked, size)


def _needs_pixels(settings: Settings, needs: Needs) -> bool:
    return needs.crop or bool(settings.shrink)


def _decode_member(settings: Settings, name: str, data: bytes, *, check_only: bool, known_whole: bool) -> Decoded:
    """Like `decode`, but where the name is that of a format which is not decoded, the error says what to do."""
    try:
        decoded = decode(data, settings.limits, check_only=check_only, known_whole=known_whole)
    except BadImage as error:
        if cause := lookalikes.cause_for(name):
            raise UnsupportedImage(cause) from error
        raise
    # Most raw files are TIFFs whose first picture is a thumbnail, and that is what Pillow has read.
    if decoded.format == "TIFF" and (cause := lookalikes.cause_for(name)):
        raise UnsupportedImage(cause)
    return decoded
