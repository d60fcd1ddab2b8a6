"""The elements' labels as class indexes. An index is never changed, and a class's name is never given a guessed one."""

import json
from collections.abc import Sequence
from typing import Any

from beam_pipeline.base.limits import Limits
from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import LABELS, Class
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.labels import classes
from beam_pipeline.labels.numbering import ClassFinder
from beam_pipeline.staging.packs import Row
from beam_pipeline.tables import text
from beam_pipeline.tables.files import ListFile


def class_file_of(class_names: Sequence[Any], limits: Limits) -> bytes:
    """A class file with these names in this order. Raises UsageError unless it reads back as just those."""
    if wrong := [name for name in class_names if not isinstance(name, str) or not name]:
        raise UsageError(f"`classes` has {shorten(repr(wrong[0]))}. Give each class's name as text, in label order.")
    # The index is written as 3.0, so that it differs from the name of a class such as 3.
    data = json.dumps([[f"{index}.0", name] for index, name in enumerate(class_names)]).encode()
    try:
        found = classes.parse(ListFile("`classes`", data), limits).classes
    except DataError as error:
        raise UsageError(*error.args) from error
    for name, item in zip(class_names, found, strict=True):
        if text.composed(name) != (item.name or item.id):
            raise UsageError(f"`classes` has {shorten(name)!r}, which cannot be stored as a name. Rename that class.")
    return data


def indexes(rows: Sequence[Row], known: Sequence[Class]) -> list[int]:
    """Each row's class index, or `NO_LABEL` for all. `known` has the classes, if the user has given any.

    Raises DataError if only some rows have a label, or if one is not among the classes.
    """
    first_with: dict[int | str, str] = {}
    for row in rows:
        first_with.setdefault(row.label, shorten(row.name))
    if NO_LABEL in first_with and len(first_with) > 1:
        labelled = next(name for label, name in first_with.items() if label != NO_LABEL)
        raise DataError(
            f"The element {first_with[NO_LABEL]} has no label, and {labelled} has one. Label all or none, or write "
            "those without a label as another split."
        )
    finder = ClassFinder(known)
    index_of = {label: _index(label, name, known, finder) for label, name in first_with.items()}
    return [index_of[row.label] for row in rows]


def lists(rows: Sequence[Row], known: Sequence[Class]) -> tuple[list[Row], list[list[int]]]:
    """For `multi_label`: the rows without their column `labels`, and each one's class indexes from that column."""
    finder, rest, found = ClassFinder(known), [], []
    for row in rows:
        cells = json.loads(row.columns)
        given = cells.pop(LABELS.name, None)
        is_list = isinstance(given, list) and all(isinstance(x, str) or (type(x) is int and x >= 0) for x in given)
        if row.label != NO_LABEL or not is_list:
            raise DataError(
                f"The element {shorten(row.name)}: with multi_label, give `labels` as a list of class indexes from 0 "
                "or of names, and no `label` but -1."
            )
        rest.append(row._replace(columns=json.dumps(cells)))
        found.append(sorted({_index(label, shorten(row.name), known, finder) for label in given}))
    return rest, found


def _index(label: int | str, element: str, known: Sequence[Class], finder: ClassFinder) -> int:
    place = f"The element {element} has the label {shorten(repr(label), 60)}"
    if isinstance(label, int):
        if known and label >= len(known):
            raise DataError(
                f"{place}, and `classes` has {counted(len(known), 'name')}, from 0. Correct one of the two."
            )
        return label
    if not known:
        raise DataError(f"{place}. Pass `classes` with all class names in label order, or give an index as an int.")
    found = finder.find(Class(name=label))
    if len(found) > 1:
        raise DataError(f"{place}, which may mean class {found[0]} or {found[1]}. Give its index as an int.")
    if not found:
        there = examples(item.name or item.id for item in known)
        raise DataError(f"{place}, which is not among the classes: {there}. Correct one of the two.")
    return found[0]
