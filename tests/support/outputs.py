"""A split's examples in each output format, as its own library or the standard one reads them, never our code."""

import io
import json
import tarfile
import tempfile
from typing import NamedTuple

from beam_pipeline.outputs import registry
from tests.support import files

EVERY_FORMAT = ",".join(format.name for format in registry.FORMATS)
WITH_FILES = [format.name for format in registry.FORMATS if format.needs_files]
WITH_FEATURES = [format.name for format in registry.FORMATS if format.needs_files and format.stores_features]


class Stored(NamedTuple):
    name: str
    label: int  # From 0.
    image: bytes
    boxes: list | None  # Each as xmin, ymin, xmax, ymax.
    others: dict


def shards(folder, format, split="validation"):
    kind = registry.named(format).kind
    return [f"{folder}/{file['path']}" for file in files.manifest(folder, split)["files"] if file["kind"] == kind]


def read(folder, format, split="validation"):
    """A format without a reader here fails every test that runs over the registry."""
    if format == "imagefolder":
        return list(_imagefolder(*shards(folder, format, split)))
    return [example for url in shards(folder, format, split) for example in _READERS[format](files.get(url))]


def _imagefolder(listing):
    """In the listing's order. A label is its folder's place in sorted order, as for torchvision."""
    lines = [line.split("\t") for line in files.get(listing).decode().splitlines()]
    folders = sorted({path.split("/")[1] for path, *_ in lines})
    for path, *_, name in (line for line in lines if line[-1]):
        label = -1 if folders == ["unlabelled"] else folders.index(path.split("/")[1])
        yield Stored(name, label, files.get(f"{listing.rpartition('/')[0]}/{path}"), None, {})


def _webdataset(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        members = [(member.name, archive.extractfile(member).read()) for member in archive]
    for image, label, metadata in zip(members[::3], members[1::3], members[2::3], strict=True):
        key = label[0].removesuffix(".cls")
        assert [image[0], metadata[0]] == [key + (".png" if image[1][1:4] == b"PNG" else ".jpg"), f"{key}.json"]
        others = json.loads(metadata[1])
        yield Stored(others.pop("name"), int(label[1]), image[1], _corners(others.pop("boxes", None)), others)


def _parquet(data):
    import pyarrow.parquet as pq

    for row in pq.read_table(io.BytesIO(data), page_checksum_verification=True).to_pylist():
        image = row.pop("image")
        yield Stored(image["path"], row.pop("label"), image["bytes"], _corners(row.pop("boxes", None)), row)


def _corners(boxes):
    return boxes and [(box["xmin"], box["ymin"], box["xmax"], box["ymax"]) for box in boxes]


def _classic(data):
    for features in map(_features, _tfrecords(data)):
        (name,), (label,), (image,) = (features[f"image/{key}"] for key in ("fullpath", "class/label", "encoded"))
        boxes = None
        if "image/object/bbox/label" in features:
            corners = (features[f"image/object/bbox/{key}"] for key in ("xmin", "ymin", "xmax", "ymax"))
            boxes = list(zip(*corners, strict=True))
            assert features["image/object/bbox/label"] == [label] * len(boxes)
        others = {key: values for key, values in features.items() if not key.startswith("image/")}
        yield Stored(name.decode(), max(-1, label - 1), image, boxes, others)


def _tfds(records):
    for features in map(_features, records):
        (name,), (label,), (image,) = (features.pop(key) for key in ("file_name", "label", "image"))
        flat = features.pop("boxes", None)
        boxes = flat and list(zip(flat[1::4], flat[0::4], flat[3::4], flat[2::4], strict=True))
        yield Stored(name.decode(), label, image, boxes, features)


def _features(record):
    import tensorflow as tf

    stored = tf.train.Example.FromString(record).features.feature
    return {key: list(getattr(feature, feature.WhichOneof("kind")).value) for key, feature in stored.items()}


def _tfrecords(data):
    import tensorflow as tf

    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        return list(tf.data.TFRecordDataset(file.name).as_numpy_iterator())


def _array_records(data):
    from array_record.python.array_record_module import ArrayRecordReader

    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        return ArrayRecordReader(file.name).read_all()


_READERS = {
    "tfrecord": _classic,
    "webdataset": _webdataset,
    "parquet": _parquet,
    "tfds": lambda data: _tfds(_tfrecords(data)),
    "array-record": lambda data: _tfds(_array_records(data)),
}
