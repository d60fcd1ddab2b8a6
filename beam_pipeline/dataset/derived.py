"""The files that `export` and `report` made from a split, which go stale when the split is replaced."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.dataset import layout
from beam_pipeline.storage import urls


def paths(folder: str, split: str, shards: Iterable[str]) -> list[str]:
    """The paths that the exports and the report of this split have, if they were made."""
    is_exported = _info_that_lists(split, storage.store(folder).read_all(urls.join(folder, layout.TFDS_INFO)))
    for_tfds = (layout.TFDS_INFO, layout.TFDS_FEATURES, layout.TFDS_CLASS_NAMES) if is_exported else ()
    reports = layout.report(split), layout.DATASET_REPORT
    return [*reports, *for_tfds, *(layout.dali_index(shard) for shard in shards if "/" not in shard)]


def remove(folder: str, split: str, shards: Iterable[str]) -> list[str]:
    """Deletes the exports and the report of this split. Returns the commands whose files it found.

    It is safe to run again after being cut off.
    """
    store = storage.store(folder)
    indexes = {urls.join(folder, layout.dali_index(shard)) for shard in shards}
    dali = [file.url for file in store.walk(urls.join(folder, layout.DALI)) if file.url in indexes]
    list(ordered_map(store.delete, dali))
    if dali:
        store.remove_empty(urls.join(folder, layout.DALI))
    reports = [
        url for path in (layout.report(split), layout.DATASET_REPORT) if store.stat(url := urls.join(folder, path))
    ]
    list(ordered_map(store.delete, reports))
    removed = {"export tfds": _remove_from_tfds_dataset(folder, split), "export dali": dali, "report": reports}
    return [command for command, found in removed.items() if found]


def _remove_from_tfds_dataset(folder: str, split: str) -> bool:
    """Takes the split out of the TFDS files, and returns whether it was in them.

    The folder's other splits stay exported. The files are deleted with the last split.
    """
    was_listed = False

    def without_split(data: bytes | None) -> bytes | None:
        nonlocal was_listed
        info = _info_that_lists(split, data)
        was_listed = info is not None
        if info is None:
            return data
        if others := [item for item in info["splits"] if item["name"] != split]:
            return tfds_json({**info, "splits": others}).encode()
        for name in (layout.TFDS_FEATURES, layout.TFDS_CLASS_NAMES):
            storage.store(folder).delete(urls.join(folder, name))
        return None

    storage.update(urls.join(folder, layout.TFDS_INFO), without_split)
    return was_listed


def _info_that_lists(split: str, data: bytes | None) -> dict[str, Any] | None:
    """The parsed `dataset_info.json`, if `export` wrote it and it lists this split."""
    with suppress(ValueError, TypeError, KeyError):
        info = json.loads(data or b"")
        if info["name"] == layout.DATASET_NAME and split in [item["name"] for item in info["splits"]]:
            return info
    return None


def tfds_json(value: Any) -> str:
    """The text of a TFDS side file, the same whether `export` writes it or `remove` rewrites it."""
    return json.dumps(value, indent=2) + "\n"
