"""Tables that know an image only by an id, which a list in the source explains, as in CUB-200 and NABirds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from beam_pipeline.errors import DataError
from beam_pipeline.labels.images import Images
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, table
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import Table

# CUB-200's and NABirds' file of this name marks the training images with a 1.
_TRAINING_FLAGS, _SPLIT_OF_FLAG = "train_test_split.txt", {"0": "test", "1": "train"}
_MAX_TITLE_LINES = 2


def joined(files: Sequence[ListFile], keys: Sequence[ListFile], images: Images) -> Iterator[tuple[ListFile, Table]]:
    """Each of `files` whose first column holds just the ids of one of the lists `keys`, with names in their place."""
    line_count, names_by_id = cache(_line_count), cache(lambda key: _names_by_id(key, images))
    for file in files:
        # Counting lines spares reading a large list for each README.
        near = [key for key in keys if abs(line_count(file) - line_count(key)) <= _MAX_TITLE_LINES]
        if not near:
            continue
        with suppress(DataError):  # A file that cannot be read as a table is no table of ids.
            by_id = table.parse(file, images.settings.limits)
            for key in near:
                if found := _with_names(by_id, names_by_id(key)):
                    yield replace(file, beside=key.beside), found
                    break


def _line_count(file: ListFile) -> int:
    return max(map(file.data.strip().count, (b"\n", b"\r")))


def _names_by_id(key: ListFile, images: Images) -> list[dict[str, str]]:
    """For each column of a list that has another value in every row: the image's name by that value."""
    with suppress(DataError):
        whole = table.parse(key, images.settings.limits, images.knows)
        name = columns.name_column(whole, None, images.knows)
        if name is not None:
            rows = columns.data_rows(whole, name, images.knows)
            ids = (rows.columns[at] for at in columns.beside_names(rows, name))
            return [dict(zip(cells, rows.columns[name], strict=True)) for cells in ids if len(set(cells)) == len(rows)]
    return []


def _with_names(by_id: Table, names_by_id: Sequence[dict[str, str]]) -> Table | None:
    if len(by_id.columns) < 2:
        return None
    ids = by_id.columns[0]
    for name_of in names_by_id:
        if name_of.keys() == set(ids[-len(name_of) :]):
            titles = len(ids) - len(name_of)
            cells = [[*ids[:titles], *map(name_of.__getitem__, ids[titles:])], *by_id.columns[1:]]
            if names.base(by_id.file).endswith(_TRAINING_FLAGS):
                cells[1] = [_SPLIT_OF_FLAG.get(flag, flag) for flag in cells[1]]
            return replace(by_id, columns=cells)
    return None
