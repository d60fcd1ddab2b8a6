"""The pieces of TFDS's `dataset_info.json`, `features.json` and list of class names. `export tfds` shares them."""

from collections.abc import Mapping, Sequence
from typing import Any

from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Column, File, Manifest
from beam_pipeline.outputs.format import MAX_NUMBERED_CLASSES

VERSION = "1.0.0"

_DTYPES = {"int": "int64", "float": "float32"}


def is_split_name(name: str) -> bool:
    """Whether TFDS accepts a split's name that has passed the checks of --split."""
    return name != "all" and "." not in name


def info(file_format: str, splits: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The content of `dataset_info.json`. Each of `splits` comes from `split_info`."""
    return {"name": layout.DATASET_NAME, "version": VERSION, "fileFormat": file_format, "splits": list(splits)}


def split_info(name: str, shards: Sequence[File], template: str) -> dict[str, Any]:
    """One split's entry in `dataset_info.json`. `template` is TFDS's pattern for the names of its shards."""
    return {
        "name": name,
        "numBytes": str(sum(shard.size for shard in shards)),
        "shardLengths": [str(shard.examples) for shard in shards],
        "filepathTemplate": template,
    }


def widest(manifests: Sequence[Manifest]) -> Manifest:
    """The manifest whose classes serve all the splits. Where classes are only numbers, a split may lack the last.

    An unlabelled split fits any classes, since -1 is TFDS's own label for an example that has none.
    """
    labelled = [manifest for manifest in manifests if manifest.is_labelled]
    return max(labelled or manifests, key=lambda manifest: (bool(manifest.classes), manifest.class_count))


def class_names(manifest: Manifest, label_offset: int = 0) -> str:
    """The text of the list of class names: a line for each label, with fillers for those below `label_offset`.

    TFDS refuses a name that repeats, as ImageNet's "crane" does, so ids come first and numbers are the fallback.
    """
    unused = ["background", *(f"unused {number}" for number in range(1, label_offset))][:label_offset]
    names = [*unused, *(" ".join((known.id or known.name).split()) for known in manifest.classes)]
    if len(set(filter(None, names))) != label_offset + manifest.class_count:
        names = [*unused, *map(str, range(manifest.class_count))]
    return "".join(f"{name}\n" for name in names)


def shared_class_names(manifests: Sequence[Manifest]) -> str | None:
    manifest = widest(manifests)
    has_names = manifest.classes or 0 < manifest.class_count <= MAX_NUMBERED_CLASSES
    return class_names(manifest) if has_names else None


def features(by_key: Mapping[str, Any]) -> dict[str, Any]:
    """The content of `features.json`. Each of the functions below describes one kind of feature for `by_key`."""
    return _feature("features_dict.FeaturesDict", featuresDict={"features": dict(by_key)})


def image() -> dict[str, Any]:
    return _feature("image_feature.Image", image={"shape": {"dimensions": ["-1", "-1", "3"]}, "dtype": "uint8"})


def text() -> dict[str, Any]:
    return _feature("text_feature.Text", text={})


def class_label(class_count: int) -> dict[str, Any]:
    return _feature("class_label_feature.ClassLabel", classLabel={"numClasses": str(class_count)})


def boxes() -> dict[str, Any]:
    return _sequence(
        _feature("bounding_boxes.BBoxFeature", boundingBox={"shape": {"dimensions": ["4"]}, "dtype": "float32"})
    )


def of_column(column: Column) -> dict[str, Any]:
    item = text()
    if column.type in _DTYPES:
        shape = {"dimensions": list(map(str, column.shape))} if column.shape else {}
        tensor = {"shape": shape, "dtype": column.dtype or _DTYPES[column.type], "encoding": "none"}
        item = _feature("tensor_feature.Tensor", tensor=tensor)
    return _sequence(item) if column.is_list else item


def _sequence(item: Mapping[str, Any]) -> dict[str, Any]:
    return _feature("sequence_feature.Sequence", sequence={"feature": item, "length": "-1"})


def _feature(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}
