"""CheckPublished for a dataset. Behind a pointer, the splits stay in their version together, or all go to a new one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from beam_pipeline.dataset import commit, workspace
from beam_pipeline.dataset.versions import choosing
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.integrity.problems import describe
from beam_pipeline.outputs.format import Fault
from beam_pipeline.stages import check_published, each_split
from beam_pipeline.stages.datasets import shared_listing
from beam_pipeline.stages.each_split import DatasetStage, SplitEdge, SplitResult
from beam_pipeline.stages.edges import Carried, Claimed, Resolved, Together, finished


def gather(together: Together, results: list[SplitResult]) -> Together:
    """Ends the splits that have passed, and claims the others."""
    checks = each_split.results_by_split(together, results)
    hold = together.run.hold
    claimed = _claim_version(together, hold, checks) if hold else _claim_in_place(together, checks)
    return shared_listing.assign(claimed)


def _claim_in_place(together: Together, checks: Sequence[list[list[Fault]]]) -> Together:
    edges: list[SplitEdge] = []
    try:
        for edge, own in zip(together.edges, checks, strict=True):
            edges.append(each_split.gather_one(check_published.CHECK_PUBLISHED, edge, own))
    except DataError:  # One split is refused, so those before it must not stay claimed.
        with suppress(StorageError):
            for space in (edge.run.space for edge in edges if isinstance(edge, Claimed)):
                workspace.release(space)
                workspace.tidy(space)
        raise
    return together.with_edges(edges)


def _claim_version(together: Together, hold: Hold, checks: Sequence[list[list[Fault]]]) -> Together:
    builds = [edge.build for edge in together.edges if isinstance(edge, Resolved)]
    problems = [describe(chain.from_iterable(own)) for own in checks]
    if all(checks) and not any(problems):  # Each split had jobs, so each is published.
        manifests = [manifest for build in builds if (manifest := commit.up_to_date(build.run.space))]
        if len(manifests) == len(builds):
            return together.with_edges(
                finished(x, "unchanged", found) for x, found in zip(builds, manifests, strict=True)
            )
    space = choosing.hold_unpublished(together.run.space, hold, damaged=any(problems))
    edges: list[SplitEdge] = []
    for build, own_space, own_problems in zip(builds, space.of_splits, problems, strict=True):
        edge = check_published.claim(build.with_space(own_space), own_problems)
        edges.append(Carried(edge.build) if isinstance(edge, Claimed) and build.run.settings.is_carried else edge)
    return replace(together, run=replace(together.run, space=space)).with_edges(edges)


CHECK_PUBLISHED: DatasetStage = replace(each_split.for_each_split(check_published.CHECK_PUBLISHED), gather=gather)
