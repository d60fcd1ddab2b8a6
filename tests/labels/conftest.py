import pytest

from tests.support import files, make, photos


@pytest.fixture
def pack(tmp_path):
    """Packs a tar: images by their names, and other members from a dict."""

    def pack(*names, others=(), name="in.tar"):
        contents = {key: x if isinstance(x, bytes) else x.encode() for key, x in dict(others).items()}
        return files.put(tmp_path / name, make.tar({x: photos.photo(x) for x in names} | contents))

    return pack


@pytest.fixture
def listed(tmp_path):
    return lambda content, name="list.txt": files.put(tmp_path / name, content)
