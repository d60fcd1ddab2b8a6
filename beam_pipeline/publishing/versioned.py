"""The end of a `rebuild`: moving the pointer if the version may be published, and saying what came of it."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.pointer import Publication
from beam_pipeline.dataset.versions import changes, choosing, ledger, pruning
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.errors import Error
from beam_pipeline.guards.changes import Approval, Refused, approve
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import dataset_files
from beam_pipeline.stages.edges import Finished, Run


def advance(finished: Finished, outcome: Outcome, hold: Hold) -> Outcome:
    """The outcome with its final status and the changes. Raises DataError if the options forbid the move."""
    run = finished.run
    of_splits = [split.run.settings for split in finished.splits or (finished,)]
    # The latest is that of the try which moved the pointer.
    approvals: list[Approval] = []

    def publication(previous: str | None) -> Publication:
        approval = approve(run, of_splits, previous) if previous else Approval({}, ())
        approvals.append(approval)
        total = changes.total(previous, list(approval.changes.values())) if previous and approval.changes else None
        return Publication(datetime.now(UTC).isoformat(timespec="seconds"), total)

    try:
        pointer = choosing.advance(run.space, hold, publication, run.settings.force)
    except Refused:
        _prune_abandoned(run)
        raise
    if pointer.current != run.space.version:
        return replace(outcome, status="superseded" if pointer.started > hold.started else "rolled-back")
    with suppress(Error):  # The basis would only stay for one more run.
        ledger.take_hold(run.space, replace(hold, basis=""))
    published = pointer.publications.get(pointer.current)
    if not approvals:  # It was current already. If this run built it, a twin or an earlier try has moved the pointer.
        return replace(outcome, changes=published.changes) if published and outcome.status == "built" else outcome
    assert published
    return replace(
        outcome,
        # An earlier version that is made current again was built before. For one split, that counts as `unchanged`.
        status="built" if finished.splits else outcome.status,
        changes=published.changes,
        notes=(*outcome.notes, *approvals[-1].notes),
        splits=tuple(
            replace(split, status="built", changes=approvals[-1].changes.get(split.split)) for split in outcome.splits
        ),
    )


def _prune_abandoned(run: Run) -> None:
    """Or a schedule whose every run is refused would fill the store. This run's own version stays."""
    with suppress(Error):
        pruning.prune(run.space, run.channel.owner(), None, dataset_files.paths_beside)
        for split in workspace.with_work(run.space):
            workspace.sweep(split)
