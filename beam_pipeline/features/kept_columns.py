"""--keep-columns: further columns of the lists, or fields of the records, with one type for each."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from beam_pipeline.base.texts import Numbers
from beam_pipeline.base.wording import choices, shorten
from beam_pipeline.dataset.cells import MAX_EXACT_FLOAT
from beam_pipeline.dataset.manifest import Column
from beam_pipeline.errors import DataError
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.tables import columns

# With a leading zero or a plus, it is an id or a phone number, which stays text.
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_FRACTION = re.compile(r"-?(?:(?:0|[1-9]\d*)?\.\d+(?:e[+-]?\d+)?|[1-9]e[+-]\d+)", re.ASCII | re.IGNORECASE)
_THOUSANDS_POINT = re.compile(r"-?[1-9]\d{0,2}\.\d{3}", re.ASCII)
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d+", re.ASCII)
# How spreadsheets, pandas and R write a missing number. JSON has no infinity either.
_MISSING = re.compile(r"|nan|na|#?n/a|null|none|-?inf", re.IGNORECASE)
_TYPE_WORDS = {"int": "whole numbers", "float": "fractions", "text": "text"}


@dataclass(frozen=True)
class Kept:
    """The kept columns of a split's examples."""

    columns: tuple[Column, ...]
    # For each column, a value for each example.
    values: Sequence[Sequence[Any]]

    def notes(self) -> list[str]:
        """For the summary: each column's type, since a single odd cell decides it."""
        described = [_described(*pair) for pair in zip(self.columns, self.values, strict=True)]
        return [f"Kept columns: {'; '.join(described)}."] if described else []

    def to_json(self, position: int) -> str:
        """One example's values, by their columns' names."""
        pairs = zip(self.columns, self.values, strict=True)
        return json.dumps({column.name: values[position] for column, values in pairs}) if self.columns else ""


def keep(images: Images, lists: Sequence[ImageList], members: Numbers) -> Kept:
    """Returns the --keep-columns values of `members`. Raises `DataError` if no list or record has a column.

    A column's type follows from all of its values, also those of images that the split does not take.
    """
    kept, values = [], []
    for feature, name in images.settings.kept_columns.items():
        by_member = values_of(name, "--keep-columns", images, lists)
        own = list(map(by_member.get, members.tolist()))
        column = _column(feature, [*by_member.values(), *own])
        kept.append(column)
        values.append([_as_type(value, column) for value in own])
    return Kept(tuple(kept), values)


def values_of(name: str, flag: str, images: Images, lists: Sequence[ImageList]) -> dict[int, Any]:
    """Each member's value in the column or field `name`. Raises `DataError`, which names `flag`, if there is none."""
    if by_member := _from_lists(name, lists):
        return by_member
    rows = ((at, json.loads(cell)) for at, cell in enumerate(images.catalogue.table["columns"].to_pylist()) if cell)
    if by_member := {at: row[name] for at, row in rows if name in row}:
        return by_member
    raise _no_such_column(name, flag, images, lists)


def _described(column: Column, values: Sequence[Any]) -> str:
    words = f"{column.name} as {'lists of ' if column.is_list else ''}{_TYPE_WORDS[column.type]}"
    if column.type == "text" and not column.is_list:
        cells = [cell for cell in dict.fromkeys(values) if not _MISSING.fullmatch(cell)]
        others = [cell for cell in cells if _number(cell) is None]
        if 0 < len(others) < len(cells):
            return f"{words}, since {shorten(others[0], 40)!r} is no plain number"
    return words


def _from_lists(name: str, lists: Sequence[ImageList]) -> dict[int, Any]:
    """Each member's cell in the first list that has the column and names that member. Numbers become numbers."""
    cells: dict[int, str] = {}
    for listed in reversed(lists):
        with suppress(columns.NoSuchColumn):
            column = listed.table.columns[columns.named(listed.table, name, "--keep-columns")]
            # With a row for each label, an image's rows must agree on the cell.
            if listed.fault and (listed.fault_for_labels or not _has_one_cell_per_image(listed, column)):
                raise listed.fault
            cells |= {member: cell for member, cell in zip(listed.members.tolist(), column, strict=True) if member >= 0}
    numbers = {cell: _number(cell) for cell in set(cells.values()) if not _MISSING.fullmatch(cell)}
    if not numbers or None in numbers.values() or _may_have_thousands_points(numbers, lists):
        return cells
    return {member: numbers.get(cell) for member, cell in cells.items()}


def _has_one_cell_per_image(listed: ImageList, column: Sequence[str]) -> bool:
    pairs = {(member, cell) for member, cell in zip(listed.members.tolist(), column, strict=True) if member >= 0}
    return len(pairs) == len(dict(pairs))


def _may_have_thousands_points(numbers: Iterable[str], lists: Sequence[ImageList]) -> bool:
    """Whether `1.200` may mean 1200: every point has three digits after it, and another column has decimal commas."""
    with_points = [cell for cell in numbers if "." in cell]
    if not with_points or not all(map(_THOUSANDS_POINT.fullmatch, with_points)):
        return False
    cells = (cell for listed in lists for column in listed.table.columns for cell in column)
    return any(map(_DECIMAL_COMMA.fullmatch, cells))


def _number(cell: str) -> float | None:
    if _INTEGER.fullmatch(cell):
        return int(cell)
    return float(cell) if _FRACTION.fullmatch(cell) and math.isfinite(float(cell)) else None


def _column(name: str, values: Sequence[Any]) -> Column:
    is_list = any(isinstance(value, list) for value in values)
    return Column(name, _type_of([x for value in values for x in _items(value)] if is_list else values), is_list)


def _type_of(items: Sequence[Any]) -> Literal["int", "float", "text"]:
    """Whole numbers with gaps become floats, since a TFRecord has no null but NaN; or text, if they are too large."""
    types = set(map(type, items))
    if types == {int}:
        return "int"
    is_too_large = float not in types and any(type(item) is int and abs(item) > MAX_EXACT_FLOAT for item in items)
    return "text" if str in types or is_too_large or types <= {type(None)} else "float"


def _items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _as_type(value: Any, column: Column) -> Any:
    def converted(item: Any) -> Any:
        if column.type == "text":
            return "" if item is None else str(item)
        return float(item) if column.type == "float" and item is not None else item

    return list(map(converted, _items(value))) if column.is_list else converted(value)


def _no_such_column(name: str, flag: str, images: Images, lists: Sequence[ImageList]) -> DataError:
    there: dict[str, Iterable[object]] = {
        listed.table.file: listed.table.header or range(1, len(listed.table.columns) + 1) for listed in lists
    }
    if schema := images.catalogue.record_schema:
        there[schema.files[0]] = schema.other_fields
    has_comma = any("," in str(column) for columns in there.values() for column in columns)
    by_number = " A comma separates columns, so give one with a comma by its number, as in NEW=3." if has_comma else ""
    found = [f"{file} has {shown}." for file in there if (shown := choices(map(str, filter(None, there[file]))))]
    advice = " ".join(found[:3]) or "Pass the list that has it as --label-file, or leave the option out."
    return DataError(f"{flag} names {name!r}, which is in no list or record. {advice}{by_number}")
