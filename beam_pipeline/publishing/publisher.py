"""The interface through which the stages claim and publish splits, and its two simple forms.

`InPlace` is for `build`, and `DryRun` for a job that publishes nothing. `versioned.py` has the form for `rebuild`.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Protocol

from beam_pipeline.channel import Channel
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import commit, splits, workspace
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.integrity import read_back
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs.format import Fault
from beam_pipeline.planning.builds import Build, Finished

_MAX_PROBLEMS_NOTED = 3

# The faults that each job found in a published split. There are no jobs if the split is not published.
Check = Sequence[list[Fault]]


class Publisher(Protocol):
    """Decides where a job's splits go, and when readers see them. `space` is always the workspace of the whole job."""

    def other_splits(self, space: Workspace, names: Collection[str]) -> list[Split]:
        """The stored splits that readers will find beside the job's splits, which have these `names`."""

    def place(self, space: Workspace, channel: Channel, read: Collection[str]) -> tuple["Publisher", Workspace]:
        """Chooses the folder of the splits, once their fingerprints are known. Returns what later stages are to use.

        `read` has the paths in the output that the job reads. Raises DataError if the output is of another kind.
        """

    def claim(self, space: Workspace, builds: Sequence[Build], checks: Sequence[Check]) -> list[Build | Finished]:
        """Finishes the splits that are published and intact, and claims the others. Raises as `claim_split` does."""

    def finish(self, space: Workspace, channel: Channel, built: Sequence[Settings], outcome: Outcome) -> Outcome:
        """Makes the published splits the ones that readers get. Raises DataError if a guard forbids that."""

    def clean_up(self, space: Workspace, channel: Channel, outcome: Outcome) -> Outcome:
        """Deletes what is out of date once the claims have ended. Raises StorageError if that fails."""

    def abandon(self, space: Workspace, *, releases_claims: bool) -> Workspace | None:
        """Ends a failed job, so that the next need not wait for it. Returns what to tidy once its workers stop."""


@dataclass(frozen=True)
class InPlace:
    """For `build`: the splits go into the output folder itself, and readers see each once it has its manifest."""

    def other_splits(self, space: Workspace, names: Collection[str]) -> list[Split]:
        return splits.open_except(space.root, names)

    def place(self, space: Workspace, channel: Channel, read: Collection[str]) -> tuple[Publisher, Workspace]:
        for split in space.splits:
            commit.refuse_other_kind_of_root(split, versioned=False)
        return self, space

    def claim(self, space: Workspace, builds: Sequence[Build], checks: Sequence[Check]) -> list[Build | Finished]:
        claimed: list[Build | Finished] = []
        try:
            for build, check in zip(builds, checks, strict=True):
                with build.run.naming_errors():
                    claimed.append(_unless_damaged(build, check) or claim_split(build, check))
        except DataError:  # One split is refused, so those before it must not stay claimed.
            with suppress(StorageError):
                for own in (build.run.space for build in claimed if isinstance(build, Build)):
                    workspace.release(own)
                    workspace.tidy(own)
            raise
        return claimed

    def finish(self, space: Workspace, channel: Channel, built: Sequence[Settings], outcome: Outcome) -> Outcome:
        return outcome

    def clean_up(self, space: Workspace, channel: Channel, outcome: Outcome) -> Outcome:
        return outcome

    def abandon(self, space: Workspace, *, releases_claims: bool) -> Workspace | None:
        if not releases_claims:
            return None
        release_claims(space)
        return space


@dataclass(frozen=True)
class DryRun(InPlace):
    """For a job that publishes nothing. Its work goes to the temporary folder, and the output is only read."""

    def place(self, space: Workspace, channel: Channel, read: Collection[str]) -> tuple[Publisher, Workspace]:
        temporary = (replace(split, root=channel.folder or "", name="dry-run") for split in space.splits)
        return self, replace(space, splits=tuple(temporary))

    def claim(self, space: Workspace, builds: Sequence[Build], checks: Sequence[Check]) -> list[Build | Finished]:
        return list(builds)

    def abandon(self, space: Workspace, *, releases_claims: bool) -> Workspace | None:
        return None


def claim_split(build: Build, check: Check) -> Build | Finished:
    """Claims a split, and withdraws the published one if `check` has found damage.

    A second call joins the claim of the first, and so does a rerun of the command. Returns `Finished` if a concurrent
    run has published the split. Raises DataError if a different build has claimed or published it.
    """
    overwrite, origin = build.run.settings.overwrite, build.inputs.origin
    space = workspace.claim(build.run.space, origin, take_over=overwrite)
    damage = read_back.describe_faults(chain.from_iterable(check))[:_MAX_PROBLEMS_NOTED]
    build = build.with_space(space).noting(*(f"Built again, because of damage: {problem}" for problem in damage))
    try:  # Another build may have published since ResolveInputs looked.
        published = commit.existing(space, origin, overwrite=overwrite)
    except DataError:
        workspace.release(space)
        workspace.tidy(space)
        raise
    if published:
        # A rebuild repairs under a new version's name, so what it finds there is not the damaged split.
        if space.version or not damage:
            return build.finished("built", published)
        commit.withdraw(space, damaged=True)
    workspace.sweep(space)
    return build


def release_claims(space: Workspace) -> None:
    """Lets the next build have the job's splits and their work, whatever its options."""
    with suppress(StorageError):
        for split in space.of_splits:
            # If a version is published in part, only the claims of those splits tell a pruner that it is there.
            if split.name and not commit.up_to_date(split):
                workspace.release(split)


def _unless_damaged(build: Build, check: Check) -> Finished | None:
    """The end of a build whose split is published and intact.

    A runner may repeat the stage long after this run or a concurrent one has repaired the split. A repaired split has
    the manifest of the damaged one, so the jobs that found a fault are run again here.
    """
    if not (published := commit.up_to_date(build.run.space)):
        return None
    if any(check):
        jobs = read_back.jobs(published, Split(build.run.space.output, published).locations)
        if len(jobs) != len(check) or any(map(read_back.check, compress(jobs, check))):
            return None
    return build.finished("unchanged" if check and not any(check) else "built", published)
