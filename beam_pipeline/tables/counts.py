"""Counts a list's rows and values before they are parsed, and refuses a list with too many.

`{},` takes three bytes in a file and a hundred in memory, so a list's size is no bound. Nor is a number of rows alone,
which must allow ImageNet-21k's 14 million. But a real list names different images, and so compresses only so far. The
memory for its rows and values is compared with its size under gzip, as an archive's content is with its packed size.

Each function raises `PastLimit`. Separators are counted everywhere, also between quotes.
"""

from beam_pipeline.base.limits import CELL_BYTES, VALUE_BYTES, Limits, check_rows, past_limit
from beam_pipeline.base.wording import counted
from beam_pipeline.tables.files import ListFile

# How often a loop over rows needs to check.
ROWS_PER_CHECK = 1024

_SEPARATORS = ",;|:\t \n"


def check_line_count(content: str, file: ListFile, limits: Limits) -> None:
    """Checks the memory for the lines of `content`, but not their number: in JSON, lines are not rows."""
    lines = content.count("\n")
    check_size(lines * VALUE_BYTES, counted(lines, "line"), file, limits)


def check_cells(content: str, file: ListFile, limits: Limits) -> None:
    """Checks `content` before its lines are split into cells."""
    cells = sum(map(content.count, _SEPARATORS))
    check_size(cells * CELL_BYTES, f"about {counted(cells, 'cell')}", file, limits)


def check_words(content: str, file: ListFile, limits: Limits) -> None:
    """Checks `content` in which each word may be a row."""
    words = sum(map(content.count, _SEPARATORS))
    check_size(words * VALUE_BYTES, counted(words, "word"), file, limits)


def check_json(file: ListFile, limits: Limits) -> None:
    """Checks JSON before it is parsed. Numbers count only as cells, since COCO's polygons have many."""
    data = file.data
    containers, texts, commas = data.count(b"{") + data.count(b"["), data.count(b'"') // 2, data.count(b",")
    what = f"about {counted(max(containers, commas), 'value')}"
    check_size((containers + texts) * VALUE_BYTES + commas * CELL_BYTES, what, file, limits)
    check_rows(file.name, containers, limits, "objects and lists")


def check_table(rows: int, columns: int, file: ListFile, limits: Limits) -> None:
    """Checks a table of this shape. One long row makes all rows as long."""
    what = f"at least {counted(rows, 'row')} of {counted(columns, 'column')}"
    check_size(rows * (VALUE_BYTES + columns * CELL_BYTES), what, file, limits)
    check_rows(file.name, rows, limits)


def check_size(size: int, what: str, file: ListFile, limits: Limits) -> None:
    """Checks that `size` bytes of memory are allowed. `what` names their cause in the error, as in "9 values"."""
    if not file.allowance(limits).allows(size):
        raise past_limit(
            f"{file.name} has {what}, mostly empty or alike. In memory they would take more than "
            f"{limits.max_unpack_ratio:,} times the size that it compresses to",
            "--max-unpack-ratio",
        )
