"""Finds out which column of a list holds the names, and in which row the data starts."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import choices, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names
from beam_pipeline.tables import text
from beam_pipeline.tables.table import Table, spread

_MAX_TITLE_ROWS = 20
_NAME_HEADER = re.compile(r"image|img|file|name|path|photo|pic|id$")
# Headers that mean "label", the least sure first.
_LABEL_HEADERS = (
    re.compile(r"(label|class|category)(name|text)"),
    re.compile(r"(class|cls|category|synset|wnid)(id|idx|index)?|predictionstring"),
    re.compile(r"(label|target|groundtruth|gt)s?(id|idx|index)?"),
)


class NoSuchColumn(DataError):
    """A list lacks the column that an option names."""


def name_column(table: Table, given: str | None, knows: Callable[[str], bool]) -> int | None:
    """The column of image names, or None for a list of labels alone. Raises `DataError` if two could be it.

    `given` is the value of --name-column. `knows` tells whether a text is the name of an image in the source.
    """
    if given:
        return named(table, given, "--name-column")
    first_row = 1 if len(table) > 1 else 0  # A column may have a header and nothing below it.
    filled = [at for at, column in enumerate(table.columns) if any(column[first_row:])]
    samples = {at: spread(table.columns[at]) for at in filled}
    candidates = [at for at in filled if any(map(names.is_image, samples[at]))]
    if not candidates:
        if _is_lone_label(table.row(len(table) - 1)):
            return None
        candidates = [at for at in filled if not split_names.is_split(table.columns[at][-1])] or filled
    if len(candidates) == 1:
        return candidates[0]
    headers = {at: plain(_header_or_first_cell(table, at)) for at in candidates}
    likely = [at for at in candidates if not _is_index(table, at) and not says_label(headers[at])]
    scores = {at: _score_as_names(samples[at], knows) for at in likely or candidates}
    best = [at for at, score in scores.items() if score == max(scores.values())]
    known_names, _, _ = scores[best[0]]
    if known_names and any(table.columns[at][1:] != table.columns[best[0]][1:] for at in best):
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
        if any(map(names.is_image, cells)) or knows(cells[name]):
            return True
        return not with_extensions and any(map(text.is_label_like, cells))

    first_rows = range(min(len(table), _MAX_TITLE_ROWS))
    return _with_header_aligned(table.below(next(filter(is_data, first_rows), 0)), name)


def _with_header_aligned(rows: Table, name: int | None) -> Table:
    """Shifts a header that is one cell short: R and CelebA give the first column, of names, no header."""
    header = rows.header
    is_one_short = len(header) > 1 and all(header[:-1]) and not header[-1] and all(rows.columns[-1])
    if name == 0 and is_one_short and not _NAME_HEADER.search(plain(header[0])):
        return replace(rows, header=("", *header[:-1]))
    return rows


def beside_names(table: Table, name: int | None) -> list[int]:
    """The columns with data about each image: all but the names, empty ones and pandas' row numbers."""
    return [at for at, column in enumerate(table.columns) if at != name and any(column) and not _is_index(table, at)]


def lone_column(table: Table) -> int:
    """The column of a list without names that has the labels or the image numbers."""
    return next(at for at, cell in enumerate(table.row(len(table) - 1)) if cell)


def says_label(plain_header: str) -> int:
    """How surely a header says "label", from 0 to 3. That of a nested JSON field is its path: `annotation.label`."""
    last = plain_header.rpartition(".")[2]
    return next((sureness for sureness, pattern in enumerate(_LABEL_HEADERS, 1) if pattern.fullmatch(last)), 0)


def plain_header(table: Table, column: int) -> str:
    """A column's header as `plain` gives it, or an empty string."""
    return plain(_header(table, column))


def describe(table: Table, column: int) -> str:
    """How a message names a column: "column 2 (label)"."""
    header = _header(table, column)
    return f"column {column + 1}" + (f" ({shorten(header, 40)})" if header else "")


def _score_as_names(sample: Sequence[str], knows: Callable[[str], bool]) -> tuple[int, bool, bool]:
    """How much a column looks like image names: the number of known names counts most, then text, then paths."""
    has_text = not all(map(text.is_label_like, sample[1:]))
    return sum(map(knows, set(sample))), has_text, any("/" in cell for cell in sample)


def _is_lone_label(row: Sequence[str]) -> bool:
    """Whether a row holds one number or wnid, and nothing else."""
    filled = [cell for cell in row if cell]
    return len(filled) == 1 and text.is_label_like(filled[0])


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


def _header(table: Table, column: int) -> str:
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


def plain(header: str) -> str:
    """A header without case, spaces or punctuation: `classid` for `Class_ID`."""
    return re.sub(r"[\s_#-]", "", header).casefold()
