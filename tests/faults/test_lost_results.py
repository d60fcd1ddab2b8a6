"""What goes missing between the stages is an error, and the progress folder decides nothing."""

import errno
import logging
import os
import shutil
import tempfile
from dataclasses import replace

import pytest

import beam_pipeline
from beam_pipeline import DataError, RunnerError, StorageError
from beam_pipeline.conversion import parts, placement
from beam_pipeline.pipeline import transforms
from tests.support import files, graph, make


def deliver(monkeypatch, stage, number, times):
    """Makes the runner deliver one job's result so many times."""
    results = transforms._Work._results

    def tampered(self, ended):
        for item in results(self, ended):
            yield from [item] * (times if (self._stage.name, item.number) == (stage, number) else 1)

    monkeypatch.setattr(transforms._Work, "_results", tampered)


@pytest.mark.slow
@pytest.mark.parametrize(("times", "words"), [(0, "no result"), (2, "a result too many")])
@pytest.mark.parametrize("stage", ["ListInnerArchives", "ConvertImages", "AssembleFiles", "VerifyOutputs"])
def test_a_lost_or_doubled_result_is_an_error(members, clean, tmp_path, output, monkeypatch, stage, times, words):
    classes = {f"c{n}.tar": make.tar({k: v for k, v in members.items() if k.startswith(f"c{n}/")}) for n in range(8)}
    source = files.put(tmp_path / "in.tar", make.tar(classes))
    with monkeypatch.context() as patch, pytest.raises(RunnerError, match=f"{words} for job 2 of the .* in {stage}"):
        deliver(patch, stage, 2, times)
        graph.build(source, output, labels_from="folders")
    assert files.published(output) == {}
    graph.build(source, output, labels_from="folders")
    assert files.digests(output) == clean


@pytest.mark.slow
def test_a_lost_check_does_not_pass_a_damaged_split(source, output, monkeypatch):
    graph.build(source, output)
    files.flip(output / "validation-00001-of-00008", 100)
    deliver(monkeypatch, "CheckPublished", 2, 0)
    with pytest.raises(RunnerError, match="no result for job 2"):
        graph.build(source, output)


def without_a_task(placed):
    kept = [item for item in placed if item.task.number != 2]
    return tuple(replace(item, first=8 * at) for at, item in enumerate(kept))


def with_two_tasks_swapped(placed):
    def with_rows_of(item, other):
        return replace(item, task=replace(item.task, rows=other.task.rows, crc32c=other.task.crc32c))

    return (with_rows_of(placed[0], placed[1]), with_rows_of(placed[1], placed[0]), *placed[2:])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (without_a_task, "64 images were planned, but 56 written and 0 skipped"),
        (with_two_tasks_swapped, "example 0 is c1/001.jpg with the label 1, and the plan has c0/000.jpg with"),
    ],
)
def test_files_that_agree_with_each_other_but_not_with_the_plan(source, output, monkeypatch, tamper, words):
    """The binary holds no names, so the read-back alone finds nothing wrong with these."""
    place = placement.place
    monkeypatch.setattr(placement, "place", lambda *arguments: tamper(place(*arguments)))
    monkeypatch.setattr("beam_pipeline.conversion.plan._MIN_TASK_IMAGES", 8)
    monkeypatch.setattr("beam_pipeline.conversion.work_files.Conversion.is_in_place", lambda *_: False)
    with pytest.raises(RunnerError, match=words):
        graph.build(source, output, write="binary")
    assert files.published(output) == {}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The folder that holds the progress folder."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@pytest.fixture(params=["fills up", "is emptied"])
def failing_temporary(request, temporary, monkeypatch):
    """It fails once converting has begun."""
    allocate, real_open, has_begun = parts.allocate_shared_files, os.open, []

    def fail_from_here(conversion):
        allocate(conversion)
        has_begun.append(True)
        for folder in temporary.iterdir() if request.param == "is emptied" else ():
            shutil.rmtree(folder)

    def refuse(path, flags, *rest, **named):
        is_progress = str(path).startswith(str(temporary)) and not str(path).endswith("/driver")
        if has_begun and is_progress and flags & os.O_CREAT:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        return real_open(path, flags, *rest, **named)

    monkeypatch.setattr(parts, "allocate_shared_files", fail_from_here)
    monkeypatch.setattr(os, "open", refuse)


def test_a_build_needs_no_progress_folder(source, output, clean, failing_temporary):
    outcome = graph.build(source, output)
    assert (outcome.status, outcome.count, files.digests(output)) == ("built", 64, clean)


@pytest.mark.slow
def test_a_failure_needs_no_progress_folder(source, members, output, failing_temporary):
    good = graph.rebuild(source, output, keep=1)
    files.put(source, make.tar(members | {"c3/011.jpg": b"broken"}))
    with pytest.raises(DataError, match=r"c3/011\.jpg: it is not an image"):
        graph.rebuild(source, output, keep=1, write="binary")
    verdict = beam_pipeline.verify(output)
    assert (verdict.folder, verdict.sound, verdict.count) == (good.folder, True, 64)


def test_a_failure_reaches_the_driver_as_an_exception_alone(source, members, output, monkeypatch):
    files.put(source, make.tar(members | {"c3/011.jpg": b"broken"}))
    monkeypatch.setattr("beam_pipeline.channel.Channel.fail", lambda *_, **__: None)
    with pytest.raises(DataError, match=r"c3/011\.jpg: it is not an image"):
        graph.build(source, output)
    assert files.published(output) == {}


def test_a_temporary_folder_that_cannot_be_made(source, output, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(source))
    with pytest.raises(StorageError, match="set TMPDIR"):
        graph.build(source, output)


@pytest.mark.slow
@pytest.mark.parametrize("beam_args", [graph.ONE_WORKER, graph.PROCESSES], ids=["in memory", "processes"])
def test_a_failure_is_not_also_logged_with_a_traceback(source, members, output, caplog, capfd, beam_args):
    files.put(source, make.tar(members | {"c3/011.jpg": b"broken"}))
    with pytest.raises(DataError):
        graph.build(source, output, beam_args)
    assert [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR] == []
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.slow
def test_the_command_shows_no_traceback_of_beams_own_threads(source, members, output):
    files.put(source, make.tar(members | {"c3/011.jpg": b"broken"}))
    done = make.cli("build", "--input", source, "--output", output, *graph.THREADS)
    assert done.returncode == 1 and "Traceback" not in done.stderr
