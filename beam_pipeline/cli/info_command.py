"""`info`. It imports little, so that it answers at once."""

import argparse
import json
from collections.abc import Iterator

from beam_pipeline.audit import overview
from beam_pipeline.audit.overview import Overview
from beam_pipeline.base import serial
from beam_pipeline.base.wording import byte_size, counted, shorten
from beam_pipeline.cli.display import print_lines
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.class_table import ASSUMED_ZERO
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.storage import urls

_NUMBERINGS = {
    None: "the classes' indexes in their table",
    "zero": "the source's numbers, which count from 0",
    ASSUMED_ZERO: "the source's numbers, taken to count from 0",
    "one": "the source's numbers less 1",
    "devkit": "the source's devkit ids, mapped to the order of the wnids",
}


def info(arguments: argparse.Namespace) -> int:
    """Says what a dataset holds, from its manifests. Returns the exit code."""
    folder = urls.normalise(arguments.folder)
    found = [splits.open_split(folder, arguments.split)] if arguments.split else splits.open_all(folder)
    overviews = [overview.of_split(split, folder) for split in found]
    if arguments.json:
        print(json.dumps({"splits": serial.to_plain(overviews)}))
    else:
        for split, shown in zip(found, overviews, strict=True):
            print_lines(_lines(split.manifest, shown))
    return 0


def _lines(manifest: Manifest, shown: Overview) -> Iterator[str]:
    classes = counted(shown.class_count, "class") if shown.class_sizes else "no labels"
    yield f"{shown.split}: {counted(shown.count, 'image')}, {classes}, in {shown.folder}"
    for title, text in _facts(manifest, shown):
        yield f"  {title:<14}{text}"


def _facts(manifest: Manifest, shown: Overview) -> Iterator[tuple[str, str]]:
    if sizes := shown.class_sizes:
        smallest, largest = (
            f"{shorten(manifest.class_name(at), 40)} ({count:,})" for at, count in (sizes.smallest, sizes.largest)
        )
        spread = f"smallest {smallest}, largest {largest}"
        if sizes.smallest[1] == sizes.largest[1]:
            spread = f"{counted(sizes.largest[1], 'image')} each"
        yield "Classes", spread + (f", {sizes.empty:,} empty" if sizes.empty else "")
        yield "Numbering", _NUMBERINGS.get(shown.numbering, str(shown.numbering))
    if recipe := shown.recipe:
        shape = " × ".join(map(str, shown.binary_shape or recipe.shape))
        yield "Recipe", f"{recipe.name}: {shape}" + (f", {recipe.dtype}" if shown.binary_shape else "")
    else:
        shrink = manifest.identity.options.get("shrink")
        yield "Recipe", "none: whole images" + (f", with a short side of up to {shrink}" if shrink else "")
    yield "Skipped", ", ".join(f"{count:,} {fault}" for fault, count in shown.skipped.items()) or "none"
    for output in shown.outputs:
        labels = f", labels from {output.label_offset}" if sizes else ""
        others = ", ..." if output.files > 1 else ""
        yield (
            output.format,
            f"{counted(output.files, 'file')} ({output.path}{others}), {byte_size(output.size)}{labels}",
        )
        if output.python:
            yield "", output.python
