"""Resolving symbolic links, through which a folder on a disk can have several names."""

import os
from collections.abc import Iterable
from functools import cache

from beam_pipeline.storage import urls


def real(url: str) -> str:
    """The path without links, which need not exist. A bucket's URL stays as it is."""
    return os.path.realpath(url) if urls.is_local(url) else url


def paths_below(folder: str, files: Iterable[str]) -> set[str]:
    """The paths, relative to `folder`, of those `files` that are inside it once links are resolved."""
    start, real_folder = urls.join(real(folder), ""), cache(real)

    def real_file(url: str) -> str:
        parent, _, name = url.rpartition("/")
        return real(url) if os.path.islink(url) else urls.join(real_folder(parent or "/"), name)

    return {path.removeprefix(start) for path in map(real_file, files) if path.startswith(start)}
