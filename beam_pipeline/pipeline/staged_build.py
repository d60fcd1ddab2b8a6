"""What `WriteExamples` does without Beam: checking its options, starting the graph on staged packs, cleaning up."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from beam_pipeline.base.wording import examples
from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.config.settings import OPTIONS, Settings
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.stored import store
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import Error, UsageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import registry
from beam_pipeline.request import settings_from_keywords
from beam_pipeline.stages.each_split import attempt
from beam_pipeline.stages.edges import Claimed, DatasetState, Listed, Requested, request
from beam_pipeline.stages.stage import Step
from beam_pipeline.staging import labels, listing
from beam_pipeline.staging.listing import Listing
from beam_pipeline.staging.packs import Pack
from beam_pipeline.tables import files

_FROM_THE_ELEMENTS = "The elements have the images, with their names, labels and columns."
# The options of `build` that have no meaning here, each with the reason or the way out.
_REFUSED = {
    **{
        name: _FROM_THE_ELEMENTS
        for name, option in OPTIONS.items()
        if option.group == "labels" and name not in ("classes", "multi_label")
    },
    **dict.fromkeys(("input", "input_md5", "on_missing_image", "config", "dataset"), _FROM_THE_ELEMENTS),
    **dict.fromkeys(
        ("include", "select", "exclude", "only_classes", "min_class_size", "on_unlabelled"),
        "Put a beam.Filter before it.",
    ),
    "keep_columns": "Every further key becomes a column. Remove or rename keys with a beam.Map before it.",
    "dry_run": "It has to stage the images in the output, and a dry run writes nothing there.",
}
# With these, the graph takes each label as it is, and does not divide the images by their folders or by a column.
_AS_GIVEN = {"labels_from": "cls", "numbering": "zero", "split_column": "none"}


@dataclass(frozen=True)
class StagedBuild:
    """What one `WriteExamples` is to build. Its input, labels and columns are filled in by `first_edge`."""

    settings: DatasetSettings
    # A class file's content, if the classes were given as a list.
    class_list: bytes

    @property
    def space(self) -> Workspace:
        """The split in whose part of `_work` the elements are staged."""
        return Workspace(self.settings.output, self.settings.splits[0].split, "")

    @property
    def reserved_names(self) -> frozenset[str]:
        """The names that no column may have."""
        return frozenset(name for x in registry.written_by(self.settings.splits[0]) for name in x.reserved_names)


def from_keywords(output: Any, classes: Any, options: Mapping[str, Any]) -> StagedBuild:
    """Checks the arguments of `WriteExamples`. Raises UsageError for one that is unknown, wrong, or has no meaning."""
    given = {name: value for name, value in options.items() if value is not None}
    if refused := [name for name, value in given.items() if name in _REFUSED and value is not False]:
        raise UsageError(f"WriteExamples has no option {refused[0]}. {_REFUSED[refused[0]]}")
    is_list = classes is not None and not isinstance(classes, str | os.PathLike)
    if is_list and (isinstance(classes, Mapping | set | frozenset) or not isinstance(classes, Iterable)):
        raise UsageError(f"`classes` takes a list of names in label order, or a file, not a {type(classes).__name__}.")
    class_file = f"member:{listing.CLASS_LIST}" if is_list else classes
    given |= _AS_GIVEN | {"input": listing.SOURCE_NAME, "output": output, "classes": class_file}
    settings = settings_from_keywords(given, None, None)
    first = settings.splits[0]
    if first.classes and not is_list and not files.is_url(first.classes):
        raise UsageError(f"{classes} does not exist. Give `classes` as a file, or as a list of names.")
    return StagedBuild(settings, labels.class_file_of(list(classes), first.limits) if is_list else b"")


def first_edge(build: StagedBuild, folder: str, packs: Iterable[Pack]) -> Requested[DatasetSettings]:
    """Lists the packs in the staging `folder`, and returns the first edge. Raises as `listing.write` does."""
    settings = build.settings
    found = listing.write(folder, packs, settings.splits[0], build.class_list)
    return request(replace(settings, splits=tuple(_for_listing(split, found) for split in settings.splits)), Channel())


def delete_staged(outcome: Outcome, build: StagedBuild, folder: str, began_ns: int) -> Outcome:
    """Once the split is published: deletes the staging `folder`, and those that were last written before `began_ns`.

    Those are of runs that failed or were killed, or that this one has overtaken.
    """
    try:
        workspace.sweep_staged(build.space, began_ns)
        workspace.delete_run_folder(build.space, folder)
    except Error as error:  # Readers have the split by now, so the run has not failed.
        return outcome.noting(f"Warning: not all staged images were deleted, and the next run tries again. {error}")
    return outcome


def _for_listing(split: Settings, found: Listing) -> Settings:
    split = replace(split, input=(found.url,), keep_columns=found.columns)
    if found.columns and not any(x.stores_columns for x in registry.written_by(split)):
        warning = (
            f"Warning: the columns {examples(found.columns, 8)} are not stored, since {', '.join(split.write)} has no "
            "place for them. Add parquet or tfrecord to `write`."
        )
        split = replace(split, remarks=(*split.remarks, warning))
    if found.is_labelled:
        return split
    if split.per_class:
        raise UsageError("per_class needs labels, and the elements have none. Use `first` instead.")
    return replace(split, labels_from="none", numbering=None)


def _take_listing(dataset: DatasetState[Claimed]) -> DatasetState[Listed]:
    def listed(split: Claimed) -> Listed:
        scans = tuple(map(listing.scan_of, split.build.inputs.sources))
        return Listed(split.build, store(split.run.space, scans))

    return dataset.with_splits(attempt(x, partial(listed, x)) if isinstance(x, Claimed) else x for x in dataset.splits)


# It takes the place of ListMembers and ListInnerArchives, since staging has listed every image.
TAKE_LISTING = Step("TakeListing", _take_listing)
