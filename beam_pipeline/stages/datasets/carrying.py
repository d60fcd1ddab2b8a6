"""The splits that `rebuild --split` does not pick. They are read back in the version before, and linked from there."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.dataset import splits, workspace
from beam_pipeline.dataset.manifest import Origin
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.stored import pack
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError
from beam_pipeline.integrity import problems
from beam_pipeline.integrity.read_back import CheckJob
from beam_pipeline.outputs import registry
from beam_pipeline.stages import each_split, recovery, verify_outputs
from beam_pipeline.stages.common.checking import check_jobs
from beam_pipeline.stages.each_split import DatasetStage, SplitEdge, SplitResult
from beam_pipeline.stages.edges import Build, Carried, Finished, Inputs, Run, Staged, Together
from beam_pipeline.storage import urls

_BUILD_ALL = "Leave --split out, which builds it again."
_VERIFY_BUILT = each_split.for_each_split(verify_outputs.VERIFY_OUTPUTS)


def is_in(space: Workspace, split: str) -> bool:
    """Whether the version before has the split, or what is left of it."""
    return bool(space.basis) and split in splits.names_begun(urls.join(space.root, space.basis))


def pin(run: Run) -> Build:
    """A build with the identity that the split has in the version before. Its inputs are not looked at."""
    found = _in_basis(run.space).manifest
    space = replace(
        run.space,
        fingerprint=found.fingerprint,
        content_key=workspace.key_of_content(found.content_samples),
        edition=found.edition,
    )
    # What the config asks of the split has no say in a split that is not built.
    settings = replace(
        run.settings, input=(), md5=False, expect_md5=None, labels_from="auto" if found.is_labelled else "none"
    )
    inputs = Inputs((), (), Origin(found.identity, found.content_samples))
    return Build(Run(settings, run.channel, space), pack(inputs), (f"Taken over from {space.basis}.",))


def as_staged(carried: Carried) -> StagedSplit:
    """The split's files in the version before, ready to be published in the new one."""
    space = carried.run.space
    before = _in_basis(space)
    files_reused = sum(registry.of_kind(file.kind) is not None for file in before.manifest.files)
    return StagedSplit(replace(before.manifest, edition=space.edition), before.locations, 0, files_reused)


def _in_basis(space: Workspace) -> Split:
    try:
        return splits.open_split(urls.join(space.root, space.basis), space.split)
    except DataError as damage:
        raise DataError(f"Its manifest in {space.basis} is missing or damaged. {_BUILD_ALL}") from damage


def _check_jobs(edge: SplitEdge) -> Sequence[CheckJob]:
    if isinstance(edge, Carried):
        before = _in_basis(edge.run.space)
        return check_jobs("verifying", edge.run, before.manifest, before.locations)
    return verify_outputs.split(edge) if isinstance(edge, Staged) else ()


def _gather(together: Together, results: list[SplitResult]) -> Together | Finished:
    for edge, own in zip(together.edges, each_split.results_by_split(together, results), strict=True):
        if isinstance(edge, Carried):
            recovery.refuse_overtaken(_VERIFY_BUILT.name, own)
            if found := problems.describe(chain.from_iterable(own)):
                raise DataError(f"{edge.run.space.split} cannot be taken over. {found[0]} {_BUILD_ALL}")
    return _VERIFY_BUILT.gather(together, results)


VERIFY_OUTPUTS: DatasetStage = replace(
    _VERIFY_BUILT, split=partial(each_split.jobs_of_all, verify_outputs.VERIFY_OUTPUTS, _check_jobs), gather=_gather
)
