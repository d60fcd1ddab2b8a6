"""Lists in MATLAB's .mat files: vectors of labels or names, or a struct array with a field for each."""

import io
from typing import Any

import numpy as np

from beam_pipeline.base import split_names
from beam_pipeline.base.limits import Limits, PastLimit
from beam_pipeline.errors import DataError
from beam_pipeline.tables import matlab_sizes, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.json_rows import Rows

# Real lists are smaller, and SciPy is slow on large ones: it makes an array of each item of a cell or a struct.
_MAX_BYTES = 2_000_000


def is_matlab(file: ListFile) -> bool:
    return file.data.startswith(b"MATLAB")


def variables(file: ListFile, limits: Limits) -> dict[str, Any]:
    """The file's variables by name, without their dimensions of length 1. Raises `DataError` if it cannot be read."""
    from scipy.io import loadmat

    way_out = "Save it again with -v7, or as CSV."
    if len(file.data) > _MAX_BYTES:
        raise DataError(f"{file.name} is too large for a .mat list: more than {_MAX_BYTES:,} bytes. Save it as CSV.")
    try:
        matlab_sizes.check(file, limits)
        loaded = loadmat(io.BytesIO(file.data), squeeze_me=True)
    except PastLimit:
        raise
    except Exception as error:  # SciPy meets a damaged file with many kinds of error.
        raise DataError(f"{file.name} is damaged, or is no .mat file that SciPy reads ({error}). {way_out}") from error
    return {name: np.atleast_1d(value) for name, value in loaded.items() if not name.startswith("__")}


def parse(file: ListFile, limits: Limits) -> Rows:
    """A column for each vector, or for each field of a struct array.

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
        return ("image", "split"), [[cell, name] for name, cells in vectors.items() for cell in cells]
    # Shorter ones describe the classes, or the file.
    longest = max(map(len, vectors.values()))
    columns = {name: cells for name, cells in vectors.items() if len(cells) == longest}
    return tuple(columns), [list(row) for row in zip(*columns.values(), strict=True)]


def _is_vector(array: Any) -> bool:
    return array.ndim == 1 and len(array) > 0 and all(np.ndim(item) == 0 for item in array)


def _cell(value: Any) -> str:
    return text.cleaned(str(value).strip()) or '""'
