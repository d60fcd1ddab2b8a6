"""The one reader of tables: a list in any format and layout becomes columns of text."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, takewhile, zip_longest
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base.concurrency import batched
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.texts import Texts
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names
from beam_pipeline.tables import counts, json_rows, matlab, text
from beam_pipeline.tables.files import ListFile, Rows

T = TypeVar("T")

_SPACES = " "
_CSV_SEPARATORS = ("\t", ";", ",", "|")
# Of two that fit equally well, the earlier is taken.
_SEPARATORS = (*_CSV_SEPARATORS, _SPACES, ":")
MAX_COLUMNS = 2048  # A one-hot list has a column for each class.
_NAME_FIRST = re.compile(rf"(.*\.(?:{'|'.join(names.IMAGE_FORMATS)}))\s+(.+)", re.IGNORECASE)
# Comments, and the fence around a list that was pasted from Markdown.
_DECORATION = re.compile(r"^(?:#[ \t#]|// |```).*", re.MULTILINE)
_MAX_COMMENT_LINES = 50
_MAX_CELLS_BEFORE_NAME = 8
_QUOTED_CSV = re.compile(r'"[^"]*"[,;|]')
_QUOTED_OR_WORD = re.compile(r"\"([^\"]*)\"|'([^']*)'|(\S+)")


@dataclass(frozen=True)
class Table:
    """The cells of a list as text, by column. All columns have the same length, and no row is blank."""

    file: str  # For messages.
    columns: list[Texts]
    places: Sequence[int]  # Each row's line, or its number among JSON entries.
    unit: str = "line"  # What `places` counts: "line", "entry", "image" or "file".
    header: tuple[str, ...] = ()
    # Only for formats that state them: the column of labels, and the class that each label stands for.
    label: int | None = None
    classes: Mapping[str, Class] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        """How a message names a row: "val.txt, line 3"."""
        return f"{self.file}, {self.unit} {self.places[row]}"

    def row(self, row: int) -> tuple[str, ...]:
        return tuple(column[row] for column in self.columns)

    def below(self, start: int) -> "Table":
        """The table from row `start` on, with the row before that as its header."""
        if not start:
            return self
        columns = [column[start:] for column in self.columns]
        return Table(self.file, columns, self.places[start:], self.unit, self.row(start - 1))


def parse(file: ListFile, limits: Limits, knows: Callable[[str], bool] = lambda name: False) -> Table:
    """Reads a list from lines with any usual separator, JSON or MATLAB. Raises `DataError` if it is faulty or empty.

    `knows` tells whether a text is the name of an image, which helps to split lines whose names hold spaces.
    """
    content = matlab.parse(file, limits) if matlab.is_matlab(file) else _rows_or_lines(file, limits)
    table = _as_columns(content, file, limits) if isinstance(content, Rows) else _of_lines(content, file, limits, knows)
    del content
    pa.default_memory_pool().release_unused()  # Or the lines' memory stays with Arrow, and NumPy cannot have it.
    if not len(table):
        raise DataError(f"{file.name} lists nothing.")
    return table


def spread(cells: Sequence[T], size: int = 60) -> Sequence[T]:
    """Returns an evenly spaced sample of about `size` cells."""
    return [cells[at] for at in _spaced(len(cells), size)]


def _spaced(count: int, size: int = 60) -> range:
    return range(0, count, max(1, count // size))


def _rows_or_lines(file: ListFile, limits: Limits) -> Rows | Texts:
    """The rows of JSON, or else the lines of the text. Those of comments are blank."""
    content = text.decode(file)
    counts.check_line_count(content, file, limits)
    content = _DECORATION.sub("", content)
    if json_rows.starts_like_json(content) and (rows := json_rows.parse(content, file, limits)):
        return rows
    lines = text.lines(content, file, limits)
    if lines[0].startswith("#"):  # Comments may follow such a header, as in Oxford-IIIT Pet's list.
        comments = list(takewhile(lambda x: x.startswith("#") and not _looks_like_row(x), lines[1:_MAX_COMMENT_LINES]))
        lines = Texts.of(chain(lines[:1], [""] * len(comments), lines[1 + len(comments) :]))
    return lines


def _of_lines(lines: Texts, file: ListFile, limits: Limits, knows: Callable[[str], bool]) -> Table:
    filled = np.flatnonzero(np.fromiter(map(bool, map(str.strip, lines)), bool))
    separator = _separator([lines[filled[at]] for at in _spaced(len(filled))], file, knows)
    count, is_unbroken = len(filled), len(filled) and filled[-1] == len(filled) - 1
    del filled
    if is_unbroken and (width := _plain_width(lines[:count], separator)):
        counts.check_table(count, width, file, limits)
        rows = (pc.split_pattern(batch, separator) for batch in lines[:count].batches())
        chunks = zip(*([pc.list_element(batch, at) for at in range(width)] for batch in rows), strict=True)
        return Table(file.name, [Texts(pa.chunked_array(column)) for column in chunks], range(1, count + 1))
    return _as_columns(Rows(_split_lines(lines, separator, file, knows), unit="line"), file, limits)


def _plain_width(lines: Texts, separator: str) -> int:
    """The number of cells in each line, if cutting at every separator gives just what `_split_lines` would. Else 0.

    That is so for most long lists: they are ASCII, with no quotes, no space around a cell, and no empty first cell.
    """
    cut = re.escape(separator)
    needs_care = rf"""[^ -~{cut}]|["']|^[ {cut}]|{cut} | {cut}| $"""
    widths = pc.unique(pc.count_substring(lines.array, separator)).to_numpy() + 1
    if len(widths) > 1 or widths[0] > MAX_COLUMNS or lines.matching(needs_care).any():
        return 0
    may_be_in_a_name = separator == _SPACES and (widths[0] > 2 or lines.matching(names.IMAGE_NAME).any())
    return 0 if may_be_in_a_name else int(widths[0])


def _as_columns(rows: Rows, file: ListFile, limits: Limits) -> Table:
    """Turns rows into columns. Blank rows are dropped, and short ones padded."""
    chunks: list[list[pa.Array]] = []
    places = array("q")
    filled = ((place, cells[:MAX_COLUMNS]) for place, cells in enumerate(rows.cells, 1) if any(cells))
    for batch in batched(filled, counts.ROWS_PER_CHECK):
        numbers, cells = zip(*batch, strict=True)
        width = max(len(chunks), *map(len, cells))
        counts.check_table(len(places) + len(batch), width, file, limits)
        chunks += [[pa.repeat("", len(places))] for _ in range(width - len(chunks))]
        for column, chunk in zip_longest(chunks, zip_longest(*cells, fillvalue=""), fillvalue=[""] * len(batch)):
            column.append(pa.array(chunk, pa.string()))
        places.extend(numbers)
    columns = [Texts(pa.chunked_array(column)) for column in chunks]
    return Table(file.name, columns, places, rows.unit, rows.header, rows.label, rows.classes)


def _split_lines(lines: Texts, separator: str, file: ListFile, knows: Callable[[str], bool]) -> Iterator[Sequence[str]]:
    """Yields the cells that start on each line. A quoted cell may span lines, unless those look like rows too."""
    if separator == _SPACES:
        yield from (_split_at_spaces(line, knows) for line in lines)
        return
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if further_lines := reader.line_num - start:
                if sum(map(_looks_like_row, lines[start - 1 : reader.line_num])) > 1:
                    raise csv.Error("a quote opens here and swallows the rows after it")
                cells = [cell.replace("\n", " ") for cell in cells]
            yield [_tidy(cell) for cell in cells]
            yield from [()] * further_lines
            start = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file.name}, line {start}: {error}. Close the quote, or remove it.") from error


def _looks_like_row(line: str) -> bool:
    return any(names.is_image(word) for word in re.split(r"[\s,;|\"]", line))


def _separator(sample: Sequence[str], file: ListFile, knows: Callable[[str], bool]) -> str:
    """Returns the separator that best separates image names from labels in these lines."""
    # Where a list may well have the labels, a name without an extension counts too. So `id,3 7` is cut at its comma.
    is_name = knows if file.multi_label or not file.discovered else names.is_image

    def score(separator: str) -> int:
        """A point for each line in which it isolates an image's name, and one for each with a label."""
        rows = ([cell for cell in _try_split(line, separator, knows) if cell] for line in sample)
        split_rows = [cells for cells in rows if len(cells) > 1]
        with_name = sum(any(map(names.is_image, cells)) or is_name(cells[0]) for cells in split_rows)
        with_label = sum(any(map(text.is_label_like, cells)) for cells in split_rows)
        return with_name + with_label

    half = len(sample) // 2
    best = max(_SEPARATORS, key=score)
    if score(best) > half:
        return best
    if sum(names.is_image(line.strip()) for line in sample) > half:
        return "\t"  # Names alone, which may hold any of the others.
    for separator in _CSV_SEPARATORS:
        if sum(separator in line for line in sample) > half:
            return separator
    return _SPACES


def _try_split(line: str, separator: str, knows: Callable[[str], bool]) -> Sequence[str]:
    if separator == _SPACES:
        return [] if _QUOTED_CSV.match(line) else _split_at_spaces(line, knows)
    try:
        return [_tidy(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _split_at_spaces(line: str, knows: Callable[[str], bool]) -> Sequence[str]:
    """Splits a line at spaces, but not at those within an image's name or a class name.

    `my cat.jpg tabby cat` gives `my cat.jpg` and `tabby cat`, and `7 my cat.jpg` gives `7` and `my cat.jpg`.
    """
    words = line.split()
    if words and (words[0][0] in "\"'" or words[-1][-1] == '"'):
        return ["".join(groups) for groups in _QUOTED_OR_WORD.findall(line)]
    if len(words) < 2:
        return words
    if names.is_image(words[-1]):
        unknown = line.strip().split(None, 1) if text.is_label_like(words[0]) else [line.strip()]
        return _up_to_a_known_name(line.strip(), knows) or unknown
    if len(words) == 2:
        return words
    if named := _NAME_FIRST.fullmatch(line.strip()):
        rest = named[2].split()
        after = rest if text.is_label_like(rest[0]) or text.is_number(rest[0]) else [named[2]]
        return [*(_up_to_a_known_name(named[1], knows) or [named[1]]), *after]
    name, last_word = line.strip().rsplit(None, 1)
    if knows(name):
        return [name, last_word]
    if knows(words[0]) and not (text.is_label_like(words[1]) or text.is_number(words[1])):
        return line.strip().split(None, 1)
    label = next((at for at, word in enumerate(words) if text.is_label_like(word)), 0)
    return [" ".join(words[:label]), *words[label:]] if label else words


def _up_to_a_known_name(start: str, knows: Callable[[str], bool]) -> list[str]:
    """Splits a text that ends in an image's name, such as `7 2 my cat.jpg`. Empty if the source lacks it."""
    if len(start.split(None, 1)) == 1:
        return [start]
    splits = (start.split(None, count) for count in range(min(len(start.split()), _MAX_CELLS_BEFORE_NAME)))
    return next((cells for cells in splits if knows(cells[-1])), [])


def _tidy(cell: str) -> str:
    """A cell without the spaces and the marks that a spreadsheet puts around it."""
    cell = cell.strip()
    if cell.startswith('="') and cell.endswith('"'):  # How a spreadsheet is told to keep text as text.
        return cell[2:-1]
    if cell.startswith("'") and (cell.endswith("'") or cell[1:].isdigit()):
        return cell[1:].removesuffix("'")
    return cell
