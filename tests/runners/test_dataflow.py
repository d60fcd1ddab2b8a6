"""What can be checked of Dataflow without it: the requests, the staged files, and that the staged graph runs."""

import json
import signal
import time
from contextlib import contextmanager

import pytest
from google.cloud.dataflow_v1beta3 import Job, JobState, JobType

import beam_pipeline
from beam_pipeline.channel import Channel
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import RunnerError, StorageError, UsageError
from beam_pipeline.pipeline import failures
from beam_pipeline.request import dataset_settings
from beam_pipeline.runners import remote
from beam_pipeline.runners.launch import launch
from tests.support import dataflow, drivers, files, installs, make

JOBS = "/v1b3/projects/my-project/locations/us-central1/jobs"
CONTAINER = f"--sdk_container_image={dataflow.IMAGE}"
ARCHIVE = make.labelled_tar(6)


@pytest.fixture
def service():
    with dataflow.serving() as service:
        yield service


@pytest.fixture
def runner(gcs, service):
    place = ["--project=my-project", "--region=us-central1", f"--temp_location={gcs}/temp"]
    no_pip_freeze = "--experiments=disable_logging_submission_environment"
    return ["--runner=DataflowRunner", *place, no_pip_freeze, *service.arguments]


@pytest.fixture
def paths(gcs):
    return {"input": files.put(f"{gcs}/in.tar", ARCHIVE), "output": f"{gcs}/out"}


@pytest.fixture(scope="module")
def local_digests(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    beam_pipeline.build(files.put(folder / "in.tar", ARCHIVE), folder / "out")
    return files.digests(folder / "out")


def build(paths, *more):
    return ["build", "--input", paths["input"], "--output", paths["output"], "--json", *more]


@contextmanager
def waiting(arguments):
    """Yields the command line's process once it has submitted its job."""
    with drivers.running(*arguments) as driver:
        assert driver.stderr.readline() == f"Submitted the job {dataflow.JOB_ID}.\n"
        assert driver.stderr.readline().startswith("https://")
        yield driver


@pytest.mark.slow
def test_the_create_job_request_for_a_custom_container(service, runner, paths):
    done = make.cli(*build(paths, *runner, CONTAINER, "--split=Val_2.x", "--max-num-workers=9", "--no-wait"))
    outcome = json.loads(done.stdout)
    assert (done.returncode, outcome["status"], outcome["job_id"]) == (0, "submitted", dataflow.JOB_ID)
    assert done.stderr.splitlines() == [
        f"Submitted the job {dataflow.JOB_ID}.",
        f"https://console.cloud.google.com/dataflow/jobs/us-central1/{dataflow.JOB_ID}?project=my-project",
    ]
    ((path, body),) = service.created
    job = Job.from_json(body)
    (workers,) = job.environment.worker_pools
    assert (path, job.type_) == (JOBS, JobType.JOB_TYPE_BATCH)
    assert job.name.startswith("imagenet-beam-val-2-x-")
    assert [image.container_image for image in workers.sdk_harness_container_images] == [dataflow.IMAGE]
    assert (workers.autoscaling_settings.max_num_workers, list(workers.packages)) == (9, [])
    assert files.listing(paths["output"]) == []


@pytest.mark.slow
def test_the_staged_source_distribution_runs_the_staged_graph(
    service, runner, paths, gcs, local_digests, tmp_path, monkeypatch
):
    monkeypatch.chdir(installs.source_copy(tmp_path / "source"))
    launch(dataset_settings(paths), [*runner, "--setup_file=setup.py"], waits=False)
    (workers,) = Job.from_json(service.created[0][1]).environment.worker_pools
    assert [package.name for package in workers.packages] == ["workflow.tar.gz"]

    sdist = files.put(tmp_path / "workflow.tar.gz", dataflow.staged(gcs, "workflow.tar.gz"))
    ran = dataflow.run_graph(gcs, installs.installed(sdist, tmp_path / "worker") / "python")
    assert ran.returncode == 0, ran.stderr.decode()
    assert files.digests(paths["output"]) == local_digests


def test_a_source_distribution_that_cannot_be_built_is_wrong_usage(service, runner, paths, tmp_path):
    setup_file = files.put(tmp_path / "setup.py", "raise SystemExit(1)")
    with pytest.raises(UsageError, match="pip install --upgrade build setuptools"):
        launch(dataset_settings(paths), [*runner, f"--setup_file={setup_file}"])
    assert not service.created


@pytest.mark.slow
def test_the_template_writes_a_job_that_builds_without_a_driver(service, paths, gcs, local_digests):
    parameters = paths | {"sdk_container_image": dataflow.IMAGE, "md5": "true", "on_bad_image": "skip"}
    job = dataflow.launch_template(parameters, gcs, service)
    assert job["name"] == "from-template" and dataflow.IMAGE in json.dumps(job)
    assert not service.created and files.listing(paths["output"]) == []

    assert dataflow.run_graph(gcs).returncode == 0
    assert files.digests(paths["output"]) == local_digests
    assert files.manifest(paths["output"])["binary_md5"]


@pytest.mark.slow
def test_the_graph_stays_small_for_the_whole_training_set(service, runner, gcs, tmp_path):
    archives = [f"{gcs}/imagenet/train/images-{number:04d}-of-1024.tar" for number in range(1024)]
    labels = make.label_list((f"n{number % 1000:08d}_{number}.JPEG", number % 1000) for number in range(1_281_167))
    given = {"input": archives, "label_file": files.put(tmp_path / "train.txt", labels), "output": f"{gcs}/out"}
    launch(dataset_settings(given | {"split": "train"}), [*runner, CONTAINER], waits=False, shared_paths=True)
    size = len(service.created[0][1]) + len(dataflow.staged(gcs, "pipeline.pb"))
    print(f"The request and the graph take {size:,} bytes.")
    assert size < 500_000  # Dataflow's limit is 10 MB.


@pytest.mark.slow
def test_a_driver_that_waits_reports_the_outcome(service, runner, paths, gcs, local_digests):
    with waiting(build(paths, *runner, CONTAINER)) as driver:
        assert dataflow.run_graph(gcs).returncode == 0
        service.state = "JOB_STATE_DONE"
        outcome = json.loads(driver.communicate(timeout=120)[0])
    assert (driver.returncode, outcome["status"], outcome["count"]) == (0, "built", 6)
    assert files.digests(paths["output"]) == local_digests


@pytest.mark.slow
def test_a_fault_in_the_data_cancels_the_job_before_it_is_retried(service, runner, paths, gcs):
    files.put(paths["input"], make.tar({"a.JPEG": make.jpeg()[:700], "labels.txt": b"a.JPEG 0\n"}))
    with waiting(build(paths, *runner, CONTAINER)) as driver:
        assert dataflow.run_graph(gcs).returncode != 0
        outcome = json.loads(driver.communicate(timeout=120)[0])
    with pytest.raises(beam_pipeline.Error) as locally:
        beam_pipeline.build(**paths)
    assert (driver.returncode, outcome["error"]) == (1, str(locally.value))
    assert len(service.updated) == 1


@pytest.mark.slow
def test_an_interrupted_driver_cancels_its_job_which_publishes_nothing_if_it_starts(service, runner, paths, gcs):
    service.state, service.cancels_to_refuse = "JOB_STATE_PENDING", 1
    with waiting(build(paths, *runner, CONTAINER)) as driver:
        driver.terminate()
        assert driver.wait(120) == 128 + signal.SIGTERM
        assert f"gcloud dataflow jobs cancel {dataflow.JOB_ID} --project=my-project" in driver.stderr.read()
    ((path, body),) = service.updated
    assert (path, Job.from_json(body).requested_state) == (f"{JOBS}/{dataflow.JOB_ID}", JobState.JOB_STATE_CANCELLED)
    assert b"The run was interrupted" in dataflow.run_graph(gcs).stderr
    assert files.published(paths["output"]) == {}


@pytest.mark.slow
def test_a_refused_job_gives_the_reason(service, runner, paths):
    service.refusal = "The caller lacks dataflow.jobs.create"
    with pytest.raises(RunnerError, match=r"^The job was not submitted: 403 .*lacks dataflow\.jobs\.create\.$"):
        launch(dataset_settings(paths), [*runner, CONTAINER])


@pytest.fixture
def watch(runner, paths, monkeypatch):
    """Submits the job from this process, calls `then`, and returns the error and what the driver said."""
    monkeypatch.setattr(remote, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(remote, "STOP_CHECK_SECONDS", 0)

    def watch(then=lambda: None, raises=RunnerError):
        said = []

        def report(line):
            said.append(line)
            if line.startswith("https://"):
                then()

        with pytest.raises(raises) as caught:
            launch(dataset_settings(paths), [*runner, CONTAINER], report=report)
        return str(caught.value), said[2:]

    return watch


def interrupt():
    raise KeyboardInterrupt


def test_the_services_warnings_and_errors_are_relayed_once_despite_a_429(service, watch, paths):
    quota = "Quota 'CPUS' exceeded. Limit: 8.0 in region us-central1."
    service.messages = [("WARNING", "Unable to pull the image"), ("ERROR", quota), ("ERROR", "Workflow failed.")]
    service.state, service.poll_faults = "JOB_STATE_FAILED", [429, 429, 429]
    error, said = watch()
    assert said == ["Dataflow: Unable to pull the image.", f"Dataflow: {quota}", "Dataflow: Workflow failed."]
    assert error.startswith(f"The job {dataflow.JOB_ID} failed: {quota} Workflow failed.")
    assert (service.poll_faults, service.updated, files.listing(paths["output"])) == ([], [], [])


def test_our_own_error_comes_through_the_services_messages(service, watch):
    ours = failures.wrap(StorageError("gs://bucket/in.tar: no answer."))
    service.state, service.messages = "JOB_STATE_FAILED", [("ERROR", f"Traceback\n{ours}"), ("ERROR", "Gave up.")]
    assert watch(raises=StorageError) == ("gs://bucket/in.tar: no answer.", ["Dataflow: Gave up."])


def test_a_job_that_is_lost_from_sight_is_named_and_left_to_finish(service, watch, paths, monkeypatch):
    monkeypatch.setattr(remote, "MAX_UNSEEN_SECONDS", 1)
    service.poll_faults = [429] * 10_000
    error, _ = watch()
    assert error.startswith(f"Lost sight of the job {dataflow.JOB_ID}: ")
    assert f"gcloud dataflow jobs describe {dataflow.JOB_ID}" in error
    assert (service.updated, files.listing(paths["output"])) == ([], [])


def test_a_job_that_cannot_be_cancelled_leaves_the_command_and_the_stop_mark(service, watch, paths, monkeypatch):
    monkeypatch.setattr(remote, "MAX_CANCEL_SECONDS", 0.5)
    service.state, service.cancels_to_refuse = "JOB_STATE_PENDING", 10_000
    _, said = watch(interrupt, raises=KeyboardInterrupt)
    assert "was not cancelled" in said[-1] and f"gcloud dataflow jobs cancel {dataflow.JOB_ID}" in said[-1]
    assert [path.rpartition("/")[2] for path in files.listing(paths["output"])] == ["failure.json"]


def test_a_job_that_someone_else_cancels_gets_a_stop_mark_too(service, watch, paths):
    service.state = "JOB_STATE_CANCELLED"
    assert "was cancelled from elsewhere" in watch()[0]
    assert [path.rpartition("/")[2] for path in files.listing(paths["output"])] == ["failure.json"]


def test_a_slow_bucket_is_not_taken_for_a_silent_runner(service, watch, monkeypatch):
    looks = iter([lambda: time.sleep(1.5), lambda: None, lambda: setattr(service, "state", "JOB_STATE_CANCELLED")])
    monkeypatch.setattr(remote, "MAX_UNSEEN_SECONDS", 1)
    monkeypatch.setattr(remote, "POLL_SECONDS", 0.3)
    monkeypatch.setattr(Channel, "failure", lambda self: next(looks, lambda: None)())
    assert "was cancelled from elsewhere" in watch()[0]


def test_a_slow_bucket_does_not_hold_up_the_cancelling(service, watch, monkeypatch):
    cancelled_meanwhile = []

    def leave_mark_slowly(self, reason):
        drivers.until(lambda: service.updated)
        cancelled_meanwhile.append(True)

    monkeypatch.setattr(remote, "MARK_HEAD_START_SECONDS", 0.05)
    monkeypatch.setattr(Channel, "fail", leave_mark_slowly)
    _, said = watch(interrupt, raises=KeyboardInterrupt)
    assert cancelled_meanwhile and "no stop mark could be left" in said[-1]


@pytest.mark.parametrize(("refusals", "left"), [(0, []), (10_000, ["failure.json"])])
def test_a_workers_failure_stays_as_a_mark_while_the_job_runs(service, watch, paths, monkeypatch, refusals, left):
    channel = Channel(f"{paths['output']}/_work/validation/run")
    monkeypatch.setattr(Workspace, "new_channel", lambda self: channel.folder)
    monkeypatch.setattr(remote, "MAX_CANCEL_SECONDS", 0.1)
    service.cancels_to_refuse = refusals
    assert watch(lambda: channel.fail(StorageError("No room.")), raises=StorageError)[0] == "No room."
    assert [path.rpartition("/")[2] for path in files.listing(paths["output"])] == left


def test_an_interrupted_submission_leaves_a_mark_and_says_so(runner, paths, monkeypatch):
    said = []
    monkeypatch.setattr(remote, "submit", lambda *_: interrupt())
    with pytest.raises(KeyboardInterrupt):
        launch(dataset_settings(paths), [*runner, CONTAINER], report=said.append)
    assert "may have got the job already" in said[-1]
    assert [path.rpartition("/")[2] for path in files.listing(paths["output"])] == ["failure.json"]


def test_a_driver_that_cannot_write_to_the_output_submits_nothing(service, runner, paths):
    with pytest.raises(StorageError, match=r"^No job was submitted, .* gs://no-such-bucket/out too"):
        launch(dataset_settings(paths | {"output": "gs://no-such-bucket/out"}), [*runner, CONTAINER])
    assert not service.created
