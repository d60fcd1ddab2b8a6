"""A stored split's index and hashes as Arrow columns, for work on millions of images without a Python object for each.

This loads Arrow, which `splits.py` and `index.py` do without.
"""

from binascii import unhexlify
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from beam_pipeline.dataset import index
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError

SHA256_BYTES = 32
# The start of a SHA-256, which is enough to tell files apart.
SHORT_HASH = np.dtype((np.void, 16))

# The index's columns, in its order. `offset` and `length` are null in a split without shards.
_TYPES = {
    "position": pa.int64(),
    "name": pa.large_string(),
    "label": pa.int64(),
    "shard": pa.large_string(),
    "offset": pa.int64(),
    "length": pa.int64(),
}
_BATCH_BYTES = 4 << 20


def read_columns(split: Split, *columns: str) -> pa.Table:
    """These columns for all of a split's examples, in order.

    A column is a field of `index.Row`, or `sha256`: the 32 bytes of the hash of the image as the source held it, which
    is null if the split keeps no hashes. Raises DataError or StorageError if a file is damaged or cannot be read.
    """
    of_index = [column for column in columns if column != "sha256"]
    table = pa.concat_tables(index_batches(split, *of_index)) if of_index else None
    return pa.table({column: table[column] if table and column in of_index else _hashes(split) for column in columns})


def index_batches(split: Split, *columns: str) -> Iterator[pa.Table]:
    """Yields these fields of `index.Row` in order, for a few megabytes of the index at a time. Checks each block."""
    file, pending = split.manifest.index, bytearray()
    for block in file.blocks:
        if block.count:
            pending += split.read_block(file, block)
        if len(pending) >= _BATCH_BYTES:
            yield _parse(pending, columns)
            pending = bytearray()
    if pending:
        yield _parse(pending, columns)


def short_hashes(split: Split) -> NDArray[np.void]:
    """The `SHORT_HASH` of each example's image as the source held it. The split must keep hashes."""
    hashes, done = np.empty(split.manifest.count, SHORT_HASH), 0
    for block in _hash_blocks(split):
        some = np.frombuffer(block, SHORT_HASH)[:: SHA256_BYTES // SHORT_HASH.itemsize]
        hashes[done : done + len(some)] = some
        done += len(some)
    if done != len(hashes):
        raise DataError(f"{split.manifest.split} in {split.folder} lacks some of its hashes. Run the build again.")
    return hashes


def _parse(rows: bytearray, columns: tuple[str, ...]) -> pa.Table:
    table = csv.read_csv(
        pa.BufferReader(rows),
        csv.ReadOptions(column_names=list(_TYPES), use_threads=False, block_size=len(rows) + 1),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types=_TYPES, include_columns=columns, null_values=[""]),
    )
    if "name" in columns and b"\\" in rows:  # Few splits have a name with an escape.
        names = table["name"].combine_chunks()
        is_escaped = pc.match_substring(names, "\\")
        plain = pa.array(map(index.unescape, names.filter(is_escaped).to_pylist()), names.type)
        table = table.set_column(columns.index("name"), "name", pc.replace_with_mask(names, is_escaped, plain))
    return table


def _hashes(split: Split) -> pa.ChunkedArray:
    type = pa.binary(SHA256_BYTES)
    if split.manifest.source_hashes is None:
        return pa.chunked_array([pa.nulls(split.manifest.count, type)])
    buffers = map(pa.py_buffer, _hash_blocks(split))
    return pa.chunked_array([pa.Array.from_buffers(type, len(x) // SHA256_BYTES, [None, x]) for x in buffers], type)


def _hash_blocks(split: Split) -> Iterator[bytes]:
    """The SHA-256s in each block of their file, end to end. The file has each as a line of hex."""
    file = split.manifest.source_hashes
    assert file
    return (unhexlify(split.read_block(file, block).replace(b"\n", b"")) for block in file.blocks)
