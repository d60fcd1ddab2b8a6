"""The values that pass from stage to stage, with a type for each edge of the graph.

    Requested → Resolved → Claimed → Scanned → Listed → Planned → Converted → Staged → Checked → Finished

Any stage may end the build early with `Finished`, which the later ones pass on. No value here grows with the number of
images: what does is `Stored`. A job for a whole dataset has one such edge for each split, inside a `Together`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from beam_pipeline.channel import Channel
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import picture_defaults
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import Manifest, Origin
from beam_pipeline.dataset.stored import Packed, Stored
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.outcome import Outcome, Output
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.scans import Scan


@dataclass(frozen=True)
class Run:
    """What every job needs to know of the build that it belongs to. A copy goes with each."""

    # Once the inputs are resolved, `settings.input` is empty, since there may be thousands: see `Inputs`.
    settings: Settings
    channel: Channel
    space: Workspace
    # For `rebuild`: this run's entry in the ledger. In a dataset, only the run of the whole has it.
    hold: Hold | None = None


@dataclass(frozen=True)
class Inputs:
    """The inputs, pinned to what they were when the build began."""

    # What --input named, for messages.
    given: tuple[str, ...]
    sources: tuple[Source, ...]
    origin: Origin
    # The class tables of the dataset's other splits, which this one is to follow.
    tables: tuple[ClassTable, ...] = ()
    # The split is stored already, and keeps its labels whatever the others have.
    is_stored: bool = False
    # The files in the output folder that this or another split of the job reads, by their paths there.
    in_output: tuple[str, ...] = ()


@dataclass(frozen=True)
class Build:
    """A build whose inputs are resolved."""

    run: Run
    inputs: Packed[Inputs]
    # For the outcome.
    notes: tuple[str, ...]

    def noting(self, *notes: str) -> "Build":
        return replace(self, notes=(*self.notes, *notes))

    def with_space(self, space: Workspace) -> "Build":
        return replace(self, run=replace(self.run, space=space))


@dataclass(frozen=True)
class Requested:
    """The user's checked options. Nothing has been read yet."""

    run: Run


@dataclass(frozen=True)
class UnderWay:
    """The base of the edges between the first and the last."""

    build: Build

    @property
    def run(self) -> Run:
        return self.build.run


@dataclass(frozen=True)
class Resolved(UnderWay):
    """The inputs are pinned, and the fingerprint is known."""

    # Whether the output has a split with this fingerprint that spares the build if it is sound.
    is_published: bool


@dataclass(frozen=True)
class Claimed(UnderWay):
    """The split is claimed, and the build has a work folder."""

    # The numbers of the inputs that another split of the job lists for this one.
    listed_by_others: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Scanned(UnderWay):
    """The inputs' own members are listed, but not those of the archives among them."""

    scans: Stored[tuple[Scan, ...]]


@dataclass(frozen=True)
class Listed(UnderWay):
    """Every member is listed."""

    scans: Stored[tuple[Scan, ...]]


@dataclass(frozen=True)
class Planned(UnderWay):
    """The members have labels, an order and tasks."""

    conversion: Stored[Conversion]


@dataclass(frozen=True)
class Converted(UnderWay):
    """Every task has a receipt."""

    conversion: Stored[Conversion]
    placed: Stored[tuple[PlacedTask, ...]]


@dataclass(frozen=True)
class Staged(UnderWay):
    """The whole files lie in the work folder."""

    conversion: Stored[Conversion]
    # Still needed, to convert again whatever fails the check.
    placed: Stored[tuple[PlacedTask, ...]]
    split: Stored[StagedSplit]


@dataclass(frozen=True)
class Checked(UnderWay):
    """Every byte of the staged files has been read back, and is sound."""

    conversion: Stored[Conversion]
    split: Stored[StagedSplit]


@dataclass(frozen=True)
class Carried(UnderWay):
    """The split is claimed, and is to be taken over from the version before as it is."""


@dataclass(frozen=True)
class Finished:
    """The split is published, by this build or another, or the dry run is over. Only cleaning up is left."""

    run: Run
    outcome: Outcome
    # For a whole dataset: the end of each split.
    splits: tuple["Finished", ...] = ()


@dataclass(frozen=True)
class Together:
    """A whole dataset between two stages: its own run, and an edge for each split."""

    run: Run
    edges: tuple[UnderWay | Finished, ...]

    def with_edges(self, edges: Iterable[UnderWay | Finished]) -> "Together":
        """The dataset once its splits have come this far. Its workspace lists theirs, for when one fails."""
        reached = tuple(edges)
        space = replace(self.run.space, splits=tuple(edge.run.space for edge in reached))
        return Together(replace(self.run, space=space), reached)


Edge = Requested | UnderWay | Together | Finished


def request(settings: Settings, channel: Channel) -> Requested:
    """The graph's first element."""
    return Requested(Run(settings, channel, Workspace(settings.output, settings.split, fingerprint="")))


def finished(build: Build, status: str, manifest: Manifest, reused: int = 0, files_reused: int = 0) -> Finished:
    """The end of a build whose split has this manifest."""
    listed = manifest.files
    by_kind = ([file for file in listed if file.kind == kind] for kind in dict.fromkeys(file.kind for file in listed))
    outputs = (Output(files[0].kind, files[0].path, len(files), sum(file.size for file in files)) for files in by_kind)
    outcome = Outcome(
        status=status,
        split=manifest.split,
        folder=build.run.space.output,
        fingerprint=manifest.fingerprint,
        count=manifest.count,
        class_count=manifest.class_count,
        reused=reused,
        files_reused=files_reused,
        reencoded=manifest.reencoded,
        skipped=manifest.skipped,
        outputs=tuple(outputs),
        binary_md5=manifest.binary_md5,
        labelled=manifest.is_labelled,
        notes=(*manifest.notes, *picture_defaults.notes(build.run.settings, manifest), *build.notes),
    )
    return Finished(build.run, outcome)
