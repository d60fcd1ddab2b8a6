"""Deleting versions past `--keep`, and those that a run began and never finished."""

import uuid
from dataclasses import dataclass, replace

from beam_pipeline.base.liveness import Owner
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.pointer import Pointer
from beam_pipeline.dataset.versions import current, deleting, ledger
from beam_pipeline.dataset.versions.deleting import DatasetFiles
from beam_pipeline.dataset.workspace import Workspace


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
        deleting.delete_files(replace(space, version=version), dataset_files)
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
