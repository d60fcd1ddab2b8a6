"""The versions in a root, as `versions` shows them and `rollback` chooses among them."""

from dataclasses import dataclass

from beam_pipeline.config.checking import checked_split
from beam_pipeline.dataset import layout, splits
from beam_pipeline.dataset.pointer import Pointer
from beam_pipeline.dataset.versions import current
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.outcome import Changes
from beam_pipeline.storage import urls


@dataclass(frozen=True)
class Version:
    """One version that a pointer lists. `versions --json` prints these fields."""

    name: str
    # The name of the pointer's file.
    pointer: str
    # current, earlier, rolled-back, or superseded if it was finished too late to become current.
    state: str
    # When a rebuild last made it current, in UTC. None if none did, or the first release did.
    time: str | None
    # The number of images in each split whose manifest is intact.
    counts: dict[str, int]
    class_count: int
    changes: Changes | None
    multi_label: bool


def pointers_in(root: str, split: str | None) -> list[tuple[Workspace, Pointer]]:
    """The root's pointers, or only that of `split`, each with its workspace. Raises if there is none."""
    names = splits.names_with_pointers(root)
    if split and splits.current_folder(root) != root:
        raise UsageError(f"{root} has one pointer for all splits, so they have no versions apart. Leave --split out.")
    spaces = [Workspace(root, name, "") for name in ([checked_split(split)] if split else names or [""])]
    found = [(space, pointer) for space in spaces if (pointer := current.read(space))]
    if not found:
        advice = f"There are pointers for {', '.join(names)}." if names else "Name what `rebuild` had as --output."
        raise DataError(f"{current.url_of(spaces[0])} does not exist, so there are no versions. {advice}")
    return found


def versions(root: str, split: str | None) -> list[Version]:
    """For each pointer: the current version, and then the others, newest first."""
    return [
        version
        for space, pointer in pointers_in(root, split)
        for version in sorted(
            (_describe(space, pointer, name) for name in pointer.versions),
            key=lambda version: (version.state == "current", version.time or ""),
            reverse=True,
        )
    ]


def _describe(space: Workspace, pointer: Pointer, name: str) -> Version:
    manifests = list(splits.manifests_in(urls.join(space.root, name)))
    publication = pointer.publications.get(name)
    states = {"current": (pointer.current,), "rolled-back": pointer.rolled_back, "superseded": pointer.superseded}
    return Version(
        name=name,
        pointer=layout.pointer(space.split),
        state=next((state for state, names in states.items() if name in names), "earlier"),
        time=publication.time if publication else None,
        counts={manifest.split: manifest.count for manifest in manifests},
        class_count=max((manifest.class_count for manifest in manifests), default=0),
        changes=publication.changes if publication else None,
        multi_label=any(manifest.is_multi_label for manifest in manifests),
    )
