"""How much memory the cells of a Parquet file take: by its page headers before reading, and by each batch after."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base.limits import CELL_BYTES, MEMBER_BYTES, VALUE_BYTES
from beam_pipeline.sources.containers.parquet_pages import Page

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnSchema

_MAX_ROWS_PER_BATCH = 16
_MAX_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class ChunkSize:
    """What one column of one row group comes to."""

    column: "ColumnSchema"
    size: int
    values: int
    # No single value is larger.
    largest_page: int
    has_dictionary: bool

    @property
    def repeats_text_in_lists(self) -> bool:
        """Whether one cell may hold a long text many times, though the file stores it once."""
        column = self.column
        return self.has_dictionary and column.max_repetition_level > 0 and column.physical_type == "BYTE_ARRAY"


def of_chunk(column: "ColumnSchema", pages: Iterable[Page]) -> ChunkSize:
    """Adds up a chunk's pages. A value takes room even if it is null, or stored as a repeat of the one before."""
    size = values = largest = 0
    has_dictionary = False
    is_text_in_list = column.max_repetition_level and column.physical_type == "BYTE_ARRAY"
    value_bytes = (VALUE_BYTES if is_text_in_list else CELL_BYTES) + max(0, column.length)
    for page in pages:
        size += MEMBER_BYTES + page.size + page.values * value_bytes
        if page.shares_prefixes and column.max_repetition_level:  # One cell may hold all values, each a page long.
            size += page.values * page.size
        values += 0 if page.is_dictionary else page.values
        largest = max(largest, page.size)
        has_dictionary |= page.is_dictionary
    return ChunkSize(column, size, values, largest, has_dictionary)


def rows_per_batch(chunks: Sequence[ChunkSize]) -> int:
    """How many rows of a row group can be read at once, even if each repeats the largest values."""
    row_bytes = sum(chunk.largest_page for chunk in chunks)
    return max(1, min(_MAX_ROWS_PER_BATCH, _MAX_BATCH_BYTES // (row_bytes + 1)))


def of_cells(array: pa.Array) -> int:
    """The bytes that an array's values have once each is a Python object, with every repeat written out."""
    if isinstance(array, pa.DictionaryArray):
        if array.type.value_type not in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
            return len(array) * CELL_BYTES
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
    if isinstance(array, pa.ExtensionArray):
        return of_cells(array.storage)
    if isinstance(array, pa.StructArray):  # Each row gets a dict with the fields' names.
        return sum(len(array) * len(field.name) + of_cells(array.field(at)) for at, field in enumerate(array.type))
    return of_cells(array.values) if pa.types.is_nested(array.type) else array.nbytes
