"""A TFDS dataset of TFRecord shards as an output format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.derived import tfds_json
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import blocks
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.example import Batch, Example, Schema
from beam_pipeline.outputs.format import MAX_NUMBERED_CLASSES, BatchWriter, OutputFormat, Place, Write
from beam_pipeline.outputs.tfds import metadata
from beam_pipeline.outputs.tfrecord.output import column_features, write_records
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import framing, tf_example
from beam_pipeline.tfrecords.tf_example import Values

# A record's frame, its keys, the label and the name.
_RECORD_OVERHEAD_BYTES = 120

IMAGE, LABEL, FILE_NAME, BOXES = KEYS = "image", "label", "file_name", "boxes"

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@dataclass(frozen=True)
class Dataset:
    """The dataset of one output format. Its `kind` is the folder that TFDS takes as `data_dir`."""

    kind: str
    # As TFDS names it: tfrecord or array_record.
    file_format: str

    def shard_path(self, settings: Settings, shard: int, shards: int) -> str:
        return self._path(f"{layout.DATASET_NAME}-{settings.split}.{self.file_format}-{shard:05d}-of-{shards:05d}")

    def check_split(self, settings: Settings) -> None:
        if not metadata.is_split_name(settings.split):
            raise UsageError(
                f"--split {settings.split}: TFDS opens no split named 'all' or with a dot. "
                f"Choose another name for --write {self.kind}."
            )

    def files(self) -> dict[str, Callable[[Sequence[Manifest]], str | None]]:
        """For `OutputFormat.dataset_files`. TFDS takes a folder for a dataset once it has the last."""
        return {
            self._path(f"{LABEL}.labels.txt"): _class_names,
            self._path(layout.TFDS_FEATURES): _features,
            self._path(layout.TFDS_INFO): self._info,
        }

    def _path(self, name: str) -> str:
        return f"{self.kind}/{layout.DATASET_NAME}/{metadata.VERSION}/{name}"

    def _info(self, manifests: Sequence[Manifest]) -> str:
        splits = [metadata.split_info(item.split, item.of_kind(self.kind), _TEMPLATE) for item in manifests]
        supervised = {"tuple": {"items": [{"featureKey": IMAGE}, {"featureKey": LABEL}]}}
        return tfds_json({**metadata.info(self.file_format, splits), "supervisedKeys": supervised})


def serialise(schema: Schema, example: Example) -> bytes:
    """An example as the payload of a record."""
    features = column_features(schema, example)
    # Also in a split without any: another may have some, and TFDS's data source fails on a record that lacks a feature.
    features[BOXES] = Values("float", [x for box in example.boxes for x in (box.ymin, box.xmin, box.ymax, box.xmax)])
    return tf_example.serialise({**features, IMAGE: example.file.data, LABEL: example.label, FILE_NAME: example.name})


def parse(payload: bytes) -> StoredExample:
    """What `serialise` stored. Raises ValueError for anything else."""
    name, label, image = tf_example.parse(payload, FILE_NAME, LABEL, IMAGE)
    if not isinstance(name, bytes):
        raise ValueError(f"its {FILE_NAME} is not text")
    return StoredExample(name.decode(), label, image)


def python_line(function: str, place: Place) -> str:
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


def _class_names(manifests: Sequence[Manifest]) -> str | None:
    widest = metadata.widest(manifests)
    has_names = widest.classes or 0 < widest.class_count <= MAX_NUMBERED_CLASSES
    return metadata.class_names(widest) if has_names else None


def _features(manifests: Sequence[Manifest]) -> str:
    """TFDS has one set of features for all splits. It fails on a record that lacks a column."""
    features = {
        IMAGE: metadata.image(),
        LABEL: metadata.class_label(metadata.widest(manifests).class_count),
        FILE_NAME: metadata.text(),
    }
    if any(manifest.has_boxes for manifest in manifests):
        features[BOXES] = metadata.boxes()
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


_DATASET = Dataset("tfds", "tfrecord")
TFDS = OutputFormat(
    name="tfds",
    kind=_DATASET.kind,
    path=_DATASET.shard_path,
    estimate_size=lambda settings, count, image_bytes: image_bytes + count * _RECORD_OVERHEAD_BYTES,
    write_part=_write_part,
    read_back=partial(blocks.read_back, _list_examples),
    read_example=partial(blocks.read_example, _list_examples),
    read_images=partial(blocks.read_images, _list_examples),
    python=partial(python_line, "tfds.load"),
    needs_files=True,
    is_sharded=True,
    reserved_names=KEYS,
    depends_on_position=False,
    depends_on_all_classes=False,
    has_one_schema=True,
    check_settings=_DATASET.check_split,
    dataset_files=_DATASET.files(),
)
