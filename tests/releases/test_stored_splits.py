"""What a release built opens, verifies, and is left alone by the command that built it."""

import os
import shutil
from pathlib import Path

import pytest

import beam_pipeline
from tests.releases import inputs, splits, stored
from tests.support import files

STORED = stored.cases("splits")


def path_of(release, name):
    return stored.FOLDER / release / "splits" / name


def state(folder):
    """It differs once a file is added, removed or written, even with the same bytes."""
    paths = (Path(folder, path) for path in files.listing(folder))
    return {path: (path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@pytest.mark.parametrize(("release", "name"), STORED)
def test_it_verifies_and_the_readers_give_what_they_gave(release, name):
    recorded = stored.read(release, "splits")[name]
    verdict = beam_pipeline.verify(path_of(release, name), md5=True)
    assert (verdict.problems, verdict.count) == ((), len(recorded["binary"]["labels"]))
    assert splits.contents(path_of(release, name)) == recorded


@pytest.mark.parametrize(("release", "name"), STORED)
def test_the_same_command_leaves_it_unchanged(same_fingerprints, request, release, name):
    if name == "build-s3":
        request.getfixturevalue("s3_server")
        inputs.upload()
    before = state(shutil.copytree(path_of(release, name), name))
    assert splits.run(name).status == "unchanged"
    assert state(name) == before


@pytest.mark.parametrize("release", stored.RELEASES)
def test_a_newer_input_is_still_noticed(same_fingerprints, release):
    before = state(shutil.copytree(path_of(release, "build-tar"), "build-tar"))
    os.utime("in/images.tar", (inputs.MODIFIED + 1, inputs.MODIFIED + 1))
    with pytest.raises(beam_pipeline.DataError, match="--overwrite"):
        splits.run("build-tar")
    assert state("build-tar") == before


@pytest.mark.parametrize("release", stored.RELEASES)
def test_damage_is_found_and_repaired(same_fingerprints, release):
    shutil.copytree(path_of(release, "build-folder"), "build-folder")
    files.flip("build-folder/binary/validation.bin", 100)
    assert not beam_pipeline.verify("build-folder").sound
    assert splits.run("build-folder").status == "built"
    assert files.without_hashes("build-folder") == files.digests(path_of(release, "build-folder"))


@pytest.mark.slow
@pytest.mark.parametrize("release", stored.RELEASES)
def test_a_new_version_follows_the_stored_one_and_prunes_it_in_its_turn(same_fingerprints, release):
    name = "rebuild-folder"
    shutil.copytree(path_of(release, name), name)
    old = Path(beam_pipeline.verify(name).folder)
    assert splits.run(name, first=2).status == "built"
    assert beam_pipeline.verify(name).count == 2
    assert splits.contents(old) == stored.read(release, "splits")[name]
    assert splits.run(name, first=2, keep=1).pruned == (old.name,)
    assert files.listing(old) == []
