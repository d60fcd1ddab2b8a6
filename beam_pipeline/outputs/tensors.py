"""What the formats share that store the recipe's tensors end to end in one file: the binary, `npy` and `npz`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.base.chunks import in_multiples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.imaging.values import out_of_range
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.format import Batch, BatchWriter, Encoding, Fault, Region, Schema, Write

IMAGES_PER_BLOCK = 16
LABEL_BYTES = 8
# NumPy's header is padded to this size, whatever the count, so that a skipped image moves no other.
NPY_HEADER_BYTES = 128
_NPY_SIGNATURE = b"\x93NUMPY\x01\x00"


@contextmanager
def write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    """An `OutputFormat.write_part`."""

    def write_tensors(batch: Batch) -> None:
        write(batch.tensors.reshape(-1).data)

    yield write_tensors


def read_tensors(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    """An `OutputFormat.read_images`."""
    reader = BlockReader(url, block)
    cursor = reader.cursor()
    yield from (cursor.read(encoding.recipe.image_bytes) for _ in range(block.count))
    reader.require_intact()


def check_pixels(manifest: Manifest, region: Region) -> Iterator[Fault]:
    """Reads a region's tensors back, unless the tasks that wrote them have."""
    return faults_in(manifest.recipe, region.url, () if region.are_tensors_checked else region.blocks)


def faults_in(recipe: Recipe, url: str, blocks: Sequence[Block]) -> Iterator[Fault]:
    """Reads blocks of tensors. Each must have its checksum, and only values that the recipe can give."""
    for block in blocks:
        reader, position, impossible_values = BlockReader(url, block), block.first, []
        for images in in_multiples(reader.chunks, recipe.image_bytes):
            impossible_values += [Fault(url, cause, position + at, 1) for at, cause in out_of_range(recipe, images)]
            position += len(images) // recipe.image_bytes
        if not reader.is_intact():
            yield Fault(url, "its pixels fail their checksum", block.first, block.count)
        else:
            yield from impossible_values


def check_labels(region: Region, start: int) -> Iterator[Fault]:
    """Compares the region's rows with the int64 labels that its file holds from the byte `start` on."""
    if region.rows:
        url, rows = region.url, region.rows
        data = storage.store(url).read(url, start + rows[0].position * LABEL_BYTES, len(rows) * LABEL_BYTES)
        for row, label in zip(rows, np.frombuffer(data, "<i8").tolist(), strict=True):
            if label != row.label:
                yield Fault(url, f"a label is {label}, and the index gives {row.label}", row.position, 1)


def tensors_header(recipe: Recipe, count: int) -> bytes:
    """The start of a `.npy` file of `count` tensors."""
    return npy_header(recipe.dtype, (count, *recipe.shape))


def labels_as_npy(labels: Sequence[int]) -> bytes:
    """A whole `.npy` file of int64 labels."""
    return npy_header("int64", (len(labels),)) + np.array(labels, "<i8").tobytes()


def as_npy(array: NDArray[Any]) -> bytes:
    """A whole `.npy` file. NumPy's own writer pads the header differently from version to version."""
    return npy_header(array.dtype.name, array.shape) + array.tobytes()


def npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """In version 1.0 of the format: a signature, the length of the rest, and a Python dict padded with spaces."""
    fields = {"descr": np.dtype(dtype).newbyteorder("<").str, "fortran_order": False, "shape": shape}
    # The length takes two bytes, and the line feed one.
    rest = f"{fields!r:<{NPY_HEADER_BYTES - len(_NPY_SIGNATURE) - 3}}\n".encode()
    return _NPY_SIGNATURE + len(rest).to_bytes(2, "little") + rest
