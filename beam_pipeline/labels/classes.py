"""Class lists: ids and names in index order, and the devkit's own numbers where the file has them."""

import ast
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.base.limits import Limits
from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import are_sparse
from beam_pipeline.sources import names
from beam_pipeline.tables import counts, json_rows, matlab, text
from beam_pipeline.tables.files import ListFile

# A number or a wnid at the start of a line or at its end, with the separator.
_KEY = r"""["']?(n\d{8}|\d{1,9})(?:\.0+)?["']?"""
_LEADING = re.compile(rf"{_KEY}(?:\s*[,;:|]\s*|\s+|$)", re.ASCII)
_TRAILING = re.compile(rf"[,;|\t]\s*{_KEY}$", re.ASCII)
_HEADER = re.compile(r"((class|label|category)(es|s)?)?[ _]?(names?)?", re.IGNORECASE)
# The name of a .mat file's variable that lists the classes beside other data, such as `class_names`.
_CLASS_VARIABLE = re.compile(r"class|label|categor", re.IGNORECASE)
# Some lists start with a class that has a name and no wnid, so that the real ones count from 1.
_PLACEHOLDERS = ("background", "dummy")
# For Python's syntax, whose parser takes about a kilobyte for each item.
_MAX_LITERAL_CHARACTERS, _MAX_LITERAL_ITEMS = 2_000_000, 100_000
_MAX_TRAILING_CHARACTERS = 100


@dataclass(frozen=True)
class ClassList:
    """The classes that one file lists, in the order of their indexes."""

    file: str  # For messages.
    classes: tuple[Class, ...]
    # The devkit numbers classes from 1, in an order of its own. This gives each number's index.
    devkit: dict[int, int] = field(default_factory=dict)
    # Whether the file numbers its class names from 1, so that labels without a 0 mean those numbers.
    counts_from_one: bool = False


@dataclass(frozen=True)
class _Row:
    """One class as the file states it. Any part may be absent. `place` is its line or entry, for messages."""

    place: str
    wnid: str = ""
    number: int | None = None
    name: str = ""


def parse(file: ListFile, limits: Limits) -> ClassList:
    """Reads a class list in text, in JSON, or as the devkit's `meta.mat`. Raises `DataError` if it is faulty."""
    return _in_index_order(file.name, _rows(file, limits))


def as_listed(file: ListFile, limits: Limits) -> list[Class]:
    """The classes of such a list in the order of its lines, whatever their numbers."""
    return [Class(row.wnid, row.name) for row in _rows(file, limits)]


def _rows(file: ListFile, limits: Limits) -> list[_Row]:
    if matlab.is_matlab(file):
        rows = _matlab_rows(file, limits)
    elif json_rows.starts_like_json(content := text.decode(file)):
        rows = _json_rows(content, file, limits)
    else:
        rows = _text_rows(list(text.lines(content, file, limits)))
    if not rows:
        raise DataError(f"{file.name} lists no classes.")
    return rows


def _in_index_order(file: str, rows: list[_Row]) -> ClassList:
    """Orders the classes by their numbers, if they have any. Wnids numbered from 1 are a devkit's map."""
    _check_wnids(file, rows)
    numbers = [row.number for row in rows if row.number is not None]
    if len(set(numbers)) == len(rows) and are_sparse(list(map(str, numbers))):  # They are ids.
        return ClassList(file, tuple(Class(row.wnid or str(row.number), row.name) for row in rows))
    if numbers and sorted(numbers) not in (list(range(len(rows))), list(range(1, len(rows) + 1))):
        raise DataError(f"{file}: its numbers must count its {len(rows):,} classes from 0 or 1, each once.")
    devkit = {}
    if numbers and min(numbers) == 1 and all(row.wnid for row in rows):
        rows = sorted(rows, key=lambda row: row.wnid)
        devkit = {row.number: index for index, row in enumerate(rows) if row.number is not None}
    elif numbers:
        rows = sorted(rows, key=lambda row: row.number or 0)
    return ClassList(file, tuple(Class(row.wnid, row.name) for row in rows), devkit, min(numbers, default=0) == 1)


def _check_wnids(file: str, rows: list[_Row]) -> None:
    """If any class has a wnid, each must have one of its own, apart from a placeholder at the start."""
    uses = Counter(row.wnid for row in rows if row.wnid)
    for row in rows:
        if uses[row.wnid] > 1:
            raise DataError(f"{file}, {row.place}: {row.wnid} is listed twice. A class list names each class once.")
        is_placeholder = row is rows[0] and row.name.lower() in _PLACEHOLDERS
        if uses and not row.wnid and not is_placeholder:
            raise DataError(f"{file}, {row.place}: {shorten(row.name)!r} has no wnid, as the other classes do.")


def _text_rows(lines: list[str]) -> list[_Row]:
    """A class for each line, below any title. Unless half the lines have a wnid or a number, each is just a name."""
    filled = [(f"line {number}", line.strip()) for number, line in enumerate(lines, 1) if line.strip(" \t,;")]
    filled = [(place, line) for place, line in filled if not line.startswith("#")]
    if not filled:
        return []
    rows = [_text_row(place, line) for place, line in filled]
    keyed = [at for at, row in enumerate(rows) if row.wnid or row.number is not None]
    if _are_numbers_among_names(rows):
        return [_Row(place, name=_unquoted(line)) for place, line in filled[bool(_HEADER.fullmatch(filled[0][1])) :]]
    if 2 * len(keyed) >= len(rows):
        start = keyed[0]
        if start > 0 and rows[start - 1].name.lower() in _PLACEHOLDERS:
            start -= 1
        return rows[start:]
    if numbered := _numbered_at_the_end(filled):
        return numbered
    _, first_line = filled[0]
    if _HEADER.fullmatch(first_line):
        filled = filled[1:]
    return [_Row(place, name=_unquoted(line)) for place, line in filled]


def _are_numbers_among_names(rows: list[_Row]) -> bool:
    """Whether bare numbers name classes, as in `5`, `10` and `20+`, rather than count them."""
    numbers = sorted(row.number for row in rows if row.number is not None)
    if not numbers or any(row.wnid or (row.name and row.number is not None) for row in rows):
        return False
    count_them = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    return len(numbers) < len(rows) or not (count_them or are_sparse(list(map(str, numbers))))


def _numbered_at_the_end(lines: list[tuple[str, str]]) -> list[_Row]:
    """The rows of a list such as Places365's `/a/alley 0`. In `class 0` and `class 1`, the numbers are names."""
    parts = [(place, *line.rpartition(" ")[::2]) for place, line in lines]
    numbers = {number for _, _, number in parts}
    count_them = any(numbers == set(map(str, range(start, start + len(parts)))) for start in (0, 1))
    if not count_them or len({name for _, name, _ in parts}) < len(parts):
        return []
    return [_Row(place, number=int(number), name=name.strip()) for place, name, number in parts]


def _text_row(place: str, line: str) -> _Row:
    """Takes up to one wnid and one number off the ends of a line, in either order. What is left is the name."""
    wnid, number = "", None
    for find in (_LEADING.match, _LEADING.match, _trailing_key, _trailing_key):
        found = find(line)
        if not found:
            continue
        is_wnid = found[1].startswith("n")
        if is_wnid and not wnid:
            wnid = found[1]
        elif not is_wnid and number is None:
            number = int(found[1])
        else:
            continue
        line = line[: found.start()] + line[found.end() :]
    return _Row(place, wnid, number, _unquoted(line))


def _trailing_key(line: str) -> re.Match[str] | None:
    """Only the line's end is searched, since a search takes time by the square of a run of tabs."""
    return _TRAILING.search(line, max(0, len(line) - _MAX_TRAILING_CHARACTERS))


def _unquoted(name: str) -> str:
    name = name.strip(" \t,;")
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name


def _json_rows(content: str, file: ListFile, limits: Limits) -> list[_Row]:
    counts.check_json(file, limits)
    not_json = f"{file.name} starts like JSON, but is not a JSON list or object."
    try:
        try:
            document = json.loads(content)
        except json.JSONDecodeError:  # A well-known list is a Python dict.
            if len(content) > _MAX_LITERAL_CHARACTERS or content.count(",") > _MAX_LITERAL_ITEMS:
                raise
            document = ast.literal_eval(content.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise DataError(not_json) from error
    if not isinstance(document, dict | list):
        raise DataError(not_json)
    counts.check_table(len(document), 1, file, limits)
    if isinstance(document, dict):
        entries = [_cells(key) + _cells(item) for key, item in document.items()]
    else:
        entries = [_cells(item) for item in document]
    return [_json_row(f"entry {number}", cells) for number, cells in enumerate(entries, 1)]


def _cells(value: Any) -> list[str]:
    """The items of an object or a list, or a value on its own, as text."""
    if isinstance(value, dict):
        # In a COCO category, another text such as `supercategory` may stand before the name.
        is_category = isinstance(value.get("id"), int) and text.integer(str(value.get("name", 0))) is None
        value = [value[key] for key in sorted(value, key=lambda key: not (is_category and key == "name"))]
    parts = value if isinstance(value, list | tuple) else [value]
    return [text.cleaned(str(part)) for part in parts]


def _json_row(place: str, cells: list[str]) -> _Row:
    """The first wnid, the first integer and the first other text among an entry's cells."""
    wnid = next(filter(names.WNID.fullmatch, cells), "")
    number = next((cell for cell in cells if text.integer(cell) is not None), None)
    name = next((cell for cell in cells if cell not in (wnid, number)), "")
    return _Row(place, wnid, None if number is None else text.integer(number), name)


def _matlab_rows(file: ListFile, limits: Limits) -> list[_Row]:
    """The classes in the devkit's `meta.mat`, or a vector of names. Synsets with children are groups, not classes."""
    variables = matlab.variables(file, limits)
    if "synsets" not in variables:
        listed = _matlab_names(variables, file, limits)
        return [_Row(f"entry {number}", name=name) for number, name in enumerate(listed, 1)]
    try:
        synsets = variables["synsets"]
        number = next(name for name in synsets.dtype.names if name.endswith("_ID"))
        return [
            _Row(f"synset {synset[number]}", str(synset["WNID"]), int(synset[number]), str(synset["words"]))
            for synset in synsets
            if "num_children" not in synsets.dtype.names or synset["num_children"] == 0
        ]
    except (StopIteration, TypeError, ValueError) as error:
        raise DataError(f"{file.name} is not the devkit's meta.mat, or is damaged ({error}).") from error


def _matlab_names(variables: dict[str, Any], file: ListFile, limits: Limits) -> list[str]:
    """The one vector of distinct texts that is named for classes, or else the file's one column."""
    vectors = (matlab.texts(array) for name, array in variables.items() if _CLASS_VARIABLE.search(name))
    named = [cells for cells in vectors if len(set(cells)) == len(cells) > 1]
    if len(named) == 1:
        return named[0]
    rows = matlab.parse(file, limits)
    if len(rows.header) > 1:
        raise DataError(f"{file.name} is neither the devkit's meta.mat nor one vector of class names.")
    return [name for (name,) in rows.cells]
