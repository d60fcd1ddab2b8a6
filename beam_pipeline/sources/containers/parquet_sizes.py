"""How much memory the cells of a Parquet file take: by its page headers before reading, and by each batch after.

Arrow does not show page headers, allocates whatever size they state, and has no limit to set. Asking it for a column's
entry in the footer aborts the process if that entry is damaged. So both are parsed here. They are in Thrift's compact
encoding, with numbered fields: https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import CELL_BYTES, MEMBER_BYTES, VALUE_BYTES

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnSchema

# Given an offset and a size, it returns those bytes of the file, or fewer at its end.
Read = Callable[[int, int], bytes]

_READ_BYTES = 16 << 10
_TRAILER_BYTES = 8  # The footer's length, and the signature.

# Thrift's types.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The path from the footer to a column's entry, and the fields of that entry.
_ROW_GROUPS, _COLUMNS, _META_DATA = 4, 1, 3
_VALUES, _STORED_BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET = 5, 7, 9, 11
# The fields of a page's header. By the page's type, one more holds a struct that starts with the number of values.
_PAGE_TYPE, _PAGE_UNPACKED_BYTES, _PAGE_STORED_BYTES = 1, 2, 3
_DICTIONARY_PAGE = 2
_DETAILS_BY_PAGE_TYPE, _PAGE_VALUES = {0: 5, _DICTIONARY_PAGE: 7, 3: 8}, 1
# The field of that struct with the encoding, and the encoding in which a text may repeat the start of the one before.
_ENCODING_BY_PAGE_TYPE, _DELTA_BYTE_ARRAY = {0: 2, _DICTIONARY_PAGE: 2, 3: 4}, 7

_MAX_ROWS_PER_BATCH = 16
_MAX_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class Chunk:
    """Where the pages of one column of one row group lie, and after how many values Arrow stops reading them."""

    start: int
    end: int
    values: int


def chunks(read: Read, file_size: int) -> list[list[Chunk]]:
    """For each row group, the chunk of each leaf column. Raises ValueError or LookupError if the footer is damaged."""
    end = file_size - _TRAILER_BYTES
    length = int.from_bytes(read(end, 4), "little")
    footer = _struct(Cursor(iter([read(end - length, length)])))
    return [[_chunk(column[_META_DATA]) for column in group[_COLUMNS]] for group in footer[_ROW_GROUPS]]


def _chunk(entry: dict[int, Any]) -> Chunk:
    start = entry[_DATA_OFFSET]
    if 0 < entry.get(_DICTIONARY_OFFSET, 0) < start:
        start = entry[_DICTIONARY_OFFSET]
    return Chunk(start, start + entry[_STORED_BYTES], entry[_VALUES])


def _struct(cursor: Cursor) -> dict[int, Any]:
    """The fields of the struct at the cursor, by their numbers."""
    fields, number = {}, 0
    while head := _byte(cursor):
        step, kind = divmod(head, 16)
        number = number + step if step else _integer(cursor)
        fields[number] = None if kind in (_TRUE, _FALSE) else _value(cursor, kind)
    return fields


def _value(cursor: Cursor, kind: int) -> Any:
    """The integer, struct or list at the cursor. Other values are skipped, and give None."""
    if kind in (_I16, _I32, _I64):
        return _integer(cursor)
    if kind == _STRUCT:
        return _struct(cursor)
    if kind in (_LIST, _SET):
        count, item_kind = divmod(_byte(cursor), 16)
        return [_value(cursor, item_kind) for _ in range(count if count < 15 else _varint(cursor))]
    if kind == _BINARY:
        cursor.skip(_varint(cursor))
    elif kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
        for _ in range(8 if kind == _DOUBLE else 1):
            _byte(cursor)
    else:
        raise ValueError("a field has a type that Parquet does not use")
    return None


def _integer(cursor: Cursor) -> int:
    """A signed integer. Its lowest bit is the sign."""
    unsigned = _varint(cursor)
    return unsigned >> 1 ^ -(unsigned & 1)


def _varint(cursor: Cursor) -> int:
    """An unsigned integer: seven bits per byte, lowest first. The eighth says that more follow."""
    number = 0
    for shift in range(0, 70, 7):
        byte = _byte(cursor)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("a number does not end")


def _byte(cursor: Cursor) -> int:
    if data := cursor.read(1):
        return data[0]
    raise ValueError("it ends early")


@dataclass(frozen=True)
class ChunkSize:
    """The unpacked size of one column of one row group."""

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


def of_chunk(read: Read, chunk: Chunk, column: "ColumnSchema") -> ChunkSize:
    """Adds up a chunk's pages. Raises ValueError or LookupError if a header is damaged."""

    def from_offset(offset: int) -> Iterator[bytes]:
        return (read(at, min(_READ_BYTES, chunk.end - at)) for at in range(offset, chunk.end, _READ_BYTES))

    cursor = Cursor(from_offset(chunk.start), chunk.start, from_offset)
    size = values = largest = 0
    has_dictionary = False
    # A value takes memory even if it is null, or stored as a repeat of the one before.
    is_text_in_list = column.max_repetition_level and column.physical_type == "BYTE_ARRAY"
    value_bytes = (VALUE_BYTES if is_text_in_list else CELL_BYTES) + max(0, column.length)
    while values < chunk.values and cursor.position < chunk.end:
        header = _struct(cursor)
        kind, page_bytes = header[_PAGE_TYPE], header[_PAGE_UNPACKED_BYTES]
        encoding, page_values = None, 0  # Nulls and the items of lists count as values.
        if kind in _DETAILS_BY_PAGE_TYPE:
            details = header[_DETAILS_BY_PAGE_TYPE[kind]]
            encoding, page_values = details[_ENCODING_BY_PAGE_TYPE[kind]], details[_PAGE_VALUES]
        if min(page_bytes, page_values, header[_PAGE_STORED_BYTES]) < 0:
            raise ValueError("its header has a negative size")
        size += MEMBER_BYTES + page_bytes + page_values * value_bytes
        if encoding == _DELTA_BYTE_ARRAY and column.max_repetition_level:
            size += page_values * page_bytes  # One cell may hold all values, each a page long.
        values += 0 if kind == _DICTIONARY_PAGE else page_values
        largest = max(largest, page_bytes)
        has_dictionary |= kind == _DICTIONARY_PAGE
        cursor.skip(header[_PAGE_STORED_BYTES])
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
