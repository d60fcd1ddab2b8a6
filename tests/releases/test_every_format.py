"""What commit a1b2a77 stored in every format opens and is left alone, and ImageNet's files still give those bytes."""

import os
import shutil
import tarfile

import pytest

import beam_pipeline
from beam_pipeline import readers
from beam_pipeline.base import serial
from tests.releases import every_format, inputs
from tests.releases.test_stored_splits import state
from tests.support import files, make, outputs, photos

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason=f"needs Linux's {inputs.FIXED}")


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(every_format.ARCHIVE) as archive:
        archive.extractall(filter="data")


@pytest.mark.parametrize("name", every_format.CASES)
def test_it_verifies_and_the_same_command_leaves_it_unchanged(name):
    before = state(name)
    outcome = every_format.run(name)
    assert outcome.status == "unchanged" and state(name) == before
    for split in outcome.splits or (outcome,):
        assert beam_pipeline.verify(name, split.split).problems == ()
        assert len(list(readers.ShardDataset(name, split.split))) == len(readers.open_binary(name, split.split))
        # Only the config asks for all that the release did.
        assert any("--force builds it" in note for note in split.notes) == (name != "imagenet-config")


@pytest.mark.parametrize("format", ["tfrecord", "webdataset", "parquet", "tfds", "array-record"])
def test_every_format_of_a_version_opens(format):
    folder = readers.current_folder("photos")
    found = [example for split in ("train", "validation") for example in outputs.read(folder, format, split)]
    assert sorted((x.name, x.label) for x in found) == sorted(
        (name, int(name.startswith("bee"))) for name in files.listing("in/photos")
    )


@pytest.mark.parametrize("name", ["imagenet", "imagenet-mlperf", "imagenet-config"])
def test_imagenets_files_give_the_same_bytes(name):
    every_format.run(name, output="today")
    assert files.without_hashes("today") == files.without_hashes(name)


def test_two_options_give_other_pictures_the_same_bytes(monkeypatch):
    """Version 0.1 left a class out of a split where the seed said so. The bytes are compared for that same deal."""
    monkeypatch.setattr("beam_pipeline.selection.holdout._give_each_split_each_class", lambda *_: None)
    every_format.run("photos", output="today", **make.AS_REFERENCES)
    today, stored = (files.without_hashes(readers.current_folder(root)) for root in ("today", "photos"))
    assert today == stored


def test_force_gives_a_stored_split_todays_pictures():
    before = readers.ShardDataset("photos", "train"), readers.ShardDataset("photos", "validation")
    outcome = every_format.run("photos", force=True)
    assert not any("--force" in note for split in outcome.splits for note in split.notes)
    after = readers.ShardDataset("photos", "train"), readers.ShardDataset("photos", "validation")
    sizes = [{x.name(at): x[at][0].size for x in version for at in range(len(x))} for version in (before, after)]
    assert [version["ant/0.jpg"] for version in sizes] == [(24, 16), (16, 24)]


def test_a_repaired_split_is_up_to_date_for_the_config_that_built_it():
    shutil.copytree("imagenet-config", "stored")
    files.flip("imagenet-config/binary/train.bin", 100)
    assert [every_format.run("imagenet-config").status for _ in range(2)] == ["built", "unchanged"]
    assert files.without_hashes("imagenet-config") == files.without_hashes("stored")


def test_one_side_of_an_old_holdout_is_not_dealt_by_todays_rules():
    with pytest.raises(beam_pipeline.DataError, match="An earlier version has dealt train by other rules"):
        every_format.run("photos", split="validation", force=True)


def test_a_split_that_mixes_split_folders_stays_until_it_is_forced(tmp_path):
    source = photos.put(tmp_path / "data", photos.of_classes("train/", a=2, b=2) | photos.of_classes("val/", a=1, b=1))
    photos.build(source, output := tmp_path / "out", split_column="none", shards=128)
    plain = files.manifest(output) | {"output_revision": 3}  # As version 0.1 wrote it without those two options.
    del plain["identity"]["options"]["split_column"]
    del plain["checksum"]
    files.put(
        output / "meta/validation.manifest.json", serial.seal(plain | {"fingerprint": serial.digest(plain["identity"])})
    )
    outcome = photos.build(source, output)
    assert (outcome.status, outcome.count) == ("unchanged", 6) and "Build them apart, with --force" in outcome.notes[-1]
    assert [split.count for split in photos.build(source, output, force=True).splits] == [4, 2]
