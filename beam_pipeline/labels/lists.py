"""Reads a list, and pairs its rows with the images: by name, or by position if it has no names."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import BATCH_ROWS, Mask, Numbers, Texts
from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.matching import BY_PATH, BY_SUFFIX
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, multi_hot, one_hot, tags, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import Table

# The number in such a name is the image's row in the devkit's list.
_OFFICIAL_NAME = re.compile(r"(ILSVRC\d+_val_)(\d{8})[._]")


class NothingInCommon(DataError):
    """No name in a list is that of an image."""


class ListedTwice(DataError):
    """A list has several rows for one image, as one of boxes may. With --multi-label, each gives it a label."""


@dataclass(frozen=True, eq=False)
class ImageList:
    """A list whose rows are paired with the images."""

    file: ListFile
    images: Images
    table: Table  # Below its header.
    name: int | None  # The column of names, if it has one.
    members: Numbers  # Each row's member, or -1.
    absent: dict[int, str]  # By row: the name of each image of this split that the source lacks.
    pairing: str  # How the rows were paired, for the summary.
    # A row that names no image, or several, or one that is listed already. It matters only if the list is used.
    fault: DataError | None = None
    class_file: ListFile | None = None  # The devkit's map.

    @cached_property
    def mask(self) -> Mask:
        """The members that it names."""
        return self.images.mask(self.members[self.members >= 0])

    @property
    def fault_for_labels(self) -> DataError | None:
        """Its fault, unless that is only a row for each of an image's labels, and the options allow it."""
        return None if isinstance(self.fault, ListedTwice) and self.images.settings.multi_label else self.fault

    @property
    def split(self) -> str | None:
        """The split that the list, or else its folder, is named for."""
        return _named_for(self.file)


def pair(whole: Table, file: ListFile, images: Images) -> ImageList:
    """Finds a table's header, its column of names, and each row's image. Raises `NothingInCommon` if it has none."""
    settings = images.settings
    name = columns.name_column(whole, settings.name_column, images.knows)
    rows = columns.data_rows(whole, name, images.knows)
    titles = f", below {counted(len(whole) - len(rows), 'heading line')}" if len(rows) < len(whole) else ""
    if name is None:
        return _by_position(rows, file, images, f"one label a row{titles}, for the images in name order")
    if (
        not rows.header
        and len(rows.columns) == 2
        and file.discovered
        and split_names.is_list_of_splits(names.base(file.member))
    ):
        rows = replace(rows, header=tuple("" if at == name else names.base(file.member) for at in (0, 1)))
    if settings.takes_labels_of_lists and settings.multi_label:
        rows = rows if file.discovered and settings.label_file else _with_labels_in_one_column(rows, name, file, images)
    elif settings.takes_labels_of_lists and not settings.label_column:
        rows = one_hot.as_one_column(rows, name)
    return _by_name(rows, name, file, images, titles)


def _with_labels_in_one_column(rows: Table, name: int, file: ListFile, images: Images) -> Table:
    """For --multi-label. A --label-file without a header may have rows of any length, as in `a.jpg 3 7`."""
    multi_hot.check_rows_fit_header(rows, name)
    if images.settings.label_column:
        return rows
    taken = [at for given in images.settings.further_columns for at in columns.if_named(rows, given)]
    data = [at for at in columns.beside_names(rows, name) if at not in taken]
    if not (rows.header or file.discovered) and len(data) > 1 and not all(rows.columns[data[1]]):
        return multi_hot.with_rest_of_row(rows, data)
    return multi_hot.as_one_column(rows, name, taken)


def of_fields(
    title: str, members: Sequence[int] | Numbers, fields: Mapping[str, list[str]], images: Images
) -> ImageList:
    """Fields that are stored with each of these members, as if they were the columns of a list called `title`."""
    numbers = np.array(members, np.int64)
    cells = list(map(Texts.of, (images.names.at(numbers), *fields.values())))
    rows = Table(title, cells, range(1, len(members) + 1), "image", ("", *fields))
    return ImageList(ListFile(title, b"", discovered=True), images, rows, 0, numbers, {}, "")


def nothing_in_common(file: str, listed: Sequence[str], images: Images) -> NothingInCommon:
    """The error for a list that names no image, with examples from both sides."""
    return NothingInCommon(
        f"{file} and the images have no name in common. The list has {examples(filter(None, listed))}; "
        f"the source has {examples(images.names.at(images.numbers))}. "
        "Check that they belong together."
    )


def find_one(name: str, where: str, images: Images, file: ListFile) -> int | None:
    """The member that a listed name stands for, or None. Raises `DataError` if it may mean several."""
    found, _ = images.matcher().find(name, file.beside, narrow=_may_narrow(file, images), split=_named_for(file))
    if len(found) > 1:
        raise _ambiguous(name, where, found, images, file)
    return found[0] if found else None


def _named_for(file: ListFile) -> str | None:
    path = file.member or names.base(file.name)
    return split_names.split_of(names.base(path)) or split_names.split_of(path)


def _may_narrow(file: ListFile, images: Images) -> bool:
    """Whether a name means the one of its namesakes that this split takes. Only the user can say that of a list."""
    return not file.discovered and not images.split_of


def _ambiguous(name: str, where: str, found: Sequence[int], images: Images, file: ListFile) -> DataError:
    narrow = "narrow --include" + (", and name the list with --label-file" if file.discovered else "")
    return DataError(
        f"{where}: {shorten(name)} may mean any of {len(found):,} images: "
        f"{examples(images.names[number] for number in found)}. Write more of its path, or {narrow}."
    )


def _by_name(rows: Table, name: int, file: ListFile, images: Images, titles: str) -> ImageList:
    """Rows for images outside --include are paired too, but may repeat."""
    listed, matcher = rows.columns[name], images.matcher()
    members, is_by_path = np.full(len(rows), -1), np.zeros(len(rows), bool)
    for at in (slice(start, start + BATCH_ROWS) for start in range(0, len(rows), BATCH_ROWS)):
        members[at], is_by_path[at] = matcher.find_obvious(listed[at], file.beside)
    # How many images of this split each rule has found, and the first row for which it found any image.
    rules, first_row, absent, fault = Counter[str](), {}, [], None
    for rule, is_found in ((BY_PATH, is_by_path), (BY_SUFFIX, (members >= 0) & ~is_by_path)):
        if is_found.any():
            rules[rule], first_row[rule] = int(images.included[members[is_found]].sum()), int(is_found.argmax())
    # Each split may have a `0.jpg`. A row's split, or else the list's, tells which is meant.
    cells = next((rows.columns[at] for at, x in enumerate(rows.header) if split_names.is_header(x)), None)
    split_of, narrow = cache(lambda x: split_names.split_of(x) or _named_for(file)), _may_narrow(file, images)
    for row in map(int, np.flatnonzero(members < 0)):
        given, split = listed[row], split_of(cells[row] if cells else "")
        found, rule = matcher.find(given, file.beside, narrow=narrow, split=split) if given else ((), "")
        if len(found) == 1:
            members[row], first_row[rule] = found[0], min(row, first_row.get(rule, row))
            rules[rule] += bool(images.included[found[0]])
        elif given and not found:
            absent.append(row)
        elif given:
            fault = fault or _ambiguous(given, rows.where(row), found, images, file)
        else:
            fault = fault or DataError(f"{rows.where(row)}: the row names no image. Complete it, or remove it.")
    if not (fault or (rules if file.discovered else +rules)):
        raise nothing_in_common(rows.file, listed, images)
    is_ours = (members >= 0) & images.included[members]
    if not fault and images.mask(members[is_ours]).sum() < is_ours.sum():
        ours = np.flatnonzero(is_ours)
        repeats = np.setdiff1d(ours, ours[np.unique(members[ours], return_index=True)[1]])
        member = members[repeats[0]]
        fault = ListedTwice(
            f"{rows.where(repeats[0])}: {images.names[member]} is listed twice, first at {rows.unit} "
            f"{rows.places[int(np.argmax(members == member))]} ({counted(len(repeats), 'repeat')} in all). "
            "List each image once"
            + ("." if images.settings.multi_label else ", or pass --multi-label if each row gives it a label.")
        )
    # A list may hold shorter paths than the source. So an absent image is taken to lie where the list's others do.
    roots = set(map(_root, images.names.at(members[is_ours]), compress(listed, is_ours))) if absent else ()
    missed = {x: listed[x] for x in absent if any(images.includes(root + names.clean(listed[x])) for root in roots)}
    pairing = f"{titles}; matched by {' and by '.join(sorted(+rules, key=first_row.__getitem__)) or 'name'}"
    return ImageList(file, images, rows, name, members, missed, pairing, fault)


def _root(path: str, listed: str) -> str:
    """The folders of a member's path that a list leaves out."""
    return "".join(f"{folder}/" for folder in path.split("/")[: -names.clean(listed).count("/") - 1])


def _by_position(rows: Table, file: ListFile, images: Images, pairing: str) -> ImageList:
    """Gives the images, in name order, one row each. Refuses unless the counts agree and that order is clear."""
    label = columns.lone_column(rows)
    values = rows.columns[label]
    for row, (value, *further) in enumerate(zip(*rows.columns[label:], strict=True)):
        if not (text.is_label_like(value) or tags.is_list(value)) or any(further):
            raise DataError(f"{rows.where(row)}: {shorten(' '.join(rows.row(row)).strip())!r} is not one label.")
    rows = replace(rows, label=label)
    if len(values) == images.count:
        return ImageList(file, images, rows, None, np.array(_name_order(rows.file, values, images)), {}, pairing)
    official = [found for x in images.names.at(images.numbers) if (found := _OFFICIAL_NAME.match(names.base(x)))]
    their_rows = [int(found[2]) - 1 for found in official]
    if not official or len(set(their_rows).intersection(range(len(values)))) != images.count:
        raise DataError(
            f"{rows.file} has {counted(len(values), 'label')} and no names, so it needs as many images, but there "
            f"are {images.count:,} ({examples(images.names.at(images.by_name()))}). Use a "
            "list with names, or choose the right images with --include. Image numbers go to --select or --exclude."
        )
    members = np.full(len(values), -1)
    members[their_rows] = images.numbers
    absent = {row: f"{official[0][1]}{row + 1:08d}.JPEG" for row in np.flatnonzero(members < 0).tolist()}
    return ImageList(file, images, rows, None, members, absent, pairing)


def _name_order(file: str, labels: Sequence[str], images: Images) -> list[int]:
    """The images in the order that a list without names means. Raises `DataError` if that is in doubt.

    Images that were moved into class folders have one order by path and another by file name. The right one gives each
    folder one label.
    """
    paths = list(images.names)
    by_path = images.by_name().tolist()
    by_file = sorted(by_path, key=lambda number: names.base(paths[number]))
    if by_file == by_path or len({names.base(paths[number]) for number in by_path}) < len(by_path):
        return _checked_order(file, by_path, paths.__getitem__)
    folders = {names.folder(paths[number]) for number in by_path}
    for order, key in ((by_path, paths.__getitem__), (by_file, lambda number: names.base(paths[number]))):
        if len({(names.folder(paths[at]), label) for at, label in zip(order, labels, strict=True)}) == len(folders):
            return _checked_order(file, order, key)
    first, second = next(pair for pair in zip(by_path, by_file, strict=True) if pair[0] != pair[1])
    raise DataError(
        f"{file} has no names, and the order of the images is in doubt: {paths[first]} comes before {paths[second]} "
        "by path, and after it by file name. Use a list with names."
    )


def _checked_order(file: str, ordered: list[int], name_of: Callable[[int], str]) -> list[int]:
    """Refuses an order in which `10.jpg` comes before `2.jpg`."""
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(30), name_of(number)) for number in ordered]
    for at in range(1, len(keys)):
        if keys[at] < keys[at - 1]:
            raise DataError(
                f"{file} has no names, and the order of the images is in doubt: {name_of(ordered[at - 1])} "
                f"comes before {name_of(ordered[at])} as text, and after it by number. Use a list with names."
            )
    return ordered
