"""Each column of a list is a candidate. Lists of separate images, such as train.txt and val.txt, count as one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Texts
from beam_pipeline.base.wording import examples, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.labels import several, split_rows
from beam_pipeline.labels.agreement import agree, shared_pairs
from beam_pipeline.labels.candidate import (
    Absent,
    Candidate,
    Kind,
    Options,
    Standing,
    are_small,
    from_column,
    with_labels,
)
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.labels.numbering import IDS
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, multi_hot, text
from beam_pipeline.tables.table import spread

# Cells that mean that an image has no label.
_BLANKS = ("", '""', "#n/a")
_BLANKS_AMONG_NUMBERS = ("null", "nan", "na", "n/a", "none")  # Among class names, these are class names.


def candidates(lists: Sequence[ImageList]) -> list[Candidate]:
    """A candidate for each column that may hold labels, or for the one that --label-column names.

    Raises `DataError` if the list of --label-file has no such column.
    """
    families = list(_families(lists))
    return [candidate for family in families for candidate in _of_family(family, families)]


def column(parts: Sequence[ImageList], at: int) -> Candidate:
    """The column `at` of lists that have one layout, one after the other. A blank cell gives its image no label.

    With --multi-label, an empty cell is an empty list.
    """
    first = _of_this_split(parts)
    table, others = first.table, examples(part.file.member for part in parts if part is not first)
    is_multi = first.images.settings.multi_label
    by_part = ([cell or "[]" for cell in x.table.columns[at]] if is_multi else x.table.columns[at] for x in parts)
    cells = pa.chunked_array(list(map(without_blanks, by_part))).combine_chunks()
    starts = np.cumsum([0, *(len(part.table) for part in parts)])

    def where(row: int) -> str:
        part = int(np.searchsorted(starts, row, "right")) - 1
        return parts[part].table.where(row - starts[part])

    likewise = f" and likewise {others}" if others else ""
    title = f"{first.file.member or names.base(table.file)}, {columns.describe(table, at)}{likewise}"
    found = from_column(title, "list", cells, np.concatenate([part.members for part in parts]), where)
    how = first.pairing
    if first.name is not None:
        how = f"names in {columns.describe(table, first.name)}, labels in {columns.describe(table, at)}{how}"
    found = replace(
        found,
        description=f"{table.file}: {how}" + (f";{likewise}" if likewise else ""),
        fault=next(filter(None, (_fault(part, at) for part in parts)), None),
        missing=tuple(
            Absent(name, x.table.where(row), x.table.columns[at][row]) for x in parts for row, name in x.absent.items()
        ),
        notes=tuple(note for part in parts if part.file.discovered for note in text.notes_on_encoding(part.file)),
        without_names=first.name is None,
        counts_rows=first.name is not None and all(_counts_from_one(part.table.columns[at]) for part in parts),
        class_file=first.class_file,
    )
    if at == table.label and table.classes:
        # The file lists its classes, so one without an image keeps its number, and a missing 0 leaves no doubt.
        labels = with_labels(found.labels, table.classes)
        found = replace(found, labels=labels, classes=table.classes, numbering="zero" if "0" in labels else IDS)
    return several.as_sets(found, first.images.is_class) if is_multi else found


def _fault(listed: ImageList, at: int) -> DataError | None:
    """Why a list's column `at` cannot give the labels, if there is a reason."""
    settings, table = listed.images.settings, listed.table
    if listed.fault_for_labels or not settings.multi_label:
        return listed.fault
    taken = [at, *split_rows.split_columns(listed)]
    if listed.fault and (doubt := multi_hot.doubt_about_rows(table, listed.name, taken)):
        return doubt
    kept = [x for given in settings.further_columns for x in columns.if_named(table, given)]
    return None if settings.label_column else multi_hot.doubt_about_columns(table, listed.name, at, [*taken, *kept])


def without_blanks(cells: Sequence[str]) -> pa.DictionaryArray:
    """The cells, with null for each that says that its image has no label."""
    blanks = _BLANKS + (_BLANKS_AMONG_NUMBERS if any(map(text.is_label_like, spread(cells))) else ())
    return Texts.of(cells).mapped(lambda x: pc.if_else(pc.is_in(pc.utf8_lower(x), pa.array(blanks)), None, x))


def used_otherwise(listed: ImageList) -> set[int]:
    """The columns of splits, and those that --holdout-by or --keep-columns names unless their header says "label"."""
    table, settings = listed.table, listed.images.settings
    further = (at for name in settings.further_columns for at in columns.if_named(table, name))
    kept = (at for at in further if not columns.has_label_header(table, at))
    return {*split_rows.split_columns(listed), *columns.if_named(table, settings.holdout_column), *kept}


def _of_family(family: Sequence[ImageList], families: Sequence[Sequence[ImageList]]) -> Iterator[Candidate]:
    """The candidates of lists that count as one."""
    table, by_column = family[0].table, {at: column(family, at) for at in _columns_to_offer(family)}
    every = list(by_column.values())
    # Without a header, columns that group the images alike count as one.
    is_sole = not (table.header and every[1:]) and all(agree(every[0], other) for other in every[1:])
    wnids = [candidate for candidate in every if candidate.kind is Kind.WNID]
    for at, whole in by_column.items():
        is_with_wnids = len(wnids) == 1 and (whole is wnids[0] or _goes_with(wnids[0], whole))
        for parts in _with_placeholders_apart(family, at):
            candidate = whole if len(parts) == len(family) else column(parts, at)
            standing, doubt = _standing(candidate, parts, at, is_sole=is_sole, is_with_wnids=is_with_wnids)
            is_clear = at == table.label or (len(every) == 1 and not (doubt and table.header))
            picked_by = _picked_by(parts, at, families, is_clear=is_clear)
            yield replace(candidate, standing=standing, doubt=doubt, picked_by=picked_by)


def _columns_to_offer(family: Sequence[ImageList]) -> list[int]:
    """The column that --label-column names, or else all that may hold labels."""
    first, given = family[0], family[0].images.settings.label_column
    if given and first.file.discovered:  # Such a list need not have it.
        return [at for at in columns.if_named(first.table, given) if at != first.name]
    if given:
        if (at := columns.named(first.table, given, "--label-column")) == first.name:
            described = columns.describe(first.table, at)
            raise DataError(f"{first.file.name}: {described} holds the names. Columns count from 1.")
        return [at]
    usable = sorted({at for listed in family for at in _data_columns(listed)} - used_otherwise(first))
    if not first.file.discovered:
        _check_has_one_label(first, usable)
    return usable


def _with_placeholders_apart(family: Sequence[ImageList], at: int) -> list[list[ImageList]]:
    """Sets apart the lists of each split whose column only holds the place of answers that are withheld."""
    apart = [parts for parts in _grouped(family, lambda listed: listed.split) if _placeholder(parts, at)]
    rest = [listed for listed in family if not any(listed in parts for parts in apart)]
    return list(filter(None, (rest, *apart)))


def _standing(
    candidate: Candidate, parts: Sequence[ImageList], at: int, *, is_sole: bool, is_with_wnids: bool
) -> tuple[Standing, str]:
    """What the rule may do with a column, and why it is unlikely to be the labels, if it is."""
    table, is_label_file = parts[0].table, not parts[0].file.discovered
    is_stated = at == table.label or (table.label is None and columns.has_label_header(table, at))
    placeholder = _placeholder(parts, at)
    doubt = placeholder or ("it has a value for each image" if candidate.has_a_label_per_image else "")
    if (is_stated or parts[0].images.settings.label_column) and (is_label_file or not placeholder):
        return Standing.STATED, ""
    if is_with_wnids and not placeholder:
        return Standing.PLAIN, ""
    if not is_sole or (table.header and not is_label_file):
        return Standing.OFFERED, doubt
    # A list may be a sample, with one class or with one image of each. Captions have a header, and ids come first.
    is_a_sample = not (placeholder or table.header) and at > (parts[0].name or 0) and are_small(candidate.labels)
    if not doubt or is_a_sample or (is_label_file and (placeholder or not table.header)):
        return Standing.PLAIN, ""
    are_indexes = candidate.kind is Kind.INTEGER and not candidate.counts_rows
    return Standing.DOUBTFUL if are_indexes else Standing.OFFERED, doubt


def _goes_with(wnids: Candidate, other: Candidate) -> bool:
    """Whether a column has the wnids' names, or numbers that rise with them, as ImageNet's indexes do."""
    if len(wnids.members) == len(wnids.labels) or not agree(wnids, other):
        return False
    numbers = [text.integer(label) or 0 for _, label in sorted(shared_pairs(wnids, other))]
    return numbers == sorted(numbers)


def _placeholder(parts: Sequence[ImageList], at: int) -> str:
    """Why a column of these lists says nothing about their images, or an empty string."""
    cells = Texts(pa.chunked_array([batch for part in parts for batch in part.table.columns[at].batches()]))
    if len(cells) > 1 and len(cells.distinct()) == 1:
        return "it has one value"
    is_bare = not columns.has_label_header(parts[0].table, at) and at != parts[0].table.label
    return "it counts the rows" if is_bare and _counts_from_one(cells) else ""


def _counts_from_one(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and cells[0] == "1" and columns.counts_rows(cells)


def _data_columns(listed: ImageList) -> list[int]:
    """The columns beside the names. An empty one counts if its header says "label", so that no other stands in."""
    table = listed.table
    with_label_header = [at for at in range(len(table.columns)) if columns.has_label_header(table, at)]
    return [at for at in (*columns.beside_names(table, listed.name), *with_label_header) if at != listed.name]


def _check_has_one_label(listed: ImageList, usable: Sequence[int]) -> None:
    """Refuses a --label-file of names alone, or one without a header in which a few rows have a second label."""
    table = listed.table
    if not _data_columns(listed):
        raise DataError(
            f"{table.where(0)}: {shorten(' '.join(table.row(0)).strip())} has no label, nor has any other row. "
            "A list of names alone goes to --select or --exclude."
        )
    if not table.header and len(usable) > 1 and not all(second := table.columns[usable[1]]):
        row = next(row for row, cell in enumerate(second) if cell)
        shown = (f"column {at + 1} with {shorten(table.columns[at][row], 20)!r}" for at in usable[:2])
        raise DataError(
            f"{table.where(row)}: the label could be in {' or '.join(shown)}. Pass --multi-label to take both, "
            f"or --label-column {usable[0] + 1} to keep the first."
        )


def _picked_by(
    parts: Sequence[ImageList], at: int, families: Sequence[Sequence[ImageList]], *, is_clear: bool
) -> tuple[Options, ...]:
    """The options that pick a column of these lists, and no other. It `is_clear` if naming its list is enough."""
    first = parts[0]
    if any(part.fault_for_labels for part in parts):
        return ()
    name = columns.name_for_option(first.table, at)
    if not first.file.discovered:
        return ({"label_column": name},)
    with_that_column = [family for family in families if columns.if_named(family[0].table, name)]
    if len(parts) > 1 and len(with_that_column) == 1:
        return ({"labels_from": "list"} if at == first.table.label else {"label_column": name},)
    return ({"label_file": _of_this_split(parts).file.member} | ({} if is_clear else {"label_column": name}),)


def _of_this_split(parts: Sequence[ImageList]) -> ImageList:
    """The first list that is named for the split that is built, or else the first."""
    split = split_names.split_of(parts[0].images.settings.split_in_source)
    return next((part for part in parts if part.split == split), parts[0])


def _families(lists: Sequence[ImageList]) -> Iterator[list[ImageList]]:
    """Groups the lists that have one layout and no image in common.

    Where such lists overlap, as with a coarse and a fine one for each split, their names must be alike too.
    """

    def layout(listed: ImageList) -> Hashable:
        table = listed.table
        return len(table.columns), listed.name, *map(columns.plain, table.header), *table.classes.items()

    def name_without_split(listed: ImageList) -> Hashable:
        return tuple(
            word for word in split_names.words(names.base(listed.file.member)) if not split_names.is_split(word)
        )

    def are_separate(group: Sequence[ImageList]) -> bool:
        return bool(np.sum([listed.mask for listed in group], axis=0).max(initial=0) < 2)

    for alike in _grouped(lists, layout):
        for family in [alike] if are_separate(alike) else _grouped(alike, name_without_split):
            yield from [family] if are_separate(family) else ([listed] for listed in family)


def _grouped(lists: Sequence[ImageList], key: Callable[[ImageList], Hashable]) -> list[list[ImageList]]:
    groups = defaultdict(list)
    for listed in lists:
        groups[key(listed)].append(listed)
    return list(groups.values())
