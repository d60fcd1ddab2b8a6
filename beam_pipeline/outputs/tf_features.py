"""What the formats that hold `tf.train.Example`s share: kept columns as features, and framing a batch of records."""

import math
from collections.abc import Iterable

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.outputs.example import Example, Schema
from beam_pipeline.outputs.format import Write
from beam_pipeline.tfrecords import framing
from beam_pipeline.tfrecords.tf_example import Values


def of_columns(schema: Schema, example: Example) -> dict[str, Values]:
    """A feature for each kept column. A missing number is NaN, since an Example has no null."""
    features = {}
    for column in schema.columns:
        value = example.columns[column.name]
        items = value if column.is_list else [value]
        features[column.name] = Values(column.type, [math.nan if item is None else item for item in items])
    return features


def write_records(payloads: Iterable[bytes], write: Write) -> list[int]:
    """Writes each payload as a TFRecord, and returns the records' lengths."""
    pieces: list[Buffer] = []
    lengths = [framing.write(payload, pieces.append) for payload in payloads]
    write(b"".join(pieces))  # In one go, they are copied and summed without the GIL.
    return lengths
