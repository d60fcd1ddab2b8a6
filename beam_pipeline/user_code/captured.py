"""What a function or class that is passed from Python is made of: its source, and the values that it has captured.

Its file alone does not tell whether it has changed. `partial(tidy, 64)` and `partial(tidy, 32)` have one source, and so
has a function before and after a notebook sets a variable that it reads.
"""

import enum
import hashlib
import inspect
import linecache
import logging
import os
import re
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

_SHOWN_BY_REPR = (type(None), int, float, complex, str, bytes, range, slice, enum.Enum, os.PathLike)
# What Python itself puts into a class.
_BOOKKEEPING = re.compile(r"_abc_impl|__(dict|weakref|slotnames|annotations|dataclass_\w+|orig_bases|parameters)__")


class Opaque(Exception):
    """A captured value whose content cannot be told. The message says what it is."""


def definition_of(step: Any) -> Any:
    """The function or class whose code runs when `step` is called."""
    while isinstance(step, partial) or inspect.ismethod(step):
        step = step.func if isinstance(step, partial) else step.__func__
    step = inspect.unwrap(step)
    return step if inspect.isroutine(step) or inspect.isclass(step) else type(step)


def version_of(step: Any) -> str:
    """The step's attribute `version` as text, or "" if it has none."""
    version = getattr(step, "version", getattr(definition_of(step), "version", None))
    return "" if version is None else str(version)


def text_of_definition(step: Any) -> str:
    """The text of the file or the notebook's cell that defines the step, or "" if that cannot be had."""
    definition = definition_of(step)
    # A class does not know its file, but its methods do.
    function = next(filter(inspect.isfunction, (definition, *getattr(definition, "__dict__", {}).values())), None)
    if function is None:
        return ""
    path = inspect.unwrap(function).__code__.co_filename
    linecache.checkcache(path)
    return "".join(linecache.getlines(path))


def state_of(step: Any, *, lenient: bool) -> Any:
    """The step's compiled code and all that it has captured, as JSON values. Other modules' code counts by its name.

    Raises Opaque for a value such as a loaded model. With `lenient`, only that value's type counts.
    """
    import numpy as np  # Here, so that `--help` does not wait for it.

    own_module, seen = definition_of(step).__module__, dict[int, Any]()

    def state(value: Any) -> Any:
        if isinstance(value, (*_SHOWN_BY_REPR, np.generic, np.ufunc, np.dtype)):
            return repr(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, map(state, value)))
        if isinstance(value, types.ModuleType | logging.Logger):
            return getattr(value, "__name__", "logger")
        if id(value) in seen:
            return "seen"
        seen[id(value)] = value  # Kept alive, so that no other value gets its id.
        parts = _parts_of(value, own_module)
        if parts is None and not lenient:
            raise Opaque(f"an object of the class {type(value).__qualname__}")
        return [type(value).__qualname__, *map(state, parts or ())]

    return state(step)


def _parts_of(value: Any, own_module: str) -> list[Any] | None:
    """The values that `value` is made of, or None if they cannot be told."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, partial):
        return [value.func, list(value.args), value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod | property):
        return [value.fget if isinstance(value, property) else value.__func__]
    if isinstance(value, types.CodeType):
        return [value.co_code, list(value.co_names), list(value.co_consts)]
    if inspect.isfunction(value) and value.__globals__.get("__name__") == own_module:
        used = {name: value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__}
        return [value.__code__, list(value.__defaults__ or ()), value.__kwdefaults__, used, *_closure_of(value)]
    if inspect.isclass(value) and value.__module__ == own_module:
        return [*value.__bases__, {name: x for name, x in vars(value).items() if not _BOOKKEEPING.fullmatch(name)}]
    if inspect.isroutine(value) or inspect.isclass(value):
        wrapped = getattr(value, "__wrapped__", None)
        return [getattr(value, "__module__", ""), value.__name__, *([wrapped] if wrapped else _closure_of(value))]
    if type(value).__module__ == own_module and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    return None


def _names_in(code: types.CodeType) -> Iterator[str]:
    """The global names and attributes that the code uses, also in the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _closure_of(function: Callable[..., Any]) -> Iterator[Any]:
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            yield cell.cell_contents
