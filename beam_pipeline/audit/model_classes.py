"""Finds a model's 1,000 classes, and which of them each label means under each possible numbering.

The package holds no list of the classes, since that is part of ImageNet.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from beam_pipeline.audit.classifier import CLASS_COUNT, Classifier
from beam_pipeline.base.limits import Limits, PastLimit
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.dataset.manifest import Class, Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError
from beam_pipeline.labels import classes, devkit
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.tables import files

_WNID = re.compile(r"n\d{8}")
AS_BUILT = "as built"
DEVKIT_FLAGS = "--numbering devkit --classes meta.mat"


class NotComparable(Exception):
    """A split's classes cannot be matched with the model's. The message says why, as a sentence without a subject."""


@dataclass(frozen=True)
class ModelClasses:
    """What is known of ImageNet's 1,000 classes, from the model, from --classes or from the dataset."""

    # In the model's order. Empty if nothing names them.
    classes: tuple[Class, ...] = ()
    # The model's index for each id of the devkit, which counts from 1. None without the devkit's map.
    of_devkit_id: Mapping[int, int] | None = None

    def name(self, index: int) -> str:
        return self.classes[index].name or self.classes[index].id if self.classes else f"class {index}"


@dataclass(frozen=True)
class Numbering:
    """One way to interpret a split's labels."""

    name: str
    # The model's index for a label, or None if the model has no such class.
    index_of: Callable[[int], int | None]
    # The options that build the split with this numbering.
    flags: str = ""


def read_list(url: str) -> ClassList:
    """Reads `audit --classes`: any list that `build --classes` takes. Raises `DataError` unless it has 1,000 wnids."""
    limits = Limits()
    try:
        file = files.download(url, limits)
        listed = classes.parse(devkit.unpack(file, limits)[1] if devkit.is_archive(file) else file, limits)
    except PastLimit as error:  # `audit` has no flags for the limits.
        raise DataError(f"{error.cause}. Pass LOC_synset_mapping.txt, or the devkit.") from error
    if (count := len(_with_wnids(listed.classes))) != CLASS_COUNT:
        raise DataError(
            f"--classes {url} has {counted(count, 'wnid')}, and must list all 1,000 that the model knows. "
            "Pass LOC_synset_mapping.txt, or the devkit."
        )
    return listed


def find(model: Classifier, listed: ClassList | None, splits: Sequence[Split]) -> ModelClasses:
    """Returns the model's classes: from --classes, or else from the model, or else from a split with 1,000 wnids."""
    offers = [listed.classes if listed else (), [Class(*item) for item in model.classes]]
    offers += (split.manifest.classes for split in splits)
    found = next((items for items in map(_with_wnids, offers) if len(items) == CLASS_COUNT), [])
    in_order = tuple(sorted(found, key=lambda item: item.id))
    if not (listed and listed.devkit):
        return ModelClasses(in_order)
    index_of = {item.id: index for index, item in enumerate(in_order)}
    return ModelClasses(in_order, {id: index_of[listed.classes[at].id] for id, at in listed.devkit.items()})


def candidates(manifest: Manifest, known: ModelClasses) -> list[Numbering]:
    """Returns the numbering as built, and then those that a mistake would explain. Raises `NotComparable`."""
    as_built = _as_built(manifest, known)
    found = [Numbering(AS_BUILT, as_built)]
    if manifest.numbering == "devkit" and known.of_devkit_id:
        id_of = {index: id for id, index in known.of_devkit_id.items()}

        def listed(label: int, first: int) -> int | None:
            """What the list's number means if it is no devkit id, and the numbers start at `first`."""
            return None if (index := as_built(label)) is None else id_of[index] - first

        found.append(Numbering("not devkit ids, from 1", lambda label: listed(label, 1), "--numbering one"))
        found.append(Numbering("not devkit ids, from 0", lambda label: listed(label, 0), "--numbering zero"))
        return found
    # Where the flag was already used, only the list itself can be at fault.
    taken_off = 1 if manifest.numbering == "one" else 0
    lower = "1 taken from each number in its list" if taken_off else "--numbering one"
    higher = "--numbering zero" if taken_off else "1 added to each number in its list"
    found.append(Numbering("one lower", lambda label: as_built(label - 1), lower))
    found.append(Numbering("one higher", lambda label: as_built(label + 1), higher))
    if devkit := known.of_devkit_id:
        found.append(Numbering("devkit ids", lambda label: devkit.get(label + taken_off), DEVKIT_FLAGS))
    return found


def has_imagenets_count(manifest: Manifest) -> bool:
    """Whether a split has 1,000 classes, or 1,001, since labels that count from 1 give an empty class 0."""
    return manifest.class_count in (CLASS_COUNT, CLASS_COUNT + 1)


def _with_wnids(classes: Sequence[Class]) -> list[Class]:
    return [item for item in classes if _WNID.fullmatch(item.id)]


def _as_built(manifest: Manifest, known: ModelClasses) -> Callable[[int], int | None]:
    classes, count = manifest.classes, counted(manifest.class_count, "class")
    if _with_wnids(classes):
        if not known.classes:
            raise NotComparable(
                f"has {count} by their wnids, and the model does not say which of its own those are. Pass --classes "
                "with a list of ImageNet's 1,000, such as LOC_synset_mapping.txt"
            )
        index_of = {item.id: index for index, item in enumerate(known.classes)}
        by_label = {label: index_of[item.id] for label, item in enumerate(classes) if item.id in index_of}
        if by_label:
            return by_label.get
    elif has_imagenets_count(manifest) or (not classes and manifest.class_count < CLASS_COUNT):
        return lambda label: label if 0 <= label < CLASS_COUNT else None
    shown = f" ({examples(map(manifest.class_name, range(manifest.class_count)))})" if classes else ""
    raise NotComparable(f"has {count}{shown}, which are not among ImageNet's 1,000, the only ones that the model knows")
