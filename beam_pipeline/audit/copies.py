"""Groups copies by their hashes, and finds the leaks, conflicts, duplicates and images to exclude among the groups."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.audit.listing import Listing
from beam_pipeline.audit.results import Copies, Leak, Repeats
from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Numbers, is_repeated
from beam_pipeline.dataset.index import NO_LABEL

_GROUPS_SHOWN, _IMAGES_SHOWN = 8, 4
# Where a picture is in several splits, it stays in the one that ranks highest. Any other split ranks 1.
_RANKS = {"train": 0, "trainval": 0, "unlabeled": 0, "unlabelled": 0, "validation": 2, "eval": 2, "test": 3}


@dataclass(frozen=True, slots=True)
class Group:
    """The examples that show the same picture."""

    # In ascending order, so by split and then by position.
    numbers: list[int]
    # For each: a number that is the same for equal bytes.
    contents: list[int]

    def only(self, keeps: Callable[[int], bool]) -> "Group":
        kept = [at for at, number in enumerate(self.numbers) if keeps(number)]
        return Group([self.numbers[at] for at in kept], [self.contents[at] for at in kept])

    @property
    def is_exact(self) -> bool:
        return len(set(self.contents)) == 1


def contents_of(hashes: NDArray[Any]) -> Numbers:
    """For each example, the number of the first that has its hash."""
    # Sorting whole hashes is slow, and takes 100 bytes for each. So their first 8 bytes pick those that may recur.
    numbers = np.flatnonzero(is_repeated(hashes.view(np.uint64)[:: hashes.itemsize // 8]))
    _, firsts, inverse = np.unique(hashes[numbers], return_index=True, return_inverse=True)
    contents = np.arange(len(hashes))
    contents[numbers] = numbers[firsts][inverse]
    return contents


def groups_of(contents: Numbers, near: tuple[Numbers, Numbers] | None = None) -> list[Group]:
    """Returns the pictures that occur more than once, in the order of their first examples.

    `contents` is the result of `contents_of`. `near` has the first and the second example of each pair of near copies.
    """
    pictures = contents
    if near is not None:
        from scipy.sparse import coo_array, csgraph

        repeats = np.flatnonzero(contents != np.arange(len(contents)))
        ends = np.concatenate([repeats, near[0]]), np.concatenate([contents[repeats], near[1]])
        graph = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(contents),) * 2)
        pictures = csgraph.connected_components(graph, directed=False)[1]
    by_picture: dict[int, list[int]] = {}
    for number in np.flatnonzero(np.bincount(pictures)[pictures] > 1).tolist():
        by_picture.setdefault(pictures.item(number), []).append(number)
    return [Group(numbers, contents[numbers].tolist()) for numbers in by_picture.values()]


def splits_in(listing: Listing, group: Group) -> Counter[int]:
    """How many of the group's examples each split has, by the split's number."""
    return Counter(listing.split_numbers[group.numbers].tolist())


def has_conflict(listing: Listing, group: Group) -> bool:
    """Whether the group's examples have more than one class."""
    return len(set(map(listing.class_of, group.numbers)) - {NO_LABEL}) > 1


def leaks(listing: Listing, groups: Sequence[Group]) -> list[Leak]:
    """Returns a `Leak` for each pair of splits that share a picture."""
    manifests = [split.manifest for split in listing.splits]
    counts: Counter[tuple[int, int]] = Counter()
    shown: dict[tuple[int, int], list[Copies]] = {}
    for group in groups:
        in_splits = splits_in(listing, group)
        for pair in combinations(sorted(in_splits, key=lambda at: manifests[at].count), 2):
            counts[pair] += in_splits[pair[0]]
            if len(shown.setdefault(pair, [])) < _GROUPS_SHOWN:
                shown[pair].append(_shown(listing, _in_splits(listing, group, pair), listing.split_numbers.item))
    found = []
    for pair, count in sorted(counts.items()):
        smaller, larger = (manifests[at] for at in pair)
        found.append(Leak(smaller.split, larger.split, count, count / smaller.count, tuple(shown[pair])))
    return found


def conflicts(listing: Listing, groups: Sequence[Group]) -> Repeats:
    """The pictures that have two labels, in one split or across splits."""
    found = [group for group in groups if has_conflict(listing, group)]
    labelled = [group.only(lambda number: listing.class_of(number) != NO_LABEL) for group in found]
    return _repeats(listing, labelled)


def duplicates(listing: Listing, groups: Sequence[Group]) -> dict[str, Repeats]:
    """The pictures that a split has more than once, by split."""
    by_split: dict[int, list[Group]] = {}
    for group in groups:
        for at, count in splits_in(listing, group).items():
            if count > 1:
                by_split.setdefault(at, []).append(_in_splits(listing, group, (at,)))
    return {listing.splits[at].manifest.split: _repeats(listing, by_split[at]) for at in sorted(by_split)}


def to_leave_out(listing: Listing, groups: Sequence[Group]) -> dict[int, bool]:
    """Maps all but one example of each picture, by number, to whether it has the same bytes as the one that stays.

    That one is in the split which ranks highest, or is the smaller, and has the picture's most common class there.
    """
    manifests = [split.manifest for split in listing.splits]
    ranks = [(_RANKS.get(split_names.split_of(item.split) or "", 1), -item.count) for item in manifests]
    left_out: dict[int, bool] = {}
    for group in groups:
        home = max(splits_in(listing, group), key=lambda at: ranks[at])
        candidates = _in_splits(listing, group, (home,)).numbers
        commonest = statistics.mode(map(listing.class_of, candidates))
        kept = next(number for number in candidates if listing.class_of(number) == commonest)
        contents = dict(zip(group.numbers, group.contents, strict=True))
        left_out |= {number: content == contents[kept] for number, content in contents.items() if number != kept}
    return left_out


def emptied_classes(listing: Listing, left_out: Iterable[int]) -> list[str]:
    """The classes that would lose their last image in a split, each as in "cat in train"."""
    losses = Counter((listing.split_numbers.item(number), listing.labels.item(number)) for number in left_out)
    sizes = {at: listing.sizes_in(at) for at in {at for at, _ in losses}}
    manifests = [split.manifest for split in listing.splits]
    return [
        f"{manifests[at].class_name(label)} in {manifests[at].split}"
        for (at, label), lost in losses.items()
        if label != NO_LABEL and lost == sizes[at][label]
    ]


def _in_splits(listing: Listing, group: Group, split_numbers: Sequence[int]) -> Group:
    return group.only(lambda number: listing.split_numbers[number] in split_numbers)


def _repeats(listing: Listing, groups: Sequence[Group]) -> Repeats:
    first = tuple(_shown(listing, group, listing.class_of) for group in groups[:_GROUPS_SHOWN])
    return Repeats(len(groups), sum(len(group.numbers) - 1 for group in groups), first)


def _shown(listing: Listing, group: Group, side_of: Callable[[int], Hashable]) -> Copies:
    """The group's first few examples, starting with one for each value of `side_of`, such as each split."""
    first_of_side: dict[Hashable, int] = {}
    for number in group.numbers:
        first_of_side.setdefault(side_of(number), number)
    numbers = list(dict.fromkeys([*first_of_side.values(), *group.numbers[:_IMAGES_SHOWN]]))[:_IMAGES_SHOWN]
    return Copies(tuple(map(listing.example, numbers)), len(group.numbers), group.is_exact)
