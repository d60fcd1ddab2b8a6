"""Deleting versions past `--keep`, and those that a run began and never finished. Files that a user put there stay."""

import re
import uuid
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.liveness import Owner
from beam_pipeline.dataset import commit, derived, layout, listings, splits, workspace
from beam_pipeline.dataset.commit import Owned
from beam_pipeline.dataset.pointer import Pointer, dataset_fingerprint, fingerprint_of
from beam_pipeline.dataset.versions import current, ledger
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.storage import urls

# Takes a folder and the paths in its manifests. Gives those of the files that describe all splits, which none lists.
DatasetFiles = Callable[[str, Collection[str]], Iterable[str]]

_OF_AN_AUDIT = re.compile(rf"{layout.AUDIT}/(audit\.json|findings\.csv|{layout.AUDIT_HASHES.pattern})")


@dataclass(frozen=True)
class Pruned:
    """The versions that were deleted: `expired` were past `--keep`, and `abandoned` were never in the pointer."""

    expired: tuple[str, ...] = ()
    abandoned: tuple[str, ...] = ()


def prune(space: Workspace, owner: Owner, keep: int | None, dataset_files: DatasetFiles) -> Pruned:
    """Deletes all but the newest `keep` versions, and what failed runs left. With None, all listed versions stay.

    It marks the versions in the ledger, takes them out of the pointer, and then deletes our files of them.
    Versions that a run holds are spared. If this is cut off, the marks stay, and a later run finishes the deletion.
    """
    claimed = [
        (split, version) for split in workspace.with_work(space) for version in workspace.claimed_versions(split)
    ]
    unfinished = [version for _, version in claimed if version]
    before = current.read(space)  # Read second: a run ends its claim after it has put its version there.
    if before is None:
        return Pruned()
    for version in set(unfinished) & set(before.versions):
        _delete_work(replace(space, version=version))
    for split, version in claimed:
        if not version:  # The claim of a plain `build`, which can no longer publish here.
            space.store.delete(replace(split, version="").claim_url)
    id, kept = uuid.uuid4().hex, _kept(before, keep)
    unwanted = [version for version in (*before.history, *unfinished) if version not in kept]
    marked = ledger.mark(space, id, owner, unwanted, before.started)
    if not marked:
        return Pruned()

    def without_marked(old: Pointer | None) -> Pointer:
        old = old or before
        kept_now = _kept(old, keep)  # The pointer may have moved between reading it and marking.
        history = tuple(version for version in old.history if version not in marked or version in kept_now)
        publications = {name: item for name, item in old.publications.items() if name in (old.current, *history)}
        superseded = tuple(name for name in old.superseded if name in history)
        return replace(old, history=history, publications=publications, superseded=superseded)

    listed = current.update(space, without_marked).versions
    deleted = [version for version in marked if version not in listed]
    for version in deleted:
        delete_files(replace(space, version=version), dataset_files)
        _delete_work(replace(space, version=version))
    ledger.leave(space, id)
    return Pruned(
        expired=tuple(version for version in deleted if version in before.history),
        abandoned=tuple(version for version in deleted if version not in before.history),
    )


def _kept(pointer: Pointer, keep: int | None) -> tuple[str, ...]:
    return pointer.versions[:keep]


def _delete_work(space: Workspace) -> None:
    """Deletes the version's claims. `workspace.sweep` then deletes the work folders that they covered."""
    space.store.remove_empty(space.output)
    space.store.delete(space.owned_url)
    for split in workspace.with_work(space):
        space.store.delete(split.owned_url)
        space.store.delete(split.claim_url)


def own_files(space: Workspace, dataset_files: DatasetFiles) -> set[str]:
    """The paths, below the version's folder, of all that a build, `export`, `report` or `audit` may have written."""
    # A run notes its files before it gives them their names, so those of an unfinished version are known too.
    paths = {path for other in (space, *workspace.with_work(space)) for path in commit.owned(other).paths}
    for split, listed in _listed_by_split(space).items():
        paths |= {layout.manifest(split), *listed, *derived.paths(space.output, split, listed)}
    found = (
        file.url.removeprefix(urls.join(space.output, "")) for file in space.store.walk(space.output, layout.AUDIT)
    )
    return {*paths, *dataset_files(space.output, paths), *filter(_OF_AN_AUDIT.fullmatch, found)}


def delete_files(space: Workspace, dataset_files: DatasetFiles) -> None:
    """Deletes the version's own files, and the folders that this empties. If it is cut off, a second call goes on."""
    paths = sorted(own_files(space, dataset_files))
    storage.save(space.owned_url, Owned(tuple(paths)))
    # The manifests first, so that no reader takes what is left for a split.
    manifests = [path for path in paths if path.endswith(layout.MANIFEST_SUFFIX)]
    list(ordered_map(space.store.delete, [urls.join(space.output, path) for path in manifests]))
    for url in (urls.join(space.output, path) for path in paths if listings.is_listing(path)):
        listings.delete_files(url, listings.paths_as_found(url))
    list(ordered_map(space.store.delete, [urls.join(space.output, path) for path in paths if path not in manifests]))
    folders = {urls.join(space.output, *folder.parts) for path in paths for folder in PurePosixPath(path).parents}
    for folder in sorted({space.output, *folders}, reverse=True):
        space.store.delete_unfinished(urls.join(folder, ""))
        space.store.remove_empty(folder)


def _listed_by_split(space: Workspace) -> dict[str, list[str]]:
    """The paths in the manifest of each split that `rebuild` put into the version.

    A dataset's fingerprint shows whether its splits are just those. If not, a manifest is lost or a user has built
    another split there, and the current version tells which splits are ours, and what a lost manifest listed.
    A version behind `LATEST.<split>` has only that split.
    """
    here = {found.split: found for found in splits.manifests_in(space.output)}
    fingerprints = {split: found.fingerprint for split, found in here.items()}
    if dataset_fingerprint(fingerprints) != fingerprint_of(space.version):
        current = {found.manifest.split: found.manifest for found in splits.open_except(space.root, ())}
        names = [space.split] if space.split else current
        here = {split: found for split in names if (found := here.get(split) or current.get(split))}
    return {split: [file.path for file in found.files] for split, found in here.items()}
