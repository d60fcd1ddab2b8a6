"""The ranges in `pyproject.toml` leave out the releases that were tried and do not work."""

import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support.servers import REPOSITORY


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("onnxruntime", "1.18.1"),  # Built for NumPy 1.
        ("opencv-python-headless", "4.10.0.82"),  # Built for NumPy 1.
        ("msgspec", "0.20.0"),  # A damaged file would end in a traceback, since its errors are no ValueErrors.
    ],
)
def test_a_release_that_does_not_work_is_not_allowed(name, version):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    (wanted,) = (item for group in groups for item in map(Requirement, group) if item.name == name)
    assert version not in wanted.specifier
