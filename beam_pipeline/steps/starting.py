"""From the options to a claimed split, unless a sound one with this fingerprint is there already."""

import time
import uuid
from dataclasses import replace
from functools import partial

from beam_pipeline import check, publish, versions, workspace
from beam_pipeline.errors import DataError
from beam_pipeline.formats.manifest import Identity
from beam_pipeline.labels import files
from beam_pipeline.options import flag_of
from beam_pipeline.published import Split
from beam_pipeline.settings import deciding_options, digest
from beam_pipeline.sources import inputs
from beam_pipeline.steps import checking
from beam_pipeline.steps.run import Run, Stage, ended
from beam_pipeline.workspace import Workspace


def resolve(run: Run) -> Run:
    settings, started = run.settings, time.time_ns()
    sources = inputs.resolve(settings.input, settings.output)
    versions_of = {f"input {number}": f"{source.name} ({source.version})" for number, source in enumerate(sources, 1)}
    versions_of |= {flag_of(name): files.version(url, settings.limits) for name, url in settings.side_files.items()}
    identity = Identity(deciding_options(settings), versions_of)
    run = replace(run, id=uuid.uuid4().hex, started=started, sources=sources, identity=identity)
    space = Workspace(settings.output, settings.split, digest(identity))
    if settings.dry_run:  # Always local. Its work goes to the temporary folder, and the output is not touched.
        return replace(run, space=replace(space, output=run.channel.folder or "", name="dry-run"))
    if settings.versioned:
        space = replace(space, output=versions.folder_for(settings.output, settings.split, space.fingerprint))
    found = publish.existing(space, identity, overwrite=settings.may_replace)
    locations = Split(space.output, found).locations if found else {}
    return replace(run, space=space, manifest=found, locations=locations)


def _claim_unless_sound(run: Run, jobs: list[check.Job], results: list[list[check.Fault]]) -> Run:
    settings, space = run.settings, run.space
    problems = check.describe(fault for faults in results for fault in faults)
    if settings.dry_run:
        return run
    if run.manifest and not problems:
        return ended(run, "unchanged", run.manifest)
    if settings.versioned:
        space = replace(space, output=versions.replacement(settings.output, settings.split, space.output))
    withdraws = bool(problems) and space.output == run.space.output
    space = workspace.claim(space, run.identity, take_over=settings.overwrite)
    notes = tuple(f"Built again, because of damage: {problem}" for problem in problems[:3])
    run = replace(run, space=space, manifest=None, locations={}, notes=notes)
    try:
        found = publish.existing(space, run.identity, overwrite=settings.may_replace)
    except DataError:
        workspace.release(space)
        workspace.tidy(space)
        raise
    if found and not withdraws:
        return ended(run, "built", found)
    if found:
        publish.withdraw(space, damaged=True)
    workspace.sweep(space)
    return run


CHECK_PUBLISHED = Stage(partial(checking.jobs, "checking"), partial(checking.faults, "checking"), _claim_unless_sound)
