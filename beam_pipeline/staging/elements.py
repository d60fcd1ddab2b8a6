"""Checking one element of a user's PCollection, and turning its values into plain Python ones."""

import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_pipeline.base.wording import examples, shorten
from beam_pipeline.dataset.cells import plain_item
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names, records

_OWN_KEYS = ("name", "image", "label")
_MAX_NAME_CHARACTERS = 4000
_MAX_LABEL = 2**31 - 2


@dataclass(frozen=True)
class Element:
    """One checked element."""

    # As the dataset will have it: without `./` or a slash at the start, and with an image's extension.
    name: str
    image: bytes
    # A class's index or name, or `NO_LABEL`.
    label: int | str
    # Each value is an int, a float, a str, None, or a list of those.
    columns: dict[str, Any]


def checked(given: Any, reserved: Collection[str]) -> Element:
    """The element that `given` stands for. Raises DataError, with its name, if it cannot be stored as it is.

    `reserved` has the names that the output formats need for themselves, and that no column may have.
    """
    if not isinstance(given, Mapping):
        raise DataError(f"WriteExamples takes dicts with `name` and `image`, and got {_shown(given)}.")
    name = given.get("name")
    if not isinstance(name, str) or not names.clean(name):
        raise DataError(
            f"An element with the keys {examples(given, 10)} has {_shown(name)} as its `name`. Give each element a "
            "name of its own, as text."
        )
    try:
        image = _image(given.get("image"))
        columns = {_key(key, reserved): _cell(key, value) for key, value in given.items() if key not in _OWN_KEYS}
        return Element(_stored_name(name, image), image, _label(given.get("label")), columns)
    except ValueError as error:
        raise DataError(f"The element {shorten(name)}: {error}.") from error


def _image(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray | memoryview):
        raise ValueError(f"its `image` is {_shown(value)}. Give the bytes of an image file, such as a JPEG or a PNG")
    return bytes(value)


def _stored_name(given: str, image: bytes) -> str:
    name = records.entry_name("", 0, _text(given, "its name"), image)
    if len(given) > _MAX_NAME_CHARACTERS:
        raise ValueError(f"its name has more than {_MAX_NAME_CHARACTERS:,} characters. Rename it")
    if names.is_hidden(name) or names.is_junk(name):
        raise ValueError("a build takes no image in a hidden folder, or named like a file that macOS adds. Rename it")
    return name


def _label(value: Any) -> int | str:
    label = value.item() if isinstance(value, np.generic) else value
    if label is None:
        return NO_LABEL
    if isinstance(label, str):
        return label
    if isinstance(label, int) and NO_LABEL <= label <= _MAX_LABEL:
        return int(label)
    raise ValueError(
        f"its `label` is {_shown(value)}. Give a class's index from 0 as an int, its name, or -1 for none. "
        "Several labels go under `labels`"
    )


def _key(key: Any, reserved: Collection[str]) -> str:
    if not (isinstance(key, str) and key and key.isprintable() and key == key.strip() and not {*key} & {",", "="}):
        raise ValueError(f"the key {key!r} cannot name a column. Use text without `,`, `=` or spaces at its ends")
    if key in reserved:
        raise ValueError(f"a format in `write` has a feature {key} of its own. Give that key another name")
    return key


def _cell(key: str, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        if value.ndim > 1:
            raise ValueError(
                f"`{key}` is an array of the shape {value.shape}, and a column holds flat lists. Flatten it with "
                ".ravel(), or remove the key"
            )
        value = _items_of(key, value)
    return [_item(key, item) for item in value] if isinstance(value, list | tuple) else _item(key, value)


def _items_of(key: str, array: Any) -> Any:
    """A NumPy array or number as Python's own values. NumPy would turn dates into integers."""
    if array.dtype.kind in "mM":
        raise ValueError(f"`{key}` has the type {array.dtype}. Give a number or a text")
    return array.tolist()


def _item(key: str, value: Any) -> float | str | None:
    item = _items_of(key, value) if isinstance(value, np.generic) else value
    if isinstance(item, str):
        return _text(item, f"`{key}`")
    try:
        return plain_item(item)
    except ValueError as error:
        raise ValueError(
            f"`{key}` has {_shown(value)}. A column holds 64-bit integers, finite floats, text, or flat lists of "
            "those. Convert it, or remove the key"
        ) from error


def _text(text: str, what: str) -> str:
    try:
        text.encode()
    except UnicodeError as error:
        raise ValueError(f"{what} has a character that UTF-8 cannot store. Replace it") from error
    return text


def _shown(value: Any) -> str:
    return "None" if value is None else f"{reprlib.repr(value)} ({type(value).__name__})"
