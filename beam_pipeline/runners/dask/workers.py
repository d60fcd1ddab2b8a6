"""Checking that Dask's workers have the driver's code, can load the user's, and can see the driver's paths."""

import asyncio
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata

from beam_pipeline import storage
from beam_pipeline.base.wording import examples
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.conversion.work_files import code_versions
from beam_pipeline.errors import Error
from beam_pipeline.pipeline.failures import summary
from beam_pipeline.storage import mounts, urls
from beam_pipeline.user_code import step

_SAME_ENVIRONMENT = "Start Dask from the environment that runs this command."


@dataclass(frozen=True)
class Survey:
    """The versions that one process has, and the paths that it cannot see."""

    versions: dict[str, str]
    # Whether it may write into one file of the output while other machines do.
    has_coherent_disk: bool
    problems_with_paths: tuple[str, ...]
    problems_with_steps: tuple[str, ...] = ()


def survey(settings: JobSettings, paths: Sequence[str] = ()) -> Survey:
    """Surveys this process. `paths` are ones that the driver can see. The scheduler gets none, and runs no step."""
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    versions = {"Python": python, "apache-beam": metadata.version("apache-beam")}
    for split in settings.to_build:
        versions |= code_versions(split)
    has_coherent_disk = urls.is_local(settings.output) and mounts.is_coherent(settings.output)
    with_steps = tuple(_problems_with_steps(settings)) if paths else ()
    return Survey(versions, has_coherent_disk, tuple(filter(None, map(_problem_with, paths))), with_steps)


async def survey_on_a_thread(settings: JobSettings, paths: Sequence[str]) -> Survey:
    """Dask runs this in a worker's event loop, which must go on sending heartbeats while storage is slow."""
    return await asyncio.to_thread(survey, settings, paths)


def paths_to_look_for(settings: JobSettings) -> list[str]:
    """The inputs and lists on a disk that the driver can see. For a glob, that is the folder that it lies in."""
    named = (path for path in (*settings.input, *settings.named_files) if path.startswith("/"))
    return list(dict.fromkeys(map(_nearest_existing, named)))


def problems(ours: Survey, found: Mapping[str, Survey | BaseException]) -> list[str]:
    """One line per problem that the surveys show, with the names of the processes that have it."""
    names_by_fault = defaultdict(list)
    for name, theirs in found.items():
        for fault in _faults(ours, theirs):
            names_by_fault[fault].append(name)
    return [f"{examples(names)}: {fault}" for fault, names in names_by_fault.items()]


def _faults(ours: Survey, theirs: Survey | BaseException) -> Iterator[str]:
    if isinstance(theirs, OSError):
        yield f"cannot be reached by the scheduler: {summary(theirs)} Check its --interface and the firewall."
        return
    if isinstance(theirs, BaseException):
        yield f"cannot load imagenet-beam or what it needs: {summary(theirs)} {_SAME_ENVIRONMENT}"
        return
    differences = [
        f"{name} {theirs.versions.get(name, 'missing')} in place of {ours.versions.get(name, 'none')}"
        for name in ours.versions | theirs.versions
        if ours.versions.get(name) != theirs.versions.get(name)
    ]
    if differences:
        yield f"has {', '.join(differences)}. {_SAME_ENVIRONMENT}"
    yield from theirs.problems_with_paths[:1]
    yield from theirs.problems_with_steps[:1]


def _problems_with_steps(settings: JobSettings) -> Iterator[str]:
    for flag, user_step in (item for split in settings.to_build for item in split.user_steps.items()):
        try:
            step.load(user_step)
        except (Exception, SystemExit) as error:
            yield (
                f"cannot load {flag} {user_step.name}: {type(error).__name__}: {summary(error)} "
                "Give it the packages and files that the step imports."
            )


def _problem_with(path: str) -> str | None:
    if urls.is_local(path):
        return None if os.path.exists(path) else f"cannot see {path}. Mount it at the same place, or use a bucket."
    try:
        return None if storage.stat(path) else f"cannot see {path}. Give it the endpoint that this command has."
    except Error as error:
        return f"cannot read the output: {error}"


def _nearest_existing(path: str) -> str:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    return path
