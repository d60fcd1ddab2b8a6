"""Publish: runs the last guards on every split, gives the checked files their names, and writes the manifests."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from beam_pipeline.dataset import class_table, commit
from beam_pipeline.dataset.splits import Split
from beam_pipeline.guards import classes, leaks
from beam_pipeline.guards.md5 import check_md5, take_md5
from beam_pipeline.integrity import accounting
from beam_pipeline.outputs import dataset_files
from beam_pipeline.planning import carrying
from beam_pipeline.planning.builds import Finished
from beam_pipeline.stages.each_split import attempt
from beam_pipeline.stages.edges import Carried, Checked, DatasetState, Ready, UnderWay
from beam_pipeline.stages.stage import Step


def publish(dataset: DatasetState[Checked]) -> DatasetState[Finished]:
    """Makes the splits exist. Raises DataError, with the output as it was, if a guard refuses any of them.

    Every split that is replaced loses its manifest before any new one gets its own. So if this is cut off, the
    finished splits are all old or all new. A rerun then checks those, and goes on from the receipts of the others.
    If this runs twice, or a concurrent run is first, the manifest that is there counts.
    """
    splits: list[UnderWay | Finished] = list(dataset.splits)

    def for_all(step: Callable[..., UnderWay | Finished]) -> None:
        splits[:] = [split if isinstance(split, Finished) else attempt(split, partial(step, split)) for split in splits]

    if not all(isinstance(split, Finished) for split in splits):
        others = dataset.other_splits()
        for_all(partial(_guard, others, [leaks.of_split(split) for split in (*others, *dataset.kept_splits())]))
        # The guards may have taken minutes. There is no later look, since stopping then would leave half a dataset.
        dataset.run.channel.stop_if_failed()
        for step in (_confirm, _withdraw, _commit):
            for_all(step)
    return dataset.with_splits(split for split in splits if isinstance(split, Finished))


def _guard(others: Sequence[Split], contents: list[leaks.Contents], split: Checked | Carried) -> Ready:
    """Raises unless the staged split may be published, and adds it to `contents`. Takes its MD5 if asked to."""
    settings, space = split.run.settings, split.run.space
    if isinstance(split, Carried):
        return Ready(split.build, carrying.as_staged(space))
    staged, plan = split.split.load(space), split.conversion.load_shared(space).plan
    accounting.check_against_plan(plan, staged.manifest, staged.locations)
    # Another split may have been published since JoinLabels, and now the images' hashes are known.
    classes.check_against_stored(split.build, class_table.of_manifest(staged.manifest), others)
    own = leaks.of_split(Split(space.output, staged.manifest, staged_urls=staged.locations), plan)
    notes = leaks.check(own, contents)
    contents.append(own)
    md5 = take_md5(staged.manifest, staged.locations) if settings.md5 else None
    check_md5(settings, md5)
    if not settings.overwrite:
        dataset_files.refuse_foreign(space.output, dataset_files.formats_among(staged.locations))
    return Ready(split.build.noting(*notes), replace(staged, manifest=replace(staged.manifest, binary_md5=md5)))


def _confirm(split: Ready) -> Ready | Finished:
    found = commit.confirm(
        split.run.space, split.staged.manifest, split.staged.locations, overwrite=split.run.settings.overwrite
    )
    return split.build.finished("built", found, split.staged.reused, split.staged.files_reused) if found else split


def _withdraw(split: Ready) -> Ready:
    commit.withdraw(split.run.space)
    return split


def _commit(split: Ready) -> Finished:
    space, staged = split.run.space, split.staged
    notes = list(classes.schema_warnings(space.output, staged.manifest))
    manifest, outdated = commit.publish(
        space,
        staged.manifest,
        staged.locations,
        overwrite=split.run.settings.overwrite,
        describe_dataset=lambda paths, new: dataset_files.update(space.output, dataset_files.formats_among(paths), new),
    )
    if outdated:
        commands = ", ".join(f"`{command}`" for command in outdated)
        notes.append(f"Removed the files that described the replaced split. To make them again, run {commands}.")
    return split.build.noting(*notes).finished("built", manifest, staged.reused, staged.files_reused)


PUBLISH = Step("Publish", publish)
