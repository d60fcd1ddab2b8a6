"""The values that pass from stage to stage, with a type for each edge of the graph.

Between the first stage and the last, an edge is a `DatasetState`, which holds the state of each split:

    Resolved → Claimed → Scanned → Listed → Planned → Converted → Staged → Checked → Ready → Finished

A split may be `Finished` early, or be `Carried`, and later stages then pass it on. No value here grows with the number
of images. What does grow lies in the work folder, and a `Stored` refers to it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.splits import Split, open_split
from beam_pipeline.dataset.stored import Stored
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.planning import carrying
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.publishing.publisher import DryRun, Publisher
from beam_pipeline.run import Run
from beam_pipeline.sources.scans import Scan

Options = TypeVar("Options", bound=JobSettings)
State = TypeVar("State")
NextState = TypeVar("NextState")


@dataclass(frozen=True)
class DatasetRun:
    """What any worker needs in order to end the whole job if it fails. A copy goes with each job of a stage."""

    channel: Channel
    # The workspace of the whole job. It lists those of the splits.
    space: Workspace
    publisher: Publisher


@dataclass(frozen=True)
class Requested(Generic[Options]):
    """The graph's first element: the user's checked options. Nothing has been read yet."""

    run: DatasetRun
    settings: Options


def request(settings: Options, channel: Channel) -> Requested[Options]:
    """The first element for a job. Until ResolveInputs chooses a publisher, a failure leaves nothing to undo."""
    return Requested(DatasetRun(channel, Workspace(settings.output, settings.split, ""), DryRun()), settings)


@dataclass(frozen=True)
class UnderWay:
    """The base of the states of a split that is not finished."""

    build: Build

    @property
    def run(self) -> Run:
        return self.build.run


@dataclass(frozen=True)
class Resolved(UnderWay):
    """The inputs are pinned, and the fingerprint is known."""

    # Whether the output has a split with this fingerprint. If that is intact, nothing needs building.
    is_published: bool


@dataclass(frozen=True)
class Claimed(UnderWay):
    """The split is claimed, and has a work folder."""

    # The numbers of its inputs that another split of the job lists for it.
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
    """The split's members have labels, an order and tasks."""

    conversion: Stored[Conversion]


@dataclass(frozen=True)
class Converted(UnderWay):
    """Every task has a receipt."""

    conversion: Stored[Conversion]
    placed: Stored[tuple[PlacedTask, ...]]
    # The suffix of the links through which every task has read its tensors back. Empty if not all have.
    link_suffix: str


@dataclass(frozen=True)
class Staged(UnderWay):
    """The whole files lie in the work folder."""

    conversion: Stored[Conversion]
    # Still needed, to convert again whatever fails the check.
    placed: Stored[tuple[PlacedTask, ...]]
    split: Stored[StagedSplit]
    # As in `Converted`.
    link_suffix: str


@dataclass(frozen=True)
class Checked(UnderWay):
    """Every byte of the staged files has been read back, and is intact."""

    conversion: Stored[Conversion]
    split: Stored[StagedSplit]


@dataclass(frozen=True)
class Ready(UnderWay):
    """The guards have passed. This state stays inside Publish, so it may hold the manifest itself."""

    staged: StagedSplit


@dataclass(frozen=True)
class Carried(UnderWay):
    """The split is claimed, and is to be carried over from the previous version as it is."""


@dataclass(frozen=True)
class DatasetState(Generic[State]):
    """A dataset between two stages. Each split that is being built has reached `State`."""

    run: DatasetRun
    splits: tuple[State | Carried | Finished, ...]
    # For the summary, on the dataset as a whole.
    notes: tuple[str, ...] = ()

    def other_splits(self) -> list[Split]:
        """The stored splits that readers will find beside those of this job."""
        return self.run.publisher.other_splits(self.run.space, [split.split for split in self.run.space.splits])

    def kept_splits(self) -> list[Split]:
        """Those of this job's splits that it does not build."""
        return [stored_split(split) for split in self.splits if isinstance(split, Carried | Finished)]

    def with_splits(self, states: Iterable[NextState | Carried | Finished]) -> "DatasetState[NextState]":
        """The dataset once its splits have reached these states. Its workspace takes over their claims and version."""
        reached = tuple(states)
        spaces = tuple(state.run.space for state in reached if isinstance(state, UnderWay | Finished))
        space = replace(self.run.space, version=spaces[0].version, splits=spaces)
        return DatasetState(replace(self.run, space=space), reached, self.notes)


def stored_split(split: Carried | Finished) -> Split:
    """The files of a split that is not being built. Raises DataError if its manifest is gone."""
    space = split.run.space
    return carrying.previous_split(space) if isinstance(split, Carried) else open_split(space.output, space.split)
