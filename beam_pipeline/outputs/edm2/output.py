"""EDM2's zip as an output format: a PNG for each crop, and the labels in `dataset.json`.

Every PNG has the same size, so tasks write at their own offsets, as they do in the binary.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from isal.isal_zlib import crc32

from beam_pipeline import storage
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.outputs import zips
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.edm2 import png
from beam_pipeline.outputs.format import (
    Batch,
    BatchWriter,
    Encoding,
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


def _name(number: int) -> str:
    """By the example's place in the plan. Readers sort the names, so the gap of a skipped image does no harm."""
    return f"{number // 1000:05d}/img{number:08d}.png"


def _entry(number: int, label: int) -> str:
    """An example's line in `dataset.json`, without its comma. All are as long, so that a check can find any."""
    return f'["{_name(number)}", {label:10d}]'


_HEADER_BYTES = len(zips.local_header(zips.Member(_name(0), 0, 0)))
_JSON_START, _JSON_END, _NO_LABELS = '{"labels": [\n', "\n]}\n", '{"labels": null}\n'
_SEPARATOR = ",\n"
_LINE_BYTES = len(_entry(0, 0) + _SEPARATOR)


@cache
def _member_bytes(size: int) -> int:
    """Those of one example in the zip, for crops of this size."""
    return _HEADER_BYTES + len(png.encode(np.zeros((size, size), np.uint32)))


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_members(batch: Batch) -> list[int]:
        """Returns each example's number and CRC-32, in turn."""
        notes, pieces = [], []
        for example in batch.examples:
            assert example.crop is not None
            data = png.encode(example.crop)
            member = zips.Member(_name(example.number), len(data), crc32(data))
            pieces += [zips.local_header(member), data]
            notes += [example.number, member.crc32]
        write(b"".join(pieces))
        return notes

    yield write_members


def _trailer(written: Written) -> bytes:
    step, numbers = _member_bytes(written.settings.recipe.size), written.notes[::2]
    members = [
        zips.Member(_name(number), step - _HEADER_BYTES, checksum, position * step)
        for position, (number, checksum) in enumerate(zip(numbers, written.notes[1::2], strict=True))
    ]
    lines = _SEPARATOR.join(map(_entry, numbers, written.labels))
    data = (_JSON_START + lines + _JSON_END if written.settings.is_labelled else _NO_LABELS).encode()
    labels = _LABELS._replace(size=len(data), crc32=crc32(data), offset=len(members) * step)
    member = zips.local_header(labels) + data
    return member + zips.directory([*members, labels], labels.offset + len(member))


def _size(settings: Settings, count: int, image_bytes: int) -> int:
    end = len(zips.directory([_LABELS], 0))
    in_directory = len(zips.directory([_LABELS, zips.Member(_name(0), 0, 0)], 0)) - end
    labels = (
        len(_JSON_START + _JSON_END) + count * _LINE_BYTES - len(_SEPARATOR)
        if settings.is_labelled
        else len(_NO_LABELS)
    )
    return count * (_member_bytes(settings.recipe.size) + in_directory) + len(zips.local_header(_LABELS)) + labels + end


def _read_images(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    reader = BlockReader(url, block)
    cursor = reader.cursor()
    yield from (cursor.read(block.size // block.count)[_HEADER_BYTES:] for _ in range(block.count))
    reader.require_intact()


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    url, rows = region.url, region.rows
    for block in region.blocks:
        if not BlockReader(url, block).is_intact():
            yield Fault(url, "its images fail their checksum", block.first, block.count)
    if rows and manifest.is_labelled:
        start = (
            manifest.count * _member_bytes(manifest.recipe.size) + len(zips.local_header(_LABELS)) + len(_JSON_START)
        )
        data = storage.store(url).read(
            url, start + rows[0].position * _LINE_BYTES, len(rows) * _LINE_BYTES - len(_SEPARATOR)
        )
        for row, line in zip(
            rows,
            (data[at : at + _LINE_BYTES - len(_SEPARATOR)] for at in range(0, len(data), _LINE_BYTES)),
            strict=True,
        ):
            if not line.endswith(f", {row.label:10d}]".encode()):
                yield Fault(url, f"a label in dataset.json is not {row.label}, which the index gives", row.position, 1)


EDM2 = OutputFormat(
    name="edm2",
    kind="edm2",
    path=lambda settings, shard, shards: f"edm2/{settings.split}.zip",
    estimate_size=_size,
    write_part=_write_part,
    read_back=_read_back,
    read_images=_read_images,
    python=lambda place: (
        f"zipfile.ZipFile({f'{place.folder}/{place.split}.zip'!r})" if urls.is_local(place.folder) else ""
    ),
    needs_crops=True,
    default_recipe="adm",
    depends_on_all_classes=False,
    examples_per_block=_IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: _member_bytes(settings.recipe.size),
    trailer=_trailer,
)
