"""Writing and parsing the index, which lists a split's examples, and the rejects file, which lists what was skipped.

Both are UTF-8, with a tab between fields and a line feed after each row.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

HEADER = b"position\tname\tlabel\tshard\toffset\tlength\n"
REJECTS_HEADER = b"name\tfault\tcause\n"
# The label of every example of an unlabelled split, in every output.
NO_LABEL = -1
# The fault of an image that --map or --min-size has left out.
DROPPED = "dropped"

# What would end a field or a line, open a quote, or start a formula in a spreadsheet.
_UNSAFE = re.compile('[\x00-\x1f\x7f-\x9f\\\\\u2028\u2029]|^["=+@-]')
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


class Row(NamedTuple):
    """One example in the index. `position` and `label` count from 0, and an unlabelled split has `NO_LABEL`."""

    position: int
    name: str
    label: int
    # Where the record lies, including its frame and before any compression. Empty if the split has no shards.
    shard: str = ""
    offset: int = 0
    length: int = 0


@dataclass(frozen=True)
class Reject:
    """An image that was left out of the split, and why."""

    name: str
    fault: str  # bad-image, missing-image, unlabelled or DROPPED
    cause: str


def format_rows(rows: Iterable[Row]) -> bytes:
    lines = []
    for position, name, label, shard, offset, length in rows:
        record = f"{shard}\t{offset}\t{length}" if shard else "\t\t"
        lines.append(f"{position}\t{escape(name)}\t{label}\t{record}\n")
    return "".join(lines).encode()


def parse_rows(data: bytes) -> list[Row]:
    """Parses whole rows of the index, without its header. Raises ValueError on anything else."""
    return [
        Row(int(position), unescape(name), int(label), shard, int(offset or 0), int(length or 0))
        for position, name, label, shard, offset, length in _fields(data)
    ]


def format_rejects(rejects: Iterable[Reject]) -> bytes:
    return "".join(f"{escape(item.name)}\t{item.fault}\t{escape(item.cause)}\n" for item in rejects).encode()


def parse_rejects(data: bytes) -> list[Reject]:
    """Parses whole rows of the rejects file, without its header. Raises ValueError on anything else."""
    return [Reject(unescape(name), fault, unescape(cause)) for name, fault, cause in _fields(data)]


def _fields(data: bytes) -> list[list[str]]:
    *lines, rest = data.decode().split("\n")
    if rest:
        raise ValueError("its last row is cut")
    return [line.split("\t") for line in lines]


def escape(text: str) -> str:
    """Text for one cell, which neither ends its row nor starts a formula."""
    if text.isprintable() and "\\" not in text and text[:1].isalnum():  # Nearly every name. A search is slower.
        return text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text) if "\\" in text else text
