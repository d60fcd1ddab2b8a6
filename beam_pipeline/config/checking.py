"""From the values that a user gave to `Settings`, or to a `UsageError` that names the option."""

import codecs
import difflib
import os
import re
import string
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from decimal import Decimal
from typing import Any

from PIL import ImageColor

from beam_pipeline.base import wording
from beam_pipeline.base.limits import Limits
from beam_pipeline.config.options import ByteSize, Option, Share
from beam_pipeline.config.settings import LIST_OPTIONS, OPTIONS, RECIPE_OPTIONS, Settings, column_and_codes
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.recipes import make_recipe, table_of
from beam_pipeline.storage import urls
from beam_pipeline.user_code import step
from beam_pipeline.user_code.arguments import checked_arguments
from beam_pipeline.user_code.captured import makes_an_object
from beam_pipeline.user_code.step import UserStep

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_MD5 = re.compile(r"[0-9a-fA-F]{32}")
_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?) ?(?:([kmgt])(i?))?b?", re.ASCII | re.IGNORECASE)
_SHARE = re.compile(r"(\d{0,3}\.?\d{1,20}(?:e-\d\d?)?) ?(%?)", re.ASCII)
_COUNT = re.compile(r"\d{1,9}", re.ASCII)
_MAX_NUMBER = 2**60
_MIN_SIZE = 1000
_MAX_QUALITY = 100
_DEFAULTS_FOR_TRAIN = {"write": ("tfrecord",), "order": "shuffle"}
_DEFAULTS_FOR_COMPUTE = {"write": ("npy",), "store": "none"}
_MAX_BATCH_SIZE = 4096
_KEEP = Option("", "", name="keep", kind=int)


def checked_settings(given: Mapping[str, Any]) -> Settings:
    """Checks options by name, fills in the defaults, and makes paths absolute. None stands for "not given".

    What depends on the output formats is left to the caller, `request.split_settings`.
    """
    given = _with_options_in_recipe({name: value for name, value in given.items() if value is not None})
    values = with_loaded_steps({name: check_option(name, value) for name, value in given.items()})
    for required in ("input", "output"):
        if not values.get(required):
            raise UsageError(f"--{required} is required.")
    if "map" in values and makes_an_object(step.load(values["map"])):
        raise UsageError(f"--map {values['map'].name} is a class. Pass a function or an object, or use --compute.")
    if "compute" in values:
        values["compute_arg"] = checked_arguments(values["compute"], values.get("compute_arg", {}))
        values = values if "write" in values else _DEFAULTS_FOR_COMPUTE | values
    if values.get("split") == "train":
        values = _DEFAULTS_FOR_TRAIN | values
    if values.get("multi_label"):
        values.setdefault("write", ("tfrecord",))
    values["input"] = tuple(map(urls.normalise, values["input"]))
    values["output"] = urls.normalise(values["output"])
    values["input_md5"] = dict(map(_name_and_md5, _without_commas(values.get("input_md5", ()))))
    for name in values.keys() & LIST_OPTIONS:
        values[name] = _file_or_member(values[name])
    if "expect_md5" in values:
        values |= {"md5": True, "expect_md5": checked_md5(values["expect_md5"])}
    if "keep_columns" in values:
        values["keep_columns"] = _checked_columns(_without_commas(values["keep_columns"]))
    if "holdout" in values:
        values["holdout"] = checked_holdout(values["holdout"])
    if "encoding" in values:
        values["encoding"] = _checked_encoding(values["encoding"])
    if "background" in values:
        values["background"] = _checked_background(values["background"])
    if values.get("force"):
        values["overwrite"] = True
    limits = Limits(**{item.name: values.pop(item.name) for item in fields(Limits) if item.name in values})
    settings = Settings(**values, limits=limits)
    _check_together(settings)
    return settings


def with_loaded_steps(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with a `UserStep` for --map and --compute. This runs the steps' files, so do it once per build."""
    return {
        name: step.resolve(OPTIONS[name].flag, check_option(name, value))
        if name in OPTIONS and OPTIONS[name].kind is UserStep
        else value
        for name, value in options.items()
    }


def check_option(name: str, value: Any) -> Any:
    """One option's value in the type that `Settings` has for it."""
    check_name(name)
    return _checked(OPTIONS[name], value)


def check_keep(value: Any) -> int | None:
    """The value of --keep, or None if it was not given."""
    return None if value is None else _checked(_KEEP, value)


def check_name(name: str, other_names: Iterable[str] = ()) -> None:
    """Refuses a name that no option has, and offers the nearest of the options and `other_names`."""
    if name not in OPTIONS:
        nearest = difflib.get_close_matches(name, [*OPTIONS, *other_names], n=1)
        raise UsageError(f"There is no option {name!r}." + (f" Did you mean {nearest[0]}?" if nearest else ""))


def checked_md5(text: str) -> str:
    """An MD5 in lower case."""
    if not _MD5.fullmatch(text):
        raise UsageError(f"{text!r} is not an MD5: that is 32 hex digits.")
    return text.lower()


def checked_split(name: str) -> str:
    """A split's name, once it is known to be safe in a file's name."""
    if not _PLAIN_NAME.fullmatch(name):
        raise UsageError(f"--split {name!r} names files, so it may hold only letters, digits and . _ -")
    return name


def checked_split_codes(split_column: str) -> dict[str, str]:
    """The split that each code in a value of --split-column stands for."""
    column, codes = column_and_codes(split_column)
    items = list(filter(None, split_column.partition(":")[2].split(",")))
    are_whole = len(codes) == len(items) and all("=" in item for item in items)
    if not (column and are_whole and all(_PLAIN_NAME.fullmatch(name) and name != "NAME" for name in codes.values())):
        raise UsageError(
            f"{wording.option('--split-column', split_column)}: name the column, and then each code once with its "
            "split, as in split:0=train,1=validation."
        )
    return codes


def checked_holdout(given: Any) -> dict[str, float]:
    """What --holdout gives each split, in the order of their names: a share below 1, or a whole number of images."""
    option, amounts = OPTIONS["holdout"], {}
    for item in _without_commas(_checked(option, given)):
        name, equals, amount = (part.strip() for part in item.partition("="))
        if not equals or not _PLAIN_NAME.fullmatch(name) or name in amounts:
            raise UsageError(f"--holdout {item!r}: name each split once, with its share, as in validation=0.1.")
        amounts[name] = int(amount) if _COUNT.fullmatch(amount) else _checked_share(option, amount)
    shares = [amount for amount in amounts.values() if isinstance(amount, float)]
    if not all(amounts.values()) or sum(shares) >= 1:
        raise UsageError(
            "--holdout takes shares above 0 that add up to less than 1, as in validation=0.1, or a number of images of "
            "each class, as in validation=50."
        )
    return dict(sorted(amounts.items()))


def _with_options_in_recipe(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with --size and its like moved into the recipe's table. They win over the keys that it has."""
    changes = {name: check_option(name, given[name]) for name in RECIPE_OPTIONS if name in given}
    table = table_of(given.get("recipe", {}))
    if "crop_pct" in changes:
        table.pop("resize", None)
    return {name: value for name, value in given.items() if name not in changes} | {"recipe": table | changes}


def _checked(option: Option, value: Any) -> Any:
    if option.kind is dict:
        return make_recipe(value)
    if option.kind is UserStep:
        if not (isinstance(value, str | UserStep) or callable(value)):
            raise UsageError(f"{option.flag} takes FILE.py:NAME, or in Python the code itself, not {value!r}.")
        return value
    if option.name == "compute_arg":
        return _checked_keywords(option, value)
    if option.kind is ByteSize:
        return _checked_size(option, value)
    if option.kind is Share:
        return _checked_share(option, value)
    if option.name == "holdout" and isinstance(value, float | int):
        raise UsageError(f"--holdout needs the split's name too, as in holdout = {{validation = {value}}}.")
    if option.kind is list:
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        one_item = replace(option, kind=str)
        return tuple(_checked(one_item, item) for item in items)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if option.name.endswith(("_column", "_level", "_by")) and type(value) is int:
        value = str(value)
    if type(value) is not option.kind or value == "":
        wanted = {str: "text", int: "a whole number", bool: "true or false"}[option.kind]
        raise UsageError(f"{option.flag} must be {wanted}, not {value!r}.")
    if option.choices and value not in option.choices:
        raise UsageError(f"{option.flag} must be one of {', '.join(option.choices)}, not {value!r}.")
    if option.kind is int and not option.minimum <= value <= _MAX_NUMBER:
        raise UsageError(f"{option.flag} must be {option.minimum} or more, and below 2^60, not {value}.")
    return value


def _checked_keywords(option: Option, given: Any) -> dict[str, Any]:
    """A table as it is, or the KEY=VALUE texts as one."""
    if isinstance(given, Mapping):
        return {str(key): value for key, value in given.items()}
    keywords: dict[str, Any] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        key, equals, value = str(item).partition("=")
        if not (equals and key.isidentifier()) or key in keywords:
            raise UsageError(f"{option.flag} {item!r}: name each keyword once, with its value, as in model=resnet18.")
        keywords[key] = value
    return keywords


def _checked_size(option: Option, value: Any) -> int:
    """A number of bytes, from one such as 500MB, 1.5G or 256MiB."""
    size = 0
    if found := _SIZE.fullmatch(str(value)):
        number, prefix, binary = found.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        size = int(Decimal(number) * (1024 if binary else 1000) ** power)
    if not _MIN_SIZE <= size <= _MAX_NUMBER:
        raise UsageError(f"{option.flag} must be a size of 1kB or more, such as 500MB or 1GiB, not {value!r}.")
    return size


def _checked_share(option: Option, value: Any) -> float:
    """A number from 0 to 1, from one such as 0.05 or 5%."""
    if found := _SHARE.fullmatch(str(value)):
        share = float(Decimal(found[1]) / (100 if found[2] else 1))
        if share <= 1:
            return share
    example = "0.95 or 95%" if option.name == "crop_pct" else "0.05 or 5%"
    raise UsageError(f"{option.flag} takes a share from 0 to 1, such as {example}, not {value!r}.")


def _checked_columns(given: Iterable[str]) -> tuple[str, ...]:
    """What --keep-columns names, each as COLUMN or NEW=COLUMN, without the spaces around them."""
    by_feature: dict[str, str] = {}
    for item in given:
        parts = [part.strip() for part in item.split("=", 1)]
        if not all(parts) or not item.isprintable():
            raise UsageError(f"--keep-columns {item!r}: write each as COLUMN, or as NEW=COLUMN to rename it.")
        if parts[0] in by_feature:
            raise UsageError(f"--keep-columns names {parts[0]} twice. Name each once.")
        by_feature[parts[0]] = "=".join(parts)
    return tuple(by_feature.values())


def _checked_encoding(name: str) -> str:
    """Python's own name for a text encoding, so that another spelling gives the same fingerprint."""
    try:
        "a".encode(name)  # Unlike `lookup`, this refuses codecs that are not for text, such as base64.
    except (LookupError, ValueError) as error:
        raise UsageError(
            f"--encoding {name!r} is not a text encoding. Usual ones are gbk, big5, cp932, cp949, cp1250 and cp1251."
        ) from error
    return codecs.lookup(name).name


def _checked_background(text: str) -> str:
    """`drop`, or a colour as #rrggbb, so that another spelling gives the same fingerprint."""
    if text.lower() == "drop":
        return "drop"
    with suppress(ValueError):
        colour = ImageColor.getrgb(f"rgb({text})" if text[0].isdigit() else text)
        if len(colour) == 3:
            return "#" + bytes(colour).hex()
    raise UsageError(f"--background takes drop, or a colour such as black, '#808080' or 128,128,128, not {text!r}.")


def _without_commas(texts: Iterable[str]) -> list[str]:
    return [item for text in texts for item in text.split(",") if item]


def _name_and_md5(text: str) -> tuple[str, str]:
    name, _, md5 = text.rpartition("=")
    if not name:
        raise UsageError(f"--input-md5 {text}: write it as NAME=HEX, where NAME is the file's base name.")
    return urls.base_name(name), checked_md5(md5)


def _file_or_member(text: str) -> str:
    """A relative name is a file where one exists, and else a member of the source. `member:NAME` is never a file."""
    if text.startswith("member:"):
        return text.removeprefix("member:")
    is_file = urls.scheme(text) or text.startswith(("/", "~")) or os.path.exists(text)
    return urls.normalise(text) if is_file else text


def _check_together(settings: Settings) -> None:
    checked_split(settings.split)
    _check_shard_name(settings)
    if urls.is_web(settings.output):
        raise UsageError("--output must be a path, gs:// or s3://.")
    if settings.label_column and settings.labels_from in ("folders", "names", "none"):
        raise UsageError(f"--label-column and --labels-from {settings.labels_from} exclude each other.")
    if settings.label_pattern:
        _check_pattern(settings)
    if settings.split_column:
        checked_split_codes(settings.split_column)
    if settings.folder_level:
        if not re.fullmatch(r"[1-9]\d?|last|path", settings.folder_level, re.ASCII):
            raise UsageError(f"--folder-level takes a number from 1, last or path, not {settings.folder_level!r}.")
        if settings.label_column or settings.labels_from not in ("auto", "folders"):
            raise UsageError("--folder-level takes labels from folders, so it excludes the options for other labels.")
    if settings.labels_from == "none" and (settings.per_class or settings.only_classes or settings.min_class_size):
        raise UsageError(
            "--per-class, --only-classes and --min-class-size need labels, so they exclude --labels-from none."
        )
    if settings.jpeg_quality > _MAX_QUALITY:
        raise UsageError(f"--quality must be from 1 to {_MAX_QUALITY}, not {settings.quality}.")
    for flag, value in (("--shrink", settings.shrink), ("--boxes", settings.boxes)):
        if value and settings.store != "original":
            stored = "crops" if settings.stores_crops else "none"
            raise UsageError(
                f"{flag} is for whole images, and --store {settings.store} stores {stored}. Leave one out."
            )
    if settings.store == "none" and not settings.compute:
        raise UsageError("--store none keeps the arrays of --compute without their images, so it needs --compute.")
    if settings.batch_size > _MAX_BATCH_SIZE:
        raise UsageError(f"--batch-size must be from 1 to {_MAX_BATCH_SIZE:,}, not {settings.batch_size}.")
    if settings.order == "hash" and settings.shard_size:
        raise UsageError("--order hash deals the images to a fixed number of --shards, so it excludes --shard-size.")
    if urls.real(settings.output) in map(urls.real, settings.input):
        raise UsageError("--output must not be the folder that --input names.")


def _check_pattern(settings: Settings) -> None:
    shown = wording.option("--label-pattern", settings.label_pattern or "")
    try:
        groups = re.compile(settings.label_pattern or "").groups
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"{shown} is no regular expression: {error}.") from error
    if groups != 1:
        raise UsageError(
            f"{shown} needs one group around the class, as in '([a-z]+)_\\d+'. Write any other as (?:...)."
        )
    if settings.label_column or settings.folder_level or settings.labels_from != "auto":
        raise UsageError("--label-pattern takes labels from the images' paths, so it excludes the options for others.")


def _check_shard_name(settings: Settings) -> None:
    problem = f"--shard-name {settings.shard_name!r}"
    try:
        for _, name, format, _ in string.Formatter().parse(settings.shard_name):
            if name not in (None, "split", "index", "count") or not re.fullmatch(r"\d{0,2}d?", format or ""):
                raise ValueError(f"it has the field {name!r} with the format {format!r}")
        first, second = (settings.name_of_shard(index, 2) for index in (0, 1))
    except ValueError as error:
        fields_allowed = "{split}, {index} and {count}, as in {index:05d}"
        raise UsageError(f"{problem} may use only {fields_allowed}.") from error
    if not _PLAIN_NAME.fullmatch(first) or first in ("binary", "hashes", "meta") or first.startswith("LATEST."):
        raise UsageError(f"{problem} must give a plain file name of letters, digits and . _ -")
    if first == second and (settings.shards != 1 or settings.shard_size):
        raise UsageError(f"{problem} gives every shard the same name. Add {{index}}, or pass --shards 1.")
