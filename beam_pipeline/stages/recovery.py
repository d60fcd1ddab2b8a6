"""What follows a failure in a stage.

A step may fail only because another build has overtaken this one and deleted its work. If that was a twin, the split
is published, and this build has succeeded too.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline.dataset import commit, workspace
from beam_pipeline.dataset.versions import ledger
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import (
    CARRY_ON,
    DataError,
    Error,
    NoRoom,
    NotFound,
    RunnerError,
    ShortFile,
    StaleListing,
    StorageError,
    UsageError,
)
from beam_pipeline.stages.edges import Build, Edge, Finished, Run, UnderWay, finished

_NO_RETRY_HELPS = (DataError, UsageError, NoRoom)


@dataclass(frozen=True)
class Overtaken:
    """Stands for the result of a job that failed after another build had published or claimed the split."""


def recover(edge: Edge, error: Error) -> Finished:
    """The finished build, if a twin has published the split. Otherwise gives up, and raises the error."""
    ending = explain(edge, error)
    if isinstance(ending, Finished):
        return ending
    raise give_up(edge.run, ending)


def explain(edge: Edge, error: Error) -> Finished | Error:
    """What a failure comes to: success if a twin has published, a refusal if another build took over, or itself."""
    if isinstance(edge, UnderWay) and _has_claimed(edge.run):
        with suppress(StorageError):
            if published := commit.up_to_date(edge.run.space):
                return finished(edge.build, "built", published)
            return _refusal_if_taken_over(edge.build) or error
    return error


def refuse_overtaken(stage: str, results: Iterable[object]) -> None:
    """Raises RunnerError if a job was `Overtaken`. `explain` then says by what."""
    if any(isinstance(result, Overtaken) for result in results):
        raise RunnerError(f"Another build took over while {stage} ran. {CARRY_ON}")


def is_overtaken(run: Run) -> bool:
    """Whether another build has published or claimed the split. It needs no more than a job knows."""
    with suppress(StorageError):
        if run.space.split and _has_claimed(run):
            space = run.space
            return bool(commit.up_to_date(space)) or workspace.is_held_by_another(space, workspace.holder(space))
    return False


def give_up(run: Run, error: Error, *, holds_work: bool = True) -> Error:
    """Ends what the next run must not wait for, unless the runner will retry. Returns the error to raise.

    If no retry can help, a build that `holds_work` releases its claim. So the corrected command just runs, and inherits
    that work.
    """
    holds_work = holds_work and _has_claimed(run)
    if holds_work and isinstance(error, StaleListing):
        with suppress(StorageError):
            for space in _claimed(run):
                space.store.delete_tree(space.url("listings"))
    if holds_work and isinstance(error, NotFound | ShortFile):
        error = _as_lost_work(error)
    is_final = isinstance(error, _NO_RETRY_HELPS)
    if is_final or run.channel.local:  # A cluster's runner retries the other failures.
        _end(run, error, releases_claim=is_final and holds_work)
    return error


def _has_claimed(run: Run) -> bool:
    return bool(_claimed(run))


def _claimed(run: Run) -> list[Workspace]:
    return [] if run.settings.dry_run else [space for space in run.space.of_splits if space.name]


def _as_lost_work(error: Error) -> StorageError:
    lost = StorageError(f"{error} Run the same command again: it makes lost work anew.")
    lost.__cause__ = error.__cause__
    return lost


def _end(run: Run, error: Error, *, releases_claim: bool) -> None:
    if releases_claim:
        with suppress(Error):
            if not (run.hold and ledger.has_live_twin(run.space, run.hold)):
                for space in _claimed(run):
                    # Of a version that is published in part, only such a claim tells a pruner that it is there.
                    if not (run.space.splits and commit.up_to_date(space)):
                        workspace.release(space)
    if run.hold:
        with suppress(Error):
            ledger.leave(run.space, run.hold.id)
    run.channel.fail(error, to_tidy=run.space if releases_claim or run.hold else None)


def _refusal_if_taken_over(build: Build) -> DataError | None:
    """Says how a build that has claimed or published the split differs from this one, if there is one."""
    space, origin = build.run.space, build.inputs.unpack().origin
    try:
        workspace.refuse_other_holder(space, origin.identity, workspace.holder(space))
        commit.existing(space, origin, overwrite=build.run.settings.may_replace)
    except DataError as refusal:
        return refusal
    return None
