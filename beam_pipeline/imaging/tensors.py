"""Turning a crop's pixels into the tensor that the binary stores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.jit import compiled
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.imaging.values import PixelTotals, lookup_table


def write_tensor(recipe: Recipe, crop: NDArray[np.uint32], target: NDArray[np.uint8]) -> PixelTotals:
    """Writes the tensor of an RGBX crop into `target`, one image's bytes. Returns the totals of its pixels."""
    table = lookup_table(recipe)
    bits = np.dtype(f"u{table.itemsize}")  # Values are only copied, and Numba has no float16.
    totals = _look_up(
        crop.reshape(-1), table.view(bits), recipe.channel_order, recipe.channels == "first", target.view(bits)
    )
    sums, minima, maxima = totals.tolist()
    return PixelTotals(crop.size, tuple(sums), tuple(minima), tuple(maxima))


@compiled
def _look_up(
    pixels: NDArray[Any], table: NDArray[Any], order: tuple[int, int, int], planar: bool, target: NDArray[Any]
) -> NDArray[Any]:
    """Writes each pixel's values from `table` to `target`. Returns rows of sums, minima and maxima by channel."""
    count = len(pixels)
    totals = np.empty((3, 3), np.int64)
    plane = np.empty(count, np.uint8)
    for place in range(3):
        channel = order[place]
        shift, values = np.uint32(8 * channel), table[channel]
        total, minimum, maximum = np.uint32(0), np.uint8(255), np.uint8(0)  # 4096² × 255 fits in 32 bits.
        for at in range(count):
            value = np.uint8(pixels[at] >> shift)
            plane[at] = value
            total, minimum, maximum = np.uint32(total + value), min(minimum, value), max(maximum, value)
        totals[0, channel], totals[1, channel], totals[2, channel] = total, minimum, maximum
        if planar:
            line = target[place * count :]
            for at in range(count):
                line[at] = values[plane[at]]
        else:
            line = target[place:]
            for at in range(count):
                line[3 * at] = values[plane[at]]
    return totals
