"""--holdout: dealing one source's images to several splits.

Images are dealt in groups, so that no split has what another is trained on. Identical files are one group, and so are
the images that --holdout-by names. A group's split follows from the seed and its name, so as a rule it stays there
while the data grows.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, takewhile

from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import DataError
from beam_pipeline.features import kept_columns
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.labelling import Labelling
from beam_pipeline.sources.fetch import fetch
from beam_pipeline.tables import text

# The SHA-256 of images by their names. The splits of one source share it, so that each image is read once.
KnownHashes = dict[str, bytes]

_IMAGES_PER_READ = 256


@dataclass
class _Group:
    """Images that go to one split together."""

    members: list[int]
    # The number of its images with each label.
    sizes: Counter[int]
    # A number from 0 to 1, which the seed and the group's name give.
    draw: float
    split: str


def take(images: Images, labelled: Labelling, hashes: KnownHashes) -> tuple[dict[int, int], list[str]]:
    """The label of each image that goes to the split in `images.settings`, and notes for the summary.

    It reads the images whose size another has too. Raises DataError if the split gets no image, or if --holdout-by
    does not give every image a group.
    """
    settings, label_of = images.settings, labelled.label_of
    named, groups = _grouped(_group_names(images, labelled), _copies(images, list(label_of), hashes)), []
    for name, members in named.items():
        draw = _draw(settings, name)
        groups.append(
            _Group(members, Counter(chain(*map(labelled.classes_of, members))), draw, _by_share(settings, draw))
        )
    groups.sort(key=lambda group: group.draw)
    _take_counts(settings, groups)
    _give_each_split_each_class(settings, groups)
    taken = {member for group in groups if group.split == settings.split for member in group.members}
    ours = {member: label for member, label in label_of.items() if member in taken}
    if not ours:
        raise DataError("--holdout leaves this split no image. Choose another share, or another --seed.")
    return ours, list(_notes(settings, labelled, ours, named.keys()))


def lists_reject(settings: Settings, name: str) -> bool:
    """Whether this split lists the skipped image with this name. Exactly one split does."""
    return _by_share(settings, _draw(settings, name)) == settings.split


def _draw(settings: Settings, name: str) -> float:
    # Not the hash of --order shuffle, or a split's examples would all come from one end of that order.
    digest = hashlib.sha256(f"holdout:{settings.seed}:{name}".encode()).digest()
    return int.from_bytes(digest[:8], "big") / 2**64


def _by_share(settings: Settings, draw: float) -> str:
    """The splits with a share take their part of the range from 0 up, and the source keeps the rest."""
    for split, share in settings.holdout.items():
        if share < 1:
            if draw < share:
                return split
            draw -= share
    return settings.split_in_source


def _take_counts(settings: Settings, groups: Sequence[_Group]) -> None:
    """Each split with a count takes the source's first groups, as long as they fit into that count for each class."""
    for split, count in settings.holdout_counts.items():
        taken: Counter[int] = Counter()
        for group in groups:
            fits = all(taken[label] + size <= count for label, size in group.sizes.items())
            if fits and group.split == settings.split_in_source:
                group.split = split
                taken.update(group.sizes)


def _give_each_split_each_class(settings: Settings, groups: Sequence[_Group]) -> None:
    """Moves a group to each split that lacks a class, if the class has as many groups as there are splits.

    The source gives one if it can. No split gives away its last group of any class.
    """
    splits = [settings.split_in_source, *settings.holdout]
    of_class: dict[int, list[_Group]] = defaultdict(list)
    for group in groups:
        for label in group.sizes:
            of_class[label].append(group)
    present = Counter((label, group.split) for group in groups for label in group.sizes)
    for label, candidates in sorted(of_class.items()):
        for split in splits:
            if len(candidates) >= len(splits) and not present[label, split]:
                spare = (x for x in candidates if all(present[other, x.split] > 1 for other in x.sizes))
                if moved := min(spare, key=lambda x: x.split != settings.split_in_source, default=None):
                    present.subtract((other, moved.split) for other in moved.sizes)
                    present.update((other, split) for other in moved.sizes)
                    moved.split = split


def _group_names(images: Images, labelled: Labelling) -> dict[int, str]:
    """Each image's group by --holdout-by, or else its own name."""
    column, members = images.settings.holdout_column, labelled.label_of
    if not images.settings.holdout_by:
        return {member: images.names[member] for member in members}
    if column:
        values = kept_columns.values_of(column, "--holdout-by", images, labelled.lists)
        found = {member: "" if (value := values.get(member)) is None else str(value) for member in members}
        problem = f"has no value in the column {column}. Fill it in, or leave the image out with --exclude"
    else:
        found = _folders(images, labelled)
        problem = "lies in no folder but that of its class. Group by a column, or leave --holdout-by out"
    if lacking := next((images.names[member] for member, name in found.items() if not name), None):
        raise DataError(f"--holdout-by {images.settings.holdout_by}: {lacking} {problem}.")
    return found


def _folders(images: Images, labelled: Labelling) -> dict[int, str]:
    """Each image's highest folder that is neither its class's nor shared by all: `anna` for `data/ill/anna/visit1`."""
    paths = {}
    for member in labelled.label_of:
        paths[member] = text.composed(images.names[member]).split("/")[:-1]
        for part in (x for label in labelled.classes_of(member) for x in labelled.written.get(label, "").split("/")):
            with suppress(ValueError):  # The label may come from a list.
                paths[member].remove(part)
    levels = zip(*set(map(tuple, paths.values())), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return {member: "".join(path[shared : shared + 1]) for member, path in paths.items()}


def _copies(images: Images, members: list[int], hashes: KnownHashes) -> Iterable[list[int]]:
    """The sets of members that have the same bytes. Only those that share their size with another are read."""
    lengths = images.catalogue.table["length"].to_pylist()
    sizes = Counter(lengths[member] for member in members)
    largest = images.settings.limits.max_member_bytes
    candidates = sorted(member for member in members if sizes[lengths[member]] > 1 and lengths[member] <= largest)

    def hashes_of(batch: list[int]) -> KnownHashes:
        readable = [member for member in images.catalogue.members(batch) if not member.problem]
        contents = zip(readable, fetch(readable), strict=True)
        return {member.name: hashlib.sha256(data).digest() for member, data in contents if isinstance(data, bytes)}

    unread = [member for member in candidates if images.names[member] not in hashes]
    for found in ordered_map(hashes_of, batched(unread, _IMAGES_PER_READ), core_count()):
        hashes.update(found)
    by_hash: dict[bytes, list[int]] = defaultdict(list)
    for member in candidates:
        if hash := hashes.get(images.names[member]):
            by_hash[hash].append(member)
    return (same for same in by_hash.values() if len(same) > 1)


def _grouped(name_of: Mapping[int, str], copies: Iterable[list[int]]) -> dict[str, list[int]]:
    """The members of each group, by its name. Groups that share a file become one.

    That one takes the shortest of their names, which is that of the original beside `x (1).jpg` and `Copy of x.jpg`.
    """
    merged_into: dict[str, str] = {}

    def final(name: str) -> str:
        while name in merged_into:
            name = merged_into[name]
        return name

    for same in copies:
        first, *others = sorted({final(name_of[member]) for member in same}, key=lambda name: (len(name), name))
        merged_into |= dict.fromkeys(others, first)
    groups: dict[str, list[int]] = defaultdict(list)
    for member, name in name_of.items():
        groups[final(name)].append(member)
    return groups


def _notes(settings: Settings, labelled: Labelling, ours: Mapping[int, int], groups: Collection[str]) -> Iterator[str]:
    every, classes = labelled.label_of, labelled.numbering.classes
    sizes = Counter(chain.from_iterable(map(labelled.classes_of, ours)))

    def named(labels: Sequence[int]) -> str:
        shown = examples(classes[label].name or classes[label].id if classes else label for label in labels)
        return f"{counted(len(labels), 'class')} ({shown})"

    how = f"seed {settings.seed}"
    if settings.holdout_by:
        how += f" and {counted(len(groups), 'group')} ({examples(groups)})"
    elif len(groups) < len(every):
        how += f", with {counted(len(every) - len(groups), 'identical file')} on the side of the original"
    yield f"Holdout: dealt {counted(len(every), 'image')} to the splits, by {how}."
    labels = sorted(set(chain.from_iterable(map(labelled.classes_of, every))) - {NO_LABEL})
    if lacking := [label for label in labels if not sizes[label]]:
        yield f"Note: --holdout leaves this split without any image of {named(lacking)}, for lack of distinct images."
    count = settings.holdout_counts.get(settings.split)
    if count and (inexact := [label for label in labels if sizes[label] not in (0, count)]):
        yield f"Warning: {named(inexact)} cannot give this split exactly {count:,}, for lack of distinct images."
