"""A config file that would stall the TOML parser is refused before it gets there."""

import tomllib

import pytest

from beam_pipeline import UsageError
from beam_pipeline.cli import arguments, commands
from tests.support import files, make

KEY = ".".join("a" * 40_000)
TOO_DEEP = {
    "a key": f"{KEY} = 1",
    "a table": f"[{KEY}]",
    "an array of tables": f"[[{KEY}]]",
    "spaces": KEY.replace(".", " .\t") + " = 1",
    "quoted parts": KEY.replace("a", '"=\\",#"') + " = 1",
    "literal parts": KEY.replace("a", "']\\'") + " = 1",
    "a key in an inline table": f"recipe = {{ {KEY} = 1 }}",
    "a key after a long string": f'recipe = {{ name = """a\'"""", {KEY} = 1 }}',
    "inline tables": "recipe = " + "{ a = " * 9000 + "1" + " }" * 9000,
    "arrays": "input = " + "[" * 40_000 + "]" * 40_000,
}


def settings_of(path):
    return commands.settings_of(arguments.parse(["build", "--output", "out", "--config", str(path)])[0]).splits[0]


@pytest.mark.parametrize("kind", TOO_DEEP)
def test_deep_nesting_never_reaches_the_parser(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tomllib, "loads", lambda text: pytest.fail("It was parsed."))
    with pytest.raises(UsageError, match=r"c\.toml, line 3: .* more than 16 deep"):
        settings_of(files.put(tmp_path / "c.toml", f'split = """\na"""  # It\'s fine.\n{TOO_DEEP[kind]}\n'))


def test_the_command_line_refuses_a_long_dotted_key(tmp_path):
    path = files.put(tmp_path / "c.toml", TOO_DEEP["a table"])
    done = make.cli("build", "--input", "in.tar", "--output", tmp_path, "--config", path)
    assert done.returncode == 2 and "more than 16 deep" in " ".join(done.stderr.split())


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_and_brackets_in_strings_and_comments_are_free(tmp_path, quote):
    name = "a.[" * 40
    text = f"# {name}\ninput = [{f'{quote}/{name}{quote}, ' * 30}]\nrecipe.mean = [0.1, 0.2, 0.3]\n"
    assert settings_of(files.put(tmp_path / "c.toml", text)).recipe.mean == (0.1, 0.2, 0.3)


@pytest.mark.parametrize(
    "text",
    ["a" * 80_000 + " = 1", f"shards = '{KEY}'", f"['{KEY}']\n['{KEY}']", 'a = "' + '\\"' * 80_000],
    ids=["a name", "a value", "a table twice", "an open string"],
)
def test_a_refusal_does_not_repeat_a_long_line(tmp_path, text):
    with pytest.raises(UsageError) as caught:
        settings_of(files.put(tmp_path / "c.toml", text))
    assert len(str(caught.value)) < 1000
