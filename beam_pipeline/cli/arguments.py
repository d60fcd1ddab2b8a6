"""The command line. Nothing heavy is imported here, so `--help` answers at once."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from itertools import groupby
from typing import Any, NoReturn

from beam_pipeline.config.options import Option
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.recipes import VALUE_MODES

# The commands that pass the options which they do not know on to Beam.
RUNNING_A_JOB = ("build", "rebuild", "audit")

# The options of `build` that `inspect` takes too.
INSPECT_OPTIONS = ("include", "encoding", "label_file", "name_column", "split_column", "classes", "multi_label")

# What `--help` shows of `build` and `rebuild`. `--help-all` shows every option.
_USUAL_FLAGS = (
    *("--input", "--output", "--dataset", "--config", "--split", "--write", "--recipe", "--shrink", "--holdout"),
    *("--size", "--label-file", "--on-bad-image", "--overwrite", "--dry-run", "--keep", "--help-all"),
)
_BUILD_EXAMPLES = """\
examples:
  %(prog)s --input photos --holdout validation=0.1 --output out
  %(prog)s --dataset imagenet2012 --input downloads --output out
  %(prog)s --input val.tar --label-file val.txt --output out
"""
_FIRST_STEPS = """\
examples:
  imagenet-beam demo             try it on generated pictures
  imagenet-beam inspect photos   see how your own images would be labelled
  imagenet-beam build --input photos --holdout validation=0.1 --output out

`imagenet-beam COMMAND --help` shows a command's options.
"""
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BEAM_NOTE = (
    "Other options go to Apache Beam, such as --runner and --direct_num_workers. Exit codes: 0 done; 1 the data "
    "is at fault or a check failed; 2 wrong usage; 3 storage or the runner failed, and a retry may help."
)
_AUDIT_NOTE = (
    "Other options go to Apache Beam, for the job that hashes the images. The exit code is 1 for a leak, one picture "
    "under two labels, or a wrong numbering."
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        flag = "--help-all" if "--help-all" in self._option_string_actions else "--help"
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} {flag}`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        print(f"imagenet-beam {metadata.version('imagenet-beam')}")
        parser.exit()


class _ShortHelp(argparse.Action):
    """Prints examples and the usual options, on one screen."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        actions = parser._option_string_actions
        page = argparse.RawDescriptionHelpFormatter(parser.prog, max_help_position=24)
        page.add_usage("%(prog)s --input SRC --output DIR [options]", [], [])
        page.add_text(parser.description)
        page.add_text(_BUILD_EXAMPLES)
        page.start_section("usual options")
        page.add_arguments(actions[flag] for flag in _USUAL_FLAGS if flag in actions)
        page.end_section()
        print(page.format_help(), end="")
        parser.exit()


def parse(given: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    """Splits a command line into our options and the rest, which is Beam's.

    Raises `UsageError`; or `SystemExit` once it has printed help, as it does for an empty command line.
    """
    parser, commands = make_parser()
    command = commands.get(given[0]) if given else None
    if command is None:
        parser.parse_args(given[:1] or ["--help"])
        raise UsageError("Name a command. See `imagenet-beam --help`.")
    spelled, switched_off = _respelled(given[1:], command)
    if given[0] in RUNNING_A_JOB:
        arguments, rest = command.parse_known_args(spelled)
    else:
        arguments, rest = command.parse_intermixed_args(spelled), []
    for name in switched_off:
        setattr(arguments, name, False)
    arguments.command = given[0]
    return arguments, rest


def make_parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of the whole command line, and that of each command by its name."""
    parser = _Parser(
        prog="imagenet-beam",
        description="Turns labelled images into the files that your trainer reads, and checks them.",
        epilog=_FIRST_STEPS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, summary: str, **settings: Any) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", **settings)

    usage = "%(prog)s [--config FILE.toml | --dataset NAME] [--input SRC ...] --output DIR [options] [Beam options]"
    building = {"usage": usage, "epilog": _BEAM_NOTE, "add_help": False}
    _add_build_options(command("build", "convert one split or a whole dataset, and check it", **building))
    rebuild = command("rebuild", "build a new version if needed, then move the pointer", **building)
    rebuild.add_argument(
        "--keep", type=int, metavar="N", help="delete all but the newest N versions (default: keep all)"
    )
    _add_build_options(rebuild)

    inspect = command("inspect", "show what a source holds, and each way to label it; write nothing")
    inspect.add_argument("input", nargs="+", metavar="SRC", help="what `build` takes as --input")
    for option in map(OPTIONS.__getitem__, INSPECT_OPTIONS):
        inspect.add_argument(option.flag, help=option.help, **_argparse_settings(option))

    _add_root(command("versions", "list the versions that `rebuild` keeps, and what each changed"))
    rollback = command("rollback", "check an earlier version, and make it the current one")
    _add_root(rollback)
    rollback.add_argument(
        "version", nargs="?", metavar="VERSION", help="its name, or the start (default: the one before)"
    )

    datasets = command("datasets", "list the configs that --dataset takes, or print one")
    datasets.add_argument("name", nargs="?", metavar="NAME")

    verify = command("verify", "read a split back and check every byte")
    _add_split(verify, "; or other programs' TFRecord files, by folder or glob")
    verify.add_argument("--md5", action="store_true", help="also take the binary's MD5")
    verify.add_argument("--expect-md5", metavar="HEX", help="fail unless the binary has this MD5")
    verify.add_argument("--check-means", action="store_true", help="warn of channel means far from ImageNet's")
    verify.add_argument("--json", action="store_true", help="print the verdicts as JSON")

    info = command("info", "say what a dataset holds, from its manifests")
    _add_split(info)
    info.add_argument("--json", action="store_true", help="print the same as JSON")

    _add_audit_options(command("audit", "look for leaks, duplicates and wrong labels", epilog=_AUDIT_NOTE))

    report = command("report", "check a dataset, and write one HTML page about it")
    _add_split(report)
    report.add_argument(
        "--output", metavar="FILE", help="(default: meta/report.html; meta/<split>.report.html for one split)"
    )

    export = command("export", "write the side files that TensorFlow Datasets or NVIDIA DALI need")
    export.add_argument("format", choices=("tfds", "dali"))
    _add_split(export)

    demo = command("demo", "generate a small archive, build it, and write its report")
    demo.add_argument("--output", metavar="DIR", default="demo-output", help="(default: demo-output)")
    return parser, dict(commands.choices)


def _add_audit_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="what `build` or `rebuild` had as --output")
    parser.add_argument("--near", action="store_true", help="also find resized, recompressed, grey and mirrored copies")
    parser.add_argument("--write-exclude", metavar="FILE", help="list all but one image of each picture, for --exclude")
    parser.add_argument("--output", metavar="DIR", help="for the findings and the hashes (default: DIR/audit)")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--shared-paths", action="store_true", help="a cluster's workers see this machine's paths")
    parser.add_argument("--verbose", action="store_true", help="show Beam's own log, and what caused an error")
    group = parser.add_argument_group("checking labels against an ImageNet classifier")
    group.add_argument("--model", metavar="FILE.onnx|NAME", help="an ONNX file, or a name in timm")
    group.add_argument(
        "--classes", metavar="FILE", help="ImageNet's 1,000 wnids; with the devkit, its ids are tried too"
    )
    group.add_argument("--model-values", choices=VALUE_MODES, help="how the model wants its pixels (default: torch)")
    group.add_argument("--suspects", type=int, metavar="N", help="go through all images, and list the N least likely")


def _add_root(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("root", metavar="ROOT", help="what `rebuild` had as --output")
    parser.add_argument("--split", metavar="NAME", help="where each split has its own pointer")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_split(parser: argparse.ArgumentParser, alternatives: str = "") -> None:
    parser.add_argument("folder", metavar="DIR", help=f"what `build` or `rebuild` had as --output{alternatives}")
    parser.add_argument("--split", metavar="NAME", help="(default: every split)")


def _add_build_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-h", "--help", action=_ShortHelp, nargs=0, help="show examples and the usual options")
    parser.add_argument("--help-all", action="help", help="show every option, and the exit codes")
    for title, options in groupby(OPTIONS.values(), lambda option: option.group):
        group = parser.add_argument_group(title)
        for option in options:
            text = option.help_with_default.replace("%", "%%")
            group.add_argument(option.flag, help=text, default=None, **_argparse_settings(option))
    group = parser.add_argument_group("running")
    group.add_argument("--config", metavar="FILE.toml", help="options by name, and [splits.NAME] tables; flags win")
    group.add_argument("--dataset", metavar="NAME", help="a config that `datasets` lists; --input has its downloads")
    group.add_argument("--json", action="store_true", help="print the outcome, or the error, as JSON")
    group.add_argument("--no-wait", action="store_true", help="submit the job to a cluster, and return")
    group.add_argument("--shared-paths", action="store_true", help="a cluster's workers see this machine's paths")
    group.add_argument("--verbose", action="store_true", help="show Beam's own log, and what caused an error")


def _argparse_settings(option: Option) -> dict[str, Any]:
    if option.kind is bool:
        return {"action": "store_true"}
    if option.kind is list:
        return {"action": "append", "metavar": option.metavar}
    return {"type": int if option.kind is int else str, "metavar": option.metavar, "choices": option.choices or None}


def _respelled(given: Sequence[str], parser: argparse.ArgumentParser) -> tuple[list[str], list[str]]:
    """Returns the arguments as argparse takes them, and the names of the switches that are set to false.

    Our flags also take `_` for `-`, and `=true` or `=false`, as a Flex Template passes them.
    """
    actions = parser._option_string_actions
    spelled, switched_off = [], []
    for argument in given:
        flag, equals, value = argument.partition("=")
        action = actions.get(flag.replace("_", "-")) if flag.startswith("--") else None
        if action is None:
            spelled.append(argument)
        elif action.nargs != 0 or not equals:
            spelled.append(action.option_strings[-1] + equals + value)
        elif value.lower() not in _TRUTH:
            raise UsageError(f"{flag} takes true or false, not {value!r}.")
        elif _TRUTH[value.lower()]:
            spelled.append(action.option_strings[-1])
        else:
            switched_off.append(action.dest)
    return spelled, switched_off
