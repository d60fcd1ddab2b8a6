"""tf.data pipelines over a split's shards. They need the `tensorflow` extra.

Images are float32 with channels last. Labels are int64 from 0, or -1 in an unlabelled split. `for_model` describes the
arguments and errors that all four functions share.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.location import Location
from beam_pipeline.dataset.splits import Split, open_split
from beam_pipeline.errors import UsageError
from beam_pipeline.readers._records import Records
from beam_pipeline.readers._shared import check_has_shards, check_number, check_size, limit_count
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import keys

try:
    import tensorflow as tf
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "The tf.data readers need the `tensorflow` extra. Run: pip install tensorflow", name=error.name
    ) from error

from beam_pipeline.readers import _tf_images
from beam_pipeline.readers._tf_images import Preparation

__all__ = ["MODELS", "cifar_evaluation", "cifar_training", "distorted_training", "for_model"]

_PREPARATIONS = {
    "efficientnet_b0": Preparation(256, 224, "none"),
    "efficientnet_b3": Preparation(342, 300, "none"),
    "inception_v3": Preparation(342, 299, "tf"),
    "mobilenet_v1": Preparation(256, 224, "tf"),
    "mobilenet_v2": Preparation(256, 224, "tf"),
    "resnet_v1": Preparation(256, 224, "caffe"),
    "resnet_v2": Preparation(342, 299, "tf"),
}
MODELS = tuple(_PREPARATIONS)

_INTERLEAVED_SHARDS = 8
_SHUFFLE_BUFFER_RECORDS = 10_000
_RECORDS_PER_REQUEST = 32
_REQUESTS_PER_SHARD = 4
_FEATURES = {
    keys.FULL_PATH: tf.io.FixedLenFeature([], tf.string),
    keys.ENCODED: tf.io.FixedLenFeature([], tf.string),
    keys.LABEL: tf.io.FixedLenFeature([], tf.int64),
}


def for_model(
    folder: Location,
    split: str | None = None,
    *,
    model: str,
    batch_size: int,
    shuffle: bool = False,
    first: int | None = None,
    seed: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> tf.data.Dataset:
    """One pass over a split, with images resized, cropped at the centre and scaled as a model expects.

    Args:
        folder: The `--output` of `build` or `rebuild`: a path, gs:// or s3://.
        split: The split's name. None stands for the folder's only split, or else "validation".
        model: One of `MODELS`.
        batch_size: The number of examples in a batch on this host. The last batch of a pass may have fewer.
        shuffle: Whether to shuffle. Otherwise the examples come in the split's order.
        first: Read only this many examples from the split's start, before dividing among hosts and shuffling.
        seed: Fixes the shuffle, and any augmentation.
        host: Which share of the examples to read, counted from 0.
        hosts: The number of shares. They do not overlap, and differ in length by at most one.

    Returns:
        A dataset of `(images, labels)` batches. While it runs, a failure arrives as `tf.errors.OpError`.

    Raises:
        UsageError: An argument is wrong, or the split was built without shards.
        DataError: The split is not finished, or opening it shows damage.
        StorageError: The disk or the bucket cannot be read.

    Example:
        for images, labels in for_model("out", "validation", model="resnet_v1", batch_size=64):
            ...
    """
    if model not in _PREPARATIONS:
        raise UsageError(f"There is no model named {model!r}. Choose from {', '.join(MODELS)}.")
    needs = _PREPARATIONS[model]
    examples = _examples(folder, split, shuffle, first, seed, host, hosts)
    return _batches(examples, lambda _, data, label: (_tf_images.prepare_for_model(data, needs), label), batch_size)


def distorted_training(
    folder: Location,
    split: str | None = "train",
    *,
    height: int,
    width: int,
    batch_size: int,
    first: int | None = None,
    seed: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> tf.data.Dataset:
    """Shuffled training batches without end, resized, flipped and distorted in colour at random.

    The other arguments, and the errors, are those of `for_model`.

    Args:
        height: The height to which every image is resized, without a crop.
        width: The width, likewise.

    Returns:
        An endless dataset of `(paths, images, labels)` batches, with values in [-1, 1].

    Example:
        batches = distorted_training("out", height=299, width=299, batch_size=64, seed=1).take(1000)
    """
    check_number("height", height)
    check_number("width", width)

    def prepare(image_seed: Any, path: Any, data: Any, label: Any) -> tuple[Any, Any, Any]:
        return path, _tf_images.distort(data, image_seed, (height, width)), label

    examples = _examples(folder, split, shuffle=True, first=first, seed=seed, host=host, hosts=hosts)
    return _batches(_endless_with_seeds(examples, seed, host), prepare, batch_size)


def cifar_training(
    folder: Location,
    split: str | None = "train",
    *,
    batch_size: int,
    first: int | None = None,
    seed: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> tf.data.Dataset:
    """Shuffled CIFAR training batches without end: padded to 40, then cropped to 32 and flipped at random.

    The arguments and errors are those of `for_model`.

    Returns:
        An endless dataset of `(images, labels)` batches, with values in [-1, 1].

    Example:
        batches = cifar_training("out", batch_size=128, seed=1).take(1000)
    """

    def prepare(image_seed: Any, path: Any, data: Any, label: Any) -> tuple[Any, Any]:
        return _tf_images.augment_cifar(data, image_seed), label

    examples = _examples(folder, split, shuffle=True, first=first, seed=seed, host=host, hosts=hosts)
    return _batches(_endless_with_seeds(examples, seed, host), prepare, batch_size)


def cifar_evaluation(
    folder: Location,
    split: str | None = None,
    *,
    batch_size: int,
    shuffle: bool = False,
    first: int | None = None,
    seed: int = 0,
    host: int = 0,
    hosts: int = 1,
) -> tf.data.Dataset:
    """One pass over a split, with images cropped or padded to 32 × 32.

    The arguments and errors are those of `for_model`.

    Returns:
        A dataset of `(images, labels)` batches, with values in [-1, 1].

    Example:
        for images, labels in cifar_evaluation("out", batch_size=128):
            ...
    """
    examples = _examples(folder, split, shuffle, first, seed, host, hosts)
    return _batches(examples, lambda _, data, label: (_tf_images.prepare_cifar(data), label), batch_size)


def _examples(
    folder: Location, split: str | None, shuffle: bool, first: int | None, seed: int, host: int, hosts: int
) -> Any:
    """A dataset of this host's examples, as (path, image file, label from 0).

    With `shuffle`, the shards are shuffled and interleaved, and their records are shuffled again in a buffer.
    """
    check_number("seed", seed, minimum=0)
    found = open_split(folder, split)
    positions = _positions_for_host(found.manifest.count, first, host, hosts)
    check_has_shards(found)
    if found.manifest.is_multi_label or not found.manifest.has_images:
        raise UsageError(
            f"{found.manifest.split} in {found.folder} was built with --multi-label or --store none, and this reader "
            "gives an image with one label. Build it with --write tfds, and use tfds.load."
        )
    bounds = accumulate((shard.examples for shard in found.manifest.shards), initial=0)
    stored = [range(start, stop) for start, stop in pairwise(bounds)]
    wanted = [range(max(run.start, positions.start), min(run.stop, positions.stop)) for run in stored]
    read = _disk_reader(found, stored, wanted) if urls.is_local(found.folder) else _bucket_reader(found, wanted)
    numbers = [number for number, run in enumerate(wanted) if run]
    shards = tf.data.Dataset.from_tensor_slices(numbers)
    if shuffle:
        records = (
            shards.shuffle(len(numbers), seed)
            .interleave(read, _INTERLEAVED_SHARDS, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
            .shuffle(min(len(positions), _SHUFFLE_BUFFER_RECORDS), seed)
        )
    else:
        records = shards.flat_map(read)
    offset = found.manifest.tfrecord_label_offset

    def parse(record: Any) -> tuple[Any, Any, Any]:
        features = tf.io.parse_single_example(record, _FEATURES)
        return features[keys.FULL_PATH], features[keys.ENCODED], features[keys.LABEL] - offset

    return records.apply(tf.data.experimental.assert_cardinality(len(positions))).map(parse)


def _endless_with_seeds(examples: Any, seed: int, host: int) -> Any:
    """Repeats the examples for ever, and puts a different seed before each.

    Stateful random ops would hand out their numbers in the order in which threads ask, which differs between runs.
    """
    host_seed = tf.random.fold_in(tf.constant([seed, 0], tf.int64), tf.constant(host, tf.int64))
    return examples.repeat().enumerate().map(lambda step, example: (tf.random.fold_in(host_seed, step), *example))


def _batches(examples: Any, prepare: Callable[..., Any], batch_size: int) -> Any:
    check_number("batch_size", batch_size)
    prepared = examples.map(prepare, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
    return prepared.batch(batch_size).prefetch(tf.data.AUTOTUNE)


def _positions_for_host(count: int, first: int | None, host: int, hosts: int) -> range:
    """The positions that one host reads. Hosts divide examples, not shards, so any number of shards works."""
    check_number("hosts", hosts)
    check_number("host", host, minimum=0)
    count = limit_count(count, first)
    if host >= hosts:
        raise UsageError(f"host counts from 0, so it must be less than hosts ({hosts}), not {host}.")
    if hosts > count:
        raise UsageError(f"{hosts} hosts cannot share {count:,} examples. Use fewer hosts, or more examples.")
    return range(count * host // hosts, count * (host + 1) // hosts)


def _disk_reader(split: Split, stored: list[range], wanted: list[range]) -> Callable[[Any], Any]:
    """A function from a shard's number to a dataset of its `wanted` records, which TensorFlow reads itself."""
    shards = split.manifest.shards
    for shard, run in zip(shards, wanted, strict=True):
        if run:
            check_size(split, shard)
    paths = tf.constant([split.url(shard) for shard in shards])
    skips = tf.constant([run.start - whole.start for run, whole in zip(wanted, stored, strict=True)], tf.int64)
    counts = tf.constant([len(run) for run in wanted], tf.int64)
    compression = "GZIP" if split.manifest.compression == "gzip" else ""
    return lambda number: tf.data.TFRecordDataset(paths[number], compression).skip(skips[number]).take(counts[number])


def _bucket_reader(split: Split, wanted: list[range]) -> Callable[[Any], Any]:
    """Like `_disk_reader`, but through our clients: TensorFlow has none for S3, and ignores a GCS emulator."""
    records = Records(split)

    def fetch(number: int) -> Iterator[list[bytes]]:
        return ordered_map(records.read, records.runs(wanted[number], _RECORDS_PER_REQUEST), _REQUESTS_PER_SHARD)

    runs = tf.TensorSpec([None], tf.string)
    return lambda number: tf.data.Dataset.from_generator(fetch, args=[number], output_signature=runs).unbatch()
