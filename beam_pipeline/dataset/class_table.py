"""A class table says what a split's labels mean, and how two differ. `guards/classes.py` decides which one is used."""

import unicodedata
from dataclasses import dataclass, field, replace

from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import counted, shorten
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.manifest import Class, Manifest

# In place of a value of --numbering: the integers were taken to count from 0, though none of them was 0.
ASSUMED_ZERO = "assumed-zero"


@dataclass(frozen=True)
class ClassTable:
    """What the labels of one split mean."""

    split: str
    # Where only numbers are known, `classes` is empty, and `count` is one more than the largest.
    count: int
    classes: tuple[Class, ...]
    # For a split that was built from integers: the value of --numbering by which they were read.
    numbering: str | None = None
    # That of its split. It stands for the table where that is not known yet.
    fingerprint: str = field(default="", compare=False)
    # Whether the split is built in one job with those that take its table.
    is_in_this_job: bool = field(default=False, compare=False)

    @property
    def version(self) -> str:
        """What stands for the table in a fingerprint. Splits that share a table have the same."""
        return digest((self.count, self.classes))


def of_manifest(manifest: Manifest) -> ClassTable:
    own = ClassTable(manifest.split, manifest.class_count, manifest.classes, manifest.numbering, manifest.fingerprint)
    return with_stated_numbering(own, manifest.identity.options.get("numbering"))


def with_stated_numbering(table: ClassTable, stated: str | None) -> ClassTable:
    """Fills in the numbering of a table that has only numbers: --numbering as `stated`, or else `zero`."""
    return table if table.numbering or table.classes else replace(table, numbering=stated or "zero")


def of_other_splits(root: str, split: str) -> list[ClassTable]:
    """The tables of the labelled splits beside `split`, by name. One whose manifest is damaged has none."""
    return [of_manifest(other.manifest) for other in splits.open_except(root, (split,)) if other.manifest.is_labelled]


def loose(name: str) -> str:
    """A class's name as it is compared: `Great_White`, `great-white` and `/great white` are the same."""
    return unicodedata.normalize("NFC", name).replace("_", " ").replace("-", " ").strip("/").casefold()


def are_related(one: ClassTable, other: ClassTable) -> bool:
    """Whether two tables have a class in common, or may have. Those of a few-shot dataset have none."""
    keys = _keys(one, other)
    return keys is None or not (set(keys[0]) - {""}).isdisjoint(keys[1])


def conflict(one: ClassTable, other: ClassTable) -> str | None:
    """How a label means different things in two splits, or None. One table may go on where the other ends."""
    if found := _doubt_about_numbers(one, other) or _doubt_about_numbers(other, one):
        return found
    if not (one.classes and other.classes):
        return None
    if not are_related(one, other):
        return _shortened_path(one, other) or _shortened_path(other, one)
    keys = _keys(one, other)
    if keys is None:
        return f"one of {one.split} and {other.split} knows its classes only by id, and the other only by name"
    for label, (ours, theirs) in enumerate(zip(*keys, strict=False)):
        if ours != theirs:
            first, second = (shorten(x.classes[label].name or x.classes[label].id, 60) for x in (one, other))
            return f"label {label} is {first} in {one.split}, and {second} in {other.split}"
    return None


def new_labels(old: ClassTable, new: ClassTable) -> list[int | None]:
    """For each label of `old`: the label that `new` gives its class, or None if `new` lacks that class.

    Where the tables cannot be compared by id or name, a class is known by its number.
    """
    keys = _keys(old, new)
    if keys is None:
        return [label if label < new.count else None for label in range(old.count)]
    before, after = keys
    label_of = {key: label for label, key in enumerate(after)}
    # Two classes may share a name, as ImageNet's cranes do.
    return [label if after[label : label + 1] == [key] else label_of.get(key) for label, key in enumerate(before)]


def _doubt_about_numbers(numbers: ClassTable, other: ClassTable) -> str | None:
    """Why the labels of a split that has only numbers cannot be those of `other`, or None."""
    if numbers.classes:
        return None
    if numbers.numbering == ASSUMED_ZERO and other.numbering == "one":
        return (
            f"the labels of {other.split} count from 1, and those of {numbers.split} were taken to count from 0, "
            f"which building {numbers.split} again with --numbering and --overwrite settles"
        )
    if other.classes and other.count < numbers.count:
        classes = counted(other.count, "class")
        return f"{numbers.split} has labels up to {numbers.count - 1:,}, and {other.split} has only {classes}"
    for label, item in enumerate(other.classes):
        if item.name.isdecimal() and len(item.name) < 10 and label != int(item.name) < numbers.count:
            return f"{item.name} is a label in {numbers.split}, and the name of class {label} in {other.split}"
    return None


def _shortened_path(short: ClassTable, long: ClassTable) -> str | None:
    """Finds `cat` in one table and `pets/cat` in the other. A folder that all classes share is not in their names."""
    paths = {item.name.partition("/")[2]: item.name for item in long.classes if "/" in item.name}
    name = next((item.name for item in short.classes if item.name in paths), None)
    return name and f"{shorten(name, 60)} in {short.split} may be {shorten(paths[name], 60)} in {long.split}"


def _keys(one: ClassTable, other: ClassTable) -> tuple[list[str], list[str]] | None:
    """What tells each table's classes apart in the other's terms: ids where both have them, and else names."""
    if any(item.id for item in one.classes) and any(item.id for item in other.classes):
        return [item.id for item in one.classes], [item.id for item in other.classes]
    if any(item.name for item in one.classes) and any(item.name for item in other.classes):
        ours, theirs = ([loose(item.name.partition(",")[0]) for item in table.classes] for table in (one, other))
        return ours, theirs
    return None
