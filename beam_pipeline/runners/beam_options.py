"""The options that go to Beam, checked before anything runs."""

import argparse
import difflib
import importlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

from apache_beam.options.pipeline_options import PipelineOptions

from beam_pipeline.base.wording import option
from beam_pipeline.config.settings import OPTIONS
from beam_pipeline.errors import UsageError

_LOCAL_RUNNERS = ("", "direct", "fnapi", "switchingdirect", "bundlebaseddirect")
PORTABLE_RUNNERS = ("flink", "spark", "portable", "prism")

# The flags of `build` that are not in OPTIONS, since they say how the command runs and not what it builds.
_RUNNING_FLAGS = ("--config", "--dataset", "--json", "--no-wait", "--shared-paths", "--verbose", "--help", "--help-all")

_NAMES_DASK = re.compile(r"--dask[-_].*|(--runner=)?([\w.]+\.)?dask(runner)?", re.IGNORECASE)


@dataclass(frozen=True)
class BeamOptions:
    """What the user gave for Beam, parsed."""

    # In the spelling that Beam takes.
    arguments: tuple[str, ...]
    # By name, with Beam's defaults.
    values: dict[str, Any]
    # Without "Runner", in lower case: "dask", "dataflow", "flink", or "" for this machine.
    runner: str
    warnings: tuple[str, ...]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}.")

    def add_value_provider_argument(self, *names: str, **settings: Any) -> None:
        self.add_argument(*names, **settings)


def parse(given: Sequence[str]) -> BeamOptions:
    """Parses Beam's options, and raises UsageError for a wrong one. Beam itself would ignore a typo."""
    if any(_NAMES_DASK.fullmatch(argument) for argument in given):
        _load_dask_options()
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    actions = parser._option_string_actions
    arguments = [spelled for argument in given if (spelled := _spelled_for_beam(argument, actions)) is not None]
    values, unknown = parser.parse_known_args(arguments)
    runner = (values.runner or "").rpartition(".")[2].lower().removesuffix("runner")
    if runner not in (*_LOCAL_RUNNERS, *PORTABLE_RUNNERS, "dask", "dataflow") and "." not in values.runner:
        known = "DirectRunner, DaskRunner, DataflowRunner or FlinkRunner"
        raise UsageError(f"There is no runner {values.runner}. Use {known}.")
    if runner in _LOCAL_RUNNERS and any(argument.startswith("--dask_") for argument in arguments):
        raise UsageError("Options for Dask need --runner=DaskRunner. Add that, or leave them out to build here.")
    # A job server has options of its own, and a template launcher adds some.
    allows_unknown = runner in PORTABLE_RUNNERS or (runner == "dataflow" and bool(values.template_location))
    flags = _flags_to_pass_on(unknown, list(actions), allows_unknown)
    for label in values.labels or ():
        if runner != "dataflow" and not re.fullmatch(r"[\w-]+(=.*)?|\{.*", label):  # It is a file's name, then.
            meant = option("--label-file", label)
            raise UsageError(f"--labels is Beam's option for tagging a job. Did you mean {meant}?")
    warnings = tuple(f"Beam does not know {flag}, and passes it to the runner." for flag in flags)
    return BeamOptions(tuple(arguments), vars(values), "" if runner in _LOCAL_RUNNERS else runner, warnings)


def _load_dask_options() -> None:
    """Beam knows them only once its runner is imported, which takes a second that other builds need not spend."""
    try:
        for module in ("distributed", "apache_beam.runners.dask.dask_runner"):
            importlib.import_module(module)
    except ImportError as error:
        raise UsageError("DaskRunner needs the extra `dask`. In a checkout, run: pip install '.[dask]'") from error


def _flags_to_pass_on(unknown: list[str], beam_flags: list[str], allows_unknown: bool) -> list[str]:
    """The unknown flags to pass on. A typo in one of ours is refused, since ignoring it changes the output."""
    ours, flags = [*(option.flag for option in OPTIONS.values()), *_RUNNING_FLAGS], []
    for previous, argument in pairwise(["", *unknown]):
        flag = argument.partition("=")[0]
        problem = f"{flag} is not an option of imagenet-beam or of Beam."
        if flag.startswith("--"):
            is_typo = difflib.get_close_matches(flag.replace("_", "-"), ours, 1, 0.85)
            if is_typo or not allows_unknown:
                # Beam has hundreds of flags, and one of them resembles almost any word. So it must be very close.
                meant = _closest(flag, ours, 0.8) or _closest(flag, beam_flags, 0.8) or _closest(flag, ours, 0.55)
                advice = f"Did you mean {meant}?" if meant else "See --help."
                raise UsageError(f"{problem} {advice}")
            flags.append(flag)
        elif not previous.startswith("--") or "=" in previous:  # Nor is it the value of an unknown flag.
            raise UsageError(f"{problem} Quote a glob, and repeat --input for each path.")
    return flags


def _closest(flag: str, known: Sequence[str], least_similarity: float) -> str | None:
    """The other flag in `known` that is most like `flag`. The leading dashes do not count, and `_` counts as `-`."""

    def word(flag: str) -> str:
        return flag.lstrip("-").replace("_", "-")

    by_word = {word(other): other for other in known if other != flag}
    close = difflib.get_close_matches(word(flag), by_word, 1, least_similarity)
    return by_word[close[0]] if close else None


def _spelled_for_beam(argument: str, actions: dict[str, argparse.Action]) -> str | None:
    """Beam's flags take `-` for `_`, and its switches `=true` or `=false`, as ours do."""
    flag, equals, value = argument.partition("=")
    if flag.startswith("--") and flag not in actions and (joined := "--" + flag[2:].replace("-", "_")) in actions:
        flag = joined
    if flag not in actions or actions[flag].nargs != 0 or value.lower() not in ("true", "false"):
        return flag + equals + value
    if value.lower() == "true":
        return flag
    opposite = f"--no_{flag[2:]}"  # Without it, --use_public_ips=false would leave them on.
    return opposite if opposite in actions else None
