"""Reads a split's images back from whichever output has them, and chooses outputs that can be compared."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from beam_pipeline.base.concurrency import batched
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.serial import digest
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import BadImage, DataError, NotFound, ShortFile, UsageError
from beam_pipeline.imaging import jpeg, metadata, orientation
from beam_pipeline.imaging.appearance import upright
from beam_pipeline.imaging.decode import decode
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.imaging.values import lookup_table, to_pixels
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Encoding, OutputFormat

# Stands for the file of source hashes, where a format's name is expected.
SOURCE_HASHES = "source hashes"

# A stored image has passed the limits of its build, whatever those were.
_NO_LIMITS = Limits(max_pixels=2**60, max_aspect=2**60)


@dataclass(frozen=True)
class View:
    """One source of a split's images or hashes. Two splits can be compared only through views with the same `key`."""

    # A format's name, or `SOURCE_HASHES`.
    format: str
    key: str
    # Whether the images are the recipe's crops, and not whole.
    is_cropped: bool = False


@dataclass(frozen=True)
class Stretch:
    """Consecutive blocks of one file, and what it takes to read their images."""

    url: str
    format: str
    encoding: Encoding
    blocks: tuple[Block, ...]

    @property
    def count(self) -> int:
        return sum(block.count for block in self.blocks)


def views_of(manifest: Manifest, *, by_bytes: bool) -> list[View]:
    """Returns the split's views, best first: for comparing images by their bytes, or else by their pixels.

    Raises UsageError if there is none.
    """
    views = [View(SOURCE_HASHES, "source")] if by_bytes and manifest.source_hashes else []
    for format in sorted(registry.with_images(manifest), key=lambda format: format.applies_recipe):
        is_cropped = format.applies_recipe or manifest.identity.options.get("store", "original") != "original"
        key = _encoding(manifest, format, is_cropped) if by_bytes else _framing(manifest.recipe, is_cropped)
        views.append(View(format.name, key, is_cropped))
    if not views:
        raise UsageError(
            f"{manifest.split} holds a model's arrays and no images, as after --store none. Leave out --near and "
            "--model, or audit a build that has the images."
        )
    return views


def choose_views(splits: Sequence[Split], *, by_bytes: bool) -> list[View]:
    """Returns a view for each split, such that as many splits as possible can be compared."""
    offered = [views_of(split.manifest, by_bytes=by_bytes) for split in splits]

    def splits_with(view: View) -> int:
        return sum(any(other.key == view.key for other in views) for views in offered)

    return [max(views, key=splits_with) for views in offered]


def stretches_of(split: Split, format: str, max_images: int) -> Iterator[Stretch]:
    """Yields all of the split's examples in this format. A stretch exceeds `max_images` only if one block does."""
    encoding = Encoding(split.manifest.compression, split.manifest.recipe)
    for file in split.manifest.of_kind(registry.named(format).kind):
        blocks = [block for block in file.blocks if block.count]
        per_stretch = max(1, max_images // blocks[0].count) if blocks else 1
        for some in batched(blocks, per_stretch):
            yield Stretch(split.url(file), format, encoding, tuple(some))


def read(stretch: Stretch) -> Iterator[bytes]:
    """Yields each image's file, or its tensor. Raises DataError once it meets damage."""
    read_images = registry.named(stretch.format).read_images
    assert read_images
    try:
        for block in stretch.blocks:
            yield from read_images(stretch.encoding, stretch.url, block)
    except (ValueError, NotFound, ShortFile) as error:
        raise DataError(f"{stretch.url} is damaged or missing. `imagenet-beam verify` says more.") from error


def picture_of(stretch: Stretch, data: bytes, min_side: int) -> Image.Image:
    """Decodes what `read` gave, as a viewer shows it. Raises DataError if it does not decode.

    A JPEG is decoded at the smallest scale that keeps `min_side`.
    """
    if registry.named(stretch.format).needs_tensors:
        recipe = stretch.encoding.recipe
        return Image.fromarray(to_pixels(recipe, np.frombuffer(data, lookup_table(recipe).dtype).reshape(recipe.shape)))
    try:
        if not data.startswith(jpeg.MAGIC):
            return upright(decode(data, _NO_LIMITS)).to_pillow()
        blocks = jpeg.read_header(data).metadata
        image = JpegImageFile(io.BytesIO(metadata.pixels_only(data, blocks)))
        image.draft(None, (min_side, min_side))
        image.load()
    except (OSError, SyntaxError, ValueError, BadImage) as error:
        raise DataError(f"{stretch.url} holds an image that does not decode. Run `imagenet-beam verify`.") from error
    return orientation.turn(image, orientation.of_metadata(blocks))


def _encoding(manifest: Manifest, format: OutputFormat, is_cropped: bool) -> str:
    """A hash of all that decides what this format stores of a given source file."""
    names = ("exif", "background") if format.applies_recipe else ("exif", "background", "store", "shrink", "quality")
    options = {name: manifest.identity.options.get(name) for name in names}
    options |= {"format": format.name} if format.needs_crops else {}  # It encodes them in its own way.
    return digest((options, manifest.recipe if is_cropped else None))


def _framing(recipe: Recipe, is_cropped: bool) -> str:
    """Which part of a picture is seen. The size that it is seen at does not matter."""
    return f"{recipe.scaling == 'stretch'} {recipe.size / recipe.resize:.1f}" if is_cropped else "whole"
