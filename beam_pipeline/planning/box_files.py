"""The XML files of --boxes as a further input. They come in the same archives as images do, and are listed alike."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError, SourceChanged
from beam_pipeline.run import Run
from beam_pipeline.sources import catalogue, inputs, loose
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.listing import list_here, quiet_context_of
from beam_pipeline.storage import urls
from beam_pipeline.tables import files


def sources_of(settings: Settings) -> tuple[Source, ...]:
    """What --boxes names, pinned to what it is now. Empty unless that is XML files outside the source."""
    location = settings.box_files
    return _resolve(location, settings.output) if location and files.is_url(location) else ()


def version(settings: Settings, sources: Sequence[Source]) -> str | None:
    """What stands for the files in the fingerprint, given their `sources_of`. None if --boxes names none."""
    if settings.box_files is None:
        return None
    return _version_of(sources) if sources else f"the members {settings.box_files}"


def list_files(run: Run, expected_version: str | None) -> Catalogue | None:
    """Lists the files, unless they are members of the source. Raises `SourceChanged` if they have another `version`."""
    if not (sources := sources_of(run.settings)):
        return None
    if _version_of(sources) != expected_version:
        raise SourceChanged(urls.display(run.settings.box_files or ""))
    key = f"{run.space.inputs_key}-boxes-{digest([source.stamp for source in sources])}"
    context = replace(quiet_context_of(run), key=key, md5s={})
    return catalogue.load(list_here(sources, context))


def _resolve(location: str, output: str) -> tuple[Source, ...]:
    is_one_place = not urls.is_web(location) and not loose.WILDCARD.search(location) and "{" not in location
    if is_one_place and not (storage.stat(location) or any(storage.store(location).walk(location))):
        raise DataError(f"{location} does not exist, or holds no files. Check --boxes.")
    return inputs.resolve([location], output)


def _version_of(sources: Sequence[Source]) -> str:
    return digest([(source.version, source.sample) for source in sources])
