"""Real processes that are killed, signalled, starved of disk, or run side by side."""

import gzip
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import beam_pipeline
from tests.support import files, make
from tests.support.outputs import EVERY_FORMAT

COUNT, SHARDS = 400, 40
KILLS = int(os.environ.get("IMAGENET_BEAM_KILLS", "7"))
IN_EVERY_FORMAT = ("--write", EVERY_FORMAT, "--shards", 16)
MANIFEST = "meta/validation.manifest.json"
# A file that shows that each stage has begun.
STAGES = {
    "claiming": "_work",
    "listing": "_work/*/*/unpacked",
    "joining": "_work/*/*/listings/*.json",
    "converting": "_work/*/*/receipts/*.json",
    "assembling and verifying": "_work/*/*/staged",
    "publishing": "_work/*/owned.json",
    "cleaning up": MANIFEST,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):

    pictures = [make.jpeg(seed, (500, 375)) for seed in range(10)]
    members = {f"n0000000{number % 10}/{number}.JPEG": pictures[number % 10] for number in range(COUNT)}
    return files.put(tmp_path_factory.mktemp("source") / "in.tar.gz", gzip.compress(make.tar(members), 1))


def arguments(source, output, *more):
    return ["build", "--input", source, "--output", output, "--shards", SHARDS, "--json", *more]


@pytest.fixture(scope="module")
def clean(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    assert make.cli(*arguments(source, folder)).returncode == 0
    return files.digests(folder)


@pytest.fixture(scope="module")
def clean_in_every_format(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    assert make.cli(*arguments(source, folder, *IN_EVERY_FORMAT)).returncode == 0
    return files.digests(folder)


@pytest.fixture
def start(source, tmp_path):
    started = []

    def run(output, *more, **settings):
        command = make.command(*arguments(source, output, *more))
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        started.append(
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment, **settings
            )
        )
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def wait_for(process, folder, pattern, count=1):
    deadline = time.monotonic() + 120
    while process.poll() is None:
        assert time.monotonic() < deadline
        try:
            if len(list(Path(folder).glob(pattern))) >= count:
                return
        except FileNotFoundError:
            pass
        time.sleep(0.002)


def rerun(source, output, clean, *more):
    done = make.cli(*arguments(source, output, *more))
    assert done.returncode == 0, done.stderr
    assert files.digests(output) == clean
    assert not (output / "_work").exists()
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(KILLS))
def test_a_kill_at_a_random_moment(source, clean_in_every_format, start, tmp_path, seed):
    stage, output = list(STAGES)[seed % len(STAGES)], tmp_path / "out"
    process = start(output, *IN_EVERY_FORMAT)
    wait_for(process, output, STAGES[stage])
    time.sleep(random.Random(seed).uniform(0, {"converting": 0.5, "assembling and verifying": 0.3}.get(stage, 0.03)))
    process.kill()
    assert process.wait() in (-signal.SIGKILL, 0)
    if (output / MANIFEST).exists():
        assert beam_pipeline.verify(output).sound
    rerun(source, output, clean_in_every_format, *IN_EVERY_FORMAT)
    shutil.rmtree(output)


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_after_a_stop_at_80_percent_little_is_converted_again(source, clean, start, tmp_path, signal_number):
    process = start(tmp_path / "out", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(process, tmp_path / "out", STAGES["converting"], SHARDS * 8 // 10)
    process.send_signal(signal_number)
    errors = process.communicate(timeout=60)[1]
    if signal_number != signal.SIGKILL:
        assert (process.returncode, errors.splitlines()[-1]) == (
            128 + signal_number,
            "imagenet-beam: Interrupted. The same command carries on where this one stopped.",
        )
    assert rerun(source, tmp_path / "out", clean)["reused"] >= 0.8 * COUNT


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["converting", "assembling and verifying"])
def test_a_killed_worker_ends_the_run(source, clean, start, tmp_path, stage):
    process = start(tmp_path / "out", "--direct_running_mode=multi_processing", "--direct_num_workers=2")
    wait_for(process, tmp_path / "out", STAGES[stage])
    workers = [int(mark.name.removeprefix("worker-")) for mark in tmp_path.glob("imagenet-beam-*/worker-*")]
    os.kill(workers[0], signal.SIGKILL)
    errors = process.communicate(timeout=60)[1]  # Returns only once no worker holds the pipe.
    assert process.returncode == 3
    assert f"The worker process {workers[0]} was killed" in errors and "Traceback" not in errors
    rerun(source, tmp_path / "out", clean)


@pytest.mark.slow
def test_an_interpreter_path_with_a_space(source, clean, tmp_path):
    (tmp_path / "my env's").symlink_to(sys.prefix)
    python = tmp_path / "my env's" / Path(sys.executable).relative_to(sys.prefix)
    command = make.command(*arguments(source, tmp_path / "out", "--direct_running_mode=multi_processing"))
    subprocess.run([python, *command[1:]], check=True, capture_output=True, timeout=120)
    assert files.digests(tmp_path / "out") == clean


@pytest.mark.slow
def test_a_disk_that_fills_leaves_a_folder_to_resume(source, clean, start, tmp_path):
    process = start(tmp_path / "out")
    wait_for(process, tmp_path / "out", STAGES["converting"], 4)
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to limit the file size of a running process")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 3
    assert "Free some space and run the same command again" in errors and "Traceback" not in errors
    assert rerun(source, tmp_path / "out", clean)["reused"] >= 40


def at_once(*commands):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda command: make.cli(*command), commands))


@pytest.mark.slow
def test_the_same_build_twice_at_once(source, clean, place):
    assert [done.returncode for done in at_once(*[arguments(source, place)] * 2)] == [0, 0]
    assert files.digests(place) == clean


@pytest.mark.slow
def test_different_builds_at_once(source, place):
    runs = at_once(*(arguments(source, place, "--first", count) for count in (50, 60)))
    won, lost = sorted(runs, key=lambda done: done.returncode)
    assert (won.returncode, lost.returncode, "--first was" in lost.stderr) == (0, 1, True)
    verdict = beam_pipeline.verify(place)
    assert (verdict.sound, verdict.count) == (True, json.loads(won.stdout)["count"])


@pytest.mark.slow
def test_train_and_validation_at_once(source, tmp_path):
    runs = at_once(
        *(
            arguments(files.copy_for(split, source), tmp_path, *IN_EVERY_FORMAT, "--split", split)
            for split in ("train", "validation")
        )
    )
    assert [done.returncode for done in runs] == [0, 0]
    assert all(beam_pipeline.verify(tmp_path, split).sound for split in ("train", "validation"))
    assert not (tmp_path / "_work").exists()


@pytest.mark.slow
def test_a_bad_image_stops_the_other_workers(tmp_path):
    picture = make.jpeg(0, (500, 375))
    members = {f"n00000001/{number:04d}.JPEG": b"broken" if number % 40 == 0 else picture for number in range(2560)}
    source = files.put(tmp_path / "in.tar", make.tar(members))
    done = make.cli("build", "--input", source, "--output", tmp_path / "out", "--write", "tfrecord", "--verbose")
    assert done.returncode == 1
    assert "it is not an image" in done.stderr.splitlines()[-1]
    # Half of the 128 shards have no bad image, and would each be converted if nobody called a stop.
    assert done.stderr.count("ConvertImages: job") < 30
    assert files.published(tmp_path / "out") == {}
