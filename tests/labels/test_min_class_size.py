"""--min-class-size leaves out the small classes, and numbers the others anew."""

import pytest

from beam_pipeline import DataError, UsageError
from tests.support import files, make, steps

SIZES = {"ant": 3, "bee": 1, "cat": 2}


def in_folders(sizes, under=""):
    return [f"{under}{name}/{name}{at}.jpg" for name, size in sizes.items() for at in range(size)]


def test_classes_of_just_that_size_stay_and_the_rest_are_counted(pack, tmp_path):
    outcome = steps.build(pack(*in_folders(SIZES)), tmp_path / "out", min_class_size=2, write="tfrecord")
    assert {name[:3]: label for name, label in files.examples(tmp_path / "out")} == {"ant": 0, "cat": 1}
    assert [item["name"] for item in files.manifest(tmp_path / "out")["classes"]] == ["ant", "cat"]
    assert "Not converted: 1 image of other classes." in outcome.notes
    assert any("the 2 of 3 classes with 2 or more images" in note for note in outcome.notes)


def test_integer_labels_are_numbered_anew_and_become_the_ids(pack, tmp_path):
    labels = {"a.jpg": 0, "b.jpg": 2, "c.jpg": 2, "d.jpg": 10, "e.jpg": 10}
    files.put(tmp_path / "list.txt", make.label_list(labels.items()))
    steps.build(pack(*labels), tmp_path / "out", label_file=tmp_path / "list.txt", min_class_size=2, write="tfrecord")
    assert dict(files.examples(tmp_path / "out")) == {"b.jpg": 0, "c.jpg": 0, "d.jpg": 1, "e.jpg": 1}
    assert [item["id"] for item in files.manifest(tmp_path / "out")["classes"]] == ["2", "10"]


def test_every_split_takes_the_classes_of_train(pack, tmp_path):
    source = pack(*in_folders(SIZES, "train/"), *in_folders({"bee": 4, "cat": 1}, "val/"))
    steps.build(source, tmp_path / "out", min_class_size=2, write="tfrecord")
    assert files.examples(tmp_path / "out", "validation") == [("val/cat/cat0.jpg", 1)]
    for split in ("train", "validation"):  # Also when they are built one by one.
        steps.build(source, tmp_path / "apart", split=split, min_class_size=2, write="tfrecord")
    assert files.examples(tmp_path / "apart", "validation") == [("val/cat/cat0.jpg", 1)]


@pytest.mark.parametrize(
    ("sizes", "difference"),
    [({"bee": 4, "cat": 1}, "ant, bee, cat"), ({"ant": 2, "cat": 1}, "cat"), ({"ant": 2, "bee": 2}, "bee, cat")],
)
def test_train_after_a_split_that_kept_other_classes_is_refused(pack, tmp_path, sizes, difference):
    source = pack(*in_folders(SIZES, "train/"), *in_folders(sizes, "val/"))
    steps.build(source, tmp_path / "out", split="validation", min_class_size=2, write="tfrecord")
    options = {"min_class_size": 2, "write": "tfrecord"}
    with pytest.raises(DataError, match=rf"than validation has: they differ in {difference}\. Build all"):
        steps.build(source, tmp_path / "out", split="train", **options)
    with pytest.raises(DataError, match=r"than the stored validation has\. Pass --force --allow-renumbering"):
        steps.build(source, tmp_path / "out", **options)
    steps.build(source, tmp_path / "out", force=True, allow_renumbering=True, **options)
    steps.build(source, tmp_path / "clean", **options)
    assert files.examples(tmp_path / "out", "validation") == files.examples(tmp_path / "clean", "validation")


def test_train_may_follow_a_split_that_kept_the_same_classes(pack, tmp_path):
    source = pack(*in_folders(SIZES, "train/"), *in_folders({"ant": 2, "cat": 2}, "val/"))
    for split in ("validation", "train"):
        assert steps.build(source, tmp_path / "out", split=split, min_class_size=2, write="tfrecord").class_count == 2


def test_a_class_that_grows_past_the_size_moves_no_label_unasked(pack, tmp_path):
    options = {"min_class_size": 2, "write": "tfrecord", "overwrite": True}
    steps.build(pack(*in_folders(SIZES)), tmp_path / "out", **options)
    with pytest.raises(DataError, match="--allow-renumbering"):
        steps.build(pack(*in_folders(SIZES | {"bee": 2})), tmp_path / "out", **options)


def test_the_other_splits_follow_when_a_class_of_train_grows_past_the_size(pack, tmp_path):
    options, validation = {"min_class_size": 2, "write": "tfrecord", "overwrite": True}, in_folders(SIZES, "val/")
    steps.build(pack(*in_folders(SIZES | {"cat": 1}, "train/"), *validation), tmp_path / "out", **options)
    steps.build(pack(*in_folders(SIZES, "train/"), *validation), tmp_path / "out", **options)
    assert {label for _, label in files.examples(tmp_path / "out", "validation")} == {0, 1}


def test_a_size_that_no_class_has_is_refused(pack):
    assert "leaves no class: the largest has 3 images" in steps.refusal(pack(*in_folders(SIZES)), min_class_size=4)
    with pytest.raises(UsageError, match="need labels"):
        steps.planned(pack("a.jpg"), min_class_size=2, labels_from="none")


@pytest.mark.parametrize(
    ("names", "expected"), [("w crane y crane", ["crane"] * 2), ("crane crane y z", ["crane", "z"])]
)
def test_classes_of_one_name_stay_apart(pack, tmp_path, names, expected):
    labels = {f"{at}.jpg": label for at, label in enumerate([0, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3, 2])}
    options = {
        "label_file": files.put(tmp_path / "list.txt", make.label_list(labels.items())),
        "classes": files.put(tmp_path / "classes.txt", names.replace(" ", "\n")),
        "min_class_size": 4,
        "write": "tfrecord",
    }
    source, out = pack(*labels), tmp_path / "out"
    steps.build(source, out, holdout="validation=1", **options)
    found = dict(files.examples(out, "train") + files.examples(out, "validation"))
    assert found == {name: {1: 0, 3: 1}[label] for name, label in labels.items() if label in (1, 3)}
    assert [item["name"] for item in files.manifest(out)["classes"]] == expected
    with pytest.raises(DataError, match=r"two are called 'crane'\. Rename one"):  # Another split has only the names.
        steps.build(source, out, split="calibration", **options)


def test_without_train_the_first_split_is_counted(pack, tmp_path):
    source = pack(*in_folders(SIZES, "one/"), *in_folders({"bee": 4, "cat": 1}, "two/"))
    config = {"splits": {"first": {"include": "one"}, "second": {"include": "two"}}}
    steps.build(source, tmp_path / "out", config=config, min_class_size=2, write="tfrecord")
    assert files.examples(tmp_path / "out", "second") == [("two/cat/cat0.jpg", 1)]
