"""Parses the two forms of ImageNet's boxes: one PASCAL VOC XML file per image, and Kaggle's table."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from beam_pipeline.base.limits import Limits
from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import DataError
from beam_pipeline.tables import columns, text
from beam_pipeline.tables.files import ListFile

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# An object has about 30 tags, so this allows far more objects than an image has.
_MAX_TAGS = 1_000_000
_SEPARATOR = re.compile(r"[,;|\t]")
_NUMBER = r"-?\d{1,9}(?:\.\d{1,20})?"
# A word and four numbers. Rows are searched for these, so that it does not matter what separates them.
_BOX = re.compile(r"(?<![\w.-])([^\W\d][\w-]*)" + rf"[\s,;|\"]+({_NUMBER})" * len(_CORNERS) + r"(?![\w.])")
_NUMBERS_AT_THE_END = re.compile(rf"(?:^|\s){_NUMBER}\s+{_NUMBER}$")


class NamedBox(NamedTuple):
    """One object: what it is called, and its xmin, ymin, xmax and ymax in pixels."""

    name: str
    corners: tuple[float, ...]


@dataclass(frozen=True)
class Annotation:
    """The objects in one image."""

    boxes: list[NamedBox]
    # The width and height that the corners refer to. Without them, they refer to the image's own.
    size: tuple[float, float] | None = None


def parse_xml(data: bytes, place: str) -> Annotation:
    """Parses a VOC file, or raises `DataError`. Its `filename` is ignored, since some of ImageNet's say `%s`."""
    root = _tree(data, place)
    if root.tag != "annotation":
        raise DataError(f"{place} is not a VOC annotation: it starts with <{shorten(root.tag, 40)}>. Remove it.")
    boxes = []
    for number, item in enumerate(root.iterfind("object"), 1):
        corners = tuple(_coordinate(item, corner, f"{place}, object {number}") for corner in _CORNERS)
        boxes.append(NamedBox(item.findtext("name", "").strip(), corners))
    width, height = (_number(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
    return Annotation(boxes, (width, height) if width and height and min(width, height) > 0 else None)


def parse_table(file: ListFile, limits: Limits) -> Iterator[tuple[str, str, list[NamedBox]]]:
    """Yields each row's image name, its place for messages, and its boxes. A header comes as a row with none.

    Each box is written as `wnid xmin ymin xmax ymax`. Raises `DataError` for a row in any other form.
    """
    has_begun = False
    for number, line in enumerate(text.lines(text.decode(file), file, limits), 1):
        place = f"{file.name}, line {number}"
        boxes = [NamedBox(found[1], tuple(map(float, found.groups()[1:]))) for found in _BOX.finditer(line)]
        cells = [cell for cell in (cell.strip(" \"'") for cell in _SEPARATOR.split(_BOX.sub(",", line))) if cell]
        if len(cells) == 2 and cells[0].isdecimal():  # The row's number, as pandas writes it.
            del cells[0]
        if not has_begun and not boxes and len(re.findall(_NUMBER, line)) < len(_CORNERS) - 1:
            _check_header(cells, place)
            if cells:
                yield cells[0], place, []
        elif cells and not _NUMBERS_AT_THE_END.search(cells[0]) and all(map(_is_other_column, cells[1:])):
            has_begun = has_begun or bool(boxes)
            yield cells[0], place, boxes
        elif cells or boxes:
            raise _not_boxes(f"{place}: {shorten(line.strip(), 80)!r} is")


def _tree(data: bytes, place: str) -> ElementTree.Element:
    """Parses XML, unless its tree could take far more memory than any annotation's."""
    if data.count(b"<") + data.count(b"=") > _MAX_TAGS:
        raise DataError(
            f"{place} has more than {_MAX_TAGS:,} tags and attributes, too many for one image. "
            "Remove it, or pass the boxes as a table."
        )

    def refuse_definitions(name: str, system_id: str | None, public_id: str | None, has_definitions: bool) -> None:
        if has_definitions:  # Entities and default attributes multiply what a file holds.
            raise DataError(f"{place} has definitions in its DOCTYPE, which are not read. Write it without them.")

    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = refuse_definitions
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(data.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise DataError(f"{place} is not XML ({error}). Download it again, or remove it.") from error
    return builder.close()


def _is_other_column(cell: str) -> bool:
    """Whether a cell belongs to a further column, and is not a piece of a broken box."""
    return not any(re.fullmatch(_NUMBER, word) or text.wnid(word) for word in cell.split())


def _check_header(cells: Sequence[str], place: str) -> None:
    """Refuses columns such as x, y, width and height, whose numbers would be mistaken for corners."""
    if len(cells) > len(_CORNERS) and tuple(map(columns.plain, cells[-len(_CORNERS) :])) != _CORNERS:
        raise _not_boxes(f"{place}: the columns {shorten(', '.join(cells))} are")


def _not_boxes(subject: str) -> DataError:
    return DataError(
        f"{subject} not an image with a class, xmin, ymin, xmax and ymax for each box, as in Kaggle's "
        "LOC_val_solution.csv. Write it in that form, or pass VOC XML files as --boxes."
    )


def _coordinate(item: ElementTree.Element, corner: str, place: str) -> float:
    cell = item.findtext(f"bndbox/{corner}", "")
    if (number := _number(cell)) is None:
        raise DataError(f"{place}: the {corner} of a box is {shorten(cell, 40)!r}, and no number. Correct it.")
    return number


def _number(cell: str) -> float | None:
    cell = cell.strip()
    number = float(cell.replace(",", ".")) if text.is_number(cell) else math.nan
    return number if math.isfinite(number) else None
