"""Shards that belong together, such as `train-00000-of-01024` and its siblings, and which of them a split takes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import counted, examples, option
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names

# Older releases of `datasets` put a hash after the count.
_NUMBERED = re.compile(r"(?<!\d)(?P<number>\d{1,6})-of-(?P<count>\d{1,6})(?P<hash>-[0-9a-f]{16})?(?!\d)", re.ASCII)
_MAX_SHOWN = 8


class SeveralSets(DataError):
    """A folder holds several sets of shards, and not just one is named for the split."""


@dataclass(frozen=True)
class Series:
    """The files whose names differ only in their numbers."""

    # A glob that matches them, such as `data/train-*-of-00294.parquet`.
    pattern: str
    files: tuple[str, ...]

    @property
    def is_numbered(self) -> bool:
        """Whether the names say how many files there should be."""
        return bool(_NUMBERED.search(names.base(self.files[0])))

    def gap(self) -> str | None:
        """Which shards are missing, as in "1 of its 4 shards is missing: number 2". None if no name shows any."""
        found = [match for file in self.files if (match := _NUMBERED.search(names.base(file)))]
        if not found:
            return None
        count, numbers = int(found[0]["count"]), {int(match["number"]) for match in found}
        first = 1 if count in numbers and 0 not in numbers else 0
        missing = [number for number in range(first, first + count) if number not in numbers]
        if not missing:
            return None
        verb, noun = ("is", "number") if len(missing) == 1 else ("are", "numbers")
        return f"{len(missing):,} of its {counted(count, 'shard')} {verb} missing: {noun} {examples(missing, 8)}"

    def repeat(self) -> str | None:
        """Which shard is there twice, as a sentence without its full stop. None if none is."""
        first_with: dict[int | str, str] = {}
        for file in self.files:
            match = _NUMBERED.search(names.base(file))
            key = int(match["number"]) if match else file
            if key in first_with:
                other = first_with[key]
                return f"{file} is there twice" if other == file else f"{other} and {file} have the same number"
            first_with[key] = file
        return None


def pattern_of(file: str) -> str:
    """The `Series.pattern` of the series that a file belongs to."""
    name, count = _NUMBERED.subn(
        lambda found: f"*-of-{found['count']}{'-*' if found['hash'] else ''}", names.base(file)
    )
    return names.folder(file) + (name if count else re.sub(r"\d+", "*", name))


def group(files: Iterable[str]) -> list[Series]:
    """The files as series, each in the order of its numbers."""
    by_pattern: dict[str, list[str]] = {}
    for file in sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file)):
        by_pattern.setdefault(pattern_of(file), []).append(file)
    return [Series(pattern, tuple(members)) for pattern, members in by_pattern.items()]


def named_for(split: str, every: Sequence[Series], root: str) -> list[Series]:
    """The series whose paths below `root` contain the split's name, or else a synonym such as `val`."""
    paths = {item.pattern: item.pattern.removeprefix(root) for item in every}
    exactly = re.compile(rf"(?<![A-Za-z0-9_]){re.escape(split)}(?![A-Za-z0-9_])")
    if found := [item for item in every if exactly.search(paths[item.pattern])]:
        return found
    meant = split_names.split_of(split) if split_names.is_split(split) else None
    return [item for item in every if meant in split_names.splits_in(paths[item.pattern])]


def of_split(split: str, files: Iterable[str], root: str) -> Series:
    """The one series among the files of the folder `root` that a split is built from.

    Raises `DataError` if that is ambiguous, or if the series lacks a shard, as an unfinished download does.
    """
    every = group(files)
    fitting = every if len(every) == 1 else named_for(split, every, root)
    if len(fitting) != 1:
        choices = [f"  {option('--input', item.pattern)}" for item in (fitting or every)[:_MAX_SHOWN]]
        which = "several are" if fitting else "none is"
        raise SeveralSets(
            f"{root} holds {len(every):,} sets of shards, and {which} named for the split {split}. "
            "Pass another --split, or in place of the folder, the sets that you want:",
            *choices,
        )
    (series,) = fitting
    meant_for = split_names.split_of(series.pattern.removeprefix(root))
    if meant_for and split_names.is_split(split) and not named_for(split, fitting, root):
        raise DataError(
            f"The only shards in {root} are named for {meant_for}, and this split is {split}. "
            f"Pass --split {meant_for}, or to take them as {split}, pass {option('--input', series.pattern)}"
        )
    if gap := series.gap():
        raise DataError(
            f"{series.pattern}: {gap}. Download the rest, or to take just those that are there, pass "
            f"{option('--input', series.pattern)}"
        )
    return series
