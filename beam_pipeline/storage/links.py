"""Symbolic links on a disk. They are followed, as people assemble datasets from them, but never round a loop."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path


def is_loop(path: str) -> bool:
    """Whether `path` is a link to a folder that it lies in, by any of the links that lead to it."""
    if not os.path.islink(path):
        return False
    target = os.path.realpath(path)
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in Path(path).parents)


def leads_nowhere(path: str) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def glob_below(folder: str, pattern: str) -> list[str]:
    """The sorted paths below `folder` that match, as a recursive `glob.glob` finds them, less those in loops."""
    return sorted(set(_matches(folder, pattern.split("/"))))


def _matches(path: str, parts: Sequence[str]) -> Iterator[str]:
    if not parts:
        yield path
        return
    if not os.path.isdir(path):
        return
    part, *rest = parts
    if part == "**":
        yield from _matches(path, rest)
    for name in glob.glob("*" if part == "**" else part, root_dir=path):
        child = os.path.join(path, name)
        if not is_loop(child):
            yield from _matches(child, parts if part == "**" else rest)
