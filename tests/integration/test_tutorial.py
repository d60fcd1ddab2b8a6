"""docs/tutorial.md, followed as a reader would."""

import re
import subprocess
import sys

import pytest

from tests.packaging import manual
from tests.support import make, torch_env
from tests.support.servers import REPOSITORY

pytestmark = pytest.mark.integration


def blocks(language):
    return re.findall(rf"^```{language}\n(.+?)^```", (REPOSITORY / "docs/tutorial.md").read_text(), re.M | re.DOTALL)


def test_the_tutorial_leads_from_a_messy_folder_to_training(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (_, script, folder), *commands = manual.commands("tutorial.md")
    subprocess.run([sys.executable, REPOSITORY / script, folder], check=True)
    runs = [make.cli(*command[1:]) for command in commands]
    assert [run.returncode for run in runs] == [0, 1, 0]
    for run, shown in zip(runs, blocks("text"), strict=True):
        assert [line for line in shown.splitlines() if line not in run.stdout + run.stderr] == []
    (training,) = blocks("python")
    assert re.findall(r"(\d+) images, loss \d", torch_env.python("-c", training)) == ["32", "32", "32", "2"]
