"""`export`, beyond the classic layout that test_foreign_readers.py reads."""

import json

import pytest
import tensorflow_datasets as tfds

import beam_pipeline
from beam_pipeline.outputs.tfrecord.export import export
from tests.support import files, make

LABEL = "image/class/label"


def build(folder, classes=3, run=beam_pipeline.build, **options):
    source = files.put(f"{folder}/{options.get('split', 'in')}.tar", make.labelled_tar(6, classes=classes))
    if "names" in options:
        options["classes"] = files.put(f"{folder}/classes.txt", options.pop("names"))
    return run(source, f"{folder}/out", **{"write": "tfrecord", "shards": 2, "recipe": make.SMALL} | options).folder


def exported_splits(folder):
    return [split["name"] for split in json.loads(files.get(f"{folder}/dataset_info.json"))["splits"]]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"tfrecord_label_offset": 0, "names": "ant\nbee\ncrane\n"}, ["ant", "bee", "crane"]),
        ({"names": "ant\ncrane\ncrane\n"}, ["background", "0", "1", "2"]),
        ({"names": "ant\nbackground\ncrane\n"}, ["background", "0", "1", "2"]),
        ({"tfrecord_label_offset": 2}, ["background", "unused 1", "0", "1", "2"]),
    ],
)
def test_tfds_gets_a_name_of_its_own_for_every_label(tmp_path, options, names):
    folder = build(tmp_path, **options)
    export("tfds", folder)
    builder = tfds.builder_from_directory(folder)
    assert builder.info.features[LABEL].names == names
    found = {
        x["image/fullpath"].decode(): names[x[LABEL]] for x in builder.as_dataset("validation").as_numpy_iterator()
    }
    assert found == {name: names[-3:][label] for name, label in files.examples(folder)}


@pytest.mark.slow
def test_all_splits_with_shards_are_exported_unless_one_is_named(gcs):
    build(gcs, split="calibration", write="binary")
    build(gcs, split="train", classes=4)
    folder = build(gcs)
    export("tfds", folder)
    assert exported_splits(folder) == ["train", "validation"]
    assert files.get(f"{folder}/image.class.label.labels.txt") == b"background\n0\n1\n2\n3\n"
    assert f"Wrote 3 files in {folder}: " in make.cli("export", "tfds", folder, "--split", "train").stdout
    assert exported_splits(folder) == ["train"]
    export("dali", folder, "train")
    assert files.listing(f"{folder}/dali") == ["train-00000-of-00002.idx", "train-00001-of-00002.idx"]
    assert beam_pipeline.verify(folder).sound


@pytest.mark.slow
def test_after_a_rebuild_the_files_lie_beside_each_splits_shards(tmp_path):
    folders = {split: build(tmp_path, run=beam_pipeline.rebuild, split=split) for split in ("train", "validation")}
    export("tfds", tmp_path / "out")
    assert [exported_splits(folder) for folder in folders.values()] == [["train"], ["validation"]]


def test_an_emptied_shard_gets_an_empty_dali_index_and_tfds_reads_past_it(tmp_path):
    members = {
        "a.jpg": make.jpeg(),
        "b.jpg": b"bad",
        "c.jpg": make.jpeg(),
        "labels.txt": b"a.jpg 0\nb.jpg 1\nc.jpg 2\n",
    }
    source, folder = files.put(tmp_path / "in.tar", make.tar(members)), tmp_path / "out"
    beam_pipeline.build(source, folder, write="tfrecord", on_bad_image="skip")
    export("dali", folder)
    assert [len(path.read_text().splitlines()) for path in sorted(folder.glob("dali/*"))] == [1, 0, 1]
    export("tfds", folder)
    examples = tfds.builder_from_directory(folder).as_dataset("validation").as_numpy_iterator()
    assert sorted(example[LABEL] for example in examples) == [1, 3]


@pytest.mark.parametrize(
    ("format", "builds", "message"),
    [
        ("tfds", [{"compression": "gzip"}], "--compression none"),
        ("dali", [{"compression": "gzip"}], "--compression none"),
        ("dali", [{"write": "binary"}], "has no shards"),
        ("tfds", [{"shard_name": "part{index}"}], "TFDS would look for validation-00000-of-00002"),
        ("tfds", [{"split": "v1.2"}], "another --split"),
        ("tfds", [{}, {"split": "train", "tfrecord_label_offset": 0}], "one set of labels"),
        ("tfds", [{"names": "a\nb\nc\n"}, {"split": "train", "names": "x\ny\nz\n"}], "one set of labels"),
    ],
)
def test_what_cannot_be_read_is_refused_and_leaves_no_file(tmp_path, format, builds, message):
    for options in builds:
        folder = build(tmp_path, **options)
    before = files.listing(folder)
    with pytest.raises(beam_pipeline.UsageError, match=message):
        export(format, folder)
    assert files.listing(folder) == before


def test_a_folder_without_a_split_is_explained(tmp_path):
    done = make.cli("export", "dali", tmp_path)
    assert done.returncode == 1 and "no such split is finished" in done.stderr
