"""Our `tf.train.Example`s have the bytes that TensorFlow's own classes give."""

import pytest
import tensorflow as tf

from beam_pipeline.tfrecords.tf_example import Values, serialise


def by_tensorflow(features):
    """Its map has no fixed order, so the entries are made one by one."""
    entries = [tf.train.Features(feature={key: features[key]}).SerializeToString() for key in sorted(features)]
    return tf.train.BytesList(value=[b"".join(entries)]).SerializeToString()  # Field 1, as in an Example.


# A length takes one more byte at each power of 128, and each of the five nested lengths gets there at another size.
@pytest.mark.parametrize("longest", [0x80, 0x80**2, 0x80**3])
def test_an_image_of_any_size(longest):
    for size in range(max(0, longest - 130), longest + 2):
        image = b"\xff" * size
        expected = {"image": tf.train.Feature(bytes_list={"value": [image]})}
        found = serialise({"image": image})
        assert found == tf.train.Example(features={"feature": expected}).SerializeToString()


def test_every_kind_of_feature():
    ours = {
        "name": "größe.jpg",
        "empty": "",
        "zero": 0,
        "no label": -1,
        "large": 2**63 - 1,
        "ключ" * 40: b"\0",
        "floats": Values("float", [0.25, 1]),
        "no floats": Values("float", []),
        "words": Values("text", ["a", "", "ü"]),
    }
    expected = {
        "name": tf.train.Feature(bytes_list={"value": ["größe.jpg".encode()]}),
        "empty": tf.train.Feature(bytes_list={"value": [b""]}),
        "zero": tf.train.Feature(int64_list={"value": [0]}),
        "no label": tf.train.Feature(int64_list={"value": [-1]}),
        "large": tf.train.Feature(int64_list={"value": [2**63 - 1]}),
        "ключ" * 40: tf.train.Feature(bytes_list={"value": [b"\0"]}),
        "floats": tf.train.Feature(float_list={"value": [0.25, 1]}),
        "no floats": tf.train.Feature(float_list={"value": []}),
        "words": tf.train.Feature(bytes_list={"value": [b"a", b"", "ü".encode()]}),
    }
    assert serialise(ours) == by_tensorflow(expected)
    assert tf.train.Example.FromString(serialise(ours)) == tf.train.Example(features={"feature": expected})
