"""The examples of docs/own-code.md, as they stand there."""

import re
import shlex
import sys

import numpy as np

from beam_pipeline.cli.main import main
from tests.support import files, make, outputs, photos
from tests.support.servers import REPOSITORY


def test_the_examples_run(tmp_path, monkeypatch):
    page = (REPOSITORY / "docs/own-code.md").read_text()
    function, model, pipeline = re.findall(r"^```python\n(.+?)^```", page, re.MULTILINE | re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    files.put(tmp_path / "steps.py", function + model)
    pictures = {
        f"{name}/{at}.jpg": make.jpeg(at + len(name), (80, 60 + at)) for name in ("cat", "dog") for at in range(8)
    }
    photos.put(tmp_path / "photos", pictures)
    commands = re.findall(r"^    imagenet-beam (.+)$", page, re.MULTILINE)
    assert [main(shlex.split(command)) for command in commands] == [0, 0]
    exec(pipeline, {})
    tidy = outputs.read("tidy", "parquet")
    assert len(tidy) == 8 and np.load("colours/npy/validation.colour.npy").shape == (16, 3)
    assert outputs.read("bright", "parquet") == [x for x in tidy if x.others["brightness"] > 100]
