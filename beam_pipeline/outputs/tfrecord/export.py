"""Side files that let other libraries read the shards where they lie."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.location import Location
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.derived import tfds_json
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.dataset.splits import Split, current_folder, open_split, split_names
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs.tfds import metadata
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import keys


def export(format: str, location: Location, split: str | None = None) -> list[str]:
    """Writes the files for `tfds` or `dali`, for one split or for all that have shards. Returns their URLs.

    Raises UsageError if there are no shards, or if that library could not read them.
    """
    splits = _splits_with_shards(urls.normalise(location), split)
    for found in splits:
        if found.manifest.compression != "none":
            raise UsageError(
                f"{_named(found)} has GZIP shards, and {format} needs plain ones. Build it with --compression none."
            )
    # All of TFDS's files are made first, so that a refusal leaves none behind.
    files: Iterable[tuple[str, str]] = list(_tfds_files(splits)) if format == "tfds" else _dali_files(splits)
    return list(ordered_map(_write, files))


def _splits_with_shards(root: str, split: str | None) -> list[Split]:
    root = current_folder(root)
    names: Sequence[str | None] = [] if split else split_names(root)
    splits = [open_split(root, name) for name in names or [split]]
    if not any(found.manifest.shards for found in splits):
        raise UsageError(f"{_named(splits[0])} has no shards to export. Build it with --write tfrecord.")
    return [found for found in splits if found.manifest.shards]


def _write(file: tuple[str, str]) -> str:
    url, text = file
    storage.write(url, text.encode())
    return url


def _named(split: Split) -> str:
    return f"{split.manifest.split} in {split.folder}"


def _dali_files(splits: Sequence[Split]) -> Iterator[tuple[str, str]]:
    """Each shard's index, as URL and text. They have their own folder, since training code globs the shards' folder."""
    for split in splits:
        places = {
            shard: "".join(f"{row.offset} {row.length}\n" for row in rows)
            for shard, rows in groupby(split.rows(), key=lambda row: row.shard)
        }
        for shard in split.manifest.shards:
            yield urls.join(split.folder, layout.dali_index(shard.path)), places.get(shard.path, "")


def _tfds_files(splits: Sequence[Split]) -> Iterator[tuple[str, str]]:
    """One TFDS dataset per folder, as URLs and texts. Behind a `LATEST.<split>`, each split has its own folder."""
    for folder in dict.fromkeys(split.folder for split in splits):
        together = [split for split in splits if split.folder == folder]
        url = urls.join(folder, layout.TFDS_INFO)
        if layout.is_foreign(storage.store(folder).read_all(url)):
            raise UsageError(f"{url} describes another program's files, and this would replace it. Move it away.")
        if odd := next((x for x in together if x.manifest.is_multi_label or not x.manifest.has_images), None):
            raise UsageError(f"{_named(odd)} has no images, or several labels for each. Build it with --write tfds.")
        manifest = _widest_labels(together)
        offset = manifest.tfrecord_label_offset
        features = {
            keys.ENCODED: metadata.image(),
            keys.FULL_PATH: metadata.text(),
            keys.LABEL: metadata.class_label(manifest.class_count + offset),
        }
        info = metadata.info("tfrecord", list(map(_tfds_split, together)))
        yield urls.join(folder, layout.TFDS_CLASS_NAMES), metadata.class_names(manifest, offset)
        yield urls.join(folder, layout.TFDS_FEATURES), tfds_json(metadata.features(features))
        yield url, tfds_json(info)


def _widest_labels(splits: Sequence[Split]) -> Manifest:
    """The manifest whose classes serve all the splits. Raises UsageError if there is none."""
    widest = metadata.widest([split.manifest for split in splits])
    for split in splits:
        manifest = split.manifest
        if manifest.is_labelled and (
            manifest.tfrecord_label_offset != widest.tfrecord_label_offset
            or manifest.classes not in ((), widest.classes)
            or manifest.class_count > widest.class_count
        ):
            raise UsageError(
                f"{_named(split)} and {widest.split} differ in their classes or label offset, and a TFDS dataset has "
                "one set of labels. Build them with the same --classes and --tfrecord-label-offset, or pass --split."
            )
    return widest


def _tfds_split(split: Split) -> dict[str, Any]:
    name, shards = split.manifest.split, split.manifest.shards
    if not metadata.is_split_name(name):
        raise UsageError(f"{_named(split)}: TFDS takes no split named 'all' or with a dot. Build with another --split.")
    for number, shard in enumerate(shards):
        if shard.path != (classic := f"{name}-{number:05d}-of-{len(shards):05d}"):
            raise UsageError(f"{split.url(shard)}: TFDS would look for {classic}. Build without --shard-name.")
    return metadata.split_info(name, shards, "{SPLIT}-{SHARD_X_OF_Y}")
