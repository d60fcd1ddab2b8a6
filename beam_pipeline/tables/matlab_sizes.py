"""Holds a .mat file against the limits before SciPy reads it.

SciPy unpacks a variable whole, and makes an array as large as its header says, even if no data follows. So the headers
are read here first, in the order in which SciPy will. The format is MathWorks' "MAT-File Format", level 5.
"""

import math
import struct
from collections.abc import Iterator

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import CELL_BYTES, VALUE_BYTES, Limits, check_rows
from beam_pipeline.base.wording import counted
from beam_pipeline.sources import compression, unpack
from beam_pipeline.tables import counts
from beam_pipeline.tables.files import ListFile

_HEADER_BYTES, _BYTE_ORDER = 128, slice(126, 128)
_TAG_BYTES = 8
_MAX_SHAPE_BYTES = 32 * 4  # SciPy refuses more dimensions.
# The types of element that are a variable.
_MATRIX, _COMPRESSED = 14, 15
# The classes of array. All others hold numbers.
_CELL, _STRUCT, _OBJECT, _CHARACTERS, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_IS_COMPLEX = 0x800


def check(file: ListFile, limits: Limits) -> None:
    """Raises `PastLimit` if the file holds too much, and errors of other kinds if it is damaged."""
    order = "<" if file.data[_BYTE_ORDER] == b"IM" else ">"
    values = cells = unpacked = 0

    def bounded(chunks: Iterator[bytes]) -> Iterator[bytes]:
        nonlocal unpacked
        for chunk in chunks:
            unpacked += len(chunk)
            unpack.check_size(unpacked, file.allowance(limits))
            yield chunk

    for variable in _variables(file.data, order):
        for more_values, more_cells in _arrays(Cursor(bounded(variable)), order):
            values, cells = values + more_values, cells + more_cells
            what = f"at least {counted(max(values, cells), 'value')}"
            counts.check_size(values * VALUE_BYTES + cells * CELL_BYTES, what, file, limits)
            check_rows(file.name, values, limits, "values")


def _variables(data: bytes, order: str) -> Iterator[Iterator[bytes]]:
    """The bytes of each variable, unpacked, from its tag on."""
    at = _HEADER_BYTES
    while at < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, at)
        end = at + _TAG_BYTES + size
        if kind == _COMPRESSED:
            packed = Cursor(iter([data[at + _TAG_BYTES : end]]))
            yield compression.one_stream(packed, compression.DECOMPRESSORS["zlib"](), "zlib")
        elif kind == _MATRIX:  # SciPy reads on past the stated size, if the headers inside say so.
            yield iter([data[at:]])
        else:
            return  # SciPy refuses it.
        at = end


def _arrays(cursor: Cursor, order: str) -> Iterator[tuple[int, int]]:
    """What the array at the cursor states, and then each inside it: values that become objects, and plain cells."""
    _, size = struct.unpack(f"{order}II", cursor.read(_TAG_BYTES))
    if not size:
        return
    (flags,) = struct.unpack(f"{order}8xI4x", cursor.read(2 * _TAG_BYTES))
    kind = flags & 0xFF
    if kind == _OPAQUE:  # It has three names in place of a shape and a name.
        _skip(cursor, order, 3)
        yield from _arrays(cursor, order)
        return
    shape = [abs(side) for (side,) in struct.iter_unpack(f"{order}i", _element(cursor, order)[:_MAX_SHAPE_BYTES])]
    _skip(cursor, order, 2 if kind == _OBJECT else 1)  # Its name, and that of its class.
    if kind in (_CELL, _STRUCT, _OBJECT, _FUNCTION):
        count = 1 if kind == _FUNCTION else math.prod(shape)
        fields = _field_count(cursor, order) if kind in (_STRUCT, _OBJECT) else 1
        yield max(count, 1) * max(fields, 1), 0
        for _ in range(count * fields):
            yield from _arrays(cursor, order)
    elif kind == _CHARACTERS:
        yield math.prod(shape[:-1]), math.prod(shape)
        _skip(cursor, order, 1)
    else:
        # A sparse array holds only what it stores: its rows, its columns and its numbers.
        numbers = 1 if kind == _SPARSE else math.prod(shape)
        is_vector = numbers == max(shape, default=0)  # Only those become a list's column.
        yield (numbers, 0) if is_vector else (1, numbers)
        _skip(cursor, order, (3 if kind == _SPARSE else 1) + bool(flags & _IS_COMPLEX))


def _field_count(cursor: Cursor, order: str) -> int:
    """Reads a struct's two elements on its fields: the length of each name, and all the names."""
    (name_bytes,) = struct.unpack(f"{order}I", _element(cursor, order))
    return len(_element(cursor, order)) // name_bytes


def _skip(cursor: Cursor, order: str, elements: int) -> None:
    for _ in range(elements):
        _element(cursor, order)


def _element(cursor: Cursor, order: str) -> bytes:
    """The data of the element at the cursor. Up to four bytes may lie in the tag itself."""
    tag = cursor.read(_TAG_BYTES)
    kind, size = struct.unpack(f"{order}II", tag)
    if small_size := kind >> 16:
        return tag[4 : 4 + small_size]
    data = cursor.read(size)
    cursor.skip(-size % _TAG_BYTES)
    return data
