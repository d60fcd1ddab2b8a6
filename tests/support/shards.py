"""Other programs' shards as inputs: TFRecords that TensorFlow writes, and Parquet in Hugging Face's layout."""

import io
import json
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq


def example(features):
    import tensorflow as tf

    message = tf.train.Example()
    for key, value in features.items():
        values = [x.encode() if isinstance(x, str) else x for x in (value if isinstance(value, list) else [value])]
        kind = {bytes: "bytes_list", int: "int64_list"}.get(type(values[0]) if values else float, "float_list")
        getattr(message.features.feature[key], kind).value.extend(values)
    return message.SerializeToString()


def tfrecord(records, compression=""):
    """From each record's features, or its bytes."""
    import tensorflow as tf

    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name, compression) as writer:
            for record in records:
                writer.write(record if isinstance(record, bytes) else example(record))
        return file.read()


def classic(name, image, label, **more):
    """The features of TensorFlow's ImageNet converter, for a label from 0."""
    return {
        "image/encoded": image,
        "image/filename": name,
        "image/format": "JPEG",
        "image/class/label": label + 1,
        "image/class/synset": f"n{label:08d}",
        "image/class/text": f"thing {label}",
        **more,
    }


def parquet(examples, class_names=None, columns=None, **options):
    """From (name, image, label). Arrow's defaults, snappy and dictionaries, are what older `datasets` wrote."""
    images = [{"bytes": image, "path": name} for name, image, _ in examples]
    table = pa.table(
        {
            "image": pa.array(images, pa.struct({"bytes": pa.binary(), "path": pa.string()})),
            "label": [label for *_, label in examples],
            **(columns or {}),
        }
    )
    return parquet_of(table, {"label": class_names} if class_names else {}, **options)


def parquet_of(table, class_labels=None, **options):
    features = {name: {"_type": "ClassLabel", "names": names} for name, names in (class_labels or {}).items()}
    buffer = io.BytesIO()
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, buffer, **{"row_group_size": 4} | options)
    return buffer.getvalue()
