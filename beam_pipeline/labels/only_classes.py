"""Taking only some of the source's classes, and numbering those anew: by --only-classes, or by --min-class-size."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from beam_pipeline.base.limits import Limits
from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import classes
from beam_pipeline.labels.numbering import ClassFinder, Numbering
from beam_pipeline.tables import counts, text
from beam_pipeline.tables.files import ListFile


def keep(every: Numbering, file: ListFile, limits: Limits) -> Numbering:
    """The numbering of only the classes that `file` names: by id, by name, or by the number that is their label.

    A class that the source lacks keeps its number, since another split may have it. Raises `DataError` if it lacks all,
    or if the file names one twice.
    """
    wanted = _listed(file, limits)
    finder = ClassFinder(every.classes)
    by_number = {text.integer(label): index for label, index in every.index_of.items()}
    kept: list[Class] = []
    seen: set[Class] = set()
    new_index: dict[int, int] = {}
    for item in wanted:
        number = text.integer(item.id)
        found = [by_number[number]] if number is not None and number in by_number else finder.find(item)
        shown = shorten(item.id or item.name, 60)
        if len(found) > 1:
            raise DataError(f"{file.name}: {shown!r} may mean any of {len(found)} classes. List their ids.")
        if item in seen or (found and found[0] in new_index):
            raise DataError(f"{file.name}: {shown!r} is listed twice. List each class once.")
        new_index |= dict.fromkeys(found, len(kept))
        kept.append(every.classes[found[0]] if found and every.classes else item)
        seen.add(kept[-1])
    if not new_index:
        there = examples([item.id or item.name for item in every.classes] or every.index_of)
        raise DataError(
            f"{file.name} names no class of the source. It has {examples(item.id or item.name for item in wanted)}; "
            f"the source has {there}. List the classes as the source does, or pass all their names as --classes."
        )
    return _renumbered(every, new_index, kept, f"the {counted(len(kept), 'class')} of {file.name}, in its order")


def keep_large(every: Numbering, sizes: Mapping[str, int], least: int) -> Numbering:
    """The numbering of the classes with at least `least` images, in their order. `sizes` has each label's images.

    Raises `DataError` if no class is left.
    """
    images: Counter[int] = Counter()
    for label, index in every.index_of.items():
        images[index] += sizes.get(label, 0)
    if not (large := [index for index in sorted(images) if images[index] >= least]):
        largest = counted(max(images.values(), default=0), "image")
        raise DataError(f"--min-class-size {least} leaves no class: the largest has {largest}. Pass a smaller number.")
    kept = tuple(map(_classes_by_index(every).__getitem__, large))
    description = f"the {len(kept):,} of {counted(len(images), 'class')} with {least:,} or more images, in their order"
    return _renumbered(every, {index: at for at, index in enumerate(large)}, kept, description)


def check_others_agree(every: Numbering, large: Numbering, tables: Sequence[ClassTable]) -> None:
    """Raises `DataError` if a stored split shares a class with this one, and its table is not just the `large` ones."""
    there, kept = ({x.id or x.name for x in _classes_by_index(numbering).values()} for numbering in (every, large))
    for table in tables:
        theirs = {x.id or x.name for x in table.classes}
        if theirs & there and theirs != kept:
            raise DataError(
                f"--min-class-size keeps other classes here than {table.split} has: they differ in "
                f"{examples(sorted(theirs ^ kept))}. Build all splits at once, or train first, into a new --output."
            )


def keep_those_of(every: Numbering, table: ClassTable) -> Numbering:
    """The numbering of another split's classes alone. Raises `DataError` if none is there, or one may be any of two."""
    keys = {index: item.id or item.name for index, item in _classes_by_index(every).items()}
    place = {item.id or item.name: at for at, item in enumerate(table.classes)}
    start = f"With --min-class-size, a split takes the classes of {table.split}"
    for known in filter(None, (every.classes, table.classes)):
        uses = Counter(item.id or item.name for item in known)
        if twice := next((key for key in place if uses[key] > 1), None):
            raise DataError(f"{start}, and two are called {shorten(twice, 60)!r}. Rename one in --classes.")
    if not (new_index := {index: place[key] for index, key in keys.items() if key in place}):
        raise DataError(f"{start}, and this one has none of them. Give both the same --classes.")
    return _renumbered(every, new_index, table.classes, f"the {counted(table.count, 'class')} of {table.split}")


def _classes_by_index(every: Numbering) -> dict[int, Class]:
    """The class of each label. Where only numbers are known, the label as it was written becomes its id."""
    return {
        index: every.classes[index] if every.classes else Class(id=str(text.integer(label)))
        for label, index in every.index_of.items()
    }


def _renumbered(every: Numbering, new_index: Mapping[int, int], kept: Sequence[Class], description: str) -> Numbering:
    index_of = {label: new_index[index] for label, index in every.index_of.items() if index in new_index}
    return replace(every, index_of=index_of, class_count=len(kept), classes=tuple(kept), description=description)


def notes(kept: Numbering, labels: Collection[int]) -> list[str]:
    """A note on the listed classes that no image has, since that may be a typing error."""
    unused = [item.id or item.name for index, item in enumerate(kept.classes) if index not in labels]
    return [f"Note: no image has {counted(len(unused), 'listed class')}: {examples(unused)}."] if unused else []


def _listed(file: ListFile, limits: Limits) -> list[Class]:
    content = text.decode(file)
    counts.check_words(content, file, limits)
    numbers = [text.integer(word) for word in re.findall(r"[^\s,;\[\]\"]+", content)]
    if numbers and None not in numbers:
        return [Class(id=str(number)) for number in numbers]
    return classes.as_listed(file, limits)
