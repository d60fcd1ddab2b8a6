"""`verify`: the check that a build ends with, repeated later on this machine's cores."""

from collections.abc import Callable, Iterator

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.progress import Progress
from beam_pipeline.base.resources import core_count
from beam_pipeline.config.checking import checked_md5
from beam_pipeline.dataset import class_table, layout, listings, splits, workspace
from beam_pipeline.dataset.manifest import Manifest, load
from beam_pipeline.dataset.splits import Split
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.imaging.recipes import IMAGENET_PIXEL_MEAN
from beam_pipeline.integrity import read_back
from beam_pipeline.outcome import Verdict
from beam_pipeline.outputs import dataset_files
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.storage import urls

_MEAN_TOLERANCE = 3.0

_MAX_JOBS_AT_ONCE = 32
_MAX_STRAYS_SHOWN = 20


def verify_split(
    split: Split,
    *,
    md5: bool = False,
    expect_md5: str | None = None,
    check_means: bool = False,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Verdict:
    """Reads a published split back, and returns what it found. `beam_pipeline.verify` describes the arguments."""
    manifest, binary = split.manifest, split.manifest.binary
    expected = checked_md5(expect_md5) if expect_md5 is not None else None
    if (md5 or expected) and not binary:
        raise UsageError(f"The split {manifest.split} has no binary to take the MD5 of.")
    jobs = read_back.jobs(manifest, split.locations)
    faults, done = [], 0
    results = ordered_map(read_back.check, jobs, min(_MAX_JOBS_AT_ONCE, 2 * core_count()))
    for job, found in zip(jobs, results, strict=True):
        faults += found
        done += job.rows.count if isinstance(job, read_back.ExamplesJob) else 0
        on_progress(Progress("verifying", done, manifest.count))
    problems, md5_taken = read_back.describe_faults(faults), None
    problems += [] if any(listings.is_listing(fault.url) for fault in faults) else strays_in(split)
    warnings = [*_class_warnings(split), *(_mean_warnings(manifest) if check_means else ())]
    for line, excuse in _outdated_dataset_files(split):
        if excuse:
            warnings.append(f"{line} {excuse}")
        else:
            problems.append(line)
    if binary and (md5 or expected) and not problems:
        md5_taken = read_back.md5_of(split.url(binary), binary)
        if expected not in (None, md5_taken):
            problems.append(f"{split.url(binary)}: its MD5 is {md5_taken}, and {expected} was expected.")
    size = sum(file.size for file in manifest.files) + sum(manifest.listed_bytes.values())
    return Verdict(manifest.split, split.folder, manifest.count, size, tuple(problems), tuple(warnings), md5_taken)


def strays_in(split: Split) -> list[str]:
    """A problem for each file or folder among a listing's that it does not list. The listing must be intact."""
    strays = []
    for file in (file for file in split.manifest.files if listings.is_listing(file.path)):
        url = split.url(file)
        others = listings.not_among(listings.paths_on_storage(url), listings.checked_paths(url, file))
        strays += [listings.url_of(url, path) for path in sorted(others)]
    lines = [f"{url}: it is not of this split, and a reader would take it. Move it away." for url in strays]
    more = len(lines) - _MAX_STRAYS_SHOWN
    return lines[:_MAX_STRAYS_SHOWN] + ([f"There are {more:,} more such files."] if more > 0 else [])


def _outdated_dataset_files(split: Split) -> Iterator[tuple[str, str | None]]:
    """What is wrong with each file that lists all splits, and an excuse if that is only a warning."""
    for format in dataset_files.formats_among(split.locations):
        for file in dataset_files.outdated(split.folder, [format]):
            if file.found is None:
                yield f"{file.url}: it is missing.", "Run the build again to write it." if file.is_optional else None
            else:
                excuse = _other_build_under_way(split, format) or _other_manifest_damaged(split)
                yield f"{file.url}: it is not what the manifests give.", excuse


def _other_build_under_way(split: Split, format: OutputFormat) -> str | None:
    """An unfinished build may have listed its split in those files, and not yet written its manifest."""
    for name in sorted(storage.store(split.folder).names_in(urls.join(split.folder, layout.WORK))):
        claim = workspace.holder(Workspace(split.folder, name, fingerprint=""))
        if claim and name != split.manifest.split and format.name in claim.identity.options["write"]:
            return f"The build of {name} is not finished, and will see to that."
    return None


def _other_manifest_damaged(split: Split) -> str | None:
    for name in splits.split_names(split.folder):
        try:
            load(split.folder, name)
        except DataError as error:
            return str(error)
    return None


def _class_warnings(split: Split) -> Iterator[str]:
    """A warning for each split beside this one in which the same label means another class."""
    own = class_table.of_manifest(split.manifest)
    for other in class_table.of_other_splits(split.root or split.folder, own.split):
        if conflict := class_table.conflict(own, other):
            yield f"The splits disagree: {conflict}. Build the one with fewer classes again, with --force."


def _mean_warnings(manifest: Manifest) -> Iterator[str]:
    """A warning for each channel whose mean is far from ImageNet's. It is not a fault: other data has other means."""
    if manifest.statistics is None:
        yield "Channel means are taken from the binary, and this split has none."
        return
    means = manifest.statistics.pixel_mean
    for channel, mean, usual in zip(("red", "green", "blue"), means, IMAGENET_PIXEL_MEAN, strict=True):
        if abs(mean - usual) > _MEAN_TOLERANCE:
            yield f"The {channel} mean is {mean:.1f} of 255, more than {_MEAN_TOLERANCE} from ImageNet's {usual:.1f}."
