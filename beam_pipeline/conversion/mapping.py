"""--map and --min-size: calls the user's function for one image, and checks what it returns."""

import copy
import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline.base.wording import listed, shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.cells import MAX_EXACT_FLOAT, plain_item
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import LABELS, Column
from beam_pipeline.errors import DataError
from beam_pipeline.imaging.decode import Decoded, array_of
from beam_pipeline.user_code import step
from beam_pipeline.user_code.failures import blaming

_TYPE_NAMES = {int: "int", float: "float", str: "text"}
_OWN_KEYS = ("name", "image", "label")

# A user's function need not be safe for threads.
_one_at_a_time = threading.Lock()


class Dropped(Exception):
    """The image is to be left out. The message says why."""


class Facts(NamedTuple):
    """What the plan knows of an image, which the function gets beside the pixels."""

    name: str
    label: int
    columns: Mapping[str, Any]

    @staticmethod
    def of(name: str, label: int = NO_LABEL, columns_as_json: str = "") -> "Facts":
        return Facts(name, label, json.loads(columns_as_json) if columns_as_json else {})


def apply(settings: Settings, facts: Facts, decoded: Decoded) -> tuple[Decoded, Mapping[str, Any]]:
    """Returns the image and its columns after --min-size and --map. The image is `decoded` itself if it is unchanged.

    Raises Dropped, or DataError if the function fails or returns what cannot be stored.
    """
    if settings.min_size and min(decoded.width, decoded.height) < settings.min_size:
        raise Dropped(f"it is {decoded.width} × {decoded.height}, under --min-size {settings.min_size}")
    if not settings.map:
        return decoded, facts.columns
    is_rgbx = decoded.pixels is not None and decoded.pixels.dtype == np.uint32
    image = decoded.to_pillow() if is_rgbx else decoded.to_pillow().convert("RGB")  # A copy, either way.
    before = decoded.pixels if is_rgbx else array_of(image)
    example = {"name": facts.name, "image": image, "label": facts.label, **copy.deepcopy(facts.columns)}
    with _one_at_a_time, blaming(f"--map {settings.map.name} failed on {facts.name}. Finished work is kept."):
        result = step.load(settings.map)(example)
    if result is None:
        raise Dropped("--map returned None")
    _check_result(settings, facts, result, image)
    after = result.get("image", image)
    columns = {key: _plain(facts.name, key, value) for key, value in result.items() if key not in _OWN_KEYS}
    pixels = array_of(after if after.mode == "RGB" else after.convert("RGB"))
    if _have_same_colours(pixels, before):
        return decoded, columns
    return Decoded(decoded.format, after.width, after.height, 0, pixels, orientation=decoded.orientation), columns


def as_stored(name: str, values: Mapping[str, Any], columns: Sequence[Column]) -> dict[str, Any]:
    """An example's values in the order and the types of the split's columns. Raises DataError if they do not fit."""
    if odd := sorted(values.keys() ^ {column.name for column in columns}):
        raise DataError(
            f"--map gives {listed(odd)} for some images and not for others, such as {name}. Return the same keys "
            "for all, with None for a value that is missing."
        )
    return {column.name: _as_type(name, values[column.name], column) for column in columns}


def _have_same_colours(one: NDArray[np.uint32], other: Any) -> bool:
    """Compares RGBX pixels, whose fourth byte may be anything."""
    return one.shape == other.shape and not np.bitwise_or.reduce(one ^ other, axis=None) & 0xFFFFFF


def _check_result(settings: Settings, facts: Facts, result: Any, given: Image.Image) -> None:
    def refuse(what: str, advice: str) -> DataError:
        return DataError(f"--map {what} for {facts.name}. {advice}")

    if not isinstance(result, Mapping):
        raise refuse(f"returned a {type(result).__name__}", "Return the example's dict, or None to drop it.")
    fixed = {"name": facts.name, "label": facts.label}
    if settings.multi_label:
        fixed[LABELS.name] = facts.columns[LABELS.name]
    for key, value in fixed.items():
        if _plain(facts.name, key, result.get(key, value)) != value:
            raise refuse(
                f"changed `{key}` from {value!r} to {shorten(repr(result[key]))}",
                "Names and labels come from the source. Return yours under a new key.",
            )
    if lost := [key for key in facts.columns if key not in result]:
        raise refuse(f"returned no {listed(lost)}", "Return `example | {...}`, or leave that out of --keep-columns.")
    image = result.get("image", given)
    if not isinstance(image, Image.Image):
        raise refuse(f"gave a {type(image).__name__} as `image`", "Return a Pillow image, as Image.fromarray makes.")
    if image.mode not in ("RGB", "L") or not all(image.size):
        raise refuse(f"gave an image of {image.width} × {image.height} in the mode {image.mode}", "Return one in RGB.")


def _plain(name: str, key: Any, value: Any, *, may_be_list: bool = True) -> Any:
    """One of the function's values as a `plain_item`, or a list of those. Raises DataError for any other."""
    if not (isinstance(key, str) and key.isprintable() and key):
        raise DataError(f"--map returned the key {shorten(repr(key))} for {name}. A column's name must be text.")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple) and may_be_list:
        return [_plain(name, key, item, may_be_list=False) for item in value]
    try:
        return plain_item(value)
    except ValueError as error:
        raise DataError(
            f"--map gave {shorten(repr(value), 60)} ({type(value).__name__}) as `{key}` for {name}. A column holds "
            "64-bit integers, finite floats or text, or a flat list of those. Arrays are for --compute."
        ) from error


def _as_type(name: str, value: Any, column: Column) -> Any:
    def converted(item: Any) -> Any:
        if item is None and column.type != "int":
            return "" if column.type == "text" else None
        if type(item) is int and column.type == "float":
            if abs(item) > MAX_EXACT_FLOAT:
                raise DataError(
                    f"--map gave {item} as `{column.name}` for {name}, and other images have None or a fraction there. "
                    "A column of floats would round it. Return text, or an int for all."
                )
            return float(item)
        if _TYPE_NAMES.get(type(item)) != column.type:
            raise wrong()
        return item

    def wrong() -> DataError:
        return DataError(
            f"--map gave {shorten(repr(value), 60)} as `{column.name}` for {name}, and other images have "
            f"{'a list of ' if column.is_list else ''}{column.type} there. Return one type for all, as float(x) does. "
            'None counts as a float, so return "" for a missing text.'
        )

    if not column.is_list:
        return converted(value)
    if not isinstance(value, list | None):
        raise wrong()
    return list(map(converted, value or ()))
