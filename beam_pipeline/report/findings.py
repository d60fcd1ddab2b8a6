"""Reads what the page shows beyond the manifest: sample images, class counts and rejects.

A damaged file raises no error here. What cannot be read is left out, so that a damaged split still gets its page.
"""

import io
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

from beam_pipeline import storage
from beam_pipeline.audit import stored_images
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.limits import Limits
from beam_pipeline.dataset import columns, index
from beam_pipeline.dataset.manifest import Block, File, Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError, NotFound, ShortFile
from beam_pipeline.imaging.decode import decode
from beam_pipeline.imaging.values import lookup_table, to_pixels
from beam_pipeline.outcome import Verdict
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.binary import framing as binary
from beam_pipeline.outputs.binary.output import BINARY
from beam_pipeline.outputs.format import Encoding, OutputFormat
from beam_pipeline.readers._records import Records
from beam_pipeline.tfrecords import keys, tf_example

_MAX_SAMPLES = 24
_MAX_REJECTS = 100

_THUMBNAIL_SIZE = (224, 224)
_DAMAGE_ERRORS = (DataError, NotFound, ShortFile)
_Reader = Callable[[int], tuple[Image.Image, int]]


@dataclass(frozen=True)
class Sample:
    """One example that the page shows."""

    position: int
    name: str
    # The label and a thumbnail, read from one of the outputs as a model would get them. None if that fails.
    label: int | None = None
    jpeg: bytes | None = None


@dataclass(frozen=True)
class Findings:
    """What the page shows of a split beyond its manifest."""

    samples: tuple[Sample, ...]
    # The number of images with each label. Empty where the index cannot be read.
    histogram: Counter[int]
    rejects: tuple[index.Reject, ...]


@dataclass(frozen=True)
class SplitShown:
    """All that the page knows of one split."""

    manifest: Manifest
    verdict: Verdict
    findings: Findings


def gather(split: Split) -> Findings:
    """Reads the whole index, the rejects, and up to `_MAX_SAMPLES` examples evenly spaced from first to last."""
    count = split.manifest.count
    shown = min(count, _MAX_SAMPLES)
    positions = [number * (count - 1) // max(1, shown - 1) for number in range(shown)]
    histogram, names = _scan_index(split, set(positions))
    samples = samples_at(split, {at: names.get(at, "") for at in positions})
    with suppress(*_DAMAGE_ERRORS):
        return Findings(samples, histogram, tuple(islice(split.rejects(), _MAX_REJECTS)))
    return Findings(samples, histogram, ())


def samples_at(split: Split, names: Mapping[int, str]) -> tuple[Sample, ...]:
    """Reads the examples whose positions `names` has. Returns none if that needs the index, and it is damaged."""
    read = _reader(split) if names and registry.with_images(split.manifest) else None
    return tuple(ordered_map(lambda at: _sample(read, at, names[at]), names, width=4)) if read else ()


def sampled_format(manifest: Manifest) -> OutputFormat:
    """The output that the samples are read from: the binary, or else the first that the split has."""
    return BINARY if manifest.binary else registry.with_images(manifest)[0]


def _sample(read: _Reader, position: int, name: str) -> Sample:
    try:
        image, label = read(position)
    except _DAMAGE_ERRORS:
        return Sample(position, name)
    image, thumbnail = image.convert("RGB"), io.BytesIO()
    image.thumbnail(_THUMBNAIL_SIZE)
    image.save(thumbnail, "JPEG", quality=88, subsampling=0)
    return Sample(position, name, label, thumbnail.getvalue())


def _scan_index(split: Split, positions: set[int]) -> tuple[Counter[int], dict[int, str]]:
    """Counts the images of each label, and finds the names at `positions`."""
    histogram: Counter[int] = Counter()
    names: dict[int, str] = {}
    first = 0
    try:
        for rows in columns.index_batches(split, "name", "label"):
            histogram.update(rows["label"].to_numpy().tolist())
            names |= {at: rows["name"][at - first].as_py() for at in positions if first <= at < first + len(rows)}
            first += len(rows)
    except _DAMAGE_ERRORS:
        histogram.clear()
    return histogram, names


def _reader(split: Split) -> _Reader | None:
    """A function from a position to its image and label. None if there are only shards and the index is damaged."""
    if split.manifest.binary:
        return partial(_from_binary, split, split.url(split.manifest.binary))
    if not split.manifest.shards:
        return partial(_from_other_format, split, sampled_format(split.manifest))
    with suppress(*_DAMAGE_ERRORS):
        return partial(_from_shards, Records(split), split.manifest.tfrecord_label_offset)
    return None


def _from_binary(split: Split, url: str, position: int) -> tuple[Image.Image, int]:
    recipe, store = split.manifest.recipe, storage.store(url)
    data = store.read(url, binary.image_offset(position, recipe.image_bytes), recipe.image_bytes)
    tensor = np.frombuffer(data, lookup_table(recipe).dtype).reshape(recipe.shape)
    label = store.read(url, binary.label_offset(position, split.manifest.count, recipe.image_bytes), binary.LABEL_BYTES)
    return Image.fromarray(to_pixels(recipe, tensor)), binary.parse_integers(label)[0]


def _from_shards(records: Records, label_offset: int, position: int) -> tuple[Image.Image, int]:
    (payload,) = records.read(range(position, position + 1))
    data, label = tf_example.parse(payload, keys.ENCODED, keys.LABEL)
    return decode(data, Limits()).to_pillow(), label - label_offset


def _from_other_format(split: Split, format: OutputFormat, position: int) -> tuple[Image.Image, int]:
    file, block = next(
        (file, block)
        for file in split.manifest.of_kind(format.kind)
        for block in file.blocks
        if block.first <= position < block.first + block.count
    )
    try:
        if format.read_example is None:
            return _from_whole_block(split, format, file, block, position)
        data, label = format.read_example(split.url(file), block, position)
    except ValueError as error:
        raise DataError(f"{split.url(file)}: {error}.") from error
    return decode(data, Limits()).to_pillow(), label


def _from_whole_block(
    split: Split, format: OutputFormat, file: File, block: Block, position: int
) -> tuple[Image.Image, int]:
    """For a format that keeps its labels apart from its images. The label is the index's."""
    manifest = split.manifest
    if format.read_images is None:
        raise ValueError("its format gives no images")
    stretch = stored_images.Stretch(
        split.url(file), format.name, Encoding(manifest.compression, manifest.recipe), (block,)
    )
    data = list(stored_images.read(stretch))[position - block.first]
    rows = next(x for x in manifest.index.blocks if x.first <= position < x.first + x.count)
    label = index.parse_rows(split.read_block(manifest.index, rows))[position - rows.first].label
    return stored_images.picture_of(stretch, data, manifest.recipe.size), label
