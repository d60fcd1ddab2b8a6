"""Turns a list in JSON or JSON Lines, of any shape or in COCO's or FiftyOne's, into rows of text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from beam_pipeline.base import split_names
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names
from beam_pipeline.tables import counts, tags, text
from beam_pipeline.tables.files import ListFile, Rows

# An object with more keys than this has one for each image, rather than one for each column.
_MAX_FIELDS = 20
MAX_COLUMNS = 64
# Stands for null and for an empty string. An empty cell would be taken for a blank line, and shift the labels of a
# list without names.
_BLANK = '""'


class _Object(list[tuple[str, Any]]):
    """A JSON object as its pairs, since a dict would drop a name that is listed twice."""


def starts_like_json(content: str) -> bool:
    """Whether a text starts with a list or an object."""
    return content.lstrip()[:1] in ("[", "{")


def parse(content: str, file: ListFile, limits: Limits) -> Rows | None:
    """Parses a text that `starts_like_json`. Returns None if it is not meant as JSON after all.

    Raises `DataError` if it is faulty. So may reading the rows, which are made lazily.
    """
    counts.check_json(file, limits)
    if rows := _parse_coco(content, file.name, file.multi_label):
        return rows
    try:
        rows = _rows(_documents(content, file, limits), file.name)
    except json.JSONDecodeError as error:
        if content.lstrip()[0] == "[" and not names.extension(file.name).startswith("json") and error.pos < 3:
            return None  # A name that starts with a bracket.
        place = f"{file.name}, line {error.lineno}, column {error.colno}"
        raise DataError(f"{place}: this is not JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        raise _too_deep(file.name) from error
    # A record's list may be a box or the like.
    return rows if rows.header or file.multi_label else replace(rows, cells=_without_lists(rows.cells, file.name))


def fields(file: ListFile, limits: Limits) -> dict[str, str]:
    """The fields of a file that is one JSON object, as text. Raises `DataError` for any other file."""
    counts.check_json(file, limits)
    try:
        document = json.loads(file.data, object_pairs_hook=_Object)
        if not isinstance(document, _Object):
            raise ValueError("it is no object")
        return {key: _cell(value, file.name) for key, value in _flat(document)}
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.name}: this is not a JSON object ({error}). Correct it, or remove it.") from error


def _without_lists(rows: Iterable[Sequence[str]], file: str) -> Iterator[Sequence[str]]:
    for number, row in enumerate(rows, 1):
        if cell := next(filter(tags.is_list, row), None):
            raise DataError(
                f"{file}, entry {number}: {shorten(cell, 40)} is not one label. This file gives an image "
                "several labels or none. Pass --multi-label, or use a list with one label per image."
            )
        yield row


def _too_deep(file: str) -> DataError:
    return DataError(f"{file}: this JSON is nested too deeply, or holds a number that is too long.")


def _documents(content: str, file: ListFile, limits: Limits) -> Any:
    """The one document in the text, or a list of them for JSON Lines."""
    decoder, found = json.JSONDecoder(object_pairs_hook=_Object), []
    at = len(content) - len(content.lstrip())
    while at < len(content):
        document, at = decoder.raw_decode(content, at)
        found.append(document)
        if len(found) % counts.ROWS_PER_CHECK == 0:  # No comma stands between documents, so they were not counted.
            counts.check_table(len(found), 1, file, limits)
        while at < len(content) and content[at].isspace():
            at += 1
    return found[0] if len(found) == 1 else found


def _rows(document: Any, file: str) -> Rows:
    """The rows of an object, or of a list of records, pairs or labels."""
    if isinstance(document, _Object):
        return _rows_of_object(document, file)
    if all(isinstance(item, _Object) for item in document):
        return _records([_flat(item) for item in document], file)
    # Lists without any text have no name in them, so each is all the labels of one image.
    if all(type(item) is list and not any(isinstance(value, str) for value in item) for item in document):
        return Rows([_cell(item, file)] for item in document)
    rows = (item if type(item) is list else [item] for item in document)
    return Rows([_cell(value, file) for value in row] for row in rows)


def _rows_of_object(document: _Object, file: str) -> Rows:
    """The rows of an object: one record, a wrapper around the list, columns, or an entry for each name or class."""
    keys, values = [key for key, _ in document], [value for _, value in document]
    tables = [value for value in values if isinstance(value, list)]
    if isinstance(labels := dict(document).get("labels"), _Object) and set(keys) == {"classes", "labels"}:
        return _fiftyone_rows(dict(document)["classes"], labels, file)
    if len(keys) > 1 and all(map(split_names.is_split, keys)) and all(type(value) is list for value in values):
        return _rows_by_split([(item, key) for key, items in document for item in items], file)
    if len(keys) > 1 and not any(map(names.is_image, keys)) and all(map(_is_list_of_paths, values)):
        by_class = [(_cell(key, file), paths) for key, paths in document]
        return Rows(([_cell(path, file), label] for label, paths in by_class for path in paths), ("image", "label"))
    if not any(map(names.is_image, keys)) and len(keys) <= _MAX_FIELDS:
        if any(isinstance(value, str) and names.is_image(value) for value in values):
            return _records([_flat(document)], file)  # JSON Lines with one line.
        if len(tables) == 1:
            return _rows(tables[0], file)  # The list, and a few notes about it.
        # pandas writes each column as an object by row number.
        columns = [[cell for _, cell in table] if isinstance(table, _Object) else table for table in tables]
        has_names = any(column and isinstance(column[0], str) for column in columns)
        if len(tables) == len(keys) and len(set(map(len, columns))) == 1 and has_names:
            records = (list(zip(keys, row, strict=True)) for row in zip(*columns, strict=True))
            return _rows_under(tuple(keys), records, file)
    if values and all(isinstance(value, _Object) for value in values):
        return _records([[("", key), *_flat(value)] for key, value in document], file)
    return Rows([[_cell(cell, file) for cell in pair] for pair in document])


def _rows_by_split(items: list[tuple[Any, str]], file: str) -> Rows:
    """The rows of `{"train": [...], "test": [...]}`, from each name, row or record and its split."""
    if all(isinstance(item, _Object) for item, _ in items):
        return _records([list(dict([*_flat(item), ("split", split)]).items()) for item, split in items], file)
    return _rows([[*(item if type(item) is list else [item]), split] for item, split in items], file)


def _fiftyone_rows(class_names: Any, labels: _Object, file: str) -> Rows:
    """The rows of FiftyOne's `labels.json`. A label is a name or an index in `class_names`, perhaps with more.

    An image with a list of labels gets a row for each.
    """
    each = ((name, x) for name, own in labels for x in ((own or [[]]) if type(own) is list else [own]))
    targets = ((name, dict(x).get("label") if isinstance(x, _Object) else x) for name, x in each)
    cells = [[_cell(cell, file) for cell in pair] for pair in targets]
    if type(class_names) is not list or not class_names:
        return Rows(cells, ("image", "label"), label=1)
    classes = {str(at): Class(name=_cell(name, file)) for at, name in enumerate(class_names)}
    index_of = {item.name: index for index, item in classes.items()} | {x: x for x in (*classes, _BLANK, "[]")}
    for number, row in enumerate(cells, 1):
        row[1] = row[1] if row[1] in index_of else row[1].removesuffix(".0")
        if row[1] not in index_of:
            raise DataError(f"{file}, entry {number}: {shorten(row[1])} is not among its classes. Add it to them.")
        row[1] = index_of[row[1]]
    return Rows(cells, ("image", "label"), label=1, classes=classes)


def _is_list_of_paths(value: Any) -> bool:
    """Whether a value lists the images of one class, as in Food-101's `{"pizza": ["pizza/1", ...]}`."""
    return type(value) is list and all(isinstance(x, str) and ("/" in x or names.is_image(x)) for x in value)


def _flat(record: _Object, prefix: str = "") -> list[tuple[str, Any]]:
    """A record's fields, with those of nested objects under their paths, such as `image.name`.

    A long path is cut, since every field below it gets a copy.
    """
    pairs: list[tuple[str, Any]] = []
    for key, value in record:
        pairs += _flat(value, f"{shorten(prefix + key)}.") if isinstance(value, _Object) else [(prefix + key, value)]
    return pairs


def _records(records: list[list[tuple[str, Any]]], file: str) -> Rows:
    """A column for each key that any record has, and a row for each record."""
    header = tuple(dict.fromkeys(key for record in records for key, _ in record))[:MAX_COLUMNS]
    return _rows_under(header, records, file)


def _rows_under(header: tuple[str, ...], records: Iterable[list[tuple[str, Any]]], file: str) -> Rows:
    """A row for each record, with its values in the header's order."""

    def row(number: int, record: list[tuple[str, Any]]) -> list[str]:
        fields = dict(record)
        if len(fields) < len(record):
            raise DataError(f"{file}, entry {number}: it has the same key twice. Keep one.")
        return [_cell(fields[key], file) if key in fields else "" for key in header]

    return Rows(starmap(row, enumerate(records, 1)), header)


def _cell(value: Any, file: str) -> str:
    """A value as text. A list of one value stands for that value."""
    while type(value) is list and len(value) == 1:
        value = value[0]
    if value is None:
        return _BLANK
    if isinstance(value, str):
        return text.cleaned(value.strip()) or _BLANK
    try:
        return json.dumps(value)
    except RecursionError as error:
        raise _too_deep(file) from error


def _parse_coco(content: str, file: str, multi_label: bool) -> Rows | None:
    """Parses COCO-style JSON, as iNaturalist uses it, into a row for each image. Returns None for any other text.

    An image without an annotation has no label. One with several categories is an error, unless `multi_label`.
    """
    if '"image_id"' not in content or '"images"' not in content:
        return None
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return None  # The general parser says where it is broken.
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return None
    try:
        return _coco_rows(document, file, multi_label)
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{file} looks like COCO's JSON, but an entry is faulty or lacks a key ({shorten(str(error))}). Images "
            "need id and file_name, and annotations image_id and category_id."
        ) from error


def _coco_rows(document: dict[str, Any], file: str, multi_label: bool) -> Rows:
    files = {str(image["id"]): text.cleaned(str(image["file_name"])) for image in document["images"]}
    if len(files) < len(document["images"]):
        raise DataError(f"{file}: two images have the same id. Give each its own.")
    classes = _coco_classes(document.get("categories", ()))
    labels: dict[str, list[str]] = {image: [] for image in files}
    for number, annotation in enumerate(document["annotations"], 1):
        image, label = str(annotation["image_id"]), str(annotation["category_id"])
        place = f"{file}, annotation {number}"
        if image not in files or (classes and label not in classes):
            unknown = f"category {label}" if image in files else f"image {image}"
            raise DataError(f"{place}: the file does not list the {shorten(unknown)}. Add it, or remove this.")
        if label not in labels[image]:
            labels[image].append(label)
        if len(labels[image]) > 1 and not multi_label:
            raise DataError(
                f"{place}: {shorten(files[image])} has the categories {labels[image][0]} and {label}. This file gives "
                "an image several labels. Pass --multi-label, or use a list with one label per image."
            )
    cells = [
        [name, tags.as_cell(labels[image]) if multi_label else "".join(labels[image])] for image, name in files.items()
    ]
    return Rows(cells, ("file_name", "category_id"), unit="image", label=1, classes=classes)


def _coco_classes(categories: list[dict[str, Any]]) -> dict[str, Class]:
    """A category's id means something only within its file, so a class keeps it only where names repeat."""
    name_of = {str(item["id"]): text.cleaned(str(item.get("name") or "").strip()) for item in categories}
    are_distinct = len(set(name_of.values()) - {""}) == len(name_of)
    return {id: Class("" if are_distinct else id, name) for id, name in name_of.items()}
