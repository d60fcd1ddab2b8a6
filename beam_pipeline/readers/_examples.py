"""A split's examples as dicts, in pieces that workers read and check by themselves. `ReadExamples` runs this."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.dataset import index
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.dataset.splits import open_split
from beam_pipeline.errors import DataError, NotFound, ShortFile, UsageError
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Encoding, OutputFormat
from beam_pipeline.readers._shared import VERIFY_ADVICE


@dataclass(frozen=True)
class Piece:
    """One block of an output file, and the block of the index that has its names and labels."""

    format: str
    encoding: Encoding
    url: str
    block: Block
    index_url: str
    rows: Block


def pieces_of(folder: str, split: str | None) -> list[Piece]:
    """Raises DataError if there is no such split, and UsageError if none of its outputs holds files or columns."""
    found = open_split(folder, split)
    manifest = found.manifest
    format = _best_format(manifest)
    if format is None:
        raise UsageError(f"{manifest.split} in {found.folder} has no image files. Build it with --write tfrecord.")
    encoding, index_url = Encoding(manifest.compression, manifest.recipe, manifest.columns), found.url(manifest.index)
    rows = [block for block in manifest.index.blocks if block.count]
    firsts = [block.first for block in rows]
    return [
        Piece(format.name, encoding, found.url(file), block, index_url, rows[bisect_right(firsts, block.first) - 1])
        for file in manifest.of_kind(format.kind)
        for block in file.blocks
        if block.count
    ]


def read(piece: Piece) -> Iterator[dict[str, Any]]:
    """Yields a piece's examples. Raises DataError for damage, at the latest after the last."""
    url = piece.index_url
    try:
        data = storage.store(url).read(url, piece.rows.offset, piece.rows.size)
        if crc32c(data) != piece.rows.crc32c:
            raise ValueError("it fails the manifest's checksum")
        rows, url = index.parse_rows(data)[piece.block.first - piece.rows.first :][: piece.block.count], piece.url
        for (image, columns), row in zip(_stored(piece), rows, strict=True):
            own = {"name": row.name, **({"image": image} if image else {}), "label": row.label}
            # A kept column may be called `name`.
            yield own | {f"source_{key}" if key in own else key: _without_nan(x) for key, x in columns.items()}
    except (ValueError, KeyError, NotFound, ShortFile) as error:
        raise DataError(f"{url} is damaged or missing. {VERIFY_ADVICE}") from error


def _best_format(manifest: Manifest) -> OutputFormat | None:
    """Of the outputs with image files: one with columns, and of those one that keeps their floats exactly."""
    formats = [format for format in registry.in_manifest(manifest) if format.needs_files or format.needs_crops]
    return min(formats, key=lambda format: (not format.stores_columns, format.rounds_floats), default=None)


def _stored(piece: Piece) -> Iterator[tuple[bytes, dict[str, Any]]]:
    format, place = registry.named(piece.format), (piece.encoding, piece.url, piece.block)
    if format.read_examples:
        yield from format.read_examples(*place)
    elif format.read_images:
        yield from ((image, {}) for image in format.read_images(*place))


def _without_nan(value: Any) -> Any:
    """Formats without a null store NaN for a missing number."""
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and math.isnan(value) else value
