"""--holdout: dealing one source's images to several splits.

Images are dealt in groups, so that no split has what another is trained on. Identical files are one group, and so are
the images that --holdout-by names. A group's split follows from the seed and its name, so as a rule it stays there
while the data grows.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby, takewhile

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.texts import Mask, Numbers, Texts, in_batches
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import DataError
from beam_pipeline.features import kept_columns
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.labelling import Labelling
from beam_pipeline.selection.identical import KnownCopies, find_copies
from beam_pipeline.tables import text

# A split's number is its place in `_splits`.
_SOURCE = 0


@dataclass(frozen=True, eq=False)
class _Shares:
    """How many images of which class each group has: a row for each such pair, in the order of the groups.

    A group's number is its place in the order of the draws. Labels count from 1 here, since 0 stands for none.
    """

    groups: Numbers
    labels: Numbers
    sizes: Numbers

    def rows_of(self, group: int) -> slice:
        return slice(*np.searchsorted(self.groups, [group, group + 1]))


def take(images: Images, labelled: Labelling, copies: KnownCopies) -> tuple[Numbers, list[str]]:
    """The members that go to the split in `images.settings`, and notes for the summary.

    It reads the images whose size another has too. Raises DataError if the split gets no image, or if --holdout-by
    does not give every image a group.
    """
    settings = images.settings
    group_of, splits, groups = _drawn(images, labelled, copies)
    shares = _shares(group_of, labelled)
    _take_counts(settings, shares, splits)
    _give_each_split_each_class(settings, shares, splits)
    is_ours = splits == _splits(settings).index(settings.split)
    if not is_ours.any():
        raise DataError("--holdout leaves this split no image. Choose another share, or another --seed.")
    return labelled.members[is_ours[group_of]], list(_notes(settings, labelled, shares, is_ours, groups))


def lists_reject(settings: Settings, name: str) -> bool:
    """Whether this split lists the skipped image with this name. Exactly one split does."""
    return _splits(settings)[_by_share(settings, np.array([_draw(settings, name)]))[0]] == settings.split


def _splits(settings: Settings) -> list[str]:
    return [settings.split_in_source, *settings.holdout]


def _drawn(images: Images, labelled: Labelling, copies: KnownCopies) -> tuple[Numbers, NDArray[np.int16], str]:
    """Each image's group, each group's split by its draw, and a few of the groups' names for a message."""
    names, rows, group_of = _named_groups(images, labelled)
    final = _merged(names, rows, (group_of[same] for same in find_copies(images, labelled.members, copies)))
    group_of = final[group_of]
    left = np.flatnonzero(final == np.arange(len(final)))
    draws = np.fromiter(map(partial(_draw, images.settings), names.at(rows[left])), float, len(left))
    order = np.argsort(draws, kind="stable")
    shown = examples(names[rows[at]] for at in dict.fromkeys(group_of.tolist())) if images.settings.holdout_by else ""
    final[left[order]] = np.arange(len(left))
    return final[group_of], _by_share(images.settings, draws)[order], shown


def _draw(settings: Settings, name: str) -> float:
    # Not the hash of --order shuffle, or a split's examples would all come from one end of that order.
    digest = hashlib.sha256(f"holdout:{settings.seed}:{name}".encode()).digest()
    return int.from_bytes(digest[:8], "big") / 2**64


def _by_share(settings: Settings, draws: NDArray[np.float64]) -> NDArray[np.int16]:
    """The splits with a share take their part of the range from 0 up, and the source keeps the rest."""
    splits = np.full(len(draws), _SOURCE, np.int16)
    for split, share in enumerate(settings.holdout.values(), 1):
        if share < 1:
            splits[(splits == _SOURCE) & (draws < share)] = split
            draws = draws - share
    return splits


def _shares(group_of: Numbers, labelled: Labelling) -> _Shares:
    images, labels = labelled.pairs()
    width = labelled.numbering.class_count + 1
    pairs, sizes = np.unique(group_of[images] * np.int64(width) + labels + 1, return_counts=True)
    return _Shares(pairs // width, pairs % width, sizes)


def _take_counts(settings: Settings, shares: _Shares, splits: NDArray[np.int16]) -> None:
    """Each split with a count takes the source's first groups, as long as they fit into that count for each class."""
    for name, count in settings.holdout_counts.items():
        split, room = _splits(settings).index(name), np.full(shares.labels.max(initial=0) + 1, count)
        for batch in in_batches(np.flatnonzero(splits == _SOURCE)):
            # Nearly all groups come after their class is full, and are passed over at once.
            rows = slice(*np.searchsorted(shares.groups, [batch[0], batch[-1] + 1]))
            too_large = shares.groups[rows][shares.sizes[rows] > room[shares.labels[rows]]]
            for group in batch[~np.isin(batch, too_large)].tolist():
                own = shares.rows_of(group)
                if (shares.sizes[own] <= room[shares.labels[own]]).all():
                    splits[group] = split
                    room[shares.labels[own]] -= shares.sizes[own]


def _give_each_split_each_class(settings: Settings, shares: _Shares, splits: NDArray[np.int16]) -> None:
    """Moves a group to each split that lacks a class, if the class has as many groups as there are splits.

    The source gives one if it can. No split gives away its last group of any class.
    """
    # The number of groups with each label in each split.
    present = np.zeros((shares.labels.max(initial=0) + 1, len(_splits(settings))), np.int64)
    np.add.at(present, (shares.labels, splits[shares.groups]), 1)
    is_short = (present.sum(axis=1) >= present.shape[1]) & (present == 0).any(axis=1)
    rows = np.flatnonzero(is_short[shares.labels])
    rows = rows[np.argsort(shares.labels[rows], kind="stable")]
    for label, of_label in groupby(rows, shares.labels.item):
        own = {group: shares.labels[shares.rows_of(group)] for group in shares.groups[list(of_label)].tolist()}
        for split in np.flatnonzero(present[label] == 0):
            spare = [group for group in own if (present[own[group], splits[group]] > 1).all()]
            if spare:
                moved = min(spare, key=lambda group: splits[group] != _SOURCE)
                present[own[moved], splits[moved]] -= 1
                present[own[moved], split] += 1
                splits[moved] = split


def _named_groups(images: Images, labelled: Labelling) -> tuple[Texts, Numbers, Numbers]:
    """A column of names, each group's row in it, and each image's group: by --holdout-by, or else one of its own."""
    column, members = images.settings.holdout_column, labelled.members
    if not images.settings.holdout_by:
        return images.names, members, np.arange(len(members))
    if column:
        values = kept_columns.values_of(column, "--holdout-by", images, labelled.lists)
        found = ["" if value is None else str(value) for value in map(values.get, members.tolist())]
        problem = f"has no value in the column {column}. Fill it in, or leave the image out with --exclude"
    else:
        found = _folders(images, labelled)
        problem = "lies in no folder but that of its class. Group by a column, or leave --holdout-by out"
    if "" in found:
        lacking = images.names[members[found.index("")]]
        raise DataError(f"--holdout-by {images.settings.holdout_by}: {lacking} {problem}.")
    groups = Texts.of(found).mapped(lambda names: names)
    return Texts(groups.dictionary), np.arange(len(groups.dictionary)), groups.indices.to_numpy()


def _folders(images: Images, labelled: Labelling) -> list[str]:
    """Each image's highest folder that is neither its class's nor shared by all: `anna` for `data/ill/anna/visit1`."""
    paths = [text.composed(name).split("/")[:-1] for name in images.names.at(labelled.members)]
    for image, label in zip(*(column.tolist() for column in labelled.pairs()), strict=True):
        for part in labelled.written.get(label, "").split("/"):
            with suppress(ValueError):  # The label may come from a list.
                paths[image].remove(part)
    levels = zip(*set(map(tuple, paths)), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return ["".join(path[shared : shared + 1]) for path in paths]


def _merged(names: Texts, rows: Numbers, sharing: Iterator[Numbers]) -> Numbers:
    """The group that each becomes a part of, given sets of groups that share a file. `rows` has their `names`.

    That is the one with the shortest name, which is that of the original beside `x (1).jpg` and `Copy of x.jpg`.
    """
    merged_into = np.arange(len(rows))

    def final(group: int) -> int:
        while merged_into[group] != group:
            group = merged_into[group]
        return group

    for same in sharing:
        name_of = {group: names[rows[group]] for group in set(map(final, same))}
        merged_into[list(name_of)] = min(name_of, key=lambda group: (len(name_of[group]), name_of[group]))
    while (merged_into[merged_into] != merged_into).any():
        merged_into = merged_into[merged_into]
    return merged_into


def _notes(settings: Settings, labelled: Labelling, shares: _Shares, is_ours: Mask, groups: str) -> Iterator[str]:
    every, classes = len(labelled.members), labelled.numbering.classes
    labels = [label - 1 for label in np.flatnonzero(np.bincount(shares.labels)).tolist() if label - 1 != NO_LABEL]
    sizes = np.bincount(shares.labels, shares.sizes * is_ours[shares.groups])[1:]

    def named(labels: Sequence[int]) -> str:
        shown = examples(classes[label].name or classes[label].id if classes else label for label in labels)
        return f"{counted(len(labels), 'class')} ({shown})"

    how = f"seed {settings.seed}"
    if settings.holdout_by:
        how += f" and {counted(len(is_ours), 'group')} ({groups})"
    elif len(is_ours) < every:
        how += f", with {counted(every - len(is_ours), 'identical file')} on the side of the original"
    yield f"Holdout: dealt {counted(every, 'image')} to the splits, by {how}."
    if lacking := [label for label in labels if not sizes[label]]:
        yield f"Note: --holdout leaves this split without any image of {named(lacking)}, for lack of distinct images."
    count = settings.holdout_counts.get(settings.split)
    if count and (inexact := [label for label in labels if sizes[label] not in (0, count)]):
        yield f"Warning: {named(inexact)} cannot give this split exactly {count:,}, for lack of distinct images."
