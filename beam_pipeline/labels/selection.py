"""Lists that choose images or leave them out: by name, or by the number that a name ends in."""

import re
from dataclasses import dataclass

from beam_pipeline.base.wording import examples
from beam_pipeline.errors import DataError
from beam_pipeline.labels import columns, lists, split_rows, table, text
from beam_pipeline.labels.files import ListFile
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Absent
from beam_pipeline.labels.table import Table
from beam_pipeline.sources import names

_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,18})\D*$")
_MAX_TITLE_ROWS = 5
# The header of the list that `audit --write-exclude` writes. Each of its rows holds for one split only.
BY_SPLIT_HEADER = ("name", "exclude_from")


@dataclass(frozen=True)
class Selection:
    """The images that a list for --select or --exclude names."""

    numbers: dict[int, None]  # The members' numbers: a set that keeps the list's order.
    missing: list[Absent]  # What names no image of this split.
    # Whether the list has `BY_SPLIT_HEADER`, and so may well have no row for this split.
    is_by_split: bool = False


def read(file: ListFile, images: Images, *, repeats_allowed: bool) -> Selection:
    """Finds the images that a list names. Raises `DataError` if a row may mean several."""
    knows = images.knows
    whole = table.parse(file, images.settings.limits, knows)
    if repeats_allowed and (by_split := _read_by_split(whole, images)):
        return by_split
    name = columns.name_column(whole, None, knows)
    rows = columns.data_rows(whole, name, knows)
    listed = rows.columns[columns.lone_column(rows) if name is None else name]
    by_number: dict[int | None, list[int]] = {}
    if name is None or all(text.integer(cell) is not None and not knows(cell) for cell in table.spread(listed)):
        for image in images.numbers:
            by_number.setdefault(image_number(images.names[image]), []).append(image)
        by_number.pop(None, None)
    selection = Selection({}, [])
    for row in split_rows.rows_of_split(rows, name, images.settings.split_in_source):
        given = listed[row]
        found = by_number.get(text.integer(given), [])
        if len(found) > 1:
            meanings = examples(images.names[image] for image in found)
            raise DataError(
                f"{rows.where(row)}: the number {given} may mean any of {meanings}. List names, or narrow --include."
            )
        number = found[0] if found else lists.find_one(given, rows.where(row), images, file)[0]
        if number is None or not images.included[number]:
            selection.missing.append(Absent(given, rows.where(row)))
        elif number in selection.numbers and not repeats_allowed:
            raise DataError(f"{rows.where(row)}: {images.names[number]} is listed twice. List each image once.")
        else:
            selection.numbers[number] = None
    return selection


def _read_by_split(whole: Table, images: Images) -> Selection | None:
    """None for any other list. Its names are whole, so none is taken for the end of another."""
    headers = (tuple(cell.casefold() for cell in whole.row(row)[:2]) for row in range(min(len(whole), _MAX_TITLE_ROWS)))
    start = next((row + 1 for row, cells in enumerate(headers) if cells == BY_SPLIT_HEADER), None)
    if start is None:
        return None
    rows = zip(whole.columns[0][start:], whole.columns[1][start:], strict=True)
    listed = {name for name, split in rows if split.casefold() == images.settings.split_in_source.casefold()}
    return Selection({number: None for number in images.numbers if images.names[number].strip() in listed}, [], True)


def image_number(name: str) -> int | None:
    """The number that a name ends in: 36 for ILSVRC2012_val_00000036.JPEG, with or without a wnid after it."""
    stem = re.sub(r"_n\d{8}$", "", names.without_image_extension(names.base(name)))
    return int(found[1]) if (found := _LAST_NUMBER.search(stem)) else None
