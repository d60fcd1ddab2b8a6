"""A candidate is one way to label the images, such as a column of a list or a level of folders."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from beam_pipeline.base.texts import Mask, Numbers
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.tables import text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import spread

# Options by name, as in {"labels_from": "folders"}. A switch has an empty value.
Options: TypeAlias = Mapping[str, str]

# With fewer images, it may be chance that each has a label of its own.
_ENOUGH_IMAGES = 20
# Numbers are ids rather than indexes if the largest is above both: this, and so many times their count.
_MAX_INDEX, _MAX_SPARSENESS = 1000, 50


class Standing(IntEnum):
    """What the rule may do with a candidate."""

    OFFERED = 0  # It is only shown in a menu.
    DOUBTFUL = 1  # Such as a list that gives all images one number. That counts if the labels agree with it.
    PLAIN = 2  # It looks like labels, as class folders do.
    STATED = 3  # A flag, a header or a file's format says that these are labels.


class Kind(Enum):
    """What a label looks like. Each value is how a message words it."""

    INTEGER = "a whole number"
    WNID = "a wnid"
    NAME = "a class name"


class Absent(NamedTuple):
    """An image that a list names and the source lacks."""

    name: str
    place: str
    label: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """The labels that one source would give, as they are written there."""

    # What a menu calls it, and how the summary says that the labels were found.
    title: str
    description: str
    # A value of --labels-from, or "pattern".
    source: str
    # The members that have a label, in the order that `--order labels` means, and each one's position in `labels`.
    members: Numbers
    codes: Numbers
    # Every label of the source, also those of no image in this split, so that taking fewer images changes no index.
    labels: Sequence[str]
    # Returns where a label first stands, for messages.
    place: Callable[[str], str]

    standing: Standing = Standing.PLAIN
    # The options that pick it. A menu has a line for each set of them.
    picked_by: tuple[Options, ...] = ()
    # Why it is unlikely to be the labels, as in "it has one value". Then it is not taken by itself, though a
    # plain one still contradicts others.
    doubt: str = ""
    # Why it cannot be used. That is an error only if the rule would take it.
    fault: DataError | None = None
    missing: tuple[Absent, ...] = ()
    # Sentences for the summary, and for the error about images that it leaves without a label.
    notes: tuple[str, ...] = ()
    advice: str = ""

    # The list has labels alone, for the images in name order.
    without_names: bool = False
    # The labels are just 1, 2, 3 and so on, which suggests that they are row numbers.
    counts_rows: bool = False
    # Many writers of its format count from 1, so any labels without a 0 are in doubt.
    may_count_from_one: bool = False
    # What its integers mean, where the source says so: a value of --numbering, or `numbering.IDS`.
    numbering: str | None = None
    # The class list that comes with it, if any.
    class_file: ListFile | None = None
    # The id and name of the class behind each label, where the source, or one that agrees with it, has them.
    classes: Mapping[str, Class] = field(default_factory=dict)

    # With --multi-label, where cells have been cut: the labels in each of `labels`, which then stand for sets.
    tags: Mapping[str, tuple[str, ...]] | None = None

    @property
    def flat(self) -> "Candidate":
        """The same with single labels in place of sets. It has a member once for each of its labels."""
        return self._flattened if self.tags else self  # If it cached itself, its columns would outlive their use.

    @cached_property
    def _flattened(self) -> "Candidate":
        assert self.tags
        code_of = {tag: code for code, tag in enumerate(dict.fromkeys(chain.from_iterable(self.tags.values())))}
        by_code = [[code_of[tag] for tag in self.tags[label]] for label in self.labels]
        codes = [by_code[code] for code in self.codes.tolist()]
        return replace(
            self,
            members=np.repeat(self.members, list(map(len, codes))),
            codes=np.fromiter(chain.from_iterable(codes), np.int64),
            labels=list(code_of),
            classes={label: item for label, item in self.classes.items() if label in code_of},
            tags={},
        )

    @cached_property
    def kind(self) -> Kind:
        """What most of the labels look like."""
        return max(Kind, key=list(map(kind_of, spread(self.flat.labels, 1000))).count)

    @property
    def has_a_label_per_image(self) -> bool:
        """Whether no two images share a label, as with ids or captions."""
        return len(self.members) >= _ENOUGH_IMAGES and np.bincount(self.codes).max() == 1

    def count_among(self, wanted: Mask) -> int:
        """How many of the wanted members it labels."""
        return int(wanted[self.members].sum())

    def sizes_among(self, wanted: Mask) -> dict[str, int]:
        """The labels that the wanted members have, and how many have each."""
        flat = self.flat
        sizes = np.bincount(flat.codes[wanted[flat.members]]).tolist()
        return {label: size for label, size in zip(flat.labels, sizes, strict=False) if size}

    def labels_among(self, wanted: Mask) -> set[str]:
        return set(self.sizes_among(wanted))

    def codes_of(self, members: Numbers) -> Numbers:
        """Each member's code, or -1 where it has no label."""
        by_member = np.full(max(members.max(initial=0), self.members.max(initial=0)) + 1, -1, np.int32)
        by_member[self.members] = self.codes
        return by_member[members]


def from_column(title: str, source: str, cells: pa.Array, members: Numbers, where: Callable[[int], str]) -> Candidate:
    """A candidate with a cell for each of `members`. A cell that is null, or whose member is -1, labels no image.

    `where` returns the place of a cell, by its position.
    """
    encoded = cells.dictionary_encode()
    used = encoded.indices.dictionary_encode()  # Cells that come as a dictionary may not use all of it.
    codes, labels = used.indices.fill_null(-1).to_numpy(), encoded.dictionary.take(used.dictionary).to_pylist()
    is_labelled = (codes >= 0) & (members >= 0)
    labelled = slice(None) if is_labelled.all() else is_labelled  # A slice copies nothing.
    return Candidate(
        title=title,
        description=title,
        source=source,
        members=members[labelled],
        codes=codes[labelled],
        labels=labels,
        place=lambda label: where(int(np.argmax(codes == labels.index(label)))) if label in labels else title,
        picked_by=({"labels_from": source},),
    )


def with_labels(labels: Sequence[str], more: Collection[str]) -> list[str]:
    """The labels, followed by those of `more` that are new: the classes that have no image."""
    return list(dict.fromkeys([*labels, *more]))


def kind_of(label: str) -> Kind:
    if text.integer(label) is not None:
        return Kind.INTEGER
    return Kind.WNID if text.wnid(label) else Kind.NAME


def are_small(labels: Collection[str]) -> bool:
    """Whether labels are numbers that may be the indexes of a few of ImageNet's classes."""
    return all(text.integer(label) in range(_MAX_INDEX) for label in labels)


def are_sparse(labels: Collection[str]) -> bool:
    """Whether labels are numbers too far apart to be indexes, and so ids."""
    numbers = [text.integer(label) for label in labels]
    largest = max(filter(None, numbers), default=0)
    return None not in numbers and largest > max(_MAX_INDEX, _MAX_SPARSENESS * len(numbers))
