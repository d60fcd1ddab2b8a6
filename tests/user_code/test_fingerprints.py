"""Changed code is never taken for up to date, and unchanged code is not built again."""

import importlib
import os
import pickle
import subprocess
import sys
import threading
from functools import partial

import pytest

import beam_pipeline
from beam_pipeline import DataError, UsageError, readers
from beam_pipeline.cli.main import main
from beam_pipeline.user_code import step
from tests.support import files, photos
from tests.support.servers import REPOSITORY

CONSTANT = "def tidy(example):\n    return example | {{'n': {}}}\n"


def value_in(folder):
    return readers.ShardDataset(folder).columns(0)["n"]


def identity(given):
    return step.resolve("--map", given).identity


@pytest.mark.parametrize("edited", ["steps.py", "helper.py"])
@pytest.mark.parametrize("named", ["steps.py:tidy", "steps:tidy"])
def test_an_edit_rebuilds_and_a_rerun_does_not(source, tmp_path, write_step, monkeypatch, edited, named):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(os.path.dirname(write_step("from helper import tidy")))
    out, found = tmp_path / "out", []
    for value in (1, 1, 2, 2):
        write_step(CONSTANT.format(value), edited)
        outcome = photos.rebuild(source, out, map=named)
        found.append((outcome.status, outcome.reused, value_in(out)))
    assert found == [("built", 0, 1), ("unchanged", 0, 1), ("built", 0, 2), ("unchanged", 0, 2)]


def test_a_module_in_a_package_may_import_its_neighbours(source, tmp_path, write_step, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_step("", "mine/__init__.py")
    write_step("from .numbers import N\n" + CONSTANT.format("N"), "mine/steps.py")
    monkeypatch.chdir(tmp_path / "code")
    for value in (1, 2):
        write_step(f"N = {value}", "mine/numbers.py")
        photos.rebuild(source, tmp_path / "out", map="mine.steps:tidy")
        assert value_in(tmp_path / "out") == value


def test_build_names_the_step_as_what_has_changed(source, tmp_path, write_step):
    photos.build(source, tmp_path / "out", map=write_step(CONSTANT.format(1)) + ":tidy")
    with pytest.raises((DataError, UsageError), match=r"--map source was .*--overwrite"):
        photos.build(source, tmp_path / "out", map=write_step(CONSTANT.format(2)) + ":tidy")


def test_a_version_counts_and_the_files_folder_does_not(write_step, monkeypatch):
    text = CONSTANT.format(1) + "import os\ntidy.version = os.environ['WEIGHTS']"
    monkeypatch.setenv("WEIGHTS", "a")
    first = identity(write_step(text) + ":tidy")
    assert identity(write_step(text, "moved/steps.py") + ":tidy") == first
    monkeypatch.setenv("WEIGHTS", "b")
    assert identity(write_step(text) + ":tidy") == first | {"version": "b"}


def test_what_a_function_has_captured_counts(monkeypatch):
    def at_least(side, example):
        return example if min(example["image"].size) >= side * SCALE[0] else None

    def closure(side):
        return lambda example: at_least(side, example)

    class Instance:
        def __init__(self, side):
            self.side = side

        def __call__(self, example):
            return at_least(self.side, example)

    for make_step in (closure, Instance, lambda side: partial(at_least, side), lambda side: Instance(side).__call__):
        first = identity(make_step(32))
        assert first == identity(make_step(32)) != identity(make_step(33))
        with monkeypatch.context() as patch:
            patch.setitem(globals(), "SCALE", [2])
            assert identity(make_step(32)) != first
    one, other = (lambda x: x), (lambda x: None)
    assert identity(one) != identity(other)


SCALE = [1]


def test_a_step_without_source_needs_a_version(source, tmp_path):
    exec(CONSTANT.format(1), made := {"__name__": "typed_in"})
    with pytest.raises(UsageError, match=r"source cannot be had.*`version`"):
        photos.rebuild(source, tmp_path / "out", map=made["tidy"])
    made["tidy"].version = "1"
    assert [photos.rebuild(source, tmp_path / "out", map=made["tidy"]).status for _ in "12"] == ["built", "unchanged"]


SCRIPT = """
import argparse, dataclasses, functools, json, logging, pathlib, re, sys, time
from PIL import ImageFilter
import beam_pipeline, helpers
from beam_pipeline.user_code import step

args, start = argparse.Namespace(limit=int(sys.argv[1])), time.time()
helpers.LIMIT, blur, log = args.limit, ImageFilter.GaussianBlur(args.limit), logging.getLogger("mine")
weights, pattern, path = np.full(3, args.limit), re.compile("a" * args.limit), pathlib.Path(str(args.limit))

@functools.lru_cache
def table():
    return args.limit

@dataclasses.dataclass(slots=True)
class Slotted:
    start: int
    seen: list = dataclasses.field(default_factory=list)
    def __call__(self, example):
        return example | {"n": self.start}

class Lazy:
    @functools.cached_property
    def limit(self):
        log.debug("loading")
        return args.limit
    def __call__(self, example):
        return example | {"n": self.limit}

steps = {
    "namespace": lambda x: x | {"n": args.limit},
    "module": lambda x: x | {"n": helpers.LIMIT},
    "helper": lambda x: x | {"n": helpers.limit()},
    "decorator": helpers.adding(args.limit)(lambda x: x),
    "cache": lambda x: x | {"n": table()},
    "slots": Slotted(args.limit),
    "lazy": Lazy(),
    "filter": lambda x: x | {"n": blur.radius},
    "array": lambda x: x | {"n": weights[0]},
    "pattern": lambda x: x | {"n": len(pattern.pattern)},
    "path": lambda x: x | {"n": int(path.name)},
}
resolved = {name: step.resolve("--map", given) for name, given in steps.items()}
pathlib.Path(sys.argv[2]).write_bytes(__import__("pickle").dumps(resolved))
"""
HELPERS = """
import functools
LIMIT = 0
def limit():
    return LIMIT
def adding(n):
    return lambda function: functools.wraps(function)(lambda example: function(example) | {"n": n})
"""


def test_a_scripts_settings_count_and_reach_other_processes(tmp_path, write_step):
    write_step(HELPERS, "helpers.py")
    script, runs = write_step(SCRIPT, "script.py"), []
    for limit in "224":
        variables = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        subprocess.run([sys.executable, script, limit, tmp_path / "steps"], check=True, env=variables)
        runs.append(pickle.loads(files.get(tmp_path / "steps")))
    for name, last in runs[2].items():
        assert runs[0][name].identity == runs[1][name].identity != last.identity, name
        assert step.load(last)({}) == {"n": 4}, name


@pytest.mark.parametrize("init", ["shelf/__init__.py", "shelf/unrelated.py"])
def test_a_process_that_outlives_a_build_runs_an_edited_helper(write_step, monkeypatch, init):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delitem(sys.modules, "shelf", raising=False)
    write_step("", init)
    named = write_step("from shelf import util\n" + CONSTANT.format("util.N")) + ":tidy"
    for value in (1, 222):
        write_step(f"N = {value}", "shelf/util.py")
        assert step.load(step.resolve("--map", named))({}) == {"n": value}


def test_an_outdated_module_in_memory_is_not_taken_for_its_file(write_step, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sys.path.insert(0, os.path.dirname(write_step("def score(): return 1", "scoring.py")))
    write_step("from scoring import score\n" + CONSTANT.format("score()"), "scored.py")
    outdated = importlib.import_module("scored").tidy
    write_step("def score(): return 22", "scoring.py")
    before = identity(outdated)
    del sys.modules["scored"], sys.modules["scoring"]
    assert identity(importlib.import_module("scored").tidy) != before


@pytest.mark.parametrize(
    ("held", "cause"), [(threading.Lock(), "cannot be sent"), (bytes(2 << 20), "over 1 MB")], ids=type
)
def test_a_function_that_cannot_travel_is_refused_with_a_way_out(held, cause):
    def tidy(example):
        return held and example

    with pytest.raises(UsageError, match=f"{cause}.* pass --map FILE.py:NAME"):
        identity(tidy)


def test_only_a_build_runs_the_step(source, tmp_path, write_step):
    ran, out = tmp_path / "ran", tmp_path / "out"
    path = write_step(f"open({str(ran)!r}, 'w').close()\n" + CONSTANT.format(1))
    config = files.put(tmp_path / "config.toml", f'map = "{path}:tidy"\n')
    photos.build(source, out, config=config)
    ran.unlink()
    assert beam_pipeline.verify(out).sound and value_in(out) == 1
    assert [main([command, str(out)]) for command in ("info", "report", "audit")] == [0, 0, 0]
    assert not ran.exists()
    assert files.manifest(out)["identity"]["options"]["map"]["name"] == "steps.py:tidy"
