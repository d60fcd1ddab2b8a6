"""Finding a finished split, in a folder that `build` wrote or behind the pointer that `rebuild` moves."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.config.checking import checked_split
from beam_pipeline.dataset import index, layout, manifest, pointer
from beam_pipeline.dataset.manifest import Block, File, Manifest
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.storage import urls

_NO_SPLITS = "Check that this is the folder which --output named, and not one below it, or run the build."


@dataclass(frozen=True)
class Split:
    """A finished split: its manifest, and the folder to which the manifest's paths are relative."""

    folder: str
    manifest: Manifest
    # The output folder that it was found in. Behind a `LATEST.<split>`, that is the root above `folder`.
    root: str = ""
    # For a split that is not yet published: where its files lie, by their paths.
    staged_urls: Mapping[str, str] | None = None

    def url(self, file: File) -> str:
        return self.staged_urls[file.path] if self.staged_urls else urls.join(self.folder, file.path)

    @property
    def locations(self) -> dict[str, str]:
        """Each file's URL, by its path in the manifest."""
        return {file.path: self.url(file) for file in self.manifest.files}

    def read_block(self, file: File, block: Block) -> bytes:
        """Reads one block of a file. Raises DataError if it fails its checksum."""
        url = self.url(file)
        data = storage.store(url).read(url, block.offset, block.size)
        if crc32c(data) != block.crc32c:
            raise DataError(f"{url} is damaged at byte {block.offset:,}. Run `imagenet-beam verify`.")
        return data

    def rows(self) -> Iterator[index.Row]:
        """The rows of the index in order, read and checked one block at a time."""
        file = self.manifest.index
        for block in file.blocks:
            if block.count:
                yield from index.parse_rows(self.read_block(file, block))

    def rejects(self) -> Iterator[index.Reject]:
        """The images that were left out."""
        for file in self.manifest.of_kind("rejects"):
            data = b"".join(self.read_block(file, block) for block in file.blocks)
            yield from index.parse_rejects(data.removeprefix(index.REJECTS_HEADER))

    def source_hashes(self) -> Iterator[bytes]:
        """The SHA-256, in hex, of each example's image as the source held it. The split must keep them."""
        file = self.manifest.source_hashes
        assert file
        for block in file.blocks:  # Each ends with a line.
            yield from self.read_block(file, block).splitlines()


def current_folder(root: str) -> str:
    """The folder that `LATEST` names, or else `root` itself. What is opened there is all of one version.

    Raises DataError if `LATEST` is damaged.
    """
    url = urls.join(root, layout.DATASET_POINTER)
    data = storage.store(root).read_all(url)
    # Beside splits of its own, a folder may have a file of that name that is the user's.
    if data is None or names_with_pointers(root):
        return root
    try:
        return urls.join(root, pointer.parse(data, url).current)
    except DataError:
        if _names_with_manifests(root):
            return root
        raise


def split_names(root: str) -> list[str]:
    """The sorted names of the splits that readers find in `root`: by their manifests, or behind a pointer."""
    return sorted({*names_with_pointers(root), *_names_with_manifests(current_folder(root))})


def names_with_pointers(root: str) -> list[str]:
    """The sorted names of the splits that have a `LATEST.<split>`."""
    paths = (
        file.url.removeprefix(urls.join(root, "")) for file in storage.store(root).walk(root, layout.POINTER_PREFIX)
    )
    return sorted(filter(_is_a_name, (path.removeprefix(layout.POINTER_PREFIX) for path in paths)))


def names_begun(folder: str) -> list[str]:
    """The sorted names of the splits that have a manifest or an index in the folder, so also those that lost one."""
    return sorted({*_names_with_manifests(folder), *_names_in_meta(folder, layout.INDEX_SUFFIX)})


def manifests_in(folder: str) -> Iterator[Manifest]:
    """The intact manifests that lie in the folder itself, by their splits' names. No pointer is followed."""
    for name in _names_with_manifests(folder):
        with suppress(DataError):
            if found := manifest.load(folder, name):
                yield found


def listed_paths(folder: str, split: str) -> list[str]:
    """The paths in the split's manifest, or none if that is missing or damaged. No pointer is followed."""
    with suppress(DataError):
        if found := manifest.load(folder, split):
            return [file.path for file in found.files]
    return []


def open_except(root: str, names: Collection[str]) -> list[Split]:
    """The splits that readers find in `root`, but for those with these names or with a damaged manifest."""
    found, root = [], current_folder(root)
    for name in split_names(root):
        with suppress(DataError):
            if name not in names:
                found.append(open_split(root, name))
    return found


def open_split(location: str | os.PathLike[str], split: str | None = None) -> Split:
    """Loads the manifest of a split in an output folder, following a pointer if there is one.

    Without a name, it opens the folder's only split, or else `validation`. Raises UsageError if that leaves a choice,
    and DataError if the split is not finished or its manifest or pointer is damaged.
    """
    root = current_folder(urls.normalise(location))
    if split is None:
        names = split_names(root)
        if len(names) > 1 and "validation" not in names:
            raise UsageError(f"{root} holds the splits {', '.join(names)}. Name one.")
        split = names[0] if len(names) == 1 else "validation"
    pointer_url = urls.join(root, layout.pointer(checked_split(split)))
    data = storage.store(root).read_all(pointer_url)
    folder = root if data is None else urls.join(root, pointer.parse(data, pointer_url).current)
    found = manifest.load(folder, split)
    if found is None:
        others = [name for name in split_names(root) if name != split]
        advice = f"The splits here are: {', '.join(others)}." if others else _NO_SPLITS
        raise DataError(
            f"{urls.join(folder, layout.manifest(split))} does not exist, so no such split is finished. {advice}"
        )
    return Split(folder, found, root)


def open_all(location: str | os.PathLike[str]) -> list[Split]:
    """Every split that readers find in a folder, by name. Behind `LATEST`, they are all of one version."""
    root = current_folder(urls.normalise(location))
    if not (names := split_names(root)):
        raise DataError(f"{root} holds no finished split. {_NO_SPLITS}")
    return [open_split(root, name) for name in names]


def _names_with_manifests(folder: str) -> list[str]:
    return _names_in_meta(folder, layout.MANIFEST_SUFFIX)


def _names_in_meta(folder: str, suffix: str) -> list[str]:
    meta = urls.join(folder, layout.META)
    paths = (file.url[len(meta) + 1 :] for file in storage.store(folder).walk(meta))
    names = (path.removesuffix(suffix) for path in paths if path.endswith(suffix))
    return sorted(filter(_is_a_name, names))


def _is_a_name(text: str) -> bool:
    return "/" not in text and not text.startswith(".")
