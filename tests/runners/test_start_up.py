"""What a local run leaves out in order to start sooner."""

import threading

import pytest
from apache_beam.runners.worker.statesampler import StateSampler

from beam_pipeline.conversion import tasks
from beam_pipeline.runners import unused_imports
from tests.support import files, graph, make

# One module that each hidden connector imports, as `python -X importtime` names it.
CONNECTORS = {"boto3", "google.cloud.bigquery", "google.cloud.dataflow_v1beta3", "google.cloud.storage", "pymongo"}


def imported_by_a_build(folder, *flags):
    source = files.put(folder / "in.tar", make.labelled_tar(4))
    done = make.cli(
        "build", "--input", source, "--output", folder / "out", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("flags", [(), pytest.param(graph.PROCESSES, marks=pytest.mark.slow)])
def test_a_local_run_imports_none_of_beams_connectors(tmp_path, flags):
    imported = imported_by_a_build(tmp_path, *flags)
    assert "numba" in imported and not imported & CONNECTORS


def test_beams_sampler_takes_short_sleeps_in_a_local_run(tmp_path, monkeypatch):
    periods, start = set(), StateSampler.start

    def noting_the_period(sampler):
        periods.add(sampler.sampling_period_ms)
        start(sampler)

    monkeypatch.setattr(StateSampler, "start", noting_the_period)
    graph.build(files.put(tmp_path / "in.tar", make.labelled_tar(4)), tmp_path / "out")
    assert periods == {10}


@pytest.mark.slow
def test_with_any_other_flag_of_beams_it_has_them_all(tmp_path):
    assert imported_by_a_build(tmp_path, "--runner=DirectRunner") >= CONNECTORS


@pytest.mark.parametrize(
    ("beam_args", "expected"),
    [
        ([], True),
        (["--direct-num-workers", "2", "--direct_running_mode=in_memory"], True),
        (["--runner", "DataflowRunner"], False),
        (["--direct_num_workers=2", "--profile_location=gs://bucket/profiles"], False),
    ],
)
def test_only_the_local_runners_own_flags_do_without_connectors(beam_args, expected):
    assert unused_imports.are_unused(beam_args) is expected


def test_two_workers_convert_two_images_at_once_and_no_more(tmp_path, monkeypatch):
    both_inside, places, real = threading.Barrier(2, timeout=60), threading.Semaphore(2), tasks.convert_image

    def in_pairs(*arguments, **named):
        assert places.acquire(blocking=False)
        both_inside.wait()
        places.release()
        return real(*arguments, **named)

    monkeypatch.setattr(tasks, "convert_image", in_pairs)
    source = files.put(tmp_path / "in.tar", make.labelled_tar(16))
    assert graph.build(source, tmp_path / "out", ["--direct_num_workers=2"], shards=16).count == 16
