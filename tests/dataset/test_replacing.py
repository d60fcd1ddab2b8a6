"""What stays when a split is replaced: its labels, its number of shards, and most of its images."""

import os
import re
import shutil

import pytest

import beam_pipeline
from beam_pipeline import DataError
from beam_pipeline.cli import summary
from beam_pipeline.conversion import plan
from beam_pipeline.request import split_settings
from tests.support import files, photos, steps


def overwrite(*arguments, **options):
    return photos.build(*arguments, overwrite=True, **options)


@pytest.fixture
def source(tmp_path):
    return photos.put(tmp_path / "in", photos.of_classes(bee=10, cat=10))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("run", [overwrite, photos.rebuild])
def test_classes_keep_their_labels_and_new_ones_come_last(source, output, tmp_path, run):
    run(source, output)
    outcome = run(photos.put(source, photos.of_classes(ant=1, asp=1)), output)
    assert photos.classes(outcome) == ["bee", "cat", "ant", "asp"] and "Classes added: ant, asp." in outcome.notes
    assert {name[:3]: label for name, label in files.examples(outcome.folder)} == {
        "bee": 0,
        "cat": 1,
        "ant": 2,
        "asp": 3,
    }
    os.chmod(source / "bee/0.jpg", 0o600)  # So that the rerun labels the input again.
    assert run(source, output).status == "unchanged"
    shutil.rmtree(source / "ant")
    assert photos.classes(run(source, output)) == ["bee", "cat", "ant", "asp"]
    named = run(source, output, classes=files.put(tmp_path / "classes.txt", "cat\nbee\nasp\n"))
    assert photos.classes(named) == ["cat", "bee", "asp"] and "renumbers 3 classes" in photos.notes(named)
    assert photos.classes(run(source, output, allow_renumbering=True)) == ["asp", "bee", "cat"]
    assert run(source, output, allow_renumbering=True).status == "unchanged"


@pytest.mark.parametrize("run", [overwrite, photos.rebuild])
def test_allow_renumbering_sorts_a_dataset_that_is_up_to_date(source, output, run):
    run(source, output, holdout="test=0.3")
    kept = run(photos.put(source, photos.of_classes(ant=2)), output, holdout="test=0.3")
    assert photos.classes(kept, "test") == ["bee", "cat", "ant"]
    anew = run(source, output, holdout="test=0.3", allow_renumbering=True)
    assert photos.classes(anew, "train") == photos.classes(anew, "test") == ["ant", "bee", "cat"]


@pytest.mark.parametrize("run", [overwrite, photos.rebuild])
def test_splits_that_are_built_one_by_one_grow_one_table(source, output, tmp_path, run):
    val = photos.put(tmp_path / "val", photos.of_classes(bee=1, cat=1))
    run(source, output, split="train"), run(val, output)
    assert photos.classes(run(photos.put(source, photos.of_classes(ant=2)), output, split="train"))[2:] == ["ant"]
    assert photos.classes(run(photos.put(val, photos.of_classes(ant=1, aal=1)), output)) == ["bee", "cat", "ant", "aal"]


@pytest.mark.parametrize("run", [overwrite, photos.rebuild])
def test_a_source_that_renumbers_its_own_classes_is_refused(source, output, run):
    def with_list(**labels):
        rows = (f"{name}/{at}.jpg,{label},{name}\n" for name, label in labels.items() for at in range(10))
        return photos.put(source, {"labels.csv": "file,label,class_name\n" + "".join(rows)})

    run(with_list(bee=0, cat=1), output)
    with pytest.raises(DataError, match=r"renumbers 2 classes: bee from 0 to 1.*--allow-renumbering"):
        run(with_list(bee=1, cat=0), output)
    assert photos.classes(run(source, output, allow_renumbering=True)) == ["cat", "bee"]


def test_unrelated_classes_start_a_new_table(source, output, tmp_path):
    steps.build(source, output)
    outcome = steps.build(photos.put(tmp_path / "other", photos.of_classes(oak=1, elm=1)), output, overwrite=True)
    assert photos.classes(outcome) == ["elm", "oak"]


def test_a_rebuild_stops_when_more_than_a_fifth_has_vanished(source, output):
    photos.rebuild(source, output)
    for at in range(4):
        os.remove(source / f"bee/{at}.jpg")
    assert photos.rebuild(source, output).count == 16
    for at in range(4):
        os.remove(source / f"cat/{at}.jpg")
    with pytest.raises(DataError, match=r"The pointer stays on .* 25% of validation has vanished"):
        photos.rebuild(source, output, keep=1)
    assert beam_pipeline.verify(output).count == 16
    assert photos.rebuild(source, output, max_change="30%").count == 12
    assert photos.rebuild(source, output, first=2).count == 2  # Other options may remove any share.


def test_new_images_that_take_the_place_of_others_in_a_sample_are_no_loss(source, output):
    options = {"versioned": True, "first": 10, "order": "shuffle"}
    steps.build(source, output, **options)
    assert steps.build(photos.put(source, photos.of_classes(bee=50, cat=50)), output, **options).changes.removed > 2


def test_nor_are_images_that_change_sides_in_a_holdout(source, output):
    options = {"versioned": True, "holdout": "validation=3"}
    steps.build(source, output, **options)
    grown = steps.build(photos.put(source, photos.of_classes(bee=50, cat=50)), output, **options)
    assert grown.splits[1].changes.removed > 2


@pytest.mark.parametrize("options", [{}, {"holdout": "validation=0.3"}])
def test_rebuild_refuses_a_folder_of_build_and_its_advice_makes_that_the_first_version(source, output, options):
    photos.build(source, output, **options)
    with pytest.raises(DataError, match="from `build`") as refusal:
        photos.rebuild(source, output, **options)
    version, pointer = re.search(r"write the line (\w+) into (\S+) beside", str(refusal.value)).groups()
    moved = output.rename(output.with_name("moved"))
    files.put(output / pointer, f"{version}\n")
    moved.rename(output / version)
    assert photos.rebuild(source, output, **options).status == "unchanged"
    outcome = photos.rebuild(photos.put(source, photos.of_classes(ant=2)), output, keep=1, **options)
    assert (outcome.changes.added, outcome.pruned) == (2, (version,)) and not (output / version).exists()
    assert photos.classes(outcome, "validation") == ["bee", "cat", "ant"]


@pytest.mark.parametrize(
    ("options", "image_bytes", "shards"),
    [
        ({}, 30e6, 8),
        ({}, 1e9, 31),
        ({}, 6.7e9, 128),
        ({"split": "train"}, 6.7e9, 209),
        ({"split": "train"}, 147e9, 1024),
        ({"split": "train", "write": "array-record"}, 147e9, 32),
        ({"shards": 3}, 147e9, 3),
    ],
)
def test_the_default_number_of_shards(options, image_bytes, shards):
    assert plan.shard_count(split_settings({"input": "in", "output": "out"} | options), image_bytes) == shards


@pytest.mark.parametrize("run", [overwrite, photos.rebuild])
def test_a_stored_split_keeps_its_number_of_shards_until_it_outgrows_them(source, output, monkeypatch, run):
    def shards(**options):
        return len(files.manifest(run(source, output, **options).folder)["files"]) - 4  # The binary, index and hashes.

    assert shards() == 8
    monkeypatch.setattr(plan, "_SHARD_BYTES", len(photos.photo("")))
    photos.put(source, photos.of_classes(dog=2))
    assert (shards(), shards(force=True)) == (8, 22)
    photos.put(source, photos.of_classes(dog=80))
    assert (shards(), shards(shards=3), shards()) == (100, 3, 3)


def test_the_summary_counts_the_classes_that_have_images(source, output):
    for dry_run in (True, False):
        text = "\n".join(summary.of_build(photos.build(source, output, first=6, dry_run=dry_run), 1))
        assert "6 images, in 1 of 2 classes" in text and "--order shuffle" in text
    text = "\n".join(summary.of_build(overwrite(source, output, first=6, order="shuffle"), 1))
    assert "6 images, 2 classes" in text and "--order shuffle" not in text
