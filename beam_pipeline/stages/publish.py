"""Publish: holds the index against the plan, gives the checked files their names, and then writes the manifest."""

from dataclasses import replace

from beam_pipeline.dataset import class_table, commit
from beam_pipeline.integrity import accounting
from beam_pipeline.outputs import dataset_files, one_schema
from beam_pipeline.stages.common.classes import check_classes
from beam_pipeline.stages.common.edges import Checked, Finished, finished
from beam_pipeline.stages.common.md5 import check_md5, take_md5
from beam_pipeline.stages.common.stage import Step


def publish(checked: Checked) -> Finished:
    """Makes the split exist for readers.

    If this is cut off, the split has no manifest, and a rerun goes on from the receipts. If it runs twice, or a twin
    is first, the manifest that is there counts.
    """
    build, settings, space = checked.build, checked.run.settings, checked.run.space
    staged = checked.split.load(space)
    accounting.hold_against_plan(checked.conversion.load_shared(space).plan, staged.manifest, staged.locations)
    check_classes(build, class_table.of_manifest(staged.manifest))  # Another split may have come since JoinLabels.
    md5 = take_md5(staged.manifest, staged.locations) if settings.md5 else None
    check_md5(settings, md5)
    on_schema = list(one_schema.warnings(space.output, staged.manifest))
    if not settings.may_replace:
        dataset_files.refuse_foreign(space.output, dataset_files.formats_among(staged.locations))
    # The checks above may have taken minutes. There is no later look, since stopping then would leave half a split.
    checked.run.channel.stop_if_failed()
    manifest, outdated = commit.publish(
        space,
        replace(staged.manifest, binary_md5=md5),
        staged.locations,
        overwrite=settings.may_replace,
        describe_dataset=lambda paths, new: dataset_files.update(space.output, dataset_files.formats_among(paths), new),
    )
    if outdated:
        commands = ", ".join(f"`{command}`" for command in outdated)
        note = f"Removed the files that described the replaced split. To make them again, run {commands}."
        build = build.noting(note)
    return finished(build.noting(*on_schema), "built", manifest, staged.reused, staged.files_reused)


PUBLISH: Step[Checked, Finished] = Step("Publish", publish)
