"""Finds what a folder, a bucket prefix or a glob holds: its files, and its folders without any."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from beam_pipeline import storage
from beam_pipeline.dataset import layout
from beam_pipeline.errors import UsageError
from beam_pipeline.sources import members, names
from beam_pipeline.sources.containers import registry
from beam_pipeline.storage import Stat, urls

WILDCARD = re.compile(r"[*?\[]")
_OWN_ZIP = re.compile(r"/edm2/[^/]+\.zip$")
_OWN_TAR = re.compile(r"/webdataset/[^/]+-\d{6}\.tar$")


@dataclass(frozen=True)
class LooseFiles:
    """The content of one input that is not an archive."""

    root: str  # The folder, or the glob's fixed part, with a slash at the end.
    files: list[Stat]
    empty_folders: tuple[str, ...]  # Their URLs, sorted.

    def path_of(self, url: str) -> bytes:
        """The path of a file or folder below the root. On a disk, it may be in any encoding."""
        return os.fsencode(url[len(self.root) :])


def find(location: str, output: str) -> LooseFiles:
    """What a folder or a glob holds, or one image. Whatever a build writes in `output` is left out.

    Raises `UsageError` if that would leave out an image or an archive of the input.
    """
    root, found = _root_and_content(location)
    # The output may be inside the input folder, under any name, and must not change it.
    real_output = urls.real(output)
    is_in_output = urls.join(urls.real(root or "/"), "").startswith(urls.join(real_output, ""))
    written_by_build = urls.join(real_output, layout.WORK) if is_in_output else real_output
    root = root.rstrip("/") + "/"

    @cache
    def is_written_by_build(folder: str) -> bool:
        if len(folder) <= len(root):
            return False
        return urls.real(folder[:-1]) == written_by_build or is_written_by_build(names.folder(folder[:-1]))

    @cache
    def has_our_images(folder: str) -> bool:
        """Whether it is a class folder of --write imagefolder, or lies in a work folder."""
        listing = names.folder(folder[:-1])[:-1] + layout.LISTING_SUFFIX
        return f"/{layout.WORK}/" in folder[len(root) - 1 :] or storage.stat(listing) is not None

    def is_the_users(url: str) -> bool:
        if names.is_image(url):
            return not has_our_images(names.folder(url))
        return registry.is_archive(url) and not (is_own_tar(url) or is_own_zip(url))

    content = []
    for item in found:
        if not is_written_by_build(names.folder(item.url)):
            content.append(item)
        elif is_the_users(item.url):
            raise UsageError(f"{item.url} is part of the input, but lies in --output. Choose another folder for that.")
    empty = (url for url in _empty_folders(root, content) if not written_by_build.startswith(urls.real(url) + "/"))
    return LooseFiles(root, [item for item in content if not item.url.endswith("/")], tuple(empty))


def files_at(location: str) -> list[Stat]:
    """The files that a folder or a glob holds, or the one that `location` is."""
    return [item for item in _root_and_content(location)[1] if not item.url.endswith("/")]


def is_own_tar(url: str) -> bool:
    """Whether a file is named as --write webdataset names its shards."""
    return bool(_OWN_TAR.search(url))


def is_own_zip(url: str) -> bool:
    """Whether a file is named as --write edm2 names its zip."""
    return bool(_OWN_ZIP.search(url))


def _root_and_content(location: str) -> tuple[str, Iterable[Stat]]:
    """The folder that names are relative to, and the files and folders that `location` stands for."""
    store = storage.store(location)
    if file := store.stat(location):
        return location.rpartition("/")[0], [file]
    wildcard = WILDCARD.search(location)
    if not wildcard or os.path.isdir(location):
        return location, store.walk_with_folders(location)
    root, _, name_start = location[: wildcard.start()].rpartition("/")
    if urls.is_local(location):
        return root, _matches_on_disk(root or "/", location[len(root) + 1 :])
    return root, _matches_in_bucket(root, location, list(store.walk_with_folders(root, name_start)))


def _matches_on_disk(root: str, pattern: str) -> Iterator[Stat]:
    """What a glob matches, and the empty folders that it searches: `*/*.jpg` has an empty class's folder too."""
    matched = storage.DISK.glob(root, pattern)
    yield from matched
    if "/" in pattern:
        with_matches = {names.folder(item.url) for item in matched}
        for folder in storage.DISK.folders_matching(root, pattern.rpartition("/")[0]):
            if folder not in with_matches and all(names.is_left_by_browsing(x.url) for x in storage.DISK.walk(folder)):
                yield Stat(folder, 0)


def _matches_in_bucket(root: str, glob: str, listed: list[Stat]) -> Iterator[Stat]:
    """Like `_matches_on_disk`, given a listing of the glob's fixed prefix."""
    matches = re.compile(names.glob_pattern(glob, star_crosses_folders=False) + "(/.*)?")
    searches = re.compile(names.glob_pattern(names.folder(glob), star_crosses_folders=False))
    yield from (item for item in listed if not item.url.endswith("/") and matches.fullmatch(item.url))
    for folder in _empty_folders(root + "/", listed):
        if matches.fullmatch(folder) or searches.fullmatch(folder + "/"):
            yield Stat(folder + "/", 0)


def _empty_folders(root: str, content: list[Stat]) -> list[str]:
    """The URLs of the folders below `root` that hold no file, given its files and folders."""
    # Arrow takes only Unicode. Latin-1 turns any bytes into that and back without loss.
    paths = [os.fsencode(item.url[len(root) :]).decode("latin-1") for item in content]
    folders = [path.rstrip("/") for path in paths if path.endswith("/")]
    files = pa.array([path for path in paths if not path.endswith("/")], pa.string())
    return [root + os.fsdecode(path.encode("latin-1")) for path in members.empty_folders(folders, files)]
