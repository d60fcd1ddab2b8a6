"""Labels and splits in a JSON file beside each image, as img2dataset and WebDataset write them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import choices
from beam_pipeline.errors import DataError
from beam_pipeline.labels import list_columns, lists
from beam_pipeline.labels.candidate import Candidate, Standing, from_column
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.sources import fetch, names
from beam_pipeline.tables import columns, files, json_rows, table
from beam_pipeline.tables.files import ListFile

_TITLE = "the .json beside each image"
_SAMPLED = 20
_MAX_FIELDS = 64
_FILES_PER_BATCH = 1000


def candidates(images: Images) -> list[Candidate]:
    """A candidate for each field whose name says "label", or for the one that --label-column names."""
    given, found = images.settings.label_column, []
    members, sidecars, fields = _fields(images, given, columns.says_label)
    for key, cells in fields.items():
        labels = list_columns.without_blanks(cells)
        title = f"the field {key} of {_TITLE}"
        field = from_column(title, "sidecars", labels, np.array(members), lambda at: images.names[sidecars[at]])
        field = replace(field, picked_by=({"labels_from": "sidecars", "label_column": key},))
        is_constant = len(field.labels) == 1 < len(members) and not given
        found.append(replace(field, standing=Standing.OFFERED, doubt="it has one value") if is_constant else field)
    return found


def of_splits(images: Images) -> list[ImageList]:
    """The fields whose names speak of splits, or the one that --split-column names, as a list. Or nothing."""
    if images.settings.split_column == "none":
        return []
    members, _, fields = _fields(images, images.settings.column_of_splits, split_names.is_header)
    return [lists.of_fields(_TITLE, members, fields, images)] if fields else []


def _fields(
    images: Images, given: str | None, is_wanted: Callable[[str], bool]
) -> tuple[list[int], list[int], dict[str, list[str]]]:
    """The images that have a sidecar, in name order; their sidecars; and the cells of the `given` or wanted fields.

    Such files hold all sorts of things, so a sample shows whether to read them all.
    """
    sidecar_of = _sidecars(images)
    sample = _read_sidecars(table.spread(list(sidecar_of.values()), _SAMPLED), images, strict=False)
    keys = list(dict.fromkeys(key for fields in sample for key in fields))
    header = [key for key in keys if (columns.plain(key) == columns.plain(given) if given else is_wanted(key))]
    header = [given] if given and given in keys else header
    if len(header) > _MAX_FIELDS:
        raise DataError(
            f"{len(header):,} fields of {_TITLE} may hold its label or its split: {choices(header, 5)}. "
            "Name one with --label-column or --split-column."
        )
    members = [member for member in images.in_name_order.tolist() if member in sidecar_of] if header else []
    sidecars = [sidecar_of[member] for member in members]
    rows = [[fields.get(key, "") for key in header] for fields in _read_sidecars(sidecars, images, strict=True)]
    return members, sidecars, dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def _sidecars(images: Images) -> dict[int, int]:
    """For each image that has one, the number of its `.json`: `a.json` or `a.jpg.json` for `a.jpg`."""
    others = images.other_files
    by_key = {name[: -len(".json")]: at for at, name in others.items() if name.endswith((".json", ".JSON"))}
    found = {}
    for at, name in enumerate(images.names if by_key else ()):
        if names.is_image(name):
            keys = (name, names.without_image_extension(name), names.webdataset_key(name))
            if key := next((key for key in keys if key in by_key), None):
                found[at] = by_key[key]
    return found


def _read_sidecars(numbers: Sequence[int], images: Images, *, strict: bool) -> Iterator[dict[str, str]]:
    """Each file's fields. One that is no JSON object is an error if `strict`, and else has none."""
    for start in range(0, len(numbers), _FILES_PER_BATCH):
        members = images.catalogue.members(numbers[start : start + _FILES_PER_BATCH])
        for member in members:
            files.check_size(member.place, member.length, images.settings.limits)
        readable = [member for member in members if not member.problem]
        contents = fetch.fetch(readable)
        for member in members:
            content = member.problem or next(contents)
            try:
                if not isinstance(content, bytes):
                    raise DataError(f"{member.place}: {content}.")
                yield json_rows.fields(ListFile(member.place, content), images.settings.limits)
            except DataError:
                if strict:
                    raise
                yield {}
