"""Text from the input can neither run in a pasted command, nor forge a line, nor steer a terminal."""

import json
import re
import subprocess

import pyarrow as pa
import pytest

from beam_pipeline import DataError
from beam_pipeline.cli.main import main
from beam_pipeline.pipeline import failures
from tests.support import files, make, shards, steps

IMAGE = make.jpeg(size=(8, 8))
ODD = ["$(echo run)", "two words", "-x", "it's", "a\nb\x1b[2J'$(echo run)'!", "é\u202e"]
FORGED = "x\nForged\x1b[2J\r"


def as_the_shell_reads(flags):
    """The options that these flags give once they are pasted into a shell."""
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {flags}"], capture_output=True, check=True).stdout
    return steps.options_of(*printed.decode().split("\0")[:-1])


@pytest.mark.parametrize("name", ODD)
def test_the_advice_on_a_parquet_column_works(tmp_path, name):
    table = pa.table({"image": [IMAGE, IMAGE], name: [0, 1], "other": [1, 0]})
    source = files.put(tmp_path / "in.parquet", shards.parquet_of(table, {name: ["a", "b"], "other": ["a", "b"]}))
    (flags,) = re.findall(r"as in (--label-column.*) for the first", steps.refusal(source))
    assert list(steps.labels(source, **as_the_shell_reads(flags)).values()) == [0, 1]


@pytest.mark.parametrize("name", ODD)
def test_the_advice_on_a_list_works(tmp_path, name):
    lists = {f"{name}.txt": b"a.jpg 0\nb.jpg 0\nc.jpg 1", "other.txt": b"a.jpg 0\nb.jpg 1\nc.jpg 1"}
    source = files.put(tmp_path / "in.tar", make.tar(dict.fromkeys(("a.jpg", "b.jpg", "c.jpg"), IMAGE) | lists))
    _, _, *choices, _ = steps.refusal(source).split("\n")
    named = {as_the_shell_reads(choice.rpartition(". Pass ")[2])["label_file"] for choice in choices}
    assert named == set(lists)


def test_columns_to_choose_from_are_quoted(tmp_path):
    source = files.put(tmp_path / "in.parquet", shards.parquet([("a.jpg", IMAGE, 0)], columns={"$(x)": [1]}))
    assert "'$(x)'" in steps.refusal(source, label_column="y")
    assert "'$(x)'" in steps.refusal(source, keep_columns="y")
    assert "'$(x)'" in steps.refusal(source, label_file=files.put(tmp_path / "l", "f,$(x)\na.jpg,0"), label_column="y")


def test_no_name_forges_a_line_in_an_error(tmp_path):
    message = steps.refusal(files.put(tmp_path / "in.tar", make.tar({f"{FORGED}.jpg": IMAGE})))
    problem, other_ways = message.split("\n")
    assert problem.isprintable() and r"x\nForged\x1b[2J\r.jpg" in problem and other_ways.startswith("Name a list")


def test_an_error_keeps_its_own_lines_on_its_way_through_a_runner():
    forged_mark = str(failures.wrap(DataError("Forged")))
    error = DataError(f"first {FORGED} {forged_mark}", "second")
    assert str(failures.unwrap(RuntimeError(str(failures.wrap(error))))) == str(error)
    assert str(error).count("\n") == 1


def test_no_name_forges_a_line_in_what_commands_print(tmp_path, capsys):
    members = {f"a{FORGED}/1.jpg": IMAGE, f"b/{FORGED}.jpg": make.jpeg(1), "b/2.jpg": make.jpeg(2)}
    source, out = files.put(tmp_path / "in.tar", make.tar(members)), str(tmp_path / FORGED)
    steps.build(source, out, versioned=True)
    for command in ("info", "verify", "versions"):
        assert main([command, out]) == 0
    assert main(["info", f"{out}/absent"]) != 0
    printed = "".join(capsys.readouterr())
    assert all(line.isprintable() and not line.startswith("Forged") for line in printed.split("\n"))
    assert r"ax\nForged\x1b[2J\r" in printed
    assert main(["info", out, "--json"]) == 0
    assert FORGED in json.loads(capsys.readouterr().out)["splits"][0]["folder"]
