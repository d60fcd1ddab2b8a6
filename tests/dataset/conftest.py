import pytest

from tests.support.datasets import Source


@pytest.fixture
def two_splits(tmp_path):
    return Source.of(tmp_path / "in")
