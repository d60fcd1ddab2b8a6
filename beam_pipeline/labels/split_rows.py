"""Lists may divide the images into splits: by a column, or by their own names, as train.txt and val.txt do."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Mask, Numbers
from beam_pipeline.base.wording import choices, examples, option, shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import Absent
from beam_pipeline.labels.found_lists import Lists
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList, ListedTwice
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, text
from beam_pipeline.tables.table import Table

# CUB-200's and NABirds' list of this name marks the training images with a 1. Any other --split takes all images.
_TRAINING_FLAGS, _SPLIT_OF_FLAG = "train_test_split.txt", {"0": "test", "1": "train"}
_NO_DIVISION = "To take all images, pass --split all or --split-column none."
_MAX_CODES_SHOWN = 8


@dataclass(frozen=True)
class Division:
    """What the lists say about the split that is built."""

    # The members of other splits, and those that are in no split although there are several.
    elsewhere: Mask
    nowhere: Mask
    # The images of this split that the source lacks, and the names of those of other splits.
    missing: Sequence[Absent] = ()
    absent_elsewhere: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()


class Part(NamedTuple):
    """The images that one list gives to one split."""

    split: str
    members: Mask
    absent: Sequence[Absent]
    listed: ImageList
    origin: str  # For messages.


def divide(found: Lists, wanted: Mask, images: Images) -> Division:
    """Which of the wanted images belong to other splits than --split.

    Raises `DataError` if that is in doubt: a list of splits is faulty, a column has codes that no option explains, an
    image is in two splits, or the lists have other splits and not this one.
    """
    settings, nothing = images.settings, np.zeros(len(wanted), bool)
    split, named = settings.split_in_source, settings.column_of_splits
    if settings.split_column == "none" or (settings.select and not named):
        return Division(nothing, nothing)
    # The images that lie in a folder of this split need no list to say so.
    folders = images.catalogue.folders.dictionary.to_pylist()
    in_our_folder = np.array([split_names.split_of(split) in split_names.splits_in(x) for x in folders])
    undecided = wanted & ~in_our_folder[images.catalogue.folders.indices.to_numpy()]
    every = parts(found.of_images, wanted, images)
    empty = (x for x in found.others if not x.data.strip() and _meaning([names.base(x.member)], split))
    faults = [
        *(DataError(f"{file.name} is empty.") for file in empty),
        *found.faults_of_splits,
        *(x.listed.fault for x in every if not isinstance(x.listed.fault, ListedTwice)),
    ]
    if (fault := next(filter(None, faults), None)) and undecided.any() and split_names.is_split(split):
        raise DataError(f"{fault} That list may divide the images. {_NO_DIVISION}") from fault
    present = sorted({part.split for part in every if (part.members & wanted).any()})
    unlisted = wanted & ~_union(every, nothing)
    # One list of all images divides nothing, whatever its name. Nor does --label-file by its name alone.
    is_by_its_name = all(not part.listed.file.discovered and not split_columns(part.listed) for part in every)
    divides = bool(named or present[1:] or (present and (unlisted & undecided).any() and not is_by_its_name))
    ours = _meaning({part.split for part in every}, split)
    if ours.isdisjoint(present) and present and unlisted.any() and not (named or (unlisted & undecided).any()):
        note = f"Split: the images in its folder, without those of {examples(present)}. Build those with --split."
        return Division(wanted & ~unlisted, nothing, notes=(note,))
    if ours.isdisjoint(present):
        return Division(nothing, nothing, notes=(_on_mixing(every, present, settings),) if divides else ())
    own, others = [x for x in every if x.split in ours], [x for x in every if x.split not in ours]
    inside = _union(own, nothing)
    for other in others if split_names.usual(split) else ():
        if split_names.usual(other.split) and (both := np.flatnonzero(other.members & inside & wanted)).size:
            origin = next(part.origin for part in own if part.members[both[0]])
            raise DataError(
                f"{images.names[both[0]]} is in {split} by {origin}, and in {other.split} by {other.origin}. "
                f"Name this split's list with --select, or a column with --split-column. {_NO_DIVISION}"
            )
    missing = list({item.name: item for part in own for item in part.absent}.values())
    note = f"Split: the images of {examples(sorted(ours))}, by {examples(dict.fromkeys(x.origin for x in own))}."
    built = ours.union(*(_meaning(present, sibling) for sibling in settings.siblings))
    if unbuilt := [name for name in present if name not in built]:
        note += f" For those of {examples(unbuilt)}, build again with --split."
    return Division(
        elsewhere=_union(others, nothing) & ~inside,
        nowhere=unlisted if divides else nothing,
        missing=missing,
        absent_elsewhere=frozenset({x.name for part in others for x in part.absent} - {x.name for x in missing}),
        notes=(note,) if divides else (),
    )


def check_folders(members: Numbers, labels: Numbers, images: Images) -> None:
    """Refuses a split such as `train` that takes a split's folder together with others, unless an option says to.

    `members` are its images, and `labels` theirs. A folder `train` that has just one of several is a class.
    """
    settings = images.settings
    is_told = settings.select or settings.split_column or any(map(split_names.splits_in, settings.include))
    if is_told or not split_names.is_split(settings.split_in_source):
        return
    encoded = images.catalogue.folders
    folders, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()[members]
    by_split: dict[str | None, list[int]] = {}
    for code in pc.unique(codes).sort().to_pylist():
        named = (part for part in folders[code].split("/") if not split_names.may_be_a_class(part))
        by_split.setdefault(next(filter(None, map(split_names.split_of, named)), None), []).append(code)
    if len(by_split) < 2:
        return
    groups = {
        split if np.ptp(labels[np.isin(codes, own)]) or not np.ptp(labels) else None: folders[own[0]] or "./"
        for split, own in by_split.items()
    }
    if len(groups) > 1:
        raise DataError(
            f"{settings.split_in_source} would mix {examples(groups.values())}, and not all are of one split. "
            f"Name its folders, as in --include train, and build the others by another --split. {_NO_DIVISION}"
        )


def _on_mixing(every: Sequence[Part], present: Sequence[str], settings: Settings) -> str:
    """The note for a split that the lists do not have, and that takes all images. Raises `DataError` if it may not."""
    split, origins = settings.split_in_source, examples(dict.fromkeys(part.origin for part in every))
    has_training_flags = any(_TRAINING_FLAGS in part.listed.table.header for part in every)
    if split == "all" or not (settings.column_of_splits or split_names.is_split(split)) or has_training_flags:
        return f"Note: this split mixes {examples(present)} ({origins}). --split picks one."
    picks = " or ".join(option("--split", name) for name in present[:_MAX_CODES_SHOWN]) or "--select"
    for_the_rest = (
        " For the images that are in no split, pass --exclude with the list, or name a column's empty cells, "
        "as in --split-column split:test=test,=train."
    )
    raise DataError(
        f"The images belong to the splits {examples(present, 6)} ({origins}), and none is {split}. "
        f"Pass {picks}.{for_the_rest if len(present) == 1 else ''} {_NO_DIVISION}"
    )


def parts(lists: Sequence[ImageList], wanted: Mask, images: Images) -> list[Part]:
    """What each list gives to each split. A column has the last word on the images that it covers."""
    by_column = [part for listed in lists for at in split_columns(listed) for part in _of_column(listed, at, wanted)]
    if named := images.settings.column_of_splits:
        if not by_column:
            there = " ".join(
                f"{x.table.file} has {choices(filter(None, x.table.header)) or 'no header'}." for x in lists[:3]
            )
            raise DataError(
                f"--split-column names {named!r}, which is in no list. {there or 'Pass one as --label-file.'}"
            )
        return by_column
    if images.catalogue.record_schema:  # Their own files are named for splits, and lists beside them only index those.
        return by_column
    covered = _union(by_column, np.zeros(len(wanted), bool))
    return by_column + [
        Part(listed.split, listed.mask & ~covered, _absent(listed, listed.absent), listed, listed.table.file)
        for listed in lists
        if listed.split and not split_columns(listed)
    ]


def split_columns(listed: ImageList) -> list[int]:
    """The column that --split-column names, or else those whose header or cells speak of splits."""
    settings = listed.images.settings
    if settings.column_of_splits:
        return columns.if_named(listed.table, settings.column_of_splits)
    found = _speaking_of_splits(listed.table, listed.name) if listed.name is not None else []
    if settings.split_column == "none":  # Only a column of split names still cannot hold the labels.
        found = [at for at in found if _are_split_names(listed.table.columns[at].distinct() - {""})]
    return [at for at in found if at not in columns.if_named(listed.table, settings.label_column)]


def option_to_fill_in(listed: ImageList, at: int) -> str:
    """A value of --split-column for this column, with NAME in place of each code's split."""
    header, codes = columns.header(listed.table, at), sorted(set(listed.table.columns[at]) - {""})[:_MAX_CODES_SHOWN]
    name = header if header == names.base(listed.file.member) else columns.name_for_option(listed.table, at)
    return f"{name}:{','.join(f'{shorten(code, 20)}=NAME' for code in codes)}"


def rows_of_split(table: Table, name: int | None, split: str) -> Sequence[int]:
    """The rows of a list for --select or --exclude that count: all, unless a column of splits has this split."""
    for at in _speaking_of_splits(table, name) if name is not None else ():
        if ours := _meaning(set(table.columns[at]), split):
            return [row for row, cell in enumerate(table.columns[at]) if cell in ours]
    return range(len(table))


def _speaking_of_splits(table: Table, name: int) -> list[int]:
    """The columns under a split header, those of split names, and those with `train` among a few values."""
    found = []
    for at in columns.beside_names(table, name):
        values, is_labels = table.columns[at].distinct() - {""}, columns.has_label_header(table, at)
        is_few = len(values) <= _MAX_CODES_SHOWN
        may_be_codes = is_few and table.header and not is_labels and "train" in map(str.lower, values)
        # A class may be called `train`, but no two are called `train` and `test`.
        are_names = _are_split_names(values) and (len(values) > 1 or not is_labels)
        if split_names.is_header(columns.header(table, at)) or are_names or may_be_codes:
            found.append(at)
    return found


def _are_split_names(values: Collection[str]) -> bool:
    return 2 * sum(map(split_names.is_split, values)) > len(values)


def _of_column(listed: ImageList, at: int, wanted: Mask) -> Iterator[Part]:
    """The parts of one column. Raises `DataError` if it divides the wanted images by codes that nothing explains."""
    settings, table = listed.images.settings, listed.table
    origin, header = f"{table.file}, {columns.describe(table, at)}", columns.header(table, at)
    encoded = table.columns[at].mapped(lambda cells: cells)
    codes, values = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
    is_wanted = (listed.members >= 0) & wanted[listed.members]
    counts = zip(values, np.bincount(codes[is_wanted], minlength=len(values)).tolist(), strict=True)
    uses = {value: count for value, count in counts if value and count}
    has_names = split_names.is_header(header) and any(map(split_names.splits_in, values))
    if meanings := settings.split_codes or (_SPLIT_OF_FLAG if header == _TRAINING_FLAGS else {}):
        split_of = {value: _decoded(value, meanings) for value in values}
    elif settings.column_of_splits or has_names or _are_split_names(set(values) - {""}):
        split_of = {x: gist if split_names.is_split(gist := text.gist(x)) else x for x in values}  # Without typos.
    elif len(uses) < 2 or settings.split_in_source == "all":
        return
    else:
        split_of = dict.fromkeys(values, "")
    if unknown := [value for value in uses if not split_of[value]]:
        shown, flag = sorted(uses)[:_MAX_CODES_SHOWN], option("--split-column", option_to_fill_in(listed, at))
        raise DataError(
            f"{origin} divides the images by codes, and nothing says what {examples(sorted(unknown))} stand for: "
            f"{', '.join(f'{uses[x]:,} have {shorten(x, 20)}' for x in shown)}. Pass {flag}, with train, validation "
            f"or test for each NAME. {_NO_DIVISION}"
        )
    for split in dict.fromkeys(filter(None, split_of.values())):
        is_ours = np.array([split_of[value] == split for value in values])[codes]
        members = listed.images.mask(listed.members[is_ours & (listed.members >= 0)])
        yield Part(split, members, _absent(listed, (row for row in listed.absent if is_ours[row])), listed, origin)


def _decoded(cell: str, meanings: dict[str, str]) -> str:
    """The split that a code stands for, or an empty string. `1.0` is `1`, and `True` is `true`."""
    number = text.integer(cell)
    same = (
        x for x in meanings if x.casefold() == cell.casefold() or (number is not None and text.integer(x) == number)
    )
    return meanings.get(cell) or next((meanings[code] for code in same), "")


def _absent(listed: ImageList, rows: Iterable[int]) -> list[Absent]:
    return [Absent(listed.absent[row], listed.table.where(row)) for row in rows]


def _union(some: Iterable[Part], nothing: Mask) -> Mask:
    return np.logical_or.reduce([nothing, *(part.members for part in some)])


def _meaning(written: Collection[str], split: str) -> set[str]:
    """Those of the written names that stand for the split: its very name, and what means it, as `val` may.

    A longer name, such as `id_val`, counts only where there is no such name.
    """
    meant = split_names.split_of(split) if split_names.is_split(split) else None
    meaning = {name for name in written if meant and split_names.split_of(name) == meant}
    same = {name for name in written if name.casefold() == split.casefold()}
    return same | set(filter(split_names.is_split, meaning)) or meaning
