"""How one version's classes differ from another's, and all changes in words. `image_changes.py` counts the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset import class_table
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.outcome import Changes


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


def _name(table: ClassTable, label: int) -> str:
    known = table.classes[label] if table.classes else None
    return shorten(known.name or known.id, 60) if known else str(label)
