"""`{00..63}` and `{a,b}` in an input's name, expanded as a shell does, but within limits.

Not the package braceexpand: it has no limit on the number of names, refuses a file name with a single brace, and reads
a backslash as an escape.
"""

import re
from collections.abc import Sequence

from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import UsageError
from beam_pipeline.storage import urls

_MAX_NAMES = 100_000
_MAX_GROUPS = 32
_MAX_CHARACTERS = 100_000_000
_GROUP = re.compile(r"\{(?:(?P<low>\d{1,9})\.\.(?P<high>\d{1,9})|(?P<listed>[^{}]*))\}")


def expand(pattern: str) -> list[str]:
    """The names that `pattern` stands for, in order. Raises `UsageError` past the limits.

    Groups are expanded one at a time, and the names of each round are counted before they are made, so that a typo
    cannot use up the memory.
    """
    shown = f"--input {shorten(urls.display(pattern))}"
    names = [pattern]
    for _ in range(_MAX_GROUPS + 1):
        groups = [_first_group(name) for name in names]
        if not any(groups):
            return names
        counts = [len(_choices(group)) if group else 1 for group in groups]
        if 0 in counts:
            raise UsageError(f"{shown} has a range that runs backwards. Write the lower number first.")
        if sum(counts) > min(_MAX_NAMES, _MAX_CHARACTERS // len(pattern)):
            raise UsageError(f"{shown} stands for too many names: the limit is {_MAX_NAMES:,}. Use a glob or a folder.")
        names = [new for name, group in zip(names, groups, strict=True) for new in _replaced(name, group)]
    raise UsageError(f"{shown} has more than {_MAX_GROUPS} groups in braces. Use a glob or a folder.")


def _first_group(name: str) -> re.Match[str] | None:
    """The first group to expand. Braces with neither a range nor a comma are part of the name."""
    return next((group for group in _GROUP.finditer(name) if group["low"] or "," in group["listed"]), None)


def _choices(group: re.Match[str]) -> Sequence[int | str]:
    low, high, listed = group.groups()
    return listed.split(",") if listed else range(int(low), int(high) + 1)


def _replaced(name: str, group: re.Match[str] | None) -> list[str]:
    """The name once for each choice of the group. Numbers are padded to the width of the range's first."""
    if group is None:
        return [name]
    width = len(group["low"] or "")
    return [name[: group.start()] + str(choice).zfill(width) + name[group.end() :] for choice in _choices(group)]
