"""Publish: runs the last guards on every split, gives the checked files their names, and writes the manifests."""

from dataclasses import replace
from functools import partial

from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.dataset import class_table, commit
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.guards import classes
from beam_pipeline.guards.md5 import check_md5, take_md5
from beam_pipeline.integrity import accounting
from beam_pipeline.outputs import dataset_files
from beam_pipeline.planning import carrying
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.stages.each_split import attempt
from beam_pipeline.stages.edges import Carried, Checked, DatasetState
from beam_pipeline.stages.stage import Step


def publish(dataset: DatasetState[Checked]) -> DatasetState[Finished]:
    """Makes the splits exist. Raises DataError, with nothing published, if a guard refuses any of them.

    If this is cut off, a rerun checks the splits that have a manifest, and goes on from the receipts of the others.
    If it runs twice, or a concurrent run is first, the manifest that is there counts.
    """
    finished = {split.run.space.split: split for split in dataset.splits if isinstance(split, Finished)}
    waiting = [split for split in dataset.splits if not isinstance(split, Finished)]
    others = dataset.run.publisher.other_splits(dataset.run.space, dataset.names) if waiting else []
    staged = [attempt(split, partial(_last_checks, split, others)) for split in waiting]
    # The checks may have taken minutes. There is no later look, since stopping then would leave half a dataset.
    dataset.run.channel.stop_if_failed()
    for split, own in zip(waiting, staged, strict=True):
        ending = own if isinstance(own, Finished) else attempt(split, partial(_commit, split.build, own))
        finished[split.run.space.split] = ending
    return dataset.with_splits(finished[name] for name in dataset.names)


def _last_checks(split: Checked | Carried, others: list[Manifest]) -> StagedSplit:
    """Raises unless the staged split may be published. Returns it with its MD5, if that was asked for."""
    settings, space = split.run.settings, split.run.space
    if isinstance(split, Carried):
        return carrying.as_staged(space)
    staged = split.split.load(space)
    accounting.hold_against_plan(split.conversion.load_shared(space).plan, staged.manifest, staged.locations)
    # Another split may have been published since JoinLabels.
    classes.check_against_stored(split.build, class_table.of_manifest(staged.manifest), others)
    md5 = take_md5(staged.manifest, staged.locations) if settings.md5 else None
    check_md5(settings, md5)
    if not settings.overwrite:
        dataset_files.refuse_foreign(space.output, dataset_files.formats_among(staged.locations))
    return replace(staged, manifest=replace(staged.manifest, binary_md5=md5))


def _commit(build: Build, staged: StagedSplit) -> Finished:
    """Gives the files their names, and writes the manifest."""
    space = build.run.space
    on_schema = list(classes.schema_warnings(space.output, staged.manifest))
    manifest, outdated = commit.publish(
        space,
        staged.manifest,
        staged.locations,
        overwrite=build.run.settings.overwrite,
        describe_dataset=lambda paths, new: dataset_files.update(space.output, dataset_files.formats_among(paths), new),
    )
    if outdated:
        commands = ", ".join(f"`{command}`" for command in outdated)
        build = build.noting(
            f"Removed the files that described the replaced split. To make them again, run {commands}."
        )
    return build.noting(*on_schema).finished("built", manifest, staged.reused, staged.files_reused)


PUBLISH = Step("Publish", publish)
