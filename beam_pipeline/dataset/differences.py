"""Describing how the options and inputs of two builds differ, for the message that refuses the second."""

from collections.abc import Iterator
from typing import Any

from beam_pipeline.base.wording import shorten
from beam_pipeline.config.options import flag_of
from beam_pipeline.dataset.manifest import CLASS_TABLE_INPUT, Identity

_MAX_CHANGES_SHOWN = 4


def difference(old: Identity, new: Identity) -> str:
    """The first few changes from `old` to `new`, as in "--shards was 2, and is now 4"."""
    inputs = dict(_changes(old.inputs, new.inputs))
    # The user has not given that, and it may only be named in another way. So it is the last resort.
    table_change = inputs.pop(CLASS_TABLE_INPUT, None)
    found = [
        *(f"{flag_of(name)} {change}" for name, change in _changes(old.options, new.options)),
        *(f"{name} {change}" for name, change in inputs.items()),
    ]
    if not found and table_change:
        return f"{CLASS_TABLE_INPUT} {table_change}"
    if not found:
        return "it has another version of imagenet-beam, other content or --force"
    shown = found[:_MAX_CHANGES_SHOWN]
    if len(found) > len(shown):
        shown.append(f"and {len(found) - len(shown):,} more")
    return "; ".join(shown)


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name in dict.fromkeys([*old, *new]):
        before, after = old.get(name), new.get(name)
        if isinstance(before, dict) and isinstance(after, dict):
            changes = dict(_changes(before, after))
            if "name" in changes:  # Another recipe: its name says more than all the fields that follow from it.
                yield name, changes["name"]
            else:
                for key, change in changes.items():
                    yield f"{name} {key}", change
        elif before != after:
            yield name, f"was {_shown(before)}, and is now {_shown(after)}"


def _shown(value: Any) -> str:
    if value in (None, []):
        return "not given"
    if isinstance(value, list):
        return shorten(",".join(map(str, value)))
    return shorten(str(value))
