"""A split's shards as a tf.data stream of (path, encoded image, label)."""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import tensorflow as tf

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import UsageError
from beam_pipeline.readers._records import Records
from beam_pipeline.readers._shared import check_has_shards, check_number, check_size, limit_count
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import keys

_INTERLEAVED_SHARDS = 8
_SHUFFLE_BUFFER_RECORDS = 10_000
_RECORDS_PER_REQUEST = 32
_REQUESTS_PER_SHARD = 4
_FEATURES = {
    keys.FULL_PATH: tf.io.FixedLenFeature([], tf.string),
    keys.ENCODED: tf.io.FixedLenFeature([], tf.string),
    keys.LABEL: tf.io.FixedLenFeature([], tf.int64),
}


def positions_for_host(count: int, first: int | None, host: int, hosts: int) -> range:
    """The positions that one host reads. Hosts divide examples, not shards, so any number of shards works."""
    check_number("hosts", hosts)
    check_number("host", host, minimum=0)
    count = limit_count(count, first)
    if host >= hosts:
        raise UsageError(f"host counts from 0, so it must be less than hosts ({hosts}), not {host}.")
    if hosts > count:
        raise UsageError(f"{hosts} hosts cannot share {count:,} examples. Use fewer hosts, or more examples.")
    return range(count * host // hosts, count * (host + 1) // hosts)


def examples(split: Split, positions: range, shuffle_seed: int | None) -> Any:
    """A dataset of the examples at `positions`, with labels from 0.

    Without a seed they come in order. With one, the shards are shuffled and interleaved, and their records are shuffled
    again in a buffer.
    """
    check_has_shards(split)
    stored = _positions_by_shard(split)
    wanted = [range(max(run.start, positions.start), min(run.stop, positions.stop)) for run in stored]
    read = _disk_reader(split, stored, wanted) if urls.is_local(split.folder) else _bucket_reader(split, wanted)
    numbers = [number for number, run in enumerate(wanted) if run]
    shards = tf.data.Dataset.from_tensor_slices(numbers)
    if shuffle_seed is None:
        records = shards.flat_map(read)
    else:
        records = (
            shards.shuffle(len(numbers), shuffle_seed)
            .interleave(read, _INTERLEAVED_SHARDS, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
            .shuffle(min(len(positions), _SHUFFLE_BUFFER_RECORDS), shuffle_seed)
        )
    offset = split.manifest.tfrecord_label_offset

    def parse(record: Any) -> tuple[Any, Any, Any]:
        features = tf.io.parse_single_example(record, _FEATURES)
        return features[keys.FULL_PATH], features[keys.ENCODED], features[keys.LABEL] - offset

    return records.apply(tf.data.experimental.assert_cardinality(len(positions))).map(parse)


def _positions_by_shard(split: Split) -> list[range]:
    bounds = list(accumulate((shard.examples for shard in split.manifest.shards), initial=0))
    return [range(start, stop) for start, stop in pairwise(bounds)]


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
