"""ResolveInputs for a dataset: pins every split's inputs, and takes the fingerprint that names a version of all."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from beam_pipeline import storage
from beam_pipeline.base.wording import listed
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import commit
from beam_pipeline.dataset.pointer import dataset_fingerprint
from beam_pipeline.dataset.versions import choosing
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, naming_split
from beam_pipeline.guards import own_inputs
from beam_pipeline.guards.classes import pin_tables, pin_to_leader
from beam_pipeline.guards.holdouts import refuse_overlap
from beam_pipeline.sources import inputs
from beam_pipeline.stages import resolve_inputs
from beam_pipeline.stages.datasets import carrying
from beam_pipeline.stages.datasets.one_class_table import leader_first
from beam_pipeline.stages.edges import Build, Requested, Resolved, Run, Together
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import urls
from beam_pipeline.tables import files

_MAX_MISSING_SHOWN = 10


def resolve(requested: Requested) -> Together:
    """Finds the inputs of all splits, and refuses an output that holds any of them built differently."""
    run = requested.run
    if run.settings.dry_run:
        builds = _pin_all(run)
        return Together(_of_dataset(run, builds), tuple(map(resolve_inputs.for_a_dry_run, builds)))
    if not run.settings.versioned:
        builds = _pin_all(run)
        for build in builds:
            commit.refuse_other_kind_of_root(build.run.space, versioned=False)
        return _look_for_published(_of_dataset(run, builds), builds)
    with resolve_inputs.entering_the_ledger(run) as (run, hold):
        builds = _pin_all(run)
        run = _of_dataset(run, builds)
        hold = own_inputs.holding_versions(run.space, hold, builds[0])
        return _look_for_published(replace(run, hold=hold, space=choosing.hold_latest(run.space, hold)), builds)


def _pin_all(run: Run) -> list[Build]:
    """A build for each split, in the config's order."""
    basis = run.space.basis
    splits = [split for split in run.settings.splits if not split.is_carried or carrying.is_in(run.space, split.split)]
    builds: dict[int, Build] = {}
    pin = pin_tables
    for number in leader_first(splits):
        settings = splits[number]
        space = Workspace(settings.output, settings.split, "", basis=basis)
        own = Run(settings, replace(run.channel, split_number=number), space)
        try:
            with naming_split(settings.split):
                builds[number] = carrying.pin(own) if settings.is_carried else resolve_inputs.pin_inputs(own, pin)
        except DataError:
            _refuse_missing_files(run.settings)
            raise
        if len(builds) == 1 and settings.is_labelled:
            pin = partial(pin_to_leader, builds[number].run.space)
    carried = [build.inputs.unpack().origin.identity for build in builds.values() if build.run.settings.is_carried]
    for settings in run.settings.to_build:
        refuse_overlap(settings, carried)
    return own_inputs.shared_by(builds[number] for number in sorted(builds))


def _of_dataset(run: Run, builds: Sequence[Build]) -> Run:
    """The run of the whole. Its settings are cut down, since a copy goes with each job."""
    spaces = tuple(build.run.space for build in builds)
    fingerprint = dataset_fingerprint({space.split: space.fingerprint for space in spaces})
    remarks = run.settings.remarks
    if lacking := [split.split for split in run.settings.splits if split.split not in {x.split for x in spaces}]:
        remarks += (
            f"Warning: this version lacks {listed(lacking)}, which no version before it has. Leave --split out.",
        )
    return replace(
        run,
        settings=replace(run.settings, input=(), splits=(), remarks=remarks),
        space=replace(run.space, fingerprint=fingerprint, splits=spaces),
    )


def _look_for_published(run: Run, builds: Sequence[Build]) -> Together:
    def look(build: Build, space: Workspace) -> Resolved:
        with naming_split(space.split):
            return resolve_inputs.look_for_published(build.with_space(space))

    return Together(run, ()).with_edges(map(look, builds, run.space.of_splits))


def _refuse_missing_files(settings: Settings) -> None:
    """Names all that is missing at once, so that the user need not find out one download after the other."""
    users: dict[str, list[str]] = {}
    for split in settings.to_build:
        for location in dict.fromkeys((*split.input, *filter(files.is_url, split.named_files))):
            users.setdefault(location, []).append(split.split)
    missing = [location for location in users if not inputs.exists(location, settings.output)]
    if not missing:
        return
    for folder in {url.rpartition("/")[0] for url in missing}:
        if not urls.is_web(folder) and storage.stat(folder):
            raise DataError(f"{folder} is a file, and the config looks for files in it. Name its folder with --input.")
    lines = [f"  {urls.display(url)}, for {listed(users[url])}" for url in missing[:_MAX_MISSING_SHOWN]]
    if len(missing) > len(lines):
        lines.append(f"  and {len(missing) - len(lines):,} more")
    whole = [split.split for split in settings.to_build if not any(split.split in users[url] for url in missing)]
    advice = "Check --input and the config." + (f" --split {whole[0]} builds what is there." if whole else "")
    raise DataError("The dataset's inputs are not all there. Missing:", *lines, advice)


RESOLVE_INPUTS: Step[Requested, Together] = Step(resolve_inputs.RESOLVE_INPUTS.name, resolve)
