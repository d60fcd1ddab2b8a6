"""Parquet as an output format. Arrow is imported where it is used, since readers of other formats do without it."""

import glob
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata

from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs.blocks import BlockReader, StoredExample, shard_format
from beam_pipeline.outputs.format import BatchWriter, Place, Schema, Write
from beam_pipeline.outputs.parquet.card import dataset_card
from beam_pipeline.storage import urls

# `datasets` has no escape for these: it cuts a path at `::`, expands `$NAME`, and matches no line feed.
_NOT_FOR_DATASETS = re.compile(r"::|\$[\w{]|\n")

_SPLIT_ORDER = "parquet/.huggingface.yaml"

_CARD = "parquet/README.md"

_READ_FIRST = {"train": 0, "validation": 1, "test": 2}


def _check_settings(settings: Settings) -> None:
    if settings.store == "none" and "name" in settings.kept_columns:
        raise UsageError("With --store none, Parquet has a column `name` of its own. Rename yours, as in NEW=name.")
    if not re.fullmatch(r"\w+(\.\w+)*", settings.split) or settings.split.lower() == "all":
        raise UsageError(
            f"--split {settings.split}: Hugging Face opens no split named 'all' or with a hyphen. "
            "It ignores the case of 'all', and takes a dot only between two words. "
            "Choose another name for --write parquet."
        )


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    from beam_pipeline.outputs.parquet.files import Writer

    writer = Writer(settings, schema, write)
    yield writer.add
    writer.close()


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    from beam_pipeline.outputs.parquet.files import list_examples

    # Only some columns are parsed, so the checksum of all bytes is checked first.
    if not (reader.with_images or reader.is_intact()):
        raise ValueError("it is damaged")
    yield from list_examples(reader)


def _python_line(place: Place) -> str:
    """`load_dataset` takes a folder only on a disk, and reads its name as a pattern. `data_files` takes any pattern."""
    if _NOT_FOR_DATASETS.search(place.folder):  # Arrow reads the files instead, into memory.
        template = f"{place.folder.replace('%', '%%')}/data/{place.split}-%05d-of-{place.shards:05d}.parquet"
        files = f"[{template!r} % n for n in range({place.shards})]"
        if scheme := urls.scheme(place.folder):
            files += f", filesystem=__import__('fsspec').filesystem({scheme!r})"
        return f"datasets.Dataset(__import__('pyarrow.parquet').parquet.read_table({files}, partitioning=None))"
    if urls.is_local(place.folder) and glob.escape(place.folder) == place.folder:
        return f"datasets.load_dataset({place.folder!r}, split={place.split!r})"
    data_files = {place.split: f"{glob.escape(place.folder)}/data/{place.split}-*-of-{place.shards:05d}.parquet"}
    return f"datasets.load_dataset('parquet', data_files={data_files!r}, split={place.split!r})"


def _split_order(manifests: Sequence[Manifest]) -> str | None:
    """`.huggingface.yaml`, which makes `datasets` read the split with the most classes first. None if not needed.

    `datasets` takes the class names and the columns of all splits from the first. By itself it begins with `train`,
    `validation` and `test`, and goes on by name. So an unlabelled `test` would leave `val` without its classes.
    """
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


PARQUET = shard_format(
    "parquet",
    _list_examples,
    overhead=80,  # A name, a label and their lengths.
    path=lambda settings, shard, shards: f"parquet/data/{settings.split}-{shard:05d}-of-{shards:05d}.parquet",
    write_part=_write_part,
    python=_python_line,
    is_read_with_pillow=True,
    can_join_parts=False,
    reserved_names=("image", "label", "boxes"),
    depends_on_position=False,
    has_one_schema=True,
    check_settings=_check_settings,
    libraries=lambda: {"pyarrow": metadata.version("pyarrow")},
    dataset_files={_SPLIT_ORDER: _split_order, _CARD: dataset_card},
    optional_files=(_SPLIT_ORDER, _CARD),
)
