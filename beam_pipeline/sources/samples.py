"""A cheap sample of an input's content, which tells apart files that have the same size and modification time."""

import hashlib
import os
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from beam_pipeline import storage
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.storage import Stat, urls

RUNS, RUN_BYTES = 256, 4 << 10

_MIN_RUNS = 4
_DOWNLOAD_HEAD_BYTES = 8 << 10


def runs_for(source_count: int) -> int:
    """How many runs each archive is sampled by, so that a thousand archives do not cost a thousand times one."""
    return max(_MIN_RUNS, RUNS // source_count)


def sample(files: Sequence[Stat], runs: int) -> str:
    """A hash of short runs, evenly spread over the files as if they lay end to end.

    It is empty for objects in a bucket, whose generation or ETag changes with their content.
    Manifests store it, so the same files must give the same hash in every release.
    """
    if not files or not (urls.is_local(files[0].url) or urls.is_web(files[0].url)):
        return ""
    pieces = map(_head, files) if urls.is_web(files[0].url) else _runs(files, runs)
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]


def _runs(files: Sequence[Stat], runs: int) -> list[bytes]:
    """Reads up to `runs` short runs of files on a disk, evenly spread."""
    starts = list(accumulate((file.size for file in files), initial=0))
    total, found = starts[-1], []
    positions = {total * run // runs for run in range(runs)} if total else set()
    for position in sorted(positions):
        number = bisect_right(starts, position) - 1
        file, offset = files[number], position - starts[number]
        if os.access(file.url, os.R_OK):  # The build may not need this file. If it does, it says so.
            found.append(storage.DISK.read(file.url, offset, min(RUN_BYTES, file.size - offset), file.version))
    return found


def _head(file: Stat) -> bytes:
    """The first bytes of a download, which are its whole sample: not every web server takes ranges."""
    from beam_pipeline.storage import web

    return Cursor(web.download(file, _DOWNLOAD_HEAD_BYTES)).read(_DOWNLOAD_HEAD_BYTES)
