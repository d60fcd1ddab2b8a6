"""Writing examples as one Parquet file, a row group at a time, and listing them again."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline import storage
from beam_pipeline.base.ranges import RangeFile
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import LABELS, Column
from beam_pipeline.imaging.boxes import Box
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.format import MAX_NUMBERED_CLASSES, Batch, Example, Schema, Write

# Readers load a row group whole. Hugging Face's own image datasets have this many rows in each.
_ROWS_PER_GROUP = 100
_MAX_GROUP_BYTES = 32 << 20
# A page ends only where a chunk does.
_ROWS_PER_CHUNK = 10
# Arrow's own allocator keeps what each thread has freed.
_MEMORY = pa.system_memory_pool()
_COLUMN_TYPES = {"int": pa.int64(), "float": pa.float64(), "text": pa.string()}


class Writer:
    """Turns batches of examples into a Parquet file, which goes to `write`. It is complete after `close`."""

    def __init__(self, settings: Settings, schema: Schema, write: Write) -> None:
        self._output, self._array_bytes = _Output(write), sum(array.array_bytes for array in schema.arrays)
        # The row group so far: what Arrow has a copy of, and the few examples since.
        self._chunks: list[pa.RecordBatch] = []
        self._examples: list[Example] = []
        self._rows = self._bytes = 0
        with self._output.open():
            self._writer = pq.ParquetWriter(
                self._output,
                _arrow_schema(settings, schema),
                # Images do not compress, and are never equal or searched for.
                compression="none",
                use_dictionary=False,
                write_statistics=["label"],
                write_page_checksum=True,
                memory_pool=_MEMORY,
            )

    def add(self, batch: Batch) -> None:
        for example in batch.examples:
            self._examples.append(example)
            self._rows += 1
            self._bytes += self._array_bytes + (len(example.image.data) if example.image else 0)
            if self._rows == _ROWS_PER_GROUP or self._bytes >= _MAX_GROUP_BYTES:
                self._end_row_group()
            elif len(self._examples) == _ROWS_PER_CHUNK:
                self._end_chunk()

    def close(self) -> None:
        if self._rows:
            self._end_row_group()
        with self._output.open():
            self._writer.close()

    def _end_chunk(self) -> None:
        if self._examples:
            rows = [_row(example) for example in self._examples]
            fields = self._writer.schema
            arrays = [_as_arrow([row[field.name] for row in rows], field.type) for field in fields]
            self._chunks.append(pa.RecordBatch.from_arrays(arrays, schema=fields))
            self._examples = []

    def _end_row_group(self) -> None:
        self._end_chunk()
        with self._output.open():
            self._writer.write_table(pa.Table.from_batches(self._chunks))
        self._chunks, self._rows, self._bytes = [], 0, 0


class _Output(io.RawIOBase):
    """The file that Arrow writes to. It passes bytes on only inside `open`, which also raises any write error.

    Arrow itself would go on writing after an error, and adds a footer when an abandoned writer is garbage-collected.
    """

    def __init__(self, write: Write) -> None:
        self._write, self._is_open = write, False
        self._error: Exception | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        self._is_open = True
        try:
            yield
        finally:
            self._is_open = False
        if self._error:
            raise self._error

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self._is_open and self._error is None:
            try:
                self._write(data)
            except Exception as error:
                self._error = error
        return len(data)


def list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    """The examples in the reader's block, which is a whole file. Raises ValueError unless `Writer` wrote it."""
    file = RangeFile(partial(storage.store(reader.url).read, reader.url), reader.block.size)
    try:
        parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        image = "name" if "image" not in parquet.schema_arrow.names else "image" if reader.with_images else "image.path"
        wanted = [image, "label", *(column.name for column in reader.columns)]
        for group in range(parquet.num_row_groups):
            for row in parquet.read_row_group(group, wanted, use_threads=False).to_pylist():
                stored = row.get("image") or {"path": row["name"]}
                columns = {
                    x.name: np.array(row[x.name], x.dtype) if x.is_array else row[x.name] for x in reader.columns
                }
                yield StoredExample(stored["path"], row["label"], stored.get("bytes", b""), columns)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a table of images and labels ({error})") from error


def _as_arrow(values: list[Any], kind: pa.DataType) -> pa.Array:
    """One column of a chunk. The arrays of --compute become lists of a fixed size, nested once for each axis."""
    if not isinstance(values[0], np.ndarray):
        return pa.array(values, kind, memory_pool=_MEMORY)
    nested = pa.array(np.stack(values).reshape(-1), memory_pool=_MEMORY)
    for size in reversed(values[0].shape):
        nested = pa.FixedSizeListArray.from_arrays(nested, size)
    return nested


def _type_of(column: Column) -> pa.DataType:
    if column.is_array:
        return reduce(pa.list_, reversed(column.shape), pa.from_numpy_dtype(np.dtype(column.dtype)))
    return pa.list_(_COLUMN_TYPES[column.type]) if column.is_list else _COLUMN_TYPES[column.type]


def _arrow_schema(settings: Settings, schema: Schema) -> pa.Schema:
    # `datasets` takes the features of the other columns from their types.
    features: dict[str, object] = {}
    if settings.store == "none":
        fields = {"name": pa.string()}
    else:
        fields, features["image"] = (
            {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()})},
            {"_type": "Image"},
        )
    fields["label"] = pa.int64()
    if schema.has_boxes:
        fields["boxes"] = pa.list_(pa.struct(dict.fromkeys(Box._fields, pa.float32())))
    fields |= {column.name: _type_of(column) for column in schema.columns}
    if schema.classes or schema.class_count <= MAX_NUMBERED_CLASSES:
        features["label"] = {"_type": "ClassLabel", "names": _class_names(schema)}
        if settings.multi_label:
            features[LABELS.name] = {"_type": "Sequence", "feature": features["label"]}
    return pa.schema(fields, {"huggingface": json.dumps({"info": {"features": features}}), layout.DATASET_NAME: ""})


def _class_names(schema: Schema) -> list[str]:
    """`datasets` refuses a name that repeats, as ImageNet's "crane" does. Those get their id or their label too.

    The label is added again while the result is another class's name, as among `crane`, `crane` and `crane (1)`.
    """
    if not schema.classes:
        return list(map(str, range(schema.class_count)))
    names = [known.name or known.id for known in schema.classes]
    uses = Counter(names)
    taken = {name for name in names if uses[name] == 1}
    for label, name in enumerate(names):
        if uses[name] > 1:
            name += f" ({schema.classes[label].id or label})"
            while name in taken:
                name += f" ({label})"
            names[label] = name
            taken.add(name)
    return names


def _row(example: Example) -> dict[str, object]:
    image = {"bytes": example.image.data, "path": example.name} if example.image else None
    boxes = [box._asdict() for box in example.boxes]
    return {"image": image, "name": example.name, "label": example.label, "boxes": boxes, **example.columns}
