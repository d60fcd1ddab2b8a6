"""The format of `LATEST` and `LATEST.<split>`, the files that tell readers which version `rebuild` made current.

The first line is that version's folder. The second is JSON with the other fields of `Pointer`.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from beam_pipeline.base import serial
from beam_pipeline.errors import DataError
from beam_pipeline.outcome import Changes

# A version's folder: its fingerprint, and a number if that fingerprint was built again.
VERSION = re.compile(r"[0-9a-f]{16}(?:-\d{1,9})?")


@dataclass(frozen=True)
class Publication:
    """When a rebuild made a version current, and how that differed from the one before."""

    # In UTC, as ISO 8601.
    time: str
    # Of all splits together. None for the first version.
    changes: Changes | None = None


@dataclass(frozen=True)
class Pointer:
    """Says which version readers get."""

    current: str
    # `Hold.started` of the last run that chose `current`. A run that started earlier may not move the pointer.
    started: int = 0
    # The other versions, newest first. Those that were rolled back come last, so they are the first to be pruned.
    history: tuple[str, ...] = ()
    # Whether the run that `started` stands for read only some splits' inputs.
    is_partial: bool = False
    # By version. One that was never current, or that the first release published, has none.
    publications: dict[str, Publication] = field(default_factory=dict)
    # Those in `history` that a run finished too late to make current, so that nothing has approved them.
    superseded: tuple[str, ...] = ()
    # For each version that was rolled back: the content digests of the splits in which it differed from the one that
    # took its place. Empty if it was too damaged to tell. An entry outlasts its version, since the same input would
    # give that version again.
    rolled_back: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def versions(self) -> tuple[str, ...]:
        """The current one first, and each once. After a roll-back by hand, the history may name the current one."""
        return tuple(dict.fromkeys((self.current, *self.history)))

    def rolled_back_as(self, version: str, digests: Mapping[str, str]) -> list[str]:
        """The rolled-back versions whose whole difference this one would bring back."""

        def brings_back(other: str) -> bool:
            if difference := self.rolled_back[other]:
                return all(digests.get(split, "") == digest for split, digest in difference.items())
            return fingerprint_of(other) == fingerprint_of(version)

        return list(filter(brings_back, self.rolled_back))

    def moved_to(self, version: str, digests: Mapping[str, str], started: int) -> "Pointer":
        """The pointer with this version as the current one, which then no longer counts as rolled back."""
        restored = self.rolled_back_as(version, digests)
        return replace(
            self,
            current=version,
            started=started,
            is_partial=False,
            history=tuple(other for other in self.versions if other != version),
            superseded=tuple(other for other in self.superseded if other != version),
            rolled_back={other: found for other, found in self.rolled_back.items() if other not in restored},
        )


def dataset_fingerprint(of_splits: Mapping[str, str]) -> str:
    """The fingerprint that names a version of a whole dataset, from that of each split by its name."""
    return serial.digest(dict(of_splits))


def fingerprint_of(version: str) -> str:
    """A version's name without the `-2` of a repair."""
    return version.partition("-")[0]


def serialise(pointer: Pointer) -> bytes:
    details = serial.to_plain(pointer)
    return f"{details.pop('current')}\n{json.dumps(details)}\n".encode()


def parse(data: bytes, url: str) -> Pointer:
    """Parses the pointer that was read from `url`, or raises DataError.

    The second line may be missing, so that a person can roll back by writing only a folder's name.
    """
    try:
        current, _, rest = data.decode("utf-8-sig").partition("\n")
        details = json.loads(rest.strip() or "{}")
        pointer = serial.from_plain(Pointer, {**details, "current": current.strip()})
        if not all(VERSION.fullmatch(name) for name in pointer.versions):
            raise ValueError("it lists a name that is not a version's")
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(
            f"{url} is damaged. Delete it and run `rebuild`, or write a version's folder name into it."
        ) from error
    return pointer
