"""From a config and the flags on top of it to the checked settings of a build. It reads the config and any steps."""

import fnmatch
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from beam_pipeline.base import split_names
from beam_pipeline.config import files, layering
from beam_pipeline.config.checking import check_keep, check_name, check_option, checked_settings, with_loaded_steps
from beam_pipeline.config.files import Config
from beam_pipeline.config.jobs import DatasetSettings
from beam_pipeline.config.layering import SplitOptions
from beam_pipeline.config.options import flag_of
from beam_pipeline.config.settings import OPTIONS, Settings
from beam_pipeline.errors import UsageError, naming_split
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.sources import braces
from beam_pipeline.storage import urls


def dataset_settings(
    flags: Mapping[str, Any], config: Config | None = None, *, versioned: bool = False, keep: int | None = None
) -> DatasetSettings:
    """Checks the options of `build`, or with `versioned` those of `rebuild`.

    `flags` has options by name, and wins over `config`. A flag that is None was not given.
    Raises UsageError for an option that is unknown, has a wrong value, or does not fit another.
    """
    config, flags = config or Config(), {name: value for name, value in flags.items() if value is not None}
    tables = {name: with_loaded_steps(own) for name, own in config.splits.items()}
    config, flags = (
        replace(config, defaults=with_loaded_steps(config.defaults), splits=tables),
        with_loaded_steps(flags),
    )
    config, flags = layering.with_download(config, flags)
    config = layering.with_coded_splits(config, flags, versioned=versioned)
    if layering.is_dataset(config, flags):
        settings = _of_dataset(config, flags, versioned)
    else:
        settings = _alone(split_settings(layering.with_flags(config.defaults, flags), versioned=versioned))
    if layering.may_have_split_folders(config, flags, versioned=versioned):
        with suppress(UsageError):  # Some options, such as --expect-md5, fit one split alone.
            with_tables = replace(config, splits={name: {} for name in split_names.USUAL})
            settings = replace(settings, if_split_folders=_of_dataset(with_tables, flags, versioned))
    if not versioned:
        return settings
    return replace(settings, versioned=True, keep=check_keep(config.keep if keep is None else keep))


def settings_from_keywords(
    options: Mapping[str, Any],
    config: Any,
    dataset: str | None,
    *,
    other_keywords: Collection[str] = (),
    versioned: bool = False,
    keep: int | None = None,
) -> DatasetSettings:
    """`dataset_settings` for the Python API. A misspelt keyword may be meant for one of its `other_keywords`."""
    for name, value in options.items():
        if value is not None:
            check_name(name, ("config", "dataset", *other_keywords))
    return dataset_settings(options, files.load(config, dataset), versioned=versioned, keep=keep)


def split_settings(given: Mapping[str, Any], *, versioned: bool = False) -> Settings:
    """Checks one split's options, also against its output formats. Raises UsageError for a wrong one."""
    settings = checked_settings(
        {**given, "recipe": _default_recipe(given.get("write")) if given.get("recipe") is None else given["recipe"]}
    )
    # A version's folder holds nothing of the user's, so a rebuild needs no --overwrite.
    settings = replace(settings, write=_format_names(settings.write), overwrite=settings.overwrite or versioned)
    if settings.md5 and "binary" not in settings.write:
        raise UsageError("--md5 and --expect-md5 cover the binary. Add it with --write binary,tfrecord.")
    for format in registry.written_by(settings):
        format.check_settings(settings)
        _check_names(settings, format)
    _check_content_fits(settings)
    names_given = {name for name, value in given.items() if value is not None}
    return replace(settings, remarks=_notes_on_unused_options(settings, names_given, versioned))


def _default_recipe(write: Any) -> str | None:
    """The recipe that the readers of these formats expect, if all that apply one expect the same."""
    formats = map(registry.named, _format_names(check_option("write", write))) if write else ()
    recipes = {format.default_recipe for format in formats if format.applies_recipe}
    return recipes.pop() if len(recipes) == 1 else None


def _alone(split: Settings) -> DatasetSettings:
    """The job that builds one split by itself, beside whatever splits the output holds."""
    return DatasetSettings(splits=(split,), split=split.split)


def _of_dataset(config: Config, flags: Mapping[str, Any], versioned: bool) -> DatasetSettings:
    if not flags.get("output", config.defaults.get("output")):
        raise UsageError("--output is required.")
    for name, value in flags.items():  # First by themselves, so that the error names no split.
        check_option(name, value)
    layered = layering.layer(config, flags)
    splits = _with_own_md5s([_of_split(name, options, versioned) for name, options in layered.splits.items()])
    _refuse_same_paths(splits)
    picked = next((split for split in splits if split.split == layered.picked), None)
    if picked and (picked.dry_run or not versioned):
        return _alone(picked)
    names = tuple(layered.splits)
    remarks = tuple(remark for remark in splits[0].remarks if all(remark in split.remarks for split in splits))

    def among_the_others(split: Settings) -> Settings:
        own = _notes_on_unused_options(split, layered.splits[split.split].own, versioned)
        return replace(split, siblings=names, remarks=tuple(remark for remark in own if remark not in remarks))

    carried = tuple(name for name in names if picked and name != picked.split)
    return DatasetSettings(splits=tuple(map(among_the_others, splits)), carried=carried, remarks=remarks)


def _of_split(name: str, options: SplitOptions, versioned: bool) -> Settings:
    with naming_split(name):
        if not options.given.get("input"):
            raise UsageError(
                f"--input is required. Pass it, or set `input` under [splits.{options.held_out_of or name}]."
            )
        return replace(split_settings(options.given, versioned=versioned), held_out_of=options.held_out_of)


def _with_own_md5s(splits: Sequence[Settings]) -> list[Settings]:
    """Removes from each split the MD5s that are meant for another's inputs. One that fits no input stays, and fails."""

    def reads(split: Settings, name: str) -> bool:
        patterns = (urls.base_name(url) for input in split.input for url in braces.expand(input))
        return any(pattern == name or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

    def is_own(split: Settings, name: str) -> bool:
        return reads(split, name) or not any(reads(other, name) for other in splits)

    return [
        replace(split, input_md5={name: md5 for name, md5 in split.input_md5.items() if is_own(split, name)})
        for split in splits
    ]


def _refuse_same_paths(splits: Sequence[Settings]) -> None:
    owners: dict[str, str] = {}
    for split in splits:
        for format in registry.written_by(split):
            path = format.path(split, 0, split.shards or 1)
            if owners.setdefault(path, split.split) != split.split:
                way_out = "Put {split} in --shard-name" if "shard_name" in format.options else "Rename one"
                raise UsageError(f"{owners[path]} and {split.split} would both write {path}. {way_out}.")


def _format_names(given: Sequence[str]) -> tuple[str, ...]:
    """What --write names, sorted, so that the order in which they are given does not change the fingerprint."""
    known = sorted(format.name for format in registry.FORMATS)
    names = {name.strip() for text in given for name in text.split(",")}
    if not names or not names.issubset(known):
        raise UsageError(f"--write takes any of {', '.join(known)}, with commas between, not {','.join(given)!r}.")
    return tuple(sorted(names))


def _check_content_fits(settings: Settings) -> None:
    """Refuses a format that cannot hold the examples' labels or would be empty, and arrays that none would store."""
    formats = registry.written_by(settings)
    for_lists = [format for format in registry.FORMATS if format.stores_label_lists]
    for_arrays = [format for format in registry.FORMATS if format.stores_arrays]
    for format in formats:
        if settings.multi_label and format not in for_lists:
            raise UsageError(
                f"--write {format.name} has one label per image, so it excludes --multi-label. "
                f"Pass {_write_flag(for_lists)}."
            )
        if settings.store == "none" and format not in for_arrays:
            raise UsageError(f"--write {format.name} holds only images, so it excludes --store none. Leave one out.")
    if settings.compute and not any(format.stores_arrays for format in formats):
        raise UsageError(f"No format in --write can hold the arrays of --compute. Add {_write_flag(for_arrays)}.")


def _check_names(settings: Settings, format: OutputFormat) -> None:
    """Refuses names that the user has chosen, and the format needs for itself."""
    for feature, column in settings.kept_columns.items():
        if feature in format.reserved_names:
            renamed = shlex.quote(f"source_{feature}={column}")
            raise UsageError(
                f"--write {format.name} has a feature {feature} of its own. Rename yours with --keep-columns {renamed}"
            )
    if "tfrecord" in settings.write and format.path(settings, 0, 1).startswith(settings.name_of_shard(0, 1) + "/"):
        raise UsageError(
            f"--shard-name {settings.shard_name!r} is the folder of --write {format.name}. Choose another."
        )


def _notes_on_unused_options(settings: Settings, given: Collection[str], versioned: bool) -> tuple[str, ...]:
    """A note for each of the `given` options that has no effect on this split."""
    notes = [
        f"Note: {flag_of(name)} has no effect without {needed}."
        for name in OPTIONS
        if name in given and (needed := _needed_by(name, settings, versioned))
    ]
    if "shards" in given and settings.shard_size:
        notes.append("Note: --shards has no effect beside --shard-size.")
    return tuple(notes)


def _needed_by(name: str, settings: Settings, versioned: bool) -> str | None:
    """What the option `name` needs in order to have an effect, if this split lacks it."""
    if name in ("recipe", "size", "crop_pct") and not registry.needs_pixels(settings):
        with_tensors = [format for format in registry.FORMATS if format.applies_recipe]
        return f"{_write_flag(with_tensors)}, or --store png or jpeg"
    if name in ("dtype", "channels", "values") and settings.compute:
        return None
    if name in ("compute_arg", "batch_size") and not settings.compute:
        return "--compute"
    if name == "store" and settings.store == "none":
        return None
    if name == "crop_pct" and settings.recipe.scaling == "none":
        return "a recipe that resizes"
    if name == "quality" and settings.store == "png":
        return "--store original or jpeg"
    if name == "seed" and settings.order not in ("shuffle", "hash") and not settings.holdout:
        return "--order shuffle"
    if name == "max_change" and not versioned:
        return "`rebuild`"
    if name == "allow_renumbering" and not settings.overwrite:
        return "--overwrite or `rebuild`"
    if name == "label_file" and not (settings.takes_labels_of_lists or settings.further_columns):
        return "--keep-columns, since the labels come from elsewhere"
    if name == "holdout_by" and not settings.holdout:
        return "--holdout"
    if name == "tfrecord_label_offset" and not settings.has_one_label:
        return "labels" if not settings.is_labelled else "one label per image"
    if name == "max_bad_images" and settings.on_bad_image != "skip":
        return "--on-bad-image skip"
    users = [format for format in registry.FORMATS if name in _options_used_by(format)]
    if users and not any(format.name in settings.write for format in users):
        return _write_flag(users)
    return None


def _options_used_by(format: OutputFormat) -> set[str]:
    names = set(format.options)
    if format.is_sharded:
        names |= {"shards", "shard_size"}
    if format.needs_tensors:
        names |= {"dtype", "channels", "values"}
    if format.needs_files:
        names |= {"store", "shrink", "quality"}
    if format.stores_columns:
        names |= {"boxes", "boxes_on", "keep_columns"}
    return names


def _write_flag(formats: Sequence[OutputFormat]) -> str:
    return "--write " + " or ".join(format.name for format in formats)
