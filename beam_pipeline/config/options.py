"""What is said of an option where it is declared. `settings.py` has the declarations."""

import dataclasses
import enum
import types
import typing
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

from beam_pipeline.user_code.step import UserStep


class InFingerprint(enum.Enum):
    """Whether an option decides a split's bytes, and so whether a change to it makes another split."""

    NEVER = enum.auto()
    # Only with a value other than its default. A new option must use this, so that stored splits stay `unchanged`.
    WHEN_SET = enum.auto()
    # With its default too, as format version 1 has it.
    ALWAYS = enum.auto()
    # The option names a list, and that file's version counts as an input.
    AS_INPUT = enum.auto()


class ByteSize(int):
    """The type of an option that is a number of bytes, and may be given with a unit, as in 500MB."""


class Share(float):
    """The type of an option that is a part of a whole, and may be given as 0.05 or as 5%."""


@dataclass(frozen=True)
class Option:
    """One option of a build: its help, and what the command line and the checks need to know of it."""

    # The heading that `--help` lists it under.
    group: str
    help: str
    metavar: str | None = None
    in_fingerprint: InFingerprint = InFingerprint.NEVER
    # For a number.
    minimum: int = 1
    # For `--help`, where the default itself would not say enough.
    default_text: str = ""
    default: Any = None
    # `options_of` takes the rest from the option's field.
    name: str = ""
    # str, int, bool, ByteSize, Share or UserStep; list for an option that may be repeated; dict for the recipe.
    kind: type[Any] = str
    choices: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def help_with_default(self) -> str:
        if self.default_text:
            shown = self.default_text
        elif self.kind is int and self.default is not None:
            shown = f"{self.default:,}"
        elif self.kind is str and self.default:
            shown = self.default
        else:
            return self.help
        return f"{self.help} (default: {shown})"


def flag_of(name: str) -> str:
    """An option's name as the command line spells it."""
    return "--" + name.replace("_", "-")


def option(*described: Any, default: Any = None, **more: Any) -> Any:
    """A dataclass field that is an option. The other arguments are those of `Option`."""
    declared = replace(Option(*described, **more), default=default)
    return dataclasses.field(default_factory=lambda: copy(default), metadata={"option": declared})


def options_of(settings_type: type[Any]) -> dict[str, Option]:
    """The options that a dataclass declares with `option`, by name."""
    options = {}
    for field in dataclasses.fields(settings_type):
        if declared := field.metadata.get("option"):
            kind, choices = _kind_and_choices(field.type)
            options[field.name] = replace(declared, name=field.name, kind=kind, choices=choices)
    return options


def _kind_and_choices(annotation: Any) -> tuple[type[Any], tuple[str, ...]]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):  # `X | None`
        return _kind_and_choices(arguments[0])
    if origin is Literal:
        return str, arguments
    if origin in (tuple, dict):
        return list, ()
    if dataclasses.is_dataclass(annotation) and annotation is not UserStep:
        return dict, ()
    return annotation, ()
