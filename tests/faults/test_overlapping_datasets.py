"""Whatever overlaps or is killed, a reader that follows `LATEST` finds every split whole, and of one version."""

import os
import random
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

import beam_pipeline
from beam_pipeline import Error, storage
from beam_pipeline.channel import local_channel
from beam_pipeline.cli.version_commands import _check
from beam_pipeline.dataset.versions.rollback import roll_back
from tests.support import datasets, files, make
from tests.support.datasets import SPLITS, Source
from tests.support.intercept import intercept
from tests.support.turns import TakingTurns, pause_if_taking_turns

SEEDS = int(os.environ.get("IMAGENET_BEAM_SCHEDULES", "4"))
KILLS = int(os.environ.get("IMAGENET_BEAM_KILLS", "2"))


def count_in(root):
    """Each version has as many images in both splits, and another number than the others."""
    folder = datasets.current(root)
    verdicts = [beam_pipeline.verify(folder, split) for split in SPLITS]
    assert [verdict.problems for verdict in verdicts] == [(), ()]
    assert verdicts[0].count == verdicts[1].count
    return verdicts[0].count


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS))
def test_rebuilds_and_rollbacks_in_any_interleaving_with_kills(tmp_path, output, monkeypatch, seed):
    source, draw = Source.of(tmp_path / "in", count=4), random.Random(seed)
    options = {"order": "hash", "shards": 2}
    source.rebuild(output, first=1, **options)

    @contextmanager
    def around(method, url):
        if url.startswith(str(output)) and not any(x in url for x in ("/parts", "/listings", "/staged", "/state")):
            pause_if_taking_turns()
        yield

    def rollback():
        with local_channel() as channel:
            return roll_back(str(output), None, None, channel.owner(), _check)

    def start():
        if draw.random() < 0.15:
            return TakingTurns(rollback)
        keep, force = draw.choice([1, 1, 2, None]), draw.random() < 0.1
        stepper = source.stepper(output, first=draw.choice([1, 2, 3]), keep=keep, force=force, **options)
        return TakingTurns(stepper.finish, stepper.end)

    intercept(monkeypatch, storage.DISK, around)
    started, running, seen = [], [], set()
    # Ten runs, and more if each one with new images was killed or superseded, so that the reader saw one version only.
    while running or len(started) < (10 if len(seen) > 1 else 20):
        if not running or (len(started) < 10 and len(running) < 3 and draw.random() < 0.3):
            started.append(start())
            running.append(started[-1])
        run, kill = draw.choice(running), draw.random() < 0.03
        for _ in range(draw.choice([1, 2, 5, 10, 30, 200])):
            if not run.has_ended:
                run.move(kill)
                seen.add(count_in(output))
        running = [run for run in running if not run.has_ended]

    assert all(isinstance(run.error, Error | None) for run in started)
    assert len(seen) > 1 and sum(bool(run.result) for run in started) >= 3
    last = source.rebuild(output, keep=1, **options)
    assert (count_in(output), {path.name for path in output.iterdir()}) == (4, {"LATEST", last.fingerprint})


@pytest.mark.slow
def test_processes_that_overlap_and_are_killed_at_random(tmp_path, output):
    source, draw = Source.of(tmp_path / "in", count=48), random.Random(0)
    tables = "".join(f'[splits.{x}]\ninput = "{{input}}/{x}.tar"\nlabel_file = "{{input}}/{x}.txt"\n' for x in SPLITS)
    config = files.put(tmp_path / "dataset.toml", f'write = "tfrecord"\nshards = 16\norder = "hash"\n{tables}')
    command = make.command("rebuild", "--config", config, "--input", source.folder, "--output", output)
    source.rebuild(output, first=40, order="hash", shards=16)
    for round in range(KILLS):
        doomed, other = (
            subprocess.Popen([*command, f"--first={count}"], stderr=subprocess.DEVNULL, start_new_session=True)
            for count in draw.sample(range(20, 48), 2)
        )
        # Timed by its work, and not by the clock, which would kill it while it imports.
        files_to_see = len(files.listing(output)) + draw.randrange(5, 120)
        while other.poll() is None or doomed.poll() is None:
            count_in(output)
            if doomed.poll() is None and sum(len(names) for *_, names in os.walk(output)) >= files_to_see:
                os.killpg(doomed.pid, signal.SIGKILL)
            time.sleep(0.02)
        assert other.returncode == 0, round
    last = source.rebuild(output, keep=1, order="hash", shards=16)
    assert (count_in(output), {path.name for path in output.iterdir()}) == (48, {"LATEST", last.fingerprint})
