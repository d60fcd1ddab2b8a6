"""One-hot columns, as Roboflow and ISIC write them: a column for each class, with a 1 in that of the image's."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Texts
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.tables import columns, text
from beam_pipeline.tables.table import Table


def as_one_column(table: Table, name: int) -> Table:
    """The table with its one-hot columns turned into one of labels, if it has such, and no other label column.

    Classes are numbered in the order of their columns. A row without a 1 has no label. Raises `DataError` if a few rows
    have more than one: where most do, the columns are attributes, and any of them may be named as the label.
    """
    headers = {at: table.header[at] for at in columns.beside_names(table, name) if at < len(table.header)}
    if table.label is not None or any(columns.has_label_header(table, at) for at in headers):
        return table
    flags = [at for at, header in headers.items() if _is_class_column(header, table.columns[at])]
    are_splits = all(split_names.is_header(headers[at]) for at in flags)
    if len(flags) < 2 or are_splits or len({headers[at] for at in flags}) < len(flags):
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
                "Pass --multi-label, keep one mark, or name one column with --label-column."
            )
    blank = [""] * len(table)
    kept = [blank if at in flags else column for at, column in enumerate(table.columns)]
    kept[flags[0]] = [str(indexes[0]) if indexes else "" for indexes in marked]
    header = [f"one-hot, to column {flags[-1] + 1}" if at == flags[0] else cell for at, cell in enumerate(table.header)]
    classes = {str(index): Class(name=headers[at]) for index, at in enumerate(flags)}
    return replace(table, columns=list(map(Texts.of, kept)), header=tuple(header), label=flags[0], classes=classes)


def _is_class_column(header: str, cells: Sequence[str]) -> bool:
    """A class may be called `train`, but not `split` or `is_train`."""
    flags_a_split = split_names.is_header(header) and not split_names.is_split(header)
    return bool(header) and not flags_a_split and {text.integer(cell) for cell in set(cells)} <= {0, 1}
