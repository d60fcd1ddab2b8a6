"""A NumPy archive as an output format: a stored zip of `arr_0.npy`, the tensors, and `arr_1.npy`, the labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import xor

from isal.isal_zlib import crc32

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.outputs import tensors, zips
from beam_pipeline.outputs.format import Batch, BatchWriter, Fault, OutputFormat, Region, Schema, Write, Written
from beam_pipeline.storage import urls

_IMAGES = zips.Member("arr_0.npy", 0, 0, has_descriptor=True)
_LABELS = zips.Member("arr_1.npy", 0, 0)


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_tensors(batch: Batch) -> list[int]:
        write(batch.tensors.reshape(-1).data)
        return [crc32(tensor.data) for tensor in batch.tensors]

    yield write_tensors


def _header(recipe: Recipe, count: int) -> bytes:
    return zips.local_header(_IMAGES) + tensors.tensors_header(recipe, count)


def _end_of_images(recipe: Recipe, count: int) -> int:
    return len(_header(recipe, count)) + count * recipe.image_bytes


def _trailer(written: Written) -> bytes:
    recipe, count = written.settings.recipe, len(written.labels)
    start, data = tensors.tensors_header(recipe, count), tensors.labels_as_npy(written.labels)
    checksum = _joined_crc32(crc32(start), written.notes, recipe.image_bytes)
    images = _IMAGES._replace(size=len(start) + count * recipe.image_bytes, crc32=checksum)
    offset = _end_of_images(recipe, count) + len(zips.descriptor(images))
    labels = _LABELS._replace(size=len(data), crc32=crc32(data), offset=offset)
    member = zips.local_header(labels) + data
    return zips.descriptor(images) + member + zips.directory([images, labels], offset + len(member))


def _joined_crc32(start: int, checksums: Iterable[int], size: int) -> int:
    """The CRC-32 of bytes whose own is `start`, followed by pieces of `size` bytes that have these checksums.

    What a piece does to the checksum before it is linear in that one's bits, so a table for each of its bytes gives it.
    """
    zeros = bytes(size)
    of_bit = [crc32(zeros, 1 << bit) ^ crc32(zeros) for bit in range(32)]
    first, second, third, fourth = (
        [reduce(xor, (of_bit[shift + bit] for bit in range(8) if value >> bit & 1), 0) for value in range(256)]
        for shift in (0, 8, 16, 24)
    )
    for checksum in checksums:
        start = (
            first[start & 255] ^ second[start >> 8 & 255] ^ third[start >> 16 & 255] ^ fourth[start >> 24] ^ checksum
        )
    return start


def _start_of_labels(recipe: Recipe, count: int) -> int:
    between = zips.descriptor(_IMAGES) + zips.local_header(_LABELS)
    return _end_of_images(recipe, count) + len(between) + tensors.NPY_HEADER_BYTES


def _size(settings: Settings, count: int, image_bytes: int) -> int:
    directory = zips.directory([_IMAGES, _LABELS], 0)
    return _start_of_labels(settings.recipe, count) + count * tensors.LABEL_BYTES + len(directory)


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    yield from tensors.check_pixels(manifest, region)
    yield from tensors.check_labels(region, _start_of_labels(manifest.recipe, manifest.count))


NPZ = OutputFormat(
    name="npz",
    kind="npz",
    path=lambda settings, shard, shards: f"npz/{settings.split}.npz",
    estimate_size=_size,
    write_part=_write_part,
    read_back=_read_back,
    read_images=tensors.read_tensors,
    python=lambda place: f"numpy.load({f'{place.folder}/{place.split}.npz'!r})" if urls.is_local(place.folder) else "",
    needs_tensors=True,
    depends_on_position=False,
    depends_on_all_classes=False,
    examples_per_block=tensors.IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: settings.recipe.image_bytes,
    is_plain_tensors=True,
    header=_header,
    trailer=_trailer,
)
