"""A TFDS dataset as an output format: the paths of its shards, its examples, and the files that describe them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.derived import tfds_json
from beam_pipeline.dataset.manifest import LABELS, Manifest
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs.blocks import BlockReader, ListExamples, StoredExample, shard_format
from beam_pipeline.outputs.format import Batch, BatchWriter, Example, OutputFormat, Place, Schema, Write
from beam_pipeline.outputs.tfds import metadata
from beam_pipeline.outputs.tfrecord import columns
from beam_pipeline.outputs.tfrecord.output import write_records
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import framing, tf_example
from beam_pipeline.tfrecords.tf_example import Values

_IMAGE, _LABEL, _FILE_NAME, _BOXES = _KEYS = "image", "label", "file_name", "boxes"

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


def check_split(name: str, settings: Settings) -> None:
    """Raises UsageError unless TFDS accepts the split's name. `name` is the output format's."""
    if not metadata.is_split_name(settings.split):
        raise UsageError(
            f"--split {settings.split}: TFDS opens no split named 'all' or with a dot. "
            f"Choose another name for --write {name}."
        )


def serialise(schema: Schema, example: Example) -> bytes:
    """An example as the payload of a record."""
    features = columns.to_features(schema.columns, example.columns)
    # Even in a split without boxes: another split may have some, and TFDS's data source fails on a missing feature.
    features[_BOXES] = Values("float", [x for box in example.boxes for x in (box.ymin, box.xmin, box.ymax, box.xmax)])
    image = {_IMAGE: example.image.data} if example.image else {}
    return tf_example.serialise({**features, **image, _LABEL: example.label, _FILE_NAME: example.name})


def parse(reader: BlockReader, payload: bytes) -> StoredExample:
    """What `serialise` stored, as far as `reader` wants it. Raises ValueError for anything else."""
    name, label = tf_example.parse(payload, _FILE_NAME, _LABEL)
    if not isinstance(name, bytes):
        raise ValueError(f"its {_FILE_NAME} is not text")
    features = tf_example.parse_all(payload) if reader.with_images else {}
    image = features.get(_IMAGE, [b""])[0]
    return StoredExample(name.decode(), label, image, columns.from_features(reader.columns, features))


def _python_line(function: str, place: Place) -> str:
    """A line that opens the split with a `function` of TFDS, such as `tfds.load`.

    Neither TensorFlow nor ArrayRecord reads S3. So from there, the line first copies the split to the working folder.
    """
    copy, folder = "", place.folder
    if urls.scheme(folder) == "s3":
        folder = f"{layout.DATASET_NAME}-{digest(place.folder)[:8]}"
        only_this_split = ["--exclude", "*-of-*", "--include", f"*/{layout.DATASET_NAME}-{place.split}.*"]
        command = ["aws", "s3", "sync", place.folder, folder, *only_this_split]
        copy = f"__import__('subprocess').run({command!r}, check=True) and "
    return f"{copy}{function}({layout.DATASET_NAME!r}, data_dir={folder!r}, split={place.split!r}, download=False)"


def _info(kind: str, file_format: str, manifests: Sequence[Manifest]) -> str:
    splits = [metadata.split_info(item.split, item.of_kind(kind), _TEMPLATE) for item in manifests]
    target = LABELS.name if all(item.is_multi_label for item in manifests) else _LABEL
    supervised = {"supervisedKeys": {"tuple": {"items": [{"featureKey": _IMAGE}, {"featureKey": target}]}}}
    return tfds_json(metadata.info(file_format, splits) | (supervised if all(x.has_images for x in manifests) else {}))


def _features(manifests: Sequence[Manifest]) -> str:
    """TFDS has one set of features for all splits. It fails on a record that lacks a column."""
    features = {
        **({_IMAGE: metadata.image()} if all(manifest.has_images for manifest in manifests) else {}),
        _LABEL: metadata.class_label(metadata.widest(manifests).class_count),
        _FILE_NAME: metadata.text(),
    }
    if any(manifest.has_boxes for manifest in manifests):
        features[_BOXES] = metadata.boxes()
    for column in manifests[0].columns:
        if all(column in manifest.columns for manifest in manifests):
            features[column.name] = metadata.of_column(column)
    return tfds_json(metadata.features(features))


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_batch(batch: Batch) -> None:
        write_records((serialise(schema, example) for example in batch.examples), write)

    yield write_batch


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    cursor = reader.cursor()
    try:
        while (payload := framing.read(cursor, reader.block.size)) is not None:
            yield parse(reader, payload)
    except ValueError as error:
        raise ValueError(f"a record is damaged: {error}") from error


def dataset_format(
    name: str, list_examples: ListExamples, *, file_format: str, opened_with: str, **fields: Any
) -> OutputFormat:
    """The output format of a TFDS dataset with one kind of shard. `fields` go to `shard_format`.

    `name` is also the folder that TFDS takes as `data_dir`. `file_format` is TFDS's name for the kind of shard, and
    `opened_with` the function of TFDS that reads it.
    """
    folder = f"{name}/{layout.DATASET_NAME}/{metadata.VERSION}"
    return shard_format(
        name,
        list_examples,
        path=lambda settings, shard, shards: (
            f"{folder}/{layout.DATASET_NAME}-{settings.split}.{file_format}-{shard:05d}-of-{shards:05d}"
        ),
        python=partial(_python_line, opened_with),
        reserved_names=_KEYS,
        rounds_floats=True,
        depends_on_position=False,
        depends_on_all_classes=False,
        has_one_schema=True,
        dataset_files={
            f"{folder}/{_LABEL}.labels.txt": metadata.shared_class_names,
            f"{folder}/{layout.TFDS_FEATURES}": _features,
            # Written last, since TFDS takes a folder that has this file for a dataset.
            f"{folder}/{layout.TFDS_INFO}": partial(_info, name, file_format),
        },
        **fields,
    )


TFDS = dataset_format(
    "tfds",
    _list_examples,
    file_format="tfrecord",
    opened_with="tfds.load",
    write_part=_write_part,
    overhead=120,
    check_settings=partial(check_split, "tfds"),
)
