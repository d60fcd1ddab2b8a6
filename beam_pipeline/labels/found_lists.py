"""Lists among the input's own members, which no option names.

A table that knows an image only by an id is joined with the list that has the ids' names, as in CUB-200 and NABirds.
Lists that cover separate images, such as train.txt and val.txt, are merged into one source.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import examples, option
from beam_pipeline.errors import DataError
from beam_pipeline.labels import devkit, lists
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Evidence, Proposal
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, files, table, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import Table

_LIST_EXTENSIONS = ("txt", "csv", "tsv", "json", "jsonl", "lst", "list")
_MAX_LISTS = 64
_SAMPLE_CHARACTERS = 200_000
# CUB-200's and NABirds' file of this name marks the training images with a 1.
_TRAINING_FLAGS, _SPLIT_OF_FLAG = "train_test_split.txt", {"0": "test", "1": "train"}
_MAX_TITLE_LINES = 2


@dataclass(frozen=True)
class Found:
    """The proposals and the errors of the lists in a source."""

    proposals: list[Proposal] = field(default_factory=list)
    # The errors of lists that may be meant as the labels, and cannot be read.
    faults: list[DataError] = field(default_factory=list)
    # The errors of lists that name no image of the source, or lack the column that the user has named.
    unrelated: list[DataError] = field(default_factory=list)


@dataclass(frozen=True)
class _ListColumn:
    """One column of a list in the source."""

    member: str  # The list's name in the source.
    shape: tuple[str | int, ...]  # Equal for the same column of lists with the same layout.
    proposal: Proposal


def from_lists(images: Images) -> Found:
    """Proposes each column of each text file that names images, itself or through ids that another list explains."""
    found = Found()
    read: list[_ListColumn] = []
    of_images, others = text_files(images)
    for file, joined in [*((file, None) for file in of_images), *join_by_id(others, of_images, images)]:
        try:
            whole = joined or table.parse(file, images.settings.limits, images.knows)
            shape, by_column = _shape(whole, images), lists.proposals(whole, file, images)
            read += [_ListColumn(file.member, (*shape, at), proposal) for at, proposal in by_column.items()]
        except lists.NamesAlone:
            continue
        except (lists.NothingInCommon, columns.NoSuchColumn) as error:
            found.unrelated.append(text.with_notes(error, text.notes_on_encoding(file)))
        except DataError as error:
            found.faults.append(text.with_notes(error, text.notes_on_encoding(file)))
    return replace(found, proposals=_merge_parts(read, images.settings.split_in_source))


def from_devkit(images: Images) -> list[Proposal]:
    """The labels of a devkit that was passed as a further input, with its class map."""
    numbers = devkit.find(images.names)
    if numbers is None:
        return []
    labels, class_map = (files.of_member(number, images.catalogue, images.settings) for number in numbers)
    proposals = lists.proposals(table.parse(labels, images.settings.limits), labels, images).values()
    return [replace(x, flags="--labels-from list", evidence=Evidence.DECLARED, class_file=class_map) for x in proposals]


def text_files(images: Images) -> tuple[list[ListFile], list[ListFile]]:
    """The members that may be lists: those that name images, and the others, such as a README or a list of classes."""
    of_images: list[ListFile] = []
    others: list[ListFile] = []
    candidates = _candidates(images)
    for number in candidates:
        file = replace(files.of_member(number, images.catalogue, images.settings, len(candidates)), discovered=True)
        (of_images if _names_images(file, images) else others).append(file)
    return of_images, others


def _candidates(images: Images) -> list[int]:
    """The members that may be lists, those nearest the top first."""
    found = [number for number, name in enumerate(images.names) if names.extension(name) in _LIST_EXTENSIONS]
    if found:  # A caption or an annotation beside an image is not a list.
        bases = [names.base(name) for name in images.names if names.is_image(name)]
        stems = {*bases, *map(names.without_image_extension, bases)}
        found = [number for number in found if names.base(images.names[number]).rpartition(".")[0] not in stems]
        found = [number for number in found if not names.is_hidden(images.names[number])] or found
    return sorted(found, key=lambda number: (images.names[number].count("/"), images.names[number]))[:_MAX_LISTS]


def _names_images(file: ListFile, images: Images) -> bool:
    """Whether a file of unknown purpose starts like a list of images."""
    content = file.data[:_SAMPLE_CHARACTERS].decode("ascii", "replace")  # Enough to see that an unreadable one is one.
    with suppress(DataError):
        content = text.decode(file)

    def names_an_image(words: Sequence[str], enough: int) -> bool:
        not_numbers = (word for word in words[:enough] if not word.isdecimal())
        return any(map(names.is_image, words)) or any(map(images.knows, not_numbers))

    if content.lstrip()[:1] in ("[", "{"):
        return names_an_image(re.findall(r'"([^"\n]{1,1000})"', content[:_SAMPLE_CHARACTERS]), 200) or (
            '"file_name"' in content and '"category_id"' in content
        )
    lines = [line for line in content[:_SAMPLE_CHARACTERS].split("\n") if line.strip()][:100]
    rows = [re.split(r"[\s,;|:\"'\[\]{}]+", line) for line in lines]
    if len(rows) > 1 and re.search(r"(?i)^\W*(image_?)?id\b", lines[0]):  # Then a bare number may be a name.
        return 2 * sum(names_an_image(row, 4) or images.knows(row[0]) for row in rows[1:]) >= len(rows) - 1
    return bool(rows) and 2 * sum(names_an_image(row, 4) for row in rows) >= len(rows)


def _shape(whole: Table, images: Images) -> tuple[str | int, ...]:
    """What two lists have in common if they are parts of one."""
    name = columns.name_column(whole, images.settings.name_column, images.knows)
    return (len(whole.columns), *map(columns.plain, columns.data_rows(whole, name, images.knows).header))


def join_by_id(
    by_ids: Sequence[ListFile], keys: Sequence[ListFile], images: Images
) -> Iterator[tuple[ListFile, Table]]:
    """Yields each of `by_ids` whose first column has just the ids of one of `keys`, with names in their place."""
    line_count, names_by_id = cache(_line_count), cache(lambda key: _names_by_id(key, images))
    for file in by_ids:
        # Counting lines spares reading a large list for each README.
        near = [key for key in keys if abs(line_count(file) - line_count(key)) <= _MAX_TITLE_LINES]
        if not near:
            continue
        with suppress(DataError):  # A file that cannot be read as a table is no table of ids.
            by_id = table.parse(file, images.settings.limits)
            for key in near:
                if found := _with_names(by_id, names_by_id(key)):
                    yield replace(file, beside=key.beside), found
                    break


def _line_count(file: ListFile) -> int:
    return max(map(file.data.strip().count, (b"\n", b"\r")))


def _names_by_id(key: ListFile, images: Images) -> list[dict[str, str]]:
    """For each column of a list that has another value in every row: the image's name by that value."""
    with suppress(DataError):
        whole = table.parse(key, images.settings.limits, images.knows)
        name = columns.name_column(whole, None, images.knows)
        if name is not None:
            rows = columns.data_rows(whole, name, images.knows)
            ids = (rows.columns[at] for at in columns.beside_names(rows, name))
            return [dict(zip(cells, rows.columns[name], strict=True)) for cells in ids if len(set(cells)) == len(rows)]
    return []


def _with_names(by_id: Table, names_by_id: Sequence[dict[str, str]]) -> Table | None:
    if len(by_id.columns) < 2:
        return None
    ids = by_id.columns[0]
    for name_of in names_by_id:
        if name_of.keys() == set(ids[-len(name_of) :]):
            titles = len(ids) - len(name_of)
            cells = [[*ids[:titles], *map(name_of.__getitem__, ids[titles:])], *by_id.columns[1:]]
            if names.base(by_id.file).endswith(_TRAINING_FLAGS):
                cells[1] = [_SPLIT_OF_FLAG.get(flag, flag) for flag in cells[1]]
            return replace(by_id, columns=cells)
    return None


def _merge_parts(listed: Sequence[_ListColumn], split: str) -> list[Proposal]:
    """The columns' proposals, with those joined that are parts of one.

    Where the parts are named after different splits, a further proposal says which split each image belongs to.
    """
    proposals = [column.proposal for column in listed if column.proposal.evidence is Evidence.IMPLAUSIBLE]
    plausible = [column for column in listed if column.proposal.evidence is not Evidence.IMPLAUSIBLE]
    for alike in _grouped(plausible, lambda column: (column.shape, column.proposal.names_splits)):
        # Where lists overlap there are several sources, as with a coarse and a fine list for each split.
        for family in [alike] if _are_separate(alike) else _grouped(alike, _name_without_split):
            for parts in _separate_runs(family):
                proposals += _merged(parts, split) if len(parts) > 1 else [parts[0].proposal]
    return proposals


def _grouped(listed: Sequence[_ListColumn], key: Callable[[_ListColumn], Hashable]) -> list[list[_ListColumn]]:
    groups = defaultdict(list)
    for column in listed:
        groups[key(column)].append(column)
    return list(groups.values())


def _name_without_split(column: _ListColumn) -> tuple[str, ...]:
    return tuple(word for word in split_names.words(names.base(column.member)) if not split_names.is_split(word))


def _are_separate(listed: Sequence[_ListColumn]) -> bool:
    members = np.concatenate([column.proposal.members for column in listed])
    return len(np.unique(members)) == len(members)


def _separate_runs(listed: Sequence[_ListColumn]) -> list[list[_ListColumn]]:
    """Puts each column with the first others that it shares no image with."""
    runs: list[list[_ListColumn]] = []
    for column in listed:
        run = next((run for run in runs if _are_separate([*run, column])), None)
        if run is None:
            runs.append([column])
        else:
            run.append(column)
    return runs


def _merged(parts: Sequence[_ListColumn], split: str) -> Iterator[Proposal]:
    proposals = [part.proposal for part in parts]
    places = {label: place for proposal in proposals for label, place in proposal.places.items()}
    code_of = {label: code for code, label in enumerate(places)}
    classes = {label: item for proposal in proposals for label, item in proposal.classes.items()}
    if any(classes[label] != item for proposal in proposals for label, item in proposal.classes.items()):
        yield from proposals  # Each numbers its classes in its own way.
        return
    splits = [split_names.split_of(names.base(part.member)) or split_names.split_of(part.member) for part in parts]
    whole = replace(
        proposals[0],
        description=f"{proposals[0].description}; and likewise {examples(part.member for part in parts[1:])}",
        title=f"{proposals[0].title} and likewise {examples(part.member for part in parts[1:])}",
        flags=_flags(parts, splits, split),
        members=np.concatenate([proposal.members for proposal in proposals]),
        codes=np.concatenate([np.array([code_of[x] for x in part.labels], np.int64)[part.codes] for part in proposals]),
        places=places,
        evidence=max(proposal.evidence for proposal in proposals),
        must_be_named=all(proposal.must_be_named for proposal in proposals),
        missing=tuple(item for proposal in proposals for item in proposal.missing),
        counts_rows=all(proposal.counts_rows for proposal in proposals),
        classes=classes,
        lists=tuple(listed for proposal in proposals for listed in proposal.lists),
        named_for=splits[0] if len(set(splits)) == 1 else None,
        notes=tuple(note for proposal in proposals for note in proposal.notes),
    )
    yield whole
    if not whole.names_splits and all(splits) and len(set(splits)) > 1:
        yield _splits_by_list(parts, [name or "" for name in splits], whole)


def _flags(parts: Sequence[_ListColumn], splits: Sequence[str | None], split: str) -> str:
    """The options that pick these lists: the one with this split's images, or else all lists in the source."""
    ours = [part for part, name in zip(parts, splits, strict=True) if name and name == split_names.split_of(split)]
    if len(ours) == 1 and all(splits):
        return f"{ours[0].proposal.flags} {option('--select', ours[0].member)}"
    column = re.search(r" --label-column \d+$", parts[0].proposal.flags)
    return "--labels-from list" + (column[0] if column else "")


def _splits_by_list(parts: Sequence[_ListColumn], splits: list[str], whole: Proposal) -> Proposal:
    places = dict(zip(splits, (part.member for part in parts), strict=True))
    sizes = [len(part.proposal.members) for part in parts]
    pairs = zip(parts, splits, strict=True)
    return Proposal(
        description="",
        title=f"the names of the lists {examples(part.member for part in parts)}",
        flags="",
        members=whole.members,
        codes=np.repeat([list(places).index(split) for split in splits], sizes),
        places=places,
        names_splits=True,
        missing=tuple(item._replace(label=split) for part, split in pairs for item in part.proposal.missing),
    )
