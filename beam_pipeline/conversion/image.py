"""Turns one image file into what the outputs store of it. It is decoded once for all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import PIL
import simplejpeg
from numpy.typing import NDArray

from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion import gzip_wrapper, mapping
from beam_pipeline.conversion.mapping import Facts
from beam_pipeline.errors import BadImage, UnsupportedImage
from beam_pipeline.imaging import cleaning, encode, heif, lookalikes, orientation
from beam_pipeline.imaging.appearance import treated, treatment_of
from beam_pipeline.imaging.decode import Decoded, blocks_of, decode, pillow_of, whole_jpeg_lengths
from beam_pipeline.imaging.orientation import UPRIGHT
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.imaging.values import PixelTotals
from beam_pipeline.outputs import registry
from beam_pipeline.sources import names

# What the summary counts. `location` and `flaw` mean that such metadata was removed. An image is `reencoded` if readers
# would refuse the original or show it wrongly. One that is `shrunk` or `changed` by --map does not also count as
# `reencoded`. One that --map has given another size is also `resized`.
Event: TypeAlias = Literal[
    "turned", "not turned", "on background", "location", "flaw", "reencoded", "shrunk", "changed", "resized", "gzip"
]


@dataclass(frozen=True)
class Needs:
    """What a build's output formats need of each image."""

    # Whether it is decoded, and not only checked.
    pixels: bool
    # The recipe's crop, for a tensor or to be stored as a file.
    crop: bool
    tensor: bool
    # Whether a format takes the crop itself.
    keeps_crop: bool
    file: bool
    # Whether any of their readers opens that file with Pillow, which fails on broken metadata.
    file_for_pillow: bool


class ConvertedImage(NamedTuple):
    """The result for one image, apart from its tensor. A tuple is quick to make."""

    file: encode.Encoded | None
    # None without a tensor.
    totals: PixelTotals | None
    events: set[Event]
    # Its EXIF orientation, whatever --exif says, and its width and height before any rotation.
    orientation: int
    size: tuple[int, int]
    # Its kept columns, and those that --map has added.
    columns: Mapping[str, Any]
    # As in `Example`.
    crop: NDArray[np.uint32] | None = None


def needs_of(settings: Settings) -> Needs:
    """What the build's outputs need to be made of each image."""
    formats = registry.written_by(settings)
    return Needs(
        pixels=registry.needs_pixels(settings) or bool(settings.shrink or settings.map),
        crop=registry.needs_pixels(settings),
        tensor=bool(settings.compute) or any(format.needs_tensors for format in formats),
        keeps_crop=any(format.needs_crops for format in formats),
        file=settings.store != "none" and any(format.needs_files for format in formats),
        file_for_pillow=any(format.is_read_with_pillow for format in formats),
    )


def decoder_versions(settings: Settings) -> dict[str, str]:
    """The libraries whose versions can change the bytes."""
    versions = {"pillow": PIL.__version__, "simplejpeg": simplejpeg.__version__, **heif.library_versions()}
    if settings.recipe.filter == OPENCV_FILTER:
        import cv2

        versions["opencv"] = cv2.__version__
    return versions


def whole_lengths(needs: Needs, contents: Sequence[bytes | BadImage]) -> list[int]:
    """Checks a batch of files in one call. Returns each one's `whole_length` for `convert_image`."""
    # A very large file is alone in its batch, and is checked against the limits before it costs any more memory.
    if needs.pixels or len(contents) == 1:
        return [0] * len(contents)
    return whole_jpeg_lengths([data if isinstance(data, bytes) else b"" for data in contents])


def convert_image(
    settings: Settings, needs: Needs, facts: Facts, data: bytes, tensor: NDArray[np.uint8], *, whole_length: int = 0
) -> ConvertedImage:
    """Decodes the file `data`, runs --map on it, and returns what the outputs store of it.

    If `needs` has a tensor, it is written into `tensor`. With a `whole_length`, the file is not checked for truncation
    again. Raises BadImage if it cannot be used, and Dropped if --map or --min-size leaves it out.
    """
    name = facts.name
    if is_wrapped := gzip_wrapper.is_wrapped(data):
        data = gzip_wrapper.unwrap(data, settings.limits)
    treatment = treatment_of(name, settings.exif, settings.background)
    source = _decode_member(settings, name, data, check_only=not needs.pixels, whole_length=whole_length)
    is_turned = source.orientation != UPRIGHT and treatment.applies_exif
    is_on_background = bool(source.alpha and treatment.background)
    loses_location = needs.file and treatment.applies_exif and cleaning.has_location(source, data)
    as_seen = treated(_with_pixels(settings, source, data) if is_turned else source, treatment)
    decoded, columns = mapping.apply(settings, facts, as_seen)
    is_changed = decoded is not as_seen
    events: dict[Event, bool] = {
        "gzip": is_wrapped,
        "turned": is_turned,
        "not turned": source.orientation != UPRIGHT and not is_turned,
        "on background": is_on_background,
        "location": loses_location,
        "changed": is_changed,
        "resized": (decoded.width, decoded.height) != (as_seen.width, as_seen.height),
    }
    # Under --exif ignore a new file keeps its orientation, so that readers treat it like those that keep their bytes.
    stored_orientation = UPRIGHT if treatment.applies_exif else source.orientation
    totals, file = None, None
    if needs.crop:
        # Imported here: Numba is slow to load, and a driver or a dry run does not need it.
        from beam_pipeline.imaging.crop import resize_and_crop
        from beam_pipeline.imaging.tensors import write_tensor

        for_opencv = None if is_on_background or is_changed else data
        crop = resize_and_crop(settings.recipe, decoded, for_opencv, is_upright=treatment.applies_exif)
        if needs.tensor:
            totals = write_tensor(settings.recipe, crop, tensor)
    if needs.file and settings.stores_crops:
        file = encode.encode(pillow_of(crop), settings.store.upper(), settings.jpeg_quality)
    elif needs.file and settings.shrink and min(decoded.width, decoded.height) > settings.shrink:
        smaller = encode.shrunk(decoded.to_pillow(), settings.shrink)
        file, events["shrunk"] = encode.encode(smaller, "JPEG", settings.jpeg_quality, stored_orientation), True
    elif needs.file and is_changed:
        format = "PNG" if source.format == "PNG" else "JPEG"
        file = encode.encode(decoded.to_pillow(), format, settings.jpeg_quality, stored_orientation)
    elif needs.file:
        file = encode.original_if_usable(decoded, data, names.IMAGE_FORMATS.get(names.extension(name)))
        if file:
            file, events["flaw"] = _cleaned(file, decoded, loses_location, needs.file_for_pillow)
        if file is None:
            file, events["reencoded"] = _reencoded(settings, decoded, data, is_turned), True
    happened = {event for event, has_happened in events.items() if has_happened}
    return ConvertedImage(
        file,
        totals,
        happened,
        source.orientation,
        (source.width, source.height),
        columns,
        crop if needs.keeps_crop else None,
    )


def _cleaned(
    file: encode.Encoded, decoded: Decoded, loses_location: bool, is_for_pillow: bool
) -> tuple[encode.Encoded | None, bool]:
    """The original file without the metadata that must go, and whether any of that was flawed.

    The file is None if it must be re-encoded after all.
    """
    without_gps = cleaning.without_location(decoded, file.data) if loses_location else file.data
    may_have_flaws = bool(decoded.metadata) or not decoded.ends_with_pixels
    cleaned = cleaning.without_flaws(without_gps) if is_for_pillow and may_have_flaws else without_gps
    if cleaned == file.data:
        return file, False
    # Once broken EXIF is gone, an orientation in XMP counts, and readers would turn what the tensors do not.
    if cleaned is None or orientation.of_metadata(blocks_of(cleaned)) not in (UPRIGHT, decoded.orientation):
        return None, False
    return file._replace(data=cleaned), cleaned != without_gps


def _reencoded(settings: Settings, decoded: Decoded, data: bytes, is_turned: bool) -> encode.Encoded:
    is_like_original = is_turned and decoded.format == "JPEG" and not settings.quality
    file = encode.like_original(decoded, data) if is_like_original else None
    return file or encode.encode(_with_pixels(settings, decoded, data).to_pillow(), "JPEG", settings.jpeg_quality)


def _with_pixels(settings: Settings, decoded: Decoded, data: bytes) -> Decoded:
    return decoded if decoded.has_pixels else decode(data, settings.limits)


def _decode_member(settings: Settings, name: str, data: bytes, *, check_only: bool, whole_length: int) -> Decoded:
    """Like `decode`, but where the name is that of a format which is not decoded, the error says what to do."""
    try:
        decoded = decode(data, settings.limits, check_only=check_only, whole_length=whole_length)
    except BadImage as error:
        if cause := lookalikes.cause_for(name):
            raise UnsupportedImage(cause) from error
        raise
    # Most raw files are TIFFs whose first picture is a thumbnail, and that is what Pillow has read.
    if decoded.format == "TIFF" and (cause := lookalikes.cause_for(name)):
        raise UnsupportedImage(cause)
    return decoded
