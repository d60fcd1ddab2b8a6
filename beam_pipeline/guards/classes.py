"""One class table for a dataset: which table a split takes, and refusing one in which a label would mean two things.

A split that is built by itself follows the splits that are stored beside it. In a dataset, one split, the leader, does
so, and the others follow the leader. The table that a split follows is part of its fingerprint.

A split that replaces another keeps that one's labels, and puts new classes at the end.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import class_table, commit, splits, workspace
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import CLASS_TABLE_INPUT, Identity, Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import changes
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError
from beam_pipeline.guards.changes import refuse_renumbering
from beam_pipeline.labels.other_splits import way_out
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.planning.builds import Build, Inputs
from beam_pipeline.run import Run


def leader_first(splits: Sequence[Settings]) -> list[int]:
    """The splits' numbers, starting with the leader: train, or else the first split with labels."""
    return sorted(range(len(splits)), key=lambda at: (not splits[at].is_labelled, splits[at].split != "train"))


def follow_stored(others: Sequence[Split], run: Run, inputs: Inputs) -> Inputs:
    """The inputs with the class tables of `others`, the splits that stay in the output.

    A split that is stored or under way keeps the tables that it began with. So a later split does not put it out of
    date, and only a change to a table that it took does.
    """
    identity, tables = inputs.origin.identity, _tables_of(others)
    if stored := _stored_with(identity, run):
        own = class_table.of_manifest(stored)
        if (taken := _still_there(stored.identity, tables)) is not None:
            return _with(inputs, stored.identity, taken, is_stored=True)
        if not any(class_table.are_related(own, other) for other in tables):  # The split that it followed is gone.
            return _with(inputs, stored.identity, (own,), is_stored=True)
    claim = None if run.settings.force else workspace.holder(run.space)
    is_resumed = claim and not claim.released and _without_tables(claim.identity) == identity
    if claim and is_resumed and (taken := _still_there(claim.identity, tables)) is not None:
        return _with(inputs, claim.identity, taken)
    if not tables:
        return inputs
    return _with(inputs, _following(identity, " ".join(sorted({table.version for table in tables}))), tables)


def follow_leader(leader: Workspace, run: Run, inputs: Inputs) -> Inputs:
    """The inputs of a split that takes the class table of `leader`, which is built in the same job.

    That table is not known yet, so the leader's fingerprint stands for it. A split that was built by itself, before
    the leader or after it, stays up to date.
    """
    if stored := _stored_with(inputs.origin.identity, run):
        published = commit.up_to_date(leader)
        names_of_table = {leader.fingerprint, published and class_table.of_manifest(published).version}
        if names_of_table.issuperset(stored.identity.inputs.get(CLASS_TABLE_INPUT, "").split()):
            return _with(inputs, stored.identity, (), is_stored=True)
    return _with(inputs, _following(inputs.origin.identity, leader.fingerprint), ())


def earlier_table(space: Workspace, siblings: Sequence[str], others: Sequence[Split]) -> ClassTable | None:
    """The table whose labels a split is to keep: its own stored one, or else that of one of its job's other splits.

    There is none if it disagrees with one of the `others`, which stay in the output and so decide.
    """
    stored = (commit.last_published(replace(space, split=name)) for name in dict.fromkeys((space.split, *siblings)))
    table = next((class_table.of_manifest(found) for found in stored if found and found.is_labelled), None)
    return None if not table or any(class_table.conflict(table, other) for other in _tables_of(others)) else table


def is_to_be_sorted_anew(build: Build) -> bool:
    """Whether --allow-renumbering would change the labels of a split that is otherwise up to date."""
    settings = build.run.settings
    may_renumber = settings.allow_renumbering and settings.overwrite and not build.is_carried
    return bool(may_renumber and (found := commit.up_to_date(build.run.space)) and found.has_kept_labels)


def follows_a_table(identity: Identity) -> bool:
    """Whether the split takes its class table from another split."""
    return CLASS_TABLE_INPUT in identity.inputs


def refuse_disagreement(table: ClassTable, leader: ClassTable) -> None:
    """Raises DataError unless a split's table fits that of the leader."""
    conflict = class_table.conflict(table, leader)
    if not conflict and not class_table.are_related(table, leader):
        conflict = f"{table.split} and {leader.split} have no class in common"
    if conflict:
        raise DataError(f"A dataset has one class table, and its splits disagree: {conflict}. {way_out(leader)}")


def refuse_other_large_classes(stored: Manifest, leader: ClassTable) -> None:
    """Raises DataError if a split that stays was built with --min-class-size, and did not take the leader's classes."""
    if leader.classes and stored.classes != leader.classes:
        raise DataError(
            f"--min-class-size keeps other classes in {leader.split} than the stored {stored.split} has. "
            "Pass --force --allow-renumbering to build all splits with those."
        )


def refuse_outdated_schema(carried: Manifest, leader: ClassTable) -> None:
    """Raises DataError if a carried split lacks the leader's new classes, in a format whose readers would mind."""
    has_one_schema = any(format.has_one_schema and carried.of_kind(format.kind) for format in registry.FORMATS)
    if has_one_schema and carried.class_count != leader.count:
        raise DataError(f"The classes of {leader.split} have changed, and all splits share them. Leave --split out.")


def check_against_earlier(build: Build, own: ClassTable) -> list[str]:
    """Raises DataError if `own` gives a class of the replaced split another label. Returns notes on what has changed.

    That happens where the source numbers its classes itself. For `rebuild`, `guards.changes` gives the notes.
    """
    earlier, space = build.inputs.earlier_table, build.run.space
    if earlier is None:
        return []
    found = changes.of_classes(earlier, own)
    refuse_renumbering(
        build.run.settings,
        found,
        f"The pointer stays on {space.previous}" if space.previous else "The stored split stays",
    )
    return [] if space.version else list(found.notes())


def check_against_stored(build: Build, own: ClassTable, others: Sequence[Split]) -> list[str]:
    """Raises DataError if the table `own` disagrees with that of a split that stays. Returns notes for the summary.

    A split that is stored already may disagree. So may one that replaces another with classes that the user has named:
    there would be no way to change a dataset's classes otherwise.
    """
    settings, inputs = build.run.settings, build.inputs
    if not settings.is_labelled:
        return []
    may_differ = inputs.is_stored or (settings.overwrite and bool(settings.classes or settings.only_classes))
    formats = registry.written_by(settings)
    sharing = {other.split: names for other, names in _sharing_a_schema(build.run.space.output, own.split, formats)}
    notes = []
    for other in _tables_of(others):
        if conflict := class_table.conflict(own, other):
            if not may_differ:
                came_meanwhile = other.version not in {table.version for table in inputs.tables}
                again = f"The split {other.split} came meanwhile. Run the same command again to take its classes."
                advice = again if came_meanwhile else way_out(other)
                raise DataError(f"{settings.output} would hold splits that disagree: {conflict}. {advice}")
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


def schema_warnings(folder: str, own: Manifest) -> Iterator[str]:
    """A warning for each split in `folder` that has other classes or columns than `own`, where readers mind that."""
    for other, shared in _sharing_a_schema(folder, own.split, [x for x in registry.FORMATS if own.of_kind(x.kind)]):
        differences = []
        if columns := sorted({column.name for column in set(own.columns) ^ set(other.columns)}):
            differences.append(f"the presence or type of {', '.join(columns)}")
        if own.is_labelled and other.is_labelled:  # A test split is expected to lack boxes and classes.
            if own.has_boxes != other.has_boxes:
                differences.append("the presence of boxes")
            if own.class_count != other.class_count:
                differences.append("the number of classes")
        if differences:
            yield (
                f"Warning: this split and {other.split} differ in {' and in '.join(differences)}. "
                f"Readers of {shared} take one schema for a dataset, and may omit those or open no split. "
                "Build all with the same --boxes, --keep-columns and --classes"
                + (", and the same steps." if own.identity.options.keys() & {"map", "compute"} else ".")
            )


def _sharing_a_schema(folder: str, split: str, formats: Sequence[OutputFormat]) -> Iterator[tuple[Manifest, str]]:
    """TFDS and Hugging Face take one schema for all splits. Yields each other split with the shared formats."""
    formats = [format for format in formats if format.has_one_schema]
    for other in splits.manifests_in(folder) if formats else ():
        shared = [format.name for format in formats if other.of_kind(format.kind)]
        if shared and other.split != split:
            yield other, ", ".join(shared)


def _tables_of(stored: Sequence[Split]) -> tuple[ClassTable, ...]:
    return tuple(class_table.of_manifest(split.manifest) for split in stored if split.manifest.is_labelled)


def _stored_with(identity: Identity, run: Run) -> Manifest | None:
    """The stored split, if it has these options and inputs, and --force does not replace it."""
    with suppress(DataError):
        stored = splits.open_split(run.settings.output, run.settings.split).manifest
        return stored if _without_tables(stored.identity) == identity and not run.settings.force else None
    return None


def _with(inputs: Inputs, identity: Identity, tables: tuple[ClassTable, ...], *, is_stored: bool = False) -> Inputs:
    return replace(inputs, origin=replace(inputs.origin, identity=identity), tables=tables, is_stored=is_stored)


def _following(identity: Identity, names_of_tables: str) -> Identity:
    return replace(identity, inputs=identity.inputs | {CLASS_TABLE_INPUT: names_of_tables})


def _without_tables(identity: Identity) -> Identity:
    return replace(identity, inputs={key: value for key, value in identity.inputs.items() if key != CLASS_TABLE_INPUT})


def _still_there(identity: Identity, others: Sequence[ClassTable]) -> tuple[ClassTable, ...] | None:
    """The tables that an identity names, or None if no split has one of them any more."""
    versions = set(identity.inputs.get(CLASS_TABLE_INPUT, "").split())
    taken = tuple(table for table in others if versions & {table.version, table.fingerprint})
    return taken if versions <= {name for table in taken for name in (table.version, table.fingerprint)} else None
