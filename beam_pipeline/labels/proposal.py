"""What a label source returns: the labels that it would give, as they were written, and the evidence for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.dataset.manifest import Class
from beam_pipeline.tables import text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import MatchedRows

# One flag for each member of the source, by the member's number.
Mask: TypeAlias = NDArray[np.bool_]


class Evidence(IntEnum):
    """How good the evidence for a proposal is. The strongest wins, and equals must agree."""

    IMPLAUSIBLE = 0  # Such as one constant, or row numbers. It never wins unless the user names it.
    WEAK = 1  # Such as a box's sides, or 1, 2, 3 in a list too short to tell labels from row numbers.
    FALLBACK = 2  # The only column of a list such as `val.txt`, in a rare shape: one class, or one image per class.
    INFERRED = 3  # It looks like labels, as class folders do.
    DECLARED = 4  # A header, a file's name or a file's format says that these are labels.
    STORED = 5  # It lies with each image, in a format that is made for labels.
    NAMED = 6  # The user has named it.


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
class Proposal:
    """One way to label the source's images, such as a column of a list, or a level of folders.

    It covers the whole source, so that taking fewer images changes no label. It holds arrays, since several proposals
    for a million images are in memory at once.
    """

    # How the labels were found, for the summary.
    description: str
    # What a refusal calls it, where the description is too long for that.
    title: str = ""
    # The kind of source, as a value of --labels-from.
    source: str = "list"
    # The options that pick this proposal, as a user would type them.
    flags: str
    # The members that have a label, in the order that `--order labels` means, and each one's position in `places`.
    members: NDArray[np.int64]
    codes: NDArray[np.int64]
    # Every label of the source, also those of no image, and where it first stands.
    places: dict[str, str]

    evidence: Evidence = Evidence.INFERRED
    # If it is implausible: why, as in "has one value".
    objection: str = ""
    # It may be labels, so it contradicts others, but it is too doubtful to be taken unasked.
    must_be_named: bool = False
    # Its labels say which split each image belongs to.
    names_splits: bool = False
    # It is the only column of its list that could be labels.
    is_sole_column: bool = False
    # Its header says neither "label" nor "index", as with `age`.
    has_other_header: bool = False
    # The split that its list is named for, if any.
    named_for: str | None = None

    missing: tuple[Absent, ...] = ()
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
    # For --keep-columns: the lists that it is a column of.
    lists: tuple[MatchedRows, ...] = ()
    # Further sentences for the summary.
    notes: tuple[str, ...] = ()

    @cached_property
    def labels(self) -> list[str]:
        """The distinct labels, by code."""
        return list(self.places)

    @cached_property
    def kind(self) -> Kind:
        """What most of the labels look like."""
        kinds = [kind_of(label) for label in self.places]
        return max(Kind, key=kinds.count)

    def count_among(self, wanted: Mask) -> int:
        """How many of the wanted members it labels."""
        return int(wanted[self.members].sum())

    def labels_among(self, wanted: Mask) -> set[str]:
        """The labels that the wanted members have."""
        return {self.labels[code] for code in np.unique(self.codes[wanted[self.members]]).tolist()}

    def codes_of(self, members: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each member's code, or -1 where it has no label."""
        by_member = np.full(max(members.max(initial=0), self.members.max(initial=0)) + 1, -1)
        by_member[self.members] = self.codes
        return by_member[members]


def kind_of(label: str) -> Kind:
    if text.integer(label) is not None:
        return Kind.INTEGER
    return Kind.WNID if text.wnid(label) else Kind.NAME


def propose(description: str, flags: str, labelled: Iterable[tuple[int, str]], places: dict[str, str]) -> Proposal:
    """A proposal from pairs of a member and its label. A member whose label is not in `places` stays unlabelled."""
    code_of = {label: code for code, label in enumerate(places)}
    pairs = ((member, code_of[label]) for member, label in labelled if label in code_of)
    members, codes = np.fromiter(pairs, np.dtype((np.int64, 2))).T
    return Proposal(description=description, flags=flags, members=members, codes=codes, places=places)


def shared_pairs(one: Proposal, other: Proposal) -> list[tuple[str, str]]:
    """The distinct pairs of labels that two proposals give to the same image."""
    theirs, width = other.codes_of(one.members), len(other.places)
    pairs = np.unique(one.codes[theirs >= 0] * width + theirs[theirs >= 0]).tolist()
    return [(one.labels[pair // width], other.labels[pair % width]) for pair in pairs]
