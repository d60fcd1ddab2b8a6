"""Pillow's 8-bit resize, horizontal pass first, computed only for the pixels that a crop keeps.

The bytes are Pillow's, but stay the same when Pillow changes its pass order, and the kernel runs without the GIL.
Both passes blend whole rows, which the compiler turns into vector code. For the horizontal one, a strip of the image
is transposed first.
"""

import math
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.imaging.jit import compiled
from beam_pipeline.imaging.recipes import KERNEL_FILTERS

Array: TypeAlias = NDArray[Any]

_PRECISION_BITS = 22  # Weights are fixed-point numbers, as in Pillow.
_SUPPORT = (0.5, 1.0, 1.0, 2.0, 3.0)  # Each filter's radius in pixels, in the order of KERNEL_FILTERS.
_BOX, _BILINEAR, _HAMMING, _BICUBIC, _LANCZOS = range(len(KERNEL_FILTERS))
_STRIP_BYTES = 256  # Per column. A transposed strip then stays in the core's own cache.


def resize_window(pixels: Array, size: tuple[int, int], columns: range, rows: range, filter: str) -> Array:
    """The given columns and rows of `pixels` resized to `size`. A pixel is a uint32 (RGBX) or a uint8."""
    across = _cached_taps(pixels.shape[1], size[0], columns.start, len(columns), filter)
    down = _cached_taps(pixels.shape[0], size[1], rows.start, len(rows), filter)
    return _resize(pixels, *across, *down)


def halve(pixels: Array) -> Array:
    """All of `pixels` at half the width and height, rounded down, by Pillow's box filter."""
    height, width = pixels.shape
    # Not cached: these taps are quick to make, and grow with the image.
    across, down = (_taps(side, side // 2, 0, side // 2, _BOX) for side in (width, height))
    return _resize(pixels, *across, *down)


@lru_cache(maxsize=1024)
def _cached_taps(old: int, new: int, start: int, count: int, filter: str) -> tuple[Array, Array, Array]:
    # Pillow skips a pass that keeps the size. A box filter has the same effect, since it then copies each pixel.
    return _taps(old, new, start, count, _BOX if old == new else KERNEL_FILTERS.index(filter))


@compiled
def _sinc(x: float) -> float:
    return 1.0 if x == 0.0 else math.sin(x * math.pi) / (x * math.pi)


@compiled
def _weight(filter: int, x: float) -> float:
    if filter == _BOX:
        return 1.0 if -0.5 < x <= 0.5 else 0.0
    if filter == _LANCZOS:
        return _sinc(x) * _sinc(x / 3) if -3.0 <= x < 3.0 else 0.0
    x = abs(x)
    if filter == _BICUBIC:
        if x < 1.0:
            return (1.5 * x - 2.5) * x * x + 1
        return (((x - 5) * x + 8) * x - 4) * -0.5 if x < 2.0 else 0.0
    if x >= 1.0:
        return 0.0
    if filter == _BILINEAR or x == 0.0:
        return 1.0 - x
    return _sinc(x) * (float(np.float32(0.54)) + float(np.float32(0.46)) * math.cos(x * math.pi))


@compiled
def _taps(old: int, new: int, start: int, count: int, filter: int) -> tuple[Array, Array, Array]:
    """For each of `count` output pixels from `start`: its first input pixel, how many it uses, and their weights."""
    scale = old / new
    stretch = max(scale, 1.0)
    support = _SUPPORT[filter] * stretch
    max_taps = math.ceil(support) * 2 + 1
    firsts, counts = np.empty(count, np.int64), np.empty(count, np.int64)
    weights, exact = np.zeros((count, max_taps + 3), np.int32), np.empty(max_taps)  # Taps are read four at a time.
    for out in range(count):
        centre = (start + out + 0.5) * scale
        first = max(int(centre - support + 0.5), 0)
        taps = min(int(centre + support + 0.5), old) - first
        total = 0.0
        for tap in range(taps):
            exact[tap] = _weight(filter, (tap + first - centre + 0.5) * (1.0 / stretch))
            total += exact[tap]
        for tap in range(taps):
            weight = exact[tap] / total if total != 0.0 else exact[tap]
            weights[out, tap] = int(weight * (1 << _PRECISION_BITS) + (-0.5 if weight < 0 else 0.5))
        firsts[out], counts[out] = first, taps
    return firsts, counts, weights


@compiled
def _blend_rows(source: Array, origin: int, first: Array, count: Array, weights: Array, target: Array) -> None:
    """Each row of `target` becomes a weighted sum of rows of `source`, whose row 0 is row `origin`."""
    width, last = target.shape[1], len(source) - 1
    sums = np.empty(width, np.int32)
    for out in range(len(target)):
        for x in range(width):
            sums[x] = 1 << (_PRECISION_BITS - 1)
        for tap in range(0, count[out], 4):
            row = first[out] - origin + tap
            a, b = source[row], source[min(row + 1, last)]
            c, d = source[min(row + 2, last)], source[min(row + 3, last)]
            wa, wb = weights[out, tap], weights[out, tap + 1]
            wc, wd = weights[out, tap + 2], weights[out, tap + 3]
            for x in range(width):
                sums[x] += np.int32(a[x] * wa + b[x] * wb + c[x] * wc + d[x] * wd)
        line = target[out]
        for x in range(width):
            line[x] = min(max(np.int32(sums[x] >> _PRECISION_BITS), np.int32(0)), np.int32(255))


@compiled
def _transpose(source: Array, top: int, rows: int, left: int, columns: int, target: Array, at: int) -> None:
    """Copies a rectangle of `source`, transposed, to the rows of `target` from `at` on."""
    row = 0
    while row + 4 <= rows:
        a, b = source[top + row, left:], source[top + row + 1, left:]
        c, d = source[top + row + 2, left:], source[top + row + 3, left:]
        y = np.uint64(row)  # Unsigned indices spare the check for negative ones.
        for column in range(columns):
            line = target[np.uint64(at + column)]
            line[y], line[y + np.uint64(1)] = a[column], b[column]
            line[y + np.uint64(2)], line[y + np.uint64(3)] = c[column], d[column]
        row += 4
    for rest in range(row, rows):
        for column in range(columns):
            target[at + column, rest] = source[top + rest, left + column]


@compiled
def _resize(
    pixels: Array, x_first: Array, x_count: Array, x_weights: Array, y_first: Array, y_count: Array, y_weights: Array
) -> Array:
    left, top = x_first[0], y_first[0]
    columns, rows = x_first[-1] + x_count[-1] - left, y_first[-1] + y_count[-1] - top
    width, height = len(x_first), len(y_first)
    strip_rows = _STRIP_BYTES // pixels.itemsize
    strip = np.zeros((columns, strip_rows), pixels.dtype)
    narrowed_strip = np.empty((width, strip_rows), pixels.dtype)
    narrowed = np.empty((rows, width), pixels.dtype)
    for row in range(0, rows, strip_rows):
        taken = min(strip_rows, rows - row)
        _transpose(pixels, top + row, taken, left, columns, strip, 0)
        _blend_rows(strip.view(np.uint8), left, x_first, x_count, x_weights, narrowed_strip.view(np.uint8))
        _transpose(narrowed_strip, 0, width, 0, taken, narrowed, row)
    result = np.empty((height, width), pixels.dtype)
    _blend_rows(narrowed.view(np.uint8), top, y_first, y_count, y_weights, result.view(np.uint8))
    return result
