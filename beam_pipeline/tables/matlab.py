"""Lists in MATLAB's .mat files: vectors of labels or names, or a struct array with a field for each."""

import io
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import CELL_BYTES, VALUE_BYTES, Limits, PastLimit, check_rows
from beam_pipeline.base.wording import counted
from beam_pipeline.errors import DataError
from beam_pipeline.sources import compression, unpack
from beam_pipeline.tables import counts, text
from beam_pipeline.tables.files import ListFile, Rows

# Real lists are smaller, and SciPy is slow on large ones: it makes an array of each item of a cell or a struct.
_MAX_BYTES = 2_000_000

# From MathWorks' "MAT-File Format", level 5.
_HEADER_BYTES, _BYTE_ORDER = 128, slice(126, 128)
_TAG_BYTES = 8
_MAX_SHAPE_BYTES = 32 * 4  # SciPy refuses more dimensions.
# The types of element that are a variable.
_MATRIX, _COMPRESSED = 14, 15
# The classes of array. All others hold numbers.
_CELL, _STRUCT, _OBJECT, _CHARACTERS, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_IS_COMPLEX = 0x800


def is_matlab(file: ListFile) -> bool:
    return file.data.startswith(b"MATLAB")


def variables(file: ListFile, limits: Limits) -> dict[str, Any]:
    """The file's variables by name, without their dimensions of length 1. Raises `DataError` if it cannot be read."""
    from scipy.io import loadmat

    if len(file.data) > _MAX_BYTES:
        raise DataError(f"{file.name} is too large for a .mat list: more than {_MAX_BYTES:,} bytes. Save it as CSV.")
    try:
        _check_sizes(file, limits)
        loaded = loadmat(io.BytesIO(file.data), squeeze_me=True)
    except PastLimit:
        raise
    except Exception as error:  # SciPy meets a damaged file with many kinds of error.
        advice = "Save it again with -v7, or as CSV."
        raise DataError(f"{file.name} is damaged, or is no .mat file that SciPy reads ({error}). {advice}") from error
    return {name: np.atleast_1d(value) for name, value in loaded.items() if not name.startswith("__")}


def parse(file: ListFile, limits: Limits) -> Rows:
    """Returns a column for each vector, or for each field of a struct array. Raises `DataError` if there is none.

    Vectors of numbers that are named like splits, as in Flowers-102's `setid.mat`, become one column of numbers and one
    that names their vector.
    """
    vectors: dict[str, list[str]] = {}
    for name, array in variables(file, limits).items():
        fields = {field: array[field] for field in array.dtype.names} if array.dtype.names else {name: array}
        vectors |= {key: list(map(_cell, items)) for key, items in fields.items() if _is_vector(items)}
    if not vectors:
        raise DataError(f"{file.name} holds no vector of labels or names. Save the labels as one, or as CSV.")
    if len(vectors) > 1 and all(map(split_names.is_split, vectors)):
        return Rows([[cell, name] for name, cells in vectors.items() for cell in cells], ("image", "split"))
    # Shorter ones describe the classes, or the file.
    longest = max(map(len, vectors.values()))
    columns = {name: cells for name, cells in vectors.items() if len(cells) == longest}
    return Rows(zip(*columns.values(), strict=True), tuple(columns))


def texts(array: Any) -> list[str]:
    """The cells of one of the `variables`, if it is a vector of text. Otherwise nothing."""
    return list(map(_cell, array)) if _is_vector(array) and all(isinstance(item, str) for item in array) else []


def _is_vector(array: Any) -> bool:
    return array.ndim == 1 and len(array) > 0 and all(np.ndim(item) == 0 for item in array)


def _cell(value: Any) -> str:
    return text.cleaned(str(value).strip()) or '""'


def _check_sizes(file: ListFile, limits: Limits) -> None:
    """Raises `PastLimit` if the file holds too much, and errors of other kinds if it is damaged.

    SciPy has no limit to set: it unpacks a variable whole, and allocates whatever an array's header states, even if no
    data follows. So the headers are read here first, in the order in which SciPy will.
    """
    order = "<" if file.data[_BYTE_ORDER] == b"IM" else ">"
    values = cells = unpacked = 0

    def bounded(chunks: Iterator[bytes]) -> Iterator[bytes]:
        nonlocal unpacked
        for chunk in chunks:
            unpacked += len(chunk)
            unpack.check_size(unpacked, file.allowance(limits))
            yield chunk

    for variable in _variable_bytes(file.data, order):
        for more_values, more_cells in _arrays(Cursor(bounded(variable)), order):
            values, cells = values + more_values, cells + more_cells
            what = f"at least {counted(max(values, cells), 'value')}"
            counts.check_size(values * VALUE_BYTES + cells * CELL_BYTES, what, file, limits)
            check_rows(file.name, values, limits, "values")


def _variable_bytes(data: bytes, order: str) -> Iterator[Iterator[bytes]]:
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
    """Yields the stated size of the array at the cursor and of each inside it: Python objects, and plain cells."""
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
