"""Lists a large plain tar in parallel, one byte range per job.

A tar has no directory: each header says only where the next one is. So a job in the middle searches for a header, and
follows the chain from there. What it found may be a member's data, so `scans.stitch` accepts a range only if its chain
begins where the one before ended.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from beam_pipeline.base.limits import Limits
from beam_pipeline.sources import archives, extents
from beam_pipeline.sources.archives import Archive
from beam_pipeline.sources.containers import registry, tar
from beam_pipeline.sources.lister import Lister
from beam_pipeline.sources.members import Damage, Entry, ImageRun

_MAX_RANGES = 1024
# How many entries are read to recognise a tar of tars. A few folders or a README may come first.
_PROBED_ENTRIES = 5


@dataclass(frozen=True)
class Chain:
    """The headers that one range followed, as offsets in the tar."""

    begin: int
    end: int
    # Whether it reached the marker that closes the tar, so that later ranges hold only padding.
    closed: bool


def split(archive: Archive, head: bytes, min_bytes: int, limits: Limits) -> list[tuple[int, int | None]]:
    """The start and stop of each range, with None for the last stop. Empty if the archive is better listed whole."""
    size = extents.total(archive.extents)
    blocks_per_range = -(-size // (_MAX_RANGES * tar.BLOCK))
    step = max(min_bytes, blocks_per_range * tar.BLOCK)
    if size <= step or not tar.is_header(head) or _holds_archives(archive, limits):
        return []
    return [(start, start + step if start + step < size else None) for start in range(0, size, step)]


def list_range(lister: Lister, archive: Archive, start: int, stop: int | None, *, guess: bool) -> Chain | None:
    """Adds to `lister` the members from `start` on, up to the first whose header is at or past `stop`.

    With `guess`, no header is known to be at `start`, and one is searched for. Returns None if there is none.
    """
    opened = lister.with_callbacks(archive, archives.open_in_place(archive, lister.context.limits, start, stop))
    cursor, closed = opened.cursor, False

    def entries() -> Iterator[Entry | ImageRun]:
        nonlocal closed
        for entry in tar.walk_in_runs(opened, stop):
            if isinstance(entry, ImageRun):
                lister.last_member = entry.names[-1]
                yield entry
                continue
            if entry.name:
                lister.last_member = entry.name
                yield entry
            if stop is not None and entry.offset > stop:  # Its header, just before, is at or past the stop.
                return
        closed = True

    with lister.reporting_damage(archive):
        if guess:
            if not tar.find_chain(cursor, stop or extents.total(archive.extents)):
                return None
            cursor.restart_checksums()
        begin = cursor.position
        lister.add_entries(archive, tar.CONTAINER, entries())
    lister.add_checksums(archive, cursor.checksums())
    return Chain(begin, cursor.position, closed)


def _holds_archives(archive: Archive, limits: Limits) -> bool:
    """Whether a tar starts as a tar of tars does. Nearly every header that a search finds there is an inner tar's."""
    headers_only = replace(archives.open_in_place(archive, limits), wants_checksum=lambda name: False)
    try:
        return any(registry.is_archive(entry.name) for entry in islice(tar.walk(headers_only), _PROBED_ENTRIES))
    except Damage:
        return False  # The listing itself reports it.
