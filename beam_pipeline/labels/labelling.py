"""From the wanted images to their class indexes: gather the candidates, choose one, and number it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain

import numpy as np

from beam_pipeline.base.texts import Mask, Numbers
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import classes, devkit, numbering, only_classes, other_splits, rule, several, split_rows
from beam_pipeline.labels.candidate import Absent, Candidate, Kind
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


@dataclass(frozen=True, eq=False)
class Labelling:
    """The labels of a split, before it is ordered and cut down."""

    description: str
    # The members that have a label, in the order that `--order labels` means, and each one's class index.
    members: Numbers
    labels: Numbers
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
    # With --multi-label: each member's class indexes, in ascending order. All `labels` are then -1.
    several: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    def pairs(self) -> tuple[Numbers, Numbers]:
        """Each label of each image: the image's position in `members`, and the class index. Without labels, -1."""
        if not self.several:
            return np.arange(len(self.members)), self.labels
        own = [self.several[member] for member in self.members.tolist()]
        return np.repeat(np.arange(len(own)), list(map(len, own))), np.fromiter(chain.from_iterable(own), np.int64)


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
        labelled = _with_labels(rule.choose(found, question), question, _has_only_some_classes(settings))
    else:
        labelled = _without_labels(images, ours & ~division.nowhere, named, tables)
    if not division.notes:
        first_labels = np.array([own[0] if own else NO_LABEL for own in labelled.several.values()])
        split_rows.check_folders(labelled.members, first_labels if labelled.several else labelled.labels, images)
    missing = {x.name: x for x in labelled.missing if x.name not in division.absent_elsewhere}
    if not (missing or _has_only_some_classes(settings)):
        missing = {x.name: x for x in division.missing}
    nowhere = np.flatnonzero(ours & division.nowhere & images.is_taken).tolist()
    return replace(
        labelled,
        notes=[*labelled.notes, *division.notes],
        unlabelled=[*labelled.unlabelled, *nowhere],
        missing=list(missing.values()),
        left_out={"of other splits": int((wanted & ~ours).sum()), **labelled.left_out},
        advice=_IN_NO_SPLIT if nowhere and not labelled.unlabelled else labelled.advice,
        lists=found.lists.of_images if settings.further_columns else (),  # They are large.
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
        if not named and not _has_only_some_classes(settings):
            kept = earlier and not known and other_splits.keep_labels(candidate, used, rule, earlier, tables)
            return kept or other_splits.number(candidate, used, known, rule, tables)
        own = numbering.number(other_splits.with_their_rule(candidate, known, tables), used, known, rule)
        if settings.only_classes:
            own = only_classes.keep(own, given["only_classes"], settings.limits)
        if not settings.min_class_size:
            return own
        # A held-out split counts the same images as its source has, and so finds the same classes by itself.
        leaders = (x for x in tables if x.classes and (x.is_in_this_job or x.split == "train"))
        if (leader := next(leaders, None)) and leader.split != settings.held_out_of:
            return only_classes.keep_those_of(own, leader)
        large = only_classes.keep_large(own, candidate.sizes_among(wanted), settings.min_class_size)
        if not earlier:  # Else the others have followed the split that it replaces.
            only_classes.check_others_agree(own, large, tables)
        return large

    def is_known(candidate: Candidate) -> bool:
        if not finders or candidate.kind is Kind.INTEGER:
            return False
        used = [Class(id=x) if (x := text.wnid(name)) else Class(name=name) for name in candidate.labels_among(wanted)]
        return bool(used) and any(all(map(finder.find, used)) for finder in finders)

    return Question(images, wanted, number, is_known)


def _has_only_some_classes(settings: Settings) -> bool:
    return bool(settings.only_classes or settings.min_class_size)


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
    members, labels = _unlabelled(np.fromiter(lists, np.int64)) if is_multi else _indexes(chosen, numbered, wanted)
    notes = [f"Labels: {chosen.description}.", f"Numbering: {numbered.description}.", *chosen.notes]
    if images.settings.only_classes:
        notes += only_classes.notes(numbered, set(chain(np.unique(labels).tolist(), *lists.values())))
    takes_all = is_multi or not has_only_some_classes
    needs_a_label = wanted & (images.is_taken | bool(images.settings.select))
    return Labelling(
        description=chosen.description,
        members=members,
        labels=labels,
        numbering=numbered,
        notes=notes,
        unlabelled=np.flatnonzero(needs_a_label & ~images.mask(chosen.members)).tolist(),
        missing=[item for item in chosen.missing if item.label in numbered.index_of or takes_all],
        is_listed=chosen.source == "list",
        advice=chosen.advice,
        written={index: label for label, index in numbered.index_of.items()},
        left_out={"of other classes": chosen.count_among(wanted) - len(members)},
        several=lists,
    )


def _indexes(chosen: Candidate, numbered: Numbering, wanted: Mask) -> tuple[Numbers, Numbers]:
    """The wanted members and their class indexes. A label has none if its class is left out."""
    indexes = np.array([numbered.index_of.get(label, NO_LABEL) for label in chosen.labels], np.int32)[chosen.codes]
    is_taken = wanted[chosen.members] & (indexes != NO_LABEL)
    return (chosen.members, indexes) if is_taken.all() else (chosen.members[is_taken], indexes[is_taken])


def _unlabelled(members: Numbers) -> tuple[Numbers, Numbers]:
    return members, np.full(len(members), NO_LABEL)


def _named_classes(given: Mapping[str, ListFile], images: Images) -> ClassList | None:
    if "classes" not in given:
        return None
    file, limits = given["classes"], images.settings.limits
    return classes.parse(devkit.unpack(file, limits)[1] if devkit.is_archive(file) else file, limits)


def _classes_in_the_source(images: Images, candidate: Candidate) -> ListFile | None:
    """A class list among the members, known by its name: Kaggle's for wnids, and else that of a container."""
    wanted = {_KAGGLE_CLASSES} if candidate.kind is Kind.WNID else registry.class_files()
    number = next((at for at, name in images.other_files.items() if names.base(name) in wanted), None)
    return None if number is None else files.of_member(number, images.catalogue, images.settings)


def _without_labels(images: Images, wanted: Mask, named: ClassList | None, tables: Sequence[ClassTable]) -> Labelling:
    """An unlabelled split. It has the dataset's classes, if there is just one table, for those who predict them."""
    numbered = Numbering({}, 0, (), "")
    if named:
        numbered = Numbering({}, len(named.classes), named.classes, "")
    elif len({table.version for table in tables}) == 1:
        numbered = Numbering({}, tables[0].count, tables[0].classes, "")
    in_order = images.numbers if images.catalogue.record_schema else images.by_name()
    return Labelling(
        "none", *_unlabelled(in_order[wanted[in_order]]), numbered, [f"Labels: none, so each is {NO_LABEL}."]
    )
