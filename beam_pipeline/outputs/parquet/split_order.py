"""`.huggingface.yaml`, which tells Hugging Face's `datasets` in what order to read a folder's splits.

`datasets` takes the class names and the columns of all splits from the first. By itself it begins with `train`,
`validation` and `test`, and goes on by name. So an unlabelled `test` would leave `val` without its classes.
"""

import json
from collections.abc import Sequence

from beam_pipeline.base.serial import digest
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Manifest

PATH = "parquet/.huggingface.yaml"

_READ_FIRST = {"train": 0, "validation": 1, "test": 2}


def describe(manifests: Sequence[Manifest]) -> str | None:
    """The file's text, which puts the split with the most classes first. None if the usual order gives the same."""
    usual = sorted(manifests, key=lambda item: (_READ_FIRST.get(item.split, len(_READ_FIRST)), item.split))
    ordered = sorted(usual, key=_fullness, reverse=True)
    if _schema(ordered[0]) == _schema(usual[0]):
        return None
    content = digest([[(file.size, file.crc32c) for file in item.of_kind("parquet")] for item in ordered])
    config = {
        "config_name": "default",
        # `datasets` names its cache by this config and not by the files, so other files must give another config.
        "description": f"{layout.DATASET_NAME} {content}",
        "data_files": [{"split": item.split, "path": f"data/{item.split}-*.parquet"} for item in ordered],
    }
    return json.dumps({"configs": [config]}, indent=2) + "\n"  # JSON is YAML too.


def _fullness(manifest: Manifest) -> tuple[int, ...]:
    return manifest.is_labelled, manifest.class_count, bool(manifest.classes), manifest.has_boxes, len(manifest.columns)


def _schema(manifest: Manifest) -> tuple[object, ...]:
    return manifest.class_count, manifest.classes, manifest.has_boxes, manifest.columns
