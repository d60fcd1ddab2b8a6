"""Too little memory, too few threads or descriptors, and no room for the log."""

import json
import os
import resource
import shutil
import subprocess
import sys

import pytest

import beam_pipeline
from beam_pipeline import RunnerError
from beam_pipeline.base import resources
from beam_pipeline.base.concurrency import JobPool
from beam_pipeline.pipeline import transforms
from tests.support import files, graph, make

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /dev/full")


def limited(kind, value):
    return lambda: resource.setrlimit(kind, (value, value))


def build(source, output, *more, **settings):
    return make.cli("build", "--input", source, "--output", output, "--shards", 8, *graph.THREADS, *more, **settings)


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("descriptors", range(16, 29, 1 if os.environ.get("IMAGENET_BEAM_SWEEP") else 6))
def test_few_descriptors_give_the_whole_split_or_name_the_limit(source, output, descriptors):
    done = build(source, output, preexec_fn=limited(resource.RLIMIT_NOFILE, descriptors), timeout=60)
    if done.returncode:
        assert (done.returncode, "ulimit -n" in done.stderr.splitlines()[-1]) == (3, True), done.stderr
        assert files.published(output) == {}
    else:
        assert beam_pipeline.verify(output).count == 64


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("kilobytes", [1_500_000, 2_800_000])
def test_little_memory_gives_the_whole_split_or_names_the_limit(source, output, kilobytes):
    done = build(source, output, preexec_fn=limited(resource.RLIMIT_AS, kilobytes * 1024), timeout=60)
    if done.returncode:
        assert (done.returncode, "ulimit -v" in done.stderr.splitlines()[-1]) == (3, True), done.stderr
    else:
        assert beam_pipeline.verify(output).count == 64


@pytest.mark.slow
def test_a_library_that_cannot_load_is_not_blamed_on_the_open_file(source, output, monkeypatch):
    def fail(*_, **__):
        raise OSError("Could not find/load shared object file")

    monkeypatch.setattr("beam_pipeline.conversion.tasks.convert_image", fail)
    monkeypatch.setattr(resources, "_address_space_was_full", lambda: True)
    with pytest.raises(RunnerError, match="out of memory"):
        graph.build(source, output)


@pytest.mark.slow
@on_linux
def test_a_limit_of_40_processes_is_refused(source, output):
    command = make.command("build", "--input", source, "--output", output)
    if os.geteuid() == 0:  # The limit does not bind root. This user has no processes, and may use root's files.
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv, to run as a user that the limit binds")
        access = "+dac_override,+dac_read_search"
        command = ["setpriv", "--reuid=64321", f"--inh-caps={access}", f"--ambient-caps={access}", *command]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, preexec_fn=limited(resource.RLIMIT_NPROC, 40)
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (3, 1), done.stderr
    assert "Raise `ulimit -u`" in done.stderr


@pytest.mark.slow
@on_linux
def test_a_full_disk_under_the_log_does_not_stop_the_build(source, output):
    command = make.command("build", "--input", source, "--output", output, "--json")
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=full, timeout=120)
        assert (done.returncode, json.loads(done.stdout)["status"]) == (0, "built")
        refused = subprocess.run([*command, "--shards=0"], stdout=full, stderr=full, timeout=120)
    assert refused.returncode == 2


@pytest.mark.slow
@on_linux
def test_a_summary_that_cannot_be_written_is_exit_3(source, output):
    with open("/dev/full", "w") as full:
        command = make.command("build", "--input", source, "--output", output)
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert done.returncode == 3
    assert "Standard output: No space left on device. The work is done" in done.stderr.splitlines()[-1]
    assert beam_pipeline.verify(output).sound


GIB = 1 << 30
CONTAINERS = {
    "no limit": ("0::/a", {"a/cpu.max": "max 100000", "a/memory.max": "max"}, 64, 64),
    "a CPU quota": ("0::/", {"cpu.max": "250000 100000"}, 3, 3),
    "a quota further up": ("0::/a/b", {"a/cpu.max": "400000 100000", "a/b/cpu.max": "max 100000"}, 4, 4),
    "a memory limit": ("0::/a", {"a/memory.max": f"{2 * GIB}"}, 64, 5),
    "little memory": ("0::/", {"memory.max": f"{GIB // 2}"}, 64, 1),
    "version 1, seen from inside": (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/",
        {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": f"{GIB}"},
        8,
        2,
    ),
    "version 1, no limit": (
        "4:memory:/\n3:cpu:/",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000", "memory/memory.limit_in_bytes": f"{2**63}"},
        64,
        64,
    ),
}


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Puts this process in made-up control groups, on a machine of 64 cores."""

    def enter(groups, limits):
        files.put(tmp_path / "proc/cgroup", groups + "\n")
        for name, text in limits.items():
            files.put(tmp_path / "cgroup" / name, text + "\n")

    monkeypatch.setattr(resources, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    resources.core_count.cache_clear()
    yield enter
    resources.core_count.cache_clear()


@pytest.mark.parametrize("case", CONTAINERS)
def test_the_default_workers_fit_the_container(container, case):
    groups, limits, cores, workers = CONTAINERS[case]
    container(groups, limits)
    assert (resources.core_count(), resources.default_workers()) == (cores, workers)


def test_a_build_in_a_small_container_starts_few_workers(container, source, output, monkeypatch):
    cores_used = []
    monkeypatch.setattr(
        transforms, "JobPool", lambda count, cores: (cores_used.append(cores), JobPool(count, cores))[1]
    )
    container("0::/", {"cpu.max": "100000 100000"})
    beam_pipeline.build(source, output, **graph.OPTIONS)
    assert set(cores_used) == {1}
