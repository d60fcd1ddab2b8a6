"""The splits that `rebuild --split` does not pick. They are checked in the previous version, and linked from it."""

from dataclasses import replace

from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.dataset import splits, workspace
from beam_pipeline.dataset.manifest import Origin
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.stored import pack
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError
from beam_pipeline.outputs import registry
from beam_pipeline.planning.builds import Build, Inputs
from beam_pipeline.run import Run
from beam_pipeline.storage import urls

BUILD_ALL = "Leave --split out, which builds it again."


def names_in_previous(space: Workspace) -> list[str]:
    """The splits that the previous version has, also those that have lost their manifest."""
    return splits.names_begun(urls.join(space.root, space.previous)) if space.previous else []


def previous_split(space: Workspace) -> Split:
    """The split in the previous version. Raises DataError if its manifest is missing or damaged."""
    try:
        return splits.open_split(urls.join(space.root, space.previous), space.split)
    except DataError as damage:
        raise DataError(f"Its manifest in {space.previous} is missing or damaged. {BUILD_ALL}") from damage


def pin(run: Run) -> Build:
    """A build with the fingerprint that the split has in the previous version. Raises as `previous_split` does."""
    stored = previous_split(run.space).manifest
    content_key = workspace.key_of_content(stored.content_samples)
    space = replace(run.space, fingerprint=stored.fingerprint, content_key=content_key, edition=stored.edition)
    # The split is not built, so what the options ask of it does not apply.
    settings = replace(run.settings, input=(), force=False, md5=False, expect_md5=None)
    settings = replace(
        settings, labels_from="auto" if stored.is_labelled else "none", multi_label=stored.is_multi_label
    )
    inputs = Inputs((), (), Origin(stored.identity, stored.content_samples))
    return Build(
        Run(settings, run.channel, space), pack(inputs), (f"Taken over from {space.previous}.",), is_carried=True
    )


def as_staged(space: Workspace) -> StagedSplit:
    """The split's files in the previous version, ready to be published in the new one."""
    before = previous_split(space)
    files_reused = sum(registry.of_kind(file.kind) is not None for file in before.manifest.files)
    return StagedSplit(replace(before.manifest, edition=space.edition), before.locations, 0, files_reused)
