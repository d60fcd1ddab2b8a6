"""The options' share of a split's fingerprint. A stored split is `unchanged` only while this gives the same."""

from typing import Any

from beam_pipeline.base import serial
from beam_pipeline.config.options import InFingerprint, Option, options_of
from beam_pipeline.config.settings import Settings
from beam_pipeline.user_code.step import UserStep

# With --on-bad-image skip, these decide which images are left out. Otherwise they only decide whether a build fails.
_LIMITS_ON_AN_IMAGE = ("max_pixels", "max_aspect", "max_member_bytes")
# These choose, label, order and cut the examples. Once that is done, they have no effect on any example's bytes.
_ARRANGING = frozenset(
    {"input_md5", "include", "first", "per_class", "encoding", "holdout", "holdout_by", "held_out_of"}
    | {"label_column", "name_column", "labels_from", "label_pattern", "split_column", "folder_level", "numbering"}
    | {"split", "order", "seed", "shards", "shard_size", "shard_name"}
)


def deciding_options(settings: Settings) -> dict[str, Any]:
    """The options that decide the split's bytes, by name, as JSON values."""
    deciding = {
        name: _recorded(getattr(settings, name))
        for name, option in options_of(type(settings)).items()
        if _counts(option, getattr(settings, name))
    }
    if settings.held_out_of:
        deciding["held_out_of"] = settings.held_out_of
    if settings.on_bad_image == "skip":
        deciding |= {name: getattr(settings.limits, name) for name in _LIMITS_ON_AN_IMAGE}
    return deciding


def options_for_an_example(settings: Settings) -> dict[str, Any]:
    """Those of the `deciding_options` that may change what is written of a given image with a given label."""
    return {name: value for name, value in deciding_options(settings).items() if name not in _ARRANGING}


def _recorded(value: Any) -> Any:
    return value.identity if isinstance(value, UserStep) else serial.to_plain(value)


def _counts(option: Option, value: Any) -> bool:
    if option.in_fingerprint is InFingerprint.WHEN_SET:
        return value != option.default
    return option.in_fingerprint is InFingerprint.ALWAYS
