"""The rule for labels: take only what is certain, leave nothing in the source unexplained, and else show a menu."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.errors import DataError
from beam_pipeline.labels import menu, unexplained
from beam_pipeline.labels.agreement import agree, combine
from beam_pipeline.labels.candidate import Candidate, Kind, Standing
from beam_pipeline.labels.gather import Found
from beam_pipeline.labels.menu import Question


def choose(found: Found, question: Question) -> Candidate:
    """The labels of the split. Raises `DataError`, with a menu, if there are none or they are in doubt."""
    settings = question.images.settings
    relevant = [x for x in found.candidates if x.fault or x.count_among(question.wanted)]

    def refusal(problem: object) -> DataError:
        return menu.refusal(str(problem), relevant, question)

    if found.lists.faults and settings.takes_labels_of_lists and not settings.label_file:
        raise refusal(found.lists.faults[0]) from found.lists.faults[0]
    candidates = _candidates(relevant, question)
    # Stated labels beat plain ones.
    best = max((candidate.standing for candidate in candidates), default=Standing.OFFERED)
    leaders = [candidate for candidate in candidates if candidate.standing == best]
    is_sure = settings.names_its_labels or any(not x.doubt or question.is_known(x) for x in leaders)
    if best < Standing.PLAIN or not is_sure:
        raise refusal(menu.no_labels(found, question))
    if fault := next((leader.fault for leader in leaders if leader.fault), None):
        raise fault if settings.names_its_labels else refusal(fault)
    # Each is compared with the one of numbers or wnids, if there is one, since only those tell all classes apart.
    key = next(x for kind in Kind for x in leaders if x.kind is kind)
    if not all(agree(key, leader) for leader in leaders if leader is not key):
        raise refusal("The sources of labels disagree, and only one can be taken.")
    # The one that labels most images says which are examples, and their order. Those that agree add to it.
    first = max(leaders, key=lambda leader: leader.count_among(question.wanted))
    taken = first.members[question.wanted[first.members]]
    agreeing = [x for x in (*leaders, *candidates) if not x.fault and (x.codes_of(taken) >= 0).all() and agree(key, x)]
    if not _is_certain(agreeing, question) and (reason := unexplained.first(first, found.lists, question)):
        raise refusal(reason)
    chosen = combine(first, agreeing)
    notes = [
        f"Note: by {other.title}, the images have other classes. {menu.flags(other.picked_by[0])} takes those."
        for other in candidates
        if other.source == "folders" and other.picked_by and not other.doubt and not agree(key, other)
    ]
    return replace(chosen, notes=(*chosen.notes, *notes[:1]))


def _is_certain(agreeing: Sequence[Candidate], question: Question) -> bool:
    """Whether labels stand whatever else the source holds: they are named, stated or known, or two sources agree."""
    sources = {x.source for x in agreeing if x.standing >= Standing.PLAIN}
    is_sure = any(x.standing is Standing.STATED or x.kind is Kind.WNID or question.is_known(x) for x in agreeing)
    return question.images.settings.names_its_labels or len(sources) > 1 or is_sure


def _candidates(relevant: Sequence[Candidate], question: Question) -> list[Candidate]:
    """Those that the rule may take. The others are only for a menu."""
    # Names that are all in --classes, or in the dataset's class table, are classes. Other plain names then are not.
    known = [x for x in relevant if question.is_known(x)]
    candidates = [
        replace(x, standing=max(x.standing, Standing.PLAIN)) if x in known else x
        for x in relevant
        if x in known or x.standing is Standing.STATED or (x.standing and not (known and x.kind is Kind.NAME))
    ]
    # Kaggle lists the wnids of only those images that have boxes, and its folders have them all.
    whole = next((x for x in candidates if x.kind is Kind.WNID and not question.lacking(x)), None)
    return [
        x
        for x in candidates
        if not (whole and x.kind is Kind.WNID and question.lacking(x) and not x.missing and agree(whole, x))
    ]
