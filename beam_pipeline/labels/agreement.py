"""Sources that group the images alike are one: their numbers, ids and names describe the same classes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from beam_pipeline.dataset.manifest import Class
from beam_pipeline.labels.proposal import Evidence, Kind, Mask, Proposal, shared_pairs
from beam_pipeline.tables import text

# Names are only for show, and a few may repeat: ImageNet has two classes called "crane". With fewer names than this for
# each wnid or number, they are coarser classes. Any column of numbers may happen to be finer, so those need more.
_MIN_NAMES_PER_KEY = {Kind.WNID: 0.7, Kind.INTEGER: 0.95}
_IMAGENET_CLASSES = 1000


def same_label(one: str, other: str) -> bool:
    """Whether two numbers or two wnids are the same, however they are written."""
    return (text.integer(one), text.wnid(one)) == (text.integer(other), text.wnid(other))


def agree(one: Proposal, other: Proposal) -> bool:
    """Whether two proposals describe the same classes. Two that give numbers, or wnids, must give the same ones."""
    if one.kind is Kind.NAME:
        one, other = other, one
    pairs = shared_pairs(one, other)
    if one.kind is other.kind and one.kind is not Kind.NAME:
        return bool(pairs) and all(same_label(*pair) for pair in pairs)
    # A wnid may be followed by boxes, and a name that is only for show may be spelt in two ways.
    keys = {(text.wnid(ours) or ours, text.wnid(theirs) or theirs) for ours, theirs in pairs}
    if one.kind is not Kind.NAME and len(keys) > len({key for key, _ in keys}):
        keys = {(key, text.gist(name)) for key, name in keys}
    ours, theirs = len({key for key, _ in keys}), len({key for _, key in keys})
    least = _MIN_NAMES_PER_KEY.get(one.kind, 1) if other.kind is Kind.NAME else 1
    return bool(keys) and len(keys) == ours and theirs >= least * ours


def all_agree(proposals: Sequence[Proposal]) -> bool:
    """Whether each agrees with each. Names that go with wnids need not agree with anything else."""
    ids = [proposal for proposal in proposals if proposal.kind is Kind.WNID]
    deciding = [x for x in proposals if x.kind is not Kind.NAME or not any(agree(wnids, x) for wnids in ids)]
    return all(agree(*pair) for pair in combinations(deciding, 2))


def combine(winner: Proposal, others: Sequence[Proposal], wanted: Mask, numbering: str | None) -> Proposal:
    """The winner, with what agreeing proposals add. Numbers give the labels, and else ids. Names go with the classes.

    Labels that the user has named, or that are stored with the images, stay as they are. `numbering` is --numbering.
    """
    if winner.evidence >= Evidence.STORED or winner.classes:
        return winner
    members = winner.members[wanted[winner.members]]
    complete = [x for x in others if x.evidence >= Evidence.FALLBACK and (x.codes_of(members) >= 0).all()]

    def agreeing(kind: Kind, proposal: Proposal) -> list[Proposal]:
        return [x for x in (winner, *complete) if x.kind is kind and (x is proposal or agree(proposal, x))]

    ids = next(iter(agreeing(Kind.WNID, winner)), None)
    keys = winner if winner.kind is Kind.INTEGER else ids or winner

    def gives_labels(numbers: Proposal) -> bool:
        is_as_good = numbers.evidence >= winner.evidence and (numbers.source == winner.source or numbers.is_sole_column)
        if is_as_good or numbers.evidence is Evidence.FALLBACK:
            return True
        # Numbers under another header, such as `is_cat` beside `label`, may agree by chance. With wnids they do not.
        is_by_chance = numbers.has_other_header and winner.evidence >= Evidence.DECLARED and ids is None
        return not is_by_chance and _are_indexes(numbers, ids, numbering)

    numbers = filter(gives_labels, agreeing(Kind.INTEGER, keys))
    giver = next(numbers, keys)
    names = next(iter(agreeing(Kind.NAME, ids or giver)), None)
    result = winner if giver is winner else _relabelled(winner, giver)
    if giver is names or (giver is ids and names is None):
        return result
    id_of, name_of = (_usual_labels(giver, source) if source else {} for source in (ids, names))
    classes = {label: Class(text.wnid(id_of.get(label, "")) or "", name_of.get(label, "")) for label in id_of | name_of}
    return replace(result, classes=classes)


def _usual_labels(giver: Proposal, other: Proposal) -> dict[str, str]:
    """For each of the giver's labels, the other's label for the same images: its commonest spelling."""
    uses = dict(zip(other.labels, np.bincount(other.codes, minlength=len(other.labels)).tolist(), strict=True))
    return dict(sorted(shared_pairs(giver, other), key=lambda pair: uses[pair[1]]))


def _are_indexes(numbers: Proposal, ids: Proposal | None, numbering: str | None) -> bool:
    """Whether numbers that nothing calls labels are the indexes of the classes, rather than their sizes or prices."""
    values = {text.integer(label) for label in numbers.places}
    if None in values or len(numbers.members) == len(values):  # With one image per class, any numbers agree.
        return False
    if numbering or values == set(range(len(values))):
        return True
    if ids is None or not values <= set(range(_IMAGENET_CLASSES)):
        return False
    # ImageNet's indexes follow the order of its wnids.
    by_wnid = [text.integer(number) or 0 for _, number in sorted(shared_pairs(ids, numbers))]
    return by_wnid == sorted(by_wnid)


def _relabelled(winner: Proposal, giver: Proposal) -> Proposal:
    """The winner's images in its order, with the giver's labels."""
    codes = giver.codes_of(winner.members)
    label_of = dict(shared_pairs(winner, giver))
    return replace(
        giver,
        members=winner.members[codes >= 0],
        codes=codes[codes >= 0],
        missing=giver.missing or tuple(x._replace(label=label_of.get(x.label, "")) for x in winner.missing),
        notes=tuple(dict.fromkeys((*winner.notes, *giver.notes))),
    )
