"""Finding a finished split, in a folder that `build` wrote or behind the pointer that `rebuild` moves."""

import os
from collections.abc import Iterator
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
    # The output folder that it was found in. For `rebuild`, that is the root above `folder`.
    root: str = ""

    def url(self, file: File) -> str:
        return urls.join(self.folder, file.path)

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


def split_names(root: str) -> list[str]:
    """The sorted names of the splits that have a manifest or a pointer in `root`."""
    store, meta = storage.store(root), urls.join(root, layout.META)
    names = set()
    for file in store.walk(root, layout.POINTER_PREFIX):
        names.add(urls.base_name(file.url).removeprefix(layout.POINTER_PREFIX))
    for file in store.walk(meta):
        path = file.url[len(meta) + 1 :]
        if path.endswith(layout.MANIFEST_SUFFIX):
            names.add(path.removesuffix(layout.MANIFEST_SUFFIX))
    return sorted(name for name in names if "/" not in name and not name.startswith("."))


def manifests_in(folder: str) -> Iterator[Manifest]:
    """The sound manifests that lie in the folder itself, by their splits' names. No pointer is followed."""
    for name in split_names(folder):
        with suppress(DataError):
            if found := manifest.load(folder, name):
                yield found


def open_split(location: str | os.PathLike[str], split: str | None = None) -> Split:
    """Loads the manifest of a split in an output folder, following the split's pointer if there is one.

    Without a name, it opens the folder's only split, or else `validation`. Raises UsageError if that leaves a choice,
    and DataError if the split is not finished or its manifest or pointer is damaged.
    """
    root = urls.normalise(location)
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
