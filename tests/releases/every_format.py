"""Builds in every output format, as commit a1b2a77 stored them. Never change a case, or record the archive again.

The archive holds the inputs under `in`, and each case's output under its name. It was written, with that commit's
package first on PYTHONPATH, by `python -P -m tests.releases.every_format`.
"""

import gzip
import os
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

import beam_pipeline
from tests.releases.inputs import FIXED, MODIFIED, WNIDS
from tests.support import files, make
from tests.support.graph import ONE_WORKER

ARCHIVE = Path(__file__).parents[1] / "data" / "releases" / "a1b2a77.tar.gz"
FORMATS = "array-record,binary,parquet,tfds,tfrecord,webdataset"

_FEATURES = {"label_file": "table.csv", "keep_columns": "age", "boxes": "boxes.csv"}
_ANY_COUNT = {"expect_images": 0, "expect_classes": 0}
# The function and its options, by the name of the output folder.
CASES = {
    "imagenet": ("build", {"input": f"{FIXED}/imagenet.tar", "write": FORMATS, "shards": 2, **_FEATURES}),
    "imagenet-mlperf": ("build", {"input": f"{FIXED}/imagenet.tar", "recipe": {"name": "mlperf", "size": 8}}),
    "imagenet-config": ("build", {"input": FIXED, "dataset": "imagenette", "write": "binary,tfrecord", **_ANY_COUNT}),
    "photos": ("rebuild", {"input": f"{FIXED}/photos", "write": FORMATS, "holdout": "validation=0.4"}),
    "photos-applied": ("rebuild", {"input": f"{FIXED}/photos", "exif": "apply"}),
    "photos-ignored": ("rebuild", {"input": f"{FIXED}/photos", "exif": "ignore"}),
}


def run(name, **changes):
    """Runs a case through the real graph, in a working folder that has the inputs."""
    function, options = CASES[name]
    options = {"output": name, "recipe": make.SMALL, "shards": 1, "beam_args": ONE_WORKER} | options | changes
    return getattr(beam_pipeline, function)(**options)


def _pictures():
    """One for each thing that the reference loaders ignore or drop."""
    exif = Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (48.0, 8.0, 1.0)}
    translucent = make.picture(1, (14, 18))
    translucent.putalpha(make.picture(2, (14, 18)).convert("L"))
    return [
        make.encoded(make.picture(0, (24, 16)), exif=exif),
        make.encoded(translucent, "PNG"),
        make.encoded(make.picture(3, (24, 19)).convert("CMYK")),
        make.encoded(make.picture(4, (16, 16)).convert("L")),
        make.jpeg(5, (20, 16)),
        make.jpeg(6, (16, 20)),
    ]


def _write_inputs():
    pictures = list(enumerate(_pictures()))
    imagenet = {f"{('ILSVRC2012_val', WNIDS[at % 3])[at % 2]}_{at:08d}.JPEG": data for at, data in pictures}
    rows = [f"{name},{WNIDS[at % 3]},{20 + at}\n" for at, name in enumerate(imagenet)]
    boxes = [f"{name.removesuffix('.JPEG')},{WNIDS[at % 3]} 2 3 9 12\n" for at, name in enumerate(imagenet)]
    tables = {"table.csv": ["file,label,age\n", *rows], "boxes.csv": ["ImageId,PredictionString\n", *boxes]}
    files.put("in/imagenet.tar", make.tar(imagenet | {name: "".join(x).encode() for name, x in tables.items()}))
    unnamed = {f"top/{split}/{WNIDS[at % 3]}/{at}.JPEG": data for at, data in pictures for split in ("train", "val")}
    files.put("in/imagenette2.tgz", gzip.compress(make.tar(unnamed), mtime=0))
    for at, data in pictures:
        files.put(f"in/photos/{('ant', 'bee')[at % 2]}/{at}.jpg", data)
    for path in Path("in").rglob("*"):
        os.utime(path, (MODIFIED, MODIFIED))


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=MODIFIED, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_inputs()
        for name in CASES:
            run(name)
        with tarfile.open(ARCHIVE, "x:gz") as archive:
            for name in ("in", *CASES):
                archive.add(name, filter=_without_owner)
