"""Beam's options, the checks before a job is submitted, and a runner's errors."""

import os
import re
import sys

import pytest

from beam_pipeline.errors import DataError, RunnerError, UsageError
from beam_pipeline.pipeline import failures
from beam_pipeline.request import dataset_settings
from beam_pipeline.runners import beam_options, preconditions
from beam_pipeline.runners.launch import launch
from tests.support import dataflow, files, make, servers

REMOTE = {"input": "gs://bucket/in.tar", "output": "gs://bucket/out"}
DATAFLOW = {
    "runner": "DataflowRunner",
    "project": "my-project",
    "region": "us-central1",
    "temp_location": "gs://bucket/temp",
    "sdk_container_image": dataflow.IMAGE,
}
SETUP_FILE = f"--setup_file={servers.REPOSITORY / 'setup.py'}"
FROM_SOURCE = {"sdk_container_image": None, "setup_file": servers.REPOSITORY / "setup.py"}


def flags(values):
    return [f"--{name}={value}" for name, value in values.items() if value]


def check(arguments, paths=REMOTE, waits=True, shared_paths=False):
    given = beam_options.parse(arguments)
    return preconditions.check_submission(given, dataset_settings(paths), waits=waits, shared_paths=shared_paths)


@pytest.mark.parametrize(
    ("name", "runner"),
    [
        ("DirectRunner", ""),
        ("dataflow", "dataflow"),
        ("FlinkRunner", "flink"),
        ("apache_beam.runners.dataflow.DataflowRunner", "dataflow"),
    ],
)
def test_runners_go_by_any_of_their_names(name, runner):
    assert beam_options.parse(["--runner", name]).runner == runner


@pytest.mark.parametrize(
    ("given", "for_beam"),
    [
        ("--direct-num-workers=2", ("--direct_num_workers=2",)),
        ("--no_auth=true", ("--no_auth",)),
        ("--no_auth=false", ()),
        ("--use_public_ips=false", ("--no_use_public_ips",)),
        ("--job_name=false", ("--job_name=false",)),
    ],
)
def test_spellings(given, for_beam):
    assert beam_options.parse([given]).arguments == for_beam


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--runner=Datafow", "There is no runner Datafow"),
        ("--direct_num_worker=2", "Did you mean --direct_num_workers?"),
        ("--direct_num_workers=many", "invalid int value"),
        ("--zzzzzz", "See --help."),
        ("--none", "See --help."),
        ("--regoin=x", "Did you mean --region?"),
        ("--data=x", "Did you mean --dataset?"),
        ("--worker-zon=x", "Did you mean --worker_zone?"),
        ("--labels=val.txt", "Did you mean --label-file val.txt?"),
        ("b.tar", "repeat --input"),
        ("--runner=DataflowRunner --execution_retry_delay=1", "is not an option"),
        ("--runner=FlinkRunner --shard=4", "Did you mean --shards?"),
        ("--runner=FlinkRunner --execution_retry_delay=1 b.tar", "b.tar is not an option"),
        ("--runner=FlinkRunner --execution_retry_delay 1 b.tar", "b.tar is not an option"),
    ],
)
def test_wrong_options(given, message):
    with pytest.raises(UsageError) as refusal:
        beam_options.parse(given.split())
    assert message in str(refusal.value)


@pytest.mark.parametrize("runner", ["--runner=FlinkRunner", "--runner=DataflowRunner --template_location=gs://b/job"])
def test_job_servers_and_launchers_may_have_options_of_their_own(runner):
    given = beam_options.parse([*runner.split(), "--execution_retry_delay", "1"])
    assert given.arguments[-2:] == ("--execution_retry_delay", "1")
    assert given.warnings == ("Beam does not know --execution_retry_delay, and passes it to the runner.",)


@pytest.mark.parametrize(
    ("change", "paths", "message"),
    [
        ({"project": None}, {}, "Dataflow needs --project."),
        ({"region": None, "temp_location": None}, {}, "Dataflow needs --region and --temp_location."),
        ({"temp_location": "/tmp"}, {}, "such as gs://BUCKET/temp, not /tmp."),
        ({"temp_location": "gs://bucket"}, {}, "such as gs://BUCKET/temp"),
        ({"sdk_container_image": None}, {}, "workers need this package"),
        ({"sdk_container_image": None, "template_location": "gs://bucket/job"}, {}, "workers need this package"),
        ({"setup_file": "/nowhere/setup.py"}, {}, "/nowhere/setup.py does not exist"),
        ({"dataflow_job_file": "gs://b/job", "template_location": "gs://b/job"}, {}, "are mutually exclusive"),
        ({}, {"input": ["gs://bucket/a.tar", "/data/b.tar"]}, "/data/b.tar is a path on this machine"),
        ({"sdk_container_image": "apache/beam_python3.10_sdk:2.78.0"}, {}, "has Python 3.10"),
        (FROM_SOURCE, {"output": "s3://bucket/out"}, "s3://bucket/out needs boto3 on the workers"),
        (FROM_SOURCE, {"label_file": "s3://bucket/val.txt"}, "s3://bucket/val.txt needs boto3"),
        (FROM_SOURCE, {"recipe": "mlperf"}, "The recipe mlperf needs opencv-python-headless"),
        ({}, {"output": "/data/out"}, "/data/out is a path on this machine"),
        ({"environment_type": "LOOPBACK"}, {"label_file": "/data/val.txt"}, "pass --shared-paths"),
    ],
)
def test_nothing_reaches_dataflow_when_a_check_fails(change, paths, message):
    with dataflow.serving() as service, pytest.raises(UsageError) as refusal:
        launch(dataset_settings(REMOTE | paths), [*flags(DATAFLOW | change), *service.arguments], waits=False)
    assert message in str(refusal.value)
    assert not service.created


def test_paths_that_workers_can_reach_pass():
    check(flags(DATAFLOW), REMOTE | {"input": "https://example.org/in.tar", "label_file": "a/member.txt"})
    check(flags(DATAFLOW), REMOTE | {"output": "/data/out"}, shared_paths=True)
    check(["--runner=FlinkRunner", "--environment_type=LOOPBACK"], REMOTE | {"output": "/data/out"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--runner=PortableRunner", "Pass --job_endpoint"),
        ("--runner=DaskRunner", "needs a scheduler"),
        ("--runner Dask --dask-client-address=tcp://localhost:8786", "would end the job, since Dask"),
        ("--runner=FlinkRunner --flink_master=localhost:8081", "would end the job server"),
        ("--runner=FlinkRunner --job_endpoint=localhost:8099 --environment_type=LOOPBACK", "would end the workers"),
    ],
)
def test_a_job_that_nobody_waits_for_must_outlive_the_driver(given, message):
    with pytest.raises(UsageError, match=message):
        check(given.split(), waits=False)


def test_workers_that_may_have_the_extras_pass():
    on_s3 = REMOTE | {"output": "s3://bucket/out"}
    assert check([*flags(DATAFLOW), SETUP_FILE], on_s3) == []
    assert check([*flags(DATAFLOW | FROM_SOURCE), "--requirements_file=more.txt"], on_s3) == []


def test_our_image_is_taken_to_have_the_dockerfiles_python_unless_its_tag_says_otherwise(monkeypatch):
    dockerfile = (servers.REPOSITORY / "deploy/Dockerfile").read_text()
    assert set(re.findall(r"python:?(3\.\d+)", dockerfile)) == {preconditions.IMAGE_PYTHON}
    monkeypatch.setattr(preconditions, "IMAGE_PYTHON", "3.10")
    with pytest.raises(UsageError, match=r"has Python 3\.10") as refusal:
        check(flags(DATAFLOW | {"sdk_container_image": "registry.example/imagenet-beam:1"}))
    tag = str(refusal.value).rpartition(" ")[2].removesuffix(".")
    assert check(flags(DATAFLOW | {"sdk_container_image": f"registry.example/imagenet-beam{tag}"})) == []
    assert check(flags(DATAFLOW | {"sdk_container_image": "registry.example/another:1"})) == []


def test_flink_takes_a_setup_file_only_with_a_shared_volume():
    flink = ["--runner=FlinkRunner", "--flink_master=flink.example:8081", SETUP_FILE]
    with pytest.raises(UsageError, match="name it with --artifacts_dir"):
        check(flink)
    assert check([*flink, "--artifacts_dir=/shared"]) == []
    (warning,) = check(flink, shared_paths=True)
    assert "name it with --artifacts_dir" in warning
    (warning,) = check(["--runner=PortableRunner", "--job_endpoint=flink.example:8099", SETUP_FILE])
    assert "If the job server is Flink's" in warning


@pytest.mark.parametrize(("python", "warnings"), [(preconditions.IMAGE_PYTHON, 0), ("3.14", 1)])
def test_a_pool_of_workers_that_may_have_another_python_gets_a_warning(monkeypatch, python, warnings):
    monkeypatch.setattr(preconditions, "_our_python", lambda: python)
    said = check(["--runner=FlinkRunner", "--environment_type=EXTERNAL", "--environment_config=localhost:50000"])
    assert ["This is Python 3.14" in line for line in said] == [True] * warnings


@pytest.mark.parametrize(
    ("option", "kind", "message"),
    [
        ("--dask_client_address=tcp://127.0.0.1", UsageError, "Dask cannot use tcp://127.0.0.1: "),
        ("--dask_client_address=http://127.0.0.1:{port}", UsageError, "such as tcp://HOST:8786"),
        ("--dask_client_address=tls://127.0.0.1:{port}", UsageError, "Dask cannot use tls://.*client.cert"),
        ("--dask_scheduler_file={folder}/mistyped.json", RunnerError, "mistyped.json does not exist"),
        ("--dask_scheduler_file={folder}/in.tar", RunnerError, "in.tar holds no scheduler's address"),
    ],
)
def test_a_wrong_way_to_the_dask_scheduler_is_named(tmp_path, monkeypatch, option, kind, message):
    monkeypatch.setattr("beam_pipeline.runners.dask.cluster.MAX_SECONDS_WITHOUT_FILE", 0)
    settings = dataset_settings({"input": files.put(tmp_path / "in.tar", make.labelled_tar(1)), "output": tmp_path})
    option = option.format(port=servers.free_port(), folder=tmp_path)
    with pytest.raises(kind, match=message):
        launch(settings, ["--runner=DaskRunner", option], shared_paths=True)
    assert os.listdir(tmp_path) == ["in.tar"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--dask-client-address=tcp://localhost:8786", "need --runner=DaskRunner"),
        ("--runner=DaskRunner --dask_client_address=tcp://localhost:8786 --dask_scheduler_file=a.json", "not both"),
        ("--runner=DaskRunner --dask_scheduler_file=a.json --dask_npartitions=0", "with 1 or more"),
    ],
)
def test_options_for_dask_that_would_be_ignored_are_refused(given, message):
    with pytest.raises(UsageError, match=message):
        check(given.split())


def test_dask_needs_opencv_here_for_its_recipe(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(UsageError, match="The recipe mlperf needs OpenCV"):
        launch(dataset_settings(REMOTE | {"recipe": "mlperf"}), ["--runner=DaskRunner"])


def test_dask_without_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UsageError, match="needs the extra `dask`"):
        beam_options.parse(["--runner=DaskRunner"])


@pytest.mark.slow
def test_a_job_server_that_is_not_there(tmp_path):
    address = f"127.0.0.1:{servers.free_port()}"
    runner = ["--runner=PortableRunner", f"--job_endpoint={address}", "--job_server_timeout=1"]
    done = make.cli("build", "--input", tmp_path / "in.tar", "--output", tmp_path, "--shared-paths", *runner)
    assert done.returncode == 3 and f"No job server answers at {address}" in done.stderr
    assert not list(tmp_path.iterdir())


def test_an_error_keeps_its_kind_and_message_inside_a_traceback():
    error = DataError("in.tar: a [odd] name\ndoes not decode.")
    found = failures.unwrap(RuntimeError(f"Job failed:\nTraceback\nDataError: {failures.wrap(error)} [while running]"))
    assert (type(found), str(found)) == (DataError, str(error))


def test_a_foreign_traceback_is_cut_to_its_ends():
    text = "Job failed:\n" + '  File "worker.py", line 1\n' * 30 + "ModuleNotFoundError: No module named 'numba'"
    message = str(failures.unwrap(RuntimeError(text)))
    assert message.startswith("The runner failed: Job failed: ... ModuleNotFoundError: No module named 'numba'. ")
