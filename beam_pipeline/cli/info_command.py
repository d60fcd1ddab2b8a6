"""`info`. It imports little, so that it answers at once."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from beam_pipeline.base import serial
from beam_pipeline.base.wording import byte_size, counted, listed, shorten
from beam_pipeline.cli.display import print_lines
from beam_pipeline.dataset import class_table, listings, splits
from beam_pipeline.dataset.class_table import ASSUMED_ZERO
from beam_pipeline.dataset.manifest import LABELS, ClassSizes, Manifest, class_sizes_of
from beam_pipeline.dataset.splits import Split
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Place
from beam_pipeline.storage import urls

_NUMBERINGS = {
    None: "the classes' indexes in their table",
    "zero": "the source's numbers, which count from 0",
    ASSUMED_ZERO: "the source's numbers, taken to count from 0",
    "one": "the source's numbers less 1",
    "devkit": "the source's devkit ids, mapped to the order of the wnids",
}


@dataclass(frozen=True)
class OutputOverview:
    """A split's files in one format."""

    format: str
    # The first file's, below the split's folder.
    path: str
    files: int
    size: int
    # What it adds to each label.
    label_offset: int
    # A line of Python that opens it.
    python: str


@dataclass(frozen=True)
class Overview:
    """`info --json` prints these fields."""

    split: str
    folder: str
    count: int
    class_count: int
    # None for a split without labels, and with --multi-label.
    class_sizes: ClassSizes | None
    # How integer labels were read: zero, one, devkit or assumed-zero. None if the labels were names.
    numbering: str | None
    # None where no output holds the recipe's pixels.
    recipe: Recipe | None
    binary_shape: tuple[int, ...] | None
    outputs: tuple[OutputOverview, ...]
    skipped: dict[str, int]
    multi_label: bool


def info(arguments: argparse.Namespace) -> int:
    """Says what a dataset holds, from its manifests. Returns the exit code."""
    folder = urls.normalise(arguments.folder)
    found = [splits.open_split(folder, arguments.split)] if arguments.split else splits.open_all(folder)
    overviews = [_overview(split, folder) for split in found]
    if arguments.json:
        print(json.dumps({"splits": serial.to_plain(overviews)}))
        return 0
    for split, shown in zip(found, overviews, strict=True):
        classes = counted(shown.class_count, "class") if split.manifest.is_labelled else "no labels"
        print_lines([f"{shown.split}: {counted(shown.count, 'image')}, {classes}, in {shown.folder}"])
        print_lines(f"  {title:<14}{text}" for title, text in _facts(split.manifest, shown))
    return 0


def _facts(manifest: Manifest, shown: Overview) -> Iterator[tuple[str, str]]:
    if sizes := shown.class_sizes:
        smallest, largest = (
            f"{shorten(manifest.class_name(at), 40)} ({count:,})" for at, count in (sizes.smallest, sizes.largest)
        )
        spread = f"smallest {smallest}, largest {largest}"
        if sizes.smallest[1] == sizes.largest[1]:
            spread = f"{counted(sizes.largest[1], 'image')} each"
        yield "Classes", spread + (f", {sizes.empty:,} empty" if sizes.empty else "")
    elif manifest.is_labelled:
        yield "Classes", f"any number per image, in the list `{LABELS.name}`; `label` is -1"
    if manifest.is_labelled:
        yield "Numbering", _NUMBERINGS.get(shown.numbering, str(shown.numbering))
    if recipe := shown.recipe:
        shape = " × ".join(map(str, shown.binary_shape or recipe.shape))
        yield "Recipe", f"{recipe.name}: {shape}" + (f", {recipe.dtype}" if shown.binary_shape else "")
    else:
        shrink = manifest.identity.options.get("shrink")
        yield "Recipe", "none: whole images" + (f", with a short side of up to {shrink}" if shrink else "")
    for option in ("map", "compute"):
        if step := manifest.identity.options.get(option):
            devices = f", on {listed(manifest.devices)}" if option == "compute" else ""
            yield f"--{option}", step["name"] + (f" ({step['version']})" if step["version"] else "") + devices
    if arrays := [column.described for column in manifest.columns if column.is_array]:
        yield "Arrays", ", ".join(arrays)
    yield "Skipped", ", ".join(f"{count:,} {fault}" for fault, count in shown.skipped.items()) or "none"
    for output in shown.outputs:
        labels = f", labels from {output.label_offset}" if manifest.is_labelled else ""
        paths = output.path + (", ..." if output.files > 1 else "")
        paths = f"{listings.folder_of(output.path)}/" if listings.is_listing(output.path) else paths
        yield output.format, f"{counted(output.files, 'file')} ({paths}), {byte_size(output.size)}{labels}"
        if output.python:
            yield "", output.python


def _overview(split: Split, root: str) -> Overview:
    """Describes a split of the dataset in `root`. It reads the index only if the manifest has no class sizes."""
    manifest, sizes = split.manifest, split.manifest.class_sizes
    if manifest.has_one_label and sizes is None:
        sizes = class_sizes_of(Counter(row.label for row in split.rows()), manifest.class_count)
    formats, options, outputs = registry.in_manifest(manifest), manifest.identity.options, []
    has_pixels = (
        any(format.applies_recipe for format in formats)
        or options.get("store", "original") != "original"
        or "compute" in options
    )
    has_pairs = not (manifest.is_multi_label or "compute" in options)
    for format in formats:
        files = manifest.of_kind(format.kind)
        offset = manifest.tfrecord_label_offset if "tfrecord_label_offset" in format.options else 0
        folder, has_empty = urls.join(split.folder, format.kind.partition(".")[0]), bool(sizes and sizes.empty)
        python = format.python(Place(root, folder, manifest.split, len(files), has_empty, has_pairs))
        outputs.append(OutputOverview(format.name, files[0].path, *manifest.totals(format.kind), offset, python))
    return Overview(
        split=manifest.split,
        folder=split.folder,
        count=manifest.count,
        class_count=manifest.class_count,
        class_sizes=sizes,
        numbering=class_table.of_manifest(manifest).numbering if manifest.is_labelled else None,
        recipe=manifest.recipe if has_pixels else None,
        binary_shape=manifest.binary_shape,
        outputs=tuple(outputs),
        skipped=manifest.skipped,
        multi_label=manifest.is_multi_label,
    )
