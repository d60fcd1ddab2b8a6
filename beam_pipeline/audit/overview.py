"""What `info` says of a split, from its manifest alone."""

from collections import Counter
from dataclasses import dataclass

from beam_pipeline.dataset import class_table
from beam_pipeline.dataset.manifest import ClassSizes, class_sizes_of
from beam_pipeline.dataset.splits import Split
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Place
from beam_pipeline.storage import urls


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
    # None for a split without labels.
    class_sizes: ClassSizes | None
    # How integer labels were read: zero, one, devkit or assumed-zero. None if the labels were names.
    numbering: str | None
    # None where no output holds the recipe's pixels.
    recipe: Recipe | None
    binary_shape: tuple[int, ...] | None
    outputs: tuple[OutputOverview, ...]
    skipped: dict[str, int]


def of_split(split: Split, root: str) -> Overview:
    """`root` is the output that the split was found in. The index is read only if the manifest has no class sizes."""
    manifest, sizes = split.manifest, split.manifest.class_sizes
    if manifest.is_labelled and sizes is None:
        sizes = class_sizes_of(Counter(row.label for row in split.rows()), manifest.class_count)
    has_pixels = manifest.binary or manifest.identity.options.get("store", "original") != "original"
    outputs = []
    for format in registry.FORMATS:
        if files := manifest.of_kind(format.kind):
            offset = manifest.tfrecord_label_offset if "tfrecord_label_offset" in format.options else 0
            python = format.python(Place(root, urls.join(split.folder, format.kind), manifest.split, len(files)))
            size = sum(file.size for file in files)
            outputs.append(OutputOverview(format.name, files[0].path, len(files), size, offset, python))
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
    )
