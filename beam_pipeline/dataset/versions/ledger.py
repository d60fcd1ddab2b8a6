"""The ledger of the rebuilds under way: the order in which they began, what they hold, and what they are deleting.

It is one file for each pointer, and every change is one compare-and-swap. A missing or damaged file counts as empty.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from beam_pipeline import storage
from beam_pipeline.base import serial
from beam_pipeline.base.liveness import Owner, has_ended
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.versions import current
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import StorageError

_FILE = "rebuilds.json"


@dataclass(frozen=True)
class Hold:
    """One run of `rebuild`, and the versions that it holds: no pruner deletes those while the run is alive."""

    id: str
    owner: Owner
    # Higher than that of every run that began before. It is the time in nanoseconds, unless some clock was ahead.
    started: int
    # The version that it checks or builds.
    version: str = ""
    # The version that was current when it began. It reuses that one's files.
    previous: str = ""
    # Whether it reads the inputs of only some splits, as `rebuild --split` does.
    is_partial: bool = False
    # The versions whose files it reads as an input or a list.
    inputs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Deletion:
    """Versions that one pruner is deleting. Their names are not used again until it has finished."""

    id: str
    owner: Owner
    versions: tuple[str, ...]


@dataclass(frozen=True)
class Ledger:
    """The rebuilds and the deletions of versions that are under way for one pointer."""

    holds: tuple[Hold, ...] = ()
    deletions: tuple[Deletion, ...] = ()

    def is_deleting(self, version: str) -> bool:
        return any(version in deletion.versions for deletion in self.deletions)

    def without(self, id: str) -> "Ledger":
        return Ledger(
            tuple(hold for hold in self.holds if hold.id != id),
            tuple(deletion for deletion in self.deletions if deletion.id != id),
        )


def begin(space: Workspace, id: str, owner: Owner) -> Hold:
    """Adds a run to the ledger, ordered after all earlier ones. A run must call this before it reads its inputs.

    A second call with the same `id` takes the place of the first.
    """

    def with_run(old: Ledger) -> Ledger:
        pointer = current.read(space)
        latest = max([pointer.started if pointer else 0, *(hold.started for hold in old.holds)])
        previous = pointer.current if pointer and not old.is_deleting(pointer.current) else ""
        ours = Hold(id, owner, max(time.time_ns(), latest + 1), previous=previous)
        return replace(old, holds=(*old.without(id).holds, ours))

    return _update(space, with_run).holds[-1]


@contextmanager
def leaving_on_error(space: Workspace, hold: Hold) -> Iterator[None]:
    """For the first steps of a run, whose failure nothing else would tidy up after."""
    try:
        yield
    except Exception:
        with suppress(StorageError):
            leave(space, hold.id)
            workspace.tidy(space)
        raise


def take_hold(space: Workspace, hold: Hold) -> bool:
    """Moves the run's hold to `space.version`. Returns False if a pruner is already deleting that version."""
    ours = replace(hold, version=space.version)

    def with_hold(old: Ledger) -> Ledger:
        if ours in old.holds or old.is_deleting(ours.version):
            return old
        return replace(old, holds=(*old.without(ours.id).holds, ours))

    return ours in _update(space, with_hold).holds


def has_older_run(space: Workspace, hold: Hold) -> bool:
    """Whether the ledger lists a run that began before this one, alive or not."""
    return any(other.started < hold.started for other in _read(space).holds)


def has_other_live_run(space: Workspace, hold: Hold) -> bool:
    """Whether another run that is still alive holds this version."""
    others = _read(space).without(hold.id).holds
    return any(other.version == space.version and not has_ended(other.owner) for other in others)


def mark(space: Workspace, id: str, owner: Owner, versions: Iterable[str], pointer_started: int) -> tuple[str, ...]:
    """Marks for deletion those of `versions` that no run holds, and those that dead pruners left. Returns them all.

    A run that seems to have ended loses its hold only if it began before `pointer_started`. Then, should it be alive
    after all, it can no longer move the pointer.
    """
    wanted = list(versions)

    def with_marks(old: Ledger) -> Ledger:
        holds = tuple(hold for hold in old.holds if hold.started >= pointer_started or not has_ended(hold.owner))
        live_deletions = tuple(deletion for deletion in old.deletions if not has_ended(deletion.owner))
        left_by_dead_pruners = [
            version for deletion in old.deletions if deletion not in live_deletions for version in deletion.versions
        ]
        taken = {version for hold in holds for version in (hold.version, hold.previous, *hold.inputs)} | {
            version for deletion in live_deletions for version in deletion.versions
        }
        deletable = tuple(
            version for version in dict.fromkeys([*wanted, *left_by_dead_pruners]) if version not in taken
        )
        if not deletable:
            return Ledger(holds, live_deletions)
        return Ledger(holds, (*live_deletions, Deletion(id, owner, deletable)))

    for deletion in _update(space, with_marks).deletions:
        if deletion.id == id:
            return deletion.versions
    return ()


def leave(space: Workspace, id: str) -> None:
    """Removes the hold or the deletion with this id. The file is deleted with its last entry."""
    _update(space, lambda old: old.without(id))


def _read(space: Workspace) -> Ledger:
    return _parse(space.store.read_all(space.shared(_FILE)))


def _parse(data: bytes | None) -> Ledger:
    with suppress(ValueError):
        return serial.unseal(Ledger, data or b"")
    return Ledger()


def _update(space: Workspace, change: Callable[[Ledger], Ledger]) -> Ledger:
    def changed(data: bytes | None) -> bytes | None:
        old = _parse(data)
        new = change(old)
        if new == old:
            return data
        return None if new == Ledger() else serial.seal(new)

    return _parse(storage.update(space.shared(_FILE), changed))
