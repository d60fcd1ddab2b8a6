"""The splits that are stored as a release wrote them. Never change a command that a release has recorded."""

import hashlib

import beam_pipeline
from beam_pipeline import readers
from tests.releases.builds import SKIP_ALL, SMALL
from tests.releases.inputs import BUCKET, FIXED
from tests.support.graph import ONE_WORKER

# The function and its options. A split's name here is also its output folder.
SPLITS = {
    "build-tar": ("build", {"input": f"{FIXED}/images.tar", "label_file": "labels.txt", "md5": True}),
    "build-skipping": ("build", {"input": f"{FIXED}/faulty.tar.gz", "compression": "gzip", **SKIP_ALL}),
    "build-lenient": ("build", {"input": f"{FIXED}/lenient.tar.gz"}),
    "build-folder": ("build", {"input": f"{FIXED}/classes", "classes": f"{FIXED}/classes.txt", "first": 3}),
    "build-s3": ("build", {"input": f"s3://{BUCKET}/images.tar", "include": "*.png"}),
    "rebuild-folder": (
        "rebuild",
        {"input": f"{FIXED}/classes", "split": "train", "write": "binary,tfrecord", "first": 3},
    ),
}


def run(name, **changes):
    """Runs the command that makes this split, through the real graph."""
    function, options = SPLITS[name]
    options = {"output": name, "recipe": SMALL, "shards": 2, "beam_args": ONE_WORKER} | options | changes
    return getattr(beam_pipeline, function)(**options)


def contents(folder):
    """All that the readers give of a folder's only split."""
    binary, dataset = readers.open_binary(folder), readers.ShardDataset(folder)
    return {
        "binary": {
            "shape": list(binary.images.shape),
            "images": _digest(binary.images),
            "labels": binary.labels.tolist(),
            "class_names": list(binary.class_names),
        },
        "shards": {
            "names": [dataset.name(at) for at in range(len(dataset))],
            "images": [_digest(dataset[at][0]) for at in range(len(dataset))],
            "labels": [dataset[at][1] for at in range(len(dataset))],
            "class_names": list(dataset.class_names),
        },
    }


def _digest(pixels):
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:16]
