"""What a build says when it is done: a table, each note once, and the next step."""

import re
import shlex
from dataclasses import replace

import pytest

from beam_pipeline.cli import summary
from beam_pipeline.outcome import Outcome, Output
from beam_pipeline.outputs import registry
from tests.support import files, make, steps

NAMES = [f"{split}/{label}/{at}.jpg" for split in ("train", "val", "test") for label in ("ant", "bee") for at in (0, 1)]
PHOTOS = {name: make.jpeg(seed, size=(8, 8)) for seed, name in enumerate(NAMES)}


@pytest.fixture
def said(tmp_path):
    def lines(members, **options):
        source = files.put(tmp_path / "in.tar", make.tar(members))
        return list(summary.of_build(steps.build(source, tmp_path / "out", **options), 1))

    return lines


def table_in(lines):
    return [re.split(r"  +", line.strip()) for line in lines[3 : lines.index("")]]


def test_a_dataset_gets_one_table_and_each_note_once(said):
    lines = said(PHOTOS | {"notes.txt": b"Mine.", "val/bee/cut.jpg": b"bad"}, on_bad_image="skip")
    assert [row[:-2] for row in table_in(lines)] == [
        ["train", "4", "2", "tfrecord", "1 to 2"],
        ["validation", "4", "2", "tfrecord", "1 to 2"],
        ["binary", "0 to 1"],
        ["test", "4", "2", "tfrecord", "1 to 2"],
        ["binary", "0 to 1"],
    ]
    assert lines[lines.index("") + 1 :] == [
        "[each split] Labels: the folder that each image lies in.",
        "[each split] Not converted: 1 other file (notes.txt).",
        "[train] Numbering: 2 classes in sorted order, labelled 0 to 1.",
        "[validation, test] Numbering: indexes in the class table of the split train.",
        "[validation] Skipped 1 image: 1 bad-image. See meta/validation.rejects.tsv.",
    ]


@pytest.mark.parametrize(
    ("further", "options", "words"),
    [
        ({}, {"split": "train"}, "Not converted: 8 images outside --include or this split."),
        ({}, {"include": "0.jpg"}, "Not converted: 10 images outside --include or this split."),
        (
            {"extra/ant/0.jpg": make.jpeg(99)},
            {},
            "[each split] Not converted: 1 image outside --include or this split.",
        ),
    ],
)
def test_images_that_the_build_does_not_take_are_counted(said, further, options, words):
    assert words in said(PHOTOS | further, **options)


@pytest.mark.parametrize("dry_run", [True, False])
def test_the_range_of_labels_follows_the_offset(said, dry_run):
    lines = said(PHOTOS, split="validation", tfrecord_label_offset=5, dry_run=dry_run)
    assert [row[-4:-2] for row in table_in(lines)] == [["tfrecord", "5 to 6"], ["binary", "0 to 1"]]
    assert ("  val/bee/0.jpg  1  bee" in lines) == dry_run


def test_holding_out_is_told_once(said):
    lines = said(make.in_class_folders(12, 2, size=(8, 8)), holdout="validation=2")
    assert [line for line in lines if "Holdout" in line] == [
        "[each split] Holdout: dealt 12 images to the splits, by seed 0."
    ]


def test_only_some_of_imagenets_classes_get_advice_on_the_rest(said):
    assert any("ImageNet's 1,000" in line for line in said({f"n0000000{x}/a.jpg": make.jpeg(x) for x in (1, 2)}))


def test_a_new_format_gets_its_row(monkeypatch):
    monkeypatch.setattr(registry, "FORMATS", [replace(registry.named("webdataset"), name="toy", kind="toys")])
    outcome = Outcome("built", "train", "/out", count=7, class_count=3, outputs=(Output("toys", "toys/a", 2, 1500),))
    assert table_in(list(summary.of_build(outcome, 1))) == [
        ["train", "7", "3", "toy", "0 to 2", "1.5 kB", "toys/a and 1 more"]
    ]
    assert table_in(list(summary.of_build(replace(outcome, labelled=False), 1)))[0][2:5] == ["-", "toy", "none"]


def test_the_next_step_can_be_pasted():
    folder = "/my photos/$(x)"
    (line,) = summary.next_step(Outcome("built", "train", f"{folder}/version"), folder)
    assert shlex.split(line.partition(": ")[2]) == ["imagenet-beam", "info", folder]
    assert not list(summary.next_step(Outcome("submitted", "train", folder), folder))
