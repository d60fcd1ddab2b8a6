"""Labels that come with each image: in a `.cls` or `.json` member, in its container, or in its path."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base.wording import choices, shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import list_columns
from beam_pipeline.labels.candidate import Absent, Candidate, Standing, from_column, with_labels
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import IDS
from beam_pipeline.sources import fetch, names
from beam_pipeline.tables import columns, files, json_rows, table, text
from beam_pipeline.tables.files import ListFile

_WNID_IN_NAME = r"(?:^|[^A-Za-z0-9])(?P<wnid>n\d{8})(?:\D|$)"
# What a menu tries as --label-pattern: all before the number that a name ends in, and a name's first word.
_USUAL_PATTERNS = (r"([^/]+?)[ ._(-]+\d+\)?\.\w+$", r"(?:^|/)([^/._]+)[._][^/]+\.\w+$")
_SIDECARS_SAMPLED = 20
_MAX_FIELDS = 64
_FILES_PER_BATCH = 1000


def stored(images: Images) -> list[Candidate]:
    """The labels in `.cls` members, or those that a container such as CIFAR's stores with each image."""
    column = images.catalogue.table["label"]
    if not pc.any(pc.not_equal(column, "")).as_py():
        return []
    labels = {name: x.strip("\ufeff \t\r\n") for name, x in zip(images.names, column.to_pylist(), strict=True) if x}
    found = _from_cls_members(images, labels)
    own = next((container.labels for container in images.catalogue.containers() if container.labels), None)
    if own and not found:
        in_container = _by_member(own.description, "cls", images, _for_each_name(labels.get, images))
        found = [replace(candidate, numbering=own.numbering) for candidate in in_container]
    return [replace(candidate, standing=Standing.STATED) for candidate in found]


def from_wnid_folders(images: Images) -> list[Candidate]:
    """The wnid that the nearest folder above each image is named by. An inner archive counts as a folder."""

    def wnid_of(folder: str) -> str | None:
        return next(filter(names.WNID.fullmatch, reversed(folder.split("/"))), None)

    empty = list(filter(None, map(wnid_of, images.catalogue.empty_folders)))
    found = by_folder("folders or inner archives named by wnid", images, wnid_of)
    return [replace(candidate, labels=with_labels(candidate.labels, empty)) for candidate in found]


def from_file_names(images: Images) -> list[Candidate]:
    """The wnid in each image's own name, as in `ILSVRC2012_val_00000001_n01751748.JPEG`."""
    bases = pc.replace_substring_regex(images.catalogue.table["name"].combine_chunks(), "(?s)^.*/", "")
    first, last = (pc.struct_field(pc.extract_regex(bases, x + _WNID_IN_NAME), "wnid") for x in ("", "(?s)^.*"))
    has_two = pc.not_equal(first, last).fill_null(False).to_numpy(zero_copy_only=False) & images.is_taken
    if has_two.any():
        raise DataError(
            f"{images.names[int(has_two.argmax())]} has two wnids in its name. Pass a list with --label-file."
        )
    return _by_member("the wnid in each file's name", "names", images, first)


def from_pattern(images: Images, pattern: str) -> list[Candidate]:
    """What the one group of `pattern` finds in each image's path. Without --numbering, numbers are names too."""
    search = re.compile(pattern).search

    def label_of(name: str) -> str | None:
        return text.composed(found[1]) if (found := search(text.composed(name))) and found[1] else None

    cells = pc.if_else(images.included, _for_each_name(label_of, images), None)
    return [
        replace(
            found,
            standing=Standing.STATED,
            picked_by=({"label_pattern": pattern},),
            numbering=IDS,
            classes={}
            if images.settings.numbering
            else {x: Class(name=x) for x in found.labels if text.integer(x) is not None},
        )
        for found in _by_member(f"what {shorten(pattern)} finds in each name", "pattern", images, cells)
    ]


def usual_patterns(images: Images) -> list[Candidate]:
    """For a menu: the first of a few patterns that finds classes in the names of all images."""
    for pattern in _USUAL_PATTERNS:
        for found in from_pattern(images, pattern):
            if len(found.members) == len(images.numbers) and 1 < len(found.labels) <= len(found.members) / 2:
                return [replace(found, standing=Standing.OFFERED, title="the start of each file's name")]
    return []


def by_folder(title: str, images: Images, label_of: Callable[[str], str | None]) -> list[Candidate]:
    """The labels that `label_of` gives for the images' folders, if it gives any to this split."""
    folders = images.folders
    labels = pa.array(map(label_of, folders.dictionary.to_pylist()), pa.large_string())
    return _by_member(title, "folders", images, labels.take(folders.indices))


def _by_member(title: str, source: str, images: Images, cells: pa.Array) -> list[Candidate]:
    """The candidate with these cells, one for each member, in name order. None if it labels no image of this split."""
    if cells.null_count == len(cells):
        return []
    order = images.in_name_order
    found = from_column(title, source, cells.take(order), order, lambda at: images.names[order[at]])
    return [found] if found.count_among(images.included) else []


def _for_each_name(label_of: Callable[[str], str | None], images: Images) -> pa.Array:
    return pa.array((label_of(name) or None for name in images.names), pa.large_string())


def _from_cls_members(images: Images, stored: dict[str, str]) -> list[Candidate]:
    """WebDataset's labels: `key.cls` holds that of `key.jpg`. One without an image counts as a missing image."""
    by_stem = {name[: -len(".cls")]: label for name, label in stored.items() if not names.is_image(name)}
    if not by_stem:
        return []
    image_names = [name for name in images.names if names.is_image(name)]
    image_stems = {*map(names.without_image_extension, image_names), *map(names.webdataset_key, image_names)}
    # `key.target.cls` belongs to `key.input.jpg`, unless the sample has several labels.
    by_key: dict[str, list[str]] = {}
    for stem in by_stem.keys() - image_stems:
        by_key.setdefault(names.webdataset_key(stem), []).append(stem)
    for key, (stem, *others) in by_key.items():
        if key in image_stems and key not in by_stem and not others:
            by_stem[key] = by_stem.pop(stem)

    def label_of(name: str) -> str | None:
        # An image whose container gave it a label keeps that.
        own = stored.get(name) or by_stem.get(names.without_image_extension(name))
        return own or by_stem.get(names.webdataset_key(name))

    without_image = (stem for stem in by_stem if stem not in image_stems and images.includes(stem + ".cls"))
    missing = tuple(Absent(stem, stem + ".cls", by_stem[stem]) for stem in without_image)
    found = _by_member(".cls members", "cls", images, _for_each_name(label_of, images))
    return [replace(candidate, missing=missing) for candidate in found]


def from_sidecars(images: Images) -> list[Candidate]:
    """Labels in a JSON file beside each image, as img2dataset and WebDataset write them.

    Each field whose name says "label" is a candidate, or the one that --label-column names. Such files hold all sorts
    of things, so other fields do not count, and a sample shows whether to read them all.
    """
    sidecar_of, given = _sidecars(images), images.settings.label_column
    sample = _read_sidecars(table.spread(list(sidecar_of.values()), _SIDECARS_SAMPLED), images, strict=False)
    keys = list(dict.fromkeys(key for fields in sample for key in fields))
    is_wanted = (lambda key: columns.plain(key) == columns.plain(given)) if given else columns.says_label
    header = [given] if given and given in keys else list(filter(is_wanted, keys))
    if len(header) > _MAX_FIELDS:
        raise DataError(
            f"{len(header):,} fields of the .json beside each image may hold its label: {choices(header, 5)}. "
            "Name one with --label-column."
        )
    if not header:
        return []
    members = [member for member in images.in_name_order.tolist() if member in sidecar_of]
    sidecars = [sidecar_of[member] for member in members]
    rows = [[fields.get(key, "") for key in header] for fields in _read_sidecars(sidecars, images, strict=True)]
    found = []
    for key, cells in zip(header, zip(*rows, strict=True), strict=True):
        title = f"the field {key} of the .json beside each image"
        labels = list_columns.without_blanks(cells)
        field = from_column(title, "sidecars", labels, np.array(members), lambda at: images.names[sidecars[at]])
        field = replace(field, picked_by=({"labels_from": "sidecars", "label_column": key},))
        is_constant = len(field.labels) == 1 < len(members) and not given
        found.append(replace(field, standing=Standing.OFFERED, doubt="it has one value") if is_constant else field)
    return found


def _sidecars(images: Images) -> dict[int, int]:
    """For each image that has one, the number of its `.json`: `a.json` or `a.jpg.json` for `a.jpg`."""
    by_key = {name[: -len(".json")]: at for at, name in enumerate(images.names) if name.endswith((".json", ".JSON"))}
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
