"""A user's function or class, in a form that travels to workers and tells whether its code has changed.

A step that is named by text, as in `steps.py:tidy`, carries its file's source, which each process runs once. One that
is passed from Python carries its pickle. So workers run the very code that the fingerprint describes.
"""

import importlib.util
import linecache
import os
import pickle
import sys
import threading
import types
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from beam_pipeline.base.serial import digest
from beam_pipeline.errors import UsageError
from beam_pipeline.user_code import captured, files
from beam_pipeline.user_code.failures import blaming
from beam_pipeline.user_code.files import SourceFile

# A copy of the step goes with every job.
_MAX_PICKLE_BYTES = 1 << 20
# How many steps a process keeps loaded.
_MAX_LOADED = 8
_MODULE_PREFIX = "imagenet_beam_step_"


@dataclass(frozen=True)
class UserStep:
    """The value of --map or --compute. `load` gives the function or class."""

    # For messages and the manifest, as in `steps.py:tidy`. It holds no folder, so the file may move.
    name: str
    # A hash of its code, and its `version` attribute as text.
    source: str = ""
    version: str = ""
    # Whether the text of its code could be had.
    has_source: bool = True
    # The file that defines it, if that is known.
    file: SourceFile | None = field(default=None, repr=False)
    # For a step that was passed from Python.
    pickled: bytes = field(default=b"", repr=False)
    # Another for each build, so that a process which outlives a build never uses the code that it loaded then.
    token: str = field(default_factory=lambda: uuid.uuid4().hex, repr=False, compare=False)

    @property
    def identity(self) -> dict[str, str]:
        """What the fingerprint and the manifest have of it."""
        return {"name": self.name, "source": self.source, "version": self.version}


# By token. The lock keeps a worker's threads from each running a step's file.
_loaded: dict[str, Any] = {}
_loading = threading.RLock()


def resolve(flag: str, given: UserStep | str | Callable[..., Any]) -> UserStep:
    """The step that the option `flag` names or holds. It runs the step's file. Raises UsageError if that fails."""
    if isinstance(given, UserStep):
        return given
    step = _named(flag, given) if isinstance(given, str) else _passed(flag, given)
    version = captured.version_of(load(step))
    if not (step.has_source or version):
        raise UsageError(
            f"{flag} {step.name}: its source cannot be had, so a change to it would go unseen. Give it an attribute "
            '`version`, as in `step.version = "1"`, and change that whenever the step changes.'
        )
    return replace(step, version=version)


def load(step: UserStep) -> Any:
    """The function or class. It raises whatever the step's file and its imports raise."""
    with _loading:
        if step.token not in _loaded:
            if step.file and step.file.root not in sys.path:
                sys.path.insert(0, step.file.root)
            _keep(step.token, pickle.loads(step.pickled) if step.pickled else _run_file(step))
        return _loaded[step.token]


def _named(flag: str, text: str) -> UserStep:
    place, _, attribute = text.rpartition(":")
    if not (place and attribute.isidentifier()):
        raise UsageError(f"{flag} takes FILE.py:NAME or package.module:NAME, as in steps.py:tidy, not {text!r}.")
    with blaming(f"{flag} {text} cannot be loaded.", UsageError):
        file = files.at_path(place) if place.endswith(".py") or os.sep in place else files.of_module(place)
        if file is None:
            return _passed(flag, getattr(importlib.import_module(place), attribute))
        step = UserStep(f"{os.path.basename(place)}:{attribute}", file=file)
        found = load(step)
    if not callable(found):
        raise UsageError(f"{flag} {text}: {attribute} is neither a function nor a class.")
    # The file may only import the step from elsewhere.
    return replace(step, source=digest([file.hash, captured.text_of_definition(found)]))


def _passed(flag: str, given: Callable[..., Any]) -> UserStep:
    from beam_pipeline.user_code import pickling  # Here, so that `--help` does not wait for cloudpickle.

    definition = captured.definition_of(given)
    module = sys.modules.get(definition.__module__)
    file = files.of_loaded_module(module) if module else None
    name, text = definition.__qualname__, captured.text_of_definition(given)
    own_modules = {
        "__main__",
        *(file.own_imports if file else ()),
        *([definition.__module__] if file or not module else ()),
    }
    advice = f"Put it in a file that makes what it needs, and pass {flag} FILE.py:NAME."
    with blaming(f"{flag} {name} cannot be sent to workers. {advice}", UsageError):
        pickled = pickling.dumps(given, own_modules)
        if len(pickled) > _MAX_PICKLE_BYTES:
            raise UsageError(f"{flag} {name} holds over 1 MB of data, which every job would carry. {advice}")
        source = digest([file and file.hash, text, captured.state_of(given, own_modules)])
    step = UserStep(name, source, has_source=bool(text), file=file, pickled=pickled)
    _keep(step.token, given)
    return step


def _keep(token: str, loaded: Any) -> None:
    """Keeps a loaded step, and lets go of the oldest. A notebook or a cluster's worker sees many builds."""
    with _loading:
        _loaded[token] = loaded
        for old in list(_loaded)[:-_MAX_LOADED]:
            del _loaded[old]
            sys.modules.pop(_MODULE_PREFIX + old, None)


def _run_file(step: UserStep) -> Any:
    """Runs the source that the step carries as a new module, and returns the step in it."""
    file, attribute = step.file, step.name.rpartition(":")[2]
    assert file
    files.forget_imports(file)
    module = types.ModuleType(_MODULE_PREFIX + step.token)
    module.__file__, module.__package__ = file.path, file.package
    sys.modules[module.__name__] = module  # Dataclasses and `inspect` look a class's module up there.
    # For tracebacks on a machine that lacks the file. Without a time, the entry never counts as outdated.
    linecache.cache[file.path] = (len(file.text), None, file.text.splitlines(keepends=True), file.path)
    exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))
    if not hasattr(module, attribute):
        raise UsageError(f"{Path(file.path).name} defines no {attribute}. Check the name after the colon.")
    return getattr(module, attribute)
