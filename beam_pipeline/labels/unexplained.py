"""Class folders, or a bare list, are not enough while another table in the source may hold the labels."""

from contextlib import suppress
from dataclasses import replace

from beam_pipeline.base.wording import choices, option
from beam_pipeline.errors import DataError
from beam_pipeline.labels import list_columns
from beam_pipeline.labels.agreement import agree
from beam_pipeline.labels.candidate import Candidate, Kind
from beam_pipeline.labels.found_lists import MAX_TITLE_LINES, Lists
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.labels.menu import Question
from beam_pipeline.tables import columns, table
from beam_pipeline.tables.files import ListFile

_WITH_NAMES = "If it has the labels, write them into a list with the images' names, and pass that as --label-file."


def first(chosen: Candidate, found: Lists, question: Question) -> str | None:
    """A sentence on the first file in the source that `chosen` leaves unexplained, or None if there is none."""
    for listed in found.of_images:
        if question.wanted[listed.members[listed.members >= 0]].any() and (what := _unused(listed, chosen, question)):
            return f"{listed.table.file} {what}, and nothing says what for."
    if chosen.source != "folders":
        return None
    if found.unrelated:
        return str(found.unrelated[0])
    for name in found.unread:
        return f"{name} is not read, and may hold the labels. If it does, pass it as --label-file, saved as CSV."
    return next(filter(None, (_about_the_images(file, chosen, question) for file in found.others)), None)


def _unused(listed: ImageList, chosen: Candidate, question: Question) -> str | None:
    """What a list of images says beyond the chosen labels, the splits and the columns that options name."""
    unused = []
    for at in set(columns.beside_names(listed.table, listed.name)) - list_columns.used_otherwise(listed):
        cells, column = listed.table.columns[at], list_columns.column([listed], at)
        is_the_same = (column.kind is Kind.NAME or column.kind is chosen.kind) and agree(chosen, column)
        if not (is_the_same or len(column.labels) < 2 or columns.counts_rows(cells)):
            unused.append(at)
    if unused:
        return f"names the images, with {', '.join(columns.describe(listed.table, at) for at in sorted(unused)[:5])}"
    is_a_selection = not columns.beside_names(listed.table, listed.name) and not listed.split
    if is_a_selection and (question.wanted & question.images.is_taken & ~listed.mask).any():
        return "names only some of the images, as for --select or --exclude"
    return None


def _about_the_images(file: ListFile, folders: Candidate, question: Question) -> str | None:
    """Says so if a table that names no image names most of the class folders, or has a row for each image."""
    with suppress(DataError):  # What cannot be read as a table is none.
        rows, classes = table.parse(file, question.images.settings.limits), set(folders.labels)
        if len(rows.columns) == 1 and rows.columns[0][-len(classes) :] == sorted(classes):
            return None
        counts = (question.images.count, int(question.images.everywhere.sum()), len(folders.members))
        has_a_row_each = any(0 <= len(rows) - count <= MAX_TITLE_LINES for count in counts)
        if has_a_row_each and any(all(cells[1:]) and len(set(cells)) < len(cells) for cells in rows.columns):
            return f"{file.name} has a row for each image, and nothing says what for. {_WITH_NAMES}"
        for cells in rows.columns:
            if 2 * len(named := classes.intersection(cells)) > len(classes):
                as_classes = f"If it lists the classes, pass {option('--classes', file.member)}. "
                return (
                    f"{file.name} names the folders {choices(sorted(named), 3)}, and nothing says what for. "
                    f"{as_classes if _has_every_class(file, folders, question) else ''}{_WITH_NAMES}"
                )
    return None


def _has_every_class(file: ListFile, folders: Candidate, question: Question) -> bool:
    """Whether the file would work as --classes."""
    with suppress(DataError):
        return bool(question.number(replace(folders, class_file=file)))
    return False
