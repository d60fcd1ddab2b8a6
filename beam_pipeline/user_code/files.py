"""The source file of a user's step, with the files that it imports from its own folder or package."""

import ast
import hashlib
import importlib.util
import os
import sys
import types
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from beam_pipeline.base.serial import digest
from beam_pipeline.errors import UsageError


@dataclass(frozen=True)
class SourceFile:
    """A Python file as it was when the build began."""

    path: str
    text: str
    # The package that it lies in, or "" for a script; and the folder from which that or the script is imported.
    package: str
    root: str
    # The modules of its folder or package that it imports, directly or not: by name, the path and the SHA-256 of each.
    imports: dict[str, tuple[str, str]]

    @property
    def own_imports(self) -> tuple[str, ...]:
        """The names of those that a user may edit, and that can be loaded twice. An installed package has none."""
        return () if _is_installed(Path(self.root)) else tuple(self.imports)

    @property
    def hash(self) -> str:
        return digest([self.text, {name: hash for name, (_, hash) in self.imports.items()}])


def at_path(path: str, package: str = "") -> SourceFile:
    """Reads a script, or a module of this package. Raises UsageError if it does not exist."""
    file = Path(os.path.abspath(os.path.expanduser(path)))
    if not file.is_file():
        raise UsageError(f"{file} does not exist. A step's file must be on this machine's disk.")
    root = file.parents[len(package.split(".")) if package else 0]
    imports: dict[str, tuple[str, str]] = {}
    _add_imports(file, package, root, imports)
    return SourceFile(str(file), importlib.util.decode_source(file.read_bytes()), package, str(root), imports)


def of_module(name: str) -> SourceFile | None:
    """Finds a module as `python -m` would, and reads it without running it. None if it has no source."""
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    if spec is None:
        raise UsageError(f"There is no module {name}. Install it, or name its file, as in steps.py:tidy.")
    return _if_source(spec.origin, spec.parent)


def of_loaded_module(module: types.ModuleType) -> SourceFile | None:
    """Reads a module's file as it is now. None if it has none, as in a notebook."""
    return _if_source(getattr(module, "__file__", None), module.__package__)


def forget_imports(file: SourceFile) -> None:
    """Makes this process import the file's own modules anew. Raises ImportError if it has other versions of them."""
    for path, hash in file.imports.values():
        if os.path.exists(path) and _hash_of(Path(path)) != hash:
            raise ImportError(f"{path} is not as it was when the build began")
    for name in file.own_imports:
        sys.modules.pop(name, None)
        # A package without an `__init__.py` stays, and would go on handing out the old module.
        package, _, attribute = name.rpartition(".")
        if package in sys.modules and package not in file.imports:
            vars(sys.modules[package]).pop(attribute, None)
    importlib.invalidate_caches()


def _is_installed(root: Path) -> bool:
    return root.name in ("site-packages", "dist-packages")


def _if_source(path: str | None, package: str | None) -> SourceFile | None:
    return at_path(path, package or "") if path and path.endswith(".py") and os.path.isfile(path) else None


def _add_imports(file: Path, package: str, root: Path, found: dict[str, tuple[str, str]]) -> None:
    """Adds to `found` the modules below `root` that the file imports. In an installed package, only that package's."""
    top = package.partition(".")[0] if _is_installed(root) else None
    for name in _imported_names(file, package):
        stem = root.joinpath(*name.split("."))
        path = next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)
        is_own = name.partition(".")[0] != "beam_pipeline" and top in (None, name.partition(".")[0])
        if path and is_own and name not in found:
            found[name] = (str(path), _hash_of(path))
            _add_imports(path, name if path.name == "__init__.py" else name.rpartition(".")[0], root, found)


def _imported_names(file: Path, package: str) -> Iterator[str]:
    """Each name in the file's import statements that may be a module, and the packages above it."""
    for node in ast.walk(ast.parse(file.read_bytes(), str(file))):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            above = package.split(".")[: len(package.split(".")) + 1 - node.level] if node.level else []
            names = [".".join(filter(None, [*above, node.module, name])) for name in names]
        for name in names:
            yield from accumulate(name.split("."), "{}.{}".format)


def _hash_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
