"""Whether a checked version may replace the current one: what has changed, --max-change, and renumbered classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import class_table, layout, manifest, splits
from beam_pipeline.dataset.pointer import fingerprint_of
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import changes
from beam_pipeline.dataset.versions.changes import ClassChanges
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, NotFound, ShortFile
from beam_pipeline.outcome import Changes
from beam_pipeline.storage import urls


class Refused(DataError):
    """The version is sound, and the options do not let it become the current one."""


@dataclass(frozen=True)
class Approval:
    """How a version that may be published differs from the current one."""

    # By split. One that could not be compared is missing.
    changes: dict[str, Changes]
    notes: tuple[str, ...]


def approve(space: Workspace, of_splits: Sequence[Settings], previous: str) -> Approval:
    """Compares the run's version with `previous`, split by split. Raises `Refused` if it must not replace that."""
    limits = {settings.split: settings.max_change for settings in of_splits}
    lowest = min((limit for limit in limits.values() if limit is not None), default=None)
    dropped = [] if space.split else splits.names_begun(urls.join(space.root, previous))
    found: dict[str, Changes] = {}
    notes: list[str] = []
    for split in dict.fromkeys([*limits, *dropped]):
        limit = limits.get(split, lowest)
        try:
            found[split], classes, on_hashes = _compare(space, previous, split)
        except (DataError, NotFound, ShortFile) as damage:
            notes += _on_damage(space, previous, limit, damage)
            continue
        _refuse_too_much(space, split, found[split], limit)
        refuse_renumbering(of_splits[0], classes, previous)
        notes += [*classes.notes(), *on_hashes]
    return Approval(found, (*dict.fromkeys(notes), *_on_exports(space, previous)))


def refuse_renumbering(settings: Settings, classes: ClassChanges, previous: str) -> None:
    """For a whole dataset. Behind a `LATEST.<split>`, where it has always been allowed, it is a warning."""
    if classes.renumbered and settings.siblings and not settings.allow_renumbering:
        causes = " ".join(classes.added_and_removed()) or "Their order has changed."
        raise Refused(
            f"The pointer stays on {previous}, since {classes.on_renumbering()}. {causes} "
            "If the input is whole, keep the labels: name a file as `classes` that lists those of the current manifest "
            "in their order, and then any new ones. Or pass --allow-renumbering."
        )


def _compare(space: Workspace, previous: str, split: str) -> tuple[Changes, ClassChanges, list[str]]:
    folder = urls.join(space.root, previous)
    old, new, there = _open(folder, split), _open(space.output, split), splits.names_begun(folder)
    if old is None and (split in there or not there):
        raise NotFound(f"{previous} has lost the manifest of {split}.")
    lacks_hashes = old and new and not (changes.has_hashes(old) and changes.has_hashes(new))
    note = "Note: an earlier release built one of the two versions, so changed and renamed images cannot be told."
    found, classes = changes.of_split(previous, old, new)
    # A split under a new name still has the dataset's classes.
    labelled = (other for other in splits.manifests_in(folder) if other.is_labelled)
    if old is None and new and new.manifest.is_labelled and (other := next(labelled, None)):
        classes = changes.of_classes(class_table.of_manifest(other), class_table.of_manifest(new.manifest))
    return classes.counted_in(found), classes, [note] if lacks_hashes else []


def _on_exports(space: Workspace, previous: str) -> Iterator[str]:
    names = space.store.names_in(urls.join(space.root, previous))
    for name, command in ((layout.TFDS_INFO, "export tfds"), (layout.DALI, "export dali")):
        if name in names:
            yield f"Note: the new version lacks the files of `{command}`. Run that again."


def _open(folder: str, split: str) -> Split | None:
    found = manifest.load(folder, split)
    return Split(folder, found) if found else None


def _is_a_repair(space: Workspace, previous: str) -> bool:
    return fingerprint_of(previous) == space.fingerprint


def _on_damage(space: Workspace, previous: str, limit: float | None, damage: Exception) -> Iterator[str]:
    if limit is not None and limit < 1 and not _is_a_repair(space, previous):
        raise Refused(
            f"The pointer stays on {previous}: that version is damaged, so --max-change has nothing to compare with. "
            f"Run the command once with --max-change 100%. The damage: {damage}"
        ) from damage
    yield f"Note: {previous} is damaged, so changed images and renumbered classes may have gone uncounted."


def _refuse_too_much(space: Workspace, split: str, found: Changes, limit: float | None) -> None:
    if limit is not None and found.share > limit:
        raise Refused(
            f"The pointer stays on {found.previous}, since {100 * found.share:.3g}% of {split} was removed, changed or "
            f"relabelled, and --max-change allows {100 * limit:g}%: {changes.describe(found)}. The new version is in "
            f"{space.output}. If the input is whole, run the command once with --max-change 100%, which publishes it."
        )
