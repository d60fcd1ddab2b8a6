"""How large the stored images will be, judged from the listing alone, and how many shards they fill."""

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.wording import byte_size
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import registry

# Without --shards: the size that a shard should have, and the bounds on their number.
_SHARD_BYTES = 32_000_000
_MIN_DEFAULT_SHARDS, _MAX_DEFAULT_SHARDS, _MAX_DEFAULT_TRAIN_SHARDS = 8, 128, 1024
# A stored split keeps its number of shards until it would get this many times as many.
_MAX_GROWTH = 4
# Their numbers have five digits.
_MAX_SHARDS = 99_999
# Over the square of the short side. The 700 sample images take 0.48 at a short side of 256 and quality 90.
_BYTES_PER_SHRUNK_PIXEL = 0.5
# An encoded crop takes about half of its pixels' three bytes.
_BYTES_PER_CROP_PIXEL = 1.5


def stored_sizes(settings: Settings, file_sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """About how many bytes the outputs store for each image, given the sizes of the source's files."""
    if settings.store != "original":
        return np.full_like(file_sizes, int(settings.recipe.size**2 * _BYTES_PER_CROP_PIXEL))
    if settings.shrink:
        return np.minimum(file_sizes, min(int(settings.shrink**2 * _BYTES_PER_SHRUNK_PIXEL), int(file_sizes.max())))
    return file_sizes


def shard_count(settings: Settings, image_bytes: int) -> int:
    """The number of shards for images of this size in all: --shards, or else the default. 0 with --shard-size."""
    if settings.shard_size:
        return 0
    limits = [format.max_default_shards for format in registry.written_by(settings) if format.max_default_shards]
    most = min([_MAX_DEFAULT_TRAIN_SHARDS if settings.split == "train" else _MAX_DEFAULT_SHARDS, *limits])
    default = min(most, max(_MIN_DEFAULT_SHARDS, round(image_bytes / _SHARD_BYTES)))
    return settings.shards or (settings.stored_shards if default <= _MAX_GROWTH * settings.stored_shards else default)


def edges_by_size(settings: Settings, sizes: NDArray[np.int64], shard_size: int) -> list[int]:
    """The positions at which shards start, and the last one's end. Each takes what fits, and one image at least."""
    formats = [format for format in registry.written_by(settings) if format.is_sharded]
    overhead = max(format.estimate_size(settings, 1, 0) for format in formats)
    room = shard_size - max(len(format.end_marker) for format in formats)
    bytes_before = np.concatenate([[0], np.cumsum(sizes + overhead)])
    edges = [0]
    while edges[-1] < len(sizes):
        fitting = int(np.searchsorted(bytes_before, bytes_before[edges[-1]] + room, side="right")) - 1
        edges.append(max(fitting, edges[-1] + 1))
        if len(edges) - 1 > _MAX_SHARDS:
            raise UsageError(
                f"--shard-size {byte_size(shard_size)} would cut {byte_size(bytes_before[-1])} into more than "
                f"{_MAX_SHARDS:,} shards. Choose a larger size, with its unit, such as 500MB."
            )
    return edges
