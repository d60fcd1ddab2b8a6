"""What one cell of a column may hold, whether it comes from a list, a user's function or a PCollection."""

import math
from typing import Any

# A TFRecord's floats have 32 bits, in which larger whole numbers lose digits.
MAX_EXACT_FLOAT = 2**24


def plain_item(value: Any) -> float | str | None:
    """A single value as a 64-bit int, a finite float, a str, or None. Raises ValueError for anything else.

    NaN is a missing number, and so becomes None. True and False become 1 and 0.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, str):
        return value.encode().decode()  # It fails on what UTF-8 cannot store.
    raise ValueError("no column can hold it")
