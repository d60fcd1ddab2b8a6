"""One config, one job: the splits share a class table and their inputs' listing, and are what they would be alone."""

import gzip
import hashlib
import json

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

import beam_pipeline
from beam_pipeline import DataError, readers, storage
from beam_pipeline.sources.lister import Lister
from tests.support import datasets, files, graph, make, shards, steps
from tests.support.datasets import SPLITS, image

IN_ONE_ARCHIVE = {"splits": {"train": {"include": "train/*"}, "validation": {"include": "val/*"}}}


def folders(prefix, classes, first=0):
    return {f"{prefix}{name}/{at}.jpg": image(first + 10 * len(name) + at) for name in classes for at in range(3)}


def test_one_job_gives_the_bytes_of_one_build_after_the_other(two_splits, tmp_path):
    config = two_splits.config | {"write": "binary,tfrecord,webdataset,parquet,tfds"}
    outcome = graph.build(None, tmp_path / "together", config=config)
    assert (outcome.status, outcome.split, outcome.count, outcome.class_count) == ("built", "", 48, 4)
    assert [(split.split, split.status, split.count) for split in outcome.splits] == [(x, "built", 24) for x in SPLITS]
    for split, own in config["splits"].items():
        steps.build(output=tmp_path / "apart", **own, split=split, shards=8, write=config["write"])
    assert files.digests(tmp_path / "together") == files.digests(tmp_path / "apart")
    assert two_splits.build(tmp_path / "together", config=config, shards=8).status == "unchanged"


def test_the_file_of_hashes_follows_the_index(two_splits, tmp_path):
    two_splits.edit("train", 3, data=b"no image").build(tmp_path / "out", on_bad_image="skip")
    images = [two_splits.splits["train"][name][0] for name, _ in files.examples(tmp_path / "out", "train")]
    lines = (tmp_path / "out/hashes/train.sha256.txt").read_text().splitlines()
    assert len(images) == 23 and lines == [hashlib.sha256(data).hexdigest() for data in images]


@pytest.mark.parametrize("order", [("train", "validation", None), ("validation", "train", None), (None, *SPLITS)])
def test_splits_that_were_built_together_or_by_themselves_stay_up_to_date(two_splits, tmp_path, order):
    statuses = [two_splits.build(tmp_path / "out", split=split).status for split in order]
    assert statuses == (["built", "built", "unchanged"] if order[0] else ["built", "unchanged", "unchanged"])


def test_a_split_with_fewer_classes_takes_those_of_train_wherever_it_stands(tmp_path):
    archive = make.tar(folders("val/", ["dog"]) | folders("train/", ["cat", "dog"]) | {"test/0.jpg": image(0)})
    tables = {"test": {"include": "test/*", "labels_from": "none"}} | dict(reversed(IN_ONE_ARCHIVE["splits"].items()))
    outcome = steps.build(files.put(tmp_path / "in.tar", archive), tmp_path / "out", config={"splits": tables})
    assert [(split.split, split.class_count) for split in outcome.splits] == [(name, 2) for name in tables]
    assert {label for _, label in files.examples(tmp_path / "out", "validation")} == {1}


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["cat", "fox"], "Split validation: .* lacks fox. List the classes of all splits in one file"),
        (["fox", "gnu"], "validation and train have no class in common. List the classes of all splits"),
    ],
)
def test_classes_that_train_lacks_are_refused_before_converting_and_the_advice_works(tmp_path, classes, message):
    archives = {"train": make.tar(folders("", ["cat", "dog"])), "validation": make.tar(folders("", classes))}
    config = {"splits": {split: {"input": files.put(tmp_path / f"{split}.tar", x)} for split, x in archives.items()}}
    with pytest.raises(DataError, match=message):
        steps.build(None, tmp_path / "out", config=config)
    assert files.listing(tmp_path / "out") == []
    config["classes"] = files.put(tmp_path / "classes.txt", "cat\ndog\nfox\ngnu\n")
    assert [split.class_count for split in steps.build(None, tmp_path / "out", config=config).splits] == [4, 4]


def test_class_lists_that_disagree_are_refused(two_splits, tmp_path):
    config = two_splits.config
    config["splits"]["validation"]["classes"] = files.put(tmp_path / "classes.txt", "cat\nant\ndog\nelk\n")
    with pytest.raises(DataError, match="label 0 is cat in validation, and ant in train"):
        two_splits.build(tmp_path / "out", config=config)


def test_an_archive_of_several_splits_is_listed_and_unpacked_once(tmp_path, monkeypatch):
    inner = {f"train/{name}.tar": make.tar(folders("", [name])) for name in ("cat", "dog")}
    shared = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(inner | folders("val/", ["cat", "dog"], 100))))
    extra = files.put(tmp_path / "more.tar", make.tar({"val/dog/9.jpg": image(9)}))
    listed, add_archive = [], Lister.add_archive
    monkeypatch.setattr(Lister, "add_archive", lambda self, x: listed.append(x.name) or add_archive(self, x))
    tables = {
        "train": {"input": shared, "include": "train/*", "folder_level": "last"},
        "validation": {"input": [extra, shared], "include": "val/*"},
    }
    stepper = steps.Stepper(None, tmp_path / "out", config={"splits": tables}).through("ListInnerArchives")
    assert len(listed) == len(set(listed)) == 4
    assert {path.split("/")[1] for path in files.listing(tmp_path / "out") if "/unpacked/" in path} == {"train"}
    assert [split.count for split in stepper.finish().splits] == [6, 7]
    for split, own in tables.items():
        steps.build(output=tmp_path / "apart", split=split, **own)
    assert files.digests(tmp_path / "out") == files.digests(tmp_path / "apart")


def test_records_under_an_archives_name_are_listed_for_each_split_that_wants_other_fields(tmp_path):
    rows = [(f"{at}.jpg", image(at), at % 2) for at in range(4)]
    records = files.put(tmp_path / "download", shards.parquet(rows, ["cat", "dog"], {"weight": [1, 2, 3, 4]}))
    tables = {"train": {}, "extra": {"keep_columns": "weight"}}
    steps.build(records, tmp_path / "out", config={"splits": tables})
    columns = [[column["name"] for column in files.manifest(tmp_path / "out", x)["columns"]] for x in tables]
    assert columns == [[], ["weight"]]


def test_no_split_is_published_if_one_fails_and_the_corrected_command_keeps_the_work(two_splits, tmp_path):
    two_splits.edit("validation", 20, data=b"no image")
    with pytest.raises(DataError, match=r"^Split validation: .*validation_020\.jpg"):
        two_splits.build(tmp_path / "out")
    assert files.published(tmp_path / "out") == {}
    outcome = two_splits.build(tmp_path / "out", on_bad_image="skip")
    assert (outcome.count, outcome.skipped, outcome.splits[0].reused) == (47, {"bad-image": 1}, 24)


def test_a_split_that_another_build_has_claimed_leaves_the_others_free(two_splits, tmp_path):
    other = two_splits.stepper(tmp_path / "out", versioned=False, split="validation", first=4).through("JoinLabels")
    with pytest.raises(DataError, match="Split validation: Another build of validation"):
        two_splits.build(tmp_path / "out")
    assert two_splits.build(tmp_path / "out", split="train", first=8).count == 8
    assert other.finish().count == 4


@pytest.mark.parametrize("versioned", [False, True])
@pytest.mark.parametrize("stage", ["CheckPublished", "ListMembers", "JoinLabels", "ConvertImages", "VerifyOutputs"])
def test_a_twin_that_finishes_first_is_this_jobs_success(two_splits, tmp_path, stage, versioned):
    slow = two_splits.stepper(tmp_path / "out", versioned=versioned).through(stage)
    quick = two_splits.rebuild(tmp_path / "out", versioned=versioned)
    assert (slow.finish().folder, quick.count) == (quick.folder, 48)
    assert not (tmp_path / "out/_work").exists()


def test_only_the_damaged_split_is_built_again(two_splits, tmp_path):
    two_splits.build(tmp_path / "out")
    sound = files.digests(tmp_path / "out")
    files.flip(tmp_path / "out/validation-00001-of-00002", 50)
    assert [split.status for split in two_splits.build(tmp_path / "out").splits] == ["unchanged", "built"]
    assert files.digests(tmp_path / "out") == sound


def test_the_splits_must_fit_on_the_disk_together(two_splits, tmp_path, monkeypatch):
    options = {"write": "binary", "recipe": "paddle"}
    needed = two_splits.build(tmp_path / "out", dry_run=True, **options).outputs[0].size
    monkeypatch.setattr(storage.DISK, "free_bytes", lambda folder: int(1.5 * needed))
    with pytest.raises(beam_pipeline.StorageError, match="the output of all splits needs about"):
        two_splits.build(tmp_path / "out", **options)


def test_a_dry_run_shows_every_split_and_writes_nothing(two_splits, tmp_path):
    outcome = two_splits.rebuild(tmp_path / "root", dry_run=True)
    assert [(split.status, split.count, len(split.samples)) for split in outcome.splits] == [("dry-run", 24, 5)] * 2
    assert (outcome.status, (tmp_path / "root").exists()) == ("dry-run", False)


def test_the_transform_takes_a_config(two_splits, tmp_path):
    with beam.Pipeline("FnApiRunner") as pipeline:
        outcomes = pipeline | beam_pipeline.BuildDataset(output=tmp_path / "out", config=two_splits.config, shards=2)
        assert_that(outcomes | beam.FlatMap(lambda outcome: [x.count for x in outcome.splits]), equal_to([24, 24]))


# One pointer


def test_one_pointer_names_a_folder_with_every_split_and_readers_follow_it(two_splits, tmp_path):
    root = tmp_path / "root"
    first = two_splits.rebuild(root, write="binary,tfrecord")
    held = readers.current_folder(root)
    second = two_splits.remove("validation", 0).rebuild(root, write="binary,tfrecord")
    assert (held, datasets.current(root), readers.current_folder(root)) == (first.folder, *[second.folder] * 2)
    assert [beam_pipeline.verify(root, split).folder for split in SPLITS] == [second.folder] * 2
    assert [len(readers.open_binary(folder, "validation").labels) for folder in (held, root)] == [24, 23]
    assert len(readers.ShardDataset(root, "train")) == 24


def test_the_pointer_moves_only_once_every_split_is_published(two_splits, tmp_path):
    first = two_splits.rebuild(tmp_path / "root")
    held = two_splits.edit("train", 0, label="dog").stepper(tmp_path / "root").through("Publish")
    assert datasets.current(tmp_path / "root") == first.folder
    assert held.finish().folder == datasets.current(tmp_path / "root") != first.folder


def test_rebuilding_one_split_takes_the_others_over_whatever_became_of_their_inputs(two_splits, tmp_path):
    first = two_splits.rebuild(tmp_path / "root", keep=1)
    train = {path: data for path, data in datasets.everything(first.folder).items() if "train" in path}
    two_splits.edit("validation", 0, label="dog")
    (tmp_path / "in/train.tar").unlink()
    second = two_splits.rebuild(tmp_path / "root", split="validation", keep=1)
    assert (second.count, second.changes.relabelled, second.pruned) == (48, 1, (first.fingerprint,))
    assert datasets.everything(second.folder).items() > train.items()
    assert two_splits.rebuild(tmp_path / "root", split="validation").status == "unchanged"


def test_a_damaged_split_is_not_taken_over(two_splits, tmp_path):
    first = two_splits.rebuild(tmp_path / "root")
    files.flip(f"{first.folder}/train-00000-of-00002", 50)
    with pytest.raises(DataError, match=r"train: It cannot be taken over\. .*train-00000.* Leave --split out"):
        two_splits.remove("validation", 0).rebuild(tmp_path / "root", split="validation")
    assert datasets.current(tmp_path / "root") == first.folder
    assert beam_pipeline.verify(two_splits.rebuild(tmp_path / "root").folder, "train").sound


def test_rebuilds_of_different_splits_do_not_undo_each_other(two_splits, tmp_path):
    root = tmp_path / "root"
    two_splits.rebuild(root)
    two_splits.remove("train", 0).remove("validation", 0)
    earlier, later = (two_splits.stepper(root, split=split).through("Publish") for split in SPLITS)
    earlier.finish()
    with pytest.raises(beam_pipeline.StorageError, match="took the other splits from before that"):
        later.finish()
    assert two_splits.rebuild(root, split="validation").count == 46


def test_the_two_kinds_of_root_do_not_mix(two_splits, tmp_path):
    alone = {"config": None, **two_splits.config["splits"]["validation"]}
    steps.build(output=tmp_path / "by-split", versioned=True, **alone)
    with pytest.raises(DataError, match=r"LATEST\.validation shows that each split has its own versions"):
        two_splits.rebuild(tmp_path / "by-split")
    two_splits.rebuild(tmp_path / "root")
    before = files.digests(tmp_path / "root")
    for options in ({"versioned": True, **alone}, alone, {"input": None, "config": two_splits.config}):
        with pytest.raises(DataError, match="LATEST shows that `rebuild` keeps versions of a whole dataset"):
            steps.build(output=tmp_path / "root", **options)
    assert files.digests(tmp_path / "root") == before


def test_a_users_own_file_named_latest_is_no_pointer(two_splits, tmp_path):
    two_splits.build(tmp_path / "out")
    (tmp_path / "out/LATEST").write_text("2024-05-01\n")
    assert beam_pipeline.verify(tmp_path / "out").sound and two_splits.build(tmp_path / "out").status == "unchanged"


@pytest.mark.slow
def test_the_commands_follow_the_pointer(two_splits, tmp_path):
    tables = "".join(f'[splits.{x}]\ninput = "{{input}}/{x}.tar"\nlabel_file = "{{input}}/{x}.txt"\n' for x in SPLITS)
    config, root = files.put(tmp_path / "dataset.toml", f'write = "tfrecord"\nshards = 2\n{tables}'), tmp_path / "root"
    rebuild = ("rebuild", "--config", config, "--input", two_splits.folder, "--output", root)
    assert "Built and checked train and validation: 48 images, 4 classes" in make.cli(*rebuild).stdout
    two_splits.edit("train", 0, label="dog")
    said = make.cli(*rebuild).stdout
    assert "1 image relabelled." in said and "Reused 3 of 4 files" in said
    folder = datasets.current(root)
    assert [make.cli(*command, root).returncode for command in (["report"], ["export", "tfds"])] == [0, 0]
    assert {"meta/report.html", "dataset_info.json"} < set(files.listing(folder))
    files.delete(f"{folder}/meta/train.manifest.json")
    verdicts = json.loads(make.cli("verify", root, "--json").stdout)["splits"]
    assert [(verdict["split"], bool(verdict["problems"])) for verdict in verdicts] == [
        ("train", True),
        ("validation", False),
    ]


def test_a_rebuild_of_one_split_does_not_silence_an_earlier_one_of_all(two_splits, tmp_path):
    root = tmp_path / "root"
    two_splits.rebuild(root)
    whole = two_splits.remove("train", 0).stepper(root).through("Publish")
    assert (two_splits.rebuild(root, split="validation").status, whole.finish().status) == ("unchanged", "built")
    whole = two_splits.remove("train", 1).stepper(root).through("Publish")
    two_splits.remove("validation", 0).rebuild(root, split="validation")
    with pytest.raises(beam_pipeline.StorageError, match="A rebuild of one split has moved the pointer"):
        whole.finish()
    assert two_splits.rebuild(root).count == 45


def test_first_rebuilds_of_single_splits_say_what_they_lack_and_drop_nothing(two_splits, tmp_path):
    earlier, later = (two_splits.stepper(tmp_path / "root", split=split).through("Publish") for split in SPLITS)
    assert earlier.finish().notes[-1].startswith("Warning: this version lacks validation")
    with pytest.raises(beam_pipeline.StorageError, match="Run the same command again"):
        later.finish()
    assert two_splits.rebuild(tmp_path / "root", split="validation").count == 48


def test_one_split_may_add_a_class_unless_readers_take_one_schema_for_all(two_splits, tmp_path):
    for write in ("tfrecord", "parquet"):
        two_splits.rebuild(tmp_path / write, write=write)
    two_splits.edit("train", 0, label="bee")
    with pytest.raises(DataError, match="The classes of train have changed, and all splits share them"):
        two_splits.rebuild(tmp_path / "parquet", split="train", write="parquet")
    changes = two_splits.rebuild(tmp_path / "tfrecord", split="train").changes
    assert (changes.classes_added, changes.classes_renumbered) == (1, 0)


def test_a_wrong_md5_in_the_last_split_publishes_none(two_splits, tmp_path):
    config = two_splits.config
    config["splits"]["validation"] |= {"write": "binary", "expect_md5": "0" * 32}
    with pytest.raises(DataError, match="--expect-md5"):
        two_splits.build(tmp_path / "out", config=config)
    assert files.published(tmp_path / "out") == {}


def test_the_manifest_lists_its_hashes_where_the_first_release_does_not_look(two_splits, tmp_path):
    manifest = files.manifest(two_splits.rebuild(tmp_path / "root").folder)
    assert [file["kind"] for file in manifest["files"]][-3:] == ["index", "side", "side"]
