"""Tasks read their tensors back. The check of the split skips those only if all have passed, in that very file."""

import os
from collections import Counter
from contextlib import contextmanager
from itertools import count

import pytest

import beam_pipeline
from beam_pipeline import StorageError, storage
from beam_pipeline.conversion import early_check
from beam_pipeline.outputs import tensors
from beam_pipeline.pipeline import execution
from beam_pipeline.pipeline.graph import GRAPH
from beam_pipeline.stages.convert_images import CONVERT_IMAGES
from beam_pipeline.storage import local
from tests.support import files, make, steps
from tests.support.intercept import intercept
from tests.support.steps import Stepper

COUNT = 40
# In the first image, behind any header.
PIXEL = 400


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.labelled_tar(COUNT, (16, 16)))


@pytest.fixture
def clean(source, tmp_path):
    steps.build(source, tmp_path / "clean")
    return files.digests(tmp_path / "clean")


@pytest.fixture
def images_read(monkeypatch):
    """How many tensors have been read back, by the ending of the format's file."""
    counts, real = Counter(), tensors.faults_in

    def counted(recipe, url, blocks):
        counts[url.rpartition("/")[2].split(".")[1]] += sum(block.count for block in blocks)
        return real(recipe, url, blocks)

    monkeypatch.setattr(tensors, "faults_in", counted)
    return counts


def binary_in(output):
    (path,) = output.glob("_work/**/whole-*.binary")
    return path


def after_the_first_write(monkeypatch, action):
    """Calls `action` once the first task has written its part of the binary."""
    pending = [action]

    @contextmanager
    def around(method, url):
        yield
        if method == "fill" and pending:
            pending.pop()()

    intercept(monkeypatch, storage.DISK, around)


@pytest.mark.parametrize("format", ["binary", "npy", "npz"])
def test_each_tensor_is_read_back_once_by_its_task(source, tmp_path, images_read, format):
    stepper = Stepper(source, tmp_path / "out", write=format).through("ConvertImages")
    assert images_read == {format: COUNT}
    stepper.finish()
    assert images_read == {format: COUNT}
    assert beam_pipeline.verify(tmp_path / "out").sound
    assert images_read.total() == 2 * COUNT
    assert {path.stat().st_nlink for path in (tmp_path / "out").rglob("*") if path.is_file()} == {1}


def test_without_hard_links_the_check_of_the_split_reads_them(source, tmp_path, images_read, monkeypatch):
    monkeypatch.setattr(local, "_link", lambda source, target: False)
    stepper = Stepper(source, tmp_path / "out").through("ConvertImages")
    images_read.clear()  # The tasks have tried, and found no link.
    stepper.finish()
    assert images_read == {"binary": COUNT}


def test_a_faulty_write_is_repaired(source, clean, tmp_path, monkeypatch):
    after_the_first_write(monkeypatch, lambda: files.flip(binary_in(output), PIXEL))
    steps.build(source, output := tmp_path / "out")
    assert files.digests(output) == clean


def test_damage_to_the_work_of_an_interrupted_run_is_repaired(source, clean, tmp_path):
    Stepper(source, output := tmp_path / "out").through("AssembleFiles").end()
    files.flip(binary_in(output), PIXEL)
    steps.build(source, output)
    assert files.digests(output) == clean


def test_the_link_of_an_interrupted_run_does_not_keep_a_replaced_file(source, tmp_path):
    Stepper(source, output := tmp_path / "out").through("ConvertImages").end()
    os.truncate(binary_in(output), PIXEL)
    Stepper(source, output).through("ConvertImages")
    assert len({path.stat().st_ino for path in output.glob("_work/**/whole-*")}) == 1


def test_the_receipt_of_another_task_is_not_used(source, clean, tmp_path):
    Stepper(source, output := tmp_path / "out").through("ConvertImages").end()
    for pattern in ("receipts/*.json", "parts/*.sha256", "parts/*.tfrecord"):
        first, second, *_ = sorted(output.glob(f"_work/**/{pattern}"))
        second.write_bytes(first.read_bytes())
    steps.build(source, output)
    assert files.digests(output) == clean


@pytest.mark.parametrize("stage", ["ConvertImages", "AssembleFiles"])
def test_a_file_that_was_replaced_is_read_again(source, clean, tmp_path, stage):
    stepper = Stepper(source, output := tmp_path / "out").through(stage)
    content = (path := binary_in(output)).read_bytes()
    path.unlink()
    path.write_bytes(content)
    files.flip(path, PIXEL)
    stepper.finish()
    assert files.digests(output) == clean


def test_a_file_that_was_cut_is_made_again(source, clean, tmp_path):
    stepper = Stepper(source, output := tmp_path / "out").through("AssembleFiles")
    os.truncate(binary_in(output), PIXEL)
    stepper.finish()
    assert files.digests(output) == clean


@pytest.mark.parametrize("tasks_done", [1, 2])
def test_a_later_write_does_not_hide_that_the_file_was_cut(source, clean, tmp_path, monkeypatch, tasks_done):
    real, checks = early_check.check, count(1)

    def check_and_cut(*arguments):
        real(*arguments)
        if next(checks) == tasks_done:
            os.truncate(binary_in(output), PIXEL)

    monkeypatch.setattr(early_check, "check", check_and_cut)
    with pytest.raises(StorageError, match="Run the same command again"):
        steps.build(source, output := tmp_path / "out")
    steps.build(source, output)
    assert files.digests(output) == clean


@pytest.mark.parametrize("writer", ["a job that runs again", "the step that gathers the receipts"])
def test_a_faulty_second_write_is_repaired(source, clean, tmp_path, monkeypatch, writer):
    stepper = Stepper(source, output := tmp_path / "out").through("JoinLabels")
    header, jobs = execution.make_jobs(CONVERT_IMAGES, stepper.edge)
    results = [execution.work(CONVERT_IMAGES, job)[0] for job in jobs]
    min(output.glob("_work/**/receipts/*.json")).unlink()
    after_the_first_write(monkeypatch, lambda: files.flip(binary_in(output), PIXEL))
    if writer == "a job that runs again":  # Its result is dropped.
        execution.work(CONVERT_IMAGES, jobs[0])
    edge = execution.gather(CONVERT_IMAGES, [header, *results])
    for stage in GRAPH.stages[GRAPH.stages.index(CONVERT_IMAGES) + 1 :]:
        edge = execution.run_stage(stage, edge)
    execution.finish(GRAPH.last, edge)
    assert files.digests(output) == clean
