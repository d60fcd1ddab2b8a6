"""ResolveInputs: pins each input to its version, takes the fingerprints, and looks for finished splits."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial

from beam_pipeline.base.wording import listed
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.dataset import commit, splits
from beam_pipeline.dataset.pointer import dataset_fingerprint
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError
from beam_pipeline.guards import classes, multi_label
from beam_pipeline.planning import carrying, earlier_splits, pinning, replaced_files
from beam_pipeline.planning.builds import Build
from beam_pipeline.publishing import versioned
from beam_pipeline.publishing.publisher import DryRun, InPlace
from beam_pipeline.run import Run
from beam_pipeline.sources import inputs, split_folders
from beam_pipeline.sources.inputs import Source
from beam_pipeline.stages.edges import DatasetRun, DatasetState, Requested, Resolved
from beam_pipeline.stages.stage import Step

SourcesOf = Callable[[tuple[str, ...]], tuple[Source, ...]]


def resolve(requested: Requested[DatasetSettings]) -> DatasetState[Resolved]:
    """Finds the inputs of all splits. Raises DataError if one is missing, or a split is stored built differently.

    It writes nothing but a rebuild's entry in the ledger.
    """
    channel = requested.run.channel
    sources_of = cache(partial(inputs.resolve, output=requested.settings.output))  # Splits often share their inputs.
    settings = _with_split_folders(requested.settings, requested.run.space, sources_of)
    space = replace(requested.run.space, split=settings.split)
    is_rebuild = settings.versioned and not settings.dry_run
    simple = nullcontext((DryRun() if settings.dry_run else InPlace(), space))
    with versioned.begin(settings, space, channel) if is_rebuild else simple as (publisher, space):
        if is_rebuild:  # A later run must have later inputs, so they are read after the ledger has ordered the runs.
            sources_of.cache_clear()
        builds = _pin_all(settings, DatasetRun(channel, space, publisher), sources_of)
        read = tuple(sorted({path for build in builds for path in build.inputs.in_output}))
        publisher, space = publisher.place(_of_all(space, builds), channel, read)
        placed = zip(builds, space.of_splits, strict=True)
        builds = [x.with_space(own).with_inputs(replace(x.inputs, in_output=read)) for x, own in placed]
        is_sorted_anew = any(map(classes.is_to_be_sorted_anew, builds))
        resolved = [_look_for_published(build, is_sorted_anew) for build in builds]
    notes = settings.remarks
    if lacking := [name for name in settings.carried if name not in {split.split for split in space.splits}]:
        notes += (f"Warning: this version lacks {listed(lacking)}, which no version before it has. Leave --split out.",)
    return DatasetState(DatasetRun(channel, space, publisher), (), notes).with_splits(resolved)


def _with_split_folders(settings: DatasetSettings, space: Workspace, sources_of: SourcesOf) -> DatasetSettings:
    """The settings with a split for each of the source's split folders, unless the options name the splits.

    Raises DataError if the inputs themselves are named for several splits, since they would be mixed.
    """
    whole, first, root = settings.if_split_folders, settings.splits[0], settings.output
    if whole is None:
        return settings
    if len(whole.to_build) == 1 and (whole.dry_run or splits.current_folder(root) == root):
        return settings  # --split picks a split of a dataset only where `rebuild` has made one.
    sources = sources_of(settings.input)
    found, named_for = split_folders.splits_of(sources, first.limits), split_folders.splits_in_names(sources)
    if not (found or len(named_for) > 1):
        return settings
    stored = None if first.force else commit.last_published(replace(space, split=first.split))
    if earlier_splits.mixes_split_folders(stored, sources):
        warning = (
            f"Warning: an earlier version mixed {listed(found or named_for)} here. Build them apart, with --force."
        )
    elif not (found or first.holdout):
        raise DataError(
            f"The inputs are named for {listed(named_for)}, and would be mixed in one split. Build each with its own "
            "--input and --split, or name the folder that holds them as --input. To mix them, pass --split all."
        )
    elif found and splits.names_with_pointers(root):
        warning = f"Warning: {root} keeps each split's versions apart. A new --output gets {listed(found)} together."
    else:
        return settings.for_split_folders(found)
    return replace(settings, remarks=(*settings.remarks, warning))


def _pin_all(settings: DatasetSettings, whole: DatasetRun, sources_of: SourcesOf) -> list[Build]:
    """A build for each split, in the order of the config."""
    in_previous = carrying.names_in_previous(whole.space) if settings.carried else ()
    wanted = [split for split in settings.splits if split.split not in settings.carried or split.split in in_previous]
    others = whole.publisher.other_splits(whole.space, [split.split for split in settings.splits])
    builds: dict[int, Build] = {}
    add_classes = partial(classes.follow_stored, others)
    for number in classes.leader_first(wanted):
        split = wanted[number]
        own = Workspace(settings.output, split.split, "", previous=whole.space.previous)
        run = Run(split, replace(whole.channel, split_number=number), own)
        try:
            with run.naming_errors():
                is_carried = split.split in settings.carried
                builds[number] = (
                    carrying.pin(run) if is_carried else pinning.pin(run, sources_of(split.input), add_classes)
                )
        except DataError:
            if not settings.split:
                pinning.refuse_missing_files(settings)
            raise
        if split.is_labelled and not is_carried:
            earlier = classes.earlier_table(own, split.siblings, others)
            builds[number] = builds[number].with_inputs(replace(builds[number].inputs, earlier_table=earlier))
        if len(builds) == 1 and split.is_labelled:
            add_classes = partial(classes.follow_leader, builds[number].run.space)
    multi_label.check_options([build.run.settings for build in builds.values()])
    return [builds[number] for number in sorted(builds)]


def _of_all(space: Workspace, builds: Sequence[Build]) -> Workspace:
    """The job's workspace, with those of its splits and the fingerprint that names a version of them all."""
    of_splits = {build.run.space.split: build.run.space.fingerprint for build in builds}
    fingerprint = of_splits[space.split] if space.split else dataset_fingerprint(of_splits)
    return replace(space, fingerprint=fingerprint, splits=tuple(build.run.space for build in builds))


def _look_for_published(build: Build, is_sorted_anew: bool) -> Resolved:
    """Whether the output has this very split. Raises DataError if it has another that may not be replaced."""
    settings, space = build.run.settings, build.run.space
    with build.run.naming_errors():
        found = commit.existing(space, build.inputs.origin, overwrite=settings.overwrite)
        if found is None:
            return Resolved(build, is_published=False)
        is_forced = settings.force or (is_sorted_anew and not build.is_carried)
        changed = None if is_forced else replaced_files.what_changed(build, Split(space.output, found))
        if changed and not settings.overwrite:
            raise commit.built_differently(space, changed)
    is_replaced = is_forced or bool(changed)
    edition = found.edition + 1 if is_replaced else found.edition
    return Resolved(build.with_space(replace(space, edition=edition)), is_published=not is_replaced)


RESOLVE_INPUTS = Step("ResolveInputs", resolve)
