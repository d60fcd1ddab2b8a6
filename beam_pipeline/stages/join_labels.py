"""JoinLabels: gives each member its label and its split, runs the guards that need no pixels, and cuts tasks."""

from dataclasses import replace
from functools import partial

from beam_pipeline.conversion import reuse, work_files
from beam_pipeline.conversion.plan import Plan, expected_output
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import class_table, splits
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.stored import store
from beam_pipeline.guards import classes, own_inputs, room
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import registry
from beam_pipeline.planning import carrying
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.planning.make_plan import make_plan
from beam_pipeline.run import Run
from beam_pipeline.stages.each_split import attempt
from beam_pipeline.stages.edges import Carried, DatasetState, Listed, Planned
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import mounts, urls


def join_labels(dataset: DatasetState[Listed]) -> DatasetState[Planned]:
    """Plans every split, and raises DataError before anything is converted if a guard refuses. A dry run ends here.

    The plans are made anew on every run: that is quick, and then no damage to one can outlast a run.
    """
    reached: dict[int, Planned | Carried | Finished] = {}
    has_work = any(isinstance(split, Listed) for split in dataset.splits)
    others = dataset.run.publisher.other_splits(dataset.run.space, dataset.names) if has_work else []
    leader: ClassTable | None = None
    for number in classes.leader_first([split.run.settings for split in dataset.splits]):
        split, table = dataset.splits[number], None
        if isinstance(split, Listed):
            planned = attempt(split, partial(_plan, split, leader, others))
            reached[number], table = (planned, None) if isinstance(planned, Finished) else planned
        else:
            reached[number] = split
        if has_work and split.run.settings.is_labelled:
            table = table or class_table.of_manifest(_stored(reached[number]))
            leader = leader or replace(table, is_in_this_job=True)
            classes.refuse_disagreement(table, leader)
            classes.refuse_renumbering_early(split.run, table, any(isinstance(x, Carried) for x in dataset.splits))
    room.require_room_for_all([(x.run, x.conversion) for x in reached.values() if isinstance(x, Planned)])
    return dataset.with_splits(reached[number] for number in sorted(reached))


def _plan(listed: Listed, leader: ClassTable | None, others: list[Manifest]) -> tuple[Planned | Finished, ClassTable]:
    """One split's next state, and its class table. `others` are the stored splits that stay beside the job's."""
    run, build = listed.run, listed.build
    if leader and classes.follows_a_table(build.inputs.origin.identity):
        build = build.with_inputs(replace(build.inputs, tables=(leader,)))
    plan = make_plan(build, listed.scans.load(run.space))
    table = ClassTable(run.settings.split, plan.schema.class_count, plan.schema.classes)
    own_inputs.refuse_replacing(run, plan, build.inputs.in_output)
    build = build.noting(*classes.check_against_stored(build, table, others))
    table = class_table.with_stated_numbering(replace(table, numbering=plan.numbering), run.settings.numbering)
    if run.settings.dry_run:
        return Finished(run, _outcome_of_dry_run(build, plan)), table
    libraries = work_files.code_versions(run.settings)
    conversion = Conversion(
        run.settings,
        run.space,
        plan,
        run_id=run.channel.run_id(),
        libraries=libraries,
        shares_a_disk=_shares_a_disk(run),
        previous=None if run.settings.force else reuse.find_previous(run.space, plan, libraries),
    )
    room.make_room_to_convert(run, conversion)
    return Planned(build, store(run.space, conversion)), table


def _stored(split: Planned | Carried | Finished) -> Manifest:
    """The manifest of a split that this job does not build."""
    space = split.run.space
    return (
        carrying.previous_split(space) if isinstance(split, Carried) else splits.open_split(space.output, space.split)
    ).manifest


def _outcome_of_dry_run(build: Build, plan: Plan) -> Outcome:
    settings = build.run.settings
    return Outcome(
        status="dry-run",
        split=settings.split,
        folder=settings.output,
        fingerprint=build.run.space.fingerprint,
        count=plan.count,
        class_count=plan.schema.class_count,
        skipped=plan.skipped,
        outputs=tuple(expected_output(settings, plan, format) for format in registry.written_by(settings)),
        samples=plan.samples,
        labelled=settings.is_labelled,
        notes=(*plan.notes, *build.notes),
    )


def _shares_a_disk(run: Run) -> bool:
    """Whether all workers may write into one file of the work folder at once."""
    if not urls.is_local(run.space.root):
        return False
    return not mounts.is_fuse(run.space.url()) if run.channel.local else run.channel.has_coherent_disk


JOIN_LABELS = Step("JoinLabels", join_labels)
