"""One class table for a dataset: pinning the other splits' tables as an input, and holding a build against them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import class_table, commit, splits, workspace
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import CLASS_TABLE_INPUT, Identity, Manifest
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError
from beam_pipeline.labels.other_splits import way_out
from beam_pipeline.outputs import one_schema, registry
from beam_pipeline.stages.edges import Build, Run


@dataclass(frozen=True)
class Pinned:
    """A build's identity with the tables that it follows. `Inputs` describes the other fields."""

    identity: Identity
    tables: tuple[ClassTable, ...]
    is_stored: bool = False


def pin_tables(run: Run, identity: Identity) -> Pinned:
    """Adds the other splits' class tables to a build's identity.

    A split that is stored or under way keeps the tables that it began with, so a later split does not put it out of
    date. Only a change to a table that it took does.
    """
    settings = run.settings
    others = _stored_tables(settings)
    if not settings.force:
        if (stored := _stored(run)) and _without_tables(stored.identity) == identity:
            own = class_table.of_manifest(stored)
            if (taken := _still_there(stored.identity, others)) is not None:
                return Pinned(stored.identity, taken, is_stored=True)
            if not any(class_table.are_related(own, other) for other in others):  # The split that it followed is gone.
                return Pinned(stored.identity, (own,), is_stored=True)
        claim = None if settings.versioned or settings.dry_run else workspace.holder(run.space)
        is_resumed = claim and not claim.released and _without_tables(claim.identity) == identity
        if claim and is_resumed and (taken := _still_there(claim.identity, others)) is not None:
            return Pinned(claim.identity, taken)
    if not others:
        return Pinned(identity, ())
    versions = " ".join(sorted({table.version for table in others}))
    return Pinned(replace(identity, inputs=identity.inputs | {CLASS_TABLE_INPUT: versions}), tuple(others))


def pin_to_leader(leader: Workspace, run: Run, identity: Identity) -> Pinned:
    """Adds to a split's identity that it takes the class table of `leader`, which is built in the same job.

    That table is not known yet, so the leader's fingerprint stands for it. A split that was stored by itself, before
    the leader or after it, stays up to date.
    """
    stored = None if run.settings.force else _stored(run)
    if stored and _without_tables(stored.identity) == identity:
        published = commit.up_to_date(leader)
        names_of_table = {leader.fingerprint, published and class_table.of_manifest(published).version}
        if names_of_table.issuperset(stored.identity.inputs.get(CLASS_TABLE_INPUT, "").split()):
            return Pinned(stored.identity, (), is_stored=True)
    return Pinned(replace(identity, inputs=identity.inputs | {CLASS_TABLE_INPUT: leader.fingerprint}), ())


def follows_a_table(identity: Identity) -> bool:
    return CLASS_TABLE_INPUT in identity.inputs


def check_classes(build: Build, own: ClassTable) -> list[str]:
    """Refuses a table that disagrees with that of a split which is in the folder now. Returns notes for the summary.

    A stored split keeps its labels. So does one that replaces another with classes that the user has named: there
    would be no way to change a dataset's classes otherwise.
    """
    settings = build.run.settings
    if not settings.is_labelled:
        return []
    is_ordered = settings.may_replace and bool(settings.classes or settings.only_classes)
    may_differ = is_ordered or build.inputs.unpack().is_stored
    sharing = one_schema.splits_sharing(build.run.space.output, settings.split, registry.written_by(settings))
    notes = []
    for other in _stored_tables(settings):
        if conflict := class_table.conflict(own, other):
            if not may_differ:
                raise DataError(
                    f"{settings.output} would hold splits that disagree: {conflict}. {_advice(build, other)}"
                )
            notes.append(f"Warning: the splits disagree on their classes: {conflict}. Build {other.split} again too.")
        elif not class_table.are_related(own, other):
            if other.split in sharing and not may_differ:
                raise DataError(
                    f"This split and {other.split} have no class in common, and readers of {sharing[other.split]} take "
                    f"one list of classes for all splits in {settings.output}. Choose another --output, or give each "
                    "split the same --classes with the classes of all, and --overwrite."
                )
            notes.append(f"Note: this split and {other.split} have no class in common, so each has its own labels.")
    return notes


def _advice(build: Build, other: ClassTable) -> str:
    if other.version not in {table.version for table in build.inputs.unpack().tables}:
        return f"The split {other.split} came meanwhile. Run the same command again to take its classes."
    return way_out(other)


def stored_beside(settings: Settings) -> list[Manifest]:
    """The splits that are stored beside this one, and that this job will leave as they are."""
    if _is_in_a_version_of_a_dataset(settings):
        return []
    return splits.manifests_except(settings.output, (settings.split, *settings.siblings))


def _stored_tables(settings: Settings) -> list[ClassTable]:
    return [class_table.of_manifest(manifest) for manifest in stored_beside(settings) if manifest.is_labelled]


def _is_in_a_version_of_a_dataset(settings: Settings) -> bool:
    """Such a version follows from its config and inputs alone, whatever the root held before."""
    return settings.versioned and bool(settings.siblings)


def _stored(run: Run) -> Manifest | None:
    if _is_in_a_version_of_a_dataset(run.settings):
        return None
    with suppress(DataError):
        return splits.open_split(run.settings.output, run.settings.split).manifest
    return None


def _without_tables(identity: Identity) -> Identity:
    return replace(
        identity, inputs={name: value for name, value in identity.inputs.items() if name != CLASS_TABLE_INPUT}
    )


def _still_there(identity: Identity, others: Sequence[ClassTable]) -> tuple[ClassTable, ...] | None:
    """The tables that an identity names, or None if no split has one of them any more."""
    versions = set(identity.inputs.get(CLASS_TABLE_INPUT, "").split())
    taken = tuple(table for table in others if versions & {table.version, table.fingerprint})
    return taken if versions <= {name for table in taken for name in (table.version, table.fingerprint)} else None
