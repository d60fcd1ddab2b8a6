"""Beam's local runner must not tear its own data stream, however often the threads switch."""

import os
import resource
import shutil
import subprocess
import sys

import apache_beam as beam
import pytest
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import data_plane

import beam_pipeline
from tests.support import files, graph, make

BUILDS = int(os.environ.get("IMAGENET_BEAM_LARGE_BUILDS", "0"))
IMAGES, SHARDS = (50_000, 1024) if BUILDS else (2000, 128)
MAX_ADDRESS_SPACE_BYTES = 6_000_000_000
SWITCHING_OFTEN = "import sys; sys.setswitchinterval(0.0005); from beam_pipeline.cli.main import run; run()"


@pytest.fixture
def streams(monkeypatch):
    """The type of every data stream that Beam opens in this process, with its timer as Beam ships it."""
    assert hasattr(worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS"), "Beam has moved the timer: see turn_off_flush_timer"
    monkeypatch.setattr(worker_handlers, "DATA_BUFFER_TIME_LIMIT_MS", 1000)
    opened, init = set(), data_plane.ClosableOutputStream.__init__

    def noted(stream, *arguments, **named):
        opened.add(type(stream))
        init(stream, *arguments, **named)

    monkeypatch.setattr(data_plane.ClosableOutputStream, "__init__", noted)
    return opened


def test_beam_still_flushes_by_a_timer(streams):
    """Once this fails, Beam has changed, and turn_off_flush_timer is either needless or without effect."""
    with beam.Pipeline("FnApiRunner", argv=list(graph.THREADS)) as pipeline:
        pipeline | beam.Create([1, 2]) | beam.Reshuffle()
    assert data_plane.TimeBasedBufferingClosableOutputStream in streams


@pytest.mark.slow
@pytest.mark.parametrize("beam_args", [graph.THREADS, graph.PROCESSES], ids=["threads", "processes"])
def test_no_stream_of_a_local_run_has_a_timer(source, output, streams, beam_args):
    graph.build(source, output, beam_args)
    assert streams == {data_plane.SizeBasedBufferingClosableOutputStream}


def test_no_stream_of_a_users_pipeline_has_a_timer(source, output, streams):
    with beam.Pipeline("FnApiRunner", argv=list(graph.THREADS)) as pipeline:
        pipeline | beam_pipeline.BuildDataset(source, output, **graph.OPTIONS)
    assert streams == {data_plane.SizeBasedBufferingClosableOutputStream}


@pytest.mark.slow
def test_large_builds_in_a_row_give_the_same_bytes(tmp_path, output):
    pictures = [make.jpeg(seed, (8, 8)) for seed in range(100)]
    members = {f"c{number % 100}/{number}.jpg": pictures[number % 97] for number in range(IMAGES)}
    config = files.put(tmp_path / "small.toml", "[recipe]\nsize = 8\nresize = 9\n")
    options = ["--input", files.put(tmp_path / "in.tar", make.tar(members)), "--output", output, "--config", config]
    command = [sys.executable, "-c", SWITCHING_OFTEN, "build", *options, "--shards", SHARDS, *graph.THREADS]

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE_BYTES, MAX_ADDRESS_SPACE_BYTES))

    first = None
    for number in range(BUILDS or 2):
        done = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            text=True,
            timeout=600,
            preexec_fn=cap,
            env=os.environ | {"MALLOC_ARENA_MAX": "16"},  # Else the address space grows with the machine's cores.
        )
        assert done.returncode == 0, (number, done.stderr)
        found = files.digests(output)
        first = first or found
        assert (len(found), found) == (SHARDS + 4, first), number
        shutil.rmtree(output)
