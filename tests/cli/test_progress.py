"""Progress moves while tasks are under way, and a log shows it."""

import os
from types import SimpleNamespace

from beam_pipeline import channel
from beam_pipeline.base.progress import Progress
from beam_pipeline.cli import display
from tests.support import files, make, steps


def test_a_task_says_how_far_it_has_come_before_it_ends(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(channel, "_LOCAL_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(channel, "_CLUSTER_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(channel.Channel, "advance", lambda _, stage, key, done: said.append((stage, done)))
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(40, 2, size=(8, 8))))
    steps.build(source, tmp_path / "out", write="parquet", shards=1)  # A Parquet shard is one task.
    assert sorted({done for stage, done in said if stage == "converting"}) == [16, 32, 40]


def test_a_job_keeps_one_mark_and_renews_it_when_due():
    clock = SimpleNamespace(now=0)
    with channel.local_channel() as local:
        local.begin("converting", 100)
        advance, shown = local.advancing("converting", "0", lambda: clock.now), []
        for clock.now, done in ((0.5, 10), (1, 20), (1.5, 30), (2, 40), (3, 40)):
            advance(done)
            shown.append(local.progress().done)
        assert shown == [0, 20, 20, 40, 40]
        assert len(os.listdir(f"{local.folder}/progress")) == 2  # The total, and the job's.


def test_a_log_gets_a_line_every_three_seconds(monkeypatch, capsys):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(display, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with display.showing_progress() as show:
        for clock.now in range(8):
            show(Progress("converting", 10 * clock.now, 100))
    lines = [line.partition(",")[0] for line in capsys.readouterr().err.splitlines()]
    assert lines == [f"Converting: {done} of 100 images" for done in (0, 30, 60)]
