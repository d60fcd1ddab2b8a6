"""Publish: holds the index against the plan, gives the checked files their names, and then writes the manifest."""

from dataclasses import replace

from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.dataset import class_table, commit
from beam_pipeline.guards.classes import check_classes
from beam_pipeline.guards.md5 import check_md5, take_md5
from beam_pipeline.integrity import accounting
from beam_pipeline.outputs import dataset_files, one_schema
from beam_pipeline.stages.edges import Build, Checked, Finished, finished
from beam_pipeline.stages.stage import Step


def publish(checked: Checked) -> Finished:
    """Makes the split exist for readers.

    If this is cut off, the split has no manifest, and a rerun goes on from the receipts. If it runs twice, or a twin
    is first, the manifest that is there counts.
    """
    staged = last_checks(checked)
    # The checks may have taken minutes. There is no later look, since stopping then would leave half a split.
    checked.run.channel.stop_if_failed()
    return commit_split(checked.build, staged)


def last_checks(checked: Checked) -> StagedSplit:
    """Raises unless the staged split may be published. Returns it with its MD5, if that was asked for."""
    settings, space = checked.run.settings, checked.run.space
    staged = checked.split.load(space)
    accounting.hold_against_plan(checked.conversion.load_shared(space).plan, staged.manifest, staged.locations)
    # Another split may have come since JoinLabels.
    check_classes(checked.build, class_table.of_manifest(staged.manifest))
    md5 = take_md5(staged.manifest, staged.locations) if settings.md5 else None
    check_md5(settings, md5)
    if not settings.may_replace:
        dataset_files.refuse_foreign(space.output, dataset_files.formats_among(staged.locations))
    return replace(staged, manifest=replace(staged.manifest, binary_md5=md5))


def commit_split(build: Build, staged: StagedSplit) -> Finished:
    """Gives the files their names, and writes the manifest."""
    space = build.run.space
    on_schema = list(one_schema.warnings(space.output, staged.manifest))
    manifest, outdated = commit.publish(
        space,
        staged.manifest,
        staged.locations,
        overwrite=build.run.settings.may_replace,
        describe_dataset=lambda paths, new: dataset_files.update(space.output, dataset_files.formats_among(paths), new),
    )
    if outdated:
        commands = ", ".join(f"`{command}`" for command in outdated)
        note = f"Removed the files that described the replaced split. To make them again, run {commands}."
        build = build.noting(note)
    return finished(build.noting(*on_schema), "built", manifest, staged.reused, staged.files_reused)


PUBLISH: Step[Checked, Finished] = Step("Publish", publish)
