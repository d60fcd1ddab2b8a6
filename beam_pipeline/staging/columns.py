"""Checking that all elements have the same columns, and that each column has one type that keeps its values."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.cells import MAX_EXACT_FLOAT
from beam_pipeline.errors import DataError
from beam_pipeline.staging.packs import Row

# The kinds of value, as a message words them.
_LIST, _SINGLE, _TEXT, _NONE = "a list", "a single value", "text", "None"
_NUMBER, _FRACTION, _LARGE = "a number", "a fraction", "a large whole number"
# The kinds that cannot share a column, each pair with its way out.
_CONFLICTS = {
    (_LIST, _SINGLE): "Give every element a list, which may be empty",
    (_TEXT, _NUMBER): "Give them one type",
    (_TEXT, _NONE): 'Give "" for a missing text',
    (_LARGE, _NONE): "Give such numbers as text or as floats",
    (_LARGE, _FRACTION): "Give such numbers as text or as floats",
}


@dataclass(frozen=True)
class Columns:
    """The columns that all elements have."""

    names: tuple[str, ...]
    # For each column that has only None or only empty lists: a value of the type that it is to get.
    stand_ins: dict[str, Any]


def checked(rows: Sequence[Row]) -> Columns:
    """The columns of these rows. Raises DataError, with the names of two elements, if those disagree."""
    # For each column and kind of value: the first element that has it.
    seen: dict[str, dict[str, str]] = {key: {} for key in json.loads(rows[0].columns)}
    for row in rows:
        cells = json.loads(row.columns)
        if cells.keys() != seen.keys():
            key = min(cells.keys() ^ seen.keys())
            having, lacking = (row, rows[0]) if key in cells else (rows[0], row)
            raise DataError(
                f"The element {shorten(having.name)} has the key `{key}`, and {shorten(lacking.name)} lacks it. Give "
                'every element the same keys, with None for a missing number, and "" for a missing text.'
            )
        for key, cell in cells.items():
            for kind in _kinds(cell):
                seen[key].setdefault(kind, row.name)
    for key, first_with in seen.items():
        _refuse_conflicts(key, first_with)
    stand_ins = {key: _stand_in(found) for key, found in seen.items() if not found.keys() & {_TEXT, _NUMBER}}
    return Columns(tuple(seen), stand_ins)


def _kinds(cell: Any) -> Iterator[str]:
    yield _LIST if isinstance(cell, list) else _SINGLE
    items = cell if isinstance(cell, list) else [cell]
    types = set(map(type, items))
    for kind in types:
        yield from {str: (_TEXT,), int: (_NUMBER,), float: (_NUMBER, _FRACTION), type(None): (_NONE,)}[kind]
    if int in types and any(type(item) is int and abs(item) > MAX_EXACT_FLOAT for item in items):
        yield _LARGE


def _refuse_conflicts(key: str, first_with: dict[str, str]) -> None:
    for (one, other), way_out in _CONFLICTS.items():
        if one in first_with and other in first_with:
            raise DataError(
                f"The column `{key}` has {one} in the element {shorten(first_with[one])}, and {other} in "
                f"{shorten(first_with[other])}. {way_out}."
            )


def _stand_in(first_with: dict[str, str]) -> Any:
    """None is a missing float. Lists that are all empty are taken for lists of integers."""
    item = 0.0 if _NONE in first_with else 0
    return [item] if _LIST in first_with else item
