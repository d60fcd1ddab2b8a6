"""The files that list all of a folder's splits: `_info.json`, and those of TFDS."""

import json

import pytest

import beam_pipeline
from beam_pipeline import DataError, StorageError
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.dataset import commit
from tests.support import files, make, steps

WRITE = "webdataset,tfds"
INFO, TFDS_INFO = "webdataset/_info.json", "tfds/imagenet_beam/1.0.0/dataset_info.json"


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(6, 2)))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


def listed(folder):
    """Each split's shard lengths, on which both files must agree."""
    of_timm = {name: x["shard_lengths"] for name, x in json.loads(files.get(f"{folder}/{INFO}"))["splits"].items()}
    splits = json.loads(files.get(f"{folder}/{TFDS_INFO}"))["splits"]
    assert of_timm == {split["name"]: list(map(int, split["shardLengths"])) for split in splits}
    return of_timm


def test_they_follow_the_splits(source, place):
    steps.build(source, output := f"{place}/out", write=WRITE)
    steps.build(files.copy_for("train", source), output, write=WRITE, split="train", shards=3)
    steps.build(source, output, write="binary", split="calibration")
    assert listed(output) == {"train": [2, 2, 2], "validation": [3, 3]}
    steps.build(source, output, write=WRITE, shards=1, overwrite=True)
    assert listed(output) == {"train": [2, 2, 2], "validation": [6]}
    steps.build(files.copy_for("train", source), output, write="tfrecord", split="train", overwrite=True)
    assert listed(output) == {"validation": [6]}
    assert beam_pipeline.verify(output).sound


def test_the_order_of_the_builds_changes_nothing(source, tmp_path):
    for folder, order in (("a", ("train", "validation")), ("b", ("validation", "train"))):
        for split in order:
            steps.build(files.copy_for(split, source), tmp_path / folder, write=WRITE, split=split)
    assert files.digests(tmp_path / "a") == files.digests(tmp_path / "b")


def just_before_the_manifest(monkeypatch, act):
    def serialise(manifest, real=commit.manifest.serialise):
        monkeypatch.undo()
        act()
        return real(manifest)

    monkeypatch.setattr(commit.manifest, "serialise", serialise)


def test_they_are_there_before_the_manifest(source, output, monkeypatch):
    seen = []
    just_before_the_manifest(monkeypatch, lambda: seen.append(listed(output)))
    steps.build(source, output, write=WRITE)
    assert seen == [{"validation": [3, 3]}]


def test_a_split_that_is_published_meanwhile_is_listed_too(source, output, monkeypatch):
    just_before_the_manifest(
        monkeypatch, lambda: steps.build(files.copy_for("train", source), output, write=WRITE, split="train")
    )
    steps.build(source, output, write=WRITE)
    assert list(listed(output)) == ["train", "validation"]


def test_a_build_that_dies_before_its_manifest_does_not_fail_the_other_split(source, output, monkeypatch):
    def die():
        raise KeyboardInterrupt

    steps.build(source, output, write=WRITE)
    just_before_the_manifest(monkeypatch, die)
    with pytest.raises(KeyboardInterrupt):
        steps.build(files.copy_for("train", source), output, write=WRITE, split="train")
    verdict = beam_pipeline.verify(output, "validation")
    assert verdict.sound and "The build of train is not finished" in verdict.warnings[0]
    steps.build(files.copy_for("train", source), output, write=WRITE, split="train")
    assert beam_pipeline.verify(output, "validation").warnings == ()


def test_another_programs_file_is_neither_replaced_nor_deleted(source, output):
    files.put(output / INFO, theirs := b'{"splits": {}}')
    steps.build(files.copy_for("train", source), output, split="train")
    with pytest.raises(StorageError, match=r"_info\.json exists, and describes another program's files"):
        steps.build(source, output, write=WRITE)
    assert files.get(output / INFO) == theirs
    steps.build(source, output, write=WRITE, overwrite=True)
    assert listed(output) == {"validation": [3, 3]}


def test_each_version_of_a_rebuild_has_its_own(source, output):
    first = steps.build(source, output, write=WRITE, versioned=True)
    second = steps.build(source, output, write=WRITE, versioned=True, shards=3)
    assert [listed(item.folder) for item in (first, second)] == [{"validation": [3, 3]}, {"validation": [2, 2, 2]}]
    steps.build(source, output, write=WRITE, versioned=True, shards=3, keep=1)
    assert files.listing(first.folder) == []


def test_a_build_of_other_formats_excuses_no_damage(source, output):
    steps.build(source, output, write=WRITE)
    held = steps.Stepper(files.copy_for("train", source), output, write="tfrecord", split="train").through("JoinLabels")
    files.flip(output / INFO, 5)
    assert beam_pipeline.verify(output).problems == (f"{output / INFO}: it is not what the manifests give.",)
    held.end()


def test_another_splits_damaged_manifest_is_named_as_the_cause(source, output):
    for split in ("train", "validation"):
        steps.build(files.copy_for(split, source), output, write=WRITE, split=split)
    files.flip(output / "meta/train.manifest.json", 50)
    verdict = beam_pipeline.verify(output, "validation")
    assert verdict.sound and all("train.manifest.json is damaged" in line for line in verdict.warnings)
    assert len(verdict.warnings) == 2


def test_splits_that_publish_at_once_all_get_listed(source, output):
    names = [f"part{number}" for number in range(6)]
    held = [steps.Stepper(source, output, write=WRITE, split=name).through("VerifyOutputs") for name in names]
    assert [outcome.status for outcome in ordered_map(steps.Stepper.finish, held)] == ["built"] * len(names)
    assert list(listed(output)) == names


@pytest.mark.parametrize("format", ["parquet", "tfds"])
def test_splits_without_a_class_in_common_cannot_share_a_schema(tmp_path, output, format):
    sources = {
        split: files.put(tmp_path / f"{split}.tar", make.tar({f"{name}/a.jpg": make.jpeg() for name in classes}))
        for split, classes in (("train", ("cat", "dog")), ("validation", ("eel", "fox")))
    }
    steps.build(sources["train"], output, write=format, split="train")
    with pytest.raises(DataError, match=f"no class in common, and readers of {format} take one list of classes"):
        steps.build(sources["validation"], output, write=format)
    classes = files.put(tmp_path / "classes.txt", "cat\ndog\neel\nfox\n")
    outcome = steps.build(sources["validation"], output, write=format, classes=classes, overwrite=True)
    assert any("differ in the number of classes" in note for note in outcome.notes)
    assert files.examples(output) == [("eel/a.jpg", 2), ("fox/a.jpg", 3)]
