"""The builds whose digests are stored. Add cases freely, but never change one that a release has recorded."""

import hashlib
from itertools import product
from pathlib import Path

import cv2
import PIL

import beam_pipeline
from tests.releases.inputs import STORED
from tests.support import files

SMALL = {"size": 8, "resize": 9}
SKIP_ALL = {"on_bad_image": "skip", "on_missing_image": "skip", "on_unlabelled": "skip"}
MD5 = hashlib.md5((STORED / "images.tar.gz").read_bytes()).hexdigest()

_MATRIX = {
    f"{recipe}, {order}, {compression}": {"recipe": recipe, "order": order, "compression": compression}
    for recipe, order, compression in product(
        ["paddle", "torchvision", "timm", "mlperf", "cifar"], ["labels", "source", "shuffle"], ["none", "gzip"]
    )
}

_RECIPE_CHANGES = {
    "scaling": ["round", "truncate", "stretch", "none"],
    "filter": ["box", "bilinear", "hamming", "bicubic", "lanczos", "nearest", "opencv-area"],
    "crop": ["floor", "even"],
    "to_rgb": ["before", "after"],
    "values": ["paddle", "torch", "caffe", "mlperf", "tf", "none"],
    "channels": ["first", "last"],
    "dtype": ["float32", "float16", "uint8"],
}
_RECIPE_TABLES = {
    f"recipe with {key} {value}": {"recipe": {"size": 8, "resize": 11, key: value}, "write": "binary", "shards": 1}
    for key, values in _RECIPE_CHANGES.items()
    for value in values
}

_OUTPUTS = {
    # With the numbers of shards that version 0.1 took by default.
    "defaults": {"recipe": None, "shards": 128},
    "defaults for train": {"recipe": None, "shards": 1024, "split": "train"},
    "store png": {"store": "png"},
    "store jpeg": {"store": "jpeg"},
    "store png without a binary": {"store": "png", "write": "tfrecord"},
    "write binary": {"write": "binary"},
    "write tfrecord": {"write": "tfrecord"},
    "one gzip shard": {"shards": 1, "shard_name": "{split}.record", "compression": "gzip"},
    "seed": {"order": "shuffle", "seed": 7},
    "label offset": {"tfrecord_label_offset": 0},
    "first": {"first": 4},
    "per class": {"per_class": 1, "order": "shuffle"},
    "include": {"include": "*.png"},
    "select and exclude": {"select": Path("in/select.txt"), "exclude": "in/exclude.txt"},
    "recipe with crop_pct": {"recipe": {"name": "timm", "size": 9, "crop_pct": 0.6}},
    "recipe with mean and std": {"recipe": SMALL | {"mean": [0.1, 0.2, 0.3], "std": (1, 0.5, 0.25)}},
}

_TABLE = {"label_file": "in/table.csv", "name_column": 2, "label_column": "wanted"}
_INPUTS = {
    "tar.gz": {"input": "in/images.tar.gz", "input_md5": {"images.tar.gz": MD5}},
    "zip": {"input": "in/classes.zip"},
    "folder": {"input": "in/classes", "classes": "in/classes.txt"},
    "glob": {"input": "in/classes/*/[0-4].jpg"},
    "tars in a tar": {"input": "in/nested.tar.gz"},
    "two inputs": {"input": ["in/nested.tar.gz", "in/classes.zip"], "order": "source"},
    "cifar": {"input": "in/cifar.tar.gz", "recipe": "cifar"},
    "cifar for train": {"input": "in/cifar.tar.gz", "recipe": "cifar", "split": "train", "store": "png"},
    "skipping": {"input": "in/faulty.tar.gz", **SKIP_ALL},
    "skipping without a binary": {"input": "in/faulty.tar.gz", "write": "tfrecord", **SKIP_ALL},
    "skipping by limits": {"on_bad_image": "skip", "max_pixels": 10_000},
    "lenient jpeg": {"input": "in/lenient.tar.gz", "shards": 2},
    "numbering zero": {**_TABLE, "numbering": "zero"},
    "numbering one": {**_TABLE, "numbering": "one"},
    "numbering devkit": {**_TABLE, "numbering": "devkit", "classes": "in/map_clsloc.txt"},
    **{
        f"labels from {source}": {"input": "in/four-ways.tar.gz", "labels_from": source}
        for source in ["auto", "list", "folders", "names", "cls"]
    },
}

# The options that show only in what they refuse.
_REFUSALS = {
    "wrong input_md5": {"input": "in/images.tar.gz", "input_md5": {"images.tar.gz": "0" * 32}},
    "wrong expect_md5": {"expect_md5": "0" * 32},
    **{f"{name} fail": {"input": "in/faulty.tar.gz", **SKIP_ALL, name: "fail"} for name in SKIP_ALL},
    "past max_bad_images": {"input": "in/faulty.tar.gz", **SKIP_ALL, "max_bad_images": 0},
    "past max_skipped": {"input": "in/faulty.tar.gz", **SKIP_ALL, "max_skipped": 2},
    "past max_pixels": {"max_pixels": 10_000},
    "past max_aspect": {"max_aspect": 1},
    "past max_member_bytes": {"max_member_bytes": 2000},
    "past max_label_bytes": {"label_file": "labels.txt", "max_label_bytes": 20},
    "past max_line_bytes": {"max_line_bytes": 5},
    "past max_unpacked_bytes": {"input": "in/images.tar.gz", "max_unpacked_bytes": 1000},
}

BUILDS = _MATRIX | _RECIPE_TABLES | _OUTPUTS | _INPUTS | _REFUSALS


def result(build, case):
    """Runs a case with this `build`, beside the inputs. Returns each file's SHA-256, or the kind of refusal."""
    try:
        build(**{"input": "in/images.tar", "output": "out", "recipe": SMALL, "shards": 3} | BUILDS[case])
    except beam_pipeline.DataError:
        return "DataError"
    return files.without_hashes("out")


def libraries():
    """The versions on which the bytes of an encoded or resized image depend."""
    return {"Pillow": PIL.__version__, "OpenCV": cv2.__version__}
