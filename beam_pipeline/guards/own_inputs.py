"""Inputs that lie in the output folder. No part of a run replaces or deletes a file that any part of it reads."""

from collections.abc import Iterable
from dataclasses import replace

from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.plan import Plan, expected_output
from beam_pipeline.dataset import derived, layout, pointer, splits
from beam_pipeline.dataset.stored import pack
from beam_pipeline.dataset.versions import deleting
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import dataset_files, registry
from beam_pipeline.sources.inputs import Source
from beam_pipeline.stages.edges import Build
from beam_pipeline.storage import links, urls
from beam_pipeline.tables import files


def read_in_output(settings: Settings, sources: Iterable[Source]) -> tuple[str, ...]:
    """The paths, below the output, of the split's inputs and lists that lie there."""
    paths = links.paths_below(settings.output, filter(files.is_url, settings.named_lists.values()))
    return tuple(sorted(paths.union(*(source.in_output for source in sources))))


def shared_by(builds: Iterable[Build]) -> list[Build]:
    """The builds of one job, each with what any of them reads in the output."""
    inputs = [(build, build.inputs.unpack()) for build in builds]
    read = tuple(sorted({path for _, own in inputs for path in own.in_output}))
    return [replace(build, inputs=pack(replace(own, in_output=read))) for build, own in inputs]


def refuse_replacing(settings: Settings, plan: Plan, read: Iterable[str]) -> None:
    """Raises UsageError if a path that is `read` is one to be written, or belongs to the stored split."""
    if settings.versioned or not (paths := set(read)):
        return
    stored = splits.listed_paths(settings.output, settings.split)
    at_risk = {*stored, *layout.fixed_files(settings.split), *derived.paths(settings.output, settings.split, stored)}
    at_risk.update(dataset_files.paths_beside(settings.output, stored))
    for format in registry.written_by(settings):
        count = expected_output(settings, plan, format).files
        at_risk.update(format.path(settings, number, count) for number in range(count))
    if both := paths & at_risk:
        raise UsageError(
            f"{urls.join(settings.output, min(both))} is an input, and this build would replace or delete it. "
            "Read a copy of it, or choose another --output."
        )


def holding_versions(space: Workspace, hold: Hold, build: Build) -> Hold:
    """The hold of a `rebuild`, so that it also spares the versions whose own files the job reads."""
    by_version: dict[str, set[str]] = {}
    for version, _, path in (read.partition("/") for read in build.inputs.unpack().in_output):
        if pointer.VERSION.fullmatch(version):
            by_version.setdefault(version, set()).add(path)
    read = (
        version
        for version, paths in by_version.items()
        if paths & deleting.own_files(replace(space, version=version), dataset_files.paths_beside)
    )
    return replace(hold, inputs=tuple(read))
