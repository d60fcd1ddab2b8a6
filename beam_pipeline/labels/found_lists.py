"""Reads the list of --label-file, and finds the lists among the input's own members.

A table that knows an image only by an id is joined with the list that has the ids' names, as in CUB-200 and NABirds.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, compress

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Texts
from beam_pipeline.errors import DataError
from beam_pipeline.labels import devkit, lists
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, files, table, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import Table

_UNREAD_EXTENSIONS = ("xlsx", "xls", "ods", "mat", "npy")
# Files with one of these words in their names are no tables. A sample submission has made-up answers.
IGNORED_WORDS = ("readme", "license", "licence", "submission")
_MAX_LISTS = 64
_SAMPLE_CHARACTERS, _SAMPLE_LINES, _SAMPLE_WORDS = 200_000, 100, 64
# How many more lines than images a table with a row for each may have.
MAX_TITLE_LINES = 2


@dataclass(frozen=True)
class Lists:
    """The list of --label-file, and the tables in the source."""

    # Those that name images, that of --label-file first.
    of_images: list[ImageList] = field(default_factory=list)
    # The text files that name none, such as a README or a list of classes; and the names of tables that are not read.
    others: list[ListFile] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    # The errors of lists that cannot be read; and of those that have no name in common with the images.
    faults: list[DataError] = field(default_factory=list)
    unrelated: list[DataError] = field(default_factory=list)
    # Those of the faults whose list is named for a split.
    faults_of_splits: list[DataError] = field(default_factory=list)

    @property
    def for_labels(self) -> list[ImageList]:
        """That of --label-file, or else all that name images."""
        return [listed for listed in self.of_images if not listed.file.discovered] or self.of_images


def read(images: Images, label_file: ListFile | None) -> Lists:
    """Pairs each list with the images. Raises `DataError` only for a fault in `label_file`."""
    settings, tables = images.settings, _tables(images)
    texts = [at for at in tables if names.extension(images.names[at]) in names.LIST_EXTENSIONS][:_MAX_LISTS]
    found = Lists(unread=[images.names[at] for at in tables if at not in texts])
    for number in texts:
        if label_file and label_file.member == images.names[number]:
            continue
        notes: Sequence[str] = ()
        try:
            file = replace(files.of_member(number, images.catalogue, settings, len(texts)), discovered=True)
            if not _names_images(file, images):
                found.others.append(file)
                continue
            notes = text.notes_on_encoding(file)
            found.of_images.append(lists.pair(table.parse(file, settings.limits, images.knows), file, images))
        except DataError as error:
            is_unrelated = isinstance(error, lists.NothingInCommon | columns.NoSuchColumn)
            (found.unrelated if is_unrelated else found.faults).append(text.with_notes(error, notes))
            base = names.base(images.names[number])
            if not is_unrelated and (split_names.split_of(base) or split_names.is_list_of_splits(base)):
                found.faults_of_splits.append(error)
    keys = list(found.of_images)
    for file in list(found.others):
        if found_by_id := _joined_by_id(file, keys):
            joined, key = found_by_id
            found.of_images.append(joined)
            found.others.remove(file)
            if key in found.of_images and len(key.table.columns) == 2:  # It only gives the ids.
                found.of_images.remove(key)
    if label_file:
        found.of_images.insert(0, _of_label_file(label_file, images, keys))
    return found


def of_devkit(images: Images) -> list[ImageList]:
    """The labels of a devkit that was passed as a further input, with its class map."""
    others = images.other_files
    if (found := devkit.find(list(others.values()))) is None:
        return []
    labels, class_map = (files.of_member(list(others)[at], images.catalogue, images.settings) for at in found)
    return [replace(lists.pair(table.parse(labels, images.settings.limits), labels, images), class_file=class_map)]


def _of_label_file(file: ListFile, images: Images, keys: Sequence[ImageList]) -> ImageList:
    limits, class_map = images.settings.limits, None
    if devkit.is_archive(file):
        file, class_map = devkit.unpack(file, limits)
    try:
        listed = lists.pair(table.parse(file, limits, images.knows), file, images)
    except lists.NothingInCommon:
        if not (joined := _joined_by_id(file, keys)):
            raise
        listed, _ = joined
    if fault := listed.fault_for_labels:
        raise fault
    return replace(listed, class_file=class_map)


def _tables(images: Images) -> list[int]:
    """The members that may be tables, those nearest the top first."""
    extensions, every = names.LIST_EXTENSIONS + _UNREAD_EXTENSIONS, images.other_files
    found = [at for at, name in every.items() if names.extension(name) in extensions]
    if found:  # A caption or an annotation beside an image is not a table.
        stems = {names.base(every[at]).rpartition(".")[0] for at in found}
        for base in map(names.base, compress(images.names, images.catalogue.is_image)):
            stems.difference_update((base, base.rpartition(".")[0]))
        found = [at for at in found if names.base(every[at]).rpartition(".")[0] in stems]
        found = [at for at in found if not names.is_hidden(every[at])] or found
    return sorted(
        (at for at in found if set(split_names.words(names.base(every[at]))).isdisjoint(IGNORED_WORDS)),
        key=lambda x: (every[x].count("/"), every[x]),
    )


def _names_images(file: ListFile, images: Images) -> bool:
    """Whether a file of unknown purpose starts like a list of images. That spares parsing every large table."""
    content = file.data[:_SAMPLE_CHARACTERS].decode("ascii", "replace")  # Enough to see that an unreadable one is one.
    with suppress(DataError):
        content = text.decode(file)
    sample, is_json = content[:_SAMPLE_CHARACTERS], content.lstrip()[:1] in ("[", "{")
    lines = [line for line in sample.split("\n") if line.strip()][:_SAMPLE_LINES]
    rows = [re.findall(r"[^\s,;|:\"'\[\]{}]+", line)[:_SAMPLE_WORDS] for line in lines]
    if is_json:
        rows = [re.findall(r'"([^"\n]{1,1000})"', sample)[: _SAMPLE_LINES * _SAMPLE_WORDS]]
    # Any table has numbers, so they count as names only below an `id`, or in a list about as long as the source.
    numbers_count = is_json or 2 * content.count("\n") >= images.count or re.search(r"(?i)id\b", "".join(lines[:1]))
    known = {
        x for x in set(chain(*rows)) if names.is_image(x) or ((numbers_count or not x.isdecimal()) and images.knows(x))
    }
    if is_json:
        return bool(known) or ('"file_name"' in content and '"category_id"' in content)
    return bool(known) and 2 * min(len(known), sum(not known.isdisjoint(row) for row in rows)) >= len(rows) - 1


def _joined_by_id(file: ListFile, keys: Sequence[ImageList]) -> tuple[ImageList, ImageList] | None:
    """The table in `file` with names in place of ids, and the first of `keys` that has just those ids."""
    lines = max(map(file.data.strip().count, (b"\n", b"\r"))) + 1  # Counting spares parsing each README.
    near = [key for key in keys if 0 <= lines - len(key.table) <= MAX_TITLE_LINES]
    with suppress(DataError):  # A file that cannot be read as a table is no table of ids.
        by_id = table.parse(file, near[0].images.settings.limits) if near else None
        for key in near:
            if by_id and (named := _with_names(by_id, key)):
                return lists.pair(named, replace(file, beside=key.file.beside), key.images), key
    return None


def _with_names(by_id: Table, key: ImageList) -> Table | None:
    titles = max(0, len(by_id) - len(key.table))
    ids = by_id.columns[0][titles:]
    for cells in key.table.columns:
        if key.name is not None and by_id.columns[1:] and len(set(cells)) == len(cells) and set(cells) == set(ids):
            name_of = dict(zip(cells, key.table.columns[key.name], strict=True))
            named = [*by_id.columns[0][:titles], *map(name_of.__getitem__, ids)]
            return replace(by_id, columns=[Texts.of(named), *by_id.columns[1:]])
    return None
