"""A split's columns as features of a `tf.train.Example`, and back. TFRecord and TFDS share this."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from beam_pipeline.dataset.manifest import Column
from beam_pipeline.tfrecords.tf_example import Values


def to_features(columns: Sequence[Column], values: Mapping[str, Any]) -> dict[str, Values]:
    """A feature for each column. An array is flattened. A missing number is NaN, since an Example has no null."""
    features = {}
    for column in columns:
        value = values[column.name]
        if column.is_array:
            items = value.astype(column.type).ravel().tolist()
        else:
            items = [math.nan if item is None else item for item in (value if column.is_list else [value])]
        features[column.name] = Values(column.type, items)
    return features


def from_features(columns: Sequence[Column], features: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The values that `to_features` stored, by their columns' names. A missing number stays NaN."""
    values: dict[str, Any] = {}
    for column in columns:
        items = [item.decode() if column.type == "text" else item for item in features[column.name]]
        if column.is_array:
            values[column.name] = np.array(items, column.dtype).reshape(column.shape)
        else:
            values[column.name] = items if column.is_list else items[0]
    return values
