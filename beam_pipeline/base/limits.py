"""Bounds on input. Each is above what real datasets need, and each has a flag of the same name.

One rule keeps a small file from taking much memory or time: it may unpack to `GRACE_BYTES`, plus --max-unpack-ratio
times its packed size. Empty rows take memory too, so each member, row and cell counts with a fixed size.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from beam_pipeline.errors import DataError

# This much may be unpacked whatever the ratio, since a small archive can be mostly padding.
GRACE_BYTES = 64_000_000
# The size counted for a member or a record: that of its header in a tar.
MEMBER_BYTES = 512
# The size counted for a list's row, or for whatever else becomes an object of its own.
VALUE_BYTES = 64
# The size counted for a table's cell, or a number in an array.
CELL_BYTES = 8


@dataclass(frozen=True)
class Limits:
    """The text beside each limit says what it bounds, and is its flag's help."""

    max_pixels: Annotated[int, "pixels in an image"] = 150_000_000
    max_aspect: Annotated[int, "an image's long side over its short side"] = 200
    max_member_bytes: Annotated[int, "size of an image file"] = 256_000_000
    max_label_bytes: Annotated[int, "size of a label file"] = 1_000_000_000
    max_line_bytes: Annotated[int, "length of a line in a label file, and of a member's name"] = 65_536
    max_nesting: Annotated[int, "archives and compression inside one another"] = 4
    max_unpacked_bytes: Annotated[int, "what a compressed archive may unpack to"] = 4_000_000_000_000
    max_unpack_ratio: Annotated[int, "unpacked over packed size, past the first 64 MB"] = 500
    max_rows: Annotated[int, "rows in one list, Parquet file or TFRecord file"] = 30_000_000


class PastLimit(DataError):
    """A file is past one of the `Limits`. A command without their flags adds its own advice to `cause`."""

    cause = ""


def past_limit(cause: str, flag: str) -> PastLimit:
    """The error for `cause`, a sentence without its full stop, with the advice to raise `flag`."""
    error = PastLimit(f"{cause}. If that is right, raise {flag}.")
    error.cause = cause
    return error


def check_rows(name: str, rows: int, limits: Limits, noun: str = "rows") -> None:
    """Refuses the file `name` if it has more than --max-rows. `noun` says what was counted."""
    if rows > limits.max_rows:
        raise past_limit(f"{name} has more than {limits.max_rows:,} {noun}", "--max-rows")


@dataclass(frozen=True)
class Allowance:
    """What the file `name` may unpack to."""

    name: str
    limits: Limits
    # Returns its packed size, or how much of that has been read. It is called only past `grace_bytes`.
    packed_bytes: Callable[[], float]
    # Files that come out of one input share its `GRACE_BYTES`. Otherwise many small ones could add up to any size.
    grace_bytes: float = GRACE_BYTES

    def allows(self, size: int) -> bool:
        """Whether the file may unpack to `size` bytes."""
        excess = size - self.grace_bytes
        return excess <= 0 or excess <= self.limits.max_unpack_ratio * self.packed_bytes()

    def check(self, size: int, part: str = "") -> None:
        """Raises `PastLimit` unless it `allows` the size. `part` says what exceeded it, such as "row group 3"."""
        if not self.allows(size):
            cause = f"{self.name} unpacks to more than {self.limits.max_unpack_ratio:,} times its size"
            raise past_limit(f"{cause}, with {part}" if part else cause, "--max-unpack-ratio")


class RunningSize:
    """Adds up what a file unpacks to, and passes each sum to `check`, which is an `Allowance.check`."""

    def __init__(self, check: Callable[[int, str], None]) -> None:
        self._check, self._size = check, 0

    def add(self, size: int, part: str = "") -> None:
        """Counts `size` more bytes, for a `part` of the file such as "record 3"."""
        self._size += size
        self._check(self._size, part)
