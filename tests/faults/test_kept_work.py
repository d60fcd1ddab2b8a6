"""Finished work outlasts a failure, and is only ever a cache."""

import gzip
import hashlib
import os
import shutil
import zipfile

import pytest

from beam_pipeline import DataError, StorageError, storage
from beam_pipeline.sources import lister
from tests.support import files, graph, make, steps

LAST = "c7/063.jpg"


@pytest.fixture
def in_order(monkeypatch):
    """One task at a time, so that all before the last have finished when that one fails."""
    monkeypatch.setattr("beam_pipeline.pipeline.transforms._JOBS_PER_CORE", 1)
    monkeypatch.setattr(graph, "THREADS", graph.ONE_WORKER)


def forbid_unpacking(monkeypatch):
    monkeypatch.delattr(lister.Lister, "_unpack")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["build", "rebuild"])
def test_the_advised_skip_reuses_all_but_the_bad_task(members, place, tmp_path, in_order, monkeypatch, command):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members | {LAST: b"broken"})))
    run, output = getattr(graph, command), f"{place}/out"
    graph.build(source, tmp_path / "clean", on_bad_image="skip")
    with pytest.raises(DataError, match="--on-bad-image skip"):
        run(source, output)
    forbid_unpacking(monkeypatch)
    outcome = run(source, output, on_bad_image="skip")
    assert (outcome.count, outcome.reused) == (63, 56)
    assert files.digests(outcome.folder) == files.digests(tmp_path / "clean")
    assert not any(path.startswith("_work") for path in files.listing(output))


def test_replacing_the_bad_file_reuses_the_other_shards(members, tmp_path, output, in_order):
    for name, data in (members | {LAST: b"broken"}).items():
        files.put(tmp_path / "in" / name, data)
    with pytest.raises(DataError, match=LAST):
        graph.build(tmp_path / "in", output, write="tfrecord")
    files.put(tmp_path / "in" / LAST, members[LAST])
    assert graph.build(tmp_path / "in", output, write="tfrecord").reused == 56
    graph.build(tmp_path / "in", tmp_path / "clean", write="tfrecord")
    assert files.digests(output) == files.digests(tmp_path / "clean")


@pytest.mark.slow
def test_a_skipped_image_is_not_inherited_by_a_build_that_must_fail(members, source, output):
    files.put(source, make.tar(members | {"c0/000.jpg": b"broken", LAST: b"broken"}))
    with pytest.raises(DataError, match="--max-bad-images"):
        graph.build(source, output, on_bad_image="skip", max_bad_images=1)
    with pytest.raises(DataError, match="it is not an image"):
        graph.build(source, output)


@pytest.mark.slow
@pytest.mark.parametrize("run", [graph.build, graph.rebuild])
def test_a_wrong_md5_keeps_the_work(members, clean, tmp_path, output, monkeypatch, run):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))
    with pytest.raises(DataError, match="--expect-md5 says") as caught:
        run(source, output, expect_md5="0" * 32)
    forbid_unpacking(monkeypatch)
    outcome = run(source, output, expect_md5=str(caught.value).split("has the MD5 ")[1][:32])
    assert (outcome.reused, files.digests(outcome.folder)) == (64, clean)
    assert outcome.binary_md5 == hashlib.md5(files.get(f"{outcome.folder}/binary/validation.bin")).hexdigest()


@pytest.mark.slow
@pytest.mark.parametrize(
    "wrong",
    [{"recipe": make.SMALL | {"values": "tf"}}, {"tfrecord_label_offset": 0}, {"order": "source"}, {"shards": 4}],
    ids=lambda options: next(iter(options)),
)
def test_other_options_reuse_the_unpacked_archive_alone(members, clean, tmp_path, output, monkeypatch, wrong):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))
    with pytest.raises(DataError, match="--expect-md5 says"):
        graph.build(source, output, expect_md5="0" * 32, **wrong)
    forbid_unpacking(monkeypatch)
    stale = {path for path in files.listing(output) if "/parts/" in path or "/staged/" in path}
    corrected = steps.Stepper(source, output, shards=8).through("JoinLabels")
    assert stale and not stale & set(files.listing(output))  # It would take the room that the new work needs.
    assert (corrected.finish().reused, files.digests(output)) == (0, clean)


@pytest.mark.slow
def test_corrected_labels_reuse_the_unpacked_archive(members, tmp_path, output, monkeypatch):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))
    pairs = make.labels_for(members)
    with pytest.raises(DataError, match=r"gone\.jpg"):
        graph.build(
            source, output, label_file=files.put(tmp_path / "l.txt", make.label_list([*pairs, ("gone.jpg", 0)]))
        )
    forbid_unpacking(monkeypatch)
    graph.build(source, output, label_file=files.put(tmp_path / "l.txt", make.label_list(pairs)))
    assert files.examples(output) == pairs


@pytest.fixture(scope="module")
def interrupted(members, tmp_path_factory):
    """A build of a zip in a gzip, whose entries' damage would pass for bad images; and a copy of what it left."""
    folder = tmp_path_factory.mktemp("interrupted")
    source = files.put(folder / "in.gz", gzip.compress(make.zip_of(members, zipfile.ZIP_STORED)))
    graph.interrupt("build", source, folder / "out", on_bad_image="skip")
    shutil.move(folder / "out", folder / "left")
    return source, folder / "left", folder / "out"


DAMAGE = {
    "deleted": os.remove,
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "flipped": lambda path: files.flip(path, path.stat().st_size * 3 // 4),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern", ["plan.arrows", "listings/*", "*.arrow", "unpacked/*", "parts/*", "state/*", "claim.json"]
)
def test_damaged_work_is_made_again(interrupted, clean, pattern, damage):
    source, left, output = interrupted
    shutil.rmtree(output, ignore_errors=True)
    shutil.copytree(left, output)
    paths = [path for path in output.rglob(pattern) if path.stat().st_size]
    assert paths
    for path in paths:
        DAMAGE[damage](path)
    graph.build(source, output, on_bad_image="skip")
    assert files.digests(output) == clean


@pytest.mark.slow
@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
@pytest.mark.parametrize(("pack", "reused"), [(bytes, 24), (gzip.compress, 0)])
def test_an_output_folder_that_was_moved_or_copied(members, clean, tmp_path, output, move, pack, reused):
    source = files.put(tmp_path / "in", pack(make.tar(members)))
    graph.interrupt("build", source, output)
    move(output, tmp_path / "moved")
    left = files.digests(output)
    assert graph.build(source, tmp_path / "moved").reused == reused
    assert (files.digests(tmp_path / "moved"), files.digests(output)) == (clean, left)


def test_work_that_vanishes_during_the_run_is_made_by_the_next(members, clean, tmp_path, output):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))
    stepper = steps.Stepper(source, output, shards=8).through("JoinLabels")
    files.flip(next(output.rglob("unpacked/*")), 2000)
    with pytest.raises(StorageError, match="Run the same command again"):
        stepper.finish()
    graph.build(source, output)
    assert files.digests(output) == clean


def test_stale_work_makes_way_on_a_full_disk(members, tmp_path, output, monkeypatch):
    source = files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))
    steps.Stepper(source, output).through("ConvertImages")
    os.chmod(source, 0o600)  # Its change time moves, and its fingerprint stays.
    monkeypatch.setattr(storage.DISK, "free_bytes", lambda folder: 0 if any(output.rglob("unpacked/*")) else 10**9)
    steps.Stepper(source, output).through("ListMembers")
    assert len(list(output.rglob("unpacked/*"))) == 1
