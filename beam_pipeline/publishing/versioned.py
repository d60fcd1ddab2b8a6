"""The `Publisher` for `rebuild`: the splits go into a version's folder, and readers see them when the pointer moves.

`LATEST` and `LATEST.<split>` work alike. The name of the job's workspace says which one it is.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from beam_pipeline.base.wording import examples, listed
from beam_pipeline.channel import Channel
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import commit, layout, splits, workspace
from beam_pipeline.dataset.pointer import Publication, dataset_fingerprint
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import changes, choosing, current, ledger, pruning
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, Error, StorageError
from beam_pipeline.guards import own_inputs
from beam_pipeline.guards.changes import Approval, Refused, approve
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import dataset_files
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.publishing.publisher import Check, Publisher, claim_split, release_claims
from beam_pipeline.storage import urls


@contextmanager
def begin(settings: DatasetSettings, space: Workspace, channel: Channel) -> Iterator[tuple[Publisher, Workspace]]:
    """Enters the run in the ledger, and yields its publisher and its workspace with the current version's name.

    A run must do so before it reads its inputs. If the block fails, the run leaves the ledger again.
    Raises DataError if the output holds another kind of pointer, or splits that `build` wrote.
    """
    commit.refuse_other_kind_of_root(space, versioned=True)
    _refuse_built_in_place(space)
    hold = replace(ledger.begin(space, channel.run_id(), channel.owner()), is_partial=bool(settings.carried))
    with ledger.leaving_on_error(space, hold):
        yield Versioned(hold, settings.keep), replace(space, previous=hold.previous)


@dataclass(frozen=True)
class Versioned:
    """One run of `rebuild`. `Publisher` describes the methods."""

    # Its entry in the ledger.
    hold: Hold
    # As --keep gives it.
    keep: int | None

    def other_splits(self, space: Workspace, names: Collection[str]) -> list[Split]:
        # A version of a whole dataset has only the job's splits, whatever the one before it had.
        return splits.open_except(space.root, names) if space.split else []

    def place(self, space: Workspace, channel: Channel, read: Collection[str]) -> tuple[Publisher, Workspace]:
        hold = replace(self.hold, inputs=own_inputs.versions_read(space, read))
        return replace(self, hold=hold), choosing.hold_latest(space, hold)

    def claim(self, space: Workspace, builds: Sequence[Build], checks: Sequence[Check]) -> list[Build | Finished]:
        """The splits stay in their version together, or all go to a new one."""
        is_damaged = any(map(any, checks))
        if all(checks) and not is_damaged:
            published = [(build, commit.up_to_date(build.run.space)) for build in builds]
            if all(manifest for _, manifest in published):
                return [build.finished("unchanged", manifest) for build, manifest in published if manifest]
        new = choosing.hold_unpublished(space, self.hold, damaged=is_damaged)
        return [
            claim_split(x.with_space(own), check) for x, own, check in zip(builds, new.of_splits, checks, strict=True)
        ]

    def finish(self, space: Workspace, channel: Channel, built: Sequence[Settings], outcome: Outcome) -> Outcome:
        """Moves the pointer. Returns the outcome with its final status, and with what has changed."""
        approvals: list[Approval] = []  # One for each try to move the pointer. The last one counts.

        def publication(previous: str | None) -> Publication:
            if self.hold.is_partial and previous not in (None, space.previous):
                raise StorageError(
                    f"Another run has made {previous} current, and this one took the other splits from before that. "
                    "Run the same command again."
                )
            approvals.append(approve(space, built, previous) if previous else Approval({}, ()))
            of_splits = list(approvals[-1].changes.values())
            total = changes.total(previous, of_splits) if previous and of_splits else None
            return Publication(datetime.now(UTC).isoformat(timespec="seconds"), total)

        try:
            pointer = choosing.advance(space, self.hold, publication, any(split.force for split in built))
        except Refused:
            _prune_abandoned(space, channel)
            raise
        if pointer.current != space.version:
            return replace(outcome, status="superseded" if pointer.started > self.hold.started else "rolled-back")
        with suppress(Error):  # The previous version would only stay for one more run.
            ledger.take_hold(space, replace(self.hold, previous=""))
        published = pointer.publications.get(pointer.current)
        if (
            not approvals
        ):  # It was current already. If this run built it, a concurrent run or a retry moved the pointer.
            return replace(outcome, changes=published.changes) if published and outcome.status == "built" else outcome
        assert published
        by_split = approvals[-1].changes
        of_splits = tuple(replace(split, status="built", changes=by_split.get(split.split)) for split in outcome.splits)
        return replace(outcome, status="built", changes=published.changes, splits=of_splits).noting(
            *approvals[-1].notes
        )

    def clean_up(self, space: Workspace, channel: Channel, outcome: Outcome) -> Outcome:
        """Prunes old versions, and leaves the ledger."""
        if outcome.status != "superseded":
            pruned = pruning.prune(space, channel.owner(), self.keep, dataset_files.paths_beside)
            outcome = replace(outcome, pruned=pruned.expired).noting(*self._notes_on_pruning(space, pruned))
        ledger.leave(space, self.hold.id)
        return outcome

    def abandon(self, space: Workspace, *, releases_claims: bool) -> Workspace | None:
        with suppress(Error):
            if releases_claims and not ledger.has_other_live_run(space, self.hold):
                release_claims(space)
        with suppress(Error):
            ledger.leave(space, self.hold.id)
        return space

    def _notes_on_pruning(self, space: Workspace, pruned: pruning.Pruned) -> Iterator[str]:
        for split in space.splits:
            if shadowed := space.store.stat(urls.join(space.root, layout.manifest(split.split))):
                yield f"Note: readers follow the pointer, and no longer see the split that {shadowed.url} describes."
        for folder in (urls.join(space.root, version) for version in (*pruned.expired, *pruned.abandoned)):
            if left := examples(file.url.removeprefix(urls.join(folder, "")) for file in space.store.walk(folder)):
                yield f"Left in {folder} the files that `rebuild` did not write: {left}."
        if self.keep and self.hold.inputs:
            yield f"Did not prune {', '.join(self.hold.inputs)}, whose files this run reads."
        if pruned.abandoned:
            yield f"Removed the unfinished work of {', '.join(pruned.abandoned)}."


def _refuse_built_in_place(space: Workspace) -> None:
    """No guard would compare the first version with such a split, and other libraries would go on reading it."""
    stored = {found.split: found.fingerprint for found in splits.manifests_in(space.root)}
    if (space.split in stored if space.split else stored) and current.read(space) is None:
        version = stored[space.split] if space.split else dataset_fingerprint(stored)
        pointers = listed(list(map(layout.pointer, stored if space.split else [""])))
        raise DataError(
            f"{space.root} holds {listed(list(stored))} from `build`, and `rebuild` keeps versions in folders of "
            f"their own. To make that the first version, move all of it into a new folder {version} there, and write "
            f"the line {version} into {pointers} beside that folder. Or choose another --output."
        )


def _prune_abandoned(space: Workspace, channel: Channel) -> None:
    """Without this, a schedule whose every run is refused would fill the store. This run's own version stays."""
    with suppress(Error):
        pruning.prune(space, channel.owner(), None, dataset_files.paths_beside)
        for split in workspace.with_work(space):
            workspace.sweep(split)
