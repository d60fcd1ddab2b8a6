"""Reruns, overwriting, resuming, and builds that overlap. Steps are interleaved by hand, so nothing hangs on timing."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import beam_pipeline
from beam_pipeline import DataError, RunnerError, StorageError, storage
from beam_pipeline.conversion import parts, tasks, work_files
from beam_pipeline.outputs.tfrecord.output import TFRECORD
from beam_pipeline.sources import lister
from tests.support import files, make, steps
from tests.support.steps import STAGES, Stepper

SHARD, BINARY, MANIFEST = "validation-00001-of-00002", "binary/validation.bin", "meta/validation.manifest.json"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return files.put(tmp_path_factory.mktemp("source") / "in.tar", make.labelled_tar(40, (16, 16)))


@pytest.fixture(scope="module")
def clean(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    steps.build(source, folder)
    return files.digests(folder)


def test_a_sound_split_is_left_alone(source, tmp_path):
    steps.build(source, tmp_path)
    before = {path: os.stat(tmp_path / path).st_mtime_ns for path in files.listing(tmp_path)}
    assert steps.build(source, tmp_path, overwrite=True).status == "unchanged"
    assert {path: os.stat(tmp_path / path).st_mtime_ns for path in files.listing(tmp_path)} == before
    assert not (tmp_path / "_work").exists()


@pytest.mark.parametrize("path", [SHARD, BINARY, MANIFEST])
@pytest.mark.parametrize("damage", [files.delete, lambda url: files.flip(url, -30)], ids=["missing", "flipped"])
def test_a_damaged_split_is_built_again(source, clean, place, path, damage):
    steps.build(source, place)
    damage(f"{place}/{path}")
    assert steps.build(source, place).status == "built"
    assert files.digests(place) == clean
    assert beam_pipeline.verify(place).sound


def test_another_split_is_refused_with_the_difference(source, clean, place, tmp_path_factory):
    steps.build(source, place)
    with pytest.raises(DataError, match=r"--shards was 2, and is now 3\. Pass --overwrite"):
        steps.build(source, place, shards=3)
    with pytest.raises(DataError, match="--recipe size was 8, and is now 9"):
        steps.build(source, place, recipe={"size": 9, "resize": 9})
    with pytest.raises(DataError, match=r"input 1 was .*in\.tar .* and is now .*other\.tar"):
        steps.build(files.put(tmp_path_factory.mktemp("other") / "other.tar", make.labelled_tar(3)), place)
    assert files.digests(place) == clean


def test_overwrite_removes_only_what_the_manifest_lists(source, place):
    steps.build(source, place, shards=3)
    steps.build(files.copy_for("train", source), place, split="train")
    ours = {"notes.txt", "validation-notes", "binary/mine.bin"}
    for path in ours:
        files.put(f"{place}/{path}", "mine")
    steps.build(source, place, shards=1, write="tfrecord", overwrite=True)
    kept = {f"meta/{split}.{kind}" for split in ("train", "validation") for kind in ("index.tsv", "manifest.json")}
    kept |= {f"hashes/{split}.{kind}" for split in ("train", "validation") for kind in ("sha256.txt", "tasks.jsonl")}
    assert set(files.listing(place)) == ours | kept | {
        "validation-00000-of-00001",
        "train-00000-of-00002",
        "train-00001-of-00002",
    }


def test_an_overwrite_that_fails_leaves_the_old_split(source, clean, place):
    steps.build(source, place)
    with pytest.raises(DataError, match="--expect-md5 says"):
        steps.build(source, place, first=3, overwrite=True, expect_md5="0" * 32)
    assert files.published(place) == clean
    md5 = hashlib.md5(files.get(f"{place}/{BINARY}")).hexdigest()
    assert steps.build(source, place, expect_md5=md5).binary_md5 == md5
    assert files.digests(place) == clean
    with pytest.raises(DataError, match=f"has the MD5 {md5}"):
        steps.build(source, place, expect_md5="0" * 32)


def test_a_file_that_no_manifest_lists_is_not_replaced(source, clean, place):
    files.put(f"{place}/{SHARD}", "from another tool")
    with pytest.raises(StorageError, match=f"{SHARD} exists, and no manifest lists it"):
        steps.build(source, place)
    assert files.get(f"{place}/{SHARD}") == b"from another tool"
    assert steps.build(source, place, overwrite=True).reused == 40
    assert files.digests(place) == clean


def test_a_shard_of_another_split_is_not_replaced(source, tmp_path):
    steps.build(files.copy_for("train", source), tmp_path, split="train", shards=1, shard_name="all.record")
    with pytest.raises(DataError, match="belongs to the split train"):
        steps.build(source, tmp_path, shards=1, shard_name="all.record", overwrite=True)
    assert beam_pipeline.verify(tmp_path, "train").sound


@pytest.mark.parametrize("step", STAGES)
def test_a_run_that_stopped_after_any_step_is_carried_on(source, clean, place, step, monkeypatch):
    Stepper(source, place).through(step)
    done = STAGES[: STAGES.index(step) + 1]
    assert (MANIFEST in files.listing(place)) == (step == "Publish")
    if "ListMembers" in done:
        monkeypatch.delattr(lister.Lister, "add_archive")
    assert steps.build(source, place).reused == (40 if "ConvertImages" in done and step != "Publish" else 0)
    assert files.digests(place) == clean


@pytest.mark.parametrize("step", STAGES)
def test_a_twin_that_is_overtaken_after_any_step_succeeds(source, clean, place, step):
    slow = Stepper(source, place).through(step)
    assert steps.build(source, place).count == 40
    assert slow.finish().count == 40
    assert files.digests(place) == clean


@pytest.mark.parametrize("step", STAGES)
def test_of_two_different_builds_one_is_refused(source, place, step):
    first, winners = Stepper(source, place).through(step), []
    for count, finish in ((7, lambda: steps.build(source, place, first=7)), (40, first.finish)):
        try:
            winners.append(finish().count)
        except DataError as refusal:
            assert "--first was" in str(refusal), count
    assert winners == [7 if step == "ResolveInputs" else 40]
    verdict = beam_pipeline.verify(place)
    assert (verdict.sound, verdict.count) == (True, winners[0])
    assert not any(path.startswith("_work") for path in files.listing(place))


def test_a_twin_that_publishes_in_the_midst_of_publishing_is_not_withdrawn(source, clean, place, monkeypatch):
    slow, quick = (Stepper(source, place).through("VerifyOutputs") for _ in range(2))

    def overtake(*_):
        monkeypatch.undo()
        quick.finish()

    monkeypatch.setattr("beam_pipeline.dataset.commit._refuse_unlisted_files", overtake)
    assert slow.finish().count == 40
    assert files.digests(place) == clean and MANIFEST in files.listing(place)


def test_overwrite_takes_over_from_an_unfinished_build(source, place):
    first = Stepper(source, place).through("ConvertImages")
    second = Stepper(source, place, first=7, overwrite=True).through("JoinLabels")
    with pytest.raises(DataError, match="Another build of validation"):
        first.finish()
    assert second.finish().count == 7
    assert beam_pipeline.verify(place).sound
    assert not any(path.startswith("_work") for path in files.listing(place))


def test_files_of_a_build_that_died_while_publishing_are_cleared(source, clean, place, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("beam_pipeline.dataset.manifest.serialise", lambda manifest: 1 / 0)
        with pytest.raises(RunnerError, match="ZeroDivisionError"):
            steps.build(source, place, shards=5)
    assert "validation-00004-of-00005" in files.listing(place)
    steps.build(source, place, overwrite=True)
    assert files.digests(place) == clean


def test_what_a_killed_driver_left_is_swept_once_it_is_old(source, place):
    old, recent = (f"_work/validation/run-{started}-{'0' * 32}/outcome.json" for started in (1, int(time.time())))
    for path in (old, recent):
        files.put(f"{place}/{path}", "{}")
    steps.build(source, place)
    assert [path for path in files.listing(place) if path.startswith("_work")] == [recent]


def test_the_same_task_may_run_twice_at_once(source, clean, place):
    stepper = Stepper(source, place).through("JoinLabels")
    conversion = stepper.load("conversion")
    parts.allocate_shared_files(conversion)
    with ThreadPoolExecutor(4) as pool:
        receipts = list(
            pool.map(lambda task: tasks.convert(conversion, task), [x for x in conversion.plan.tasks for _ in range(2)])
        )
    assert receipts[::2] == receipts[1::2]
    stepper.finish()
    assert files.digests(place) == clean


@pytest.mark.parametrize("shards", [2, 4])  # Made of slices, and not.
def test_damaged_work_is_done_again(source, place, tmp_path_factory, shards):
    steps.build(source, clean := tmp_path_factory.mktemp("clean"), shards=shards)
    Stepper(source, place, shards=shards).through("ConvertImages")
    work = [f"{place}/{path}" for path in files.listing(place)]
    records = [url for url in work if url.endswith(".tfrecord")]
    files.flip(records[0], 100)
    files.put(records[1], files.get(records[1]) + b"more")
    files.delete(records[2])
    files.flip(next(url for url in work if url.endswith(".binary")), 100)
    files.flip(next(url for url in reversed(work) if "/receipts/" in url), 20)
    steps.build(source, place, shards=shards)
    assert files.digests(place) == files.digests(clean)


def test_work_that_keeps_failing_its_check_is_an_error(source, tmp_path, monkeypatch):
    tries, sound = [], tasks.convert

    def faulty(conversion, task, *rest, **named):
        receipt = sound(conversion, task, *rest, **named)
        if task.number == 1:
            tries.append(task)
            files.flip(work_files.part_url(conversion, task, TFRECORD), 100)
        return receipt

    monkeypatch.setattr(tasks, "convert", faulty)
    with pytest.raises(StorageError, match=r"still fails its check after it was written 4 times.*img_0010\.JPEG"):
        steps.build(source, tmp_path)
    assert len(tries) == 4
    assert MANIFEST not in files.listing(tmp_path)


def test_receipts_of_other_decoders_are_not_reused(source, clean, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("simplejpeg.__version__", "0.1")
        Stepper(source, tmp_path).through("ConvertImages")
    assert steps.build(source, tmp_path).reused == 0
    assert files.digests(tmp_path) == clean


def test_a_rerun_with_too_little_disk_keeps_its_work(source, tmp_path, monkeypatch):
    Stepper(source, tmp_path).through("ConvertImages")
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="Free some space"):
        patch.setattr(storage.DISK, "free_bytes", lambda folder: 0)
        steps.build(source, tmp_path)
    assert steps.build(source, tmp_path).reused == 40


def test_too_little_disk_is_reported_before_the_work(source, tmp_path, monkeypatch):
    monkeypatch.setattr(storage.DISK, "free_bytes", lambda folder: 1_000_000)
    with pytest.raises(StorageError, match=r"has 1\.0 MB free, and the output needs about 24\.2 MB"):
        steps.build(source, tmp_path, recipe="paddle")
    assert files.listing(tmp_path) == []
    assert steps.build(source, tmp_path, write="tfrecord").count == 40
