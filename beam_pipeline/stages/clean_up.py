"""CleanUp: for `rebuild`, moves the pointer and prunes old versions; then deletes the work, and gives the outcome."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.dataset import commit, listings, workspace
from beam_pipeline.dataset.splits import Split, open_split
from beam_pipeline.errors import DataError, Error, StorageError
from beam_pipeline.guards.md5 import check_md5, take_md5
from beam_pipeline.integrity.verify import strays_in
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import dataset_files
from beam_pipeline.planning.builds import Finished
from beam_pipeline.run import Run
from beam_pipeline.stages.edges import DatasetRun, DatasetState
from beam_pipeline.stages.stage import Step


def clean_up(dataset: DatasetState[Finished]) -> Outcome:
    """Ends every build, whichever stage has finished its splits.

    It is a stage apart from Publish, so that a retry of that one still finds its input. It needs nothing from the work
    folder, so it may run twice. If it is cut off, the next run of the command deletes what is left.
    """
    run, splits = dataset.run, [split for split in dataset.splits if isinstance(split, Finished)]
    outcome = _summed_up(run, list(map(_completed, splits))).noting(*dataset.notes)
    if outcome.status != "dry-run":
        run.channel.stop_if_failed()  # An MD5 may have taken minutes.
        outcome = run.publisher.finish(run.space, run.channel, [split.run.settings for split in splits], outcome)
        outcome = _delete_what_is_out_of_date(run, outcome)
    if run.space.split:  # A split that is built by itself has an outcome without `splits`.
        (only,) = outcome.splits
        outcome = replace(only, status=outcome.status, changes=outcome.changes, pruned=outcome.pruned).noting(
            *outcome.notes
        )
    run.channel.finish(outcome)
    return outcome


def _summed_up(run: DatasetRun, outcomes: Sequence[Outcome]) -> Outcome:
    statuses = {outcome.status for outcome in outcomes}
    return Outcome(
        status=statuses.pop() if len(statuses) == 1 else "built",
        split="",
        folder=outcomes[0].folder,
        fingerprint=run.space.fingerprint,
        count=sum(outcome.count for outcome in outcomes),
        class_count=max(outcome.class_count for outcome in outcomes),
        reused=sum(outcome.reused for outcome in outcomes),
        reencoded=sum(outcome.reencoded for outcome in outcomes),
        skipped=dict(sum((Counter(outcome.skipped) for outcome in outcomes), Counter())),
        outputs=tuple(output for outcome in outcomes for output in outcome.outputs),
        labelled=any(outcome.labelled for outcome in outcomes),
        multi_label=any(outcome.multi_label for outcome in outcomes),
        files_reused=sum(outcome.files_reused for outcome in outcomes),
        splits=tuple(outcomes),
    )


def _completed(split: Finished) -> Outcome:
    """The split's outcome, once it has all that this run asks for, whichever run has built it."""
    if split.run.settings.dry_run:
        return split.outcome
    with split.run.naming_errors():
        _refuse_strays(split.outcome)
        return _with_dataset_files(_with_md5(split.run, split.outcome))


def _refuse_strays(outcome: Outcome) -> None:
    """A split that is left as it is has not passed while its class folders hold something else."""
    may_have_strays = outcome.status == "unchanged" and any(listings.is_listing(x.path) for x in outcome.outputs)
    if may_have_strays and (problems := strays_in(open_split(outcome.folder, outcome.split))):
        raise DataError(*problems)


def _with_md5(run: Run, outcome: Outcome) -> Outcome:
    """A split that another run has built may lack the MD5 that this one asks for."""
    if run.settings.md5 and not outcome.binary_md5:
        manifest = commit.up_to_date(run.space)
        if manifest is None:
            raise StorageError(f"{outcome.folder} changed before its MD5 was taken. Run the same command again.")
        outcome = replace(outcome, binary_md5=take_md5(manifest, Split(outcome.folder, manifest).locations))
    check_md5(run.settings, outcome.binary_md5)
    return outcome


def _with_dataset_files(outcome: Outcome) -> Outcome:
    """Brings the files that list all splits up to date: one may be damaged, or lack a split that came meanwhile."""
    formats = dataset_files.formats_among(output.path for output in outcome.outputs)
    try:
        written = dataset_files.update(outcome.folder, formats)
    except StorageError as error:
        if outcome.status == "unchanged":
            raise
        # Publish has written them and read them back.
        return outcome.noting(f"Warning: the files that list all splits were not checked a second time. {error}")
    if written and outcome.status == "unchanged":
        return outcome.noting(f"Wrote {', '.join(written)} again, to match the manifests.")
    return outcome


def _delete_what_is_out_of_date(run: DatasetRun, outcome: Outcome) -> Outcome:
    try:
        for space in run.space.of_splits:
            if not commit.clean_up(space):
                outcome = outcome.noting(
                    f"Note: {space.shared()} holds the work of another build that runs or was interrupted."
                )
        outcome = run.publisher.clean_up(run.space, run.channel, outcome)
        workspace.tidy(run.space)
    except Error as error:  # Readers have the splits by now, so the run has not failed.
        return outcome.noting(
            f"Warning: not all that is out of date was deleted, and the next run tries again. {error}"
        )
    return outcome


CLEAN_UP = Step("CleanUp", clean_up)
