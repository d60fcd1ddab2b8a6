"""Lists that choose images or leave them out: by name, or by the number that a name ends in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.errors import DataError
from beam_pipeline.labels import lists, split_rows
from beam_pipeline.labels.candidate import Absent
from beam_pipeline.labels.images import Images
from beam_pipeline.selection import exclusions
from beam_pipeline.selection.exclusions import Exclusion
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, table, text
from beam_pipeline.tables.files import ListFile

_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,18})\D*$")


@dataclass(frozen=True)
class Selection:
    """The images that a list for --select or --exclude names."""

    numbers: dict[int, None]  # The members' numbers: a set that keeps the list's order.
    missing: list[Absent]  # What names no image of this split.
    # Whether it is a list of `exclusions`, and so may well have no row for this split.
    is_by_split: bool = False
    # The split of each of its rows that `names_unknown_split`.
    unknown_splits: Sequence[str] = ()

    def notes(self, file: ListFile) -> list[str]:
        """Warnings of rows that exclude nothing, since their image or their split may be misspelt."""
        notes = []
        if self.is_by_split and self.missing:
            rows, shown = counted(len(self.missing), "row"), examples(item.name for item in self.missing)
            notes.append(f"Warning: {file.name} has {rows} for this split that no image matches ({shown}).")
        if self.unknown_splits:
            rows, shown = counted(len(self.unknown_splits), "row"), examples(dict.fromkeys(self.unknown_splits))
            notes.append(f"Warning: {file.name} has {rows} for a split that is not in this build ({shown}).")
        return notes


def read(file: ListFile, images: Images, *, excludes: bool) -> Selection:
    """Finds the images that a list for --select or --exclude names. Raises `DataError` if a row may mean several."""
    if excludes and (by_split := exclusions.parse(file, images.settings.limits)) is not None:
        return _of_exclusions(by_split, file, images)
    knows = images.knows
    whole = table.parse(file, images.settings.limits, knows)
    name = columns.name_column(whole, None, knows)
    rows = columns.data_rows(whole, name, knows)
    listed = rows.columns[columns.lone_column(rows) if name is None else name]
    by_number: dict[int | None, list[int]] = {}
    if name is None or all(text.integer(cell) is not None and not knows(cell) for cell in table.spread(listed)):
        for image, path in zip(images.numbers.tolist(), images.names.at(images.numbers), strict=True):
            by_number.setdefault(image_number(path), []).append(image)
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
        number = found[0] if found else lists.find_one(given, rows.where(row), images, file)
        if number is None or not images.included[number]:
            selection.missing.append(Absent(given, rows.where(row)))
        elif number in selection.numbers and not (excludes or images.settings.multi_label):  # A row for each label.
            raise DataError(f"{rows.where(row)}: {images.names[number]} is listed twice. List each image once.")
        else:
            selection.numbers[number] = None
    return selection


def _of_exclusions(rows: Sequence[Exclusion], file: ListFile, images: Images) -> Selection:
    """A name is looked up as it is. Only one that no image has is matched as loosely as in any other list."""
    ours = [row for row in rows if row.holds_for(images.settings)]
    wanted = {row.name for row in ours}
    number_of = {name: at for at, name in enumerate(images.names) if name in wanted and images.is_taken[at]}
    unknown = [row.split for row in rows if row.names_unknown_split(images.settings)]
    selection = Selection({}, [], is_by_split=True, unknown_splits=unknown)
    for row in ours:
        number = number_of[row.name] if row.name in number_of else lists.find_one(row.name, file.name, images, file)
        if number is not None and images.included[number]:
            selection.numbers[number] = None
        elif row.split:
            selection.missing.append(Absent(row.name, file.name))
    return selection


def image_number(name: str) -> int | None:
    """The number that a name ends in: 36 for ILSVRC2012_val_00000036.JPEG, with or without a wnid after it."""
    stem = re.sub(r"_n\d{8}$", "", names.without_image_extension(names.base(name)))
    return int(found[1]) if (found := _LAST_NUMBER.search(stem)) else None
