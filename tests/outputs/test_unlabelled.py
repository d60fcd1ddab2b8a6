"""A split built with --labels-from none has the label -1 in every output, and all that reads a split copes with it."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import beam_pipeline
from beam_pipeline import readers
from beam_pipeline.cli import summary
from beam_pipeline.dataset import manifest
from beam_pipeline.outputs.tfrecord.export import export
from beam_pipeline.planning import make_plan
from beam_pipeline.readers import tf_data
from tests.report.test_report import report
from tests.support import files, make, steps

LABEL = "image/class/label"
NAMES = ("ant", "bee", "cat")
UNLABELLED = [-1] * 5


def build(folder, class_names=(), **options):
    source = folder / "unlabelled.tar"
    if not source.exists():
        files.put(source, make.tar(make.images(len(UNLABELLED))))
    if class_names:
        options["classes"] = files.put(folder / "classes.txt", "\n".join(class_names))
    return steps.build(source, folder / "out", labels_from="none", **options)


def build_labelled(folder, **options):
    source = files.put(folder / "labelled.tar", make.tar({f"{name}/1.jpg": make.jpeg() for name in NAMES}))
    return steps.build(source, folder / "out", **options)


@pytest.fixture(params=[(), NAMES], ids=["no classes", "a class table"])
def class_names(request):
    return request.param


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_every_output_has_minus_one_and_no_class(tmp_path, class_names, compression):
    folder = build(tmp_path, class_names, compression=compression).folder
    assert files.binary(folder)[1].tolist() == [label for _, label in files.examples(folder)] == UNLABELLED
    shards = sorted(map(str, (tmp_path / "out").glob("validation-*")))
    records = tf.data.TFRecordDataset(shards, "GZIP" if compression == "gzip" else "").as_numpy_iterator()
    features = [tf.train.Example.FromString(record).features.feature for record in records]
    assert [found[LABEL].int64_list.value[0] for found in features] == UNLABELLED
    assert {key for found in features for key in found if "class" in key} == {LABEL}
    stored = manifest.load(folder, "validation")
    assert (stored.is_labelled, stored.class_count, stored.tfrecord_label_offset) == (False, len(class_names), 0)
    assert beam_pipeline.verify(folder).sound


def test_every_reader_gives_minus_one(tmp_path, class_names):
    folder = build(tmp_path, class_names, tfrecord_label_offset=3).folder
    for reader in (readers.open_binary(folder), readers.ShardDataset(folder)):
        assert [reader[at][1] for at in range(len(reader))] == reader.labels.tolist() == UNLABELLED
        assert reader.class_names == class_names
    ((_, labels),) = tf_data.cifar_evaluation(folder, batch_size=8)
    assert labels.numpy().tolist() == UNLABELLED


def test_the_summary_says_that_there_are_no_labels(tmp_path, class_names):
    dry_run = build(tmp_path, class_names, dry_run=True)
    assert [(sample.label, sample.class_name) for sample in dry_run.samples] == [(-1, "")] * 5
    outcomes = [dry_run, build(tmp_path, class_names), build(tmp_path, class_names)]
    assert [outcome.status for outcome in outcomes] == ["dry-run", "built", "unchanged"]
    for outcome in outcomes:
        assert not outcome.labelled
        assert "validation: 5 images, no labels" in next(summary.of_build(outcome, 1))


def test_a_label_offset_is_said_to_have_no_effect(tmp_path):
    notes = build(tmp_path, tfrecord_label_offset=2).notes
    assert "Note: --tfrecord-label-offset has no effect without labels." in notes


@pytest.mark.parametrize("write", ["binary", "tfrecord"])
def test_the_report_names_no_class(tmp_path, class_names, write):
    page = report(build(tmp_path, class_names, write=write).folder)
    assert [caption.find("b").text for caption in page.part("samples").iter("figcaption")] == ["no label"] * 5
    assert "no labels" in page.text("counts")
    assert "unlabelled" in page.text("classes")


@pytest.mark.parametrize("beside_train", [False, True])
def test_tfds_and_dali_take_it(tmp_path, class_names, beside_train):
    folder = build(tmp_path, class_names, split="test").folder
    if beside_train:
        build_labelled(tmp_path, split="train")
    export("tfds", folder)
    builder = tfds.builder_from_directory(folder)
    assert [example[LABEL] for example in builder.as_dataset("test").as_numpy_iterator()] == UNLABELLED
    assert builder.info.features[LABEL].names == (["background", *NAMES] if beside_train else list(class_names))
    assert len(export("dali", folder, "test")) == 2


@pytest.mark.parametrize(
    ("run", "label", "cause"),
    [(build_labelled, -1, "not one of the 3 classes"), (lambda folder: build(folder, NAMES), 0, "is unlabelled")],
    ids=["-1 among labels", "a label among -1"],
)
def test_a_label_of_the_other_kind_is_never_published(tmp_path, monkeypatch, run, label, cause):
    write_plan = make_plan.write_plan

    def with_wrong_label(settings, catalogue, joined, *rest):
        return write_plan(settings, catalogue, replace(joined, labels=np.array([label, *joined.labels[1:]])), *rest)

    monkeypatch.setattr(make_plan, "write_plan", with_wrong_label)
    with pytest.raises(beam_pipeline.Error, match=cause):
        run(tmp_path)
    assert files.published(tmp_path / "out") == {}
