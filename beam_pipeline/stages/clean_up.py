"""CleanUp: for `rebuild`, moves the pointer and prunes old versions; then deletes the work."""

from dataclasses import replace

from beam_pipeline.base.wording import examples
from beam_pipeline.dataset import commit, layout, workspace
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import ledger, pruning
from beam_pipeline.errors import Error, StorageError, naming_split
from beam_pipeline.guards.md5 import check_md5, take_md5
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import dataset_files
from beam_pipeline.publishing.versioned import advance
from beam_pipeline.stages.edges import Finished, Run
from beam_pipeline.storage import urls


def clean_up(finished: Finished) -> Outcome:
    """Ends every build, whichever stage has finished it.

    It is a stage apart from Publish, so that a retry of that one still finds its input. It needs nothing from the work
    folder, so it may run twice. If it is cut off, the next run of the command deletes what is left.
    """
    run = finished.run
    outcome = _completed(finished)
    if not run.settings.dry_run:
        run.channel.stop_if_failed()  # An MD5 may have taken minutes.
        if run.hold:
            outcome = advance(finished, outcome, run.hold)
        outcome = _delete_what_is_out_of_date(run, outcome)
    run.channel.finish(outcome)
    return outcome


def _completed(finished: Finished) -> Outcome:
    """The outcome, once each split has what this run asks for, whichever run has built it."""
    run = finished.run
    if finished.splits:
        return replace(finished.outcome, splits=tuple(map(_completed, finished.splits)))
    if run.settings.dry_run:
        return finished.outcome
    with naming_split(run.settings.split if run.settings.siblings else ""):
        return _with_dataset_files(run, _with_md5(run, finished.outcome))


def _with_md5(run: Run, outcome: Outcome) -> Outcome:
    """A split that another run has built may lack the MD5 that this one asks for."""
    if run.settings.md5 and not outcome.binary_md5:
        manifest = commit.up_to_date(run.space)
        if manifest is None:
            raise StorageError(f"{outcome.folder} changed before its MD5 was taken. Run the same command again.")
        outcome = replace(outcome, binary_md5=take_md5(manifest, Split(outcome.folder, manifest).locations))
    check_md5(run.settings, outcome.binary_md5)
    return outcome


def _with_dataset_files(run: Run, outcome: Outcome) -> Outcome:
    """Brings the files that list all splits up to date: one may be damaged, or lack a split that came meanwhile."""
    formats = dataset_files.formats_among(output.path for output in outcome.outputs)
    try:
        written = dataset_files.update(outcome.folder, formats)
    except StorageError as error:
        if outcome.status == "unchanged":
            raise
        # Publish has written them and read them back.
        return _noting(outcome, f"Warning: the files that list all splits were not checked a second time. {error}")
    if written and outcome.status == "unchanged":
        return _noting(outcome, f"Wrote {', '.join(written)} again, to match the manifests.")
    return outcome


def _delete_what_is_out_of_date(run: Run, outcome: Outcome) -> Outcome:
    try:
        for space in run.space.of_splits:
            if not commit.clean_up(space):
                note = f"Note: {space.shared()} holds the work of another build that runs or was interrupted."
                outcome = _noting(outcome, note)
        if run.hold:
            if outcome.status != "superseded":
                outcome = _prune_versions(run, outcome)
            ledger.leave(run.space, run.hold.id)
        workspace.tidy(run.space)
    except Error as error:  # Readers have the split by now, so the run has not failed.
        warning = f"Warning: not all that is out of date was deleted, and the next run tries again. {error}"
        return _noting(outcome, warning)
    return outcome


def _prune_versions(run: Run, outcome: Outcome) -> Outcome:
    for space in run.space.of_splits:
        if shadowed := space.store.stat(urls.join(space.root, layout.manifest(space.split))):
            note = f"Note: readers follow the pointer, and no longer see the split that {shadowed.url} describes."
            outcome = _noting(outcome, note)
    pruned = pruning.prune(run.space, run.channel.owner(), run.settings.keep, dataset_files.paths_beside)
    for folder in (urls.join(run.space.root, version) for version in (*pruned.expired, *pruned.abandoned)):
        if left := examples(file.url.removeprefix(urls.join(folder, "")) for file in run.space.store.walk(folder)):
            outcome = _noting(outcome, f"Left in {folder} the files that `rebuild` did not write: {left}.")
    if run.settings.keep and run.hold and run.hold.inputs:
        outcome = _noting(outcome, f"Did not prune {', '.join(run.hold.inputs)}, whose files this run reads.")
    if pruned.abandoned:
        outcome = _noting(outcome, f"Removed the unfinished work of {', '.join(pruned.abandoned)}.")
    return replace(outcome, pruned=pruned.expired)


def _noting(outcome: Outcome, note: str) -> Outcome:
    return replace(outcome, notes=(*outcome.notes, note))
