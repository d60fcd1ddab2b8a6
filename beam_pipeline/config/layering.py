"""Which options each split of a dataset gets: the config's top level, then the split's table, then the flags."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base import split_names
from beam_pipeline.config.checking import check_option, checked_holdout, checked_split_codes
from beam_pipeline.config.files import Config
from beam_pipeline.config.options import flag_of
from beam_pipeline.config.settings import LIST_OPTIONS, OPTIONS, RECIPE_OPTIONS
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.recipes import table_of
from beam_pipeline.storage import urls

# In a split's input or list, it stands for the top-level input: the folder that the downloads are in.
PLACEHOLDER = "{input}"

# One flag in place of several splits' own values would give them the same images or labels.
_TELLING_SPLITS_APART = ("input", "include", "select", "label_file")
_NARROWING = ("include", "select", "exclude", "only_classes", "min_class_size")
# What a held-out split may set for itself. All else it shares with its source, or an image could land in both.
_OWN_TO_A_HELD_OUT_SPLIT = frozenset(
    {name for name, option in OPTIONS.items() if option.group == OPTIONS["output"].group} - {"seed"}
    | {"first", "per_class", "max_change"}
)


@dataclass(frozen=True)
class SplitOptions:
    """The options of one split, by name, and not yet checked together."""

    given: dict[str, Any]
    # The names of those that its own table sets.
    own: frozenset[str]
    # As in `Settings`.
    held_out_of: str = ""


@dataclass(frozen=True)
class Layered:
    """A dataset's splits by name, in the order of the config."""

    splits: dict[str, SplitOptions]
    # The one that --split picks, if any.
    picked: str | None


def with_download(config: Config, flags: Mapping[str, Any]) -> tuple[Config, Mapping[str, Any]]:
    """The config with the options of the `[[one_of]]` table whose file exists, and the flags that go with that.

    --input names the folder that the file is in, or the file itself. Raises UsageError unless just one table fits.
    """
    if not config.one_of:
        return config, flags
    given = _one_folder(config, flags.get("input", config.defaults.get("input")))
    by_name = {urls.base_name(table["input"]): table for table in config.one_of}
    files = {name: urls.normalise(table["input"].replace(PLACEHOLDER, given)) for name, table in by_name.items()}
    if urls.base_name(given) in by_name:
        files = {urls.base_name(given): given}
    found = [name for name, url in files.items() if storage.stat(url)]
    if not found:
        raise UsageError(
            f"{config.name} needs {' or '.join(by_name)}, and --input {urls.display(given)} is neither such a "
            "file nor a folder with one."
        )
    if found[1:]:
        raise UsageError(f"{config.name} can be built from {' or '.join(found)}. Pass one of those files as --input.")
    defaults = config.defaults | by_name[found[0]] | {"input": files[found[0]]}
    return replace(config, defaults=defaults, one_of=()), _without(flags, "input")


def with_coded_splits(config: Config, flags: Mapping[str, Any], *, versioned: bool) -> Config:
    """The config with a table for each split that --split-column gives a code, unless other options name the splits.

    For `rebuild`, --split may pick one of them.
    """
    given = {**config.defaults, **flags}
    if config.splits or "split_column" not in given:
        return config
    names = checked_split_codes(check_option("split_column", given["split_column"])).values()
    if "split" in given and not (versioned and given["split"] in names):
        return config
    return replace(config, splits={name: {} for name in names})


def is_dataset(config: Config, flags: Mapping[str, Any]) -> bool:
    """Whether the options describe a whole dataset, rather than one split."""
    return bool(config.splits or flags.get("holdout", config.defaults.get("holdout")))


def may_have_split_folders(config: Config, flags: Mapping[str, Any], *, versioned: bool) -> bool:
    """Whether the options leave it to the source which splits there are. A list such as `val.txt` names its own.

    For `rebuild`, --split may pick one of them.
    """
    given = {**config.defaults, **flags}
    picks = versioned and given.get("split") in split_names.USUAL and "holdout" not in given
    naming = given.keys() & {"include", "select", "split_column", *(() if picks else ("split",))}
    return not (config.splits or naming or split_names.splits_in(urls.base_name(str(given.get("label_file", "")))))


def with_flags(options: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options with the flags on top. A recipe's name changes only the name in a `[recipe]` table."""
    merged = _overlaid(options, flags)
    if isinstance(flags.get("recipe"), str) and isinstance(options.get("recipe"), Mapping):
        merged["recipe"] = {**options["recipe"], "name": flags["recipe"]}
    return merged


def layer(config: Config, flags: Mapping[str, Any]) -> Layered:
    """The options of each split of a dataset. Raises UsageError where flags and tables do not fit together."""
    top = {**config.defaults, **flags}
    picked, shares = top.get("split"), checked_holdout(top.get("holdout", ()))
    if not config.splits:  # --holdout alone. --split then names its source, unless it picks a held-out split.
        source = "train" if picked is None or picked in shares else picked
        config, picked = replace(config, splits={source: {}}), picked if picked in shares else None
    if any(PLACEHOLDER in str(value) for own in (config.defaults, *config.splits.values()) for value in own.values()):
        config, flags = _with_folder(config, top.get("input")), _without(flags, "input")
    if any(name in flags for name in _NARROWING):  # The config's counts are those of another choice of images.
        config = _without_counts(config)
    if picked is None:
        _refuse_one_flag_for_all(config, flags)
    tables = _with_holdout(config, shares, is_flag="holdout" in flags)
    defaults, flags = (_without(options, "split", "holdout") for options in (config.defaults, flags))
    sources = _sources_of_held_out(tables, config.name)
    splits = {}
    for name in dict.fromkeys([*tables, *sources]):
        own, source = tables.get(name, {}), sources.get(name, "")
        shared = _without(tables[source], *_OWN_TO_A_HELD_OUT_SPLIT) if source else {}
        given = with_flags(_overlaid(defaults | shared, own), flags) | {"split": name}
        splits[name] = SplitOptions(given, frozenset(own), source)
    if picked is not None and picked not in splits:
        raise UsageError(f"{config.name} has no split {picked!r}. Its splits are {', '.join(splits)}.")
    return Layered(splits, picked)


def _overlaid(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    """The options of both, where `upper` wins. So does a key of its recipe's table, over `size` or the like below."""
    keys = set(table_of(upper.get("recipe", {})))
    if "resize" in keys:
        keys.add("crop_pct")
    return _without(lower, *keys.intersection(RECIPE_OPTIONS)) | dict(upper)


def _without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _one_folder(config: Config, given: Any) -> str:
    folders: Sequence[str] = check_option("input", given) if given else ()
    if len(folders) != 1 or PLACEHOLDER in folders[0]:
        raise UsageError(f"{config.name} looks for its files in one folder or prefix. Name that with --input.")
    return urls.normalise(folders[0]).rstrip("/")


def _with_folder(config: Config, given: Any) -> Config:
    """The config with the top-level input in place of each `PLACEHOLDER`."""
    folder = _one_folder(config, given)

    def filled(value: Any) -> Any:
        return (
            list(map(filled, value))
            if isinstance(value, list | tuple)
            else os.fspath(value).replace(PLACEHOLDER, folder)
        )

    def in_folder(options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: filled(value) if name in ("input", *LIST_OPTIONS) else value for name, value in options.items()}

    splits = {name: in_folder(own) for name, own in config.splits.items()}
    names_a_file = PLACEHOLDER in str(config.defaults.get("input"))
    defaults = in_folder(config.defaults) | ({} if names_a_file else {"input": folder})
    return replace(config, defaults=defaults, splits=splits)


def _without_counts(config: Config) -> Config:
    counts = ("expect_images", "expect_classes")
    splits = {name: _without(own, *counts) for name, own in config.splits.items()}
    return replace(config, defaults=_without(config.defaults, *counts), splits=splits)


def _refuse_one_flag_for_all(config: Config, flags: Mapping[str, Any]) -> None:
    for name in _TELLING_SPLITS_APART:
        if name in flags and len(config.splits) > 1 and any(name in own for own in config.splits.values()):
            folder = f' For a folder of downloads, write input = "{PLACEHOLDER}/NAME" there.' if name == "input" else ""
            raise UsageError(
                f"{flag_of(name)} would hold for all of {', '.join(config.splits)}, and {config.name} sets it by "
                f"split. Pick one with --split, or change the config.{folder}"
            )


def _with_holdout(config: Config, shares: Mapping[str, float], *, is_flag: bool) -> dict[str, dict[str, Any]]:
    """The splits' tables, with a top-level holdout in that of the split which it takes its images from."""
    if not shares:
        return config.splits
    candidates = [name for name in config.splits if name not in shares]
    if "train" not in candidates and len(candidates) != 1:
        raise UsageError(
            "--holdout takes its images from the split train, or from the only other split, and there is neither. "
            "Name that split with --split, or put `holdout` in its table."
        )
    source = "train" if "train" in candidates else candidates[0]
    own = config.splits[source]
    return config.splits | {source: own | {"holdout": shares} if is_flag else {"holdout": shares} | own}


def _sources_of_held_out(tables: Mapping[str, Mapping[str, Any]], config_name: str) -> dict[str, str]:
    """For each split that a holdout fills: the split that its images come from."""
    sources: dict[str, str] = {}
    for source, own in tables.items():
        for name in checked_holdout(own.get("holdout", ())):
            if name in sources:
                raise UsageError(f"{config_name}: both {sources[name]} and {source} hold out {name}. Rename one.")
            if foreign := sorted(tables.get(name, {}).keys() - _OWN_TO_A_HELD_OUT_SPLIT):
                raise UsageError(
                    f"{config_name}: {name} is held out of {source}, so it cannot have its own {', '.join(foreign)}. "
                    f"Hold the images out under another name, or remove that from [splits.{name}]."
                )
            sources[name] = source
    return sources
