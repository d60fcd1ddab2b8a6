"""The manifest of a split whose files are staged, and the side files that formats make from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import metadata

from beam_pipeline.conversion import tally
from beam_pipeline.conversion.assembly import StagedFile, stage_small_file
from beam_pipeline.conversion.placement import (
    PlacedTask,
    count_examples,
    count_labels,
    count_skipped,
    with_attempts,
    written_labels,
)
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.manifest import (
    FORMAT_VERSION,
    SIDE_FILE,
    Manifest,
    Origin,
    Statistics,
    check,
    class_sizes_of,
)
from beam_pipeline.dataset.revisions import OUTPUT_REVISION
from beam_pipeline.errors import RunnerError
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.imaging.values import PixelTotals, value_of
from beam_pipeline.outputs import registry
from beam_pipeline.storage import urls

_MAX_REENCODED_NAMES = 100
# Recorded for people to read. Unlike the decoders, they do not change the bytes.
_OTHER_PACKAGES = ("imagenet-beam", "apache-beam", "numpy", "numba")


@dataclass(frozen=True)
class StagedSplit:
    """A whole split that is still in the work folder."""

    manifest: Manifest
    # Each file's URL, by its path in the manifest.
    locations: dict[str, str]
    # The number of images that an earlier run had converted.
    reused: int
    # The number of shards and binaries that lie in the version before, and not in the work folder.
    files_reused: int = 0


def describe(
    conversion: Conversion, origin: Origin, placed: Sequence[PlacedTask], staged: Sequence[StagedFile]
) -> StagedSplit:
    """Makes the manifest of the assembled files, and stages the formats' side files with them."""
    conversion = with_attempts(conversion, placed)
    manifest = _manifest(conversion, origin, placed, staged)
    files = [*staged, *_side_files(conversion, manifest, placed)]
    manifest = replace(manifest, files=tuple(item.file for item in files))
    try:
        check(manifest, manifest.split)
    except ValueError as error:
        raise RunnerError(
            f"--write {','.join(conversion.settings.write)} would give a manifest that nothing can read: {error}. "
            "This is a bug in an output format. Please report it."
        ) from error
    previous = urls.join(conversion.previous.folder, "") if conversion.previous else ""
    return StagedSplit(
        manifest=manifest,
        locations={item.file.path: item.url for item in files},
        reused=count_examples([item for item in placed if item.receipt.run_id != conversion.run_id]),
        files_reused=sum(
            item.url.startswith(previous) for item in files if previous and registry.of_kind(item.file.kind)
        ),
    )


def _manifest(
    conversion: Conversion, origin: Origin, placed: Sequence[PlacedTask], staged: Sequence[StagedFile]
) -> Manifest:
    settings, plan, count = conversion.settings, conversion.plan, count_examples(placed)
    tallies = [item.receipt.tally for item in placed]
    reencoded = [name for item in tallies for name in item.reencoded]
    totals = sum((item.totals for item in tallies), PixelTotals())
    has_tensors = any(format.needs_tensors for format in conversion.formats)
    class_sizes = class_sizes_of(count_labels(conversion, placed), plan.schema.class_count)
    return Manifest(
        format_version=FORMAT_VERSION,
        split=settings.split,
        fingerprint=conversion.space.fingerprint,
        identity=origin.identity,
        libraries=conversion.libraries | dict(_installed_versions(_OTHER_PACKAGES)),
        count=count,
        skipped=count_skipped(conversion, placed),
        reencoded=len(reencoded),
        reencoded_examples=tuple(reencoded[:_MAX_REENCODED_NAMES]),
        notes=(*plan.notes, *tally.notes(settings, tallies, has_boxes=plan.schema.has_boxes)),
        recipe=settings.recipe,
        binary_shape=(count, *settings.recipe.shape) if has_tensors else None,
        binary_md5=None,
        statistics=_statistics(settings.recipe, totals) if has_tensors else None,
        compression=settings.compression,
        tfrecord_label_offset=settings.added_to_labels,
        class_count=plan.schema.class_count,
        classes=plan.schema.classes,
        numbering=plan.numbering,
        has_kept_labels=plan.has_kept_labels,
        files=tuple(item.file for item in staged),
        output_revision=OUTPUT_REVISION,
        content_samples=origin.content_samples,
        edition=conversion.space.edition,
        has_boxes=plan.schema.has_boxes,
        columns=plan.schema.columns,
        class_sizes=class_sizes if settings.has_one_label else None,
        has_picture_defaults=not (settings.exif and settings.background),
        input_stamps=origin.input_stamps,
        plan_digest=plan.digest,
        planned_shards=plan.planned_shards,
        devices=tuple(sorted({item.device for item in tallies} - {""})),
        listed_bytes={
            format.kind: sum(sum(item.receipt.parts[format.name].notes) for item in placed)
            for format in conversion.formats
            if format.loose_files
        },
    )


def _side_files(conversion: Conversion, manifest: Manifest, placed: Sequence[PlacedTask]) -> Iterator[StagedFile]:
    for format in conversion.formats:
        if format.side_files:
            for path, data in format.side_files(manifest, written_labels(placed)).items():
                yield stage_small_file(conversion, path, SIDE_FILE, data)


def _statistics(recipe: Recipe, totals: PixelTotals) -> Statistics:
    mean = tuple(total / totals.count for total in totals.sum)
    return Statistics(mean, value_of(recipe, mean), value_of(recipe, totals.least), value_of(recipe, totals.most))


def _installed_versions(packages: Sequence[str]) -> Iterator[tuple[str, str]]:
    for package in packages:
        try:
            yield package, metadata.version(package)
        except metadata.PackageNotFoundError:  # It runs from a checkout.
            continue
