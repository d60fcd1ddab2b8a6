"""The format of `LATEST` and `LATEST.<split>`, the files that tell readers which version `rebuild` made current.

The first line is that version's folder. The second is JSON with the other fields of `Pointer`.
"""

import json
import re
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
    # By version. One that was never current, or that the first release published, has none.
    publications: dict[str, Publication] = field(default_factory=dict)
    # The `contents.digest_of` each version that was rolled back, or "" if it was too damaged to tell. An entry outlasts
    # its version, since the same input would give that version again.
    rolled_back: dict[str, str] = field(default_factory=dict)

    @property
    def versions(self) -> tuple[str, ...]:
        """The current one first, and each once. After a roll-back by hand, the history may name the current one."""
        return tuple(dict.fromkeys((self.current, *self.history)))

    def rolled_back_as(self, version: str, content: str) -> list[str]:
        """The rolled-back versions that this one would bring back."""
        return [
            other
            for other, its_content in self.rolled_back.items()
            if (its_content == content if its_content else fingerprint_of(other) == fingerprint_of(version))
        ]

    def moved_to(self, version: str, content: str, started: int) -> "Pointer":
        """The pointer with this version as the current one, which then no longer counts as rolled back."""
        pardoned = self.rolled_back_as(version, content)
        return replace(
            self,
            current=version,
            started=started,
            history=tuple(other for other in self.versions if other != version),
            rolled_back={other: digest for other, digest in self.rolled_back.items() if other not in pardoned},
        )


def fingerprint_of(version: str) -> str:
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
