"""`rollback`: making an earlier version current again, under the same rules as a rebuild."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace

from beam_pipeline.base.liveness import Owner
from beam_pipeline.base.wording import examples, shorten
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.pointer import Pointer
from beam_pipeline.dataset.versions import current, ledger, listing
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, StorageError, UsageError
from beam_pipeline.storage import urls


@dataclass(frozen=True)
class RolledBack:
    """What `roll_back` did. If the version was current already, `previous` names it too."""

    version: str
    previous: str
    # Whether rebuilds now hold the previous version back.
    is_held_back: bool


def roll_back(
    root: str, split: str | None, wanted: str | None, owner: Owner, check: Callable[[str], None]
) -> RolledBack:
    """Moves the pointer to the version `wanted`, or else to the one before the current one.

    `check` is given the version's folder, and raises unless it is intact. Meanwhile the version is held, so that no
    rebuild prunes it. A rebuild that began before this call can no longer move the pointer after it.
    """
    (space, seen), *others = listing.pointers_in(root, split)
    if others:
        names = ", ".join(found.split for found, _ in [(space, seen), *others])
        raise UsageError(f"In {root}, each of {names} has its own pointer. Name one with --split.")
    space = replace(space, version=_choose(space, seen, wanted))
    hold = ledger.begin(space, uuid.uuid4().hex, owner)
    with ledger.leaving_on_error(space, hold):
        if not ledger.take_hold(space, hold):
            raise DataError(f"A rebuild is pruning {space.version}. Choose another version.")
        check(space.output)
        digests = current.content_digests(space.output)
        held_back = _to_hold_back(space, seen, digests)

        def moved(old: Pointer | None) -> Pointer:
            if old is None or old.current not in (seen.current, space.version):
                raise StorageError(f"A rebuild has moved {current.url_of(space)} meanwhile. Look at `versions` again.")
            new = old.moved_to(space.version, digests, max(hold.started, old.started + 1))
            history = tuple(sorted(new.history, key=lambda name: name in held_back))
            return replace(new, history=history, rolled_back=new.rolled_back | held_back)

        current.update(space, moved)
    ledger.leave(space, hold.id)
    workspace.tidy(space)
    return RolledBack(space.version, seen.current, seen.current in held_back)


def _to_hold_back(space: Workspace, pointer: Pointer, digests: dict[str, str]) -> dict[str, dict[str, str]]:
    """The entries of `Pointer.rolled_back` for the versions that came after this one, and differ from it."""
    if pointer.rolled_back_as(space.version, digests):  # Rolling forward does not mark the version it leaves as bad.
        return {}
    later = pointer.versions[: 1 if space.version in pointer.superseded else pointer.versions.index(space.version)]
    entries = {}
    for name in later:
        theirs = current.content_digests(urls.join(space.root, name))
        if theirs != digests:
            differing = (split for split in theirs | digests if theirs.get(split) != digests.get(split))
            entries[name] = {split: theirs.get(split, "") for split in differing} if theirs else {}
    return entries


def _choose(space: Workspace, pointer: Pointer, wanted: str | None) -> str:
    """A version may be named by its folder, or by the start of its name."""
    if wanted is None:
        earlier = [name for name in pointer.versions[1:] if name not in (*pointer.rolled_back, *pointer.superseded)]
        if not earlier:
            cause = "The current one is the first, or --keep has pruned those before it."
            raise DataError(f"{current.url_of(space)} lists no earlier version. {cause}")
        return earlier[0]
    start = urls.base_name(wanted.rstrip("/"))
    matches = [start] if start in pointer.versions else [name for name in pointer.versions if name.startswith(start)]
    if len(matches) != 1 or not start:
        problem = "several versions that start with" if matches else "no version"
        raise UsageError(
            f"{current.url_of(space)} lists {problem} {shorten(wanted)!r}. It has {examples(pointer.versions, 10)}."
        )
    return matches[0]
