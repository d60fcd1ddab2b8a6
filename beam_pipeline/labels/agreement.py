"""Candidates that group the images alike are one: their numbers, ids and names describe the same classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_pipeline.base.texts import in_batches
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.labels.candidate import Candidate, Kind
from beam_pipeline.tables import text

# A few names in a list may repeat: ImageNet has two classes called "crane". Fewer names than this are coarser classes.
_MIN_NAMES_PER_CLASS = 0.75


def shared_pairs(one: Candidate, other: Candidate) -> list[tuple[str, str]]:
    """The distinct pairs of labels that two candidates give to the same image."""
    theirs, width, pairs = other.codes_of(one.members), len(other.labels), set[int]()
    for our_codes, their_codes in zip(in_batches(one.codes), in_batches(theirs), strict=True):
        pairs.update(np.unique((our_codes * np.int64(width) + their_codes)[their_codes >= 0]).tolist())
    return [(one.labels[pair // width], other.labels[pair % width]) for pair in sorted(pairs)]


def agree(one: Candidate, other: Candidate) -> bool:
    """Whether two candidates describe the same classes. Two that give numbers, or wnids, must give the same ones."""
    if one.kind is Kind.NAME:
        one, other = other, one
    pairs = {(_key(ours), _key(theirs)) for ours, theirs in shared_pairs(one, other)}
    if one.kind is other.kind is not Kind.NAME:
        return bool(pairs) and all(ours == theirs for ours, theirs in pairs)
    ours, theirs = len({key for key, _ in pairs}), len({key for _, key in pairs})
    if one.kind is not Kind.NAME and other.kind is Kind.NAME and other.source != "folders":
        # These names are only for show, so one may also be spelt in two ways.
        return 0 < ours == len({(key, text.gist(name)) for key, name in pairs}) <= theirs / _MIN_NAMES_PER_CLASS
    return 0 < ours == theirs == len(pairs)


def combine(first: Candidate, others: Sequence[Candidate]) -> Candidate:
    """The images of `first`, in its order. Numbers give the labels, and else wnids. Names go with the classes.

    The `others` agree with `first`, and label all the images of it that are wanted.
    """
    numbers, ids, names = (next((x for x in (first, *others) if x.kind is kind), None) for kind in Kind)
    giver = numbers or ids or first
    if first.classes or giver is names or (giver is first and not (names or (numbers and ids))):
        return first
    id_of, name_of = (_usual_labels(giver, source) if source else {} for source in (ids, names))
    classes = {label: Class(text.wnid(id_of.get(label, "")) or "", name_of.get(label, "")) for label in id_of | name_of}
    codes, label_of = giver.codes_of(first.members), dict(shared_pairs(first, giver))
    return replace(
        giver,
        members=first.members[codes >= 0],
        codes=codes[codes >= 0],
        classes=giver.classes or classes,
        missing=giver.missing or tuple(x._replace(label=label_of.get(x.label, "")) for x in first.missing),
        notes=tuple(dict.fromkeys((*first.notes, *giver.notes))),
    )


def _key(label: str) -> str:
    """A label however it is written: `65` for `65.0`, and a wnid without the boxes after it."""
    number = text.integer(label)
    return text.wnid(label) or label if number is None else str(number)


def _usual_labels(giver: Candidate, other: Candidate) -> dict[str, str]:
    """For each of the giver's labels, the other's label for the same images: its commonest spelling."""
    uses = dict(zip(other.labels, np.bincount(other.codes, minlength=len(other.labels)).tolist(), strict=True))
    return dict(sorted(shared_pairs(giver, other), key=lambda pair: uses[pair[1]]))
