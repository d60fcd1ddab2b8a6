"""Resizing and cropping a decoded image as a recipe says, with our kernel, Pillow or OpenCV."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import memory, metadata, orientation
from beam_pipeline.imaging.decode import Decoded, array_of
from beam_pipeline.imaging.recipes import KERNEL_FILTERS, OPENCV_FILTER, Recipe
from beam_pipeline.imaging.resize import halve, resize_window

_PREMULTIPLIED = {"RGBA": "RGBa", "LA": "La"}


class _OpenCVDecodeError(Exception):
    """OpenCV gave no pixels, for damage or for lack of memory: it does not say which."""


def resize_and_crop(recipe: Recipe, decoded: Decoded, data: bytes | None, *, is_upright: bool) -> NDArray[np.uint32]:
    """Returns the recipe's square crop of an image, with one uint32 (RGBX) per pixel.

    `data` is the encoded file, which an OpenCV recipe decodes again with its own decoder. It is None for an image that
    was laid on a background. If `decoded` was made upright, OpenCV's pixels are turned in the same way. Otherwise
    OpenCV follows its own reading of EXIF. Raises BadImage if OpenCV cannot decode the file.
    """
    if recipe.filter == OPENCV_FILTER:
        return _padded(_with_opencv(recipe, decoded, data, is_upright), recipe.size)
    if recipe.filter in KERNEL_FILTERS and (decoded.image is None or recipe.to_rgb == "before"):
        pixels = decoded.pixels if decoded.pixels is not None else array_of(decoded.to_pillow().convert("RGB"))
        crop = _with_kernel(recipe, pixels)
    else:
        size = recipe.resized(decoded.width, decoded.height)
        columns, rows = recipe.window(size[0]), recipe.window(size[1])
        image = _with_pillow(recipe, decoded.to_pillow(), size)
        crop = array_of(image.crop((columns.start, rows.start, columns.stop, rows.stop)).convert("RGB"))
    if crop.dtype == np.uint8:
        crop = crop * np.uint32(0x010101)  # Copies grey into R, G and B.
    return _padded(crop, recipe.size)


def _with_kernel(recipe: Recipe, pixels: NDArray[Any]) -> NDArray[Any]:
    while recipe.halves(pixels.shape[1], pixels.shape[0]):
        pixels = halve(pixels)
    size = recipe.resized(pixels.shape[1], pixels.shape[0])
    return resize_window(pixels, size, recipe.window(size[0]), recipe.window(size[1]), recipe.filter)


def _with_pillow(recipe: Recipe, image: Image.Image, size: tuple[int, int]) -> Image.Image:
    if recipe.to_rgb == "before":
        image = image.convert("RGB")
    if image.size == size:
        return image
    mode, filter = image.mode, Image.Resampling[recipe.filter.upper()]
    if filter == Image.Resampling.NEAREST or mode in ("1", "P"):
        return image.resize(size, Image.Resampling.NEAREST)
    # Two calls fix the order of the passes, which Pillow's versions choose differently.
    image = image.convert(_PREMULTIPLIED.get(mode, mode))
    return image.resize((size[0], image.height), filter).resize(size, filter).convert(mode)


def _with_opencv(recipe: Recipe, decoded: Decoded, data: bytes | None, is_upright: bool) -> NDArray[np.uint32]:
    import cv2

    try:
        pixels = _pixels_for_opencv(decoded, data, is_upright)
        size = recipe.resized(pixels.shape[1], pixels.shape[0])
        columns, rows = recipe.window(size[0]), recipe.window(size[1])
        resized = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        crop = cv2.cvtColor(resized[rows.start : rows.stop, columns.start : columns.stop], cv2.COLOR_BGR2RGBA)
        return crop.view(np.uint32).reshape(len(rows), len(columns))
    except _OpenCVDecodeError as error:
        raise BadImage("OpenCV, which this recipe uses, cannot decode it") from error
    except cv2.error as error:
        _raise_if_out_of_memory(error)
        raise


def _pixels_for_opencv(decoded: Decoded, data: bytes | None, is_upright: bool) -> NDArray[Any]:
    """The image in BGR, decoded by OpenCV. Where OpenCV lacks the format, these are Pillow's pixels."""
    import cv2

    if data is None or decoded.format == "HEIF" or (decoded.format == "AVIF" and not cv2.haveImageWriter(".avif")):
        return cv2.cvtColor(np.asarray(decoded.to_pillow().convert("RGB")), cv2.COLOR_RGB2BGR)
    # OpenCV misses some orientations that Pillow finds, such as those in XMP, so the turning is not left to it.
    flags = cv2.IMREAD_COLOR | (cv2.IMREAD_IGNORE_ORIENTATION if is_upright else 0)
    needed_bytes = memory.needed_for(decoded.format, decoded.width * decoded.height) + 2 * len(data)
    file = metadata.pixels_only(data, decoded.metadata) if is_upright else data
    pixels = memory.run_codec(lambda: _decode_with_opencv(file, flags), needed_bytes)
    if is_upright and decoded.orientation != orientation.UPRIGHT:
        return np.asarray(orientation.turn(Image.fromarray(pixels), decoded.orientation))
    return pixels


def _decode_with_opencv(data: bytes, flags: int) -> NDArray[Any]:
    import cv2

    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        _raise_if_out_of_memory(error)
        raise _OpenCVDecodeError from error
    if pixels is None:
        raise _OpenCVDecodeError
    return pixels


def _raise_if_out_of_memory(error: Exception) -> None:
    import cv2

    # OpenCV passes on C++'s std::bad_alloc without a code, so only the text shows it.
    if getattr(error, "code", None) == cv2.Error.StsNoMem or "bad_alloc" in str(error):
        raise MemoryError(str(error)) from error


def _padded(crop: NDArray[Any], size: int) -> NDArray[np.uint32]:
    """Centres a crop that is too small on a black square."""
    if crop.shape == (size, size):
        return crop
    return np.pad(crop, [((size - side) // 2, (size - side + 1) // 2) for side in crop.shape])
