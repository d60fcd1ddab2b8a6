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
    index_of = {label: new_index[index] for label, index in every.index_of.items() if index in new_index}
    description = f"the {counted(len(kept), 'class')} of {file.name}, in its order"
    return replace(every, index_of=index_of, class_count=len(kept), classes=tuple(kept), description=description)


def keep_large(every: Numbering, sizes: Mapping[str, int], least: int, tables: Sequence[ClassTable]) -> Numbering:
    """The numbering of the classes with at least `least` images, in their order. `sizes` has each label's images.

    If one of the dataset's `tables` is that of train, its classes are taken instead, so that all splits have the same.
    Raises `DataError` if no class is left.
    """
    images: Counter[int] = Counter()
    class_of = {}
    for label, index in every.index_of.items():
        images[index] += sizes.get(label, 0)
        class_of[index] = every.classes[index] if every.classes else Class(id=str(text.integer(label)))
    if train := next((table for table in tables if table.split == "train" and table.classes), None):
        kept, description = train.classes, f"the {counted(train.count, 'class')} of train"
        problem = "With --min-class-size, a split takes the classes of train, and has none. Give both one --classes."
    else:
        kept = tuple(class_of[index] for index in sorted(images) if images[index] >= least)
        description = (
            f"the {len(kept):,} of {counted(len(images), 'class')} with {least:,} or more images, in their order"
        )
        largest = counted(max(images.values(), default=0), "image")
        problem = f"--min-class-size {least} leaves no class: the largest has {largest}. Pass a smaller number."
    place = {item.id or item.name: at for at, item in enumerate(kept)}
    keys = {label: class_of[index].id or class_of[index].name for label, index in every.index_of.items()}
    if not (index_of := {label: place[key] for label, key in keys.items() if key in place}):
        raise DataError(problem)
    return replace(every, index_of=index_of, class_count=len(kept), classes=kept, description=description)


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
