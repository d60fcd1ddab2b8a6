"""From a config and the flags on top of it to the `Settings` of a job, which builds one split or a whole dataset."""

import fnmatch
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from beam_pipeline.config import files, layering
from beam_pipeline.config.checking import check_name, check_option
from beam_pipeline.config.files import Config
from beam_pipeline.config.layering import SplitOptions
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import UsageError, naming_split
from beam_pipeline.request import make_settings, notes_on_idle_options
from beam_pipeline.sources import braces
from beam_pipeline.storage import urls


def job_settings(
    config: Config, flags: Mapping[str, Any], *, versioned: bool = False, keep: int | None = None
) -> Settings:
    """Checks all options, and raises UsageError for a wrong one. A flag that is None was not given."""
    flags = {name: value for name, value in flags.items() if value is not None}
    if versioned and keep is None:
        keep = config.keep
    if not layering.is_dataset(config, flags):
        return make_settings(layering.with_flags(config.defaults, flags), versioned=versioned, keep=keep)
    if not flags.get("output", config.defaults.get("output")):
        raise UsageError("--output is required.")
    for name, value in flags.items():  # First by themselves, so that no split gets the blame.
        check_option(name, value)
    layered = layering.layer(config, flags)
    splits = _with_own_md5s([_of_split(name, options, versioned, keep) for name, options in layered.splits.items()])
    _refuse_same_shard_names(splits)
    if layered.picked:
        picked = next(split for split in splits if split.split == layered.picked)
        if picked.dry_run or not versioned:  # It joins whatever splits the output holds, as any single split does.
            return picked
        splits = [split if split is picked else replace(split, is_carried=True, force=False) for split in splits]
    return _of_dataset(splits, layered.splits)


def settings_from_keywords(
    options: Mapping[str, Any],
    config: Any,
    dataset: str | None,
    *,
    other_keywords: Collection[str] = (),
    versioned: bool = False,
    keep: int | None = None,
) -> Settings:
    """For the Python API. A misspelt keyword may be meant for one of the function's `other_keywords`."""
    for name, value in options.items():
        if value is not None:
            check_name(name, ("config", "dataset", *other_keywords))
    return job_settings(files.load(config, dataset), options, versioned=versioned, keep=keep)


def _of_split(name: str, options: SplitOptions, versioned: bool, keep: int | None) -> Settings:
    with naming_split(name):
        if not options.given.get("input"):
            raise UsageError(
                f"--input is required. Pass it, or set `input` under [splits.{options.held_out_of or name}]."
            )
        settings = make_settings(options.given, versioned=versioned, keep=keep)
    return replace(settings, held_out_of=options.held_out_of)


def _with_own_md5s(splits: Sequence[Settings]) -> list[Settings]:
    """Takes from each split the MD5s that are meant for another's inputs. One that fits no input stays, and fails."""

    def reads(split: Settings, name: str) -> bool:
        patterns = (urls.base_name(url) for input in split.input for url in braces.expand(input))
        return any(pattern == name or fnmatch.fnmatchcase(name, pattern) for pattern in patterns)

    def is_own(split: Settings, name: str) -> bool:
        return reads(split, name) or not any(reads(other, name) for other in splits)

    return [
        replace(split, input_md5={name: md5 for name, md5 in split.input_md5.items() if is_own(split, name)})
        for split in splits
    ]


def _refuse_same_shard_names(splits: Sequence[Settings]) -> None:
    owners: dict[str, str] = {}
    for split in splits:
        name = split.name_of_shard(0, split.shards)
        if "tfrecord" in split.write and owners.setdefault(name, split.split) != split.split:
            raise UsageError(
                f"{owners[name]} and {split.split} would both write {name}. Put {{split}} in --shard-name."
            )


def _of_dataset(splits: Sequence[Settings], options: Mapping[str, SplitOptions]) -> Settings:
    """The settings of the whole job. An option for all splits is idle only if none has a use for it."""
    names, built = tuple(split.split for split in splits), [split for split in splits if not split.is_carried]
    remarks = tuple(remark for remark in built[0].remarks if all(remark in split.remarks for split in splits))

    def as_a_part(split: Settings) -> Settings:
        own = notes_on_idle_options(split, options[split.split].own)
        return replace(split, siblings=names, remarks=tuple(remark for remark in own if remark not in remarks))

    return Settings(
        input=tuple(dict.fromkeys(url for split in built for url in split.input)),
        output=built[0].output,
        split="",
        write=tuple(sorted({name for split in splits for name in split.write})),
        force=any(split.force for split in built),
        dry_run=built[0].dry_run,
        # For a split that the current version has, and the config no longer does.
        max_change=min((split.max_change for split in built if split.max_change is not None), default=None),
        allow_renumbering=built[0].allow_renumbering,
        versioned=built[0].versioned,
        keep=built[0].keep,
        remarks=remarks,
        splits=tuple(map(as_a_part, splits)),
    )
