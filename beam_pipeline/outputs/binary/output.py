"""The ordered binary as an output format: writing a task's images, and reading them back."""

from collections.abc import Iterator
from contextlib import contextmanager

from beam_pipeline import storage
from beam_pipeline.base.chunks import in_multiples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.imaging.values import out_of_range
from beam_pipeline.outputs.binary import framing
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.format import Batch, BatchWriter, Encoding, Fault, OutputFormat, Region, Schema, Write

_IMAGES_PER_BLOCK = 16


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_tensors(batch: Batch) -> None:
        write(batch.tensors.reshape(-1).data)

    yield write_tensors


def _read_tensors(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    reader = BlockReader(url, block)
    cursor = reader.cursor()
    yield from (cursor.read(encoding.recipe.image_bytes) for _ in range(block.count))
    reader.require_intact()


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    recipe, url = manifest.recipe, region.url
    for block in region.blocks:
        reader, position, impossible_values = BlockReader(url, block), block.first, []
        for images in in_multiples(reader.chunks, recipe.image_bytes):
            impossible_values += [Fault(url, cause, position + at, 1) for at, cause in out_of_range(recipe, images)]
            position += len(images) // recipe.image_bytes
        if not reader.is_intact():
            yield Fault(url, "its pixels fail their checksum", block.first, block.count)
        else:
            yield from impossible_values
    if region.rows:
        yield from _check_labels(manifest, region)


def _check_labels(manifest: Manifest, region: Region) -> Iterator[Fault]:
    url, rows = region.url, region.rows
    offset = framing.label_offset(rows[0].position, manifest.count, manifest.recipe.image_bytes)
    labels = framing.parse_integers(storage.store(url).read(url, offset, len(rows) * framing.LABEL_BYTES))
    for row, label in zip(rows, labels, strict=True):
        if label != row.label:
            yield Fault(url, f"a label is {label}, and the index gives {row.label}", row.position, 1)


BINARY = OutputFormat(
    name="binary",
    kind="binary",
    path=lambda settings, shard, shards: layout.binary(settings.split),
    estimate_size=lambda settings, count, image_bytes: framing.file_size(count, settings.recipe.image_bytes),
    write_part=_write_part,
    read_back=_read_back,
    read_images=_read_tensors,
    python=lambda place: f"beam_pipeline.readers.open_binary({place.root!r}, {place.split!r})",
    needs_tensors=True,
    depends_on_position=False,
    depends_on_all_classes=False,
    examples_per_block=_IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: settings.recipe.image_bytes,
    header=framing.header,
    trailer=framing.labels,
)
