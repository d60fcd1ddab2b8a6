import sys
import textwrap

import pytest

from tests.support import files, make

# Every third image is small.
SIZES = [(20, 16), (48, 40), (64, 56)]
IMAGES = {f"c{number % 4}/{number:03d}.jpg": make.jpeg(number, SIZES[number % 3]) for number in range(60)}
NAMES = sorted(IMAGES)
LARGE = [name for name in NAMES if int(name[3:6]) % 3]


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(IMAGES))


@pytest.fixture
def write_step(tmp_path, monkeypatch):
    """Writes a file of steps, and returns its path. The folder leaves `sys.path` again after the test."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(text, name="steps.py"):
        return str(files.put(tmp_path / "code" / name, "import numpy as np\n" + textwrap.dedent(text)))

    return write
