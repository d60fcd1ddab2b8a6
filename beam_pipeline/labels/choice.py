"""Chooses the proposal with the best evidence, and adds what agreeing ones know. Refuses if that is in doubt."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.errors import DataError
from beam_pipeline.labels import agreement
from beam_pipeline.labels.found_lists import Found
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import InDoubt, Numbering
from beam_pipeline.labels.other_splits import LacksClass
from beam_pipeline.labels.proposal import Evidence, Kind, Mask, Proposal, shared_pairs
from beam_pipeline.storage import urls

_MAX_SHOWN = 8
# Each is compared with each, and a list may have thousands of columns.
_MAX_RIVALS = 128


@dataclass(frozen=True)
class Question:
    """Which images need labels, and how to try a proposal on them."""

    images: Images
    # The members that this split takes if they have a label, and the images among them.
    wanted: Mask
    wanted_images: Mask
    # Numbers a proposal's labels as the build would. Raises `DataError` as the build would.
    number: Callable[[Proposal], Numbering]
    # Whether a proposal's labels are all names or ids in --classes, or in the class table of another split.
    is_known: Callable[[Proposal], bool]

    def is_covered_by(self, proposal: Proposal) -> bool:
        return proposal.count_among(self.wanted_images) == self.wanted_images.sum()


def choose(found: Found, question: Question) -> Proposal:
    """The labels of the split. Raises `DataError` if there are none, or if equally good sources disagree.

    A list that may be meant as the labels and cannot be read is never passed over for another source.
    """
    relevant = [x for x in found.proposals if not x.names_splits and x.count_among(question.wanted)]
    plausible = [proposal for proposal in relevant if proposal.evidence > Evidence.IMPLAUSIBLE]
    if not plausible:  # Folders of a rare shape are classes after all if the dataset knows their names.
        plausible = [x for x in relevant if x.source == "folders" and question.is_known(x)]
    if faults := found.faults or ([] if _may_ignore_unrelated_list(plausible) else found.unrelated):
        lines = _alternatives(plausible, question)
        raise DataError(f"{faults[0]}{' Or choose other labels:' if lines else ''}", *lines) from faults[0]
    if not plausible:
        raise _no_labels(relevant, question)
    rivals, not_compared = _strongest(plausible, question)
    contenders = [x for x in rivals if not any(_gives_way(x, other, question) for other in rivals if other is not x)]
    strongest = max(proposal.evidence for proposal in contenders)
    leaders = [proposal for proposal in contenders if proposal.evidence == strongest]
    leaders = [proposal for proposal in leaders if question.is_known(proposal)] or leaders
    if not_compared and _rank(not_compared[0], question) >= _rank(leaders[0], question):
        problem = f"{len(not_compared) + _MAX_RIVALS:,} columns may hold the labels ({_MAX_RIVALS} are compared)"
        raise _in_doubt(problem, rivals, question)
    if not agreement.all_agree(leaders):
        raise _in_doubt("These sources of labels disagree", leaders, question)
    trusted = [proposal for proposal in leaders if not proposal.must_be_named or question.is_known(proposal)]
    if not trusted:
        raise _in_doubt("Nothing says that these are the labels", leaders, question)
    winner = max(trusted, key=lambda x: (x.count_among(question.wanted), x.source != "list" or x.is_sole_column))
    others = [proposal for proposal in plausible if proposal is not winner]
    combined = agreement.combine(winner, others, question.wanted, question.images.settings.numbering)
    return replace(combined, notes=(*combined.notes, *_notes_on_losers(winner, others, question)))


def _strongest(proposals: Sequence[Proposal], question: Question) -> tuple[list[Proposal], list[Proposal]]:
    """The proposals to compare, in their given order, and the lists' columns past `_MAX_RIVALS`, strongest first."""
    of_lists = [proposal for proposal in proposals if proposal.source == "list"]
    if len(of_lists) <= _MAX_RIVALS:
        return list(proposals), []
    not_compared = sorted(of_lists, key=lambda proposal: _rank(proposal, question), reverse=True)[_MAX_RIVALS:]
    dropped = set(not_compared)
    return [proposal for proposal in proposals if proposal not in dropped], not_compared


def _rank(proposal: Proposal, question: Question) -> tuple[Evidence, bool]:
    return proposal.evidence, question.is_known(proposal)


def _may_ignore_unrelated_list(plausible: Sequence[Proposal]) -> bool:
    """Whether any labels are sure enough to ignore a list that names no image. Class folders are not."""
    return any(proposal.source != "folders" or proposal.kind is Kind.WNID for proposal in plausible)


def _gives_way(proposal: Proposal, other: Proposal, question: Question) -> bool:
    """Whether a proposal drops out because of another that labels every image, whatever the evidence for each."""
    if other.evidence < Evidence.INFERRED or other.must_be_named or not question.is_covered_by(other):
        return False
    if not question.is_covered_by(proposal):
        return _is_redundant_part(proposal, other, question)
    # Wnids are classes and nothing else, so they beat guesses.
    if other.kind is not Kind.WNID or proposal.evidence > Evidence.INFERRED or proposal.is_sole_column:
        return False
    if proposal.source == "folders":  # But folders that gather whole wnids may be coarser classes.
        pairs = shared_pairs(other, proposal)
        return len(pairs) > len({wnid for wnid, _ in pairs})
    is_equally_good = proposal.kind is Kind.WNID and (proposal.source != "list" or other.source == "list")
    return not is_equally_good and not agreement.agree(proposal, other)


def _is_redundant_part(part: Proposal, whole: Proposal, question: Question) -> bool:
    """Whether a proposal for some of the images says nothing that one for all of them does not."""
    if part.missing:
        return False
    pairs = shared_pairs(part, whole)
    if part.kind is whole.kind is Kind.WNID and all(agreement.same_label(*pair) for pair in pairs):
        return True
    if question.images.settings.on_unlabelled == "skip":  # The user expects some images to have no label.
        return False
    if part.evidence <= Evidence.INFERRED and _is_about_a_few(part, question):
        return True
    if not agreement.agree(part, whole):
        return False
    if part.kind is not Kind.INTEGER:
        return True
    with suppress(DataError):
        ours, theirs = question.number(part).index_of, question.number(whole).index_of
        return all(ours.get(one) == theirs.get(other) for one, other in pairs)
    return False


def _is_about_a_few(proposal: Proposal, question: Question) -> bool:
    """Whether a proposal labels fewer than half of the images."""
    return bool(2 * proposal.count_among(question.wanted) < question.wanted_images.sum())


def _notes_on_losers(winner: Proposal, others: Sequence[Proposal], question: Question) -> list[str]:
    """Says so where folders that look like classes divide the images otherwise than the labels do."""
    return [
        f"Note: by {other.description}, the images have other classes. {other.flags} takes those."
        for other in others
        if other.source == "folders" and question.is_covered_by(other) and not agreement.agree(winner, other)
    ][:1]


def _works(proposal: Proposal, question: Question) -> bool:
    """Whether picking the proposal would get past the choice, with labels that can be numbered."""
    if _is_about_a_few(proposal, question) and question.images.settings.on_unlabelled != "skip":
        return False
    try:
        question.number(proposal)
    except (InDoubt, LacksClass):  # That is a question of its own, which the next run asks.
        pass
    except DataError:
        return False
    return bool(proposal.flags)


def _repeats(proposal: Proposal, other: Proposal) -> bool:
    """Whether two levels of folders give the same classes, so that a user need see only one."""
    are_levels = proposal.source == other.source == "folders" and len(proposal.members) <= len(other.members)
    return are_levels and agreement.agree(proposal, other)


def _picks_others_too(proposal: Proposal, proposals: Sequence[Proposal]) -> bool:
    others = (other for other in proposals if other is not proposal and not agreement.agree(proposal, other))
    return any(proposal.flags in (other.flags, f"--labels-from {other.source}") for other in others)


def _shown(proposal: Proposal, question: Question) -> str:
    labels = sorted(proposal.labels_among(question.wanted))
    lacking = int(question.wanted_images.sum()) - proposal.count_among(question.wanted_images)
    partly = f", and none for {counted(lacking, 'image')}" if lacking else ""
    return f"{proposal.title or proposal.description}: {counted(len(labels), 'class')} ({examples(labels)}){partly}"


def _in_doubt(problem: str, proposals: Sequence[Proposal], question: Question) -> DataError:
    """Shows each proposal, with the flags that pick it if they work."""
    proposals = [x for at, x in enumerate(proposals) if not any(_repeats(x, other) for other in proposals[:at])]
    shown = proposals[:_MAX_SHOWN]
    offered = [x for x in shown if _works(x, question) and not _picks_others_too(x, proposals)]
    lines = [f"  {_shown(x, question)}." + (f" Pass {x.flags}" if x in offered else "") for x in shown]
    if len(proposals) > len(shown):
        lines.append(f"  and {len(proposals) - len(shown):,} more.")
    if not offered:
        lines.append("Name a list and its column with --label-file and --label-column, or pass --labels-from none.")
    return DataError(f"{problem}, and an image takes one label. Choose:", *lines)


def _alternatives(plausible: Sequence[Proposal], question: Question) -> list[str]:
    # Flags that pick lists in general would meet the faulty one again.
    rivals, _ = _strongest(plausible, question)
    complete = [x for x in rivals if question.is_covered_by(x) and not x.flags.startswith("--labels-from list")]
    usable = [x for x in complete if _works(x, question) and not _picks_others_too(x, complete)]
    return [f"  {_shown(proposal, question)}. Pass {proposal.flags}" for proposal in usable[:_MAX_SHOWN]]


def _no_labels(passed_over: Sequence[Proposal], question: Question) -> DataError:
    images = question.images
    reasons = "; ".join(f"{x.title or x.description} {x.objection}" for x in passed_over[-3:])
    reasons = f" Passed over: {reasons}." if reasons else ""
    if file := urls.display(images.settings.label_file or ""):
        return DataError(f"No column looks like labels in {file}.{reasons} If one is, name it with --label-column.")
    if (schema := images.catalogue.record_schema) and schema.label_field and not reasons:
        return DataError(
            f"Every record of {examples(schema.files)} has -1 or nothing as its {schema.label_field}. "
            "Pass --labels-from none for an unlabelled split, or a list with --label-file."
        )
    others = examples(images.names[number] for number in images.other_files())
    return DataError(
        f"No labels were found for {examples(images.names[number] for number in images.numbers)}.{reasons}"
        + (f" The other members, {others}, give none." if others and not reasons else "")
        + " Pass a list or the devkit with --label-file, or --labels-from none for an unlabelled split."
        + (" A source that was passed over counts once --label-file or --labels-from names it." if reasons else "")
    )
