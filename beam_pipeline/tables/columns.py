"""Finds out which column of a list holds the names, and in which row the data starts."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import choices, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names
from beam_pipeline.tables import tags, text
from beam_pipeline.tables.table import Table, spread

_MAX_TITLE_ROWS = 20
_NAME_HEADER = re.compile(r"image|img|file|name|path|photo|pic|id$")
# A label header is one of these, in any case and perhaps in the plural, with or without one of the endings.
LABEL_WORDS = (
    "label",
    "class",
    "cls",
    "category",
    "target",
    "ground_truth",
    "gt",
    "synset",
    "wnid",
    "PredictionString",
)
LABEL_ENDINGS = ("id", "idx", "index", "name", "text")
_LABEL_HEADER = re.compile(f"({'|'.join(LABEL_WORDS).replace('_', '').lower()})(e?s)?({'|'.join(LABEL_ENDINGS)})?")


class NoSuchColumn(DataError):
    """A list lacks the column that an option names."""


def name_column(table: Table, given: str | None, knows: Callable[[str], bool]) -> int | None:
    """The column that matches the images, or None for a list of labels alone. Raises `DataError` if two do.

    `given` is the value of --name-column. `knows` tells whether a text is the name of an image in the source.
    """
    if given:
        return named(table, given, "--name-column")
    first_row = 1 if len(table) > 1 else 0  # A column may have a header and nothing below it.
    filled = [at for at, column in enumerate(table.columns) if any(column[first_row:])]
    samples = {at: spread(table.columns[at]) for at in filled}
    if not any(any(map(names.is_image, samples[at])) for at in filled) and _is_lone_label(table.row(len(table) - 1)):
        return None
    scores = {at: _score_as_names(table, at, samples[at], knows) for at in filled}
    best = [at for at, score in scores.items() if score == max(scores.values())]
    if scores[best[0]].matches and any(table.columns[at][1:] != table.columns[best[0]][1:] for at in best[1:]):
        raise DataError(
            f"{table.file}: columns {best[0] + 1} and {best[-1] + 1} both name images. Choose one with --name-column."
        )
    return best[0]


def data_rows(table: Table, name: int | None, knows: Callable[[str], bool]) -> Table:
    """Returns the table below its title and header rows. `name` is the result of `name_column`."""
    if table.unit != "line":
        return table
    with_extensions = name is not None and names.is_image(table.columns[name][-1])

    def is_data(row: int) -> bool:
        cells = table.row(row)
        if name is None:
            return _is_lone_label(cells)
        if with_extensions and not row and cells[name] == str(len(table) - 2) and _is_lone_label(cells):
            return False  # CelebA's count of rows, which is also the name of its last image.
        if any(map(names.is_image, cells)) or knows(cells[name]):
            return True
        return not with_extensions and any(map(text.is_label_like, cells))

    first_rows = range(min(len(table), _MAX_TITLE_ROWS))
    return _with_header_aligned(table.below(next(filter(is_data, first_rows), 0)), name)


def _with_header_aligned(rows: Table, name: int | None) -> Table:
    """Shifts a header that is one cell short: R and CelebA give the first column, of names, no header."""
    cells = rows.header
    is_one_short = len(cells) > 1 and all(cells[:-1]) and not cells[-1] and all(rows.columns[-1])
    if name == 0 and is_one_short and not _NAME_HEADER.search(plain(cells[0])):
        return replace(rows, header=("", *cells[:-1]))
    return rows


def beside_names(table: Table, name: int | None) -> list[int]:
    """The columns with data about each image: all but the names, empty ones and pandas' row numbers."""
    return [at for at, column in enumerate(table.columns) if at != name and any(column) and not _is_index(table, at)]


def lone_column(table: Table) -> int:
    """The column of a list without names that has the labels or the image numbers."""
    return next(at for at, cell in enumerate(table.row(len(table) - 1)) if cell)


def says_label(title: str) -> bool:
    """Whether a header is a label header. That of a nested JSON field is its path: `annotation.label`."""
    return bool(_LABEL_HEADER.fullmatch(plain(title).rpartition(".")[2]))


def has_label_header(table: Table, column: int) -> bool:
    """Whether a column has a label header. `y` is one too, unless an `x` makes it a coordinate."""
    own = header(table, column)
    return says_label(own) or (plain(own) == "y" and "x" not in map(plain, table.header))


def name_for_option(table: Table, column: int) -> str:
    """What `named` takes for this column: its header if that is plain and its own, or else its number."""
    own = header(table, column)
    is_usable = re.fullmatch(r"[^\W\d][\w -]{0,39}", own) and table.header.index(own) == column
    return own if is_usable else str(column + 1)


def describe(table: Table, column: int) -> str:
    """How a message names a column: "column 2 (label)"."""
    own = header(table, column)
    return f"column {column + 1}" + (f" ({shorten(own, 40)})" if own else "")


class _Score(NamedTuple):
    """How much a column looks like image names. The first field counts most."""

    has_known_files: bool  # Numbers may match the names of images by chance, and names with an extension do not.
    is_not_row_numbers: bool
    matches: bool
    is_not_labels: bool
    images_named: int  # Estimated from a sample.
    has_files: bool
    has_text: bool
    has_paths: bool


def _score_as_names(table: Table, at: int, sample: Sequence[str], knows: Callable[[str], bool]) -> _Score:
    known = list(filter(knows, sample))
    is_other = says_label(_header_or_first_cell(table, at)) or split_names.is_split(table.columns[at][-1])
    return _Score(
        has_known_files=any(map(names.is_image, known)),
        is_not_row_numbers=not _is_index(table, at),
        matches=bool(known),
        is_not_labels=not is_other,
        images_named=len(known) and table.columns[at].count_distinct() * len(known) // len(sample),
        has_files=any(map(names.is_image, sample)),
        has_text=not all(map(text.is_label_like, sample[1:])),
        has_paths=any("/" in cell for cell in sample),
    )


def _is_lone_label(row: Sequence[str]) -> bool:
    """Whether a row holds one number, wnid or list, and nothing else."""
    filled = [cell for cell in row if cell]
    return len(filled) == 1 and (text.is_label_like(filled[0]) or tags.is_list(filled[0]))


def named(table: Table, given: str, flag: str) -> int:
    """Returns the column that the option `flag` names, by number from 1 or by header. Raises `NoSuchColumn`.

    An exact header wins over one that differs in case or punctuation.
    """
    if given.isdecimal() and len(given) < 4 and 1 <= int(given) <= len(table.columns):
        return int(given) - 1
    rows = [table.header] if table.header else [table.row(at) for at in range(min(len(table), _MAX_TITLE_ROWS))]
    for fold in (str, plain):
        for row in rows:
            cells = [fold(cell) for cell in row[: len(table.columns)]]
            if fold(given) in cells:
                return cells.index(fold(given))
    raise NoSuchColumn(
        f"{table.file} has no column {given!r}. Give {flag} a number from 1 to {len(table.columns)}, "
        f"or a header from: {choices(filter(None, rows[0]))}."
    )


def if_named(table: Table, given: str | None) -> list[int]:
    """The column that `named` finds, or none if the table lacks it."""
    with suppress(NoSuchColumn):
        return [named(table, given, "")] if given else []
    return []


def header(table: Table, column: int) -> str:
    """A column's header, or an empty string."""
    return table.header[column] if column < len(table.header) else ""


def _header_or_first_cell(table: Table, column: int) -> str:
    """A column's header. Until `data_rows` has set that apart, it can only be the first cell."""
    return table.header[column] if column < len(table.header) else table.columns[column][0]


def _is_index(table: Table, column: int) -> bool:
    """Whether this is the nameless first column of row numbers that pandas writes."""
    cells = table.columns[0] if table.header else table.columns[0][1:]
    nameless = plain(_header_or_first_cell(table, 0)) in ("", "unnamed:0")
    return column == 0 and nameless and table.unit == "line" and bool(cells) and counts_rows(cells)


def counts_rows(column: Sequence[str]) -> bool:
    """Whether a column counts up by one, from 0 or from 1."""
    first = text.integer(column[0])
    return first in (0, 1) and all(text.integer(cell) == number for number, cell in enumerate(column, first or 0))


def plain(title: str) -> str:
    """A header without case, spaces or punctuation: `classid` for `Class_ID`."""
    return re.sub(r"[\s_#-]", "", title).casefold()
