"""For --multi-label: cuts the cells of a column into labels, as `cat|dog` into `cat` and `dog`."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names
from beam_pipeline.tables import text

# Each as a sign to look for, and the pattern to cut at. A class's name may hold those of the second kind.
_SURE_SEPARATORS = {r"\|": r"\|", ";": ";", r",(?!0+\b)\S": ","}
_DOUBTFUL_SEPARATORS = (",", r"(?<=\w) ?\+ ?(?=\w)", r"\s")
# A list as Python or NumPy prints it: `['cat', 'dog']`, `(1, 2)` or `[1 2]`.
_ITEM = re.compile(r"""'([^'\\]*)'|"([^"\\]*)"|(-?\d++\.?+\d*+)""")
_PRINTED_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+[\])}}]")


def is_list(cell: str) -> bool:
    """Whether a cell is in square brackets, as a list from JSON is."""
    return cell.startswith("[") and cell.endswith("]")


def as_cell(labels: Iterable[object]) -> str:
    """The cell that `cut` reads as these labels."""
    return json.dumps(list(labels), ensure_ascii=False)


def mark(cell: str) -> int | None:
    """The number in a cell of a multi-hot column, where `True` is 1 and `False` is 0. None for other text."""
    return {"true": 1, "false": 0}.get(cell.lower(), text.integer(cell))


def cut(cells: Sequence[str], is_class: Callable[[str], bool], place: Callable[[str], str]) -> dict[str, list[str]]:
    """The labels in each of a column's distinct `cells`. Raises `DataError` where they are in doubt.

    A cell for which `is_class` holds is one label. `place` returns where a cell stands, for messages.
    """
    found = {cell: items for cell in cells if not is_class(cell) and (items := _items(cell, place)) is not None}
    if not any(found.values()):  # Beside lists, any other cell is one label.
        found |= {cell: names.WNID.findall(cell.lower()) for cell in cells if _is_wnids_with_text(cell)}
        found |= _at_separator([cell for cell in cells if cell not in found], is_class, place)
    found = {cell: found.get(cell, [cell]) for cell in cells}
    _refuse_vectors(found, place)
    return found


def _is_wnids_with_text(cell: str) -> bool:
    """Whether a cell starts with a wnid. Boxes or a description may follow each of its wnids."""
    return text.wnid(cell) is not None and "|" not in cell and ";" not in cell


def _items(cell: str, place: Callable[[str], str]) -> list[str] | None:
    """The items of a cell that is a list, or None for any other cell."""
    if cell.startswith("["):
        with suppress(ValueError, RecursionError):
            items = json.loads(cell)
            if all(isinstance(item, str | int | float) for item in items):
                return list(filter(None, (text.cleaned(str(item).strip()) for item in items)))
    if _PRINTED_LIST.fullmatch(cell):
        return list(filter(None, ("".join(groups).strip() for groups in _ITEM.findall(cell))))
    if cell.startswith("["):
        raise DataError(
            f'{place(cell)}: {shorten(cell, 60)!r} is no list of labels. Write it as ["cat", "dog"] or as cat|dog.'
        )
    return None


def _at_separator(
    cells: Sequence[str], is_class: Callable[[str], bool], place: Callable[[str], str]
) -> dict[str, list[str]]:
    """Cuts all cells at the first separator that any of them has."""
    unknown = "\0".join(cell for cell in cells if not is_class(cell))
    sure = next((pattern for sign, pattern in _SURE_SEPARATORS.items() if re.search(sign, unknown)), None)
    separator = sure or next((pattern for pattern in _DOUBTFUL_SEPARATORS if re.search(pattern, unknown)), None)
    if not separator:
        return {}
    pieces = {
        cell: [cell] if is_class(cell) else list(filter(None, map(str.strip, re.split(separator, cell))))
        for cell in cells
    }
    if not sure and (cell := _first_in_doubt(pieces, is_class)):
        raise DataError(
            f"{place(cell)}: {shorten(cell, 60)!r} may be one label or several. List the classes in a file, one per "
            "line, and pass that as --classes. Or put | between the labels."
        )
    return pieces


def _first_in_doubt(pieces: Mapping[str, Sequence[str]], is_class: Callable[[str], bool]) -> str | None:
    """The first cell that may be one name, such as `hot dog`, or one number, such as `65,0`.

    Numbers and known classes are labels. Other pieces are if they are fewer than the distinct cells, and none of them
    is always followed by the same piece.
    """
    followers: dict[str, set[str]] = defaultdict(set)
    for own in pieces.values():
        for piece, follower in pairwise([*own, ""]):
            followers[piece].add(follower)
    are_few = len(followers) < len(pieces)

    def are_labels(own: Collection[str]) -> bool:
        are_known = all(text.is_label_like(piece) or is_class(piece) for piece in own)
        return are_known or (are_few and all(len(followers[x]) > 1 or "" in followers[x] for x in own))

    several = (cell for cell, own in pieces.items() if len(own) > 1)
    return next((cell for cell in several if text.is_number(cell) or not are_labels(pieces[cell])), None)


def _refuse_vectors(labels: Mapping[str, Sequence[str]], place: Callable[[str], str]) -> None:
    """Refuses a multi-hot vector in each cell, since `[0, 1, 1]` would be read as the classes 0 and 1."""
    filled = {cell: own for cell, own in labels.items() if own}
    lengths = set(map(len, filled.values()))
    if len(lengths) == 1 and lengths != {1} and all(mark(x) in (-1, 0, 1) for own in filled.values() for x in own):
        cell = next(iter(filled))
        raise DataError(
            f"{place(cell)}: {shorten(cell, 60)!r} may be a mark for each class, and not the classes' numbers. Pass a "
            "--label-file with a column for each class, or with a row for each label."
        )
