"""--compute-arg: the keywords that the class of --compute is made with."""

import inspect
import os
import re
from collections.abc import Mapping
from typing import Any

from beam_pipeline.base import serial
from beam_pipeline.errors import UsageError
from beam_pipeline.user_code.captured import definition_of, makes_an_object
from beam_pipeline.user_code.step import UserStep, load

_TRUTH = {"true": True, "false": False}


def checked_arguments(step: UserStep, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as JSON values. Raises UsageError unless the step is a class that takes them after the device.

    Text stays text, unless the parameter's annotation or default is an int, a float or a bool.
    """
    model = load(step)
    if not (makes_an_object(model) and any("__call__" in vars(base) for base in definition_of(model).__mro__)):
        raise UsageError(
            f"--compute {step.name} must be a class with __init__(self, device) and __call__(self, batch)."
        )
    signature = inspect.signature(model)
    try:
        signature.bind("cpu", **given)
    except TypeError as error:
        raise UsageError(
            f"--compute {step.name} gets the device and each --compute-arg, and takes {signature}: {error}."
        ) from error
    return {name: _converted(name, value, signature.parameters.get(name)) for name, value in sorted(given.items())}


def _converted(name: str, value: Any, parameter: inspect.Parameter | None) -> Any:
    try:
        if not isinstance(value, str):
            plain = serial.to_plain(os.fspath(value) if isinstance(value, os.PathLike) else value)
            serial.canonical(plain)
            return plain
        kind = _kind_of(parameter) if parameter else str
        return _TRUTH[value.lower()] if kind is bool else kind(value)
    except (KeyError, ValueError, TypeError) as error:
        wanted = _kind_of(parameter).__name__ if parameter and isinstance(value, str) else "what JSON can hold"
        raise UsageError(f"--compute-arg {name} must be {wanted}, not {value!r}.") from error


def _kind_of(parameter: inspect.Parameter) -> type[Any]:
    kinds: dict[str, type[Any]] = {kind.__name__: kind for kind in (bool, int, float, str)}
    # By its text, since an annotation may be a string. `Optional[int]` and `int | None` count as `int`.
    words = set(re.findall(r"\w+", inspect.formatannotation(parameter.annotation))) - {"Optional", "Union", "None"}
    return kinds.get(" ".join(words)) or kinds.get(type(parameter.default).__name__, str)
