"""Bounding boxes: from the coordinates that a file states to fractions of the stored image."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from beam_pipeline.imaging import orientation


class Box(NamedTuple):
    """A box in fractions of the image's width and height, from 0 to 1. Each is a float32, as the outputs store it."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float


class StatedBoxes(NamedTuple):
    """One image's boxes as a file states them, each as xmin, ymin, xmax and ymax."""

    corners: Sequence[Sequence[float]]
    # The width and height that they refer to. None means the image's own size, which is known after decoding.
    size: Sequence[float] | None

    def drawn_on(self, stored_size: Sequence[int], exif_orientation: int) -> Literal["stored", "upright"] | None:
        """Whether the boxes refer to a photo as it is stored, or turned upright. None if their `size` does not show it.

        It shows after a quarter turn, which swaps width and height. Boxes in fractions come from records, whose
        readers never turn an image.
        """
        if self.size and tuple(self.size) == (1, 1):
            return "stored"
        if not self.size or not orientation.swaps_sides(exif_orientation):
            return None
        agreement = (self.size[0] - self.size[1]) * (stored_size[0] - stored_size[1])
        return None if not agreement else "stored" if agreement > 0 else "upright"

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "StatedBoxes":
        return cls(*json.loads(text))


def normalised(stated: Iterable[Sequence[float]], width: float, height: float) -> list[Box]:
    """Boxes from their corners `x, y, x, y` in a picture of this size: ordered, and then clamped to the picture.

    A box that has no area after that is left out.
    """
    boxes = []
    for x1, y1, x2, y2 in stated:
        xmin, xmax = sorted(_fraction(x / width) for x in (x1, x2))
        ymin, ymax = sorted(_fraction(y / height) for y in (y1, y2))
        if xmin < xmax and ymin < ymax:
            boxes.append(Box(xmin, ymin, xmax, ymax))
    return boxes


def turned(boxes: Iterable[Box], exif_orientation: int) -> list[Box]:
    """Where the boxes lie once an image with this orientation is turned upright."""
    turn = partial(orientation.turn_point, orientation=exif_orientation)
    return normalised(((*turn(box.xmin, box.ymin), *turn(box.xmax, box.ymax)) for box in boxes), 1, 1)


def _fraction(value: float) -> float:
    return float(np.float32(min(1.0, max(0.0, value))))
