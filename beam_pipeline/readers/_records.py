"""Random access to the records of a split's shards, plain or GZIP. The index locates each, so one request reads it."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from beam_pipeline import storage
from beam_pipeline.dataset.manifest import Block
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError
from beam_pipeline.outputs.tfrecord import gzip_member
from beam_pipeline.readers._shared import VERIFY_ADVICE, check_has_shards
from beam_pipeline.tfrecords import framing as tfrecord
from beam_pipeline.tfrecords import keys, tf_example

if TYPE_CHECKING:
    import pyarrow as pa


class Names:
    """Millions of names in two flat buffers.

    With a list of strings, a forked worker would copy every page, just by updating reference counts.
    """

    def __init__(self) -> None:
        self._text, self._bounds = bytearray(), array("q", [0])

    def append(self, name: str) -> None:
        self._text += name.encode()
        self._bounds.append(len(self._text))

    def extend(self, names: "pa.ChunkedArray") -> None:
        """Appends a column of `large_string`."""
        for chunk in names.chunks:
            _, offsets, text = chunk.buffers()
            bounds = np.frombuffer(offsets, np.int64)[chunk.offset :][: len(chunk) + 1]
            self._bounds.frombytes((bounds[1:] - bounds[0] + len(self._text)).tobytes())
            self._text += memoryview(text)[bounds[0] : bounds[-1]]

    def buffers(self) -> tuple[bytearray, "array[int]"]:
        """All that it holds, for a digest."""
        return self._text, self._bounds

    def __getitem__(self, position: int) -> str:
        return self._text[self._bounds[position] : self._bounds[position + 1]].decode()


class DamagedRecord(DataError):
    """A record fails its checksum, or is not the one that the index lists."""


class Records:
    """A split's names and labels in memory, and its records on demand.

    It holds no open file or connection, so it can be forked and pickled.
    """

    def __init__(self, split: Split) -> None:
        from beam_pipeline.dataset import columns  # Here, since it loads Arrow, which a spawned worker does not need.

        check_has_shards(split)
        self._gzip = split.manifest.compression == "gzip"
        # Each block with its shard's URL. In a GZIP shard, a block is one gzip member.
        shards = split.manifest.shards
        self._blocks = [(split.url(shard), block) for shard in shards for block in shard.blocks if block.count]
        self.names, self.labels = Names(), array("q")
        self._bounds = array("q", [0])  # Where each record starts, as if all lay uncompressed in one file.
        for rows in columns.index_batches(split, "name", "label", "length"):
            self.names.extend(rows["name"])
            self.labels.frombytes(rows["label"].to_numpy().tobytes())
            self._bounds.frombytes((self._bounds[-1] + rows["length"].to_numpy().cumsum()).tobytes())

    def runs(self, positions: range, max_records: int) -> Iterator[range]:
        """Cuts `positions` into ranges that `read` accepts: each lies in one block, and has at most `max_records`."""
        start = positions.start
        while start < positions.stop:
            _, block = self._block_of(start)
            stop = min(start + max_records, positions.stop, block.first + block.count)
            yield range(start, stop)
            start = stop

    def read(self, run: range) -> list[bytes]:
        """The serialised examples at these positions, which must lie in one block. Raises DamagedRecord."""
        url, block = self._block_of(run.start)
        # Over a network, the bytes may have been garbled on the way.
        for _ in range(0 if storage.urls.is_local(url) else storage.READ_TRIES - 1):
            with suppress(DamagedRecord):
                return self._read_once(url, block, run)
        return self._read_once(url, block, run)

    def _block_of(self, position: int) -> tuple[str, Block]:
        return self._blocks[bisect_right(self._blocks, position, key=lambda item: item[1].first) - 1]

    def _read_once(self, url: str, block: Block, run: range) -> list[bytes]:
        def read(offset: int, size: int) -> bytes:
            return storage.store(url).read(url, block.offset + offset, size)

        bounds, start = self._bounds, self._bounds[run.start]
        offset, size = start - bounds[block.first], bounds[run.stop] - start
        data = gzip_member.read_range(read, offset, size) if self._gzip else read(offset, size)
        return [self._payload(url, at, data[bounds[at] - start : bounds[at + 1] - start]) for at in run]

    def _payload(self, url: str, position: int, record: bytes) -> bytes:
        name = self.names[position]
        try:
            payload = bytes(tfrecord.payload_of(record))
            if tf_example.parse(payload, keys.FULL_PATH) != (name.encode(),):
                raise ValueError("it is not the one that the index puts there")
        except ValueError as error:
            raise DamagedRecord(f"{url}, example {position} ({name}): {error}. {VERIFY_ADVICE}") from error
        return payload
