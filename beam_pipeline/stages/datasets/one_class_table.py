"""JoinLabels for a dataset: one split, the leader, numbers the classes, and the others take its table."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import class_table, manifest, splits
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.stored import pack
from beam_pipeline.dataset.versions import changes
from beam_pipeline.errors import DataError
from beam_pipeline.guards.changes import refuse_renumbering
from beam_pipeline.guards.classes import follows_a_table
from beam_pipeline.guards.room import require_room_for_all
from beam_pipeline.labels.other_splits import way_out
from beam_pipeline.planning.make_plan import make_plan
from beam_pipeline.stages import join_labels
from beam_pipeline.stages.each_split import SplitEdge, attempt
from beam_pipeline.stages.edges import Carried, Finished, Listed, Planned, Run, Together
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import urls


def leader_first(splits: Sequence[Settings]) -> list[int]:
    """The splits' numbers, from the one that is likeliest to have every class: train, or the first with labels."""
    return sorted(range(len(splits)), key=lambda at: (not splits[at].is_labelled, splits[at].split != "train"))


def join(together: Together) -> Together:
    """Plans every split, and refuses before anything is converted if a label would mean two things."""
    edges = list(together.edges)
    if not any(isinstance(edge, Listed) for edge in edges):
        return together
    leader: ClassTable | None = None
    for number in leader_first([edge.run.settings for edge in edges]):
        edge, table = edges[number], None
        if isinstance(edge, Listed):
            joined = attempt(edge, partial(_plan, edge, leader))
            edges[number], table = (joined, None) if isinstance(joined, Finished) else joined
        table = table or _stored_table(edges[number])
        if edge.run.settings.is_labelled:
            leader = leader or replace(table, is_in_this_job=True)
            _refuse_disagreement(table, leader)
            _hold_against_the_version_before(together.run, table)
    require_room_for_all([edge for edge in edges if isinstance(edge, Planned)])
    return together.with_edges(edges)


def _plan(listed: Listed, leader: ClassTable | None) -> tuple[Planned | Finished, ClassTable]:
    inputs, settings = listed.build.inputs.unpack(), listed.run.settings
    if leader and follows_a_table(inputs.origin.identity):
        listed = replace(listed, build=replace(listed.build, inputs=pack(replace(inputs, tables=(leader,)))))
    plan = make_plan(listed)
    table = ClassTable(settings.split, plan.schema.class_count, plan.schema.classes, plan.numbering)
    return join_labels.prepare(listed, plan), class_table.with_stated_numbering(table, settings.numbering)


def _stored_table(edge: SplitEdge) -> ClassTable:
    space = edge.run.space
    folder = urls.join(space.root, space.basis) if isinstance(edge, Carried) else space.output
    return class_table.of_manifest(splits.open_split(folder, space.split).manifest)


def _refuse_disagreement(table: ClassTable, leader: ClassTable) -> None:
    conflict = class_table.conflict(table, leader)
    if not conflict and not class_table.are_related(table, leader):
        conflict = f"{table.split} and {leader.split} have no class in common"
    if conflict:
        raise DataError(f"A dataset has one class table, and its splits disagree: {conflict}. {way_out(leader)}")


def _hold_against_the_version_before(run: Run, table: ClassTable) -> None:
    """Refuses renumbering as CleanUp would, but before the hours of converting; and any change to one split's table."""
    space, before = run.space, None
    with suppress(DataError):
        before = manifest.load(urls.join(space.root, space.basis), table.split) if space.basis else None
    if before is None:
        return
    old = class_table.of_manifest(before)
    refuse_renumbering(run.settings, changes.of_classes(old, table), space.basis)
    if old.version != table.version and run.hold and run.hold.is_partial and len(space.splits) > 1:
        raise DataError(f"The classes of {table.split} have changed, and all splits share them. Leave --split out.")


JOIN_LABELS: Step[Together, Together] = Step(join_labels.JOIN_LABELS.name, join)
