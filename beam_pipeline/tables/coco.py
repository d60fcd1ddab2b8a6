"""COCO-style JSON, as iNaturalist and others use it: images, annotations and categories, joined by their ids."""

import json
from typing import Any

from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.tables import text

HEADER = ("file_name", "category_id")


def parse(content: str, file: str) -> tuple[list[list[str]], dict[str, Class]] | None:
    """A row for each image, and each category by its id. None if the text is not such a document.

    An image without an annotation has no label. Raises `DataError` if one has annotations of several categories.
    """
    if '"image_id"' not in content or '"images"' not in content:
        return None
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        return None  # The general reader of JSON says where it is broken.
    if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
        return None
    try:
        return _joined(document, file)
    except (KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{file} looks like COCO's JSON, but an entry is faulty or lacks a key ({shorten(str(error))}). Images "
            "need id and file_name, and annotations image_id and category_id."
        ) from error


def _joined(document: dict[str, Any], file: str) -> tuple[list[list[str]], dict[str, Class]]:
    names = {str(image["id"]): text.cleaned(str(image["file_name"])) for image in document["images"]}
    if len(names) < len(document["images"]):
        raise DataError(f"{file}: two images have the same id. Give each its own.")
    classes = _classes(document.get("categories", ()))
    labels: dict[str, str] = {}
    for number, annotation in enumerate(document["annotations"], 1):
        image, label = str(annotation["image_id"]), str(annotation["category_id"])
        place = f"{file}, annotation {number}"
        if image not in names or (classes and label not in classes):
            unknown = f"category {label}" if image in names else f"image {image}"
            raise DataError(f"{place}: the file does not list the {shorten(unknown)}. Add it, or remove this.")
        if labels.setdefault(image, label) != label:
            raise DataError(
                f"{place}: {shorten(names[image])} has the categories {labels[image]} and {label}. This file gives an "
                "image several labels, and the output holds exactly one. Use a list with one label an image."
            )
    return [[name, labels.get(image, "")] for image, name in names.items()], classes


def _classes(categories: list[dict[str, Any]]) -> dict[str, Class]:
    """A category's id means something only within its file, so a class keeps it only where names repeat."""
    names = {str(item["id"]): text.cleaned(str(item.get("name") or "").strip()) for item in categories}
    are_distinct = len(set(names.values()) - {""}) == len(names)
    return {id: Class("" if are_distinct else id, name) for id, name in names.items()}
