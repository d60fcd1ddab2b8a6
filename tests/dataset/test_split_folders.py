"""A source with folders such as `train/` and `val/` gives a split for each."""

import gzip
import shutil

import pytest

import beam_pipeline
from beam_pipeline import DataError
from beam_pipeline.base import split_names
from tests.support import files, make, photos, steps

TRAIN, VAL = photos.of_classes("data/train/", ant=3, bee=2, cat=2), photos.of_classes("data/val/", ant=1, cat=2)
TEST = photos.of_classes("data/test/", cat=1, bee=1)
LABELS = {"ant": 0, "bee": 1, "cat": 2}


def labelled(images):
    return {name: LABELS[name.split("/")[-2]] for name in images}


PACKERS = {
    "folder": lambda path, members: photos.put(path / "in", members),
    "tar": lambda path, members: files.put(path / "in.tar", make.tar(members)),
    "tar.gz": lambda path, members: files.put(path / "in.tgz", gzip.compress(make.tar(members))),
    "zip": lambda path, members: files.put(path / "in.zip", make.zip_of(members)),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_each_folder_is_a_split_and_all_have_one_class_table(tmp_path, kind):
    source = PACKERS[kind](tmp_path, {"README.md": b"Photos."} | TRAIN | VAL | TEST)
    outcome = photos.build(source, tmp_path / "out")
    assert photos.splits(outcome) == {"train": labelled(TRAIN), "validation": labelled(VAL), "test": labelled(TEST)}
    assert {tuple(photos.classes(outcome, split.split)) for split in outcome.splits} == {tuple(LABELS)}
    assert photos.build(source, tmp_path / "out").status == "unchanged"


def test_split_picks_one_folder_and_all_mixes_them(tmp_path):
    source = photos.put(tmp_path / "in", TRAIN | VAL)
    for split, expected in (("validation", VAL), ("train", TRAIN), ("all", TRAIN | VAL)):
        assert photos.splits(photos.build(source, tmp_path / "out", split=split)) == {split: labelled(expected)}
    assert photos.build(source, tmp_path / "out").status == "unchanged"
    with pytest.raises(DataError, match="has folders for train and validation, and none for test"):
        photos.build(source, tmp_path / "out", split="test")


def test_archives_named_for_splits_count_as_folders(tmp_path):
    inner = {f"{name}.zip": make.zip_of(photos.of_classes(f"{name}-", ant=2, bee=1)) for name in ("train", "test")}
    plans = steps.Stepper(
        files.put(tmp_path / "in.zip", make.zip_of(inner)), "/nowhere", dry_run=True, labels_from="none"
    )
    assert {name: len(examples) for name, (_, examples) in plans.plans().items()} == {"train": 3, "test": 3}


def test_a_holdout_comes_from_train_and_the_test_folder_stays(tmp_path):
    found = photos.splits(
        photos.build(photos.put(tmp_path / "in", TRAIN | TEST), tmp_path / "out", holdout="validation=1")
    )
    assert found["test"] == labelled(TEST) and found["train"] | found["validation"] == labelled(TRAIN)
    assert sorted(found["validation"].values()) == [0, 1, 2]


@pytest.mark.parametrize(
    ("more", "options", "counts", "unused"),
    [
        (VAL | photos.of_classes("data/", extra=2), {}, [7, 3], "2 images in data/extra/"),
        (photos.of_classes("data/eval/", ant=2), {}, [7], "2 images in data/eval/ant/"),
        (photos.of_classes("data/eval/", ant=1, bee=1), {"split": "eval"}, [2], "7 images in data/train/ant/"),
        (VAL, {"holdout": "validation=1"}, [4, 3], "3 images in data/val/ant/"),
    ],
)
def test_images_that_no_split_takes_are_named_once(tmp_path, more, options, counts, unused):
    outcome = steps.build(photos.put(tmp_path / "in", TRAIN | more), tmp_path / "out", **options)
    assert [split.count for split in outcome.splits or [outcome]] == counts and outcome.class_count == 3
    assert photos.notes(outcome).count(f"takes none of the {unused}") == 1


def test_inputs_that_are_named_for_splits_are_not_mixed_unasked(tmp_path):
    source = photos.put(tmp_path / "in", TRAIN | {f"data/val/{x}/v.jpg": photos.photo(x) for x in ("ant", "bee")})
    inputs = [source / "data/train", source / "data/val"]
    with pytest.raises(DataError, match="named for train and validation, and would be mixed"):
        steps.build(inputs, tmp_path / "out")
    assert steps.build(inputs, tmp_path / "out", split="all").count == 9


def test_a_folder_without_labels_is_refused_and_the_advice_works(tmp_path):
    source = photos.put(tmp_path / "in", TRAIN | {"data/test/1.jpg": photos.photo(1)})
    with pytest.raises(DataError, match=r"(?s)^Split test: .*one by one, pass --split"):
        photos.build(source, tmp_path / "out")
    assert photos.build(source, tmp_path / "out", split="train").count == len(TRAIN)


def test_rebuild_keeps_the_folders_behind_one_pointer_and_misses_one_that_vanishes(tmp_path):
    source = photos.put(tmp_path / "in", TRAIN | VAL | TEST)
    first = photos.rebuild(source, root := tmp_path / "root")
    assert files.get(root / "LATEST").startswith(first.fingerprint.encode())
    assert photos.rebuild(source, root).status == "unchanged"
    picked = photos.rebuild(photos.put(source, photos.of_classes("data/val/", bee=1)), root, split="validation")
    assert [split.count for split in picked.splits] == [7, 4, 2] and "Taken over" in picked.splits[0].notes[-1]
    shutil.rmtree(source / "data/test")
    with pytest.raises(DataError, match="100% of test has vanished"):
        photos.rebuild(source, root)
    assert beam_pipeline.verify(root, "test").count == len(TEST)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("train/cat val/cat", "train validation"),
        ("x/Training/a x/Testing/a", "train test"),
        ("seg_train/seg_train/a seg_test/seg_test/a seg_pred/seg_pred", "train test pred"),
        ("cat/train cat/val dog/train", "train validation train"),
        ("train/train val/train val/test_tube", "train validation validation"),
        ("train bus car test_tube", ""),
        ("train/cat train/dog", ""),
        ("train/cat eval/cat", "train eval"),
        ("train/a val/a misc samples notes", "train validation"),
        ("eval/a pred/a", ""),
    ],
)
def test_which_folders_are_splits(folders, expected):
    assert " ".join(split_names.of_folders([f"{folder}/" for folder in folders.split()]).values()) == expected
