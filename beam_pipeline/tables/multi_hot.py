"""For --multi-label: turns labels that lie in several columns into one column of lists.

Multi-hot columns have a class each, with 1 where the image has it, and 0 or -1 where not, as CelebA's attributes do.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Texts
from beam_pipeline.base.wording import option, shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.tables import columns, json_rows, tags, text
from beam_pipeline.tables.table import MAX_COLUMNS, Table

_FRACTION = re.compile(r"-?0?\.\d+|\d(\.\d+)?e-\d+", re.ASCII | re.IGNORECASE)
# Yes, no and unknown.
_MAX_ANSWERS = 3
_NUMBERING = "0123456789_ "


def class_columns(table: Table, name: int | None, taken: Collection[int] = ()) -> list[int]:
    """The multi-hot columns, apart from those that are `taken` for other uses. Empty unless there are two or more."""
    data = [at for at in columns.beside_names(table, name) if at not in taken]
    if table.label is not None or any(columns.has_label_header(table, at) and not _has_marks(table, at) for at in data):
        return []
    found = [at for at in data if columns.header(table, at) and _has_marks(table, at)]
    of_splits = [at for at in found if split_names.is_header(table.header[at])]
    if len(of_splits) != 1 or not split_names.is_split(table.header[of_splits[0]]):  # A class may be called `train`.
        found = [at for at in found if at not in of_splits]
    return found if len(found) > 1 else []


def as_one_column(table: Table, name: int, taken: Collection[int]) -> Table:
    """The table with its multi-hot columns, if it has any, as one. Classes are numbered in the order of the columns.

    `taken` has the columns that options name. Raises `DataError` if a further column may be a class too, or if a cell
    is neither yes nor no.
    """
    if not (flags := class_columns(table, name, taken)):
        return table
    empty = [at for at, cells in enumerate(table.columns) if columns.header(table, at) and not any(cells)]
    others = [at for at in (*columns.beside_names(table, name), *empty) if at not in (*flags, *taken)]
    _check_headers(table, flags, others)
    mark_of = {cell: tags.mark(cell) for at in flags for cell in set(table.columns[at])}
    _check_marks(table, flags, mark_of)
    rows = zip(*(table.columns[at] for at in flags), strict=True)
    cells = [tags.as_cell(index for index, cell in enumerate(row) if mark_of[cell] == 1) for row in rows]
    header = [f"multi-hot, to column {flags[-1] + 1}" if at == flags[0] else x for at, x in enumerate(table.header)]
    classes = {str(index): Class(name=table.header[at]) for index, at in enumerate(flags)}
    return replace(_merged(table, flags, cells), header=tuple(header), label=flags[0], classes=classes)


def with_rest_of_row(table: Table, at: Sequence[int]) -> Table:
    """The table with the columns `at` as one, for a list such as `a.jpg 3 7`, whose rows differ in length."""
    rows = zip(*(table.columns[column] for column in at), strict=True)
    return _merged(table, at, [tags.as_cell(filter(None, row)) for row in rows])


def check_rows_fit_header(table: Table, name: int) -> None:
    """Refuses cells past the end of the header, as in `a.jpg,cat,dog` below `image,labels`. They would be lost."""
    titled = [at for at, title in enumerate(table.header) if title]
    for cells in table.columns[titled[-1] + 1 :] if titled and titled[-1] > name else ():
        if (row := next((row for row, cell in enumerate(cells) if cell), None)) is not None:
            raise DataError(
                f"{table.where(row)}: {shorten(cells[row], 40)!r} stands under no header. Put quotes around the row's "
                "labels, or | between them."
            )


def doubt_about_rows(table: Table, name: int | None, taken: Collection[int]) -> DataError | None:
    """The error for a list with a row per label in which a column may say that a label is absent, as Open Images' do.

    That is a column of fractions, such as a confidence, or one whose two or three values tell an image's rows apart,
    such as `yes` and `no`. `taken` has the columns of labels and of splits.
    """
    images = table.columns[name] if name is not None else range(len(table))
    for at in sorted(set(columns.beside_names(table, name)).difference(taken)):
        cells, values = table.columns[at], set(table.columns[at])
        is_score = all(not cell or tags.mark(cell) in (-1, 0, 1) or _FRACTION.fullmatch(cell) for cell in values)
        tells_rows_apart = len(values) <= _MAX_ANSWERS and len(set(zip(images, cells, strict=True))) > len(set(images))
        if len(values) > 1 and (is_score or tells_rows_apart):
            row = next(row for row, cell in enumerate(cells) if cell == min(filter(None, values)))
            return DataError(
                f"{table.where(row)}: {shorten(cells[row], 40)!r} in {columns.describe(table, at)} may mean that the "
                "image lacks this row's label. Remove the rows of such labels, if any, and then the column."
            )
    return None


def doubt_about_columns(table: Table, name: int | None, label: int, taken: Collection[int]) -> DataError | None:
    """The error for a list in which a column beside `label` holds further labels, as `label2` may.

    Such a column has the same header but for a number, or a class name that `label` has too.
    """
    classes = {cell for cell in set(table.columns[label]) if cell and text.integer(cell) is None}
    stem = columns.header(table, label).rstrip(_NUMBERING)
    for at in sorted(set(columns.beside_names(table, name)).difference(taken, [label])):
        if (stem and columns.header(table, at).rstrip(_NUMBERING) == stem) or classes.intersection(table.columns[at]):
            return DataError(
                f"{table.file}: {columns.describe(table, at)} may hold further labels. Put an image's labels into one "
                f"cell, with | between them, or pass {option('--label-column', columns.name_for_option(table, label))}."
            )
    return None


def _has_marks(table: Table, at: int) -> bool:
    return all(not cell or tags.mark(cell) in (-1, 0, 1) for cell in set(table.columns[at]))


def _merged(table: Table, at: Sequence[int], cells: list[str]) -> Table:
    """The table with `cells` in the first of the columns `at`, and the others of them blank."""
    blank = [""] * len(table)
    kept = [cells if x == at[0] else blank if x in at else column for x, column in enumerate(table.columns)]
    return replace(table, columns=list(map(Texts.of, kept)))


def _check_headers(table: Table, flags: Sequence[int], others: Sequence[int]) -> None:
    headers = [table.header[at] for at in flags]
    if len(table.columns) == (MAX_COLUMNS if table.unit == "line" else json_rows.MAX_COLUMNS):
        raise DataError(f"{table.file} has too many columns to read them all. Write a row for each label instead.")
    if twice := next((title for title in headers if headers.count(title) > 1), None):
        raise DataError(f"{table.file}: two columns are called {shorten(twice, 40)!r}. Rename one.")
    for at in flags:
        if columns.says_label(table.header[at]):
            raise DataError(
                f"{table.file}: {columns.describe(table, at)} may hold the labels, or be one class of several. Pass "
                f"{option('--label-column', columns.name_for_option(table, at))}, or rename it."
            )
    for at in others:
        if not split_names.is_header(columns.header(table, at)):
            row = next((row for row, x in enumerate(table.columns[at]) if tags.mark(x) not in (-1, 0, 1)), 0)
            column = columns.name_for_option(table, at)
            raise DataError(
                f"{table.where(row)}: {columns.describe(table, at)} has {shorten(table.columns[at][row], 40)!r}, "
                "beside columns that each mark a class. If it is a class too, correct that. If it holds the labels, "
                f"pass {option('--label-column', column)}. Else remove it, or name it in --keep-columns."
            )


def _check_marks(table: Table, flags: Sequence[int], mark_of: Mapping[str, int | None]) -> None:
    """Refuses an empty cell, and -1 in a table that has 0 too. CheXpert means "unknown" and "uncertain" by those."""
    allowed = (1, 0 if 0 in mark_of.values() else -1)
    if odd := {cell for cell, mark in mark_of.items() if mark not in allowed}:
        row, at = next((row, at) for row in range(len(table)) for at in flags if table.columns[at][row] in odd)
        raise DataError(
            f"{table.where(row)}: {table.columns[at][row]!r} in {columns.describe(table, at)} says neither yes nor no. "
            "Write 1 and 0 in all such columns, or 1 and -1."
        )
