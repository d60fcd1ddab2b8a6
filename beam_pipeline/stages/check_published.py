"""CheckPublished: reads back a split that is already there. Unless it is sound, claims the split for this build."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, compress

from beam_pipeline.dataset import commit, workspace
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.versions import choosing
from beam_pipeline.errors import DataError
from beam_pipeline.integrity import read_back
from beam_pipeline.integrity.problems import describe
from beam_pipeline.integrity.read_back import CheckJob
from beam_pipeline.outputs.format import Fault
from beam_pipeline.stages.common.checking import check, check_jobs
from beam_pipeline.stages.edges import Build, Claimed, Finished, Resolved, Run, finished
from beam_pipeline.stages.stage import FanOut

_MAX_PROBLEMS_NOTED = 3


def split(resolved: Resolved) -> list[CheckJob]:
    """Jobs that read back the published split. There are none unless it has this build's fingerprint."""
    space = resolved.run.space
    published = commit.up_to_date(space) if resolved.is_published else None
    if published is None:
        return []
    return check_jobs("checking", resolved.run, published, Split(space.output, published).locations)


def gather(resolved: Resolved, results: list[list[Fault]]) -> Claimed | Finished:
    """Ends the build as unchanged if the published split has passed. Otherwise claims the split."""
    run = resolved.run
    if run.settings.dry_run:
        return Claimed(resolved.build)
    published = commit.up_to_date(run.space)
    # This may run late, when a twin or this build itself has published. Then it must neither claim nor withdraw.
    if published and (results or not run.hold) and not _is_still_damaged(run, published, results):
        has_passed = bool(results) and not any(results)
        return finished(resolved.build, "unchanged" if has_passed else "built", published)
    return claim(resolved.build, describe(chain.from_iterable(results)))


def _is_still_damaged(run: Run, published: Manifest, results: Sequence[list[Fault]]) -> bool:
    """Whether any job that found a fault finds one now. A repaired split has the manifest of the damaged one."""
    if not any(results):
        return False
    jobs = read_back.jobs(published, Split(run.space.output, published).locations)
    return len(jobs) != len(results) or any(map(read_back.check, compress(jobs, results)))


def claim(build: Build, problems: Sequence[str]) -> Claimed | Finished:
    """Claims the split, and withdraws the published one if it has `problems`.

    A second call joins the claim of the first. If this is cut off, the same command joins it too.
    """
    settings, space, origin = build.run.settings, build.run.space, build.inputs.unpack().origin
    if build.run.hold:
        space = choosing.hold_unpublished(space, build.run.hold, damaged=bool(problems))
    space = workspace.claim(space, origin, take_over=settings.overwrite)
    build = build.with_space(space)
    build = build.noting(*(f"Built again, because of damage: {problem}" for problem in problems[:_MAX_PROBLEMS_NOTED]))
    try:  # Another build may have published since ResolveInputs looked.
        published = commit.existing(space, origin, overwrite=settings.may_replace)
    except DataError:
        workspace.release(space)
        workspace.tidy(space)
        raise
    if published:
        # A rebuild repairs under a new name, so what it finds there is a twin's.
        if settings.versioned or not problems:
            return finished(build, "built", published)
        commit.withdraw(space, damaged=True)
    workspace.sweep(space)
    return Claimed(build)


CHECK_PUBLISHED: FanOut[Resolved, CheckJob, list[Fault], Claimed] = FanOut(
    "CheckPublished", split, partial(check, "checking"), gather
)
