"""The cases in the test data's `cases/cases.toml`: small inputs in the shape of public datasets."""

import os
import tomllib
from pathlib import Path

import pytest

from beam_pipeline import DataError, UsageError
from beam_pipeline.cli import summary
from tests.support import files, steps

FOLDER = Path(os.environ.get("IMAGENET_BEAM_TEST_DATA", "/nowhere"), "cases")
CASES = tomllib.loads((FOLDER / "cases.toml").read_text()) if FOLDER.is_dir() else {}


@pytest.mark.optional
@pytest.mark.parametrize(
    "case", list(CASES) or [pytest.param(None, marks=pytest.mark.skip("needs IMAGENET_BEAM_TEST_DATA"))]
)
def test_a_case_gives_its_right_result(case, tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER / case)
    output = tmp_path / "out"
    for number, step in enumerate(CASES[case]["steps"]):
        if step.get("fresh"):
            output = tmp_path / f"out-{number}"
        before = files.published(output)
        try:
            outcome = steps.command(*step["args"].split(), f"--output={output}")
        except (DataError, UsageError) as error:
            assert step.get("refuse", "no refusal is expected").lower() in str(error).lower()
            assert files.published(output) == before
            continue
        assert "refuse" not in step or step.keys() & {"labels", "says"}, "it must be refused"
        assert step.get("says", "") in "\n".join(summary.of_build(outcome, 1))
        if "labels" in step:
            examples = files.examples(output, outcome.split or "validation")
            assert len(examples) == len(step["labels"])
            assert {end: x for end in step["labels"] for name, x in examples if name.endswith(end)} == step["labels"]
        if "names" in step:
            classes = files.manifest(output, outcome.split)["classes"]
            assert [item["name"] or item["id"] for item in classes] == step["names"]
