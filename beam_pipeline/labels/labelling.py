"""From the wanted images to their class indexes: gather the proposals, choose one, and number it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import DataError
from beam_pipeline.labels import choice, classes, devkit, found_lists, numbering, only_classes, other_splits, split_rows
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.labels.gather import gather
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import ClassFinder, Numbering
from beam_pipeline.labels.proposal import Absent, Kind, Mask, Proposal
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry
from beam_pipeline.tables import files, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import MatchedRows

_KAGGLE_CLASSES = "LOC_synset_mapping.txt"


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
    # The split that this list is named for, if any.
    named_for: str | None = None
    # Each class index as the source writes it, such as the name of its folder.
    written: Mapping[int, str] = field(default_factory=dict)
    # For --keep-columns and --holdout-by: the lists that name images, that of the labels first.
    lists: Sequence[MatchedRows] = ()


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
    settings = images.settings
    named_classes = _named_classes(given, images)
    if not settings.is_labelled:
        return _without_labels(images, wanted, named_classes, tables)
    found = gather(images, given)
    is_image = images.mask(images.numbers)
    others = split_rows.other_splits(found.proposals, wanted & is_image, settings)
    ours = wanted & ~others.members if others else wanted
    parse = cache(lambda file: classes.parse(file, settings.limits))

    def number(proposal: Proposal) -> Numbering:
        used = proposal.labels_among(ours)
        class_file = None if named_classes else proposal.class_file or _classes_in_the_source(images, proposal)
        known = named_classes or (parse(class_file) if class_file else None)
        if not named_classes and "only_classes" not in given:
            kept = (
                earlier and not known and other_splits.keep_labels(proposal, used, settings.numbering, earlier, tables)
            )
            return kept or other_splits.number(proposal, used, known, settings.numbering, tables)
        own = numbering.number(other_splits.with_their_rule(proposal, known, tables), used, known, settings.numbering)
        return only_classes.keep(own, given["only_classes"], settings.limits) if "only_classes" in given else own

    def is_known(proposal: Proposal) -> bool:
        lists = [named_classes.classes] if named_classes else [table.classes for table in tables]
        with suppress(DataError):
            of_label, used = numbering.classes_of(proposal, None), proposal.labels_among(ours)
            is_text = proposal.kind is not Kind.INTEGER
            return is_text and any(all(finder.find(of_label[x]) for x in used) for finder in map(ClassFinder, lists))
        return False

    chosen = choice.choose(found, choice.Question(images, ours, ours & is_image, number, is_known))
    try:
        numbered = number(chosen)
    except DataError as error:
        raise text.with_notes(error, chosen.notes) from error.__cause__
    # Only --only-classes leaves a wanted image's label without an index.
    indexes = np.array([numbered.index_of.get(label, NO_LABEL) for label in chosen.labels])[chosen.codes]
    is_taken = ours[chosen.members] & (indexes != NO_LABEL)
    label_of = dict(zip(chosen.members[is_taken].tolist(), indexes[is_taken].tolist(), strict=True))
    notes = [f"Labels: {chosen.description}.", f"Numbering: {numbered.description}.", *chosen.notes]
    missing = [item for item in chosen.missing if not others or item.name not in others.absent]
    if "only_classes" in given:
        missing = [item for item in missing if item.label in numbered.index_of]
        notes += only_classes.notes(numbered, set(label_of.values()))
    return Labelling(
        description=chosen.description,
        label_of=label_of,
        numbering=numbered,
        notes=[*notes, others.note] if others else notes,
        unlabelled=np.flatnonzero(ours & (is_image | bool(settings.select)) & ~images.mask(chosen.members)).tolist(),
        missing=missing,
        is_listed=chosen.source == "list",
        named_for=chosen.named_for,
        written={index: label for label, index in numbered.index_of.items()},
        lists=_lists_of([chosen, *found.proposals]) or _lists_in_the_source(images),
        left_out={
            "of other splits": int((wanted & ~ours).sum()),
            "of other classes": chosen.count_among(ours) - len(label_of),
        },
    )


def _named_classes(given: Mapping[str, ListFile], images: Images) -> ClassList | None:
    if "classes" not in given:
        return None
    file, limits = given["classes"], images.settings.limits
    return classes.parse(devkit.unpack(file, limits)[1] if devkit.is_archive(file) else file, limits)


def _classes_in_the_source(images: Images, proposal: Proposal) -> ListFile | None:
    """A class list among the members, known by its name: Kaggle's for wnids, and else that of a container."""
    wanted = {_KAGGLE_CLASSES} if proposal.kind is Kind.WNID else registry.class_files()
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
    return Labelling(
        "none", label_of, numbered, [f"Labels: none, so each is {NO_LABEL}."], lists=_lists_in_the_source(images)
    )


def _lists_in_the_source(images: Images) -> list[MatchedRows]:
    """Where the labels come from no list, only --keep-columns and --holdout-by have a use for any."""
    return _lists_of(found_lists.from_lists(images).proposals) if images.settings.further_columns else []


def _lists_of(proposals: Sequence[Proposal]) -> list[MatchedRows]:
    return list(dict.fromkeys(listed for proposal in proposals for listed in proposal.lists))
