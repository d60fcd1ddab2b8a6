"""Writing examples as one Parquet file, a row group at a time, and listing them again."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline import storage
from beam_pipeline.base.ranges import RangeFile
from beam_pipeline.dataset import layout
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

    def __init__(self, schema: Schema, write: Write) -> None:
        self._output = _Output(write)
        # The row group so far: what Arrow has a copy of, and the few examples since.
        self._chunks: list[pa.RecordBatch] = []
        self._examples: list[Example] = []
        self._rows = self._bytes = 0
        with self._output.open():
            self._writer = pq.ParquetWriter(
                self._output,
                _arrow_schema(schema),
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
            self._rows, self._bytes = self._rows + 1, self._bytes + len(example.file.data)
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
            arrays = [pa.array([row[field.name] for row in rows], field.type, memory_pool=_MEMORY) for field in fields]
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
    columns = ["image" if reader.with_images else "image.path", "label"]
    try:
        parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
        for group in range(parquet.num_row_groups):
            for row in parquet.read_row_group(group, columns, use_threads=False).to_pylist():
                yield StoredExample(row["image"]["path"], row["label"], row["image"].get("bytes", b""))
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, KeyError, TypeError) as error:
        raise ValueError(f"it is not a table of images and labels ({error})") from error


def _arrow_schema(schema: Schema) -> pa.Schema:
    fields = {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()}
    if schema.has_boxes:
        fields["boxes"] = pa.list_(pa.struct(dict.fromkeys(Box._fields, pa.float32())))
    for column in schema.columns:
        fields[column.name] = pa.list_(_COLUMN_TYPES[column.type]) if column.is_list else _COLUMN_TYPES[column.type]
    # `datasets` takes the features of the other columns from their types.
    features: dict[str, object] = {"image": {"_type": "Image"}}
    if schema.classes or schema.class_count <= MAX_NUMBERED_CLASSES:
        features["label"] = {"_type": "ClassLabel", "names": _class_names(schema)}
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
    image, boxes = {"bytes": example.file.data, "path": example.name}, [box._asdict() for box in example.boxes]
    return {"image": image, "label": example.label, "boxes": boxes, **example.columns}
