"""Builds through Beam's portable job API, which is also how Flink is reached. Flink itself is not run.

The job server, the workers, the GCS emulator and the command line are separate processes. Prism gives a job
one worker and retries nothing, so the test of two workers sharing a job has Beam's own engine drive the pool.
"""

import json
import os
import signal
from contextlib import contextmanager

import apache_beam as beam
import grpc
import pytest
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.portability.api import beam_job_api_pb2_grpc as job_service
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.transforms.environments import ExternalEnvironment

import beam_pipeline
from beam_pipeline import storage
from beam_pipeline.request import dataset_settings
from beam_pipeline.runners.launch import launch
from beam_pipeline.runners.portable import PortableJob
from tests.support import files, make, servers, steps, tools, worker_pool
from tests.support.drivers import running, until
from tests.support.outputs import EVERY_FORMAT

pytestmark = pytest.mark.integration

COUNT, SHARDS, TASKS = 720, 8, 48
MANIFEST = "meta/validation.manifest.json"


@pytest.fixture(scope="module")
def archive(request, tmp_path_factory):
    if os.environ.get("IMAGENET_BEAM_TEST_DATA"):
        return request.getfixturevalue("real_archive")
    return files.put(tmp_path_factory.mktemp("generated") / "in.tar", make.labelled_tar(COUNT, size=(320, 240)))


@pytest.fixture(scope="module")
def local_digests(archive, tmp_path_factory):
    output = tmp_path_factory.mktemp("local")
    assert make.cli("build", "--input", archive, "--output", output).returncode == 0
    found = files.digests(output)
    assert len(found) == SHARDS + 4
    return found


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """An emulator a test, since it holds a binary and its parts in memory."""
    tools.required("fake-gcs-server")
    with servers.gcs_emulator() as url:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
        monkeypatch.setattr(storage, "_clients", {})  # A client keeps the endpoint that it began with.
        files._gcs.cache_clear()
        yield servers.make_gcs_bucket(url)
    files._gcs.cache_clear()


@pytest.fixture
def pool(bucket, tmp_path):
    with worker_pool.started(tmp_path / "pool") as pool:
        yield pool


@pytest.fixture
def prism():
    port = servers.free_port()
    with servers.serving([tools.required("prism"), f"-job_port={port}", "-serve_http=false"], port):
        yield f"127.0.0.1:{port}"


def on(job_server, pool):
    runner = ["--runner=PortableRunner", f"--job_endpoint={job_server}"]
    return [*runner, "--environment_type=EXTERNAL", f"--environment_config={pool.address}"]


def build(source, output, job_server, pool, *more):
    return ["build", "--input", source, "--output", output, "--json", *on(job_server, pool), *more]


def uploaded(archive, bucket):
    return files.put(f"{bucket}/{archive.name}", archive.read_bytes())


@contextmanager
def converting(arguments, pool):
    """Yields the driver and its worker's process id, once that worker has finished a few of the tasks."""
    with running(*arguments) as driver:
        yield driver, until(lambda: [pid for pid, tasks in pool.converted().items() if tasks >= 8], driver)[0]


def job_states(job_server):
    with grpc.insecure_channel(job_server) as channel:
        jobs = job_service.JobServiceStub(channel).GetJobs(job_api.GetJobsRequest()).job_info
    return {job.job_id: job_api.JobState.Enum.Name(job.state) for job in jobs}


def test_prism_writes_the_bytes_of_a_local_run(archive, local_digests, bucket, prism, pool):
    """The job outlasts --job_server_timeout, which is the deadline of Beam's stream of states."""
    done = make.cli(*build(uploaded(archive, bucket), f"{bucket}/out", prism, pool, "--job_server_timeout=4"))
    assert done.returncode == 0, done.stderr
    outcome = json.loads(done.stdout)
    assert (outcome["status"], outcome["count"]) == ("built", COUNT)
    assert job_states(prism) == {outcome["job_id"]: "DONE"}
    assert list(pool.converted().values()) == [TASKS]
    assert files.digests(f"{bucket}/out") == local_digests


def test_prism_writes_a_dataset_in_every_format_alike(bucket, prism, pool, tmp_path):
    source = files.put(f"{bucket}/in.tar", make.labelled_tar(24))
    options = {"write": EVERY_FORMAT, "shards": 2, "holdout": "validation=0.3"}
    outcome = beam_pipeline.rebuild(source, f"{bucket}/out", beam_args=on(prism, pool), recipe=make.SMALL, **options)
    steps.build(source, tmp_path / "local", **options)
    assert (len(outcome.splits), files.digests(outcome.folder)) == (2, files.digests(tmp_path / "local"))


def test_two_workers_share_a_job_and_write_the_same_bytes(archive, local_digests, bucket, pool):
    runner = FnApiRunner(default_environment=ExternalEnvironment(pool.address))
    with beam.Pipeline(runner, argv=["--direct_num_workers=2"]) as pipeline:
        pipeline | beam_pipeline.BuildDataset(uploaded(archive, bucket), f"{bucket}/out")
    first, second = pool.converted().values()
    assert first and second and first + second == TASKS
    assert files.digests(f"{bucket}/out") == local_digests


def test_write_examples_on_prism_gives_the_bytes_of_a_local_run(bucket, prism, pool, tmp_path):
    given = [{"name": f"{at}.jpg", "image": make.jpeg(at), "label": at % 3, "id": f"{at:03d}"} for at in range(24)]
    options = {"classes": ["a", "b", "c"], "write": "parquet,tfrecord", "shards": 2}
    with beam.Pipeline(argv=on(prism, pool)) as pipeline:
        pipeline | beam.Create(given) | beam_pipeline.WriteExamples(f"{bucket}/out", **options)
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        pipeline | beam.Create(given[::-1]) | beam_pipeline.WriteExamples(tmp_path / "local", **options)
    assert files.digests(f"{bucket}/out") == files.digests(tmp_path / "local")
    assert files.manifest(f"{bucket}/out") == files.manifest(tmp_path / "local")


def test_after_a_killed_worker_another_pool_resumes_to_the_same_bytes(
    archive, local_digests, bucket, prism, pool, tmp_path
):
    source, output = uploaded(archive, bucket), f"{bucket}/out"
    with converting(build(source, output, prism, pool), pool) as (driver, worker):
        os.kill(worker, signal.SIGKILL)
        _, errors = driver.communicate(timeout=120)
    assert driver.returncode == 3
    assert "The runner failed" in errors and "carries on where it stopped" in errors and "Traceback" not in errors
    assert MANIFEST not in files.listing(output)

    with worker_pool.started(tmp_path / "second") as second_pool:
        done = make.cli(*build(source, output, prism, second_pool))
    assert done.returncode == 0, done.stderr
    assert 0 < json.loads(done.stdout)["reused"] < COUNT  # So each pool converted some.
    assert files.digests(output) == local_digests


def test_a_bad_image_gives_the_message_of_a_local_run(bucket, prism, pool):
    members = make.images(20)
    members["img_0007.JPEG"] = members["img_0007.JPEG"][:700]
    source = files.put(
        f"{bucket}/in.tar", make.tar(members | {"labels.txt": make.label_list(make.labels_for(members))})
    )
    here = make.cli("build", "--input", source, "--output", f"{bucket}/here", "--json")
    there = make.cli(*build(source, f"{bucket}/there", prism, pool))
    assert (here.returncode, there.returncode) == (1, 1)
    assert "img_0007.JPEG" in json.loads(here.stdout)["error"]
    assert there.stdout == here.stdout
    assert there.stderr.splitlines()[-1] == here.stderr.splitlines()[-1]  # The lines before it show progress.
    assert "Warning" not in there.stderr
    assert MANIFEST not in files.listing(f"{bucket}/there")

    corrected = make.cli(*build(source, f"{bucket}/there", prism, pool, "--on-bad-image=skip"))
    assert json.loads(corrected.stdout)["count"] == 19


def test_an_interrupted_driver_cancels_its_job(archive, bucket, prism, pool):
    with converting(build(uploaded(archive, bucket), f"{bucket}/out", prism, pool), pool) as (driver, _):
        driver.terminate()
        _, errors = driver.communicate(timeout=120)
    assert driver.returncode == 128 + signal.SIGTERM and "Interrupted" in errors
    until(lambda: set(job_states(prism).values()) & {"CANCELLED", "DONE", "FAILED"})
    assert list(job_states(prism).values()) == ["CANCELLED"]
    assert MANIFEST not in files.listing(f"{bucket}/out")


def test_workers_that_run_on_after_a_cancel_publish_nothing(prism, pool, tmp_path, monkeypatch):
    """Flink's job server reports a job as cancelled, and lets it run to its end. So here nothing is cancelled."""
    monkeypatch.setattr(PortableJob, "cancel", lambda job: None)
    paths = {"input": files.put(tmp_path / "in.tar", make.labelled_tar(20)), "output": tmp_path / "out"}

    def interrupt(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        launch(dataset_settings(paths, versioned=True), on(prism, pool), shared_paths=True, report=interrupt)
    until(lambda: set(job_states(prism).values()) & {"DONE", "FAILED"})
    assert list(job_states(prism).values()) == ["FAILED"]
    assert files.published(paths["output"]) == {}


def test_a_job_on_shared_paths_finishes_without_its_driver(prism, pool, tmp_path):
    source = files.put(tmp_path / "in.tar", make.labelled_tar(20))
    done = make.cli(*build(source, tmp_path / "there", prism, pool, "--shared-paths", "--no-wait"))
    assert json.loads(done.stdout)["status"] == "submitted"
    make.cli("build", "--input", source, "--output", tmp_path / "here")
    until(lambda: set(job_states(prism).values()) & {"DONE", "FAILED"})
    assert files.digests(tmp_path / "there") == files.digests(tmp_path / "here") != {}


def test_a_job_server_that_beam_starts_ends_with_the_command(tmp_path):
    """FlinkRunner without --job_endpoint starts its own in the same way."""
    source, port = files.put(tmp_path / "in.tar", make.labelled_tar(4)), servers.free_port()
    runner = ["--runner=PrismRunner", f"--prism_location={tools.required('prism')}", f"--job_port={port}"]
    done = make.cli("build", "--input", source, "--output", tmp_path / "out", *runner, "--environment_type=LOOPBACK")
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "out" / "_work").exists()
    with pytest.raises(grpc.RpcError):
        job_states(f"127.0.0.1:{port}")
