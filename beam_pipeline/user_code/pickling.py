"""Pickling a step with the code and the variables of the user's own modules, so that workers need not import those."""

import functools
import io
import sys
from collections.abc import Callable, Collection
from contextlib import ExitStack
from typing import Any

import cloudpickle


def dumps(step: Any, own_modules: Collection[str]) -> bytes:
    """The step's pickle. An ordinary one would only name those modules, and lose what is in memory."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as afterwards, io.BytesIO() as file:
        for name in (name for name in own_modules if name in sys.modules and name not in registered):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            afterwards.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Pickler(file, own_modules).dump(step)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Also takes the two decorators with which a step usually loads something once. Their caches start empty."""

    def __init__(self, file: io.BytesIO, own_modules: Collection[str]) -> None:
        super().__init__(file)
        self._own_modules = own_modules

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ in self._own_modules:
            return _with_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _with_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)
