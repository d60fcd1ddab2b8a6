"""The two side files by which a later version knows this one: its images' hashes, and the records of its tasks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from beam_pipeline.base import serial
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.conversion import source_hashes
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.reuse import TaskRecord
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import layout


def contents(conversion: Conversion, placed: Sequence[PlacedTask]) -> dict[str, Iterator[bytes]]:
    """Each file's content by its path, in pieces of whole lines."""
    split = conversion.settings.split

    def hashes_of(item: PlacedTask) -> bytes:
        return source_hashes.load(conversion, item.task, item.receipt.hashes)

    return {
        layout.source_hashes(split): ordered_map(hashes_of, placed),
        layout.task_records(split): map(serial.seal, _records(conversion, placed)),
    }


def _records(conversion: Conversion, placed: Sequence[PlacedTask]) -> Iterator[TaskRecord]:
    """The same whether a part was borrowed, written in place or joined."""
    counts: Counter[int] = Counter()
    for item in placed:
        counts[item.task.shard] += item.receipt.count
    ends: dict[str, int] = {}
    for item in placed:
        receipt, parts = item.receipt, {}
        for format in conversion.formats:
            path = format.path(conversion.settings, item.task.shard, conversion.plan.shards)
            if path not in ends:
                count = counts[item.task.shard] if format.is_sharded else counts.total()
                ends[path] = len(format.header(count)) if format.header else 0
            parts[format.name] = replace(receipt.parts[format.name], path=path, offset=ends[path])
            ends[path] += parts[format.name].size
        yield TaskRecord(
            item.task.outline, receipt.hashes.content_key, receipt.count, receipt.rejects, parts, receipt.tally
        )
