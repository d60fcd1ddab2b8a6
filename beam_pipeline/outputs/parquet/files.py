"""Writing examples as one Parquet file, a row group at a time, and listing them again."""

import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from beam_pipeline import storage
from beam_pipeline.base.ranges import RangeFile
from beam_pipeline.imaging.boxes import Box
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.example import Batch, Example, Schema
from beam_pipeline.outputs.format import MAX_NUMBERED_CLASSES, Write

# Readers load a row group whole. Hugging Face's own image datasets have this many rows in each.
_ROWS_PER_GROUP = 100
_MAX_GROUP_BYTES = 32 << 20
# Arrow looks at a page's size only after this many values.
_VALUES_PER_STEP = 8
_COLUMN_TYPES = {"int": pa.int64(), "float": pa.float64(), "text": pa.string()}


class Writer:
    """Turns batches of examples into a Parquet file, which goes to `write`. It is complete after `close`."""

    def __init__(self, schema: Schema, write: Write) -> None:
        self._schema, self._write, self._output = schema, write, _Pieces()
        self._held: list[Example] = []
        self._held_bytes = 0
        self._writer = pq.ParquetWriter(
            self._output,
            _arrow_schema(schema),
            # Images do not compress, and are never equal or searched for.
            compression="none",
            use_dictionary=False,
            write_statistics=["label"],
            write_batch_size=_VALUES_PER_STEP,
            write_page_checksum=True,
        )

    def add(self, batch: Batch) -> None:
        for example in batch.examples:
            self._held.append(example)
            self._held_bytes += len(example.file.data)
            if len(self._held) == _ROWS_PER_GROUP or self._held_bytes >= _MAX_GROUP_BYTES:
                self._write_row_group()

    def close(self) -> None:
        if self._held:
            self._write_row_group()
        self._writer.close()
        self._output.pass_on(self._write)

    def _write_row_group(self) -> None:
        self._writer.write_batch(_rows(self._held, self._schema, self._writer.schema))
        self._held, self._held_bytes = [], 0
        self._output.pass_on(self._write)


class _Pieces(io.RawIOBase):
    """Collects what Arrow writes. So a storage error is never raised inside Arrow, which would write on after it."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(data)
        return len(data)

    def pass_on(self, write: Write) -> None:
        pieces, self._pieces = self._pieces, []
        for piece in pieces:
            write(piece)


def list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    """The examples of the file that the reader's block is. Raises ValueError if it is not as `Writer` writes it."""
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
    return pa.schema(fields, {"huggingface": json.dumps({"info": {"features": features}})})


def _class_names(schema: Schema) -> list[str]:
    """`datasets` refuses a name that repeats, as ImageNet's "crane" does. Those get their id or their label too."""
    if not schema.classes:
        return list(map(str, range(schema.class_count)))
    names = [known.name or known.id for known in schema.classes]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({schema.classes[at].id or at})" for at, name in enumerate(names)]


def _rows(examples: Sequence[Example], schema: Schema, arrow_schema: pa.Schema) -> pa.RecordBatch:
    columns: dict[str, list[object]] = {
        "image": [{"bytes": example.file.data, "path": example.name} for example in examples],
        "label": [example.label for example in examples],
    }
    if schema.has_boxes:
        columns["boxes"] = [[box._asdict() for box in example.boxes] for example in examples]
    for column in schema.columns:
        columns[column.name] = [example.columns[column.name] for example in examples]
    return pa.RecordBatch.from_pydict(columns, arrow_schema)
