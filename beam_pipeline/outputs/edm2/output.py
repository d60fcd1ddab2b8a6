"""EDM2's zip as an output format: a PNG for each crop, or a latent from --compute, and the labels in `dataset.json`.

Every member has the same size. So tasks write PNGs at their own offsets, as they do in the binary.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from isal.isal_zlib import crc32

from beam_pipeline import storage
from beam_pipeline.base.wording import listed
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.errors import DataError
from beam_pipeline.outputs import tensors, zips
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.edm2 import png
from beam_pipeline.outputs.format import (
    ArrayFiles,
    Batch,
    BatchWriter,
    Encoding,
    Example,
    Fault,
    OutputFormat,
    Region,
    Schema,
    Write,
    Written,
)
from beam_pipeline.storage import urls

_LABELS = zips.Member("dataset.json", 0, 0)
_IMAGES_PER_BLOCK = 64


_JSON_START, _JSON_END, _NO_LABELS = '{"labels": [\n', "\n]}\n", '{"labels": null}\n'
_SEPARATOR = ",\n"


@dataclass(frozen=True)
class _Members:
    """What the zip holds of each example."""

    # The name of one, with a field for its number.
    template: str
    content: Callable[[Example], bytes]
    content_bytes: Callable[[Settings], int]

    def name(self, number: int) -> str:
        """By the example's place in the plan. Readers sort the names, so the gap of a skipped image does no harm."""
        return f"{number // 1000:05d}/{self.template.format(number)}"

    def entry(self, number: int, label: int) -> str:
        """An example's line in `dataset.json`, without its comma. All are as long, so that a check can find any."""
        return f'["{self.name(number)}", {label:10d}]'

    @property
    def header_bytes(self) -> int:
        return len(zips.local_header(zips.Member(self.name(0), 0, 0)))

    def size(self, settings: Settings) -> int:
        """The bytes of one example in the zip."""
        return self.header_bytes + self.content_bytes(settings)


def _png(example: Example) -> bytes:
    assert example.crop is not None
    return png.encode(example.crop)


@cache
def _png_bytes(size: int) -> int:
    return len(png.encode(np.zeros((size, size), np.uint32)))


_PNGS = _Members("img{:08d}.png", _png, lambda settings: _png_bytes(settings.recipe.size))


@contextmanager
def _write_part(members: _Members, settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_members(batch: Batch) -> list[int]:
        """Returns each example's number and CRC-32, in turn."""
        notes, pieces = [], []
        for example in batch.examples:
            data = members.content(example)
            member = zips.Member(members.name(example.number), len(data), crc32(data))
            pieces += [zips.local_header(member), data]
            notes += [example.number, member.crc32]
        write(b"".join(pieces))
        return notes

    yield write_members


def _trailer(members: _Members, written: Written) -> bytes:
    step, size, numbers = members.size(written.settings), members.content_bytes(written.settings), written.notes[::2]
    examples = [
        zips.Member(members.name(number), size, checksum, position * step)
        for position, (number, checksum) in enumerate(zip(numbers, written.notes[1::2], strict=True))
    ]
    lines = _SEPARATOR.join(map(members.entry, numbers, written.labels))
    data = (_JSON_START + lines + _JSON_END if written.settings.is_labelled else _NO_LABELS).encode()
    labels = _LABELS._replace(size=len(data), crc32=crc32(data), offset=len(examples) * step)
    member = zips.local_header(labels) + data
    return member + zips.directory([*examples, labels], labels.offset + len(member))


def _size(members: _Members, settings: Settings, count: int, image_bytes: int) -> int:
    end = len(zips.directory([_LABELS], 0))
    in_directory = len(zips.directory([_LABELS, zips.Member(members.name(0), 0, 0)], 0)) - end
    labels = (
        len(_JSON_START + _JSON_END) + count * len(members.entry(0, 0) + _SEPARATOR) - len(_SEPARATOR)
        if settings.is_labelled
        else len(_NO_LABELS)
    )
    return count * (members.size(settings) + in_directory) + len(zips.local_header(_LABELS)) + labels + end


def _read_images(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    reader = BlockReader(url, block)
    cursor = reader.cursor()
    yield from (cursor.read(block.size // block.count)[_PNGS.header_bytes :] for _ in range(block.count))
    reader.require_intact()


def _read_back(members: _Members, manifest: Manifest, region: Region) -> Iterator[Fault]:
    url, rows, entry_bytes = region.url, region.rows, len(members.entry(0, 0))
    for block in region.blocks:
        if not BlockReader(url, block).is_intact():
            yield Fault(url, "its images fail their checksum", block.first, block.count)
    if rows and manifest.is_labelled:
        member_bytes, line_bytes = block.size // block.count, entry_bytes + len(_SEPARATOR)
        start = manifest.count * member_bytes + len(zips.local_header(_LABELS)) + len(_JSON_START)
        data = storage.store(url).read(
            url, start + rows[0].position * line_bytes, len(rows) * line_bytes - len(_SEPARATOR)
        )
        for row, at in zip(rows, range(0, len(data), line_bytes), strict=True):
            if not data[at : at + entry_bytes].endswith(f", {row.label:10d}]".encode()):
                yield Fault(url, f"a label in dataset.json is not {row.label}, which the index gives", row.position, 1)


def _format(kind: str, members: _Members) -> OutputFormat:
    return OutputFormat(
        name=kind,
        kind=kind,
        path=lambda settings, shard, shards: f"edm2/{settings.split}.zip",
        estimate_size=partial(_size, members),
        write_part=partial(_write_part, members),
        read_back=partial(_read_back, members),
        python=lambda place: (
            f"zipfile.ZipFile({f'{place.folder}/{place.split}.zip'!r})" if urls.is_local(place.folder) else ""
        ),
        depends_on_all_classes=False,
        examples_per_block=_IMAGES_PER_BLOCK,
        trailer=partial(_trailer, members),
    )


def _latents_format(key: str, npy_bytes: int = 0) -> OutputFormat:
    members = _Members(
        "img-mean-std-{:08d}.npy", lambda example: tensors.as_npy(example.columns[key]), lambda settings: npy_bytes
    )
    return _format(f"edm2.{key}", members)


def _for_writing(with_images: OutputFormat, settings: Settings, schema: Schema) -> list[OutputFormat]:
    """A latent takes the place of its image. Readers take every member of the zip for an example."""
    if not schema.arrays:
        return [with_images]
    latent, *others = schema.arrays
    if others or len(latent.shape) != 3:
        raise DataError(
            f"--write edm2 holds one latent per image, of channels × height × width, and --compute gives "
            f"{listed([f'{array.name} of the shape {array.shape}' for array in schema.arrays])}. Use --write npy."
        )
    return [_latents_format(latent.name, len(tensors.npy_header(latent.dtype, latent.shape)) + latent.array_bytes)]


EDM2 = replace(
    _format("edm2", _PNGS),
    read_images=_read_images,
    needs_crops=True,
    bytes_per_example=_PNGS.size,
    default_recipe="adm",
    array_files=ArrayFiles(_for_writing, _latents_format),
)
