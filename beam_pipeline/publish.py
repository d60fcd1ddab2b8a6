"""Checked files take their final names, and the manifest comes last."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline import published, storage, workspace
from beam_pipeline.checksums import crc32c
from beam_pipeline.concurrency import ordered_map
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.formats import layout, manifest
from beam_pipeline.formats.manifest import DamagedManifest, File, Identity, Manifest
from beam_pipeline.storage import urls
from beam_pipeline.workspace import Workspace

_OWNED = "owned.json"


@dataclass(frozen=True)
class Owned:
    """The files that are ours to replace or delete while the split has no manifest."""

    paths: tuple[str, ...] = ()
    # A manifest was too damaged to say which files it had, so those at our own names count as ours.
    unlisted: bool = False


def existing(space: Workspace, identity: Identity, *, overwrite: bool) -> Manifest | None:
    """The published split, if it has this fingerprint. Refuses another, unless it is to be overwritten."""
    try:
        found = manifest.load(space.output, space.split)
    except DamagedManifest as damage:
        if overwrite or space.fingerprint.encode() in (space.store.read_all(_manifest_url(space)) or b""):
            return None
        raise DataError(
            f"{damage} Add --overwrite, since nothing shows that it was built with these options."
        ) from None
    if found and found.fingerprint != space.fingerprint and not overwrite:
        raise DataError(
            f"{space.output} already holds {space.split}, built differently: "
            f"{workspace.difference(found.identity, identity)}. "
            "Pass --overwrite to replace it, or choose another folder."
        )
    return found if found and found.fingerprint == space.fingerprint else None


def withdraw(space: Workspace, *, damaged: bool = False) -> None:
    """Ends the published split, and notes its files as ours. One with our fingerprint stays, unless `damaged`."""
    owned, url = _owned(space), _manifest_url(space)
    if (seen := space.store.read_all(url)) is None:
        return
    try:
        old = manifest.parse(seen, url, space.split)
        if old.fingerprint == space.fingerprint and not damaged:
            return
        owned = Owned((*owned.paths, *(file.path for file in old.files)), owned.unlisted)
    except DamagedManifest:
        owned = Owned(owned.paths, unlisted=True)
    storage.save(space.shared(_OWNED), owned)
    space.store.swap(url, seen, None)  # A build that overlaps may have replaced it meanwhile.


def publish(space: Workspace, new: Manifest, staged: Mapping[str, str], *, overwrite: bool) -> Manifest:
    if found := existing(space, new.identity, overwrite=overwrite):
        return found
    workspace.claim(space, new.identity, take_over=False)
    _refuse_strangers(space, new, overwrite)
    withdraw(space)
    if found := existing(space, new.identity, overwrite=overwrite):
        return found
    # Noted first, so that a later build with other shard names clears up after a kill in the midst of this.
    owned = _owned(space)
    storage.save(space.shared(_OWNED), Owned(tuple(dict.fromkeys([*owned.paths, *staged])), owned.unlisted))
    stale = set(owned.paths) - staged.keys()
    if stale:
        stale -= {path for path, _ in _files_of_other_splits(space)}
    list(ordered_map(space.store.delete, [urls.join(space.output, path) for path in stale]))
    list(ordered_map(lambda file: _promote(staged[file.path], urls.join(space.output, file.path), file), new.files))
    if space.store.swap(_manifest_url(space), None, manifest.serialise(new)):
        return new
    if found := existing(space, new.identity, overwrite=False):
        return found
    raise StorageError(f"{_manifest_url(space)} changed while it was written. Run the same command again.")


def clean_up(space: Workspace) -> None:
    held = workspace.holder(space)
    if held is None or held.fingerprint == space.fingerprint:
        space.store.delete(space.shared(_OWNED))
        workspace.release(space)
    workspace.tidy(space)
    space.store.delete_unfinished(_manifest_url(space))


def other_splits(space: Workspace) -> Iterator[Manifest]:
    for name in published.split_names(space.output):
        with suppress(DataError):
            if name != space.split and (found := manifest.load(space.output, name)):
                yield found


def _manifest_url(space: Workspace) -> str:
    return urls.join(space.output, layout.manifest(space.split))


def _owned(space: Workspace) -> Owned:
    return storage.load(space.shared(_OWNED), Owned) or Owned()


def _files_of_other_splits(space: Workspace) -> Iterator[tuple[str, str]]:
    return ((file.path, other.split) for other in other_splits(space) for file in other.files)


def _refuse_strangers(space: Workspace, new: Manifest, overwrite: bool) -> None:
    """A file at one of our names that we did not write is not ours to replace."""
    paths = {file.path for file in new.files}
    for path, split in _files_of_other_splits(space):
        if path in paths:
            raise DataError(
                f"{urls.join(space.output, path)} belongs to the split {split}. Put {{split}} in --shard-name."
            )
    owned = _owned(space)
    if overwrite or owned.unlisted or space.store.stat(_manifest_url(space)):
        return
    paths -= set(owned.paths)
    unknown = [file for file in new.files if file.path in paths]
    for file, differs in zip(
        unknown, ordered_map(lambda file: _differs(urls.join(space.output, file.path), file), unknown)
    ):
        if differs:
            raise StorageError(
                f"{urls.join(space.output, file.path)} exists, and no manifest lists it. Move it away or pass "
                "--overwrite, and run the command again: it carries on where it stopped."
            )


def _differs(url: str, file: File) -> bool:
    stat = storage.stat(url)
    if stat is None or stat.size != file.size or stat.crc32c is not None:
        return stat is not None and (stat.size, stat.crc32c) != (file.size, file.crc32c)
    checksum = 0
    for chunk in storage.store(url).stream(url, 0, stat.size):
        checksum = crc32c(chunk, checksum)
    return checksum != file.crc32c


def _promote(source: str, target: str, file: File) -> None:
    store = storage.store(target)
    there = store.stat(target)
    if there is None or (there.size, there.crc32c) != (file.size, file.crc32c):
        store.copy(source, target)
        there = store.require(target)
    if there.size != file.size or there.crc32c not in (None, file.crc32c):
        raise StorageError(f"{target} is not the file that was checked. Run the same command again.")
