"""Whether a new version may replace the current one: --max-change, vanished images, and renumbered classes."""

from collections.abc import Sequence
from dataclasses import dataclass

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import class_table, layout, manifest, splits
from beam_pipeline.dataset.pointer import fingerprint_of
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import changes, image_changes
from beam_pipeline.dataset.versions.changes import ClassChanges
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, NotFound, ShortFile
from beam_pipeline.outcome import Changes
from beam_pipeline.planning.earlier_splits import have_same_options
from beam_pipeline.storage import urls

# Without --max-change: the share of a split that may vanish from the source while the options stay the same.
MAX_REMOVED = 0.2


class Refused(DataError):
    """The version is intact, and the options do not let it become the current one."""


@dataclass(frozen=True)
class Approval:
    """How a version that may be published differs from the current one."""

    # By split. One that could not be compared is missing.
    changes: dict[str, Changes]
    notes: tuple[str, ...]


def approve(space: Workspace, built: Sequence[Settings], previous: str) -> Approval:
    """Compares the version in `space`, whose splits have the settings `built`, with the version `previous`.

    Raises `Refused` if it must not replace that one.
    """
    folder, by_name = urls.join(space.root, previous), {settings.split: settings for settings in built}
    stored = splits.names_begun(folder)
    # For a split that the new version lacks.
    strictest = min(built, key=lambda settings: 2 if settings.max_change is None else settings.max_change)
    found: dict[str, Changes] = {}
    notes: list[str] = []
    for split in dict.fromkeys([*by_name, *(() if space.split else stored)]):
        settings = by_name.get(split, strictest)
        try:
            old, new = _open(folder, split), _open(space.output, split)
            if old is None and (split in stored or not stored):
                raise NotFound(f"{previous} has lost the manifest of {split}.")
            found[split], classes = _compare(previous, folder, old, new)
        except (DataError, NotFound, ShortFile) as damage:
            notes.append(_on_damage(space, previous, settings.max_change, damage))
            continue
        if excess := _excess(settings, found[split], old, new):
            raise Refused(
                f"The pointer stays on {previous}, since {excess}: {changes.describe(found[split])}. The new version "
                f"is in {space.output}. If the input is whole, run the command once with --max-change 100%, which "
                "publishes it."
            )
        refuse_renumbering(settings, classes, f"The pointer stays on {previous}")
        notes += classes.notes()
        if old and new and new.manifest.is_multi_label:
            notes.append("Note: lists of labels are not compared, so relabelled images have gone uncounted.")
        if old and new and not (old.manifest.source_hashes and new.manifest.source_hashes):
            notes.append(
                "Note: an earlier release built one of the two versions, so changed and renamed images cannot be told."
            )
    for name, command in ((layout.TFDS_INFO, "export tfds"), (layout.DALI, "export dali")):
        if name in space.store.names_in(folder):
            notes.append(f"Note: the new version lacks the files of `{command}`. Run that again.")
    return Approval(found, tuple(dict.fromkeys(notes)))


def refuse_renumbering(settings: Settings, classes: ClassChanges, consequence: str) -> None:
    """Raises `Refused` if a class gets another label, and no option says so. Its message starts with `consequence`."""
    if classes.renumbered and not (settings.allow_renumbering or settings.classes or settings.only_classes):
        causes = " ".join(classes.added_and_removed()) or "Their order has changed."
        raise Refused(
            f"{consequence}, since {classes.on_renumbering()}. {causes} If the input is whole, keep the labels: pass "
            "--classes with a file that lists the stored classes in their order, and then any new ones. "
            "Or pass --allow-renumbering."
        )


def _compare(previous: str, folder: str, old: Split | None, new: Split | None) -> tuple[Changes, ClassChanges]:
    # A split under a new name still has the dataset's classes.
    labelled = (other for other in splits.manifests_in(folder) if other.is_labelled)
    earlier = old.manifest if old else next(labelled, None) if new and new.manifest.is_labelled else None
    found, classes = image_changes.of_split(previous, old, new), ClassChanges()
    if earlier and new:
        classes = changes.of_classes(class_table.of_manifest(earlier), class_table.of_manifest(new.manifest))
    return classes.counted_in(found), classes


def _excess(settings: Settings, found: Changes, old: Split | None, new: Split | None) -> str | None:
    """How a split has changed more than is allowed, as part of a message. None if it has not."""
    if old is None:
        return None
    name, limit = old.manifest.split, settings.max_change
    if limit is not None:
        changed = f"{100 * found.share:.3g}% of {name} was removed, changed or relabelled"
        return f"{changed}, and --max-change allows {100 * limit:g}%" if found.share > limit else None
    # A split that is missing was dropped from the config, unless it was one of the source's folders.
    if not (_has_same_options(old, new) if new else settings.is_from_split_folders):
        return None
    if found.removed <= MAX_REMOVED * old.manifest.count:
        return None
    share = _count_vanished(settings, found, old, new) / old.manifest.count
    vanished = f"{100 * share:.3g}% of {name} has vanished, and without --max-change only {MAX_REMOVED:.0%} may"
    return vanished if share > MAX_REMOVED else None


def _count_vanished(settings: Settings, found: Changes, old: Split, new: Split | None) -> int:
    """How many of a split's removed images the source has lost, as far as the new version shows."""
    if settings.first or settings.per_class:  # New images take the place of others that the source still has.
        return found.removed - found.added
    if not (settings.holdout and new):
        return found.removed
    # An image may have been dealt to another side.
    sides = filter(None, (_open(new.folder, name) for name in (settings.split_in_source, *settings.holdout)))
    return min(found.removed, image_changes.count_missing(old, list(sides)))


def _has_same_options(old: Split, new: Split) -> bool:
    """Lists count by their flags alone, since a list that has lost rows is a source that has vanished too."""
    one, other = old.manifest.identity, new.manifest.identity
    flags, other_flags = ({title for title in x.inputs if title.startswith("--")} for x in (one, other))
    return flags == other_flags and have_same_options(one.options, other.options)


def _open(folder: str, split: str) -> Split | None:
    found = manifest.load(folder, split)
    return Split(folder, found) if found else None


def _on_damage(space: Workspace, previous: str, limit: float | None, damage: Exception) -> str:
    """The note on a previous version that cannot be compared. Raises `Refused` if --max-change needs the comparison."""
    is_a_repair = fingerprint_of(previous) == space.fingerprint
    if limit is not None and limit < 1 and not is_a_repair:
        raise Refused(
            f"The pointer stays on {previous}: that version is damaged, so --max-change has nothing to compare with. "
            f"Run the command once with --max-change 100%. The damage: {damage}"
        ) from damage
    return f"Note: {previous} is damaged, so changed images and renumbered classes may have gone uncounted."
