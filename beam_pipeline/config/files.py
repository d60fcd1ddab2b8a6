"""Reading a config: a user's TOML file, one that ships in the package, or the same tables as a mapping."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base import split_names
from beam_pipeline.base.location import Location
from beam_pipeline.base.wording import shorten
from beam_pipeline.config.checking import check_name, check_option, checked_split
from beam_pipeline.errors import UsageError

_SHIPPED = resources.files(__package__) / "datasets"
# They concern the output folder or the run, so no split can have its own.
_ONLY_AT_THE_TOP = ("output", "split", "splits", "keep", "dry_run", "allow_renumbering")
_MAX_SPLITS = 100
_MAX_CONFIG_BYTES = 1 << 20
_MAX_DEPTH = 16
_MAX_MESSAGE_LENGTH = 500
# A comment, a string of one of four kinds, or a character that gives structure. A string may be left open, so that
# no text is searched twice.
_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | "{3} (?: [^"\\] | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^'] | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n] | \\. )*+ "?
    | ' [^'\n]*+ '?
    | [.=,\n\[\]{}]
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Config:
    """The options in a config, by their names with `_` for `-`. Each has been checked by itself."""

    # For messages.
    name: str = ""
    # The top-level keys, which hold for every split that does not set its own.
    defaults: dict[str, Any] = field(default_factory=dict)
    # The `[splits.NAME]` tables.
    splits: dict[str, dict[str, Any]] = field(default_factory=dict)
    keep: Any = None
    # The `[[one_of]]` tables: top-level keys for each download that the dataset may be built from.
    one_of: tuple[dict[str, Any], ...] = ()


def load(config: Location | Mapping[str, Any] | None, dataset: str | None) -> Config:
    """What --config or --dataset names. Without either, an empty config."""
    if config is not None and dataset is not None:
        raise UsageError(
            f"Pass --config or --dataset, not both. `imagenet-beam datasets {dataset}` prints one to edit."
        )
    if dataset is not None:
        return _checked(tomllib.loads(shipped_text(dataset)), f"--dataset {dataset}")
    if isinstance(config, Mapping):
        return _checked(config, "The config")
    return Config() if config is None else _read(storage.urls.normalise(config))


def shipped_names() -> list[str]:
    """The values that --dataset takes."""
    return sorted(file.name.removesuffix(".toml") for file in _SHIPPED.iterdir())


def shipped_text(name: str) -> str:
    """The file that --dataset names. Its first line is a comment that says what it is for."""
    names = shipped_names()
    if name.lower() not in names:
        own = " Pass a file of your own as --config." if name.lower().endswith(".toml") else ""
        raise UsageError(f"There is no dataset {shorten(name)!r}. There are {', '.join(names)}.{own}")
    return (_SHIPPED / f"{name.lower()}.toml").read_text("utf-8")


def _read(url: str) -> Config:
    file = storage.store(url).stat(url)
    if file is None or file.size > _MAX_CONFIG_BYTES:
        name = storage.urls.base_name(url)
        hint = f" For the one that ships in the package, pass --dataset {name}." if name in shipped_names() else ""
        raise UsageError(f"--config {url} " + ("is too large for a config file." if file else f"does not exist.{hint}"))
    data = storage.store(url).read_all(url) or b""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        _check_depth(text, url)
        return _checked(tomllib.loads(text), url)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{url} is not TOML: {shorten(str(error), _MAX_MESSAGE_LENGTH)}.") from error


def _check_depth(text: str, url: str) -> None:
    """Refuses what tomllib cannot cope with: its time and memory grow with the square of a dotted key's length."""
    parts, brackets = 1, 0
    for token in _TOKEN.finditer(text):
        if token[0] == ".":
            parts += 1
        elif token[0] in ("=", ",", "\n"):
            parts = 1
        elif token[0] in ("[", "{"):
            brackets += 1
        elif token[0] in ("]", "}"):
            brackets -= 1
        if max(parts, brackets) > _MAX_DEPTH:
            line = text.count("\n", 0, token.start()) + 1
            raise UsageError(
                f"{url}, line {line}: a key or a value is nested more than {_MAX_DEPTH} deep. "
                "Write each option as `name = value`, at the top or under [recipe], with text in quotes."
            )


def _checked(table: Mapping[str, Any], name: str) -> Config:
    defaults = _with_underscores(table)
    keep, tables = defaults.pop("keep", None), defaults.pop("splits", {})
    one_of = _checked_downloads(defaults.pop("one_of", []), name)
    for key, value in defaults.items():
        if isinstance(value, Mapping) and (key == "split" or split_names.is_split(key)):
            raise UsageError(f"{name}: write a split's table as [splits.{'NAME' if key == 'split' else key}].")
    if not isinstance(tables, Mapping) or not all(isinstance(own, Mapping) for own in tables.values()):
        raise UsageError(f"{name}: write each split as a table, such as [splits.train], with its options below it.")
    if len(tables) > _MAX_SPLITS:
        raise UsageError(f"{name} has {len(tables):,} splits, and one job builds up to {_MAX_SPLITS}. Use two configs.")
    _check_options(defaults, name)
    splits = {split: _with_underscores(own) for split, own in tables.items()}
    for split, own in splits.items():
        place = f"{name}, [splits.{shorten(split)}]"
        if misplaced := next((key for key in _ONLY_AT_THE_TOP if key in own), None):
            raise UsageError(f"{place}: {misplaced} holds for all splits. Move it above the first table.")
        _check_options(own, place, split)
    return Config(name, defaults, splits, keep, one_of)


def _checked_downloads(tables: Any, name: str) -> tuple[dict[str, Any], ...]:
    if not isinstance(tables, list) or not all(
        isinstance(x, Mapping) and isinstance(x.get("input"), str) for x in tables
    ):
        raise UsageError(f'{name}: write each download as a table [[one_of]], with input = "FILE" below it.')
    for table in tables:
        _check_options(_with_underscores(table), f"{name}, [[one_of]]")
    return tuple(map(_with_underscores, tables))


def _with_underscores(table: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("-", "_"): value for name, value in table.items() if value is not None}


def _check_options(options: Mapping[str, Any], place: str, split: str | None = None) -> None:
    try:
        if split is not None:
            checked_split(split)
        for name, value in options.items():
            check_name(name, ("keep", "splits"))
            check_option(name, value)
    except UsageError as error:
        raise UsageError(f"{place}: {shorten(str(error), _MAX_MESSAGE_LENGTH)}") from error
