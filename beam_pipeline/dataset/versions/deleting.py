"""Deleting a version: the files that we wrote into its folder, and none that a user has put there."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePosixPath

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.dataset import commit, derived, layout, splits, workspace
from beam_pipeline.dataset.commit import Owned
from beam_pipeline.dataset.pointer import dataset_fingerprint, fingerprint_of
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.storage import urls

# Takes a folder and the paths in its manifests. Gives those of the files that describe all splits, which none lists.
DatasetFiles = Callable[[str, Collection[str]], Iterable[str]]

_OF_AN_AUDIT = re.compile(rf"{layout.AUDIT}/(audit\.json|findings\.csv|{layout.AUDIT_HASHES.pattern})")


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
    for some in (manifests, [path for path in paths if path not in manifests]):
        list(ordered_map(space.store.delete, [urls.join(space.output, path) for path in some]))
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
