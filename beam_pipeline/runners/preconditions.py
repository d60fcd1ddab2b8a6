"""Refusing a job that would fail only once workers have started, which takes minutes and costs money."""

import os
import re
import sys
from collections.abc import Iterator
from typing import Any

from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.runners.beam_options import PORTABLE_RUNNERS, BeamOptions
from beam_pipeline.storage import urls

# The Python of the image that deploy/Dockerfile makes.
IMAGE_PYTHON = "3.11"
_OUR_IMAGE = re.compile(r"(.*/)?imagenet-beam([:@].*)?")
_PYTHON_IN_A_NAME = re.compile(r"py(?:thon)?-?3[._]?(\d\d)")
_NEEDS_A_VOLUME = (
    "With --setup_file, Flink's task managers fetch this package from a folder of the job server, and wait for ever "
    "if they cannot see it. Use an image that has the package, as docs/flink.md shows."
)


def check_submission(given: BeamOptions, settings: JobSettings, *, waits: bool, shared_paths: bool) -> list[str]:
    """Raises UsageError for a job that cannot succeed. Returns warnings for one that may not."""
    values = given.values
    workers_are_here = given.runner not in ("dask", "dataflow") and values["environment_type"] == "LOOPBACK"
    if given.runner == "dask":
        _check_dask(values, waits)
    if given.runner == "dataflow":
        _check_dataflow(values)
    if given.runner == "portable" and not values["job_endpoint"]:
        raise UsageError("PortableRunner needs a job server. Pass --job_endpoint=HOST:PORT.")
    if values["setup_file"] and not os.path.isfile(values["setup_file"]):
        raise UsageError(f"--setup_file {values['setup_file']} does not exist. Name the setup.py of a checkout.")
    if not shared_paths and not workers_are_here:
        _refuse_local_paths(settings, values["runner"])
    if not waits and workers_are_here:
        raise UsageError("--no-wait would end the workers too, since --environment_type=LOOPBACK runs them here.")
    if not waits and given.runner in PORTABLE_RUNNERS and not values["job_endpoint"]:
        raise UsageError("--no-wait would end the job server that Beam starts here. Name one with --job_endpoint.")
    if workers_are_here or given.runner == "dask":
        return []
    _refuse_another_python(_image(given))
    warnings = list(_warn_on_python_mismatch(given))
    if values["setup_file"]:
        _refuse_missing_extras(given, settings)
        warnings += _check_volume(given, shared_paths)
    return warnings


def _check_dask(values: dict[str, Any], waits: bool) -> None:
    if not (values["address"] or values["scheduler_file"]):
        raise UsageError(
            "DaskRunner needs a scheduler. Pass --dask_client_address=tcp://HOST:8786 or --dask_scheduler_file=FILE. "
            "To use this machine's cores, leave --runner out."
        )
    if values["address"] and values["scheduler_file"]:
        raise UsageError("Pass --dask_client_address or --dask_scheduler_file, not both.")
    if values["partition_size"] or (values["npartitions"] is not None and values["npartitions"] < 1):
        raise UsageError("To choose how finely the work is spread, pass --dask_npartitions alone, with 1 or more.")
    if not waits:
        raise UsageError("--no-wait would end the job, since Dask drops the work of a client that has gone.")


def _check_dataflow(values: dict[str, Any]) -> None:
    # Beam uses either location as the default of the other.
    values = values | {"temp_location": values["temp_location"] or values["staging_location"]}
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not values[name]]:
        raise UsageError(f"Dataflow needs {' and '.join(missing)}. docs/dataflow.md has a whole command.")
    if not re.match(r"gs://[^/]+/", values["temp_location"]):  # Beam would make a bucket of its own instead.
        raise UsageError(f"--temp_location must be a folder such as gs://BUCKET/temp, not {values['temp_location']}.")
    if not any(values[way] for way in ("setup_file", "sdk_container_image", "extra_packages", "requirements_file")):
        raise UsageError("Dataflow's workers need this package. Pass --setup_file=./setup.py or --sdk_container_image.")


def _refuse_local_paths(settings: JobSettings, runner: str) -> None:
    lists = (name for name in settings.named_files if name.startswith("/"))  # The rest are URLs or members.
    if path := next(filter(urls.is_local, (*settings.input, settings.output, *lists)), None):
        raise UsageError(
            f"{path} is a path on this machine, which the workers of {runner} cannot see. Use gs:// or s3://, "
            "or pass --shared-paths if every worker mounts it at the same place."
        )


def _image(given: BeamOptions) -> str:
    """The workers' image, if the options name one."""
    values = given.values
    runs_in_docker = given.runner != "dataflow" and values["environment_type"] in (None, "DOCKER")
    return values["sdk_container_image"] or (runs_in_docker and values["environment_config"]) or ""


def _refuse_another_python(image: str) -> None:
    """Goes by the image's name: a Python version in it, or else the name of our own image."""
    named = _PYTHON_IN_A_NAME.findall(image.rpartition("/")[2])
    theirs = f"3.{named[-1]}" if named else IMAGE_PYTHON if _OUR_IMAGE.fullmatch(image) else None
    ours = _our_python()
    if theirs and theirs != ours:
        raise UsageError(
            f"The image {image} has Python {theirs}, and its workers cannot load a graph made by Python {ours}. Submit "
            f"with Python {theirs}. If you have built the image with {ours}, say so in its tag, as in :1-py{ours}."
        )


def _warn_on_python_mismatch(given: BeamOptions) -> Iterator[str]:
    """Only a warning, since no option says which Python a pool of workers has."""
    if given.runner != "dataflow" and given.values["environment_type"] == "EXTERNAL" and _our_python() != IMAGE_PYTHON:
        yield (
            f"This is Python {_our_python()}, and the pool of workers must have the same. "
            f"The image that deploy/Dockerfile makes has {IMAGE_PYTHON}."
        )


def _our_python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _refuse_missing_extras(given: BeamOptions, settings: JobSettings) -> None:
    """--setup_file installs no extras, and Beam's own image has none of their packages."""
    values, image = given.values, _image(given)
    has_own_image = bool(image) and not image.rpartition("/")[2].startswith("beam_python")
    has_own_workers = values["environment_type"] in ("EXTERNAL", "PROCESS") and given.runner != "dataflow"
    if has_own_image or has_own_workers or values["requirements_file"] or values["extra_packages"]:
        return
    locations = (*settings.input, settings.output, *settings.named_files)
    with_opencv = (split.recipe.name for split in settings.to_build if split.recipe.filter == OPENCV_FILTER)
    needs = {
        "boto3": next((url for url in locations if url.startswith("s3://")), None),
        "opencv-python-headless": next((f"The recipe {name}" for name in with_opencv), None),
        "array-record": "array-record" in settings.write and "--write array-record",
    }
    for package, needed_by in needs.items():
        if needed_by:
            raise UsageError(
                f"{needed_by} needs {package} on the workers, and --setup_file does not install it. Use the image "
                f"that deploy/Dockerfile makes, or add --requirements_file with a file that names {package}."
            )


def _check_volume(given: BeamOptions, shared_paths: bool) -> Iterator[str]:
    values = given.values
    if values["artifacts_dir"] or values["flink_submit_uber_jar"]:
        return
    is_on_this_machine = not values["job_endpoint"] and values["flink_master"] in ("[auto]", "[local]")
    if given.runner == "flink" and not is_on_this_machine:
        message = f"{_NEEDS_A_VOLUME} If they share that folder, name it with --artifacts_dir."
        if not shared_paths:  # With it, the nodes share some folders, and perhaps that one.
            raise UsageError(message)
        yield message
    if given.runner == "portable":  # Nothing tells which engine is behind the job server.
        yield f"If the job server is Flink's: {_NEEDS_A_VOLUME}"
