"""Work is written without a sync, so a power cut may lose any of it. What is published must have been synced."""

import gzip
import os
from pathlib import Path

import pytest

from tests.support import files, make, steps


def identity(stat):
    """Tells one file from another, and from itself after a write."""
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


@pytest.mark.parametrize(
    "options", [{"shards": 8}, {"shards": 1, "write": ["tfrecord", "webdataset", "parquet", "tfds"]}]
)
def test_every_file_is_synced_before_the_manifest_is(source, output, monkeypatch, options):
    synced, real = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (real(descriptor), synced.append(identity(os.fstat(descriptor))))
    )
    steps.build(source, output, **options)
    manifest_at = synced.index(identity((output / "meta/validation.manifest.json").stat()))
    paths = [file["path"] for file in files.manifest(output)["files"]]
    assert [path for path in paths if identity((output / path).stat()) not in synced[:manifest_at]] == []
    assert len(paths) > 3


def test_files_are_synced_during_the_check_and_not_before(source, output, monkeypatch):
    """A sync before or after it would keep both cores idle until the disk has flushed all that the tasks wrote."""
    stepper, synced = steps.Stepper(source, output, shards=8), []
    stepper.through("ConvertImages")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    stepper.through("AssembleFiles")
    assert synced == []
    staged = stepper.through("VerifyOutputs").load("split").locations.values()
    assert sorted(synced) == sorted(os.stat(path).st_ino for path in staged)


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("loss", [zero, Path.unlink, lambda path: os.truncate(path, 0)], ids=["zeros", "gone", "empty"])
@pytest.mark.parametrize("pattern", ["parts/*", "receipts/*", "unpacked/*", "state/*", "staged/**/*.*"])
def test_work_that_never_reached_the_disk_is_made_again(members, output, tmp_path, pattern, loss):
    """A zip in a gzip leaves both kinds of unpacked file, and a whole dataset leaves hashes among its parts."""
    source = files.put(tmp_path / "in.gz", gzip.compress(make.zip_of(members)))
    options = {"shards": 2, "holdout": "validation=0.25"}
    steps.build(source, tmp_path / "clean", **options)
    steps.Stepper(source, output, **options).through("VerifyOutputs")
    lost = [path for path in output.rglob(pattern) if path.is_file()]
    for path in lost:
        loss(path)
    steps.build(source, output, **options)
    assert lost and files.digests(output) == files.digests(tmp_path / "clean")


class PowerCut(BaseException):
    pass


def test_a_file_that_had_its_name_but_was_not_yet_synced_is_made_again(source, output, tmp_path, monkeypatch):
    def link_and_lose(old, new, link=os.link):
        link(old, new)
        if new.endswith("validation-00003-of-00008"):
            zero(Path(new))
            raise PowerCut

    steps.build(source, tmp_path / "clean", shards=8)
    with monkeypatch.context() as patch, pytest.raises(PowerCut):
        patch.setattr(os, "link", link_and_lose)
        steps.build(source, output, shards=8)
    assert steps.build(source, output, shards=8).reused == 56
    assert files.digests(output) == files.digests(tmp_path / "clean")
