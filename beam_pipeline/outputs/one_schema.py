"""TFDS and Hugging Face take one set of classes and columns for all of a folder's splits."""

from collections.abc import Iterator, Sequence

from beam_pipeline.dataset import splits
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat


def splits_sharing(folder: str, split: str, formats: Sequence[OutputFormat]) -> dict[str, str]:
    """The folder's other splits that share a schema with `split` in any of its `formats`, and those formats' names."""
    return {other.split: shared for other, shared in _sharing(folder, split, formats)}


def warnings(folder: str, own: Manifest) -> Iterator[str]:
    """A warning for each split beside `own` that has other features."""
    for other, shared in _sharing(folder, own.split, [item for item in registry.FORMATS if own.of_kind(item.kind)]):
        differences = []
        if columns := sorted({column.name for column in set(own.columns) ^ set(other.columns)}):
            differences.append(f"the presence or type of {', '.join(columns)}")
        if own.is_labelled and other.is_labelled:  # A test split is expected to lack boxes and classes.
            if own.has_boxes != other.has_boxes:
                differences.append("the presence of boxes")
            if own.class_count != other.class_count:
                differences.append("the number of classes")
        if differences:
            yield (
                f"Warning: this split and {other.split} differ in {' and in '.join(differences)}. "
                f"Readers of {shared} take one schema for a dataset, and may omit those or open no split. "
                "Build all with the same --boxes, --keep-columns and --classes."
            )


def _sharing(folder: str, split: str, formats: Sequence[OutputFormat]) -> Iterator[tuple[Manifest, str]]:
    formats = [format for format in formats if format.has_one_schema]
    for other in splits.manifests_in(folder) if formats else ():
        shared = [format.name for format in formats if other.of_kind(format.kind)]
        if shared and other.split != split:
            yield other, ", ".join(shared)
