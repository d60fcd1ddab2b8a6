"""Refusing a build that would replace or delete the very files that it reads."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion.plan import Plan, expected_output
from beam_pipeline.dataset import manifest, pointer
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.outputs import registry
from beam_pipeline.storage import urls


def refuse_replacing(settings: Settings, plan: Plan, read: Iterable[str]) -> None:
    """Raises UsageError if a file that is `read` has the name of one to be written, or belongs to the stored split."""
    root = _real(settings.output).rstrip("/") + "/"
    paths = {url.removeprefix(root) for url in map(_real, read) if url.startswith(root)}
    if paths and (at_risk := paths.intersection(_paths_at_risk(settings, plan, paths))):
        raise UsageError(
            f"{urls.join(settings.output, min(at_risk))} is an input, and this build would replace or delete it. "
            "Choose another --output."
        )


def _real(url: str) -> str:
    return os.path.realpath(url) if urls.is_local(url) else url


def _paths_at_risk(settings: Settings, plan: Plan, read: Collection[str]) -> Iterator[str]:
    if settings.versioned:  # It replaces nothing, but prunes the split's earlier versions.
        for version in filter(pointer.VERSION.fullmatch, {path.partition("/")[0] for path in read}):
            yield from (f"{version}/{path}" for path in _stored(urls.join(settings.output, version), settings.split))
        return
    yield from _stored(settings.output, settings.split)
    for format in registry.written_by(settings):
        count = expected_output(settings, plan, format).files
        yield from (format.path(settings, number, count) for number in range(count))


def _stored(folder: str, split: str) -> list[str]:
    with suppress(DataError):
        if found := manifest.load(folder, split):
            return [file.path for file in found.files]
    return []
