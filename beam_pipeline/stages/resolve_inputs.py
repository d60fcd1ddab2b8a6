"""ResolveInputs: pins each input to its version, takes the fingerprint, and looks for a split that spares the build."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from beam_pipeline.base.serial import digest
from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.config.options import flag_of
from beam_pipeline.dataset import commit, picture_defaults, splits, workspace
from beam_pipeline.dataset.manifest import Identity, Origin
from beam_pipeline.dataset.revisions import code_revision
from beam_pipeline.dataset.stored import pack
from beam_pipeline.dataset.versions import choosing, ledger
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.errors import DataError
from beam_pipeline.guards import own_inputs
from beam_pipeline.guards.classes import Pinned, pin_tables, stored_beside
from beam_pipeline.guards.holdouts import refuse_overlap
from beam_pipeline.planning import box_files, replaced_files
from beam_pipeline.sources import inputs
from beam_pipeline.sources.inputs import Source
from beam_pipeline.stages.edges import Build, Inputs, Requested, Resolved, Run
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import urls
from beam_pipeline.tables import files


def resolve(requested: Requested) -> Resolved:
    """Finds the inputs, and refuses an output that holds this split built differently.

    It writes nothing but a rebuild's entry in the ledger. An entry whose run was cut off is removed by a later one.
    """
    run = requested.run
    if run.settings.dry_run:
        return for_a_dry_run(pin_inputs(run))
    if not run.settings.versioned:
        build = pin_inputs(run)
        commit.refuse_other_kind_of_root(run.space, versioned=False)
        return look_for_published(build)
    with entering_the_ledger(run) as (run, hold):
        build = pin_inputs(run)
        hold = own_inputs.holding_versions(run.space, hold, build)
        run = replace(build.run, hold=hold, space=choosing.hold_latest(build.run.space, hold))
        return look_for_published(replace(build, run=run))


@contextmanager
def entering_the_ledger(run: Run) -> Iterator[tuple[Run, Hold]]:
    """Begins a `rebuild`, and yields its run and its hold. If the block fails, the run leaves the ledger again."""
    commit.refuse_other_kind_of_root(run.space, versioned=True)
    hold = ledger.begin(run.space, run.channel.run_id(), run.channel.owner())
    hold = replace(hold, is_partial=any(split.is_carried for split in run.settings.splits))
    with ledger.leaving_on_error(run.space, hold):
        yield replace(run, hold=hold, space=replace(run.space, basis=hold.basis)), hold


def for_a_dry_run(build: Build) -> Resolved:
    """Its work goes to the temporary folder, and the output is not touched."""
    temporary = replace(build.run.space, root=build.run.channel.folder or "", name="dry-run")
    return Resolved(build.with_space(temporary), is_published=False)


def pin_inputs(run: Run, pin: Callable[[Run, Identity], Pinned] = pin_tables) -> Build:
    """Finds one split's inputs, and takes its fingerprint. `pin` adds the class tables that it follows."""
    settings = run.settings
    sources = inputs.resolve(settings.input, settings.output)
    refuse_overlap(settings, (other.identity for other in stored_beside(settings)))
    samples = {_title(position): source.sample for position, source in enumerate(sources) if source.sample}
    box_sources = box_files.sources_of(settings)
    pinned = pin(run, _identity(run, sources, box_sources))
    on_a_disk = [source for source in (*sources, *box_sources) if urls.is_local(source.name)]
    origin = Origin(pinned.identity, samples, digest([source.stamp for source in on_a_disk]))
    in_output = own_inputs.read_in_output(settings, (*sources, *box_sources))
    stamps = [(source.name, source.stamp, source.sample) for source in sources]
    space = replace(
        run.space,
        fingerprint=digest(origin.identity),
        content_key=workspace.key_of_content(samples),
        inputs_key=digest((stamps, settings.output, settings.encoding, code_revision())),
    )
    return Build(
        replace(run, settings=replace(settings, input=()), space=space),
        pack(Inputs(settings.input, sources, origin, pinned.tables, pinned.is_stored, in_output)),
        settings.remarks,
    )


def _identity(run: Run, sources: Sequence[Source], box_sources: Sequence[Source]) -> Identity:
    settings = run.settings
    lists = {flag_of(name): files.version(url, settings.limits) for name, url in settings.named_lists.items()}
    if of_box_files := box_files.version(settings, box_sources):
        lists[flag_of("boxes")] = of_box_files
    named = {_title(at): f"{source.name} ({source.version})" for at, source in enumerate(sources)}
    identity = Identity(deciding_options(settings), named | lists)
    with suppress(DataError):
        if (settings.exif or settings.background) and not settings.force:
            return picture_defaults.as_stored(identity, splits.open_split(settings.output, settings.split).manifest)
    return identity


def _title(position: int) -> str:
    return f"input {position + 1}"


def look_for_published(build: Build) -> Resolved:
    """Says whether the output has a split that spares the build if it is sound."""
    settings, space = build.run.settings, build.run.space
    found = commit.existing(space, build.inputs.unpack().origin, overwrite=settings.may_replace)
    if found is None:
        return Resolved(build, is_published=False)
    changed = None if settings.force else replaced_files.what_changed(build, splits.Split(space.output, found))
    if changed and not settings.may_replace:
        raise commit.built_differently(space, changed)
    if settings.force or changed:
        return Resolved(build.with_space(replace(space, edition=found.edition + 1)), is_published=False)
    return Resolved(build.with_space(replace(space, edition=found.edition)), is_published=True)


RESOLVE_INPUTS: Step[Requested, Resolved] = Step("ResolveInputs", resolve)
