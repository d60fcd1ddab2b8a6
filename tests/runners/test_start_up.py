"""What the command changes in its process, and the Python API does not."""

import subprocess
import sys
import threading
import time

import pytest

from beam_pipeline.conversion import tasks
from beam_pipeline.runners import beam_patches
from tests.support import files, graph, make

# One module that each hidden connector imports, as `python -X importtime` names it.
CONNECTORS = {"boto3", "google.cloud.bigquery", "google.cloud.dataflow_v1beta3", "google.cloud.storage", "pymongo"}

# Prints what differs after a build: Beam's functions, methods and constants, hidden modules, and process-wide settings.
WHAT_A_BUILD_CHANGES = """
import gc, inspect, logging, signal, sys, threading
import apache_beam as beam
import beam_pipeline

with beam.Pipeline("FnApiRunner") as pipeline:  # Beam imports and sets up some things on first use.
    pipeline | beam.Create([(1, 2)]) | beam.GroupByKey()
modules = {name: module for name, module in sys.modules.items() if name.startswith("apache_beam")}

def state():
    found = {name: "hidden" for name, module in sys.modules.items() if module is None}
    for name, module in modules.items():
        if "_pb2" in name:  # Protobuf fills its classes as they are used.
            continue
        classes = {f"{name}.{key}": value for key, value in vars(module).items() if isinstance(value, type)}
        for prefix, owner in ({name: module} | classes).items():
            for key, value in vars(owner).items():
                if inspect.isroutine(value) or key.isupper():
                    found[f"{prefix}.{key}"] = id(value)
        logger = logging.getLogger(name)
        found[f"logger:{name}"] = (logger.disabled, logger.level, tuple(logger.filters))
    signals = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    return found | {"process": (gc.get_threshold(), logging.root.manager.disable, threading.excepthook, signals)}

before = state()
beam_pipeline.build(*sys.argv[1:])
after = state()
print(*sorted(key for key in before | after if before.get(key) != after.get(key)))
"""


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


def test_the_python_api_changes_nothing_of_beam_but_the_flush_timer(tmp_path):
    source = files.put(tmp_path / "in.tar", make.labelled_tar(4))
    changed = subprocess.check_output([sys.executable, "-c", WHAT_A_BUILD_CHANGES, source, tmp_path / "out"], text=True)
    assert changed.split() == [
        "apache_beam.runners.portability.fn_api_runner.worker_handlers.DATA_BUFFER_TIME_LIMIT_MS"
    ]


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
    assert beam_patches.needs_connectors(beam_args) is not expected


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


def test_tiny_images_that_are_only_checked_are_taken_by_one_task_at_a_time(tmp_path, monkeypatch):
    threads, real = [], tasks.convert_image

    def noting_the_thread(*arguments, **named):
        threads.append(threading.get_ident())
        time.sleep(0.002)  # Lets any other thread in.
        return real(*arguments, **named)

    monkeypatch.setattr(tasks, "convert_image", noting_the_thread)
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(64, 2, size=(8, 8))))
    assert graph.build(source, tmp_path / "out", ["--direct_num_workers=2"], shards=4, write="tfrecord").count == 64
    assert all(len(set(threads[first : first + 16])) == 1 for first in range(0, 64, 16))
