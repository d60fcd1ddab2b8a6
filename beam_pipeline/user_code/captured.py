"""What a function or class that is passed from Python is made of: its code, and the values that it has captured.

Its file alone does not tell whether it has changed. `partial(tidy, 64)` and `partial(tidy, 32)` have one source, and so
has a function before and after a script sets a variable that it reads. The user's own modules count as they are in
memory, since that is what runs. Installed ones count by their names.
"""

import copyreg
import dis
import hashlib
import inspect
import linecache
import re
import types
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

_SHOWN_BY_REPR = (type(None), int, float, complex, str, bytes)
# What Python itself puts into a class.
_BOOKKEEPING = re.compile(r"_abc_impl|__(dict|weakref|slotnames|annotations|dataclass_\w+|orig_bases|parameters)__")


def definition_of(step: Any) -> Any:
    """The function or class whose code runs when `step` is called."""
    while isinstance(step, partial) or inspect.ismethod(step):
        step = step.func if isinstance(step, partial) else step.__func__
    step = inspect.unwrap(step)
    return step if inspect.isroutine(step) or inspect.isclass(step) else type(step)


def makes_an_object(step: Any) -> bool:
    """Whether the step is a class, or a `partial` of one."""
    return inspect.isclass(step.func if isinstance(step, partial) else step)


def version_of(step: Any) -> str:
    """The step's attribute `version` as text, or "" if it has none."""
    version = getattr(step, "version", getattr(definition_of(step), "version", None))
    return "" if version is None else str(version)


def text_of_definition(step: Any) -> str:
    """The text of the file or the notebook's cell that defines the step, or "" if that cannot be had."""
    definition = definition_of(step)
    # A class does not know its file, but its methods do. Some of a dataclass's are generated, and have none.
    for function in filter(inspect.isfunction, (definition, *getattr(definition, "__dict__", {}).values())):
        path = inspect.unwrap(function).__code__.co_filename
        linecache.checkcache(path)
        if lines := linecache.getlines(path):
            return "".join(lines)
    return ""


def state_of(step: Any, own_modules: Collection[str]) -> Any:
    """The step's compiled code and all that it has captured, as JSON values."""
    # Each value's number by its id. The value is kept alive, so that no other gets that id.
    seen: dict[int, tuple[int, Any]] = {}

    def state(value: Any) -> Any:
        if type(value) in (*_SHOWN_BY_REPR, bool):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(repr(state_of(item, own_modules)) for item in value)
        if id(value) in seen:
            return seen[id(value)][0]
        if not isinstance(value, tuple):  # Whether equal tuples are one object is up to the compiler.
            seen[id(value)] = (len(seen), value)
        return [type(value).__qualname__, *map(state, _parts_of(value, own_modules))]

    return state(step)


def _parts_of(value: Any, own_modules: Collection[str]) -> list[Any]:
    """The values that `value` is made of."""
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return [part for item in value.items() for part in item]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if inspect.isfunction(value):
        return _parts_of_function(value, own_modules)
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if inspect.isclass(value) and value.__module__ in own_modules:
        return [*value.__bases__, {name: x for name, x in vars(value).items() if not _BOOKKEEPING.fullmatch(name)}]
    if inspect.isclass(value):
        return [value.__module__, value.__qualname__]
    if inspect.isroutine(value) and hasattr(value, "__wrapped__"):  # As under `staticmethod` or `lru_cache`.
        return [value.__wrapped__]
    return _parts_of_object(value)


def _parts_of_function(function: types.FunctionType, own_modules: Collection[str]) -> list[Any]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            closure.append(cell.cell_contents)
    if function.__globals__.get("__name__") not in own_modules:
        return [function.__module__, function.__qualname__, closure]
    instructions = list(_instructions(function.__code__))
    names = [item.argval for item in instructions if item.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    attributes = [item.argval for item in instructions if item.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    in_modules = list(_attributes_of_modules([*used.values(), *closure], attributes, set(own_modules)))
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        vars(function),
        used,
        closure,
        in_modules,
    ]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    """Those of the code, and of the functions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)


def _attributes_of_modules(values: list[Any], names: list[str], unvisited: set[str]) -> Iterator[Any]:
    """What the user's modules among `values` hold under these names, as for `config.LIMIT`."""
    for module in values:
        if isinstance(module, types.ModuleType) and module.__name__ in unvisited:
            unvisited.remove(module.__name__)
            found = {name: vars(module)[name] for name in names if name in vars(module)}
            yield found
            yield from _attributes_of_modules(list(found.values()), names, unvisited)


def _parts_of_object(value: Any) -> list[Any]:
    """What a pickle of it would hold. Empty for such things as an open file, which hold no setting."""
    if hasattr(value, "__array__"):  # The pickle of a PyTorch tensor has its address in memory.
        with suppress(RuntimeError, TypeError):
            if not (array := value.__array__()).dtype.hasobject:
                return [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except TypeError:
        return []
    return [reduced] if isinstance(reduced, str) else [list(x) if isinstance(x, Iterator) else x for x in reduced]
