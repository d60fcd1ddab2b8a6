"""The claim on a split, and the folder for its unfinished work.

The claim is a create-only file, not a lock: it cannot expire. Builds with its fingerprint write the same bytes,
so they share it and its folder. A new claim names a new folder, so that nothing is inherited from a build that
failed on its input.
"""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from beam_pipeline import serial, storage
from beam_pipeline.errors import DataError, shorten
from beam_pipeline.formats import layout
from beam_pipeline.formats.manifest import Identity
from beam_pipeline.options import flag_of
from beam_pipeline.storage import Store, urls

_CHANNEL_FOLDER = re.compile(r"run-(\d+)-[0-9a-f]{32}")
_LONGEST_RUN_SECONDS = 7 * 24 * 3600
_WORK_FOLDER = re.compile(r"[0-9a-f]{16}-[0-9a-f]{8}")


@dataclass(frozen=True)
class Workspace:
    output: str
    split: str
    fingerprint: str
    # The work folder's name, once the split is claimed.
    name: str = ""

    @property
    def store(self) -> Store:
        return storage.store(self.output)

    def shared(self, *names: str) -> str:
        """A URL in the split's part of `_work`."""
        return urls.join(self.output, layout.WORK, self.split, *names)

    def url(self, *names: str) -> str:
        return self.shared(self.name, *names)

    def new_channel(self) -> str:
        """A folder for a cluster's workers to reach their driver. Its name tells `sweep` its age."""
        return self.shared(f"run-{int(time.time())}-{uuid.uuid4().hex}")


@dataclass(frozen=True)
class Claim:
    fingerprint: str
    folder: str
    identity: Identity


def claim(space: Workspace, identity: Identity, *, take_over: bool) -> Workspace:
    url = space.shared("claim.json")
    ours = Claim(space.fingerprint, space.name or f"{space.fingerprint}-{uuid.uuid4().hex[:8]}", identity)
    while True:
        data = space.store.read_all(url)
        held = _parse(data)
        if held and held.fingerprint == space.fingerprint:
            return replace(space, name=held.folder)
        if held and not take_over:
            raise _refusal(space, held, identity)
        if space.store.swap(url, data, serial.seal(ours)):
            return replace(space, name=ours.folder)


def refuse_other_holder(space: Workspace, identity: Identity) -> None:
    if (held := holder(space)) and held.fingerprint != space.fingerprint:
        raise _refusal(space, held, identity)


def holder(space: Workspace) -> Claim | None:
    return _parse(space.store.read_all(space.shared("claim.json")))


def release(space: Workspace) -> None:
    url = space.shared("claim.json")
    data = space.store.read_all(url)
    if (held := _parse(data)) and held.fingerprint == space.fingerprint:
        space.store.swap(url, data, None)


def sweep(space: Workspace) -> None:
    """Deletes the work that no claim covers, and what killed drivers left long ago."""
    root = space.shared()
    if urls.is_local(root):
        folders = set()
        with suppress(OSError):
            folders = set(os.listdir(root))
    else:
        folders = {stat.url[len(root) + 1 :].partition("/")[0] for stat in space.store.walk(root)}
    held = holder(space)  # Read second: a folder is made only after its claim.
    for folder in folders:
        channel = _CHANNEL_FOLDER.fullmatch(folder)
        forgotten = channel and int(channel[1]) < time.time() - _LONGEST_RUN_SECONDS
        if forgotten or (_WORK_FOLDER.fullmatch(folder) and not (held and folder == held.folder)):
            space.store.delete_tree(space.shared(folder))


def tidy(space: Workspace) -> None:
    sweep(space)
    if not holder(space):
        space.store.delete_unfinished(space.shared(""))
    space.store.remove_empty(space.shared(), urls.join(space.output, layout.WORK))


def difference(old: Identity, new: Identity) -> str:
    found = [
        *(f"{flag_of(name)} {change}" for name, change in _changes(old.options, new.options)),
        *(f"{name} {change}" for name, change in _changes(old.inputs, new.inputs)),
    ]
    more = f"; and {len(found) - 4:,} more" if len(found) > 4 else ""
    return "; ".join(found[:4]) + more or "another version of imagenet-beam made it"


def _refusal(space: Workspace, held: Claim, identity: Identity) -> DataError:
    return DataError(
        f"Another build of {space.split} in {space.output} is running or was interrupted, and this one differs: "
        f"{difference(held.identity, identity)}. Let it finish, or pass --overwrite to drop its work."
    )


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            changes = dict(_changes(before, after))
            yield from (
                [(name, changes["name"])] if "name" in changes else ((f"{name} {key}", x) for key, x in changes.items())
            )
        elif before != after:
            yield name, f"was {_shown(before)}, and is now {_shown(after)}"


def _shown(value: Any) -> str:
    return (
        shorten(",".join(map(str, value)) if isinstance(value, list) else str(value))
        if value not in (None, [])
        else "not given"
    )


def _parse(data: bytes | None) -> Claim | None:
    with suppress(ValueError):
        found = serial.unseal(Claim, data or b"")
        return found if _WORK_FOLDER.fullmatch(found.folder) else None
    return None
