"""The ordered binary as an output format: writing a task's images, and reading them back."""

from collections.abc import Iterator

from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.outputs import tensors
from beam_pipeline.outputs.binary import framing
from beam_pipeline.outputs.format import Fault, OutputFormat, Region


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    yield from tensors.check_pixels(manifest, region)
    yield from tensors.check_labels(region, framing.label_offset(0, manifest.count, manifest.recipe.image_bytes))


BINARY = OutputFormat(
    name="binary",
    kind="binary",
    path=lambda settings, shard, shards: layout.binary(settings.split),
    estimate_size=lambda settings, count, image_bytes: framing.file_size(count, settings.recipe.image_bytes),
    write_part=tensors.write_part,
    read_back=_read_back,
    read_images=tensors.read_tensors,
    python=lambda place: f"beam_pipeline.readers.open_binary({place.root!r}, {place.split!r})",
    needs_tensors=True,
    depends_on_position=False,
    depends_on_all_classes=False,
    examples_per_block=tensors.IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: settings.recipe.image_bytes,
    is_plain_tensors=True,
    header=lambda recipe, count: framing.header(count),
    trailer=lambda written: framing.labels(written.labels),
)
