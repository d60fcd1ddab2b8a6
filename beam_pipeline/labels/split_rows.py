"""Where a list says which split each image belongs to, --split picks its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError
from beam_pipeline.labels import plausibility
from beam_pipeline.labels.proposal import Evidence, Mask, Proposal
from beam_pipeline.tables.table import Table


@dataclass(frozen=True)
class OtherSplits:
    """What belongs to other splits than the one that is built."""

    members: Mask
    # The names of their images that the source lacks. Those are not missed.
    absent: frozenset[str]
    note: str


def other_splits(proposals: Sequence[Proposal], wanted: Mask, settings: Settings) -> OtherSplits | None:
    """What the first list that divides the wanted images into splits gives to other splits than --split.

    --select overrides it. Raises `DataError` if --split is the usual name of a split, and a list of labels has
    only others.
    """
    if settings.select:
        return None
    for proposal in (proposal for proposal in proposals if proposal.names_splits):
        present, title = proposal.labels_among(wanted), proposal.title
        if 2 * proposal.count_among(wanted) <= wanted.sum():  # It must be about most of them.
            continue
        if ours := _labels_of_split(proposal.labels, settings.split_in_source) & present:
            return _all_but(ours, proposal, len(wanted))
        if len(present) < 2:
            continue
        if proposal.evidence is Evidence.WEAK or not split_names.is_split(settings.split_in_source):
            note = f"Note: this split mixes {examples(sorted(present))} ({title}). --split picks one."
            return OtherSplits(np.zeros(len(wanted), bool), frozenset(), note)
        choices = " or ".join(f"--split {name}" for name in sorted(present) if name.isalnum())
        raise DataError(
            f"The images belong to the splits {examples(sorted(present), 6)} ({title}), and none is "
            f"{settings.split_in_source}. Pass {choices or '--select'}. To take them all, pass --split all."
        )
    return None


def rows_of_split(table: Table, name: int | None, split: str) -> Sequence[int]:
    """The rows of a list for --select or --exclude that count: all, unless a column of splits has this split."""
    judged = plausibility.judge_columns(table, name, discovered=True) if name is not None else {}
    for column in (table.columns[at] for at, judgement in judged.items() if judgement.names_splits):
        if ours := _labels_of_split(list(set(column)), split):
            return [row for row, cell in enumerate(column) if cell in ours]
    return range(len(table))


def _labels_of_split(labels: Sequence[str], split: str) -> set[str]:
    """The labels that are the split's very name, or else those that mean it, as `val` means `validation`."""
    same = {label for label in labels if label.casefold() == split.casefold()}
    meant = split_names.split_of(split) if split_names.is_split(split) else None
    return same or {label for label in labels if meant and split_names.split_of(label) == meant}


def _all_but(ours: set[str], proposal: Proposal, member_count: int) -> OtherSplits:
    is_other = np.array([label not in ours for label in proposal.labels])
    members = np.zeros(member_count, bool)
    members[proposal.members] = is_other[proposal.codes]
    absent = frozenset(item.name for item in proposal.missing if item.label not in ours)
    return OtherSplits(members, absent, f"Split: the images marked {examples(sorted(ours))} in {proposal.title}.")
