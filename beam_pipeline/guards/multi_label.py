"""Refuses what does not go with --multi-label: options that take one class per image, and splits that have one."""

from collections.abc import Sequence

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import LABELS
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.planning.builds import Build


def check_options(splits: Sequence[Settings]) -> None:
    """Raises `UsageError` unless the labelled splits of a job agree on --multi-label, and their options allow it."""
    by_kind = {settings.multi_label: settings.split for settings in splits if settings.is_labelled}
    if len(by_kind) > 1:
        raise UsageError(f"{_mixed(by_kind[True], by_kind[False])} Build all splits with it, or all without.")
    for settings in (settings for settings in splits if settings.multi_label):
        if settings.per_class:
            raise UsageError("--per-class needs one class per image. With --multi-label, pass --first instead.")
        if settings.holdout_counts:
            raise UsageError(
                "A count in --holdout is per class, and needs one class per image. With --multi-label, give a share, "
                "such as 10%."
            )
        if column := settings.kept_columns.get(LABELS.name):
            raise UsageError(
                f"--multi-label has its own feature {LABELS.name}. Rename yours with --keep-columns NEW={column}"
            )
        if settings.max_change is not None and settings.max_change < 1:
            raise UsageError(
                "--max-change counts relabelled images, and cannot do so with --multi-label. Leave it out. A rebuild "
                "still refuses vanished images and renumbered classes."
            )


def check_against_stored(build: Build, others: Sequence[Split]) -> list[str]:
    """Raises `DataError` if a labelled split would differ in --multi-label from one of the `others`, which stay.

    With --overwrite it returns a warning instead, since the splits may be replaced one by one.
    """
    settings, notes = build.run.settings, []
    for other in (split.manifest for split in others):
        if other.is_labelled and other.is_multi_label != settings.multi_label:
            mixed = _mixed(*((settings.split, other.split) if settings.multi_label else (other.split, settings.split)))
            if not (settings.overwrite or build.inputs.is_stored):
                raise DataError(
                    f"{mixed} Build all splits in {settings.output} with it or all without, and pass --overwrite to "
                    "replace them. Or choose another --output."
                )
            notes.append(f"Warning: {mixed} Build {other.split} again too.")
    return notes


def _mixed(several: str, one: str) -> str:
    return f"{several} has --multi-label and {one} does not, so a reader would get other kinds of labels from each."
