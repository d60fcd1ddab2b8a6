"""Finding the files below a folder on a disk.

Symbolic links are followed, since people assemble datasets from them, but loops are not.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from beam_pipeline.storage import urls


def files_below(folder: str, wanted: str, root: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Yields the path and status of each file below `folder` whose path starts with `wanted`.

    Files come in the order in which a bucket would list them. `root` is the folder where the whole search began. A
    broken link is yielded with the status None, so that the caller can report it. So is each folder, with a slash at
    the end of its path.
    """
    with os.scandir(folder) as scan:
        # A bucket sorts whole paths, in which a folder's name is followed by a slash.
        entries = sorted(scan, key=lambda entry: entry.name + "/" if _is_folder(entry) else entry.name)
    for entry in entries:
        path = urls.join(folder, entry.name)  # With a slash on Windows too, as in a URL.
        if not (path.startswith(wanted) or wanted.startswith(path + "/")):
            continue
        with suppress(FileNotFoundError):
            if entry.is_symlink() and not os.path.exists(path):
                yield path, None
            elif entry.is_dir():
                if not _is_loop(path, root):
                    yield path + "/", None
                    yield from files_below(path, wanted, root)
            elif entry.is_file():
                yield path, entry.stat()


def files_matching(root: str, pattern: str) -> Iterator[tuple[str, os.stat_result | None]]:
    """Like `files_below`, for the files that a glob matches and those in the folders that it matches.

    A file may be yielded twice.
    """
    for path in paths_matching(root, pattern):
        if os.path.isdir(path):
            yield os.path.join(path, ""), None
            yield from files_below(path, path, root)
        elif os.path.isfile(path):
            yield path, os.stat(path)
        elif os.path.islink(path) and not os.path.exists(path):
            yield path, None


def paths_matching(root: str, pattern: str) -> list[str]:
    """The sorted paths below `root` that a recursive `glob.glob` finds, without following link loops."""
    return sorted(set(_matches(root, pattern.split("/"), root)))


def _matches(path: str, parts: Sequence[str], root: str) -> Iterator[str]:
    if not parts:
        yield path
        return
    if not os.path.isdir(path):
        return
    part, *rest = parts
    if part == "**":
        yield from _matches(path, rest, root)
    for name in glob.glob("*" if part == "**" else part, root_dir=path):
        child = os.path.join(path, name)
        if not _is_loop(child, root):
            yield from _matches(child, parts if part == "**" else rest, root)


def _is_loop(path: str, root: str) -> bool:
    """Whether `path` is a link to a folder above itself, or one of a ring of links among the root's folders."""
    if not (os.path.islink(path) and os.path.isdir(path)):
        return False
    target = _real(path)
    if any(_real(parent).is_relative_to(target) for parent in Path(path).parents):
        return True
    # A folder outside the root has no other way in, so a link to it is followed even if it leads back.
    return target.is_relative_to(_real(root)) and _can_reach(target, _real(os.path.dirname(path)))


def _can_reach(start: Path, goal: Path) -> bool:
    """Whether `goal` can be reached from `start` through folders and links, not counting links to a parent."""
    pending, seen = [start], {start}
    while pending:
        folder = pending.pop()
        if goal.is_relative_to(folder):
            return True
        with os.scandir(folder) as scan:
            children = {_real(entry.path) for entry in scan if _is_folder(entry)}
        pending += [child for child in children - seen if not folder.is_relative_to(child)]
        seen |= children
    return False


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    if entry.is_symlink():
        return os.path.isdir(entry.path)  # `entry.is_dir()` raises for a link that leads to itself.
    return entry.is_dir()
