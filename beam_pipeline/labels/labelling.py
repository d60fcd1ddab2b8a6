"""From the wanted images to their class indexes: gather the candidates, choose one, and number it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

import numpy as np

from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import classes, devkit, numbering, only_classes, other_splits, rule, several, split_rows
from beam_pipeline.labels.candidate import Absent, Candidate, Kind, Mask
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.labels.gather import gather
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.labels.menu import Question
from beam_pipeline.labels.numbering import ClassFinder, Numbering
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry
from beam_pipeline.tables import files, text
from beam_pipeline.tables.files import ListFile

_KAGGLE_CLASSES = "LOC_synset_mapping.txt"
_IN_NO_SPLIT = (
    "The lists that divide the images into splits put them in none. Pass --on-unlabelled skip to leave them out, or "
    "--split-column none to take all images."
)


@dataclass(frozen=True)
class Labelling:
    """The labels of a split, before it is ordered and cut down."""

    description: str
    # Each member's class index, by the member's number, in the order that `--order labels` means.
    label_of: dict[int, int]
    numbering: Numbering
    notes: Sequence[str]
    # The wanted images without a label, and the listed ones that the source lacks.
    unlabelled: Sequence[int] = ()
    missing: Sequence[Absent] = ()
    # How many wanted images belong elsewhere, by the reason as a summary words it.
    left_out: Mapping[str, int] = field(default_factory=dict)
    # Whether a list gave the labels, so that a file which it does not name is no sample.
    is_listed: bool = False
    # What to do about the unlabelled images, where the usual advice would mislead.
    advice: str = ""
    # Each class index as the source writes it, such as the name of its folder.
    written: Mapping[int, str] = field(default_factory=dict)
    # For --keep-columns and --holdout-by: the lists that name images, that of --label-file first.
    lists: Sequence[ImageList] = ()
    # With --multi-label: each member's class indexes, in ascending order. `label_of` then has -1 for each member.
    several: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    def classes_of(self, member: int) -> tuple[int, ...]:
        """The class indexes of a member in `label_of`: one, or with --multi-label any number. Without labels, -1."""
        return self.several[member] if self.several else (self.label_of[member],)


def label(
    images: Images,
    wanted: Mask,
    given: Mapping[str, ListFile],
    tables: Sequence[ClassTable],
    earlier: ClassTable | None,
) -> Labelling:
    """Labels the `wanted` members. Raises `DataError` if the labels are faulty, in doubt, or do not fit `tables`.

    `given` has the lists that options name, `tables` the classes of the dataset's other splits, and `earlier` those of
    the split that this one replaces.
    """
    settings, named = images.settings, _named_classes(given, images)
    # The replaced split may have taken each combination of tags for a class.
    images = with_known_classes(images, given, tables if settings.multi_label or not earlier else [*tables, earlier])
    found = gather(images, given)
    division = split_rows.divide(found.lists, wanted & images.is_taken, images)
    ours = wanted & ~division.elsewhere
    if settings.is_labelled:
        question = ask(images, ours & ~division.nowhere, given, tables, earlier)
        labelled = _with_labels(rule.choose(found, question), question, "only_classes" in given)
    else:
        labelled = _without_labels(images, ours & ~division.nowhere, named, tables)
    if not division.notes:
        split_rows.check_folders(labelled.label_of | {x: own[0] for x, own in labelled.several.items() if own}, images)
    missing = {x.name: x for x in labelled.missing if x.name not in division.absent_elsewhere}
    if not (missing or "only_classes" in given):
        missing = {x.name: x for x in division.missing}
    nowhere = np.flatnonzero(ours & division.nowhere & images.is_taken).tolist()
    return replace(
        labelled,
        notes=[*labelled.notes, *division.notes],
        unlabelled=[*labelled.unlabelled, *nowhere],
        missing=list(missing.values()),
        left_out={"of other splits": int((wanted & ~ours).sum()), **labelled.left_out},
        advice=_IN_NO_SPLIT if nowhere and not labelled.unlabelled else labelled.advice,
        lists=found.lists.of_images,
    )


def with_known_classes(images: Images, given: Mapping[str, ListFile], tables: Sequence[ClassTable] = ()) -> Images:
    """The images with `is_class` for the classes of --classes, or else for those of the `tables`."""
    named = _named_classes(given, images)
    finder = ClassFinder(named.classes if named else [item for table in tables for item in table.classes])
    return replace(images, is_class=lambda name: bool(finder.find(Class(name=name))))


def ask(
    images: Images,
    wanted: Mask,
    given: Mapping[str, ListFile],
    tables: Sequence[ClassTable] = (),
    earlier: ClassTable | None = None,
) -> Question:
    """The question of which labels the `wanted` members get. The arguments are those of `label`."""
    settings, named = images.settings, _named_classes(given, images)
    parse = cache(lambda file: classes.parse(file, settings.limits))
    finders = list(map(ClassFinder, [named.classes] if named else [table.classes for table in tables]))

    def number(candidate: Candidate) -> Numbering:
        candidate = candidate.flat
        used, rule = candidate.labels_among(wanted), settings.numbering
        class_file = None if named else candidate.class_file or _classes_in_the_source(images, candidate)
        known = named or (parse(class_file) if class_file else None)
        if not named and "only_classes" not in given:
            kept = earlier and not known and other_splits.keep_labels(candidate, used, rule, earlier, tables)
            return kept or other_splits.number(candidate, used, known, rule, tables)
        own = numbering.number(other_splits.with_their_rule(candidate, known, tables), used, known, rule)
        return only_classes.keep(own, given["only_classes"], settings.limits) if "only_classes" in given else own

    def is_known(candidate: Candidate) -> bool:
        if not finders or candidate.kind is Kind.INTEGER:
            return False
        used = [Class(id=x) if (x := text.wnid(name)) else Class(name=name) for name in candidate.labels_among(wanted)]
        return bool(used) and any(all(map(finder.find, used)) for finder in finders)

    return Question(images, wanted, number, is_known)


def _with_labels(chosen: Candidate, question: Question, has_only_some_classes: bool) -> Labelling:
    images, wanted = question.images, question.wanted
    try:
        if chosen.tags and not chosen.labels_among(wanted):
            raise DataError(
                f"{chosen.description}: every image has an empty list of labels. Pass --labels-from none for an "
                "unlabelled split."
            )
        numbered = question.number(chosen)
    except DataError as error:
        raise text.with_notes(error, chosen.notes) from error.__cause__
    is_multi = images.settings.multi_label
    lists = several.indexes(chosen, numbered.index_of, wanted) if is_multi else {}
    label_of = dict.fromkeys(lists, NO_LABEL) if is_multi else _indexes(chosen, numbered, wanted)
    notes = [f"Labels: {chosen.description}.", f"Numbering: {numbered.description}.", *chosen.notes]
    if has_only_some_classes:
        notes += only_classes.notes(numbered, set(chain(label_of.values(), *lists.values())))
    takes_all = is_multi or not has_only_some_classes
    needs_a_label = wanted & (images.is_taken | bool(images.settings.select))
    return Labelling(
        description=chosen.description,
        label_of=label_of,
        numbering=numbered,
        notes=notes,
        unlabelled=np.flatnonzero(needs_a_label & ~images.mask(chosen.members)).tolist(),
        missing=[item for item in chosen.missing if item.label in numbered.index_of or takes_all],
        is_listed=chosen.source == "list",
        advice=chosen.advice,
        written={index: label for label, index in numbered.index_of.items()},
        left_out={"of other classes": chosen.count_among(wanted) - len(label_of)},
        several=lists,
    )


def _indexes(chosen: Candidate, numbered: Numbering, wanted: Mask) -> dict[int, int]:
    """Each wanted member's class index. Only --only-classes leaves a wanted image's label without one."""
    indexes = np.array([numbered.index_of.get(label, NO_LABEL) for label in chosen.labels])[chosen.codes]
    is_taken = wanted[chosen.members] & (indexes != NO_LABEL)
    return dict(zip(chosen.members[is_taken].tolist(), indexes[is_taken].tolist(), strict=True))


def _named_classes(given: Mapping[str, ListFile], images: Images) -> ClassList | None:
    if "classes" not in given:
        return None
    file, limits = given["classes"], images.settings.limits
    return classes.parse(devkit.unpack(file, limits)[1] if devkit.is_archive(file) else file, limits)


def _classes_in_the_source(images: Images, candidate: Candidate) -> ListFile | None:
    """A class list among the members, known by its name: Kaggle's for wnids, and else that of a container."""
    wanted = {_KAGGLE_CLASSES} if candidate.kind is Kind.WNID else registry.class_files()
    number = next((at for at in images.other_files() if names.base(images.names[at]) in wanted), None)
    return None if number is None else files.of_member(number, images.catalogue, images.settings)


def _without_labels(images: Images, wanted: Mask, named: ClassList | None, tables: Sequence[ClassTable]) -> Labelling:
    """An unlabelled split. It has the dataset's classes, if there is just one table, for those who predict them."""
    numbered = Numbering({}, 0, (), "")
    if named:
        numbered = Numbering({}, len(named.classes), named.classes, "")
    elif len({table.version for table in tables}) == 1:
        numbered = Numbering({}, tables[0].count, tables[0].classes, "")
    in_order = images.numbers if images.catalogue.record_schema else images.by_name()
    label_of = {number: NO_LABEL for number in in_order if wanted[number]}
    return Labelling("none", label_of, numbered, [f"Labels: none, so each is {NO_LABEL}."])
