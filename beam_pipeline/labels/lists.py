"""Pairs the rows of a list with the images, by name or by position, and proposes its columns as labels."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import counted, examples, option, shorten
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.labels import plausibility
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import IDS
from beam_pipeline.labels.plausibility import Judgement
from beam_pipeline.labels.proposal import Absent, Evidence, Proposal, propose
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import MatchedRows, Table

# Cells that mean that an image has no label.
_BLANKS = ("", '""', "#n/a")
_BLANKS_AMONG_NUMBERS = ("null", "nan", "na", "n/a", "none")  # Among class names, these are class names.


class NothingInCommon(DataError):
    """No name in a list is that of an image."""


class NamesAlone(DataError):
    """A list has names and no labels."""


@dataclass(frozen=True)
class _Match:
    """Which row of a list belongs to which member."""

    row_of: dict[int, int]  # By the member's number, in the list's order.
    absent_rows: list[int]  # The rows of this split that name no member.
    rules: str  # How the names were matched, for the summary.


def nothing_in_common(file: str, listed: Sequence[str], images: Images) -> NothingInCommon:
    """The error for a list that names no image, with examples from both sides."""
    return NothingInCommon(
        f"{file} and the images have no name in common. The list has {examples(filter(None, listed))}; "
        f"the source has {examples(images.names[number] for number in images.numbers)}. "
        "Check that they belong together."
    )


def proposals(whole: Table, file: ListFile, images: Images) -> dict[int, Proposal]:
    """A proposal for each column of a list that may hold labels or splits, by the column's number.

    Raises `DataError` if the list names an image twice or a name fits several, `NothingInCommon` if it names none, and
    `NamesAlone` if it has no other column.
    """
    settings = images.settings
    name = columns.name_column(whole, settings.name_column, images.knows)
    rows = columns.data_rows(whole, name, images.knows)
    titles = f", below {counted(len(whole) - len(rows), 'heading line')}" if len(rows) < len(whole) else ""
    named = columns.named(rows, settings.label_column, "--label-column") if settings.label_column else None
    if name is None:
        label = columns.lone_column(rows) if named is None else named
        return {label: _by_position(rows, label, images, titles)}
    if named == name:
        raise DataError(f"{file.name}: {columns.describe(rows, name)} holds the names. Columns count from 1.")
    if named is None:
        rows = _one_hot_as_one_column(rows, name)
    judged = _judged(rows, name, named, file)
    with suppress(columns.NoSuchColumn):
        if settings.holdout_column and (at := columns.named(rows, settings.holdout_column, "--holdout-by")) != named:
            judged[at] = plausibility.implausible("is the column of --holdout-by")
    has_no_labels = all(item.evidence is Evidence.IMPLAUSIBLE for item in judged.values())
    if file.discovered and has_no_labels and not settings.further_columns:
        match = _sample_match(rows.columns[name], images, file)
    else:
        match = _match(rows, name, images, file)
    notes = text.notes_on_encoding(file) if file.discovered else ()
    to_keep = (MatchedRows(rows, match.row_of),) if settings.further_columns else ()
    found, label_like = {}, plausibility.label_like_columns(rows, name)
    for at, judgement in judged.items():
        description = (
            f"{rows.file}: names in {columns.describe(rows, name)}, {'splits' if judgement.names_splits else 'labels'} "
            f"in {columns.describe(rows, at)}{titles}; matched by {match.rules}"
        )
        picks = [option("--label-file", file.member)] if file.discovered else []
        if at != rows.label and (len(judged) > 1 or not picks or judgement.must_be_named):
            picks.append(f"--label-column {at + 1}")
        proposal = _of_list(description, " ".join(picks), rows, name, at, match)
        title = f"{rows.file}, {columns.describe(rows, at)}"
        is_sole = not judgement.must_be_named and label_like <= {at}
        found[at] = replace(
            proposal,
            title=title,
            notes=notes,
            lists=to_keep,
            is_sole_column=is_sole,
            has_other_header=plausibility.has_other_header(rows, at),
            named_for=plausibility.named_for(rows),
            **vars(judgement),
        )
    return found


def of_column(
    description: str, flags: str, cells: Sequence[str], row_of: Mapping[int, int], where: Callable[[int], str]
) -> Proposal:
    """Proposes a column's cells as labels. A row whose cell is left open leaves its image unlabelled."""
    first_rows: dict[str, int] = {}
    for row, cell in enumerate(cells):
        first_rows.setdefault(cell, row)
    blanks = _BLANKS + (_BLANKS_AMONG_NUMBERS if any(map(text.is_label_like, first_rows)) else ())
    places = {cell: where(row) for cell, row in first_rows.items() if cell.lower() not in blanks}
    return propose(description, flags, ((member, cells[row]) for member, row in row_of.items()), places)


def find_one(name: str, where: str, images: Images, file: ListFile) -> tuple[int | None, str]:
    """The member that a listed name stands for, or None, and the rule that matched. Refuses an ambiguous name."""
    found, rule = images.matcher().find(name, file.beside, narrow=not file.discovered)
    if len(found) > 1:
        narrow = "name the list with --label-file and narrow --include" if file.discovered else "narrow --include"
        raise DataError(
            f"{where}: {shorten(name)} may mean any of {len(found):,} images: "
            f"{examples(images.names[number] for number in found)}. Write more of its path, or {narrow}."
        )
    return (found[0] if found else None), rule


def _judged(rows: Table, name: int, named: int | None, file: ListFile) -> dict[int, Judgement]:
    """The columns to propose. Beside one that the user has `named`, only those of splits still count."""
    if named is None and not columns.beside_names(rows, name):
        raise NamesAlone(
            f"{rows.where(0)}: {shorten(' '.join(rows.row(0)).strip())} has no label, nor has any other row. "
            "A list of names alone goes to --select or --exclude."
        )
    judged = plausibility.judge_columns(rows, name, discovered=file.discovered)
    if named is None:
        _check_one_label_per_row(rows, [at for at, item in judged.items() if item.evidence is Evidence.INFERRED])
        return judged
    splits = {at: judgement for at, judgement in judged.items() if judgement.names_splits}
    if file.discovered and plausibility.is_placeholder(rows, named):
        return splits | {named: plausibility.implausible("only holds the place of the answers")}
    return splits | {named: Judgement(Evidence.NAMED)}


def _check_one_label_per_row(rows: Table, plausible: Sequence[int]) -> None:
    """Refuses a list without a header in which only some rows go on after their label, with a second one."""
    for first, second in pairwise([] if rows.header else plausible):
        cells = rows.columns[second]
        row = next((row for row, cell in enumerate(cells) if text.is_label_like(cell)), None)
        if row is not None and not all(cells):
            shown = (f"column {at + 1} with {shorten(rows.columns[at][row], 20)!r}" for at in (first, second))
            raise DataError(
                f"{rows.where(row)}: the label could be in {' or '.join(shown)}. An image takes one label: "
                f"to keep the first, pass --label-column {first + 1}."
            )


def _of_list(description: str, flags: str, rows: Table, name: int, label: int, match: _Match) -> Proposal:
    cells = rows.columns[label]
    found = of_column(description, flags, cells, match.row_of, rows.where)
    missing = tuple(Absent(rows.columns[name][row], rows.where(row), cells[row]) for row in match.absent_rows)
    counts_rows = len(found.places) == len(rows) > 1 and cells[0] == "1" and cells[-1] == str(len(rows))
    found = replace(found, missing=missing, counts_rows=counts_rows)
    if label != rows.label or not rows.classes:
        return found
    # The file lists its classes, so one without an image keeps its number, and a missing 0 leaves no doubt.
    places = found.places | {key: rows.file for key in rows.classes if key not in found.places}
    return replace(found, places=places, classes=rows.classes, numbering="zero" if "0" in places else IDS)


def _match(rows: Table, name: int, images: Images, file: ListFile) -> _Match:
    """Finds each row's member. Rows for images outside --include are matched too, but need not be valid."""
    listed, find = rows.columns[name], images.matcher().find
    row_of: dict[int, int] = {}
    absent, repeats = [], []
    rules: Counter[str] = Counter()
    for row, given in enumerate(listed):
        if not given:
            raise DataError(f"{rows.where(row)}: the row names no image. Complete it, or remove it.")
        found, rule = find(given, file.beside, narrow=not file.discovered)
        number = found[0] if len(found) == 1 else find_one(given, rows.where(row), images, file)[0]
        if number is None:
            absent.append(row)
            continue
        is_repeat = row_of.setdefault(number, row) != row
        if images.included[number]:
            rules[rule] += 1
            if is_repeat:
                repeats.append((number, row))
    if not (row_of if file.discovered else rules):
        raise nothing_in_common(rows.file, listed, images)
    if repeats:
        number, row = repeats[0]
        raise DataError(
            f"{rows.where(row)}: {images.names[number]} is listed twice, first at {rows.unit} "
            f"{rows.places[row_of[number]]} ({counted(len(repeats), 'repeat')} in all). List each image once."
        )
    return _Match(row_of, _included_rows(absent, listed, row_of, images), " and by ".join(rules) or "name")


def _sample_match(listed: Sequence[str], images: Images, file: ListFile) -> _Match:
    """Matches a few rows of a list that holds no labels, only so that a refusal can say why it was passed over."""
    step = max(1, len(listed) // 100)
    found = ((images.matcher().find(listed[row], file.beside)[0], row) for row in range(0, len(listed), step))
    return _Match({numbers[0]: row for numbers, row in found if numbers}, [], "name")


def _included_rows(absent: Sequence[int], listed: Sequence[str], row_of: dict[int, int], images: Images) -> list[int]:
    """Those of the `absent` rows whose images --include would take if they were there.

    A list may hold shorter paths than the source. So an absent image is taken to lie where the list's other images do.
    """
    if not absent:
        return []
    roots = set()
    for number, row in row_of.items():
        if images.included[number]:
            depth = names.clean(listed[row]).count("/") + 1
            roots.add("".join(f"{folder}/" for folder in images.names[number].split("/")[:-depth]))
    return [row for row in absent if any(images.includes(root + names.clean(listed[row])) for root in roots)]


def _by_position(rows: Table, label: int, images: Images, titles: str) -> Proposal:
    """Gives the images, in name order, one row each. Refuses unless the counts agree and that order is clear."""
    values = rows.columns[label]
    for row, value in enumerate(values):
        if not text.is_label_like(value) or any(rows.row(row)[label + 1 :]):
            raise DataError(f"{rows.where(row)}: {shorten(' '.join(rows.row(row)).strip())!r} is not one label.")
    if len(values) != len(images.numbers):
        raise DataError(
            f"{rows.file} has {counted(len(values), 'label')} and no names, so it needs as many images, but there "
            f"are {len(images.numbers):,} ({examples(images.names[number] for number in images.by_name())}). Use a "
            "list with names, or choose the right images with --include. Image numbers go to --select or --exclude."
        )
    ordered = _name_order(rows.file, values, images)
    description = f"{rows.file}: one label a row{titles}, for the images in name order"
    found = of_column(description, "", values, dict(zip(ordered, range(len(values)), strict=True)), rows.where)
    return replace(found, evidence=Evidence.DECLARED, without_names=True)


def _name_order(file: str, labels: Sequence[str], images: Images) -> list[int]:
    """The images in the order that a list without names means. Raises `DataError` if that is in doubt.

    Images that were moved into class folders have one order by path and another by file name. The right one gives each
    folder one label.
    """
    paths = images.names
    by_path = images.by_name()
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


def _one_hot_as_one_column(table: Table, name: int) -> Table:
    """The table with its one-hot columns turned into one of labels, if it has such, and no other label column.

    Classes are numbered in the order of their columns. A row without a 1 has no label. Raises `DataError` if a few rows
    have more than one: where most do, the columns are attributes, and any of them may be named as the label.
    """
    headers = {at: table.header[at] for at in columns.beside_names(table, name) if at < len(table.header)}
    if table.label is not None or any(columns.says_label(columns.plain_header(table, at)) for at in headers):
        return table
    flags = [at for at, header in headers.items() if _is_class_column(header, table.columns[at])]
    if len(flags) < 2 or len({headers[at] for at in flags}) < len(flags):
        return table
    ones = {cell for at in flags for cell in set(table.columns[at]) if text.integer(cell)}
    rows = zip(*(table.columns[at] for at in flags), strict=True)
    marked = [[index for index, cell in enumerate(row) if cell in ones] for row in rows]
    marked_once = sum(len(indexes) == 1 for indexes in marked)
    # Beside other columns, flags that do not mark each row once are no classes.
    if 2 * marked_once <= len(marked) or (marked_once < len(marked) and len(flags) < len(headers)):
        return table
    for row, indexes in enumerate(marked):
        if len(indexes) > 1:
            both = " and ".join(headers[flags[index]] for index in indexes[:2])
            raise DataError(
                f"{table.where(row)}: the image is marked both {both}, and the output holds one label an image. "
                "Keep one mark, or name one column with --label-column."
            )
    blank = [""] * len(table)
    kept = [blank if at in flags else column for at, column in enumerate(table.columns)]
    kept[flags[0]] = [str(indexes[0]) if indexes else "" for indexes in marked]
    header = [f"one-hot, to column {flags[-1] + 1}" if at == flags[0] else cell for at, cell in enumerate(table.header)]
    classes = {str(index): Class(name=headers[at]) for index, at in enumerate(flags)}
    return replace(table, columns=kept, header=tuple(header), label=flags[0], classes=classes)


def _is_class_column(header: str, cells: list[str]) -> bool:
    words = split_names.words(header)
    flags_a_split = words[:1] == ["is"] and bool(split_names.splits_in(header))
    return bool(header) and not flags_a_split and {text.integer(cell) for cell in set(cells)} <= {0, 1}
