"""Inputs that lie in the output folder. No part of a run replaces or deletes a file that any part of it reads."""

from collections.abc import Iterable
from dataclasses import replace

from beam_pipeline.conversion.plan import Plan
from beam_pipeline.dataset import derived, layout, pointer, splits
from beam_pipeline.dataset.versions import pruning
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import dataset_files, registry
from beam_pipeline.run import Run
from beam_pipeline.storage import urls


def refuse_replacing(run: Run, plan: Plan, read: Iterable[str]) -> None:
    """Raises UsageError if a path that is `read` is one to be written, or belongs to the stored split."""
    settings, paths = run.settings, set(read)
    if run.space.version or not paths:  # A new version replaces nothing.
        return
    stored = splits.listed_paths(settings.output, settings.split)
    at_risk = {*stored, *layout.fixed_files(settings.split), *derived.paths(settings.output, settings.split, stored)}
    at_risk.update(dataset_files.paths_beside(settings.output, stored))
    for format in registry.stored_by(settings, plan.schema):
        count = plan.shards if format.is_sharded else 1
        at_risk.update(format.path(settings, number, count) for number in range(count))
    if both := paths & at_risk:
        raise UsageError(
            f"{urls.join(settings.output, min(both))} is an input, and this build would replace or delete it. "
            "Read a copy of it, or choose another --output."
        )


def versions_read(space: Workspace, read: Iterable[str]) -> tuple[str, ...]:
    """The versions that have a file of their own among the paths that are `read`. A rebuild must not prune them."""
    by_version: dict[str, set[str]] = {}
    for version, _, path in (path.partition("/") for path in read):
        if pointer.VERSION.fullmatch(version):
            by_version.setdefault(version, set()).add(path)
    return tuple(
        version
        for version, paths in by_version.items()
        if paths & pruning.own_files(replace(space, version=version), dataset_files.paths_beside)
    )
