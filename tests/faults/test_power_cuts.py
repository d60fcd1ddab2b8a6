"""Work is written without a sync, so a power cut may lose any of it. What is published must have been synced."""

import os
from pathlib import Path

import pytest

from tests.support import files, steps


def identity(stat):
    """Tells one file from another, and from itself after a write."""
    return stat.st_ino, stat.st_size, stat.st_mtime_ns


@pytest.mark.parametrize("options", [{"shards": 8}, {"shards": 1, "write": ["tfrecord", "webdataset", "parquet"]}])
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


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("loss", [zero, Path.unlink, lambda path: os.truncate(path, 0)], ids=["zeros", "gone", "empty"])
@pytest.mark.parametrize("pattern", ["parts/*", "receipts/*"])
def test_work_that_never_reached_the_disk_is_made_again(source, output, tmp_path, pattern, loss):
    steps.build(source, tmp_path / "clean", shards=8)
    steps.Stepper(source, output, shards=8).through("VerifyOutputs")
    lost = list(output.rglob(pattern))
    for path in lost:
        loss(path)
    steps.build(source, output, shards=8)
    assert lost and files.digests(output) == files.digests(tmp_path / "clean")
