"""Numbering a split's classes by a table that exists: that of the other splits, or of the split that it replaces."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.dataset.class_table import ASSUMED_ZERO, ClassTable, are_related
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import numbering
from beam_pipeline.labels.candidate import Candidate, are_sparse
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.labels.numbering import ClassFinder, Numbering
from beam_pipeline.tables import text


class LacksClass(DataError):
    """A split has a class that the dataset's table lacks."""


def number(
    candidate: Candidate,
    used: Collection[str],
    known: ClassList | None,
    given: str | None,
    tables: Sequence[ClassTable],
) -> Numbering:
    """As `numbering.number`, but by the first of the `tables` that has any of the split's classes.

    Raises `LacksClass` if that table lacks another of them. `known` is a class list that came with the labels.
    """
    candidate = with_their_rule(candidate, known, tables) if are_sparse(candidate.labels) else candidate
    classes = numbering.classes_of(candidate, given)
    if numbering.are_integers(candidate) and not classes and not known:
        if any(map(_has_numbers_as_ids, tables)):
            classes = {label: Class(id=str(text.integer(label))) for label in candidate.labels}
        elif not given and any({item.name for item in table.classes} >= set(used) for table in tables):
            classes = {label: Class(name=label) for label in candidate.labels}  # Digits, in a dataset with letters too.
    if classes.keys() >= set(used) and (found := _by_class(classes, candidate, used, tables)):
        return found
    own = numbering.number(with_their_rule(candidate, known, tables), used, known, given)
    if own.classes:
        classes = {label: own.classes[index] for label, index in own.index_of.items()}
        found = _by_class(classes, candidate, used, tables)
        return replace(found, rule=own.rule) if found else own
    return _by_number(own, tables)


def keep_labels(
    candidate: Candidate, used: Collection[str], given: str | None, earlier: ClassTable, tables: Sequence[ClassTable]
) -> Numbering | None:
    """The numbering in which the classes of `earlier` keep their labels, and new classes follow in sorted order.

    Returns None where `number` is to decide: the source numbers its classes itself, it has none of the earlier ones,
    or one of the other splits' `tables` has all that are needed.
    """
    if not numbering.is_in_sorted_order(candidate, given):
        return None
    were_indexes = earlier.numbering in ("zero", ASSUMED_ZERO) and not earlier.classes
    if were_indexes and are_sparse(candidate.labels) and not candidate.numbering:  # Although they look like ids.
        return numbering.number(candidate, used, None, "zero")
    # Another split may have added classes since.
    table = max((*(other for other in tables if are_related(other, earlier)), earlier), key=lambda table: table.count)
    own = numbering.number(candidate, used, None, given)
    places = _places_in(table.classes, own.classes)
    if not places or (table is not earlier and all(own.index_of[label] in places for label in used)):
        return None
    classes = list(table.classes)
    for index, item in enumerate(own.classes):
        if index not in places:
            places[index] = len(classes)
            classes.append(item)
    if tuple(classes) == own.classes:
        return own
    index_of = {label: places[index] for label, index in own.index_of.items()}
    description = "the stored classes keep their labels, and new ones come last; --allow-renumbering sorts them anew"
    return Numbering(index_of, len(classes), tuple(classes), description, has_kept_labels=True)


def _places_in(table: Sequence[Class], classes: Sequence[Class]) -> dict[int, int]:
    """For each of the `classes` that `table` has, by its index: its index there. No two get the same."""
    finder, exact = ClassFinder(table), set(table)
    owners: dict[int, int] = {}
    for index in sorted(range(len(classes)), key=lambda index: classes[index] not in exact):
        if len(found := finder.find(classes[index])) == 1:
            owners.setdefault(found[0], index)
    return {index: place for place, index in owners.items()}


def with_their_rule(candidate: Candidate, known: ClassList | None, tables: Sequence[ClassTable]) -> Candidate:
    """Integers that lack a 0, or look like ids, count as those of the other splits do, if they fit.

    Devkit ids are never assumed.
    """
    rules = {table.numbering for table in tables} - {None}
    if candidate.numbering or not numbering.are_integers(candidate) or (known and known.devkit):
        return candidate
    values = [text.integer(label) or 0 for label in candidate.labels]
    count = max((table.count for table in tables), default=0)
    fits_zero = rules == {"zero"} and max(values, default=0) < count and not candidate.without_names
    if fits_zero or (rules == {"one"} and min(values, default=0) > 0):
        return replace(candidate, numbering=rules.pop())
    return candidate


def way_out(table: ClassTable) -> str:
    """How to go on when a split's classes do not fit those of another."""
    if table.is_in_this_job:
        return (
            "List the classes of all splits in one file, and pass that as --classes, or name it as `classes` at the "
            "top of the config. Splits with no class in common can also be built one by one, with --split."
        )
    return (
        f"Build the split with the most classes first, into an empty folder. Or keep the numbers of {table.split}: "
        "pass --classes with a file that lists its classes in their order, and then the others. To change the classes "
        "of all splits, give each the same --classes, with --overwrite."
    )


def _has_numbers_as_ids(table: ClassTable) -> bool:
    return bool(table.classes) and all(item.id.isdecimal() for item in table.classes)


def _by_class(
    classes: Mapping[str, Class], candidate: Candidate, used: Collection[str], tables: Sequence[ClassTable]
) -> Numbering | None:
    for table in sorted(tables, key=lambda table: -table.count):
        finder = ClassFinder(table.classes)
        lacking = [label for label in classes if label in used and not finder.find(classes[label])]
        for label in lacking:
            numbering.refuse_several_classes(label, candidate, finder)
        if len(lacking) == len(used):
            continue
        if lacking:
            shown = examples(dict.fromkeys(classes[label].name or classes[label].id for label in lacking))
            raise LacksClass(
                f"{candidate.place(lacking[0])}: the split {table.split} in this folder has "
                f"{counted(table.count, 'class')}, and lacks {shown}. {way_out(table)}"
            )
        listed = ClassList(f"the class table of the split {table.split}", table.classes)
        return numbering.look_up(classes, candidate, used, listed)
    return None


def _by_number(own: Numbering, tables: Sequence[ClassTable]) -> Numbering:
    """Plain numbers keep their values, and get the count and the names of the dataset's table, if it has only one."""
    named = {table.version: table for table in tables if table.classes}
    candidates = list(named.values()) or sorted(tables, key=lambda table: table.count)[-1:]
    if len(candidates) != 1 or candidates[0].count < own.class_count:
        return own
    (table,) = candidates
    description = own.description + (f"; classes from the split {table.split}" if table.classes else "")
    return replace(own, class_count=table.count, classes=table.classes, description=description)
