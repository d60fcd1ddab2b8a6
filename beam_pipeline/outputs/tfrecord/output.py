"""TFRecord shards as an output format: writing a task's records, and reading them back.

Beam's `WriteToTFRecord` orders records differently on every run, and shuffles the images to get a fixed shard count.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.chunks import cut
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import Row
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.format import BatchWriter, Encoding, Example, Fault, OutputFormat, Region, Schema, Write
from beam_pipeline.outputs.tfrecord import columns, gzip_member
from beam_pipeline.tfrecords import framing, keys, tf_example
from beam_pipeline.tfrecords.tf_example import Values

# About what a record's frame and its features other than the image take.
_RECORD_OVERHEAD_BYTES = 300


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    # With gzip, each part is a GZIP member, and concatenated members are a GZIP file.
    member = gzip_member.Writer(write) if settings.compression == "gzip" else None
    sink, label_offset = member.write if member else write, settings.added_to_labels
    yield lambda batch: write_records((_serialise(schema, example, label_offset) for example in batch.examples), sink)
    if member:
        member.close()


def _serialise(schema: Schema, example: Example, label_offset: int) -> bytes:
    known, label = schema.class_of(example.label), example.label + label_offset
    features: dict[str, bytes | str | int | Values] = {
        **columns.to_features(schema.columns, example.columns),
        keys.FILE_NAME: example.name.rpartition("/")[2],
        keys.FULL_PATH: example.name,
        keys.LABEL: label,
    }
    if image := example.image:
        features |= {
            keys.ENCODED: image.data,
            keys.FORMAT: image.format,
            keys.HEIGHT: image.height,
            keys.WIDTH: image.width,
            keys.CHANNELS: image.channels,
            keys.COLORSPACE: "RGB" if image.channels == 3 else "GRAY",
        }
    if known.id:
        features[keys.SYNSET] = known.id
    if known.name:
        features[keys.CLASS_TEXT] = known.name
    if schema.has_boxes:
        for corner, key in enumerate(keys.BOX_CORNERS):
            features[key] = Values("float", [box[corner] for box in example.boxes])
        features[keys.BOX_LABELS] = Values("int", [label] * len(example.boxes))
    return tf_example.serialise(features)


def _read_images(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    return (image for image, _ in _read_examples(encoding, url, block))


def _read_examples(encoding: Encoding, url: str, block: Block) -> Iterator[tuple[bytes, dict[str, Any]]]:
    reader = BlockReader(url, block)
    cursor = (
        Cursor(filter(None, gzip_member.unpack(reader.chunks))) if encoding.compression == "gzip" else reader.cursor()
    )
    while (payload := framing.read(cursor, block.size)) is not None:
        features = tf_example.parse_all(payload)
        yield features.get(keys.ENCODED, [b""])[0], columns.from_features(encoding.columns, features)
    reader.require_intact()


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    url, is_packed = region.url, manifest.compression == "gzip"
    for block in region.blocks:
        reader, intact_records = BlockReader(url, block), 0
        if rows := region.rows_of(block):
            chunks = gzip_member.unpack(reader.chunks) if is_packed else reader.chunks
            # The index counts offsets before compression, so in a GZIP shard only their steps can be checked.
            offset = rows[0].offset if is_packed else block.offset
            try:
                for record in cut(chunks, (row.length for row in rows)):
                    row = rows[intact_records]
                    _check_record(record, row, (region.path, offset), manifest.tfrecord_label_offset)
                    intact_records, offset = intact_records + 1, offset + row.length
            except ValueError as error:
                yield Fault(url, f"a record is damaged: {error}", block.first + min(intact_records, block.count - 1), 1)
                continue
        if not reader.is_intact():
            yield Fault(url, "its records fail the manifest's checksum", block.first, block.count)


def _check_record(record: Buffer, row: Row, place: tuple[str, int], label_offset: int) -> None:
    """Raises ValueError unless the record at `place`, a shard and an offset, is intact and matches the row."""
    label, name = tf_example.parse(framing.payload_of(record), keys.LABEL, keys.FULL_PATH)
    if (row.shard, row.offset) != place or name != row.name.encode():
        raise ValueError("it is not the one that the index puts there")
    if label != row.label + label_offset:
        raise ValueError(f"its label is {label}, and the index gives {row.label + label_offset}")


def write_records(payloads: Iterable[bytes], write: Write) -> list[int]:
    """Writes each payload as a TFRecord, and returns the records' lengths."""
    pieces: list[Buffer] = []
    lengths = [framing.write(payload, pieces.append) for payload in payloads]
    write(b"".join(pieces))  # One large write is copied and checksummed without the GIL.
    return lengths


TFRECORD = OutputFormat(
    name="tfrecord",
    kind="shard",
    path=Settings.name_of_shard,
    estimate_size=lambda settings, count, image_bytes: image_bytes + count * _RECORD_OVERHEAD_BYTES,
    write_part=_write_part,
    read_back=_read_back,
    read_images=_read_images,
    read_examples=_read_examples,
    python=lambda place: f"beam_pipeline.readers.ShardDataset({place.root!r}, {place.split!r})",
    needs_files=True,
    rounds_floats=True,
    is_sharded=True,
    options=("compression", "tfrecord_label_offset", "shard_name"),
    reserved_names=(
        keys.ENCODED,
        keys.FILE_NAME,
        keys.FULL_PATH,
        *keys.ABOUT_THE_IMAGE,
        *keys.ABOUT_THE_CLASS,
        *keys.BOX_CORNERS,
        keys.BOX_LABELS,
    ),
    depends_on_position=False,
    depends_on_all_classes=False,
    fills_index=True,
)
