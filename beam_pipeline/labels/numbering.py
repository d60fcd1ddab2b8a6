"""Labels as they were written, to class indexes counted from 0."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset.class_table import ASSUMED_ZERO, loose
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import Candidate, Kind, are_sparse, kind_of
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.sources import names
from beam_pipeline.tables import text

# In place of a value of --numbering: the integers are ids, and the classes are numbered in their order.
IDS = "ids"

_IMAGENET_CLASSES = 1000
_MAX_LABEL = 2**31 - 2
# The sources whose labels are cells that someone has typed, rather than names of folders or files.
_CELLS = ("list", "sidecars", "cls")
_NUMBERS = re.compile(r"\d+(?:,? (?:0|[1-9]\d*))+")


class InDoubt(DataError):
    """Integer labels may count from 0 or from 1, or be the devkit's ids."""


class SeveralLabels(DataError):
    """A cell has several labels, and --multi-label is not given."""


@dataclass(frozen=True)
class Numbering:
    """The classes of a split, and the index that each label stands for."""

    index_of: dict[str, int]  # By the label as it was written.
    class_count: int
    classes: tuple[Class, ...]  # In index order. Empty where only numbers are known.
    description: str  # For the summary.
    # For integer labels: the value of --numbering by which they were read, or `ASSUMED_ZERO`.
    rule: str | None = None
    # Whether the classes are not in the order that a first build would give, since they keep their stored labels.
    has_kept_labels: bool = False


class ClassFinder:
    """Looks classes up in a list: by id where both sides have one, and else by name, or by a looser spelling."""

    def __init__(self, classes: Sequence[Class]) -> None:
        self._has_ids = any(item.id for item in classes)
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for index, item in enumerate(classes):
            for key in {item.id, text.composed(item.name)} - {""}:
                self._exact.setdefault(key, []).append(index)
            for key in {loose(item.name), loose(item.name.partition(",")[0])} - {""}:
                self._loose.setdefault(key, []).append(index)

    def find(self, wanted: Class) -> list[int]:
        """The indexes of the classes that fit."""
        key = wanted.id if wanted.id and (self._has_ids or not wanted.name) else wanted.name
        return self._exact.get(key) or self._loose.get(loose(key), [])


def number(candidate: Candidate, used: Collection[str], known: ClassList | None, given: str | None) -> Numbering:
    """Gives each label its class index. Raises `DataError` where a label is faulty or its meaning is in doubt.

    `used` has the labels of this split's images, `known` is the class list, if there is one, and `given` the value of
    --numbering. Integers are indexes already, from 0, from 1 or as the devkit counts. Wnids, ids and names take their
    place in the class list, or else in sorted order.
    """
    classes = classes_of(candidate, given)
    if known and classes.keys() >= set(used) and not (given and are_integers(candidate)):
        if not are_integers(candidate) or candidate.source == "pattern":
            return look_up(classes, candidate, used, known)
        with suppress(DataError):  # The list may have other names for the same numbers.
            return look_up(classes, candidate, used, known)
    if are_integers(candidate) and (known or not _are_ids(candidate, given)):
        numbered = _from_integers(candidate, known, given)
        if known:
            _check_against_list(classes, candidate, used, known, numbered.index_of)
        return numbered
    return _in_sorted_order(classes, candidate)


def are_integers(candidate: Candidate) -> bool:
    return all(text.integer(label) is not None for label in candidate.labels)


def is_in_sorted_order(candidate: Candidate, given: str | None) -> bool:
    """Whether the labels get their indexes only by being sorted. ImageNet's 1,000 wnids are known by those indexes."""
    is_imagenet = candidate.kind is Kind.WNID and len(set(map(text.wnid, candidate.labels))) == _IMAGENET_CLASSES
    return not is_imagenet and (not are_integers(candidate) or _are_ids(candidate, given))


def classes_of(candidate: Candidate, given: str | None) -> dict[str, Class]:
    """The class that each label stands for, as far as the source says. A plain index says nothing."""
    if not are_integers(candidate):
        return {label: candidate.classes.get(label) or _class_of(label, candidate) for label in candidate.labels}
    if _are_ids(candidate, given):
        return {label: candidate.classes.get(label) or Class(id=str(text.integer(label))) for label in candidate.labels}
    return dict(candidate.classes)


def look_up(classes: Mapping[str, Class], candidate: Candidate, used: Collection[str], known: ClassList) -> Numbering:
    """Gives each label its class's place in a list. One that is not found is an error only if it is `used`."""
    finder, index_of = ClassFinder(known.classes), {}
    for label, item in classes.items():
        found = finder.find(item)
        if len(found) == 1:
            index_of[label] = found[0]
        elif label in used:
            refuse_several_classes(label, candidate, finder)
            there = examples(f"{x.id} {x.name}".strip() for x in [known.classes[at] for at in found] or known.classes)
            if found:
                problem = f"may mean any of {there}. Use ids"
            else:
                problem = f"is not among the classes, which are {there}. Correct one of the two"
            key = shorten(item.id or item.name, 60)
            raise DataError(f"{candidate.place(label)}: in {known.file}, {key!r} {problem}.")
    return Numbering(index_of, len(known.classes), known.classes, f"indexes in {known.file}")


def refuse_several_classes(label: str, candidate: Candidate, finder: ClassFinder) -> None:
    """Raises `SeveralLabels` if a cell is no class, and consists of classes that `finder` knows."""
    if candidate.tags is None and candidate.source in _CELLS and not finder.find(Class(name=label)):
        for separator in (r"[|;,+]", r"\s+"):
            if all(finder.find(Class(name=piece.strip())) for piece in re.split(separator, label)):
                raise _several(label, candidate)


def _several(label: str, candidate: Candidate) -> DataError:
    start = f"{candidate.place(label)}: {shorten(label, 60)!r}"
    if candidate.tags is not None:
        return DataError(
            f"{start} may itself be several labels. Use one separator in all cells. If it is a class, list all classes "
            "with --classes."
        )
    return SeveralLabels(
        f"{start} is several labels. Pass --multi-label, or keep one in each cell. If each combination is a class, "
        "list them all with --classes."
    )


def _are_ids(candidate: Candidate, given: str | None) -> bool:
    if given or candidate.numbering:
        return (given or candidate.numbering) == IDS
    return are_sparse(candidate.labels)


def _in_sorted_order(classes: Mapping[str, Class], candidate: Candidate) -> Numbering:
    by_id = are_integers(candidate)
    if not by_id:
        _check_no_tags(candidate)
        _check_one_kind(candidate)
    keys = {label: (text.integer(label), "") if by_id else (0, text.wnid(label) or label) for label in classes}
    class_of = {keys[label]: item for label, item in classes.items()}
    index = {key: at for at, key in enumerate(sorted(class_of))}
    order = "the order of their ids" if by_id else "sorted order"
    description = f"{counted(len(index), 'class')} in {order}, labelled 0 to {len(index) - 1}"
    if by_id and not candidate.classes:
        description += "; the numbers are too sparse to be indexes, and --numbering zero keeps them"
    elif candidate.kind is Kind.WNID and len(index) != _IMAGENET_CLASSES:
        description += "; for their indexes in a longer list, such as ImageNet's 1,000, pass it as --classes"
    index_of = {label: index[key] for label, key in keys.items()}
    return Numbering(index_of, len(index), tuple(map(class_of.__getitem__, index)), description)


def _from_integers(candidate: Candidate, known: ClassList | None, given: str | None) -> Numbering:
    _check_not_thousands(candidate)
    numbers = {label: text.integer(label) or 0 for label in candidate.labels}
    stated = None if candidate.numbering == IDS else candidate.numbering
    rule = given or stated or _evident_rule(numbers, candidate, known)
    start = 0 if rule == "zero" else 1
    if rule == "devkit":
        if not (known and known.devkit):
            raise DataError(
                "Devkit ids need the devkit's map to wnids. Pass meta.mat or map_clsloc.txt as --classes, "
                "or the whole devkit archive as --label-file."
            )
        index_of = {label: known.devkit.get(value, -1) for label, value in numbers.items()}
    else:
        index_of = {label: value - start for label, value in numbers.items()}
    largest = len(known.classes) - 1 if known else _MAX_LABEL
    for label, index in index_of.items():
        if not 0 <= index <= largest:
            raise DataError(
                f"{candidate.place(label)}: the label {label} is not between {start} and {largest + start}"
                + (f", the classes of {known.file}" if known else "")
                + ". Correct it, or check --numbering."
            )
    description = {"zero": "counted from 0", "one": "counted from 1", "devkit": "devkit ids"}[rule]
    if rule == "zero" and not (given or stated or known) and min(numbers.values(), default=0) > 0:
        rule = ASSUMED_ZERO
    if known:
        return Numbering(index_of, len(known.classes), known.classes, f"{description}; classes from {known.file}", rule)
    count = max(index_of.values(), default=0) + 1
    described = {index_of[label]: item for label, item in candidate.classes.items() if label in index_of}
    classes = tuple(described[index] for index in range(count)) if len(described) == count else ()
    return Numbering(index_of, count, classes, description, rule)


def _check_against_list(
    classes: Mapping[str, Class],
    candidate: Candidate,
    used: Collection[str],
    known: ClassList,
    index_of: Mapping[str, int],
) -> None:
    """Refuses integers as indexes in a list that has their own classes elsewhere."""
    finder = ClassFinder(known.classes)
    found = {label: finder.find(item) for label, item in classes.items() if label in index_of}
    # Two classes may share a name that the list gives to only one, as ImageNet's cranes do.
    agreeing = {index_of[label] for label, indexes in found.items() if index_of[label] in indexes}
    for label, indexes in found.items():
        if label in used and indexes and agreeing.isdisjoint(indexes):
            key = shorten(classes[label].id or classes[label].name, 60)
            raise DataError(
                f"{candidate.place(label)}: the label {label} stands for {key!r}, which is class {indexes[0]} of "
                f"{known.file} and not class {index_of[label]}. Pass a list in the labels' order; or one that has "
                "each of their classes, and no --numbering."
            )


def _check_not_thousands(candidate: Candidate) -> None:
    """Refuses `1.000` among plain integers: a spreadsheet may have meant a thousand by it."""
    doubtful = [label for label in candidate.labels if label.endswith((".000", ",000"))]
    if 0 < len(doubtful) < len(candidate.labels):
        label = doubtful[0]
        raise DataError(
            f"{candidate.place(label)}: the label {label} may mean {label[:-4]} or {label[:-4]}000. "
            "Write it without the separator."
        )


def _evident_rule(numbers: Mapping[str, int], candidate: Candidate, known: ClassList | None) -> str:
    """What integers mean where nothing says so: as a rule, they count from 0.

    No statistic tells labels that count from 1 from the devkit's ids, so a sign of either raises `InDoubt`.
    """
    least, most = min(numbers.values(), default=0), max(numbers.values(), default=0)
    has_map = bool(known and known.devkit)
    if least <= 0:
        return "zero"
    if has_map and candidate.without_names:
        return "devkit"  # The devkit's own two files.
    if not has_map and not candidate.counts_rows and _are_numbered_from_one(numbers, candidate, known):
        return "one"
    ends_at_class_count = most == (len(known.classes) if known else _IMAGENET_CLASSES)
    if not (least == 1 or ends_at_class_count or has_map or candidate.without_names or candidate.may_count_from_one):
        return "zero"
    hint = " Here each is the number of its row, so this may be no label list at all." if candidate.counts_rows else ""
    ways = ["--numbering one if they count classes from 1"]
    if has_map or (not known and most <= _IMAGENET_CLASSES):
        ways.append("--numbering devkit with the devkit's map as --classes if they are its ids")
    if not known or most < len(known.classes):
        ways.append("--numbering zero if class 0 is just absent")
    raise InDoubt(
        f"{candidate.place(candidate.labels[0])}: the labels run from {least} to {most} with no 0, so their "
        f"meaning is in doubt.{hint} Pass {', or '.join(ways)}."
    )


def _are_numbered_from_one(numbers: Mapping[str, int], candidate: Candidate, known: ClassList | None) -> bool:
    """Whether the classes say so themselves: in a list numbered from 1, or in names such as `001.Albatross`."""
    if known:
        return known.counts_from_one
    prefixes = {label: re.match(r"\d{1,9}(?=\D)", item.name) for label, item in candidate.classes.items()}
    is_whole = set(numbers.values()) == set(range(1, len(numbers) + 1))
    return is_whole and all((found := prefixes.get(label)) and int(found[0]) == numbers[label] for label in numbers)


def _class_of(label: str, candidate: Candidate) -> Class:
    """The wnid or the name that a label stands for, without the boxes or the description after a wnid."""
    if (label.startswith("[") and candidate.source in _CELLS) or len(set(names.WNID.findall(label))) > 1:
        problem = f"{candidate.place(label)}: {shorten(label, 60)!r} is not one label."
        if candidate.tags is None and candidate.source in _CELLS:
            raise SeveralLabels(f"{problem} Pass --multi-label, or give each image exactly one.")
        raise DataError(f"{problem} Correct it.")
    return Class(id=wnid) if (wnid := text.wnid(label)) else Class(name=label)


def _check_no_tags(candidate: Candidate) -> None:
    """Refuses cells that combine tags, since each combination would become a class.

    Those have a `|` or a `;`, or are a row of numbers. Or there are fewer words than cells, and one cell holds another,
    as with `clear`, `water` and `clear water`. Names such as `great white shark` bring words of their own.
    """
    if candidate.source not in _CELLS or candidate.kind is Kind.WNID:
        return
    words = {label: frozenset(re.findall(r"[^\s,+]+", label)) for label in candidate.labels}
    sets, are_few = Counter(words.values()), len(frozenset().union(*words.values())) < len(words)
    for label, own in words.items():
        has_another = len(own) > 1 and (sets[own] > 1 or any(own - {x} in sets or frozenset([x]) in sets for x in own))
        if "|" in label or ";" in label or _NUMBERS.fullmatch(label) or (are_few and has_another):
            raise _several(label, candidate)


def _check_one_kind(candidate: Candidate) -> None:
    """Refuses labels of mixed kinds, or names that differ only in case, so that a typing error makes no new class.

    Among names, a number is a name too, as for an aircraft or a digit, unless it is a cell that stands only once.
    A fraction in a cell is a measurement, and no name.
    """
    uses, are_cells = np.bincount(candidate.codes, minlength=len(candidate.labels)), candidate.source in _CELLS
    kinds = {}
    for label, count in zip(candidate.labels, uses.tolist(), strict=True):
        is_name_too = candidate.kind is Kind.NAME and kind_of(label) is Kind.INTEGER and (count > 1 or not are_cells)
        kinds[label] = Kind.NAME if is_name_too else kind_of(label)
    fractions = {x for x in kinds if are_cells and text.is_number(x) and text.integer(x) is None}
    # A mistyped number or wnid looks like a name, so a single number or wnid sets the kind.
    expected = Kind.INTEGER if fractions else next(kind for kind in Kind if kind in kinds.values())
    spellings: dict[str, str] = {}
    for label, kind in kinds.items():
        if kind is not expected and (label in fractions or not fractions):
            raise DataError(
                f"{candidate.place(label)}: the label {shorten(label, 60)!r} is not {expected.value}. Correct it, or "
                "if it is a class, list all classes with --classes."
            )
        if expected is Kind.NAME and (other := spellings.setdefault(text.gist(label), label)) != label:
            raise DataError(
                f"{candidate.place(label)}: {shorten(label, 60)!r} differs from {shorten(other, 60)!r} only in "
                "case or the like. Spell them alike, or list both with --classes."
            )
