"""Pinning a split's inputs to their present versions, and taking the fingerprint that names its build."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import listed
from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.config.options import flag_of
from beam_pipeline.config.settings import LIST_OPTIONS, Settings
from beam_pipeline.dataset import commit, workspace
from beam_pipeline.dataset.manifest import Identity, Origin
from beam_pipeline.dataset.revisions import code_revision
from beam_pipeline.dataset.stored import pack
from beam_pipeline.errors import DataError
from beam_pipeline.planning import box_files, earlier_splits
from beam_pipeline.planning.builds import Build, Inputs
from beam_pipeline.run import Run
from beam_pipeline.sources import inputs
from beam_pipeline.sources.inputs import Source
from beam_pipeline.staging import listing
from beam_pipeline.storage import urls
from beam_pipeline.tables import files

_MAX_MISSING_SHOWN = 10


def pin(run: Run, sources: tuple[Source, ...], add_classes: Callable[[Run, Inputs], Inputs]) -> Build:
    """The build of a split from these `sources`, with its fingerprint in its workspace. It writes nothing.

    `add_classes` adds the class tables that the split follows, since they are part of the fingerprint.
    Raises DataError if a list or a box file that the options name is missing.
    """
    if is_staged := any(map(listing.is_listing, sources)):
        sources = tuple(map(listing.known_by_content, sources))
    stored = None if run.settings.force else commit.last_published(run.space)
    settings, box_sources = earlier_splits.with_stored_shards(run.settings, stored), box_files.sources_of(run.settings)
    identity = earlier_splits.as_stored(_identity(settings, sources, box_sources), stored, sources, settings.output)
    every = (*sources, *box_sources)
    samples = {_title(at): source.sample for at, source in enumerate(sources) if source.sample}
    local_stamps = digest([source.stamp for source in every if urls.is_local(source.name)])
    origin = Origin(identity, samples, local_stamps)
    lists_in_output = urls.paths_below(settings.output, filter(files.is_url, settings.named_lists.values()))
    in_output = tuple(sorted(lists_in_output.union(*(source.in_output for source in every))))
    if is_staged:
        # The elements' labels are final, so they follow no other split. Nor does the manifest record the staged files.
        pinned = Inputs((listing.SOURCE_NAME,), sources, Origin(identity, samples))
    else:
        pinned = add_classes(run, Inputs(settings.input, sources, origin, in_output=in_output))
    stamps = [(source.name, source.stamp, source.sample) for source in sources]
    space = replace(
        run.space,
        fingerprint=digest(pinned.origin.identity),
        content_key=workspace.key_of_content(samples),
        inputs_key=digest((stamps, settings.output, settings.encoding, code_revision())),
    )
    return Build(Run(replace(settings, input=()), run.channel, space), pack(pinned), settings.remarks)


def refuse_missing_files(settings: DatasetSettings) -> None:
    """Raises DataError if any input or list of the dataset is missing. The message names them all at once."""
    users: dict[str, list[str]] = {}
    for split in settings.to_build:
        lists = filter(files.is_url, filter(None, (getattr(split, name) for name in LIST_OPTIONS)))
        for location in dict.fromkeys((*split.input, *lists)):
            users.setdefault(location, []).append(split.split)
    missing = [location for location in users if not inputs.exists(location, settings.output)]
    if not missing:
        return
    for folder in {url.rpartition("/")[0] for url in missing}:
        if not urls.is_web(folder) and storage.stat(folder):
            raise DataError(f"{folder} is a file, and the config looks for files in it. Name its folder with --input.")
    lines = [f"  {urls.display(url)}, for {listed(users[url])}" for url in missing[:_MAX_MISSING_SHOWN]]
    if len(missing) > len(lines):
        lines.append(f"  and {len(missing) - len(lines):,} more")
    whole = [split.split for split in settings.to_build if not any(split.split in users[url] for url in missing)]
    advice = "Check --input and the config." + (f" --split {whole[0]} builds what is there." if whole else "")
    raise DataError("The dataset's inputs are not all there. Missing:", *lines, advice)


def _identity(settings: Settings, sources: Sequence[Source], box_sources: Sequence[Source]) -> Identity:
    versions = {_title(at): f"{source.name} ({source.version})" for at, source in enumerate(sources)}
    versions |= {flag_of(name): files.version(url, settings.limits) for name, url in settings.named_lists.items()}
    if of_box_files := box_files.version(settings, box_sources):
        versions[flag_of("boxes")] = of_box_files
    return Identity(deciding_options(settings), versions)


def _title(position: int) -> str:
    return f"input {position + 1}"
