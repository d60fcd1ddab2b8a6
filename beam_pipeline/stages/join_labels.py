"""JoinLabels: gives each member its label and its split, runs the guards that need no pixels, and cuts tasks."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from beam_pipeline.base.serial import digest
from beam_pipeline.conversion import reuse, work_files
from beam_pipeline.conversion.plan import Plan, expected_output, read_members
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import class_table
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import LABELS, Column, Identity
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.stored import store
from beam_pipeline.guards import classes, leaks, multi_label, own_inputs, room
from beam_pipeline.outcome import Outcome, Sample
from beam_pipeline.outputs import registry
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.planning.make_plan import make_plan
from beam_pipeline.run import Run
from beam_pipeline.selection.identical import KnownCopies
from beam_pipeline.stages.each_split import attempt
from beam_pipeline.stages.edges import Carried, DatasetState, Listed, Planned, stored_split
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import mounts, urls


@dataclass
class _Known:
    """What a split must fit. It grows as the splits are planned, one after the other."""

    # The stored splits that stay beside those of the job.
    others: Sequence[Split]
    # The images of those, and of the job's splits so far.
    contents: list[leaks.Contents]
    # By the name of a split that --holdout deals.
    copies: dict[str, KnownCopies]
    # The columns of the first split with each --map, by the `_map_of` its identity.
    columns: dict[str, tuple[Column, ...]]
    # The class table of the first labelled split.
    leader: ClassTable | None = None

    def add_table(self, table: ClassTable) -> None:
        self.leader = self.leader or replace(table, is_in_this_job=True)
        classes.refuse_disagreement(table, self.leader)


def join_labels(dataset: DatasetState[Listed]) -> DatasetState[Planned]:
    """Plans every split, and raises DataError before anything is converted if a guard refuses. A dry run ends here.

    The plans are made anew on every run: that is quick, and then no damage to one can outlast a run.
    """
    reached: dict[int, Planned | Carried | Finished] = {
        number: split for number, split in enumerate(dataset.splits) if not isinstance(split, Listed)
    }
    if len(reached) == len(dataset.splits):
        return dataset.with_splits(reached.values())
    others, kept = dataset.other_splits(), dataset.kept_splits()
    columns = {_map_of(split.manifest.identity): split.manifest.columns for split in (*others, *kept)}
    known = _Known(others, [leaks.of_split(split) for split in (*others, *kept)], defaultdict(dict), columns)
    for number in classes.leader_first([split.run.settings for split in dataset.splits]):
        split = dataset.splits[number]
        if isinstance(split, Listed):
            reached[number] = attempt(split, partial(_plan, split, known))
        elif split.run.settings.is_labelled:
            stored = stored_split(split).manifest
            if isinstance(split, Finished) and known.leader and split.run.settings.min_class_size:
                classes.refuse_other_large_classes(stored, known.leader)
            known.add_table(class_table.of_manifest(stored))
            if isinstance(split, Carried) and known.leader:
                classes.refuse_outdated_schema(stored, known.leader)
    room.require_room_for_all([(x.run, x.conversion) for x in reached.values() if isinstance(x, Planned)])
    return dataset.with_splits(reached[number] for number in sorted(reached))


def _plan(listed: Listed, known: _Known) -> Planned | Finished:
    run, build, settings = listed.run, listed.build, listed.run.settings
    if known.leader and classes.follows_a_table(build.inputs.origin.identity):
        build = build.with_inputs(replace(build.inputs, tables=(known.leader,), earlier_table=None))
    step, copies = _map_of(build.inputs.origin.identity), known.copies[settings.split_in_source]
    plan = make_plan(build, listed.scans.load(run.space), copies, known.columns.get(step, ()))
    known.columns.setdefault(step, plan.schema.columns)
    build = build.noting(*_guard(build, plan, known))
    if settings.dry_run:
        return Finished(run, _outcome_of_dry_run(build, plan))
    libraries = work_files.code_versions(settings)
    conversion = Conversion(
        settings,
        run.space,
        plan,
        run_id=run.channel.run_id(),
        libraries=libraries,
        shares_a_disk=_shares_a_disk(run),
        previous=None if settings.force else reuse.find_previous(run.space, plan, libraries),
    )
    room.make_room_to_convert(run, conversion)
    return Planned(build, store(run.space, conversion))


def _map_of(identity: Identity) -> str:
    return digest(identity.options.get("map"))


def _guard(build: Build, plan: Plan, known: _Known) -> list[str]:
    """Runs every guard that needs only the plan, and adds the split to what is `known`. Returns their notes."""
    settings, inputs, notes = build.run.settings, build.inputs, []
    own_inputs.refuse_replacing(build.run, plan, inputs.in_output)
    if settings.is_labelled:
        table = ClassTable(settings.split, plan.schema.class_count, plan.schema.classes, plan.numbering)
        table = class_table.with_stated_numbering(table, settings.numbering)
        notes += classes.check_against_stored(build, table, known.others)
        notes += multi_label.check_against_stored(build, known.others)
        notes += classes.check_against_earlier(build, table)
        known.add_table(table)
    contents = leaks.of_plan(plan, inputs.origin.identity)
    leaks.check(contents, known.contents)  # Its notes need the hashes, so Publish gives them.
    known.contents.append(contents)
    return notes


def _outcome_of_dry_run(build: Build, plan: Plan) -> Outcome:
    settings = build.run.settings
    return Outcome(
        status="dry-run",
        split=settings.split,
        folder=settings.output,
        fingerprint=build.run.space.fingerprint,
        count=plan.count,
        class_count=plan.schema.class_count,
        empty_classes=plan.schema.class_count - len(plan.label_counts) if settings.has_one_label else 0,
        skipped=plan.skipped,
        outputs=tuple(expected_output(settings, plan, x) for x in registry.stored_by(settings, plan.schema)),
        samples=tuple(_samples_with_lists(plan)) if settings.multi_label else plan.samples,
        labelled=settings.is_labelled,
        multi_label=settings.multi_label,
        tfrecord_label_offset=settings.added_to_labels,
        notes=(*plan.notes, *build.notes),
    )


def _samples_with_lists(plan: Plan) -> Iterator[Sample]:
    members = (member for task in plan.tasks for member in read_members(task)[0])
    for sample, member in zip(plan.samples, members, strict=False):
        labels = tuple(json.loads(member.columns)[LABELS.name])
        names = (f"{known.id} {known.name}".strip() for known in map(plan.schema.class_of, labels))
        yield replace(sample, labels=labels, class_name=" | ".join(filter(None, names)))


def _shares_a_disk(run: Run) -> bool:
    """Whether all workers may write into one file of the work folder at once."""
    if not urls.is_local(run.space.root):
        return False
    if run.channel.local:
        return not mounts.is_fuse(run.space.url())
    # A cluster may run a task again after the check, and nothing proves that --map would give the same pixels.
    return run.channel.has_coherent_disk and not run.settings.map


JOIN_LABELS = Step("JoinLabels", join_labels)
