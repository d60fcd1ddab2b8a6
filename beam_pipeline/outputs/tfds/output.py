"""A TFDS dataset of TFRecord shards as an output format."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from beam_pipeline.config.settings import Settings
from beam_pipeline.outputs import blocks, tf_features
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.example import Batch, Schema
from beam_pipeline.outputs.format import BatchWriter, OutputFormat, Write
from beam_pipeline.outputs.tfds import dataset
from beam_pipeline.tfrecords import framing

_DATASET = dataset.Dataset("tfds", "tfrecord")
# A record's frame, its keys, the label and the name.
_RECORD_OVERHEAD_BYTES = 120


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_records(batch: Batch) -> None:
        tf_features.write_records((dataset.serialise(schema, example) for example in batch.examples), write)

    yield write_records


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    cursor = reader.cursor()
    try:
        while (payload := framing.read(cursor, reader.block.size)) is not None:
            yield dataset.parse(payload)
    except ValueError as error:
        raise ValueError(f"a record is damaged: {error}") from error


TFDS = OutputFormat(
    name="tfds",
    kind=_DATASET.kind,
    path=_DATASET.shard_path,
    estimate_size=lambda settings, count, image_bytes: image_bytes + count * _RECORD_OVERHEAD_BYTES,
    write_part=_write_part,
    read_back=partial(blocks.read_back, _list_examples),
    read_example=partial(blocks.read_example, _list_examples),
    read_images=partial(blocks.read_images, _list_examples),
    python=partial(dataset.python_line, "tfds.load"),
    needs_files=True,
    is_sharded=True,
    reserved_names=dataset.KEYS,
    depends_on_position=False,
    depends_on_all_classes=False,
    has_one_schema=True,
    check_settings=_DATASET.check_split,
    dataset_files=_DATASET.files(),
)
