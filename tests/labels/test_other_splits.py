"""A dataset has one class table: whichever split is built first, the other gets its numbers or a refusal."""

import shutil

import pytest

import beam_pipeline
from beam_pipeline import DataError
from tests.support import files, graph, steps

EVERY, SOME = ["ant", "bee", "cat", "dog"], ["ant", "cat", "dog"]


@pytest.fixture
def folders(pack):
    return lambda name, classes: pack(*(f"{item}/{name}.jpg" for item in classes), name=f"{name}.tar")


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def labels(output, split="validation"):
    return [label for _, label in sorted(files.examples(beam_pipeline.verify(output, split).folder, split))]


@pytest.mark.parametrize("versioned", [False, True])
def test_a_later_split_takes_the_table_and_both_stay_unchanged(folders, output, versioned):
    commands = {"train": folders("train", EVERY), "validation": folders("val", SOME), "test": folders("test", SOME[1:])}
    for status in ("built", "unchanged"):
        for split, source in commands.items():
            assert steps.build(source, output, split=split, versioned=versioned).status == status
    assert [labels(output, split) for split in commands] == [[0, 1, 2, 3], [0, 2, 3], [2, 3]]
    assert beam_pipeline.verify(output).warnings == ()


def test_it_holds_through_the_real_graph_on_any_store(folders, place):
    graph.build(folders("train", EVERY), f"{place}/out", split="train")
    assert graph.build(folders("val", SOME), f"{place}/out").class_count == 4
    assert labels(f"{place}/out") == [0, 2, 3]


def test_a_class_that_the_table_lacks_is_refused_and_each_way_out_works(folders, output, listed):
    train, validation = folders("train", EVERY), folders("val", SOME)
    steps.build(validation, output)
    with pytest.raises(
        DataError, match=r"bee/train\.jpg: the split validation in this folder has 3 classes, and lacks bee"
    ):
        steps.build(train, output, split="train")
    every = listed("\n".join(EVERY), "every")
    with pytest.raises(DataError, match="label 1 is bee in train, and cat in validation"):
        steps.build(train, output, split="train", classes=every)

    steps.build(train, output, split="train", classes=listed("\n".join([*SOME, "bee"])))
    assert (labels(output, "train"), beam_pipeline.verify(output).warnings) == ([0, 3, 1, 2], ())

    assert "Build validation again too" in " ".join(
        steps.build(train, output, split="train", classes=every, overwrite=True).notes
    )
    steps.build(validation, output, classes=every, overwrite=True)
    assert (labels(output, "train"), labels(output)) == ([0, 1, 2, 3], [0, 2, 3])


def test_the_table_is_an_input(folders, output, listed):
    train, validation = folders("train", EVERY), folders("val", SOME)
    steps.build(train, output, split="train")
    steps.build(validation, output)
    steps.build(train, output, split="train", classes=listed("\n".join(EVERY[::-1])), overwrite=True)
    with pytest.raises(DataError, match="the class table of the other splits was"):
        steps.build(validation, output)
    steps.build(validation, output, overwrite=True)
    assert labels(output) == [3, 1, 0]


def test_a_split_keeps_its_labels_when_the_other_is_gone(folders, output):
    steps.build(folders("train", EVERY), output, split="train")
    steps.build(validation := folders("val", SOME), output)
    files.delete(output / "meta/train.manifest.json")
    assert steps.build(validation, output).status == "unchanged"
    files.flip(output / "binary/validation.bin", 20)
    assert (steps.build(validation, output).status, labels(output)) == ("built", [0, 2, 3])


def test_stored_splits_that_disagree_keep_their_labels_and_verify_warns(folders, output, tmp_path):
    steps.build(folders("train", EVERY), output, split="train")
    steps.build(validation := folders("val", SOME), tmp_path / "apart")
    shutil.copytree(tmp_path / "apart", output, dirs_exist_ok=True)
    verdict = beam_pipeline.verify(output)
    assert verdict.sound
    assert "label 1 is cat in validation, and bee in train" in verdict.warnings[0]
    assert steps.build(validation, output).status == "unchanged"
    files.flip(output / "binary/validation.bin", 20)
    assert (steps.build(validation, output).status, labels(output)) == ("built", [0, 1, 2])
    steps.build(validation, output, force=True)
    assert (labels(output), beam_pipeline.verify(output).warnings) == ([0, 2, 3], ())


def test_a_split_that_comes_meanwhile_stops_the_other_from_publishing(folders, output):
    slow = steps.Stepper(validation := folders("val", SOME), output).through("VerifyOutputs")
    steps.build(folders("train", EVERY), output, split="train")
    with pytest.raises(DataError, match=r"The split train came meanwhile\. Run the same command again"):
        slow.finish()
    steps.build(validation, output)
    assert labels(output) == [0, 2, 3]


def test_an_interrupted_split_carries_on_beside_one_that_came_meanwhile(folders, output):
    steps.Stepper(train := folders("train", EVERY), output, split="train").through("ConvertImages").end()
    steps.build(folders("val", EVERY), output)
    assert steps.build(train, output, split="train").reused == 4


def test_splits_with_no_class_in_common_keep_their_own_tables(folders, output):
    steps.build(folders("train", EVERY), output, split="train")
    outcome = steps.build(folders("val", ["elk", "fox"]), output)
    assert "Note: this split and train have no class in common, so each has its own labels." in outcome.notes
    assert (labels(output), beam_pipeline.verify(output).warnings) == ([0, 1], ())


@pytest.mark.parametrize(("first", "numbering", "expected"), [("123", "one", [1, 2]), ("0123", None, [2, 3])])
def test_a_later_split_takes_the_numbering(folders, output, first, numbering, expected):
    steps.build(folders("train", first), output, split="train", numbering=numbering)
    steps.build(folders("val", "23"), output)
    files.delete(output / "meta/train.manifest.json")
    steps.build(folders("test", "123"), output, split="test")
    assert (labels(output), labels(output, "test")[1:]) == (expected, expected)


def test_numbers_and_names_in_one_dataset(folders, output, tmp_path):
    steps.build(folders("train", EVERY), output, split="train")
    steps.build(folders("val", "03"), output)
    assert [item["name"] for item in files.manifest(output)["classes"]] == EVERY
    with pytest.raises(DataError, match="test has labels up to 4, and train has only 4 classes"):
        steps.build(folders("test", "04"), output, split="test")
    steps.build(folders("train", "0123"), tmp_path / "numbers", split="train")
    with pytest.raises(DataError, match="train has labels up to 3, and validation has only 3 classes"):
        steps.build(folders("val", SOME), tmp_path / "numbers")


def test_sparse_ids_follow_the_table_too(folders, output):
    steps.build(folders("train", ["5", "70000", "900000"]), output, split="train")
    steps.build(folders("val", ["70000", "900000"]), output)
    assert labels(output) == [1, 2]


def test_an_unlabelled_split_has_the_classes_and_imposes_none(folders, output):
    steps.build(folders("test", ["unknown"]), output, split="test", labels_from="none")
    steps.build(folders("train", EVERY), output, split="train")
    assert steps.build(folders("val", ["unknown"]), output, labels_from="none").class_count == 4
    assert (labels(output, "test"), labels(output)) == ([-1], [-1])
