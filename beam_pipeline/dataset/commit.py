"""Committing a split to its folder: the checked files take their final names, and the manifest comes last."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.wording import counted
from beam_pipeline.dataset import derived, layout, listings, manifest, splits, workspace
from beam_pipeline.dataset.differences import difference
from beam_pipeline.dataset.manifest import DamagedManifest, File, Manifest, Origin
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.storage import urls


@dataclass(frozen=True)
class Owned:
    """The files that are ours to replace or delete while the split, or the version, has no manifest."""

    paths: tuple[str, ...] = ()
    # A manifest was too damaged to say which files it had, so those at our own names count as ours.
    unlisted: bool = False
    # The manifest that was withdrawn. If the run is cut off, the next one still keeps that split's labels and shards.
    withdrawn: Manifest | None = None


def up_to_date(space: Workspace) -> Manifest | None:
    """The published split, if it is the one that this build would write. Its files are not checked."""
    with suppress(DamagedManifest):
        found = manifest.load(space.output, space.split)
        if found and _is_up_to_date(found, space):
            return found
    return None


def last_published(space: Workspace) -> Manifest | None:
    """The split as readers get it, or as they did until a build withdrew it. None if it is missing or damaged."""
    with suppress(DataError):
        return splits.open_split(space.root, space.split).manifest
    return owned(space).withdrawn


def existing(space: Workspace, origin: Origin, *, overwrite: bool) -> Manifest | None:
    """Like `up_to_date`, but a split that was built differently is a DataError, unless `overwrite` is set."""
    if overwrite:
        return up_to_date(space)
    try:
        found = manifest.load(space.output, space.split)
    except DamagedManifest as damage:
        if space.fingerprint.encode() in (space.store.read_all(_manifest_url(space)) or b""):
            return None
        advice = "Add --overwrite, since nothing shows that it was built with these options."
        raise DataError(f"{damage} {advice}") from damage
    if found and (changed := _what_changed(found, space, origin)):
        raise built_differently(space, changed)
    return found if found and _is_up_to_date(found, space) else None


def built_differently(space: Workspace, changed: str) -> DataError:
    """The refusal to replace a split without --overwrite. `changed` says what differs."""
    return DataError(
        f"{space.output} already holds {space.split}, built differently: {changed}. "
        "Pass --overwrite to replace it, or choose another folder."
    )


def refuse_other_kind_of_root(space: Workspace, *, versioned: bool) -> None:
    """Refuses to write where readers would follow a pointer, and never see what was written."""
    root, pointed = space.root, splits.names_with_pointers(space.root)
    if versioned and not space.split:
        if pointed:
            raise DataError(
                f"{urls.join(root, layout.pointer(pointed[0]))} shows that each split has its own versions here, and "
                "this config would publish all behind one pointer. Choose another --output, or go on rebuilding each "
                "split with its own options."
            )
    elif splits.current_folder(root) != root:
        raise DataError(
            f"{urls.join(root, layout.DATASET_POINTER)} shows that `rebuild` keeps versions of a whole dataset here, "
            "and readers follow it. Run `rebuild` with the dataset's config, or with all its split folders and no "
            "--split. Or choose another --output."
        )
    elif not versioned and space.split in pointed:
        raise DataError(
            f"{urls.join(root, layout.pointer(space.split))} shows that `rebuild` keeps versions of {space.split} "
            "here, and readers follow it. Run `rebuild` in place of `build`, or choose another --output."
        )


def confirm(space: Workspace, new: Manifest, staged: Mapping[str, str], *, overwrite: bool) -> Manifest | None:
    """Makes sure that the split `new` may be published. Returns the manifest of a concurrent run that has done so.

    Raises DataError if another build has claimed or published the split, and StorageError if a file is in the way.
    """
    origin = Origin(new.identity, new.content_samples)
    if found := existing(space, origin, overwrite=overwrite):
        return found
    workspace.confirm(space, origin)
    if not space.version:
        refuse_other_kind_of_root(space, versioned=False)
    _refuse_unlisted_files(space, new, overwrite)
    for path in filter(listings.is_listing, staged):
        noted = owned(space)
        is_ours = path in noted.paths or noted.unlisted or space.store.stat(_manifest_url(space)) is not None
        _refuse_strays(urls.join(space.output, path), staged[path], may_replace=overwrite or is_ours)
    return None


def withdraw(space: Workspace, *, damaged: bool = False) -> None:
    """Ends the published split, and notes its files as ours. One that is up to date stays, unless `damaged`."""
    noted, url = owned(space), _manifest_url(space)
    if (seen := space.store.read_all(url)) is None:
        return
    try:
        old = manifest.parse(seen, url, space.split)
        if _is_up_to_date(old, space) and not damaged:
            return
        noted = Owned((*noted.paths, *(file.path for file in old.files)), noted.unlisted, old)
    except DamagedManifest:
        noted = replace(noted, unlisted=True)
    if space.version:
        raise StorageError(f"Another run has published {space.output} from other content. Run the same command again.")
    storage.save(space.owned_url, noted)
    space.store.swap(url, seen, None)  # A build that overlaps may have replaced it meanwhile.


def publish(
    space: Workspace,
    new: Manifest,
    staged: Mapping[str, str],
    *,
    overwrite: bool,
    describe_dataset: Callable[[Collection[str], Manifest | None], object],
) -> tuple[Manifest, list[str]]:
    """Gives the staged files their names, and writes the manifest. Call `confirm` and `withdraw` first.

    If this is cut off, there is no manifest, and a rerun goes on. If a concurrent run is first, its manifest counts.
    Returns the manifest, and the commands whose files went with the old split.

    `describe_dataset` updates the files that list all of the folder's splits. It is given the old split's paths before
    those files change, and the new split's paths and manifest once they are all there.
    """
    origin = Origin(new.identity, new.content_samples)
    if found := existing(space, origin, overwrite=overwrite):
        return found, []
    old = owned(space)
    describe_dataset(old.paths, None)
    # Noted first, so that a later run knows them for ours after a kill in the midst of publishing.
    storage.save(space.owned_url, replace(old, paths=tuple(sorted({*old.paths, *staged}))))
    _delete_listed_files(space, old, staged)
    outdated = [] if space.version else _clear_old_split(space, old, set(staged), overwrite)
    list(
        ordered_map(
            lambda file: _give_final_name(staged[file.path], urls.join(space.output, file.path), file), new.files
        )
    )
    # A listing is the only note of its files, so they are written after it.
    for file in (file for file in new.files if listings.is_listing(file.path)):
        source = staged[file.path]
        listings.copy_files(source, urls.join(space.output, file.path), listings.checked_paths(source, file))
    describe_dataset(staged.keys(), new)
    if space.store.swap(_manifest_url(space), None, manifest.serialise(new)):
        return new, outdated
    if found := existing(space, origin, overwrite=False):
        return found, outdated
    raise StorageError(f"{_manifest_url(space)} changed while it was written. Run the same command again.")


def clean_up(space: Workspace) -> bool:
    """Gives up the claim of a published split, and says whether it could. `workspace.tidy` then deletes the work."""
    space.store.delete_unfinished(_manifest_url(space))
    return workspace.end_claim(space)


def owned(space: Workspace) -> Owned:
    """What a run has noted before it withdrew, published or deleted this split or version."""
    return storage.load(space.owned_url, Owned) or Owned()


def _delete_listed_files(space: Workspace, old: Owned, staged: Mapping[str, str]) -> None:
    """Deletes the files of the withdrawn split's listings that the staged ones lack, while those listings are there."""
    for path in filter(listings.is_listing, old.paths):
        if path not in dict(_files_of_other_splits(space)):  # Another split may have taken the name since.
            url, staying = (
                urls.join(space.output, path),
                listings.paths_as_found(staged[path]) if path in staged else (),
            )
            listings.delete_files(url, listings.paths_as_found(url).difference(staying))


def _clear_old_split(space: Workspace, old: Owned, paths: set[str], overwrite: bool) -> list[str]:
    """Deletes the withdrawn split's files that `paths` will not replace. Returns the commands whose files went too."""
    stale = set(old.paths) - paths
    if stale:
        stale -= {path for path, _ in _files_of_other_splits(space)}
    list(ordered_map(space.store.delete, [urls.join(space.output, path) for path in stale]))
    had_a_split = overwrite or old != Owned()
    return derived.remove(space.output, space.split, stale | paths) if had_a_split else []


def _is_up_to_date(found: Manifest, space: Workspace) -> bool:
    """Whether this build may leave the split alone. The code that made it does not count."""
    has_same_input = found.fingerprint == space.fingerprint and space.may_have_content(found.content_samples)
    return has_same_input and found.edition >= space.edition


def _what_changed(found: Manifest, space: Workspace, origin: Origin) -> str | None:
    """Why replacing the split needs the user's consent, or None."""
    if found.fingerprint != space.fingerprint:
        return difference(found.identity, origin.identity)
    for name, sample in origin.content_samples.items():
        if found.content_samples.get(name, sample) != sample:
            shown = f"{name}, {origin.identity.inputs[name]}"
            return f"{shown}, has other content under the same size and modification time"
    return None


def _manifest_url(space: Workspace) -> str:
    return urls.join(space.output, layout.manifest(space.split))


def _files_of_other_splits(space: Workspace) -> Iterator[tuple[str, str]]:
    others = (other for other in splits.manifests_in(space.output) if other.split != space.split)
    return ((file.path, other.split) for other in others for file in other.files)


def _refuse_unlisted_files(space: Workspace, new: Manifest, overwrite: bool) -> None:
    """A file at one of our names that we did not write is not ours to replace."""
    paths = {file.path for file in new.files}
    for path, split in _files_of_other_splits(space):
        if path in paths:
            way_out = "Give this one another name" if "/" in path else "Put {split} in --shard-name"
            raise DataError(f"{urls.join(space.output, path)} belongs to the split {split}. {way_out}.")
    noted = owned(space)
    if overwrite or noted.unlisted or space.store.stat(_manifest_url(space)):
        return
    paths -= set(noted.paths)
    unlisted_files = [file for file in new.files if file.path in paths]
    differing = ordered_map(lambda file: _holds_other_bytes(urls.join(space.output, file.path), file), unlisted_files)
    for file, differs in zip(unlisted_files, differing, strict=True):
        if differs:
            raise StorageError(
                f"{urls.join(space.output, file.path)} exists, and no manifest lists it. Move it away or pass "
                "--overwrite, and run the command again: it carries on where it stopped."
            )


def _refuse_strays(listing: str, staged: str, *, may_replace: bool) -> None:
    """A reader takes whatever lies among a listing's files, and what we did not write is not ours to delete."""
    there = listings.paths_on_storage(listing)
    # Read second: a concurrent run publishes a listing before its files.
    strays = listings.not_among(there, listings.paths_as_found(listing)) if there else there
    if strays:  # Our own folders may be there. A file at one of our names is replaced only with consent.
        ours = listings.paths_as_found(staged)
        strays = listings.not_among(strays, ours) | (set() if may_replace else strays & ours)
    if strays:
        first = listings.url_of(listing, min(strays))
        raise StorageError(
            f"{first} exists, and no manifest lists it ({counted(len(strays), 'such file')} in all). "
            "Move it away, and run the command again: it carries on where it stopped."
        )


def _holds_other_bytes(url: str, file: File) -> bool:
    return storage.stat(url) is not None and not storage.holds(url, file.size, file.crc32c)


def _give_final_name(source: str, target: str, file: File) -> None:
    """Copies a staged file to `target`, unless the store itself can tell that a concurrent run has done so."""
    store = storage.store(target)
    there = store.stat(target)
    if there is None or (there.size, there.crc32c) != (file.size, file.crc32c):
        store.copy(source, target)
        there = store.require(target)
    if there.size != file.size or there.crc32c not in (None, file.crc32c):
        raise StorageError(f"{target} is not the file that was checked. Run the same command again.")
