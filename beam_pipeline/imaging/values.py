"""Converting between 8-bit pixels and the values that a recipe stores.

A channel has only 256 levels, so the recipe's arithmetic is done once, into a lookup table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.imaging.recipes import Recipe


@dataclass(frozen=True)
class PixelTotals:
    """The number of 8-bit pixels, and their sum, minimum and maximum for each of R, G and B.

    All are integers, so totals add up to the same result in any order.
    """

    count: int = 0
    sum: tuple[int, ...] = (0, 0, 0)
    least: tuple[int, ...] = (255, 255, 255)
    most: tuple[int, ...] = (0, 0, 0)

    def __add__(self, other: "PixelTotals") -> "PixelTotals":
        return PixelTotals(
            self.count + other.count,
            tuple(ours + theirs for ours, theirs in zip(self.sum, other.sum, strict=True)),
            tuple(map(min, self.least, other.least)),
            tuple(map(max, self.most, other.most)),
        )


@cache
def lookup_table(recipe: Recipe) -> NDArray[Any]:
    """A 3 × 256 array in the recipe's dtype: for R, G and B, the stored value of each level."""
    pixels = np.tile(np.arange(256, dtype=np.float32), (3, 1))
    scaled = pixels / np.float32({"paddle": 255, "torch": 255, "tf": 127.5}.get(recipe.values, 1))
    # Paddle's constants are float64, so each of its steps is taken in float64 and then rounded.
    precision: Any = np.float64 if recipe.values == "paddle" else np.float32
    centred = (scaled - np.array(recipe.mean, precision)[:, None]).astype(np.float32)
    values = (centred / np.array(recipe.std, precision)[:, None]).astype(np.float32)
    return values.astype(np.dtype(recipe.dtype).newbyteorder("<"))


def value_of(recipe: Recipe, pixel: tuple[float, ...]) -> tuple[float, ...]:
    """The stored values of an RGB colour, in the order of the stored channels. Levels may be fractions."""
    table = lookup_table(recipe).astype(np.float64)
    return tuple(float(np.interp(pixel[c], np.arange(256), table[c])) for c in recipe.channel_order)


def out_of_range(recipe: Recipe, images: Buffer) -> Iterator[tuple[int, str]]:
    """Finds values in stored tensors that the recipe cannot produce. Yields the index in `images`, and a message."""
    table = lookup_table(recipe)[list(recipe.channel_order)]
    lower_bounds, upper_bounds = table[:, 0], table[:, -1]
    values = np.frombuffer(images, table.dtype).reshape(-1, *recipe.shape)
    if recipe.channels == "first":
        minima, maxima = values.min((2, 3)), values.max((2, 3))
    else:  # Whole rows first, which is far quicker than every third value.
        minima, maxima = values.min(1).min(1), values.max(1).max(1)
    in_range = (lower_bounds <= minima) & (maxima <= upper_bounds)  # False for NaN too.
    for image, channel in np.argwhere(~in_range).tolist():
        lowest, highest = lower_bounds[channel], upper_bounds[channel]
        yield image, f"channel {channel} has values outside {lowest:.4g} to {highest:.4g}, its range under this recipe"


def to_pixels(recipe: Recipe, tensor: NDArray[Any]) -> NDArray[np.uint8]:
    """Turns a stored tensor back into 8-bit pixels, as height × width × RGB. Each value gets its nearest level."""
    planes = tensor if recipe.channels == "first" else tensor.transpose(2, 0, 1)
    table = lookup_table(recipe).astype(np.float64)
    pixels = np.empty((recipe.size, recipe.size, 3), np.uint8)
    for plane, channel in zip(planes, recipe.channel_order, strict=True):
        midpoints = (table[channel, 1:] + table[channel, :-1]) / 2
        pixels[..., channel] = np.searchsorted(midpoints, plane)
    return pixels
