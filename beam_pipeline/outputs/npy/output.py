"""NumPy files as an output format. Tasks write the images and any arrays, and single labels are a side file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import LABELS, Column, Manifest
from beam_pipeline.outputs import tensors
from beam_pipeline.outputs.blocks import check_blocks
from beam_pipeline.outputs.format import ArrayFiles, Batch, BatchWriter, Example, OutputFormat, Place, Schema, Write
from beam_pipeline.storage import urls


def _labels_file(manifest: Manifest, labels: Sequence[int]) -> Mapping[str, bytes]:
    is_multi_hot = manifest.is_multi_label and manifest.class_count
    return {} if is_multi_hot else {f"npy/{manifest.split}.labels.npy": tensors.labels_as_npy(labels)}


def _array_format(key: str) -> OutputFormat:
    """The format of `npy/<split>.<key>.npy`, without what only writing needs."""
    return OutputFormat(
        name=f"npy.{key}",
        kind=f"npy.{key}",
        path=lambda settings, shard, shards: f"npy/{settings.split}.{key}.npy",
        estimate_size=NPY.estimate_size,
        write_part=NPY.write_part,
        read_back=check_blocks,
        python=lambda place: (
            f"numpy.load({f'{place.folder}/{place.split}.{key}.npy'!r}, mmap_mode='r')"
            if urls.is_local(place.folder)
            else ""
        ),
        depends_on_position=False,
        depends_on_all_classes=key == LABELS.name,
    )


def _format_of(column: Column, row_of: Callable[[Example], NDArray[Any]]) -> OutputFormat:
    @contextmanager
    def write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
        def write_rows(batch: Batch) -> None:
            write(b"".join(row_of(example).tobytes() for example in batch.examples))

        yield write_rows

    return replace(
        _array_format(column.name),
        estimate_size=lambda settings, count, image_bytes: tensors.NPY_HEADER_BYTES + count * column.array_bytes,
        write_part=write_part,
        header=lambda recipe, count: tensors.npy_header(column.dtype, (count, *column.shape)),
    )


def _value(key: str, example: Example) -> NDArray[Any]:
    return example.columns[key]


def _multi_hot(class_count: int, example: Example) -> NDArray[np.uint8]:
    row = np.zeros(class_count, np.uint8)
    row[example.columns[LABELS.name]] = 1
    return row


def _for_writing(images: OutputFormat, settings: Settings, schema: Schema) -> list[OutputFormat]:
    formats = [] if settings.store == "none" else [images]
    formats += (_format_of(column, partial(_value, column.name)) for column in schema.arrays)
    if settings.multi_label and schema.class_count:
        multi_hot = Column(LABELS.name, "int", dtype="uint8", shape=(schema.class_count,))
        formats.append(_format_of(multi_hot, partial(_multi_hot, schema.class_count)))
    return [replace(formats[0], side_files=_labels_file), *formats[1:]]


def _python_line(place: Place) -> str:
    """NumPy maps only a file on a disk."""
    start = f"{place.folder}/{place.split}"
    line = f"numpy.load({start + '.images.npy'!r}, mmap_mode='r'), numpy.load({start + '.labels.npy'!r})"
    return line if urls.is_local(start) else ""


NPY = OutputFormat(
    name="npy",
    kind="npy",
    path=lambda settings, shard, shards: f"npy/{settings.split}.images.npy",
    estimate_size=lambda settings, count, image_bytes: tensors.NPY_HEADER_BYTES + count * settings.recipe.image_bytes,
    write_part=tensors.write_part,
    read_back=tensors.check_pixels,
    read_images=tensors.read_tensors,
    python=_python_line,
    needs_tensors=True,
    depends_on_position=False,
    depends_on_all_classes=False,
    examples_per_block=tensors.IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: settings.recipe.image_bytes,
    is_plain_tensors=True,
    header=tensors.tensors_header,
    array_files=ArrayFiles(_for_writing, _array_format, has_multi_hot=True),
)
