"""From a user's options to the `Settings` of a build, with the checks that depend on the output formats."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from beam_pipeline.config.checking import checked_settings
from beam_pipeline.config.options import flag_of
from beam_pipeline.config.settings import OPTIONS, Settings
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat


def make_settings(given: Mapping[str, Any], *, versioned: bool = False, keep: int | None = None) -> Settings:
    """Checks one split's options by name, and raises UsageError for a wrong one. None stands for "not given"."""
    settings = checked_settings(given, versioned=versioned, keep=keep)
    settings = replace(settings, write=_format_names(settings.write))
    if settings.md5 and "binary" not in settings.write:
        raise UsageError("--md5 and --expect-md5 cover the binary. Add it with --write binary,tfrecord.")
    for format in registry.written_by(settings):
        format.check_settings(settings)
        _check_names(settings, format)
    names_given = {name for name, value in given.items() if value is not None}
    return replace(settings, remarks=notes_on_idle_options(settings, names_given))


def _format_names(given: Sequence[str]) -> tuple[str, ...]:
    """What --write names, sorted, so that the order in which they are given does not reach the fingerprint."""
    known = sorted(format.name for format in registry.FORMATS)
    names = {name.strip() for text in given for name in text.split(",")}
    if not names or not names.issubset(known):
        raise UsageError(f"--write takes any of {', '.join(known)}, with commas between, not {','.join(given)!r}.")
    return tuple(sorted(names))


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


def notes_on_idle_options(settings: Settings, given: Collection[str]) -> tuple[str, ...]:
    """A note for each of the `given` options that has no effect on this split."""
    notes = [
        f"Note: {flag_of(name)} has no effect without {lacking}."
        for name in OPTIONS
        if name in given and (lacking := _lacking_for(name, settings))
    ]
    if "shards" in given and settings.shard_size:
        notes.append("Note: --shards has no effect beside --shard-size.")
    return tuple(notes)


def _lacking_for(name: str, settings: Settings) -> str | None:
    """The option without which the option `name` has no effect, if this build lacks it."""
    if name == "recipe" and not registry.needs_pixels(settings):
        with_tensors = [format for format in registry.FORMATS if format.needs_tensors]
        return f"{_write_flag(with_tensors)}, or --store png or jpeg"
    if name == "quality" and settings.store == "png":
        return "--store original or jpeg"
    if name == "seed" and settings.order not in ("shuffle", "hash") and not settings.holdout:
        return "--order shuffle"
    if name in ("max_change", "allow_renumbering") and not settings.versioned:
        return "`rebuild`"
    if name == "tfrecord_label_offset" and not settings.is_labelled:
        return "labels"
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
    if format.needs_files:
        names |= {"store", "shrink", "quality", "boxes", "boxes_on", "keep_columns"}
    return names


def _write_flag(formats: Sequence[OutputFormat]) -> str:
    return "--write " + " or ".join(format.name for format in formats)
