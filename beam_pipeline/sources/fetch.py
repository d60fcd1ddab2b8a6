"""Reading members by range, many at once, and checking them against what the listing saw."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, groupby, repeat

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import REQUESTS_IN_FLIGHT, batched, ordered_map, python_turn
from beam_pipeline.errors import BadImage, DataError, StaleListing
from beam_pipeline.sources import extents
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import NO_CHECKSUM, NO_CONTAINER, Damage, Member
from beam_pipeline.storage import urls

_MAX_GAP_BYTES = 4 << 10
_MAX_REQUEST_BYTES = 2 << 20
_MAX_BYTES_IN_FLIGHT = 128 << 20
_MAX_BYTES_PER_BATCH = 4 << 20
_MAX_RANGES_PER_BATCH = 64
_MAX_TINY_BYTES = 4 << 10


def fetch(members: Sequence[Member]) -> Iterator[bytes | BadImage]:
    """Each member's content, in order, in bounded memory. It only reads, so it is safe to interrupt or repeat.

    A member that its container finds broken gives a `BadImage` in place of its content, so that the rest still come.
    Raises `StaleListing` if a member's bytes are not those that were listed, and `StorageError` if reads disagree.
    """
    runs = _neighbours(members)
    if all(map(urls.is_local, {run[0].url for run in runs})):
        contents = _read_from_disk(runs)
    else:
        largest = max(member.size + member.length for member in members)
        contents = ordered_map(_read, runs, min(REQUESTS_IN_FLIGHT, _MAX_BYTES_IN_FLIGHT // (largest + 1)))
    for run, stored in zip(runs, contents, strict=True):
        for member in run:
            start = member.offset - run[0].offset
            own = stored if len(run) == 1 else stored[start : start + member.size]
            content = _checked(member, own)
            yield content if isinstance(content, bytes) else _read_again(member, own)


def turn_for(members: Sequence[Member]) -> AbstractContextManager[object]:
    """The lock to hold while fetching and checking these members: `python_turn` if they are tiny and on a disk."""
    are_tiny = sum(member.length for member in members) <= _MAX_TINY_BYTES * len(members)
    return python_turn() if are_tiny and all(map(urls.is_local, {x.url for x in members})) else nullcontext()


def fetch_one(member: Member) -> bytes:
    """The content of a member that the build cannot do without. Raises `DataError` if it is broken."""
    content = BadImage(member.problem) if member.problem else next(fetch([member]))
    if isinstance(content, BadImage):
        raise DataError(f"{member.place}: {content}.")
    return content


def _neighbours(members: Sequence[Member]) -> list[list[Member]]:
    """Groups members into runs that are close together in one file, so that each run takes one request."""
    runs: list[list[Member]] = []
    for member in members:
        if runs and 0 <= member.offset - (last := runs[-1][-1]).offset - last.size <= _MAX_GAP_BYTES:
            fits = member.offset + member.size - runs[-1][0].offset <= _MAX_REQUEST_BYTES
            if fits and member.url == last.url and not (last.rest or member.rest):
                runs[-1].append(member)
                continue
        runs.append([member])
    return runs


def _read_from_disk(runs: Sequence[Sequence[Member]]) -> Iterator[bytes]:
    """The stored bytes of each run. Several are read in one call, since each system call releases the GIL."""
    for (url, version, in_pieces), same in groupby(runs, lambda run: (run[0].url, run[0].version, bool(run[0].rest))):
        if in_pieces:
            yield from map(_read, same)
            continue
        ranges = list(map(_range, same))
        largest = max(size for _, size in ranges)
        ranges_per_batch = min(_MAX_RANGES_PER_BATCH, _MAX_BYTES_PER_BATCH // (largest + 1))
        for batch in batched(ranges, max(1, ranges_per_batch)):
            yield from storage.DISK.read_ranges(url, batch, version)


def _range(run: Sequence[Member]) -> tuple[int, int]:
    """The offset and size of the bytes that hold a run."""
    return run[0].offset, run[-1].offset + run[-1].size - run[0].offset


def _read(run: Sequence[Member]) -> bytes:
    first = run[0]
    if first.rest:
        return extents.read(first.extents, 0, extents.total(first.extents))
    return Extent(first.url, first.version, *_range(run)).read()


def _read_again(member: Member, stored: bytes) -> bytes | BadImage:
    """The content of a member whose first read, `stored`, failed its check. It may have been corrupted in transit."""
    reads = chain([stored], map(_read, repeat([member])))
    stored = storage.read_until_stable(
        lambda: next(reads), member.place, is_valid=lambda data: isinstance(_checked(member, data), bytes)
    )
    content = _checked(member, stored)
    if content is None:
        raise StaleListing(
            f"{member.place}: its bytes are not those that were listed. "
            "Run the same command again: it lists the input anew."
        )
    return content


def _checked(member: Member, stored: bytes) -> bytes | BadImage | None:
    """Turns a member's stored bytes into its content. None if they do not have the listing's checksum."""
    container = None if member.container == NO_CONTAINER else registry.CONTAINERS[member.container]
    try:
        if container and container.unpack:
            return b"".join(container.unpack(iter([stored]), member.length, member.checksum))
        if member.checksum != NO_CHECKSUM and crc32c(stored) != member.checksum:
            return None
        return container.to_image(stored) if container and container.to_image else stored
    except Damage as damage:
        return BadImage(str(damage))
