"""Rates the evidence that a column of a list, or a level of folders, holds the labels. It needs no image."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import shorten
from beam_pipeline.labels.proposal import Evidence
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, text
from beam_pipeline.tables.table import Table

# With fewer images, it may be chance that each has a label of its own.
ENOUGH_IMAGES = 20
# With fewer, it may even be chance that the labels count the rows.
_ENOUGH_ROWS = 5

_OTHER_HEADER = re.compile(
    r"(original|image|img)?(width|height)|[wh]|[xy](min|max|\d)|(b?box|roi).*|left|top|area|(file)?size|bytes|k?fold(no|id)?"
    r"|is(valid|train|test).*|row|(row|image|img|photo|file)id|year|date|count|score|confidence|weight"
    r"|author|licen[cs]e|url|caption|md5|sha\d*"
)
_INDEX_HEADER = re.compile(r".*(id|idx|index|code|num|number)|y")
_SPLIT_HEADER = re.compile(r"(data)?(split|subset|partition)|set")
# Words in a list's name: any that says that it holds labels, and a last one that says that it holds something else.
_LABEL_FILE_WORD = re.compile(r"(label|class|annotation|target|synset|solution|list)(e?s)?|truth|groundtruth|gt")
_OTHER_FILE_WORD = re.compile(r"(split|fold|partition|size|b?box)(e?s)?")
_BOX_COLUMNS = 4


@dataclass(frozen=True)
class Judgement:
    """These fields go into a `Proposal`, which describes them."""

    evidence: Evidence
    objection: str = ""
    must_be_named: bool = False
    names_splits: bool = False


def implausible(objection: str) -> Judgement:
    return Judgement(Evidence.IMPLAUSIBLE, objection)


def is_sparse(labels: Collection[str], above: int = 1000) -> bool:
    """Whether labels are numbers too far apart to be indexes. Up to `above`, they may be a few of a known set."""
    numbers = [text.integer(label) for label in labels]
    return None not in numbers and max(filter(None, numbers), default=0) > max(above, 50 * len(numbers))


def judge_columns(table: Table, name: int, *, discovered: bool) -> dict[int, Judgement]:
    """A judgement for each column that could hold labels. `name` is the column of image names.

    Less is taken on trust from a list that was `discovered` in the source than from one that the user has named.
    """
    candidates = columns.beside_names(table, name)
    if table.label is not None:
        return {at: Judgement(Evidence.DECLARED) if at == table.label else _judge_alone(table, at) for at in candidates}
    judged = {at: _judge_alone(table, at) for at in candidates}
    box_sides = [at for at in _box_columns(table, candidates) if not judged[at].objection]
    judged |= dict.fromkeys(box_sides, Judgement(Evidence.WEAK, must_be_named=True))
    declared = _declared_by_header(table, candidates, discovered)
    if declared and all(judgement.objection for judgement in declared.values()):
        judged |= {at: implausible("is not the list's label column") for at, x in judged.items() if not x.objection}
    judged |= declared
    if not declared and (empty := _empty_label_header(table)):
        beside = implausible(f"is not the list's label column, {shorten(empty, 40)!r}, which is empty")
        return {at: judgement if judgement.names_splits else beside for at, judgement in judged.items()}
    if all(judgement.objection for judgement in judged.values()):  # A list of splits alone need not have this split.
        judged |= {at: replace(item, evidence=Evidence.WEAK) for at, item in judged.items() if item.names_splits}
    if discovered:
        return _adjust_by_file_name(table, judged)
    is_sole = len(judged) == 1 and not judged[candidates[0]].names_splits
    if is_sole and not _OTHER_HEADER.fullmatch(columns.plain_header(table, candidates[0])):
        return {candidates[0]: Judgement(Evidence.NAMED)}
    return {at: replace(judgement, must_be_named=False) for at, judgement in judged.items()}


def is_placeholder(table: Table, at: int) -> bool:
    """Whether a column only stands where a competition's answers go, under the same header as the labels."""
    is_for_tests = named_for(table) == "test"
    return "submission" in split_names.words(_stem(table)) or (is_for_tests and _is_constant(table.columns[at]))


def label_like_columns(table: Table, name: int) -> set[int]:
    """The columns of numbers or wnids, apart from row numbers and the likes of `width`."""
    return {
        at
        for at in columns.beside_names(table, name)
        if _mostly(text.is_label_like, table.columns[at])
        and not _OTHER_HEADER.fullmatch(columns.plain_header(table, at))
        and not columns.counts_rows(table.columns[at])
    }


def has_other_header(table: Table, at: int) -> bool:
    """Whether a column has a header that calls it neither a label nor an index."""
    header = columns.plain_header(table, at)
    return bool(header) and not (columns.says_label(header) or _INDEX_HEADER.fullmatch(header))


def named_for(table: Table) -> str | None:
    """The split that a list is named for."""
    return split_names.split_of(_stem(table))


def _judge_alone(table: Table, at: int) -> Judgement:
    """Judges a column by its own cells, and by a header that says what else it is."""
    cells, header = table.columns[at], columns.plain_header(table, at)
    distinct = set(cells) - {""}
    is_text = not _mostly(text.is_label_like, cells)
    if 2 * sum(map(split_names.is_split, distinct)) > len(distinct) or (is_text and _SPLIT_HEADER.fullmatch(header)):
        return Judgement(Evidence.INFERRED, "names splits", names_splits=True)
    if _OTHER_HEADER.fullmatch(header) or _SPLIT_HEADER.fullmatch(header):
        return implausible("does not look like labels")
    if _is_constant(cells):
        return implausible("has one value")
    if is_text and _mostly(text.is_number, cells):
        return implausible("holds fractions")
    if is_sparse(distinct):
        return implausible("has numbers too sparse to be indexes")
    counts_rows = len(cells) > 1 and columns.counts_rows(cells)
    if len(distinct) == len(cells) and not _mostly(text.wnid, cells):
        if len(cells) >= ENOUGH_IMAGES:
            return implausible("counts the rows" if counts_rows else "has a value for each image")
        may_be_labels = len(cells) < _ENOUGH_ROWS and cells[0] == "0" and at > 0
        if (counts_rows and not may_be_labels) or (is_text and len(cells) > 1):
            return Judgement(Evidence.WEAK, must_be_named=is_text and bool(header))
    return Judgement(Evidence.INFERRED, must_be_named=is_text and bool(header))


def _box_columns(table: Table, candidates: Sequence[int]) -> list[int]:
    """The columns of a list without a header that are four numbers in a row, and so likely the sides of a box."""
    if table.header:
        return []
    runs = groupby(candidates, key=lambda at: _mostly(text.is_number, table.columns[at]))
    numbers = (list(run) for are_numbers, run in runs if are_numbers)
    return [at for run in numbers if len(run) == _BOX_COLUMNS for at in run]


def _declared_by_header(table: Table, candidates: Sequence[int], discovered: bool) -> dict[int, Judgement]:
    """The columns whose header says "label". One that another outdoes, in its header and in its cells, counts less."""
    headers = {at: columns.plain_header(table, at) for at in candidates}
    ranks = {
        at: (sureness, _mostly(text.is_label_like, table.columns[at]))
        for at, header in headers.items()
        if (sureness := columns.says_label(header))
    }
    if not ranks and "x" not in headers.values():  # Beside an x, a y is a coordinate.
        ranks = {
            at: (1, True) for at in candidates if headers[at] == "y" and _mostly(text.is_number, table.columns[at])
        }
    judged = {}
    for at, rank in ranks.items():
        is_outdone = any(other != rank and other[0] >= rank[0] and other[1] >= rank[1] for other in ranks.values())
        if _is_constant(table.columns[at]) and (discovered or is_outdone):
            judged[at] = implausible("has one value")
        else:
            judged[at] = Judgement(Evidence.INFERRED if is_outdone else Evidence.DECLARED)
    return judged


def _empty_label_header(table: Table) -> str:
    """The header, if any, that says "label" and has nothing below it."""
    filled = {at for at, cells in enumerate(table.columns) if any(cells)}
    unused = (header for at, header in enumerate(table.header) if at not in filled)
    return next((header for header in unused if columns.says_label(columns.plain(header))), "")


def _adjust_by_file_name(table: Table, judged: dict[int, Judgement]) -> dict[int, Judgement]:
    """`labels.csv` and `val.txt` support their only plausible column. `folds.txt` counts against its columns."""
    stem = _stem(table)
    words = split_names.words(stem) or [""]
    if "submission" in words:
        return dict.fromkeys(judged, implausible("is in a sample submission"))
    undecided = [at for at, item in judged.items() if item.evidence < Evidence.DECLARED and not item.objection]
    if _OTHER_FILE_WORD.fullmatch(words[-1]):
        if split_names.split_of(stem):  # `val_split.txt` is still the list of one split.
            return judged
        return judged | dict.fromkeys(undecided, implausible(f"is in a file that is named for {words[-1]}"))
    says_labels = split_names.split_of(stem) or any(map(_LABEL_FILE_WORD.fullmatch, words))
    if says_labels and len(judged) == 1:
        ((at, item),) = judged.items()
        if item.evidence <= Evidence.WEAK and _is_rare_but_possible(table, at):
            return {at: Judgement(Evidence.FALLBACK)}
    inferred = [at for at in undecided if judged[at].evidence is Evidence.INFERRED]
    if says_labels and len(inferred) == 1 and Evidence.DECLARED not in (item.evidence for item in judged.values()):
        (at,) = inferred
        is_sure = _mostly(text.is_label_like, table.columns[at]) and not has_other_header(table, at)
        return judged | {at: Judgement(Evidence.DECLARED if is_sure else Evidence.INFERRED)}
    return judged


def _is_rare_but_possible(table: Table, at: int) -> bool:
    """Whether a column with an unlikely shape can still be the labels of a small sample.

    It cannot if it looks like a placeholder, row numbers or ids.
    """
    cells, distinct = table.columns[at], set(table.columns[at])
    if has_other_header(table, at) or named_for(table) == "test":
        return False
    if _is_constant(cells):
        placeholders = (0, -1) if named_for(table) else (-1,)  # A split's labels may be withheld.
        return text.integer(cells[0]) not in placeholders and not split_names.is_split(cells[0])
    if None in map(text.integer, distinct) or (columns.counts_rows(cells) and cells[0] != "0"):
        return False
    return not (is_sparse(distinct) and len(distinct) == len(cells))


def _stem(table: Table) -> str:
    """The name of a list in the source, without its archive, its folders and its extension."""
    return names.base(table.file.rpartition(", ")[2]).partition(".")[0]


def _is_constant(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and len(set(cells)) == 1


def _mostly(test: Callable[[str], object], column: Sequence[str]) -> bool:
    """Whether at least half of the first cells that are filled pass the test."""
    cells = list(islice(filter(None, column), 200))
    return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells)
