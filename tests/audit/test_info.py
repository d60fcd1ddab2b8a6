"""`info` says what a dataset holds from its manifests, and its lines of Python work."""

import json
import subprocess
import sys

import pytest

import beam_pipeline
import beam_pipeline.readers
from beam_pipeline.cli.main import main
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Place
from tests.support import audits, files, make, steps
from tests.support.datasets import image

TRAIN = {f"cat/{at}.jpg": image(at) for at in range(5)} | {"dog/0.jpg": image(9), "dog/1.jpg": b"bad", "elk/0.jpg": b""}


def test_each_split_with_its_classes_outputs_and_skips(tmp_path, capsys):
    audits.build(
        tmp_path, {"train": TRAIN, "validation": {"dog/0.jpg": image(20)}}, on_bad_image="skip", versioned=True
    )
    for split in ("train", "validation"):  # It does without them.
        files.delete(next((tmp_path / "out").glob(f"*/meta/{split}.index.tsv")))
    assert main(["info", str(tmp_path / "out")]) == 0
    said = capsys.readouterr().out
    for words in (
        "train: 6 images, 3 classes",
        "smallest dog (1), largest cat (5), 1 empty",
        "2 bad-image",
        "2 files (train-00000-of-00002, ...)",
        "labels from 1",
        f"ShardDataset({str(tmp_path / 'out')!r}, 'train')",
        "paddle: 1 × 3 × 8 × 8, float32",
    ):
        assert words in said


def test_the_json_and_the_lines_of_python(tmp_path, capsys):
    archive = files.put(tmp_path / "in.tar", make.labelled_tar(6))
    steps.build(archive, tmp_path / "it's here", write="binary,tfrecord,webdataset", tfrecord_label_offset=2)
    assert main(["info", str(tmp_path / "it's here"), "--json"]) == 0
    (split,) = json.loads(capsys.readouterr().out)["splits"]
    shards, binary, tars = split["outputs"]
    assert (split["numbering"], [x["label_offset"] for x in split["outputs"]]) == ("zero", [2, 0, 0])
    assert [len(eval(x["python"], {"beam_pipeline": beam_pipeline})) for x in (shards, binary)] == [6, 6]
    assert "webdataset/validation-{000000..000001}.tar" in tars["python"]


@pytest.mark.parametrize(
    ("format", "folder", "words"),
    [
        ("parquet", "gs://b/x", "load_dataset('parquet', data_files={'val': 'gs://b/x/data/val-*-of-00002.parquet'}"),
        ("parquet", "s3://b/[x]", "data_files={'val': 's3://b/[[]x]/data/val-*-of-00002.parquet'}"),
        ("parquet", "s3://b/x::y", "for n in range(2)], filesystem=__import__('fsspec').filesystem('s3')"),
        ("webdataset", "gs://b/[x]", "WebDataset('gs://b/[[]x]/val-{000000..000001}.tar',"),
        ("webdataset", "s3://b/x", "WebDataset('pipe:aws s3 cp s3://b/x/val-{000000..000001}.tar -',"),
        ("webdataset", "s3://b/$(x)", "pipe:aws s3 cp 's3://b/$(x)/val-'{000000..000001}.tar -"),
        ("tfds", "gs://b/x", "tfds.load('imagenet_beam', data_dir='gs://b/x', split='val'"),
        ("tfds", "s3://b/x", "run(['aws', 's3', 'sync', 's3://b/x', 'imagenet_beam-"),
        ("array-record", "s3://b/x", "check=True) and tfds.data_source('imagenet_beam', data_dir='imagenet_beam-"),
    ],
)
def test_a_bucket_is_named_as_each_library_takes_it(format, folder, words):
    line = registry.named(format).python(Place("root", folder, "val", shards=2))
    assert words in line and compile(line, "info", "eval")


def test_it_imports_neither_beam_nor_numba_nor_arrow(tmp_path):
    out = steps.build(files.put(tmp_path / "in.tar", make.labelled_tar(4)), tmp_path / "out").folder
    script = "import sys; from beam_pipeline.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    said = subprocess.run(
        [sys.executable, "-c", script, "info", out], capture_output=True, text=True, check=True
    ).stdout
    assert "validation: 4 images" in said and not {"apache_beam", "numba", "pyarrow"} & set(said.split())
