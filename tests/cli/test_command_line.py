import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import beam_pipeline
from beam_pipeline import UsageError
from beam_pipeline.base.progress import Progress
from beam_pipeline.cli import arguments, commands
from beam_pipeline.cli.display import Meter
from beam_pipeline.cli.main import main
from tests.support import files, graph, make
from tests.support.servers import REPOSITORY


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return files.put(tmp_path_factory.mktemp("source") / "in.tar", make.labelled_tar(5))


def settings_for(*flags):
    return commands.settings_of(
        arguments.parse(["build", "--input", "in.tar", "--output", "out", *map(str, flags)])[0]
    ).splits[0]


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit:\n    pass\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    loaded = modules_after("from beam_pipeline.cli.main import main; main(['build', '--help'])")
    assert "--label-file" in loaded
    assert not loaded & {"apache_beam", "numpy", "numba", "pyarrow", "PIL"}


@pytest.fixture
def help_of(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def printed(*given):
        with pytest.raises(SystemExit) as ending:
            main(given)
        assert ending.value.code == 0
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize("command", ["build", "rebuild"])
def test_help_is_one_screen_and_help_all_has_the_rest(help_of, command):
    short, whole = help_of(command, "--help"), help_of(command, "--help-all")
    assert len(short.splitlines()) <= 40 and short == help_of(command, "-h")
    assert "--help-all" in short and "--max-pixels" not in short and ("--keep" in short) == (command == "rebuild")
    assert set(arguments.make_parser()[1][command]._option_string_actions) <= set(re.findall(r"-[\w-]+", whole))


def test_the_examples_in_help_are_valid(help_of):
    examples = re.findall(r"^  imagenet-beam (build .+)", help_of("build", "--help") + help_of(), re.MULTILINE)
    assert len(examples) == 4
    for example in examples:
        given, for_beam = arguments.parse(example.split())
        assert commands.settings_of(given).splits and not for_beam


def test_the_bare_command_shows_help(help_of):
    assert help_of() == help_of("--help") and "imagenet-beam demo" in help_of()


def test_a_misspelt_option_is_named_before_the_one_that_is_then_missing(capsys):
    assert main(["build", "--input", "in.tar", "--ouput", "out"]) == 2
    assert "Did you mean --output?" in capsys.readouterr().err


def test_every_flag_of_build_can_be_suggested(capsys):
    for flag in set(arguments.make_parser()[1]["build"]._option_string_actions) - {"-h"}:
        assert main(["build", flag + flag[-1]]) == 2
        assert f"Did you mean {flag}?" in capsys.readouterr().err


@pytest.mark.slow
def test_a_build_never_imports_tensorflow(source, tmp_path):
    loaded = modules_after(f"import beam_pipeline; beam_pipeline.build({str(source)!r}, {str(tmp_path)!r})")
    assert "numba" in loaded and "tensorflow" not in loaded


@pytest.mark.slow
def test_the_summary(source, tmp_path):
    done = make.cli("build", "--input", source, "--output", tmp_path, "--md5")
    assert done.returncode == 0
    assert done.stdout.startswith("Built and checked validation: 5 images, in 5 of 9 classes")
    assert re.search(r"tfrecord +1 to 9 .* validation-00000-of-00005 and 4 more\n", done.stdout)
    assert "binary    0 to 8  " in done.stdout and "3.0 MB  binary/validation.bin\n" in done.stdout
    assert done.stdout.endswith(f"imagenet-beam info {tmp_path}\n")
    assert f"MD5 of the binary: {files.manifest(tmp_path)['binary_md5']}" in done.stdout
    assert "\x1b" not in done.stderr and "\r" not in done.stderr
    assert make.cli("build", "--input", source, "--output", tmp_path).stdout.startswith("Nothing to do")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--dry-run", "--dry_run", "--dry_run=true"])
def test_a_dry_run_shows_the_plan_and_writes_nothing(source, tmp_path, flag):
    done = make.cli("build", "--input", source, "--output", tmp_path / "out", flag)
    assert "  img_0001.JPEG  7\n" in done.stdout and " 3.0 MB  binary/validation.bin" in done.stdout
    assert (done.returncode, os.listdir(tmp_path)) == (0, [])


@pytest.mark.slow
def test_a_terminal_gets_a_bar(source, tmp_path):
    ours, theirs = pty.openpty()
    command = make.command("build", "--input", source, "--output", tmp_path)
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
            raise OSError  # macOS ends the stream quietly, and Linux with an error.
    assert process.returncode == 0 and "━" in shown.decode()


def test_progress_has_a_rate_and_the_time_left():
    meter = Meter(iter([0, 0, 10, 10, 10]).__next__)
    assert meter.describe(Progress("converting", 1000, 50_000)) == "1,000 of 50,000 images"
    assert meter.describe(Progress("converting", 8000, 50_000)) == "8,000 of 50,000 images, 700/s, 0:01:00 left"
    assert meter.describe(Progress("listing", 2e6, 3e9)) == "2.0 MB of 3.0 GB"


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (["--shard", "3"], 2, "Did you mean --shards?"),
        (["--shards", "0"], 2, "--shards must be 1 or more"),
        (["--shards", "many"], 2, "invalid int value"),
        (["--labels", "val.txt"], 2, "--label-file val.txt"),
        (["other.tar"], 2, "other.tar"),
        (["--label-file", "/no/such/list"], 1, "/no/such/list does not exist"),
        (["--input", "ftp://host/a.tar"], 2, "ftp:// is not supported"),
        (["--output", "/dev/null/out"], 3, "/dev/null"),
    ],
)
def test_a_failure_is_one_message_and_an_exit_code(source, tmp_path, flags, code, words):
    done = make.cli("build", "--input", source, "--output", tmp_path, "--json", *flags)
    assert done.returncode == code
    assert words in done.stderr.splitlines()[-1]
    assert json.loads(done.stdout) == {
        "status": "failed",
        "exit_code": code,
        "error": done.stderr.splitlines()[-1][15:],
    }
    assert files.listing(tmp_path) == []


@pytest.mark.parametrize(
    "flags",
    [
        ["--split", "../up"],
        ["--shard-name", "../{index}"],
        ["--shard-name", "{split.__class__}"],
        ["--shard-name", "same"],
        ["--shard-name", "{split:05d}"],
        ["--write", "lmdb"],
        ["--write", "tfrecord", "--md5"],
        ["--expect-md5", "abc"],
        ["--overwrite=perhaps"],
        ["--label-file", ""],
    ],
    ids=" ".join,
)
def test_wrong_options(flags):
    with pytest.raises(UsageError):
        settings_for(*flags)


def test_defaults_follow_the_split():
    train, validation = settings_for("--split=train"), settings_for()
    assert (train.write, train.order) == (("tfrecord",), "shuffle")
    assert (validation.write, validation.order) == (("binary", "tfrecord"), "labels")


def test_flags_win_over_the_config_file(tmp_path):
    toml = 'shards = 4\noverwrite = true\non-bad-image = "skip"\n[recipe]\nname = "timm"\nsize = 299\n'
    path = files.put(tmp_path / "c.toml", toml.encode("utf-8-sig"))
    found = settings_for("--config", path, "--shards=2", "--overwrite=false", "--recipe=torchvision")
    assert (found.shards, found.overwrite, found.on_bad_image) == (2, False, "skip")
    assert (found.recipe.filter, found.recipe.size, found.recipe.resize) == ("bilinear", 299, 341)
    for content, words in (
        ("shard = 4", "Did you mean shards"),
        ('shards = "4"', "whole number"),
        ("shards =", "not TOML"),
    ):
        with pytest.raises(UsageError, match=f"c.toml.*{words}"):
            settings_for("--config", files.put(path, content))


def test_the_python_api_names_a_wrong_option(source, tmp_path):
    with pytest.raises(UsageError, match="Did you mean label_file"):
        beam_pipeline.build(source, tmp_path, labelfile="x")


@pytest.mark.slow
def test_the_kernel_is_cached_and_a_read_only_install_works(source, tmp_path):
    package = shutil.copytree(
        REPOSITORY / "beam_pipeline", tmp_path / "site/beam_pipeline", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Files where the cache folders would go: unlike permissions, that stops root too.
    files.put(package / "imaging/__pycache__", "")
    blocked = {"HOME": "/dev/null", "XDG_CACHE_HOME": "/dev/null", "NUMBA_CACHE_DIR": ""}
    assert (
        make.cli("build", "--input", source, "--output", tmp_path / "a", env=blocked, cwd=package.parent).returncode
        == 0
    )
    beam_pipeline.build(source, tmp_path / "b")
    assert files.digests(tmp_path / "a") == files.digests(tmp_path / "b")
    warm = make.cli("build", "--input", source, "--output", tmp_path / "c", env={"NUMBA_DEBUG_CACHE": "1"})
    assert "data loaded" in warm.stdout and "data saved" not in warm.stdout


def test_the_manual_names_every_flag_and_no_other():
    manual = Path(REPOSITORY / "docs/command-line.md").read_text()
    flags = {flag for parser in arguments.make_parser()[1].values() for flag in parser._option_string_actions}
    assert set(re.findall(r"--[a-z][a-z0-9-]*(?![\w-])", manual)) - {"--runner", "--labels", "--version"} == flags - {
        "-h"
    }


def test_a_wrong_md5_of_a_sound_split_gets_no_advice_to_repair(source, tmp_path):
    graph.build(source, tmp_path)
    done = make.cli("verify", tmp_path, "--expect-md5", "0" * 32)
    assert done.returncode == 1
    assert "The split is not damaged" in done.stderr and "repairs" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        (["--write=tfrecord", "--recipe=paddle"], ["--recipe"]),
        (["--split=train", "--recipe=timm", "--seed=1"], ["--recipe"]),
        (["--write=tfrecord", "--recipe=timm", "--store=png"], []),
        (["--write=binary", "--recipe=timm", "--shards=2", "--compression=gzip"], ["--shards", "--compression"]),
        (["--seed=1", "--max-bad-images=3"], ["--seed", "--max-bad-images"]),
        (["--write=tfrecord"], []),
    ],
)
def test_options_that_have_no_effect(flags, idle):
    assert [remark.split()[1] for remark in settings_for(*flags).remarks] == idle


@pytest.mark.slow
def test_the_summary_names_a_recipe_that_has_no_effect(source, tmp_path):
    done = make.cli("build", "--input", source, "--output", tmp_path, "--write=tfrecord", "--recipe=timm")
    assert "Note: --recipe has no effect without --write binary or npy or npz or edm2, or --store png" in done.stdout


@pytest.mark.slow
def test_verbose_shows_what_caused_an_error_in_a_worker(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({"c0/a.jpg": make.jpeg(), "c1/b.jpg": b"broken"}))
    plain, verbose = (
        make.cli("build", "--input", source, "--output", tmp_path / "out", *x) for x in ([], ["--verbose"])
    )
    assert "Cause: BadImage: it is not an image" in verbose.stderr and "Cause:" not in plain.stderr
    assert (verbose.returncode, verbose.stderr.splitlines()[-1]) == (1, plain.stderr.splitlines()[-1])
