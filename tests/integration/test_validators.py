"""Each deployment file, checked offline by the validator of its kind. Nothing is deployed."""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from google.cloud.dataflow_v1beta3 import LaunchFlexTemplateRequest

from tests.packaging import manual
from tests.support import dataflow, installs, tools
from tests.support.servers import REPOSITORY

pytestmark = pytest.mark.integration

DEPLOY = REPOSITORY / "deploy"
IMAGE = "us-central1-docker.pkg.dev/my-project/images/imagenet-beam:1"

# `terraform test` applies the module to a mock of the provider, which checks values and calls nothing.
TERRAFORM_TEST = f"""
mock_provider "google" {{
  mock_resource "google_service_account" {{
    defaults = {{
      email  = "account@my-project.iam.gserviceaccount.com"
      member = "serviceAccount:account@my-project.iam.gserviceaccount.com"
      name   = "projects/my-project/serviceAccounts/account@my-project.iam.gserviceaccount.com"
    }}
  }}
  mock_resource "google_storage_bucket" {{
    defaults = {{ url = "gs://made" }}
  }}
  mock_resource "google_project_iam_custom_role" {{
    defaults = {{ name = "projects/my-project/roles/made" }}
  }}
  mock_data "google_iam_role" {{
    defaults = {{
      included_permissions = [
        "dataflow.workItems.lease", "logging.logEntries.create",
        "storage.buckets.get", "storage.objects.create", "storage.objects.get",
      ]
    }}
  }}
}}
variables {{
  project     = "my-project"
  region      = "us-central1"
  image       = "{IMAGE}"
  template    = "gs://templates/imagenet-beam.json"
  input       = "gs://archives/images.tar"
  options     = {{ split = "train", label_file = "gs://labels/train.txt", classes = "gs://archives/classes.txt" }}
  alert_email = "team@example.org"
}}
run "defaults" {{}}
run "chosen" {{
  variables {{
    config       = "gs://configs/dataset.toml"
    num_workers  = 2
    read_buckets = ["more"]
  }}
}}
run "too_many_workers" {{
  command = plan
  variables {{
    num_workers = 9
  }}
  expect_failures = [google_cloud_scheduler_job.rebuild]
}}
"""


def validate(tool, *arguments, **variables):
    return installs.run(tools.required(tool), *arguments, env=os.environ | variables)


@pytest.fixture(scope="module")
def terraform(tmp_path_factory):
    """Runs Terraform in a copy of the module, with the provider that was installed beside it."""
    module = shutil.copytree(DEPLOY / "schedule/terraform", tmp_path_factory.mktemp("terraform") / "module")
    (module / "apply.tftest.hcl").write_text(TERRAFORM_TEST)

    def run(*arguments):
        return validate("terraform", f"-chdir={module}", *arguments, CHECKPOINT_DISABLE="1")

    run("init", f"-plugin-dir={Path(tools.required('terraform')).resolve().parents[1] / 'plugins'}")
    return run


@pytest.fixture(scope="module")
def applied(terraform):
    """For each run of TERRAFORM_TEST that applies the module, the values of its resources by address."""
    events = map(json.loads, terraform("test", "-json", "-verbose").splitlines())
    return {
        event["@testrun"]: {item["address"]: item["values"] for item in event["test_state"]["root_module"]["resources"]}
        for event in events
        if "test_state" in event
    }


def launch_parameter(made):
    (target,) = made["google_cloud_scheduler_job.rebuild"]["http_target"]
    return LaunchFlexTemplateRequest.from_json(base64.b64decode(target["body"])).launch_parameter


def test_the_terraform_module(terraform):
    terraform("fmt", "-check", "-diff", *(path.name for path in DEPLOY.glob("schedule/terraform/*.tf")))
    assert json.loads(terraform("validate", "-json"))["diagnostics"] == []


def test_the_request_that_cloud_scheduler_sends(applied):
    made = applied["defaults"]
    (target,) = made["google_cloud_scheduler_job.rebuild"]["http_target"]
    launch = launch_parameter(made)
    assert target["uri"].endswith("/v1b3/projects/my-project/locations/us-central1/flexTemplates:launch")
    assert launch.container_spec_gcs_path == "gs://templates/imagenet-beam.json"
    assert (launch.parameters["command"], launch.parameters["split"]) == ("rebuild", "train")
    assert set(launch.parameters) <= set(dataflow.PARAMETERS) - {"config"}
    assert launch_parameter(applied["chosen"]).parameters["config"] == "gs://configs/dataset.toml"
    assert made['google_storage_bucket_iam_member.worker["input"]']["bucket"] == "archives"
    assert made["google_artifact_registry_repository_iam_member.worker"]["repository"] == "images"


@pytest.mark.parametrize(("run", "workers"), [("defaults", 8), ("chosen", 2)])
def test_a_scheduled_job_has_a_starting_number_of_workers(applied, run, workers):
    environment = launch_parameter(applied[run]).environment
    assert (environment.num_workers, environment.max_workers) == (workers, 8)


def test_no_role_on_the_project_reaches_storage(applied):
    made = applied["defaults"]
    roles = {values["role"] for address, values in made.items() if address.startswith("google_project_iam_member.")}
    custom = made["google_project_iam_custom_role.worker"]
    assert roles == {"roles/dataflow.developer", custom["name"]}
    assert sorted(custom["permissions"]) == ["dataflow.workItems.lease", "logging.logEntries.create"]


def test_the_worker_reaches_only_the_buckets_that_it_needs(applied):
    grants = [
        (values["bucket"], values["role"].removeprefix("roles/storage."))
        for address, values in applied["chosen"].items()
        if address.startswith("google_storage_bucket_iam_member.worker")
    ]
    assert sorted(grants) == [
        ("archives", "objectViewer"),
        ("configs", "objectViewer"),
        ("labels", "objectViewer"),
        ("more", "objectViewer"),
        ("my-project-imagenet-beam", "objectUser"),
        ("my-project-imagenet-beam-temp", "legacyBucketReader"),
        ("my-project-imagenet-beam-temp", "objectUser"),
        ("templates", "objectViewer"),
    ]


def test_the_alert_watches_the_launcher_and_the_job(applied):
    (condition,) = applied["defaults"]["google_monitoring_alert_policy.failure"]["conditions"]
    query = condition["condition_matched_log"][0]["filter"]
    assert '(log_id("dataflow.googleapis.com/job-message") OR log_id("dataflow.googleapis.com/launcher"))' in query
    assert query.count("(") == query.count(")")


def test_the_manual_enables_the_api_of_every_resource(applied):
    apis = {
        "google_artifact_registry": "artifactregistry",
        "google_cloud_scheduler": "cloudscheduler",
        "google_iam_role": "iam",
        "google_monitoring": "monitoring",
        "google_project_iam_custom_role": "iam",
        "google_project_iam_member": "cloudresourcemanager",
        "google_service_account": "iam",
        "google_storage": "storage",
    }
    enabled = manual.enabled_apis("dataflow.md") | manual.enabled_apis("scheduling.md")
    for address in applied["defaults"]:
        needed = {api for prefix, api in apis.items() if address.removeprefix("data.").startswith(prefix)}
        assert needed and needed <= enabled, address


def test_the_dockerfile():
    validate("hadolint", DEPLOY / "Dockerfile")


def test_the_cloud_build_file():
    validate("check-jsonschema", "--builtin-schema=vendor.cloudbuild", DEPLOY / "dataflow/cloudbuild.yaml")


def test_the_compose_file(tmp_path):
    arguments = ["--file", DEPLOY / "flink/compose.yaml", "--profile=driver", "config", "--format=json"]
    services = json.loads(validate("docker-compose", *arguments, DATA=str(tmp_path)))["services"]
    pools = [service for service in services.values() if service["command"] == ["--worker_pool"]]
    assert [pool["network_mode"] for pool in pools] == ["service:taskmanager-1", "service:taskmanager-2"]


@pytest.mark.parametrize("path", ["flink/cluster.yaml", "flink/build.yaml", "schedule/kubernetes/cronjob.yaml"])
def test_kubernetes_manifests(path, tmp_path):
    documents = []
    for document in yaml.safe_load_all((DEPLOY / path).read_text()):
        if document["kind"] == "FlinkDeployment":  # The validator lacks the operator's schema, but knows pods.
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": document["metadata"]}
            documents += [pod | document["spec"][part]["podTemplate"] for part in ("jobManager", "taskManager")]
        else:
            documents.append(document)
    (tmp_path / "manifest.yaml").write_text(yaml.safe_dump_all(documents))
    report = validate("kubernetes-validate", "--strict", tmp_path / "manifest.yaml")
    assert report.count(" passed for resource ") == len(documents), report


def test_the_systemd_units(tmp_path):
    for unit in (DEPLOY / "schedule/systemd").iterdir():  # The validator wants the program to exist.
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/imagenet-beam/", f"{sys.prefix}/"))
    command = [tools.required("systemd-analyze"), "verify", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    # An unknown setting is only a warning, which names its unit.
    assert done.returncode == 0 and "imagenet-beam-rebuild" not in done.stderr, done.stderr
