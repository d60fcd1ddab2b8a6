"""Lists that cover separate images, such as train.txt and val.txt, are one source."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import examples, option
from beam_pipeline.labels.proposal import Evidence, Proposal
from beam_pipeline.sources import names


@dataclass(frozen=True)
class ListColumn:
    """One column of a list in the source."""

    member: str  # The list's name in the source.
    shape: tuple[str | int, ...]  # Equal for the same column of lists with the same layout.
    proposal: Proposal


def merge(columns: Sequence[ListColumn], split: str) -> list[Proposal]:
    """The columns' proposals, with those joined that are parts of one.

    Where the parts are named after different splits, a further proposal says which split each image belongs to.
    """
    proposals = [column.proposal for column in columns if column.proposal.evidence is Evidence.IMPLAUSIBLE]
    plausible = [column for column in columns if column.proposal.evidence is not Evidence.IMPLAUSIBLE]
    for alike in _grouped(plausible, lambda column: (column.shape, column.proposal.names_splits)):
        # Where lists overlap there are several sources, as with a coarse and a fine list for each split.
        for family in [alike] if _are_separate(alike) else _grouped(alike, _name_without_split):
            for parts in _separate_runs(family):
                proposals += _joined(parts, split) if len(parts) > 1 else [parts[0].proposal]
    return proposals


def _grouped(columns: Sequence[ListColumn], key: Callable[[ListColumn], Hashable]) -> list[list[ListColumn]]:
    groups = defaultdict(list)
    for column in columns:
        groups[key(column)].append(column)
    return list(groups.values())


def _name_without_split(column: ListColumn) -> tuple[str, ...]:
    return tuple(word for word in split_names.words(names.base(column.member)) if not split_names.is_split(word))


def _are_separate(columns: Sequence[ListColumn]) -> bool:
    members = np.concatenate([column.proposal.members for column in columns])
    return len(np.unique(members)) == len(members)


def _separate_runs(columns: Sequence[ListColumn]) -> list[list[ListColumn]]:
    """Puts each column with the first others that it shares no image with."""
    runs: list[list[ListColumn]] = []
    for column in columns:
        run = next((run for run in runs if _are_separate([*run, column])), None)
        if run is None:
            runs.append([column])
        else:
            run.append(column)
    return runs


def _joined(parts: Sequence[ListColumn], split: str) -> Iterator[Proposal]:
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


def _flags(parts: Sequence[ListColumn], splits: Sequence[str | None], split: str) -> str:
    """The options that pick these lists: the one with this split's images, or else all lists in the source."""
    ours = [part for part, name in zip(parts, splits, strict=True) if name and name == split_names.split_of(split)]
    if len(ours) == 1 and all(splits):
        return f"{ours[0].proposal.flags} {option('--select', ours[0].member)}"
    column = re.search(r" --label-column \d+$", parts[0].proposal.flags)
    return "--labels-from list" + (column[0] if column else "")


def _splits_by_list(parts: Sequence[ListColumn], splits: list[str], whole: Proposal) -> Proposal:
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
