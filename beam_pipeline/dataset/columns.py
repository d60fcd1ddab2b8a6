"""A stored split's index and hashes as Arrow columns, for work on millions of images without a Python object for each.

This loads Arrow, which `splits.py` and `index.py` do without.
"""

from binascii import unhexlify
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from beam_pipeline.dataset import index
from beam_pipeline.dataset.splits import Split

SHA256_BYTES = 32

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
    type, file = pa.binary(SHA256_BYTES), split.manifest.source_hashes
    if file is None:
        return pa.chunked_array([pa.nulls(split.manifest.count, type)])
    # Each block ends with a line.
    blocks = (unhexlify(split.read_block(file, block).replace(b"\n", b"")) for block in file.blocks)
    chunks = [pa.Array.from_buffers(type, len(data) // SHA256_BYTES, [None, pa.py_buffer(data)]) for data in blocks]
    return pa.chunked_array(chunks, type)
