"""Reuses what the previous version has already converted.

Each version publishes the receipt of every task. A task borrows the parts of a receipt with the same outline, if its
images also have the same SHA-256. A borrowed part is a byte range of the previous version's file.
Only the files that a listing names are copied, or linked.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.base import serial
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.conversion import receipts, work_files
from beam_pipeline.conversion.parts import span_of
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.plan import Plan, Task, read_members
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.work_files import Conversion, PreviousVersion
from beam_pipeline.dataset import layout, listings, manifest
from beam_pipeline.dataset.manifest import File
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, NotFound, ShortFile, StorageError
from beam_pipeline.sources.fetch import fetch, turn_for
from beam_pipeline.storage import Span, urls

_COMPARED_BYTES = 8 << 20
# The check is a system call, which takes longer than hashing a small image.
_IMAGES_PER_STOP_CHECK = 16


def find_previous(space: Workspace, plan: Plan, libraries: dict[str, str]) -> PreviousVersion | None:
    """Returns what the plan may reuse, or None without a readable previous version. Damaged files are not reused."""
    folder, found = urls.join(space.root, space.previous), None
    with suppress(DataError):
        found = manifest.load(folder, space.split) if space.previous else None
    if found is None:
        return None
    places: dict[str, tuple[Span, int]] = {}
    if libraries.items() <= found.libraries.items():  # Other code might write other bytes.
        with suppress(DataError, NotFound, ShortFile, ValueError):
            places = dict(_locate_receipts(Split(folder, found)))
    return PreviousVersion(
        folder,
        receipts={task.number: places[task.outline] for task in plan.tasks if task.outline in places},
        paths={(file.size, file.crc32c): file.path for file in found.files},
    )


def borrow(
    conversion: Conversion, task: Task, between_images: Callable[[], None], outdated: Receipt | None
) -> Receipt | None:
    """Stores and returns a receipt that points into the previous version, or returns None if that has no such parts.

    It reads and hashes the task's images, and decodes none. `between_images` may raise to stop it. `outdated` is as for
    `receipts.store`.
    """
    published = _published_receipt(conversion, task)
    if published is None:
        return None
    members, hashes = read_members(task)[0], []
    with turn_for(members):
        for number, data in enumerate(fetch(members)):
            if number % _IMAGES_PER_STOP_CHECK == 0:
                between_images()
            hashes.append(receipts.hash_of(data))
    if receipts.content_key(hashes) != published.hashes.content_key:
        return None
    receipts.store_hashes(conversion, task, members, hashes, published.rejects)
    receipt = replace(published, task_key=task.key, run_id=conversion.run_id, borrowed_from=conversion.space.previous)
    if not (receipts.is_usable(conversion, task, receipt) and _link_loose_files(conversion, task, receipt)):
        return None
    return receipts.store(conversion, task, receipt, outdated)


def _link_loose_files(conversion: Conversion, task: Task, receipt: Receipt) -> bool:
    """Stages the files that the borrowed parts list. Returns False if the previous version has lost any."""
    with suppress(StorageError, ValueError):
        for format in (format for format in conversion.formats if format.loose_files):
            part = receipt.parts[format.name]
            span = span_of(conversion, task, format, part)
            blocks = (
                storage.read_checked(Span(span.url, span.offset + x.offset, x.size), x.crc32c) for x in part.blocks
            )
            paths = [entry.path for entry in listings.parse(b"".join(blocks), span.url)]
            listings.copy_files(span.url, work_files.listing_url(conversion, format), paths, durable=False)
        return True
    return False


def deduplicated_url(conversion: Conversion, file: File, url: str) -> str:
    """Returns the URL of the previous version's file with the same bytes as the new `file` at `url`, or else `url`.

    The disk then holds them once. It happens where a task was converted only for another format. A bucket has no hard
    links, and would gain nothing.
    """
    previous = conversion.previous
    path = previous.paths.get((file.size, file.crc32c)) if previous and urls.is_local(url) else None
    if previous is None or path is None or listings.is_listing(path):  # A listing must stay beside its files.
        return url
    other = urls.join(previous.folder, path)
    found = storage.stat(other)
    if other == url or found is None or found.size != file.size:
        return url
    ranges = ((start, min(_COMPARED_BYTES, file.size - start)) for start in range(0, file.size, _COMPARED_BYTES))
    return other if all(storage.DISK.read(url, *at) == storage.DISK.read(other, *at) for at in ranges) else url


def files_for_reuse(conversion: Conversion, placed: Sequence[PlacedTask]) -> dict[str, Iterator[bytes]]:
    """Returns the two files that a later version needs for reuse, by path, each in pieces of whole lines."""
    split = conversion.settings.split
    hashes = ordered_map(lambda item: receipts.load_hashes(conversion, item.task, item.receipt.hashes), placed)
    lines = map(serial.seal, _receipts_to_publish(conversion, placed))
    return {layout.source_hashes(split): hashes, layout.task_records(split): lines}


def _locate_receipts(split: Split) -> Iterator[tuple[str, tuple[Span, int]]]:
    """Yields each published receipt's outline, with the byte range and the CRC32C of its line."""
    for file in split.manifest.files:
        if file.path == layout.task_records(split.manifest.split):
            for block in file.blocks:
                offset = block.offset
                for line in split.read_block(file, block).splitlines(keepends=True):
                    yield json.loads(line)["outline"], (Span(split.url(file), offset, len(line)), crc32c(line))
                    offset += len(line)


def _published_receipt(conversion: Conversion, task: Task) -> Receipt | None:
    if conversion.previous and (place := conversion.previous.receipts.get(task.number)):
        with suppress(StorageError, ValueError):
            return serial.unseal(Receipt, storage.read_checked(*place))
    return None


def _receipts_to_publish(conversion: Conversion, placed: Sequence[PlacedTask]) -> Iterator[Receipt]:
    """Each task's receipt, with its parts' paths and offsets in the published files.

    Nothing of the run is left in them, so they are the same whether a part was borrowed, written in place or joined.
    """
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
                ends[path] = len(format.header(conversion.settings.recipe, count)) if format.header else 0
            parts[format.name] = replace(receipt.parts[format.name], path=path, offset=ends[path], attempt="")
            ends[path] += parts[format.name].size
        yield replace(receipt, parts=parts, task_key="", run_id="", borrowed_from="")
