"""A listing names many small files of a split, so that the manifest need name only the listing.

`imagefolder/val.files.tsv` lists the files below `imagefolder/val/`. Each line has a file's path from the listing's
folder, its size, its CRC32C in hex, and its example's label and name. The files go wherever their listing goes:
they are staged, checked, published and deleted with it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import REQUESTS_IN_FLIGHT, ordered_map
from beam_pipeline.dataset import index, layout
from beam_pipeline.dataset.manifest import File
from beam_pipeline.storage import Span, urls

# What browsing a folder, or a killed run, leaves in it.
_NOT_READ = re.compile(r"/(\.DS_Store|thumbs\.db|desktop\.ini|\.imagenet-beam-tmp-[^/]*)$", re.IGNORECASE)


class Entry(NamedTuple):
    """One line. A file that holds no example, such as the placeholder of an empty class, has no name."""

    path: str
    size: int
    crc32c: int
    label: int
    name: str


def is_listing(path: str) -> bool:
    return path.endswith(layout.LISTING_SUFFIX) and "/" in path


def folder_of(url: str) -> str:
    """The folder that holds the files of the listing at `url`."""
    return url.removesuffix(layout.LISTING_SUFFIX)


def url_of(listing: str, path: str) -> str:
    """The URL of a file that the listing at this URL names."""
    return f"{listing.rpartition('/')[0]}/{path}"


def serialise(entries: Iterable[Entry]) -> bytes:
    return "".join(f"{x.path}\t{x.size}\t{x.crc32c:08x}\t{x.label}\t{index.escape(x.name)}\n" for x in entries).encode()


def parse(data: bytes, url: str) -> list[Entry]:
    """Parses lines of the listing at `url`. Raises ValueError for a faulty one, or a path outside its folder."""
    top, entries = urls.base_name(folder_of(url)), []
    for line in data.decode().split("\n")[:-1]:
        path, size, checksum, label, name = line.split("\t")
        first, *below = path.split("/")
        if first != top or not below or not {"", ".", ".."}.isdisjoint(below) or "\0" in path:
            raise ValueError(f"it lists the path {path!r}")
        entries.append(Entry(path, int(size), int(checksum, 16), int(label), index.unescape(name)))
    return entries


def checked_paths(url: str, file: File) -> Iterator[str]:
    """The paths in the listing at `url`, which the manifest has as `file`. Raises as `storage.read_checked` does."""
    for block in file.blocks:
        yield from (x.path for x in parse(storage.read_checked(Span(url, block.offset, block.size), block.crc32c), url))


def paths_as_found(url: str) -> set[str]:
    """The paths in whatever listing is at `url`, if any. Damaged lines are left out."""
    found: set[str] = set()
    for line in (storage.store(url).read_all(url) or b"").splitlines(keepends=True):
        with suppress(ValueError):
            found.update(entry.path for entry in parse(line, url))
    return found


def paths_on_storage(url: str) -> set[str]:
    """The files and folders that a reader finds beside the listing at `url`. A folder's path ends in a slash."""
    start, found = len(url_of(url, "")), storage.store(url).walk_with_folders(folder_of(url))
    return {x.url[start:] for x in found if x.url != f"{folder_of(url)}/" and not _NOT_READ.search(x.url)}


def not_among(found: set[str], listed: Iterable[str]) -> set[str]:
    """Those of the `found` paths that are neither listed nor a listed file's folder."""
    others = set(found)
    for path in listed if others else ():
        others -= {path, path[: path.rfind("/") + 1]}
    return others


def read_files(url: str, entries: Sequence[Entry]) -> Iterator[tuple[str, bytes, str]]:
    """Yields the URL and the content of each entry's file, and what is wrong with it, if anything."""

    def read(entry: Entry) -> tuple[str, bytes, str]:
        file = url_of(url, entry.path)
        if (data := storage.store(file).read_all(file)) is None:
            return file, b"", "it is missing"
        if len(data) != entry.size:
            return file, data, f"it has {len(data):,} bytes, and should have {entry.size:,}"
        return file, data, "" if crc32c(data) == entry.crc32c else "it fails its checksum"

    return ordered_map(read, entries, _width(url))


def write_files(url: str, files: Iterable[tuple[str, bytes]]) -> None:
    """Writes files, by their paths in the listing at `url`. They are not synced: `Store.copy_all` does that for all."""
    list(ordered_map(lambda x: storage.write(url_of(url, x[0]), x[1], storage.Writing.CACHED), files, _width(url)))


def copy_files(source: str, target: str, paths: Iterable[str], *, durable: bool = True) -> None:
    """Copies files from beside the listing at `source` to beside that at `target`."""
    pairs = ((url_of(source, path), url_of(target, path)) for path in paths)
    storage.store(target).copy_all(pairs, durable=durable)


def delete_files(url: str, paths: Iterable[str]) -> None:
    """Deletes files that the listing at `url` names, and the folders that this empties: a reader counts each."""
    store, files = storage.store(url), [url_of(url, path) for path in paths]
    list(ordered_map(store.delete, files, _width(url)))
    for folder in {file.rpartition("/")[0] for file in files}:
        store.delete_unfinished(urls.join(folder, ""))
        store.remove_empty(folder)
    store.remove_empty(folder_of(url))


def _width(url: str) -> int:
    """Threads pay only over a network."""
    return 1 if urls.is_local(url) else REQUESTS_IN_FLIGHT
