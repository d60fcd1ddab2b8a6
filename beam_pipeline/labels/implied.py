"""Labels that come with each image: in a `.cls` or `.json` member, in its record, or as a wnid in its path."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import pyarrow.compute as pc

from beam_pipeline.base.wording import choices, option
from beam_pipeline.errors import DataError
from beam_pipeline.labels import lists, plausibility
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Absent, Evidence, Proposal, propose
from beam_pipeline.sources import fetch, names
from beam_pipeline.tables import columns, files, json_rows, table
from beam_pipeline.tables.files import ListFile

_WNID_IN_NAME = re.compile(r"(?<![A-Za-z0-9])n\d{8}(?!\d)", re.ASCII)
_SIDECARS_SAMPLED = 20
_MAX_FIELDS = 64
_FILES_PER_BATCH = 1000


def from_cls_members(images: Images) -> list[Proposal]:
    """WebDataset's labels: `key.cls` holds that of `key.jpg`. One without an image counts as a missing image."""
    stored = _stored_labels(images)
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
    found = by_name(".cls members", "cls", images, label_of)
    return [replace(proposal, evidence=Evidence.STORED, missing=missing) for proposal in found]


def from_container(images: Images) -> list[Proposal]:
    """The labels that a container stores in the same record as each image."""
    own = next((container.labels for container in images.catalogue.containers() if container.labels), None)
    if own is None:
        return []
    found = by_name(own.description, "cls", images, _stored_labels(images).get)
    return [replace(proposal, evidence=Evidence.STORED, numbering=own.numbering) for proposal in found]


def from_wnid_folders(images: Images) -> list[Proposal]:
    """The wnid that the nearest folder above each image is named by. An inner archive counts as a folder."""

    @lru_cache(maxsize=4096)
    def wnid_of(folder: str) -> str | None:
        return next(filter(names.WNID.fullmatch, reversed(folder.split("/"))), None)

    description = "folders or inner archives named by wnid"
    found = by_name(description, "folders", images, lambda name: wnid_of(names.folder(name)))
    empty = {wnid: folder for folder in images.catalogue.empty_folders if (wnid := wnid_of(folder))}
    return [replace(x, places=x.places | {key: empty[key] for key in empty if key not in x.places}) for x in found]


def from_file_names(images: Images) -> list[Proposal]:
    """The wnid in each image's own name, as in `ILSVRC2012_val_00000001_n01751748.JPEG`."""

    def wnid_of(name: str) -> str | None:
        found = set(_WNID_IN_NAME.findall(names.base(name)))
        if len(found) > 1 and images.includes(name):
            raise DataError(f"{name} has two wnids in its name. Pass a list with --label-file.")
        return min(found, default=None)

    return by_name("the wnid in each file's name", "names", images, wnid_of)


def by_name(description: str, source: str, images: Images, label_of: Callable[[str], str | None]) -> list[Proposal]:
    """Proposes the labels that `label_of` gives for the images' names, in name order, if it gives any to this split."""
    every = images.names
    labelled = [(number, label) for number in images.everywhere if (label := label_of(every[number]))]
    # Going backwards leaves each label with the first image that has it.
    places = {label: every[number] for number, label in reversed(labelled)}
    found = propose(description, f"--labels-from {source}", sorted(labelled, key=lambda pair: every[pair[0]]), places)
    return [replace(found, source=source)] if found.count_among(images.included) else []


def _stored_labels(images: Images) -> dict[str, str]:
    """The labels that were read while listing, by the name of the member that holds each."""
    column = images.catalogue.table["label"]
    if not pc.any(pc.not_equal(column, "")).as_py():
        return {}
    labels = zip(images.names, column.to_pylist(), strict=True)
    return {name: label.strip("\ufeff \t\r\n") for name, label in labels if label}


def from_sidecars(images: Images) -> list[Proposal]:
    """Labels in a JSON file beside each image, as img2dataset and WebDataset write them.

    It proposes each field whose name says "label", or the one that --label-column names. Such files hold all sorts of
    things, so other fields do not count, and a sample shows whether to read them all.
    """
    sidecar_of = _sidecars(images)
    given = images.settings.label_column
    sample = _read_sidecars(table.spread(list(sidecar_of.values()), _SIDECARS_SAMPLED), images, strict=False)
    keys = dict.fromkeys(key for fields in sample for key in fields)
    header = [key for key in keys if key == given] or [key for key in keys if _is_wanted(key, given)]
    if len(header) > _MAX_FIELDS:
        raise DataError(
            f"{len(header):,} fields of the .json beside each image may hold its label: {choices(header, 5)}. "
            "Name one with --label-column."
        )
    if not header:
        return []
    members = sorted(sidecar_of, key=images.names.__getitem__)
    sidecars = [sidecar_of[member] for member in members]
    rows = [[fields.get(key, "") for key in header] for fields in _read_sidecars(sidecars, images, strict=True)]
    cells = [[images.names[member] for member in members], *map(list, zip(*rows, strict=True))]
    listed = table.Table("the .json beside each image", cells, range(1, len(members) + 1), "file", ("image", *header))
    judged = plausibility.judge_columns(listed, 0, discovered=True)
    proposals = []
    for at, key in enumerate(header, 1):
        found = lists.of_column(
            f"the field {key} of the .json beside each image",
            f"--labels-from sidecars {option('--label-column', key)}",
            listed.columns[at],
            dict(zip(members, range(len(members)), strict=True)),
            lambda row: images.names[sidecars[row]],
        )
        judgement = judged.get(at, plausibility.implausible("is empty"))
        # One step lower than in a list: a field called "category" does not beat class folders.
        evidence = Evidence.NAMED if given else Evidence(max(0, judgement.evidence - 1))
        objection = "" if given else judgement.objection
        proposals.append(replace(found, source="sidecars", evidence=evidence, objection=objection, is_sole_column=True))
    return proposals


def _is_wanted(key: str, given: str | None) -> bool:
    plain = columns.plain(key)
    return plain == columns.plain(given) if given else bool(columns.says_label(plain))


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
