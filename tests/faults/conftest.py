import pytest

from tests.support import files, graph, make


@pytest.fixture(scope="session")
def members():
    """64 images in 8 class folders."""
    return make.in_class_folders()


@pytest.fixture
def source(members, tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(members))


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def clean(members, tmp_path_factory):
    """The digests of an undisturbed build of `members`."""
    folder = tmp_path_factory.mktemp("clean")
    graph.build(files.put(folder / "in.tar", make.tar(members)), folder / "out")
    return files.digests(folder / "out")
