"""For --multi-label: candidates in which an image has a set of labels.

Each distinct set is one label of the candidate, so the rule compares candidates as usual. `Candidate.tags` has the
labels in each set, and `Candidate.flat` is what gets numbered.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from beam_pipeline.base.texts import Mask
from beam_pipeline.base.wording import counted
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import Candidate
from beam_pipeline.tables import tags


def as_sets(cells: Candidate, is_class: Callable[[str], bool]) -> Candidate:
    """The candidate with its cells cut into labels, and with all rows of an image joined.

    `is_class` tells whether a text is a known class. If the cells are in doubt, the result has that as its `fault`.
    """
    try:
        labels_in = tags.cut(cells.labels, lambda cell: cell in cells.classes or is_class(cell), cells.place)
    except DataError as error:
        return replace(cells, fault=cells.fault or error)
    by_code = [tuple(sorted(set(own))) for own in labels_in.values()]
    by_member: dict[int, tuple[str, ...]] = defaultdict(tuple)
    for member, code in zip(cells.members.tolist(), cells.codes.tolist(), strict=True):
        by_member[member] = tuple(sorted({*by_member[member], *by_code[code]})) if by_member[member] else by_code[code]
    code_of = {own: code for code, own in enumerate(dict.fromkeys([*by_code, *by_member.values()]))}
    sets = {own[0] if len(own) == 1 else tags.as_cell(own): own for own in code_of}
    return replace(
        cells,
        members=np.array(list(by_member), np.int64),
        codes=np.array([code_of[own] for own in by_member.values()], np.int64),
        labels=list(sets),
        tags=sets,
        place=lambda label: cells.place(next((cell for cell, own in labels_in.items() if label in own), label)),
    )


def indexes(chosen: Candidate, index_of: Mapping[str, int], wanted: Mask) -> dict[int, tuple[int, ...]]:
    """Each wanted member's class indexes, in ascending order. A label that `index_of` lacks is left out."""
    sets = (chosen.tags[label] if chosen.tags else (label,) for label in chosen.labels)
    by_code = [tuple(sorted({index_of[tag] for tag in own if tag in index_of})) for own in sets]
    is_taken = wanted[chosen.members]
    pairs = zip(chosen.members[is_taken].tolist(), chosen.codes[is_taken].tolist(), strict=True)
    return {member: by_code[code] for member, code in pairs}


def summary(lists: Sequence[Sequence[int]], class_count: int) -> str:
    """A sentence on the examples' lists of labels, by which a user sees whether the cells were cut as meant."""
    sizes = Counter(min(len(own), 2) for own in lists)
    return (
        f"Multi-label: {counted(sizes[2], 'image')} with several labels, {sizes[1]:,} with one and {sizes[0]:,} with "
        f"none, in {len(set(chain.from_iterable(lists))):,} of {counted(class_count, 'class')}."
    )
