"""A column of texts, such as the names of millions of members, without a Python object for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline.base.concurrency import batched

# Positions in a column, or labels, of 32 or 64 bits; and one flag for each of its rows.
Numbers: TypeAlias = NDArray[np.signedinteger]
Mask: TypeAlias = NDArray[np.bool_]

# So many rows are worked on at a time, where all at once would copy a whole column.
BATCH_ROWS = 16_384


class Texts(Sequence[str]):
    """Strings in an Arrow array. It reads like a list, and its methods work on all rows at once."""

    def __init__(self, array: pa.Array | pa.ChunkedArray) -> None:
        self.array = array

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        """These texts as a column. Only one batch of them is held as Python objects at a time."""
        return texts if isinstance(texts, Texts) else cls.of_batches(batched(texts, BATCH_ROWS))

    @classmethod
    def of_batches(cls, batches: Iterable[Sequence[str]]) -> "Texts":
        return cls(pa.chunked_array([pa.array(batch, pa.string()) for batch in batches], pa.string()))

    def __len__(self) -> int:
        return len(self.array)

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> "Texts": ...
    def __getitem__(self, at: int | slice) -> "str | Texts":
        return Texts(self.array[at]) if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(batch.to_pylist() for batch in self.batches())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Texts | list) and len(self) == len(other) and all(map(str.__eq__, self, other))

    def batches(self) -> Iterator[pa.Array]:
        """The rows in order, as arrays of at most `BATCH_ROWS`. There is at least one."""
        for chunk in getattr(self.array, "chunks", [self.array]) or [pa.array([], self.array.type)]:
            yield from (chunk.slice(start, BATCH_ROWS) for start in range(0, len(chunk) or 1, BATCH_ROWS))

    def at(self, numbers: Numbers) -> Iterator[str]:
        """The texts in these rows, in that order."""
        return chain.from_iterable(self.array.take(batch).to_pylist() for batch in in_batches(numbers))

    def distinct(self) -> set[str]:
        return set(pc.unique(self.array).to_pylist())

    def count_distinct(self) -> int:
        """Like `len(distinct())`, in less memory. Two texts with one 64-bit hash would count as one."""
        hashes = self.hashes()
        hashes.sort()
        return len(hashes) - int((hashes[1:] == hashes[:-1]).sum())

    def matching(self, pattern: str) -> Mask:
        """Whether each text has a match of a regular expression, in the syntax of RE2."""
        return to_mask(pc.match_substring_regex(self.array, pattern))

    def mapped(self, function: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
        """What a function of arrays gives for each text, with each distinct result stored once."""
        return pa.chunked_array([function(batch).dictionary_encode() for batch in self.batches()]).combine_chunks()

    def hashes(self, key: Callable[[str], str] = str) -> NDArray[np.int64]:
        """Python's hash of each text's key. It differs between processes, and different keys may share one."""
        return np.fromiter(map(hash, map(key, self)), np.int64, len(self))


def in_batches(numbers: Numbers) -> Iterator[Numbers]:
    return (numbers[start : start + BATCH_ROWS] for start in range(0, len(numbers), BATCH_ROWS))


def to_mask(flags: pa.Array | pa.ChunkedArray) -> Mask:
    """Arrow's flags as NumPy's. A null counts as false."""
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def is_repeated(values: np.ndarray) -> Mask:
    """Whether each value occurs more than once."""
    in_order = np.sort(values)
    repeated = np.unique(in_order[1:][in_order[1:] == in_order[:-1]])
    del in_order
    if not len(repeated):
        return np.zeros(len(values), bool)
    return repeated.take(np.searchsorted(repeated, values), mode="clip") == values
