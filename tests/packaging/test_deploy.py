"""The files in deploy/ agree with the package, and the command line that each holds works."""

import json
import os
import re
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import hcl2
import pytest
import yaml
from google.cloud.dataflow_v1beta3 import TemplateMetadata

import beam_pipeline
from beam_pipeline.cli import arguments, commands
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.runners import beam_options, preconditions
from tests.support import dataflow, datasets, files, make
from tests.support.servers import REPOSITORY

DEPLOY = REPOSITORY / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
SERVICE = (DEPLOY / "schedule/systemd/imagenet-beam-rebuild.service").read_text()


def pod_command(path):
    """The command line of the one container in the file's last Job or CronJob."""
    *_, document = yaml.safe_load_all((DEPLOY / path).read_text())
    job = document["spec"].get("jobTemplate", document)
    (container,) = job["spec"]["template"]["spec"]["containers"]
    return container["command"] + container["args"]


def service_command(folder, **overrides):
    """The command line and the environment that systemd would use, with the program installed in `folder`."""
    unit = SERVICE.replace("\\\n", " ")
    variables = dict(re.findall(r'^Environment="?(\w+)=(.*?)"?$', unit, re.MULTILINE))
    assert overrides.keys() <= variables.keys()
    variables |= overrides
    command = []
    for word in shlex.split(re.search(r"^ExecStart=(.+)$", unit, re.MULTILINE)[1]):
        # To systemd, a word $NAME is split at spaces, ${NAME} is not, and $$ is a dollar sign.
        if re.fullmatch(r"\$\w+", word):
            command += variables[word[1:]].split()
        else:
            word = word.replace("/opt/imagenet-beam/bin", str(folder))
            command.append(re.sub(r"\$\$|\$\{(\w+)\}", lambda found: variables[found[1]] if found[1] else "$", word))
    return command, variables


def versions(pattern):
    """Wherever a deployment file or a page of the docs gives one."""
    paths = [*DEPLOY.glob("Dockerfile"), *DEPLOY.rglob("*.yaml"), *REPOSITORY.glob("docs/*.md")]
    return {version for path in paths for version in re.findall(pattern, path.read_text())}


def assert_rebuilds(command, root):
    program = Path(sys.executable).parent / command[0]  # An absolute path stays as it is.
    for status in ("built", "unchanged"):
        done = subprocess.run([program, *command[1:]], capture_output=True, text=True, timeout=240)
        assert (done.returncode, json.loads(done.stdout)["status"]) == (0, status), done.stderr
    assert_current(root)


def put_dataset(folder):
    """The schedules' config, and its inputs in `folder`/sources. Returns the config's URL."""
    for split in ("train", "validation"):
        files.put(f"{folder}/sources/{split}.tar", make.labelled_tar(4))
    return files.put(f"{folder}/dataset.toml", (DEPLOY / "schedule/dataset.toml").read_text())


def assert_current(root):
    for split in ("train", "validation"):
        verdict = beam_pipeline.verify(root, split)
        assert (verdict.sound, verdict.count, verdict.folder) == (True, 4, datasets.current(root))


def test_images_have_the_packages_versions():
    pinned = re.search(r"^apache-beam==(.+)$", (REPOSITORY / "constraints.txt").read_text(), re.MULTILINE)[1]
    assert versions(r"apache/beam_[\w.]+:([\d.]+)") == {pinned}
    assert versions(r"imagenet-beam:([\d.]*\d)") == {metadata.version("imagenet-beam")}
    assert (
        len(versions(r"(?:flink:|beam_flink)(\d\.\d+)") | {x.replace("_", ".") for x in versions(r" v(\d_\d+)")}) == 1
    )
    assert len(set(re.findall(r"python:?3\.?(\d+)", DOCKERFILE))) == 1


def test_the_image_is_given_every_file_that_it_copies():
    copies = re.findall(r"^COPY (?!--from)(.+) (\S+)$", DOCKERFILE, re.MULTILINE)
    sources = {source for names, _ in copies for source in names.split()}
    assert sources == set(re.findall(r"^!(.+)$", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE))
    assert all((REPOSITORY / source).exists() for source in sources)
    folder = re.search(r"^WORKDIR (.+)$", DOCKERFILE, re.MULTILINE)[1]
    assert f"FLEX_TEMPLATE_PYTHON_PY_FILE={folder}/{dict(copies)['deploy/dataflow/main.py']}\n" in DOCKERFILE


def test_the_template_offers_every_option():
    TemplateMetadata.from_json((dataflow.TEMPLATE / "metadata.json").read_text())  # Refuses an unknown field.
    # A dry run would stay in the launcher, which expects a job.
    options = OPTIONS.keys() - {"dry_run"}
    assert dataflow.PARAMETERS.keys() == options | {"command", "keep", "config", "dataset", "sdk_container_image"}
    for option in map(OPTIONS.get, options - {"output"}):
        choices = option.choices or (("true", "false") if option.kind is bool else ())
        regexes = [f"^({'|'.join(choices)})$"] if choices else ["^[0-9]+$"] if option.kind is int else None
        assert dataflow.PARAMETERS[option.name].get("regexes") == regexes, option.name


def test_the_flink_jobs_command_passes_every_check():
    ours, beams = arguments.parse(pod_command("flink/build.yaml")[1:])
    given = beam_options.parse(beams)
    preconditions.check_submission(given, commands.settings_of(ours), waits=True, shared_paths=False)
    *_, service = yaml.safe_load_all((DEPLOY / "flink/cluster.yaml").read_text())
    offered = {f"{service['metadata']['name']}:{port['port']}" for port in service["spec"]["ports"]}
    assert ({given.values["job_endpoint"], given.values["artifact_endpoint"]}, given.warnings) == (offered, ())


@pytest.mark.slow
def test_the_cronjobs_command(gcs):
    put_dataset(gcs)
    command = [word.replace("gs://my-bucket", gcs) for word in pod_command("schedule/kubernetes/cronjob.yaml")]
    assert_rebuilds(command, f"{gcs}/dataset")


@pytest.mark.slow
def test_the_systemd_services_command(tmp_path):
    paths = {"CONFIG": put_dataset(tmp_path / "my data"), "INPUT": f"{tmp_path}/my data/sources"}
    command, _ = service_command(Path(sys.executable).parent, **paths, OUTPUT=str(tmp_path / "out"))
    # Without RETRY_PAUSES in its environment, a failure shows at once.
    assert_rebuilds(command, tmp_path / "out")


@pytest.mark.parametrize(
    ("attempts", "code"),
    [
        (["exit 0"], 0),
        (["exit 1"], 1),
        (["exit 2"], 2),
        (["exit 3", "kill -KILL $$", "exit 0"], 0),
        (["exit 3", "exit 1"], 1),
        (["exit 3"] * 4, 3),
    ],
)
def test_the_systemd_service_retries_what_a_retry_can_mend(attempts, code, tmp_path):
    """Stand-ins for the program and for `sleep` write down their calls. Each attempt ends as its line says."""
    (tmp_path / "attempts").write_text("\n".join(attempts))
    stand_ins = {
        "imagenet-beam": 'echo "$1" >> calls; eval "$(sed -n "$(grep -c rebuild calls)p" attempts)"',
        "sleep": 'echo "sleep $1" >> calls',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    command, variables = service_command(tmp_path)
    done = subprocess.run(command, env=variables | {"PATH": f"{tmp_path}:{os.defpath}"}, cwd=tmp_path, timeout=60)
    assert done.returncode == code
    assert (tmp_path / "calls").read_text() == "sleep 10m\n".join(["rebuild\n"] * len(attempts))


def test_the_systemd_service_can_always_be_started_by_hand():
    """A start limit would count manual starts, and Restart= without one would never give up."""
    assert re.findall(r"^(?:StartLimit|Restart)\w*=.*", SERVICE, re.MULTILINE) == []


@pytest.mark.slow
def test_the_parameters_that_cloud_scheduler_sends(gcs):
    """tests/integration/test_validators.py checks the whole request, as Terraform renders it."""
    values = {
        "${var.config}": put_dataset(gcs),
        "${var.input}": f"{gcs}/sources",
        "${var.image}": dataflow.IMAGE,
        "${tostring(var.keep)}": "3",
        "${google_storage_bucket.datasets.url}": gcs,
    }
    (block,) = hcl2.loads((DEPLOY / "schedule/terraform/main.tf").read_text())["locals"]
    parameters = {name: values.get(value, value.strip('"')) for name, value in block["parameters"].items()}
    with dataflow.serving() as service:
        dataflow.launch_template(parameters, gcs, service)
    assert dataflow.run_graph(gcs).returncode == 0
    assert_current(gcs)
