"""Folders that are named for splits, as in `data/train/cat/1.jpg` beside `data/val/cat/2.jpg`.

A build must know its splits before it can name a version or look for a finished split, and so before the listing.
`splits_of` therefore looks at an input's names by itself. It gives up after the first few if those show no split.
Which members a split then takes is decided on the whole listing, in `labels/images.py`.
"""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress

from beam_pipeline.base import split_names
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import DataError
from beam_pipeline.sources import archives, compression, extents, inputs, names, unpack
from beam_pipeline.sources.archives import Archive
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import HEAD_BYTES
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.members import Damage, Entry, Unusable
from beam_pipeline.storage import urls

# An archive is taken to have no split folders once so many files, or so many bytes, were outside any.
_MAX_FILES_OUTSIDE, _MAX_BYTES_OUTSIDE = 100, 64 << 20


def splits_of(sources: Sequence[Source], limits: Limits) -> tuple[str, ...]:
    """Those of `split_names.USUAL` that the sources have split folders for, in that order.

    It only reads. A damaged archive gives none, since the listing reports the damage.
    """
    found: set[str] = set()
    for source in sources:
        own = split_names.of_folders(_folders_of(source, limits)).values() if source.pieces else source.splits
        if not own:
            break
        found.update(own)
    return tuple(split for split in split_names.USUAL if split in found)


def splits_in_names(sources: Sequence[Source]) -> tuple[str, ...]:
    """Those of `split_names.USUAL` that the sources' own names mention, as `data/train` and `val.tar` do."""
    found = {split_names.split_of(urls.base_name(source.name.rstrip("/"))) for source in sources}
    return tuple(split for split in split_names.USUAL if split in found)


def _folders_of(source: Source, limits: Limits) -> set[str]:
    """The folders of an archive's images, as far as they may show splits. An inner archive counts as a folder."""
    folders: set[str] = set()
    if split_names.split_of(urls.base_name(source.name)):  # Such as `val.tar.gz`. Reading it all would find no other.
        return folders
    files_outside = bytes_outside = 0
    with suppress(Damage, Unusable, DataError), closing(_entries(archives.of_source(source, 0), limits)) as entries:
        for entry in entries:
            if folder := inputs.folder_with_images(entry.name):
                folders.add(folder)
            if not split_names.splits_in(folder or names.folder(entry.name)):
                files_outside, bytes_outside = files_outside + 1, bytes_outside + entry.size
            if files_outside > _MAX_FILES_OUTSIDE or bytes_outside > _MAX_BYTES_OUTSIDE:
                break
    return folders


def _entries(archive: Archive, limits: Limits) -> Generator[Entry, None, None]:
    """The archive's entries, if it holds files, and they can be listed without storing anything."""
    head = b"" if archive.is_on_the_web else extents.read(archive.extents, 0, HEAD_BYTES)
    is_stream = archive.is_on_the_web or compression.kind_of(head)
    if is_stream:
        head, chunks = unpack.decompressed(unpack.stored_bytes(archive.extents, {}), archive.allowance(limits))
    container = registry.recognise(head, archive.prefix, accept_damaged=False)
    if container is None or container.holds_records or container.splits:
        return
    if not is_stream:
        yield from container.entries(archives.open_in_place(archive, limits))
    elif container.streams and container.streams(head):
        yield from container.entries(archives.open_stream(Cursor(chunks), limits))
