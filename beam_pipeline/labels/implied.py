"""Labels that come with each image: in a `.cls` member, in its container, or in its path."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Texts, to_mask
from beam_pipeline.base.wording import shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import Absent, Candidate, Standing, from_column, with_labels
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import IDS
from beam_pipeline.sources import names
from beam_pipeline.tables import text

_WNID_IN_NAME = r"(?:^|[^A-Za-z0-9])(?P<wnid>n\d{8})(?:\D|$)"
# What a menu tries as --label-pattern: all before the number that a name ends in, and a name's first word.
_USUAL_PATTERNS = (r"([^/]+?)[ ._(-]+\d+\)?\.\w+$", r"(?:^|/)([^/._]+)[._][^/]+\.\w+$")


def stored(images: Images) -> list[Candidate]:
    """The labels in `.cls` members, or those that a container such as CIFAR's stores with each image."""
    if not images.catalogue.has("label").any():
        return []
    column = Texts(images.catalogue.table["label"].cast(pa.string()))
    labels = {name: x.strip("\ufeff \t\r\n") for name, x in zip(images.names, column, strict=True) if x}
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
    if not images.names.matching(r"n\d{8}[^/]*$").any():
        return []

    def wnids(before: str, paths: pa.Array) -> pa.Array:
        bases = pc.replace_substring_regex(paths, "(?s)^.*/", "")
        return pc.struct_field(pc.extract_regex(bases, before + _WNID_IN_NAME), "wnid")

    first, last = (images.names.mapped(partial(wnids, before)) for before in ("", "(?s)^.*"))
    has_two = to_mask(pc.not_equal(first, last)) & images.is_taken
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
            is_whole = len(found.members) == images.count and not all(map(split_names.is_split, found.labels))
            if is_whole and 1 < len(found.labels) <= len(found.members) / 2:
                return [replace(found, standing=Standing.OFFERED, title="the start of each file's name")]
    return []


def by_folder(title: str, images: Images, label_of: Callable[[str], str | None]) -> list[Candidate]:
    """The labels that `label_of` gives for the images' folders, if it gives any to this split."""
    folders = images.catalogue.folders
    labels = pa.array(map(label_of, folders.dictionary.to_pylist()), pa.large_string())
    return _by_member(title, "folders", images, labels.dictionary_encode().take(folders.indices))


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
