"""A stop mark that comes at the last moment, or that cannot be looked for."""

import os
from contextlib import contextmanager
from dataclasses import replace

import pytest

from beam_pipeline import RunnerError, StorageError, storage
from beam_pipeline.channel import Channel
from beam_pipeline.pipeline import execution
from beam_pipeline.stages import clean_up, publish
from tests.support import files, make, steps
from tests.support.intercept import intercept


def ready_to_publish(disk):
    archive = files.put(f"{disk}/in.tar", make.labelled_tar(4))
    return steps.Stepper(archive, f"{disk}/out", versioned=True).through(steps.STAGES[-2])


@pytest.mark.parametrize(("stage", "has_manifest"), [(publish, False), (clean_up, True)], ids=["manifest", "pointer"])
def test_a_mark_that_comes_while_the_last_stages_run_still_stops_them(disk, monkeypatch, stage, has_manifest):
    build = ready_to_publish(disk)
    monkeypatch.setattr(stage, "check_md5", lambda *_: build.run.channel.fail(RunnerError("Interrupted.")))
    with pytest.raises(RunnerError, match="Interrupted"):
        build.finish()
    assert os.path.exists(f"{build.run.space.output}/meta/validation.manifest.json") == has_manifest
    assert not os.path.exists(f"{disk}/out/LATEST.validation")


def test_a_worker_that_cannot_look_for_the_mark_does_not_publish(disk, monkeypatch):
    @contextmanager
    def hiding_the_mark(method, url):
        if method == "read_all" and url.endswith("failure.json"):
            raise StorageError("No answer.")
        yield

    build = ready_to_publish(disk)
    on_a_cluster = replace(build.edge.run, channel=Channel(build.run.space.new_channel()))
    intercept(monkeypatch, storage.store(disk), hiding_the_mark)
    with pytest.raises(StorageError, match="No answer"):
        execution.run_stage(publish.PUBLISH, replace(build.edge, run=on_a_cluster))
    assert files.published(f"{disk}/out") == {}
