"""An option is declared once. What cannot follow from that declaration is held to it here."""

import re
import subprocess
import sys
import typing
from dataclasses import dataclass
from typing import Literal

import pytest

import beam_pipeline
from beam_pipeline import BuildOptions, UsageError
from beam_pipeline.config import options
from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.config.options import InFingerprint
from beam_pipeline.config.settings import OPTIONS, Settings
from tests.support.servers import REPOSITORY


def test_the_keywords_are_the_options():
    keywords = typing.get_type_hints(BuildOptions)
    assert list(keywords) == [name for name in OPTIONS if name not in ("input", "output")]
    for name, annotation in keywords.items():
        option, allowed = OPTIONS[name], typing.get_args(annotation)
        assert type(None) in allowed, name
        if option.choices:
            assert allowed[0] == Literal[option.choices], name
        else:
            assert (option.kind if option.kind in (int, bool) else str) in allowed, name


def test_the_manual_has_every_option_with_its_choices():
    page = (REPOSITORY / "docs/command-line.md").read_text().replace("\\|", "|")
    for option in OPTIONS.values():
        assert re.search(f"`{option.flag}[ `]{re.escape('|'.join(option.choices))}", page), option.flag


def test_a_new_option_joins_the_fingerprint_only_when_it_is_set():
    @dataclass(frozen=True, kw_only=True)
    class Later(Settings):
        quality: int = options.option("output", "of JPEGs", "N", InFingerprint.WHEN_SET, default=90)

    today = deciding_options(Settings(input=("in",), output="out"))
    assert deciding_options(Later(input=("in",), output="out")) == today
    assert deciding_options(Later(input=("in",), output="out", quality=80)) == today | {"quality": 80}


@pytest.mark.parametrize(
    ("function", "keyword", "nearest"),
    [
        ("build", "shard", "shards"),
        ("build", "labelfile", "label_file"),
        ("build", "beam_arg", "beam_args"),
        ("rebuild", "keeps", "keep"),
        ("BuildDataset", "recipie", "recipe"),
    ],
)
def test_a_misspelt_keyword_names_the_nearest(function, keyword, nearest):
    with pytest.raises(UsageError, match=f"There is no option '{keyword}'. Did you mean {nearest}\\?"):
        getattr(beam_pipeline, function)("in", "out", **{keyword: 1})


def test_the_types_that_the_api_returns_are_exported():
    fields = typing.get_type_hints(beam_pipeline.Outcome)
    assert (fields["outputs"], fields["samples"]) == (
        tuple[beam_pipeline.Output, ...],
        tuple[beam_pipeline.Sample, ...],
    )
    assert {"Outcome", "Output", "Sample", "Verdict", "BuildOptions"} <= set(beam_pipeline.__all__)


PROGRAM = """
from pathlib import Path
from beam_pipeline import BuildDataset, build, rebuild
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.stages.edges import Requested
from beam_pipeline.stages.list_members import LIST_MEMBERS
from beam_pipeline.stages.stage import Chain
from beam_pipeline.stages.publish import PUBLISH
from beam_pipeline.stages.resolve_inputs import RESOLVE_INPUTS

count: int = build(["a", Path("b")], "out", shards=2, label_file=Path("x"), write=["binary"], first=None).count
build("in", "out", shard=2)  # wrong
build("in", "out", shards="2")  # wrong
rebuild("in", "out", keep=2, order="shuffle")
rebuild("in", "out", order="random")  # wrong
BuildDataset("in", "out", recipe={"size": 8})
BuildDataset("in", "out", keep=2)  # wrong
START = Chain[Requested[DatasetSettings]]()
START.then(RESOLVE_INPUTS)
START.then(RESOLVE_INPUTS).then(LIST_MEMBERS)  # wrong
START.then(RESOLVE_INPUTS).then(PUBLISH)  # wrong
"""


@pytest.mark.slow
def test_mypy_checks_the_keywords_and_the_order_of_stages(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "-m", "mypy", program], cwd=REPOSITORY, capture_output=True, text=True)
    refused = {int(line) for line in re.findall(r"program\.py:(\d+): error", done.stdout)}
    assert refused == {number for number, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, done.stdout
