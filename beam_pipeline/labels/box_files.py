"""The two forms in which ImageNet's boxes are published: a PASCAL VOC XML file an image, and Kaggle's table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree import ElementTree

from beam_pipeline.base.concurrency import batched
from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import DataError
from beam_pipeline.labels import columns, table, text
from beam_pipeline.labels.files import ListFile
from beam_pipeline.labels.images import Images

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_WORDS_PER_BOX = 1 + len(_CORNERS)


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
    """Reads a VOC file. Its `filename` is ignored, since some of ImageNet's say `%s`."""
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{place} is not XML ({error}). Download it again, or remove it.") from error
    if root.tag != "annotation":
        raise DataError(f"{place} is not a VOC annotation: it starts with <{shorten(root.tag, 40)}>. Remove it.")
    boxes = []
    for number, item in enumerate(root.iterfind("object"), 1):
        stated = [item.findtext(f"bndbox/{corner}", "") for corner in _CORNERS]
        boxes.append(NamedBox(item.findtext("name", "").strip(), _corners(stated, f"{place}, object {number}")))
    width, height = (_number(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
    return Annotation(boxes, (width, height) if width and height and min(width, height) > 0 else None)


def parse_table(file: ListFile, images: Images) -> Iterator[tuple[str, str, Annotation]]:
    """Each row's image name, its place, and its boxes, which follow the name as `wnid xmin ymin xmax ymax`."""
    whole = table.parse(file, images.settings.limits, images.knows)
    name = columns.name_column(whole, None, images.knows) or 0
    rows = columns.data_rows(whole, name, images.knows)
    others = columns.beside_names(rows, name)
    headers = [header for at in others if (header := columns.plain_header(rows, at))]
    if len(headers) > 1 and tuple(headers[1:]) != _CORNERS:  # Such as x, y, width and height, which would parse too.
        raise _not_boxes(f"{file.name}: its columns {shorten(', '.join(headers))} are")
    for row in range(len(rows)):
        place, words = rows.where(row), " ".join(rows.columns[at][row] for at in others).split()
        if len(words) % _WORDS_PER_BOX:
            raise _not_boxes(f"{place}: {shorten(' '.join(words), 60)!r} is")
        boxes = [NamedBox(box[0], _corners(box[1:], place)) for box in batched(words, _WORDS_PER_BOX)]
        yield rows.columns[name][row], place, Annotation(boxes)


def _not_boxes(subject: str) -> DataError:
    return DataError(
        f"{subject} not a class, xmin, ymin, xmax and ymax for each box, as in Kaggle's LOC_val_solution.csv. "
        "Write it in that form, or pass VOC XML files as --boxes."
    )


def _corners(stated: list[str], place: str) -> tuple[float, ...]:
    corners = []
    for corner, cell in zip(_CORNERS, stated, strict=True):
        number = _number(cell)
        if number is None:
            raise DataError(f"{place}: the {corner} of a box is {shorten(cell, 40)!r}, and no number. Correct it.")
        corners.append(number)
    return tuple(corners)


def _number(cell: str) -> float | None:
    cell = cell.strip()
    number = float(cell.replace(",", ".")) if text.is_number(cell) else math.nan
    return number if math.isfinite(number) else None
