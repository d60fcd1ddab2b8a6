import csv
import gc
import gzip
import logging
import os
import random
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import files, make, servers

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that a fresh clone skips, so that `make integration` runs them."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        fixtures = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if fixtures & {"real_data", "strict_gcs"}:
            item.add_marker("optional")


def pytest_collection_finish():
    """Spares the collector the modules that the tests have imported, which it would walk again for each build."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def logging_enabled():
    """The command line turns logging off for its process, and some tests run it in this one."""
    logging.disable(logging.NOTSET)


@pytest.fixture(scope="session")
def real_data():
    """Real ImageNet images and label files, which are not ours to ship. docs/development.md has the layout."""
    if not os.environ.get("IMAGENET_BEAM_TEST_DATA"):
        pytest.skip("IMAGENET_BEAM_TEST_DATA does not name a folder of real images and label files")
    return Path(os.environ["IMAGENET_BEAM_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def expected(real_data):
    """A row an image: file, label, and the hashes of its tensor under `paddle` and `torchvision`."""
    with open(real_data / "expected.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="session")
def real_archive(real_data, expected, tmp_path_factory):
    """All the real images as a tar.gz, in random order, with the list last. Its header beats the two folders."""
    members = {row["file"]: (real_data / row["file"]).read_bytes() for row in random.Random(0).sample(expected, 720)}
    members["list.txt"] = b"file label\n" + make.label_list((row["file"], row["label"]) for row in expected)
    return files.put(tmp_path_factory.mktemp("real") / "real.tar.gz", gzip.compress(make.tar(members), 1))


@pytest.fixture(scope="session")
def gcs_emulator():
    with servers.gcs_emulator() as url:
        os.environ["STORAGE_EMULATOR_HOST"] = url
        yield url


@pytest.fixture
def gcs(gcs_emulator):
    """A new bucket's URL."""
    return servers.make_gcs_bucket(gcs_emulator)


@pytest.fixture
def strict_gcs(request):
    """A new bucket on an emulator that enforces preconditions."""
    marks = {mark.name for mark in request.node.iter_markers()}
    assert marks & {"optional", "slow", "integration"}, "Mark this test `optional`, or CI would never run it."
    if not servers.find_tool("fake-gcs-server"):
        pytest.skip("needs fake-gcs-server (`make tools`): the emulator from PyPI ignores preconditions")
    return request.getfixturevalue("gcs")


@pytest.fixture(scope="session")
def s3_server():
    with servers.s3_server() as url:
        os.environ["AWS_ENDPOINT_URL"] = url
        yield url


@pytest.fixture
def s3(s3_server):
    name = f"bucket-{uuid.uuid4().hex[:12]}"
    files.s3_client().create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def no_credentials(monkeypatch, tmp_path):
    """Hides every AWS and Google credential of this machine. `tests.support` has turned off the metadata servers."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_")) and not name.startswith(("AWS_ENDPOINT_URL", "AWS_EC2_METADATA")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path / "no-gcloud"))


@pytest.fixture
def disk(tmp_path):
    return str(tmp_path)


@pytest.fixture(params=["disk", "strict_gcs"])
def place(request):
    """An empty folder on a disk, and then on GCS."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session", autouse=True)
def quick_graphs():
    """Saves repeated work in Beam, which takes much of a small build's time. Subprocesses run without this."""
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.transforms import userstate

    class OptionsWithCachedViews(PipelineOptions):
        def view_as(self, cls):
            views = self.__dict__.setdefault("_views", {})
            if cls not in views:
                views[cls] = super().view_as(cls)
            return views[cls]

        def __getstate__(self):  # A copy has values of its own, and so needs its own views.
            return {name: value for name, value in super().__getstate__().items() if name != "_views"}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("beam_pipeline.runners.local.PipelineOptions", OptionsWithCachedViews)
        patch.setattr(userstate, "get_dofn_specs", lambda dofn: (set(), set()))  # No DoFn of ours has state or timers.
        yield
