"""A TFDS dataset as an output format: the paths of its shards, its examples, and the files that describe them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.derived import tfds_json
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import blocks
from beam_pipeline.outputs.blocks import BlockReader, ListExamples, StoredExample
from beam_pipeline.outputs.format import (
    MAX_NUMBERED_CLASSES,
    Batch,
    BatchWriter,
    Example,
    OutputFormat,
    Place,
    Schema,
    Write,
    WritePart,
)
from beam_pipeline.outputs.tfds import metadata
from beam_pipeline.outputs.tfrecord.output import column_features, write_records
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
    features = column_features(schema, example)
    # Even in a split without boxes: another split may have some, and TFDS's data source fails on a missing feature.
    features[_BOXES] = Values("float", [x for box in example.boxes for x in (box.ymin, box.xmin, box.ymax, box.xmax)])
    return tf_example.serialise(
        {**features, _IMAGE: example.file.data, _LABEL: example.label, _FILE_NAME: example.name}
    )


def parse(payload: bytes) -> StoredExample:
    """What `serialise` stored. Raises ValueError for anything else."""
    name, label, image = tf_example.parse(payload, _FILE_NAME, _LABEL, _IMAGE)
    if not isinstance(name, bytes):
        raise ValueError(f"its {_FILE_NAME} is not text")
    return StoredExample(name.decode(), label, image)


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
    supervised = {"tuple": {"items": [{"featureKey": _IMAGE}, {"featureKey": _LABEL}]}}
    return tfds_json({**metadata.info(file_format, splits), "supervisedKeys": supervised})


def _class_names(manifests: Sequence[Manifest]) -> str | None:
    widest = metadata.widest(manifests)
    has_names = widest.classes or 0 < widest.class_count <= MAX_NUMBERED_CLASSES
    return metadata.class_names(widest) if has_names else None


def _features(manifests: Sequence[Manifest]) -> str:
    """TFDS has one set of features for all splits. It fails on a record that lacks a column."""
    features = {
        _IMAGE: metadata.image(),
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
            yield parse(payload)
    except ValueError as error:
        raise ValueError(f"a record is damaged: {error}") from error


def dataset_format(
    name: str, *, file_format: str, opened_with: str, write_part: WritePart, list_examples: ListExamples, overhead: int
) -> OutputFormat:
    """The output format of a TFDS dataset with one kind of shard.

    `name` is also the folder that TFDS takes as `data_dir`. `file_format` is TFDS's name for the kind of shard, and
    `opened_with` the function of TFDS that reads it. `overhead` is about the bytes of a record without its image.
    """
    folder = f"{name}/{layout.DATASET_NAME}/{metadata.VERSION}"
    return OutputFormat(
        name=name,
        kind=name,
        path=lambda settings, shard, shards: (
            f"{folder}/{layout.DATASET_NAME}-{settings.split}.{file_format}-{shard:05d}-of-{shards:05d}"
        ),
        estimate_size=lambda settings, count, image_bytes: image_bytes + count * overhead,
        write_part=write_part,
        read_back=partial(blocks.read_back, list_examples),
        read_example=partial(blocks.read_example, list_examples),
        read_images=partial(blocks.read_images, list_examples),
        python=partial(_python_line, opened_with),
        needs_files=True,
        is_sharded=True,
        reserved_names=_KEYS,
        depends_on_position=False,
        depends_on_all_classes=False,
        has_one_schema=True,
        check_settings=partial(check_split, name),
        dataset_files={
            f"{folder}/{_LABEL}.labels.txt": _class_names,
            f"{folder}/{layout.TFDS_FEATURES}": _features,
            # Written last, since TFDS takes a folder that has this file for a dataset.
            f"{folder}/{layout.TFDS_INFO}": partial(_info, name, file_format),
        },
    )


TFDS = dataset_format(
    "tfds",
    file_format="tfrecord",
    opened_with="tfds.load",
    write_part=_write_part,
    list_examples=_list_examples,
    overhead=120,
)
