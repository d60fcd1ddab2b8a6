"""Members and labels to the examples of a split, in order. Every fault that metadata can show ends here."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from beam_pipeline.base.texts import Numbers
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.index import Reject
from beam_pipeline.dataset.manifest import LABELS
from beam_pipeline.errors import DataError
from beam_pipeline.features import boxes, kept_columns
from beam_pipeline.features.kept_columns import Kept
from beam_pipeline.labels import labelling, lists, record_labels, several
from beam_pipeline.labels.candidate import Absent
from beam_pipeline.labels.images import Images, check_stored_once, explain_no_images, find_images
from beam_pipeline.labels.numbering import Numbering
from beam_pipeline.selection import holdout, image_lists, left_out
from beam_pipeline.selection.identical import KnownCopies
from beam_pipeline.selection.image_lists import Selection
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.tables import text
from beam_pipeline.tables.files import ListFile

# Examples are sorted by so many bytes of their `shuffle_key`, and then the few that share those by all of it.
_SORTED_KEY_BYTES = 4


@dataclass(frozen=True, eq=False)
class Joined:
    """The examples of a split, in their final order."""

    members: Numbers  # Each example's row in the catalogue.
    labels: Numbers  # Each example's class index, counted from 0. Unlabelled or with --multi-label, -1.
    numbering: Numbering
    rejects: list[Reject]  # What was left out, as the options allow.
    notes: list[str]  # Sentences for the summary.
    boxes: Mapping[int, str] | None  # `StatedBoxes` as JSON, by the row in the catalogue. None in a split without any.
    kept: Kept  # From --keep-columns, and the lists of --multi-label.


@dataclass(frozen=True)
class JoinInputs:
    """What a join takes beside the source's members."""

    # The lists that options name, by option.
    lists: Mapping[str, ListFile]
    # The class tables of the dataset's other splits, and that of the split which this one replaces.
    tables: Sequence[ClassTable]
    earlier_table: ClassTable | None
    # The members of --boxes, if that names XML files outside the source.
    box_files: Catalogue | None
    copies: KnownCopies


def join(settings: Settings, catalogue: Catalogue, beside: JoinInputs) -> Joined:
    """Decides which members become examples, with which labels and in which order.

    It finds the images, applies --select and --exclude, chooses and numbers the labels, takes this split's side of
    --holdout, orders the examples, cuts them down to --per-class and --first, and leaves out those that the listing
    found broken. It writes nothing, and gives the same result each time.

    Raises `DataError` for any fault that the options do not say to skip.
    """
    on_text = [
        *(note for file in beside.lists.values() for note in text.notes_on_encoding(file)),
        *catalogue.notes,
    ]
    try:
        joined = _join(settings, catalogue, beside)
    except DataError as error:
        raise text.with_notes(error, on_text) from error.__cause__
    return replace(joined, notes=[*joined.notes, *on_text])


def _join(settings: Settings, catalogue: Catalogue, beside: JoinInputs) -> Joined:
    images, given = find_images(settings, catalogue), beside.lists
    check_stored_once(images)
    selected, excluded = (_selection(name, given, images) for name in ("select", "exclude"))
    wanted = images.mask(selected.numbers) if selected else images.included
    if excluded:
        wanted = wanted & ~images.mask(excluded.numbers)
    try:
        labelled = labelling.label(images, wanted, given, beside.tables, beside.earlier_table)
    except lists.NothingInCommon as error:
        if images.count:
            raise
        raise DataError(explain_no_images(settings, catalogue)) from error
    if selected:
        labelled = replace(labelled, missing=selected.missing)
    missing = _not_named_in(labelled.missing, excluded) if excluded else labelled.missing
    if excluded and len(missing) == len(labelled.missing):  # An image that is to be left out need not be there.
        _check_overlap(given["exclude"], excluded, images)
    rejects = left_out.missing_images(settings, missing) + left_out.unlabelled_images(images, labelled)
    unreadable, on_pictures = left_out.unreadable_pictures(images, labelled)
    left_out.check_counts(settings, len(labelled.members), labelled.numbering.class_count)
    rejects, on_holdout, members = rejects + unreadable, list[str](), labelled.members
    if settings.holdout:
        members, on_holdout = holdout.take(images, labelled, beside.copies)
        rejects = [reject for reject in rejects if holdout.lists_reject(settings, reject.name)]
    if selected:
        in_list_order = np.fromiter(selected.numbers, np.int64)
        members = in_list_order[images.mask(members)[in_list_order]]
    members, label_of = _ordered(images, members), np.empty(len(images.names), np.int32)
    label_of[labelled.members] = labelled.labels
    if settings.per_class:
        members = members[_rank_in_class(label_of[members]) < settings.per_class]
    on_first = list(_notes_on_first(settings, label_of[members]))
    is_broken, broken = left_out.broken_images(images, members[: settings.first])
    members = members[: settings.first][~is_broken]
    if not len(members):
        raise DataError("No image is left once those that are excluded, unlabelled or broken are left out.")
    elsewhere = {"by --exclude": _count_excluded(selected, excluded), **labelled.left_out}
    labels = label_of[members]
    taken = dict(zip(members.tolist(), labels.tolist(), strict=True)) if settings.boxes else {}
    found = boxes.find(images, given.get("boxes"), beside.box_files, taken, labelled.numbering.classes)
    kept = kept_columns.keep(images, labelled.lists, members)
    on_kept = kept.notes()
    if settings.multi_label:
        every = [labelled.several.get(number, ()) for number in members.tolist()]
        kept = Kept((LABELS, *kept.columns), [every, *kept.values])
        on_kept += [several.summary(every, labelled.numbering.class_count)] if settings.is_labelled else []
    return Joined(
        members=members,
        labels=labels,
        numbering=labelled.numbering,
        rejects=rejects + broken,
        notes=[
            *labelled.notes,
            *on_holdout,
            *on_first,
            *(excluded.notes(given["exclude"]) if excluded else ()),
            *left_out.notes(images, labelled.members, members, elsewhere),
            *on_pictures,
            *record_labels.notes(images),
            *found.notes,
            *on_kept,
        ],
        boxes=found.by_member,
        kept=kept,
    )


def _selection(option: str, given: Mapping[str, ListFile], images: Images) -> Selection | None:
    """The images that --select or --exclude names."""
    if option not in given:
        return None
    found = image_lists.read(given[option], images, excludes=option == "exclude")
    if option == "select":
        _check_overlap(given[option], found, images)
    return found


def _count_excluded(selected: Selection | None, excluded: Selection | None) -> int:
    return sum(not selected or number in selected.numbers for number in excluded.numbers) if excluded else 0


def _not_named_in(missing: Sequence[Absent], excluded: Selection) -> list[Absent]:
    """The missing images that --exclude does not name either, by name or by number."""
    absent = {item.name: text.integer(item.name) for item in excluded.missing}
    absent_names = {name for name, number in absent.items() if number is None}
    absent_numbers = {number for number in absent.values() if number is not None}
    return [x for x in missing if x.name not in absent_names and image_lists.image_number(x.name) not in absent_numbers]


def _check_overlap(file: ListFile, listed: Selection, images: Images) -> None:
    """Refuses a list for --select or --exclude that names no image at all, as it is probably the wrong one."""
    if not (listed.numbers or listed.is_by_split):
        raise lists.nothing_in_common(file.name, [item.name for item in listed.missing], images)


def shuffle_key(seed: int, name: str) -> bytes:
    """What --order shuffle and hash sort by. It is the same however the input is packed, and on any Python."""
    return hashlib.sha256(f"{seed}:{name}".encode()).digest()


def _ordered(images: Images, members: Numbers) -> Numbers:
    """The members in the order that --order asks for. They arrive in that of their labels."""
    settings = images.settings
    if settings.order not in ("shuffle", "hash"):
        return np.sort(members) if settings.order == "source" else members
    keys = map(partial(shuffle_key, settings.seed), images.names.at(members))
    starts = np.fromiter(keys, f"S{_SORTED_KEY_BYTES}", len(members)).view(f">u{_SORTED_KEY_BYTES}")
    members = members[np.argsort(starts)]
    starts.sort()
    is_tied = np.append(starts[1:] == starts[:-1], False)[: len(members)]
    is_tied |= np.roll(is_tied, 1)
    members[is_tied] = sorted(members[is_tied], key=lambda number: shuffle_key(settings.seed, images.names[number]))
    return members


def _notes_on_first(settings: Settings, labels: Numbers) -> Iterator[str]:
    """A note if --first leaves classes out because the examples come class by class."""
    if settings.first and settings.order not in ("shuffle", "hash"):
        taken, every = len(np.unique(labels[: settings.first])), len(np.unique(labels))
        if taken < min(every, settings.first):
            yield (
                f"Note: the first {settings.first:,} images have only {taken:,} of the {every:,} classes. "
                "--order shuffle takes them at random, and --per-class takes some of each."
            )


def _rank_in_class(labels: Numbers) -> Numbers:
    """For each label, how many of those before it are the same."""
    order, ranks = np.argsort(labels, kind="stable"), np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks
