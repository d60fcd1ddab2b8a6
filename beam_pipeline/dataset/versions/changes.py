"""How one version of a split differs from another, from their indexes, their sources' hashes and their classes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset import class_table
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.splits import Split
from beam_pipeline.outcome import Changes

# Of a hash's 64 hex digits, as many as are held in memory for each image.
_HASH_DIGITS = 32


class _Image(NamedTuple):
    """A tuple, since there is one for each of millions."""

    # In the new version's table. None for a class that it lacks.
    label: int | None
    content: bytes


@dataclass(frozen=True)
class ClassChanges:
    """How one class table differs from an earlier one. Classes are given as a message names them."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    # Each as in "cat from 3 to 4".
    renumbered: tuple[str, ...] = ()

    def counted_in(self, changes: Changes) -> Changes:
        added, removed, renumbered = map(len, (self.added, self.removed, self.renumbered))
        return replace(changes, classes_added=added, classes_removed=removed, classes_renumbered=renumbered)

    def added_and_removed(self) -> Iterator[str]:
        for what, classes in (("added", self.added), ("removed", self.removed)):
            if classes:
                yield f"Classes {what}: {examples(classes)}."

    def notes(self) -> Iterator[str]:
        yield from self.added_and_removed()
        if self.renumbered:
            yield f"Warning: {self.on_renumbering()}. A model trained on the earlier labels no longer fits."

    def on_renumbering(self) -> str:
        return f"this build renumbers {counted(len(self.renumbered), 'class')}: {examples(self.renumbered)}"


def of_classes(old: ClassTable, new: ClassTable) -> ClassChanges:
    """The classes that `new` adds, lacks or gives another label."""
    labels = class_table.new_labels(old, new)
    kept = set(labels)
    return ClassChanges(
        added=tuple(_name(new, label) for label in range(new.count) if label not in kept),
        removed=tuple(_name(old, label) for label, now in enumerate(labels) if now is None),
        renumbered=tuple(
            f"{_name(old, label)} from {label} to {now}" for label, now in enumerate(labels) if now not in (None, label)
        ),
    )


def of_split(previous: str, old: Split | None, new: Split | None) -> tuple[Changes, ClassChanges]:
    """Compares a split in the version `previous` with its successor. None stands for a split that a version lacks.

    The classes' changes are not yet `counted_in` the others. Raises DataError or StorageError if an index or a file of
    hashes cannot be read.
    """
    if old is None or new is None:
        added, removed = (split.manifest.count if split else 0 for split in (new, old))
        return Changes(previous, added, removed, share=float(bool(removed))), ClassChanges()
    tables = class_table.of_manifest(old.manifest), class_table.of_manifest(new.manifest)
    return _of_images(previous, old, new, class_table.new_labels(*tables)), of_classes(*tables)


def total(previous: str, of_splits: Sequence[Changes]) -> Changes:
    """The changes of a whole dataset. Its splits share their classes, so those are not added up."""
    sums = ("added", "removed", "changed", "relabelled", "renamed")
    largest = ("share", "classes_added", "classes_removed", "classes_renumbered")
    return Changes(
        previous,
        **{name: sum(getattr(changes, name) for changes in of_splits) for name in sums},
        **{name: max(getattr(changes, name) for changes in of_splits) for name in largest},
    )


def describe(changes: Changes, multi_label: bool = False) -> str:
    """As in "2 images added, 1 relabelled; 1 class added". Lists of labels were not compared."""
    images = {name: getattr(changes, name) for name in ("added", "removed", "changed", "relabelled", "renamed")}
    classes = {name: getattr(changes, f"classes_{name}") for name in ("added", "removed", "renumbered")}
    clauses = []
    for noun, counts in (("image", images), ("class", classes)):
        if found := [(what, count) for what, count in counts.items() if count]:
            (first, first_count), *others = found
            clauses.append(
                ", ".join([f"{counted(first_count, noun)} {first}", *(f"{n:,} {what}" for what, n in others)])
            )
    return "; ".join(clauses) or ("the same images" if multi_label else "the same images and labels")


def _of_images(previous: str, old: Split, new: Split, new_labels: Sequence[int | None]) -> Changes:
    """An image is known by its name, or failing that, by its bytes."""
    can_compare_bytes = bool(old.manifest.source_hashes and new.manifest.source_hashes)

    def images_of(split: Split) -> Iterator[tuple[str, _Image]]:
        hashes = (hash[:_HASH_DIGITS] for hash in split.source_hashes()) if can_compare_bytes else repeat(b"")
        for row, content in zip(split.rows(), hashes, strict=can_compare_bytes):
            is_renumbered = split is old and row.label != NO_LABEL
            yield row.name, _Image(new_labels[row.label] if is_renumbered else row.label, content)

    unmatched = dict(images_of(old))
    with_new_names, changed, relabelled, changed_or_relabelled = [], 0, 0, 0
    for name, image in images_of(new):
        if (before := unmatched.pop(name, None)) is None:
            with_new_names.append(image)
        else:
            relabelled += before.label != image.label
            changed += before.content != image.content
            changed_or_relabelled += before != image
    renamed, moved = _match_by_bytes(list(unmatched.values()), with_new_names) if can_compare_bytes else (0, 0)
    removed = len(unmatched) - renamed - moved
    return Changes(
        previous,
        added=len(with_new_names) - renamed - moved,
        removed=removed,
        changed=changed,
        relabelled=relabelled + moved,
        renamed=renamed,
        share=(removed + moved + changed_or_relabelled) / old.manifest.count,
    )


def _match_by_bytes(gone: Sequence[_Image], come: Sequence[_Image]) -> tuple[int, int]:
    """How many images have gone and come under another name: in their class, and in another, as by a move of folder."""
    same_class = (Counter(gone) & Counter(come)).total()
    same_bytes = (Counter(image.content for image in gone) & Counter(image.content for image in come)).total()
    return same_class, same_bytes - same_class


def _name(table: ClassTable, label: int) -> str:
    known = table.classes[label] if table.classes else None
    return shorten(known.name or known.id, 60) if known else str(label)
