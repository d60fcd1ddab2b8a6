"""Builds on a Dask scheduler and three worker processes, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed import Client

import beam_pipeline
from beam_pipeline import DataError, RunnerError
from beam_pipeline.cli.main import main
from beam_pipeline.runners.dask import cluster as dask_job
from tests.support import audits, dask_cluster, files, make, servers, steps
from tests.support.drivers import running, until, until_it_says
from tests.support.outputs import EVERY_FORMAT

pytestmark = pytest.mark.integration

COUNT, SHARDS = 192, 48
ARCHIVE = make.labelled_tar(COUNT, size=(320, 240))
OPTIONS = {"shards": SHARDS, "recipe": make.SMALL}
CONFIG = f"shards = {SHARDS}\n[recipe]\n" + "".join(f"{key} = {value}\n" for key, value in make.SMALL.items())
EVERY_STAGE = [*steps.STAGES, "CleanUp"]
MANIFEST = "meta/validation.manifest.json"


@pytest.fixture(scope="module")
def cluster(gcs_emulator, tmp_path_factory):
    with dask_cluster.started(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def local_digests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    beam_pipeline.build(files.put(folder / "in.tar", ARCHIVE), folder / "out", **OPTIONS)
    return files.digests(folder / "out")


def on(cluster, place, command=beam_pipeline.build, archive=ARCHIVE, **options):
    if "in.tar" not in files.listing(place):
        files.put(f"{place}/in.tar", archive)
    shared = {"shared_paths": not place.startswith("gs://")}
    return command(f"{place}/in.tar", f"{place}/out", beam_args=cluster.arguments, **shared, **OPTIONS | options)


def driver_on(cluster, place, command="build"):
    config = files.put(cluster.folder / "build.toml", CONFIG)
    paths = ["--input", files.put(f"{place}/in.tar", ARCHIVE), "--output", f"{place}/out", "--shared-paths"]
    return running(command, "--config", config, *paths, *cluster.arguments)


def test_every_worker_has_a_share_and_the_bytes_are_those_of_a_local_run(cluster, place, local_digests):
    before = cluster.converted()
    outcome = on(cluster, place)
    shares = [tasks - before.get(pid, 0) for pid, tasks in cluster.converted().items() if tasks > before.get(pid, 0)]
    assert (outcome.status, outcome.count, outcome.reused) == ("built", COUNT, 0)
    assert len(shares) == 3 and sum(shares) == SHARDS and min(shares) >= SHARDS / 3 / 3
    assert max(shares) <= 2 * SHARDS / 3
    assert files.digests(f"{place}/out") == local_digests
    assert on(cluster, place).status == "unchanged"


def test_a_whole_dataset_is_built_and_audited_on_the_cluster(cluster, disk, tmp_path_factory):
    local = tmp_path_factory.mktemp("local")
    options = {"holdout": "validation=0.25", "shards": 4}
    on(cluster, disk, **options)
    steps.build(f"{disk}/in.tar", local, **options)
    assert main(["audit", f"{disk}/out", "--near", "--shared-paths", *cluster.arguments]) == 0
    audits.audit(local, near=True)
    found, expected = (
        {x: y for x, y in files.digests(at).items() if x != "audit/audit.json"} for at in (f"{disk}/out", local)
    )
    assert found == expected and any(path.endswith(".phash") for path in found)


def test_a_worker_is_killed_in_each_stage_of_a_build_of_every_format(cluster, place, tmp_path_factory):
    options, local = {"write": EVERY_FORMAT, "shards": 12}, tmp_path_factory.mktemp("local")
    cluster.kill_in(*EVERY_STAGE)
    assert on(cluster, place, **options).count == COUNT
    assert cluster.stages_without_a_kill() == []
    steps.build(f"{place}/in.tar", local, **options)
    assert files.digests(f"{place}/out") == files.digests(local)


def test_no_two_tasks_share_a_name_whatever_hash_dask_gives_a_long_one(cluster, disk, local_digests, monkeypatch):
    import dask.optimization

    real, builds = dask.optimization.default_fused_keys_renamer, []

    def noted(keys):
        builds[-1].setdefault(name := real(keys), set()).add(keys[-1])
        return name

    monkeypatch.setattr(dask.optimization, "hash", lambda name: 0, raising=False)
    monkeypatch.setattr(dask.optimization, "default_fused_keys_renamer", noted)
    for _ in range(2):
        builds.append({})
        on(cluster, disk)
        assert {len(chains) for chains in builds[-1].values()} == {1}
        assert files.digests(f"{disk}/out") == local_digests
    assert builds[0].keys().isdisjoint(builds[1])  # Two builds may share a scheduler.


def test_a_rebuild_that_loses_workers_moves_the_pointer_and_leaves_no_hold(cluster, disk, local_digests):
    cluster.kill_in(*EVERY_STAGE[:-1])
    outcome = on(cluster, disk, beam_pipeline.rebuild)
    assert (cluster.stages_without_a_kill(), outcome.reused) == ([], 0)
    assert files.digests(outcome.folder) == local_digests
    assert sorted(os.listdir(f"{disk}/out")) == sorted([Path(outcome.folder).name, "LATEST.validation"])
    assert beam_pipeline.verify(f"{disk}/out").sound


STEPS = """
import numpy as np
def tidy(example):
    return example | {"red": np.asarray(example["image"])[..., 0].mean()} if example["label"] else None
class Model:
    def __init__(self, device, scale=1): self.scale = scale
    def __call__(self, batch): return {"mean": batch.mean(axis=(2, 3)) * self.scale}
"""


def test_the_users_steps_give_the_bytes_of_a_local_run_and_an_edit_reaches_the_workers(cluster, disk, tmp_path_factory):
    local = tmp_path_factory.mktemp("local")
    options = {
        "map": f"{local}/steps.py:tidy",
        "compute": f"{local}/steps.py:Model",
        "write": "npy,parquet",
        "shards": 6,
    }
    for scale in "23":
        files.put(local / "steps.py", STEPS.replace("scale=1", f"scale={scale}"))
        cluster.kill_in("ConvertImages")
        assert on(cluster, disk, overwrite=True, **options).skipped == {"dropped": 20}
        steps.build(f"{disk}/in.tar", local / scale, **options)
        assert files.digests(f"{disk}/out") == files.digests(local / scale)
    assert files.digests(local / "2") != files.digests(local / "3")


def test_a_worker_that_cannot_import_the_step_is_named_before_converting(cluster, disk, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_on_the_driver", os)
    path, before = files.put(f"{disk}/steps.py", "import only_on_the_driver" + STEPS), cluster.converted()
    with pytest.raises(RunnerError, match=r"The worker tcp://.*cannot load --map steps.py:tidy: .*only_on_the_driver"):
        on(cluster, disk, map=f"{path}:tidy")
    assert cluster.converted() == before and not files.listing(f"{disk}/out")


def test_a_bad_image_gives_the_message_of_a_local_run(cluster, disk):
    members = make.images(20)
    members["img_0007.JPEG"] = members["img_0007.JPEG"][:700]
    archive = make.tar(members | {"labels.txt": make.label_list(make.labels_for(members))})
    with pytest.raises(DataError, match=r"img_0007\.JPEG") as there:
        on(cluster, disk, archive=archive, shards=4)
    with pytest.raises(DataError) as here:
        steps.build(f"{disk}/in.tar", f"{disk}/here")
    assert str(there.value) == str(here.value)
    assert on(cluster, disk, shards=4, on_bad_image="skip").count == 19
    assert not os.path.exists(f"{disk}/out/_work")


def test_a_cancelled_job_publishes_nothing(cluster, disk, local_digests):
    """Dask cannot end a task that has begun, and this one is about to publish."""
    with driver_on(cluster, disk, "rebuild") as driver, cluster.holding("Publish") as is_held:
        until(is_held, driver)
        driver.terminate()
        _, errors = driver.communicate(timeout=120)
    until(cluster.is_idle)
    assert driver.returncode == 128 + signal.SIGTERM and "Interrupted" in errors and "Traceback" not in errors
    assert files.published(f"{disk}/out") == {}

    outcome = on(cluster, disk, beam_pipeline.rebuild)
    assert outcome.reused == COUNT and files.digests(outcome.folder) == local_digests


def test_the_same_command_carries_on_after_the_driver_was_killed(cluster, place, local_digests):
    with driver_on(cluster, place) as driver, cluster.holding("AssembleFiles") as is_held:
        until(is_held, driver)
        driver.kill()
        driver.wait()
    assert on(cluster, place).reused == COUNT
    assert files.published(f"{place}/out") == local_digests


def test_the_same_command_carries_on_after_the_scheduler_was_killed(
    cluster, place, local_digests, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")
    with dask_cluster.started(tmp_path_factory.mktemp("doomed")) as doomed, driver_on(doomed, place) as driver:
        with doomed.holding("AssembleFiles") as is_held:
            until(is_held, driver)
            # The driver samples progress, and all converting may fall between two samples.
            errors = until_it_says(driver, "Converting|Assembling")
            doomed.scheduler.kill()
            errors += driver.communicate(timeout=120)[1]
        assert driver.returncode == 3 and "The Dask scheduler has gone" in errors and "Traceback" not in errors
    assert MANIFEST not in files.listing(f"{place}/out")
    assert on(cluster, place).reused == COUNT
    assert files.published(f"{place}/out") == local_digests


@pytest.mark.parametrize("kind, parts", [("sound", 1), ("on NFS", SHARDS)])
def test_workers_write_into_one_binary_only_on_a_coherent_file_system(
    kind, parts, disk, local_digests, tmp_path_factory
):
    with dask_cluster.started(tmp_path_factory.mktemp("mixed"), ("sound", kind)) as cluster:
        with ThreadPoolExecutor(1) as driver, cluster.holding("AssembleFiles") as is_held:
            build = driver.submit(on, cluster, disk)
            until(lambda: is_held() or build.done())
            found = list(Path(disk).glob("out/_work/**/parts/*.binary"))
        assert build.result().count == COUNT
    assert len(found) == parts
    assert files.digests(f"{disk}/out") == local_digests


def test_unfit_workers_are_named_before_anything_runs(tmp_path, tmp_path_factory, monkeypatch):
    kinds = ("without the package", "with another Pillow", "in another folder")
    with dask_cluster.started(tmp_path_factory.mktemp("unfit"), kinds) as cluster:
        monkeypatch.chdir(tmp_path)
        with pytest.raises(RunnerError, match="nothing was run") as refusal:
            on(cluster, "/proc/self/cwd")
    lines = str(refusal.value).splitlines()[1:]
    assert all(line.startswith("  The worker") and "tcp://127.0.0.1:" in line for line in lines)
    for words in ("cannot load imagenet-beam", "has pillow 9.9.9 in place of", "cannot see /proc/self/cwd/"):
        assert sum(words in line for line in lines) == 1
    assert files.listing(tmp_path) == ["in.tar"]


def test_a_cluster_without_workers_or_without_a_scheduler(disk, monkeypatch):
    monkeypatch.setattr(dask_job, "MAX_SECONDS_WITHOUT_WORKERS", 0.2)
    with dask_cluster.scheduler() as (address, process):
        empty = dask_cluster.Cluster(address, Path(disk), process)
        with pytest.raises(RunnerError, match="has had no worker"):
            on(empty, disk)
    with pytest.raises(RunnerError, match=f"No Dask scheduler answers at {address}"):
        beam_pipeline.build(
            disk, f"{disk}/out", beam_args=[*empty.arguments, "--dask_connection_timeout=1"], shared_paths=True
        )


def test_a_port_that_accepts_and_stays_silent_is_given_up(tmp_path):
    """As the port of Dask's dashboard does."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        runner = ["--runner=DaskRunner", f"--dask_client_address={address}", "--dask_connection_timeout=4"]
        done = make.cli("build", "--input", tmp_path, "--output", tmp_path / "out", "--shared-paths", *runner)
    assert done.returncode == 3 and f"No Dask scheduler answers at {address}" in done.stderr


def test_a_job_that_loses_all_its_workers_says_so_and_gives_up(monkeypatch):
    monkeypatch.setattr(dask_job, "MAX_SECONDS_WITHOUT_WORKERS", 0.5)
    with dask_cluster.scheduler() as (address, _), Client(address, set_as_default=False) as client:
        said = []
        job = dask_job.DaskJob(SimpleNamespace(client=client, futures=[client.submit(int)]), said.append)
        assert (job.poll(), said) == (None, ["Waiting for a Dask worker."])
        assert "has had no worker" in str(job.poll().cause)


def run_slurm_script(folder, srun_does, *arguments):
    """Slurm itself is not run. In place of its `srun` stands a line of shell."""
    srun = files.put(folder / "bin/srun", f"#!/bin/bash\n{srun_does}\n")
    srun.chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "1", "SLURM_SUBMIT_DIR": str(folder), "INTERFACE": "lo"}
    search_path = os.pathsep.join([str(srun.parent), os.path.dirname(sys.executable), os.environ["PATH"]])
    return subprocess.run(
        ["bash", servers.REPOSITORY / "deploy/slurm/imagenet-beam.sbatch", *arguments],
        cwd=folder,
        env=os.environ | slurm | {"PATH": search_path},
        capture_output=True,
        text=True,
        timeout=240,
    )


def test_the_slurm_script_with_a_stand_in_for_srun(tmp_path, local_digests):
    config, archive = files.put(tmp_path / "build.toml", CONFIG), files.put(tmp_path / "in.tar", ARCHIVE)
    one_task = 'while [[ $1 == --* ]]; do shift; done; exec "$@"'
    arguments = ["build", "--config", config, "--input", archive, "--output", "out", "--json"]
    done = run_slurm_script(tmp_path, one_task, *arguments)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["job_id"]
    assert files.digests(tmp_path / "out") == local_digests


def test_the_slurm_script_ends_when_srun_fails(tmp_path):
    done = run_slurm_script(tmp_path, "exit 1", "build")
    assert (done.returncode, done.stderr) == (
        3,
        f"The Dask workers did not all start. The logs in {tmp_path}/dask-7 say why.\n",
    )
