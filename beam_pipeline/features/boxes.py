"""--boxes: finds the image that each annotation belongs to, and leaves out the boxes of other classes."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.concurrency import batched
from beam_pipeline.base.wording import counted, examples, option, shorten
from beam_pipeline.dataset.class_table import loose
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import BadImage, DataError
from beam_pipeline.features import box_files
from beam_pipeline.features.box_files import Annotation, NamedBox
from beam_pipeline.imaging.boxes import StatedBoxes
from beam_pipeline.labels.images import Images
from beam_pipeline.sources import fetch, names
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.containers import registry
from beam_pipeline.storage import urls
from beam_pipeline.tables import files, text
from beam_pipeline.tables.files import ListFile

_FILES_PER_BATCH = 10_000
# More images of one name than this are indexed by their folders. Fewer are searched, which saves memory.
_MAX_SEARCHED = 8
# Boxes often reach a little past an image's edge.
_MAX_FRACTION = 1.5
# Hugging Face's ImageNet adds the wnid to each image's name.
_WNID_AT_THE_END = re.compile(r"_n\d{8}$")
# Such a name means one image wherever it lies: Imagenette, for one, moves images between splits.
_IMAGENET_STEM = re.compile(r"n\d{8}_\d+|ilsvrc\d+_[a-z]+_\d+")


@dataclass(frozen=True)
class Boxes:
    """The boxes of a split's examples."""

    # `StatedBoxes` as JSON, by the member's number. None if the split has no boxes.
    by_member: Mapping[int, str] | None = None
    notes: Sequence[str] = ()


class _ImageFinder:
    """Finds the image that an annotation's name means: by its last part, and if need be by its folders."""

    def __init__(self, images: Images) -> None:
        self._names, numbers = list(images.names), np.flatnonzero(images.everywhere).tolist()
        self._by_stem: dict[str, list[int]] = {}
        for number in numbers:
            self._by_stem.setdefault(_stem(self._names[number]), []).append(number)
        self._image_folders = {folder for number in numbers for folder in _folders(self._names[number])[-1:]}
        # Each class may have an image of the same name. Those are grouped once, not searched for each name.
        self._groups: dict[tuple[Hashable, ...], dict[Hashable, list[int]]] = {}
        # The number of names that matched no image.
        self.misses = 0

    def find(self, name: str, place: str) -> int | None:
        """Returns the number of the image, or None. Raises `DataError` if the name fits several."""
        name = names.clean(name)
        stem, folders = _stem(name), _folders(name)
        found = self._by_stem.get(stem, [])
        steps: tuple[Hashable, ...] = (stem,)
        # Its folders may show that it belongs to an image of the same name in another class or split.
        if not _IMAGENET_STEM.fullmatch(stem):
            if folders and folders[-1] in self._image_folders:
                by_folder = self._grouped(found, (*steps, "folder"), lambda image: set(_folders(image)))
                found, steps = by_folder.get(folders[-1], []), (*steps, "folder", folders[-1])
            if splits := _splits(name):
                steps += (splits,)
                found = self._grouped(found, steps, lambda image: [_may_be_in(image, splits)]).get(True, [])
        for depth, folder in enumerate(reversed(folders), 2):
            if len(found) > 1 and (closer := self._grouped(found, (*steps, depth), partial(_part, depth)).get(folder)):
                found, steps = closer, (*steps, depth, folder)
        if len(found) > 1:
            raise DataError(
                f"{place} may belong to any of {examples(self._names[number] for number in found)}. "
                "Give it the folders that its image has."
            )
        self.misses += not found
        return found[0] if found else None

    def _grouped(
        self, numbers: list[int], steps: tuple[Hashable, ...], keys_of: Callable[[str], Iterable[Hashable]]
    ) -> dict[Hashable, list[int]]:
        """Groups the images `numbers` by `keys_of` their names. `steps` is the cache key, so it must determine both."""
        if steps in self._groups:
            return self._groups[steps]
        groups: dict[Hashable, list[int]] = {}
        for number in numbers:
            for key in keys_of(self._names[number]):
                groups.setdefault(key, []).append(number)
        if len(numbers) > _MAX_SEARCHED:
            self._groups[steps] = groups
        return groups


def find(
    images: Images,
    table: ListFile | None,
    xml_files: Catalogue | None,
    label_of: Mapping[int, int],
    classes: Sequence[Class],
) -> Boxes:
    """Returns the boxes of the members in `label_of`: those of --boxes, or else those that their records have.

    --boxes has named the `table`, the `xml_files`, or with neither, a folder among the source's own members. Raises
    `DataError` if an annotation is faulty or ambiguous, or if none matches an image.
    """
    if not images.settings.boxes:
        return _of_records(images)
    finder, class_keys = _ImageFinder(images), _ClassKeys(classes)
    if table:
        found = _of_table(table, images, finder, label_of)
    else:
        found = _of_xml_files(xml_files or images.catalogue, images, finder, label_of)
    by_member, of_other_classes, box_names, coordinates = {}, 0, set[str](), set[float]()
    for member, annotation in found:
        kept = [box.corners for box in annotation.boxes if not class_keys.is_of_another(box, label_of[member])]
        box_names.update(box.name for box in annotation.boxes)
        coordinates.update(*(box.corners for box in annotation.boxes))
        of_other_classes += len(annotation.boxes) - len(kept)
        by_member[member] = StatedBoxes(kept, annotation.size).to_json()
    _refuse_fractions(images, coordinates)
    notes = [f"Left out {counted(finder.misses, 'annotation')} of no image in the source."] if finder.misses else []
    if images.settings.dry_run:  # A build counts them once it knows the images' sizes.
        notes.append(f"Found annotations for {counted(len(by_member), 'image')}.")
    if of_other_classes:
        notes.append(f"Left out {counted(of_other_classes, 'box')} of another class than the image's.")
    if images.settings.multi_label:
        notes.append("Note: with --multi-label all boxes are stored, and none with its class.")
    elif not classes and images.settings.is_labelled:
        notes.append(
            "Note: the classes are only numbers, so no box is known to be of another. Pass --classes for that."
        )
    elif box_names and images.settings.is_labelled and not any(map(class_keys.knows, box_names)):
        shown = examples(sorted(box_names))
        notes.append(f"Note: no box is named like a class, so none is known to be of another. They are {shown}.")
    return Boxes(by_member, notes)


class _ClassKeys:
    """What a box may call each class: its id, or where the classes have none, its name."""

    def __init__(self, classes: Sequence[Class]) -> None:
        has_ids = any(item.id for item in classes)
        self._by_label = [loose(item.id if has_ids else item.name) for item in classes]
        self._all = set(self._by_label) - {""}

    def knows(self, name: str) -> bool:
        return loose(name) in self._all

    def is_of_another(self, box: NamedBox, label: int) -> bool:
        """A box with a name that is no class's stays: some of ImageNet's objects are named in words."""
        key = loose(box.name)
        return label != NO_LABEL and key in self._all and key != self._by_label[label]


def _of_records(images: Images) -> Boxes:
    if images.catalogue.record_schema is None:
        return Boxes()
    by_member = {at: boxes for at, boxes in enumerate(images.catalogue.table["boxes"].to_pylist()) if boxes}
    if by_member and images.settings.stores_crops:
        return Boxes(notes=[f"Note: the records' boxes are left out, since --store {images.settings.store} crops."])
    return Boxes(by_member or None)


def _of_table(
    table: ListFile, images: Images, finder: _ImageFinder, wanted: Mapping[int, int]
) -> Iterator[tuple[int, Annotation]]:
    """Yields each wanted member with its boxes. An image may have several rows."""
    found: dict[int, list[NamedBox]] = {}
    listed: list[str] = []
    for name, place, boxes in box_files.parse_table(table, images.settings.limits):
        member = finder.find(name, place)
        if not boxes and (listed or member is not None):
            raise DataError(f"{place}: the row of {shorten(name)} has no coordinates. Add them, or remove the row.")
        listed += [name] if boxes else []
        if member is not None:
            found.setdefault(member, []).extend(boxes)
    if not listed:
        raise DataError(f"{table.name} has no rows with a box. Check --boxes.")
    _check_overlap(images, listed, bool(found))
    return ((member, Annotation(boxes)) for member, boxes in found.items() if member in wanted)


def _of_xml_files(
    catalogue: Catalogue, images: Images, finder: _ImageFinder, wanted: Mapping[int, int]
) -> Iterator[tuple[int, Annotation]]:
    """Yields each wanted member with its annotation. The files of other images are not read."""
    numbers = _xml_files_in(catalogue, images)
    file_of: dict[int, int] = {}
    for number in numbers:
        name = catalogue.names[number]
        member = finder.find(name[: -len(".xml")], name)
        if member is not None and file_of.setdefault(member, number) != number:
            first, second = (item.place for item in catalogue.members([file_of[member], number]))
            raise DataError(f"{first} and {second} both describe {images.names[member]}. Pass --boxes only one.")
    _check_overlap(images, [catalogue.names[number] for number in numbers], bool(file_of))
    for members in batched((member for member in file_of if member in wanted), _FILES_PER_BATCH):
        xml_files = catalogue.members([file_of[member] for member in members])
        for file in xml_files:
            files.check_size(file.place, file.length, images.settings.limits)
            if file.problem:
                raise DataError(f"{file.place}: {file.problem}.")
        for member, file, data in zip(members, xml_files, fetch.fetch(xml_files), strict=True):
            if isinstance(data, BadImage):
                raise DataError(f"{file.place}: {data}. Download it again.")
            yield member, box_files.parse_xml(data, file.place)


def _xml_files_in(catalogue: Catalogue, images: Images) -> list[int]:
    given = images.settings.boxes or ""
    numbers = [at for at, x in enumerate(catalogue.names) if names.extension(x) == "xml" and not names.is_hidden(x)]
    if catalogue is images.catalogue:
        folder = f"/{registry.archive_stem(names.clean(given)).rstrip('/')}/"
        numbers = [number for number in numbers if folder in f"/{catalogue.names[number]}"]
        if not numbers:
            raise DataError(
                f"{_boxes_option(images)} is neither a file nor a folder of XML files in the source. Check the path."
            )
    if not numbers:
        raise DataError(
            f"{_boxes_option(images)} holds no XML files, only {examples(catalogue.names) or 'nothing'}. "
            "For Kaggle's table, name the .csv file itself."
        )
    return numbers


def _refuse_fractions(images: Images, coordinates: set[float]) -> None:
    """Read as pixels, fractions of the width and height would put every box inside the first pixel."""
    if coordinates - {0, 1} and max(map(abs, coordinates)) <= _MAX_FRACTION:
        raise DataError(
            f"{_boxes_option(images)} has no coordinate above "
            f"{max(coordinates):g}, so they look like fractions. Multiply them by each image's width and height."
        )


def _check_overlap(images: Images, annotated: Sequence[str], has_any: bool) -> None:
    if not has_any:
        raise DataError(
            f"{_boxes_option(images)} and the images have no name in common. "
            f"It has {examples(annotated)}; the source has {examples(images.names.at(images.numbers))}. "
            "Check that they belong together."
        )


def _boxes_option(images: Images) -> str:
    return option("--boxes", shorten(urls.display(images.settings.boxes or "")))


def _folders(name: str) -> list[str]:
    return name.split("/")[:-1]


def _part(depth: int, name: str) -> list[str]:
    """The part of a name that is `depth` from its end, or else its first, alone in a list."""
    return name.split("/")[-depth:][:1]


def _splits(name: str) -> frozenset[str | None]:
    return frozenset(split_names.split_of(folder) for folder in _folders(name) if split_names.is_split(folder))


def _may_be_in(image: str, splits: frozenset[str | None]) -> bool:
    """Whether an image lies in a folder of one of these splits, or in that of none."""
    own = _splits(image)
    return not own or not own.isdisjoint(splits)


def _stem(name: str) -> str:
    return _WNID_AT_THE_END.sub("", text.composed(names.without_image_extension(names.base(name))).casefold())
