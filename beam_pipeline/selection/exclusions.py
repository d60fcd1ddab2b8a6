"""The list that `audit --write-exclude` writes and --exclude reads: image names, each with the split that it leaves.

Splits from separate archives often share names, and a leak must leave only one of them.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from beam_pipeline.base import split_names
from beam_pipeline.base.limits import Limits
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import index
from beam_pipeline.tables import columns, matlab, text
from beam_pipeline.tables.files import ListFile

_HEADER = ("name", "exclude_from")
_MAX_TITLE_ROWS = 5
_SEPARATORS = ",;\t| "
# What reading a list would drop, or take for a spreadsheet's mark.
_FRAGILE = re.compile(r"^[\s']|\s$|[\ufeff\u200b]")
_NOT_ASCII = re.compile(r"[\x80-\uffff]")


class Exclusion(NamedTuple):
    """One row of the list."""

    name: str
    # Empty for every split.
    split: str

    def holds_for(self, settings: Settings) -> bool:
        """`val` means `validation`, unless the dataset has both."""
        ours = settings.split_in_source
        if self.split.casefold() in ("", ours.casefold()):
            return True
        are_usual = split_names.is_split(self.split) and split_names.is_split(ours)
        is_synonym = are_usual and split_names.split_of(self.split) == split_names.split_of(ours)
        return is_synonym and self.split not in settings.siblings

    def names_unknown_split(self, settings: Settings) -> bool:
        """Whether its split is neither a usual one nor one of this build, and so may be misspelt."""
        return not (self.holds_for(settings) or split_names.is_split(self.split) or self.split in settings.siblings)


def parse(file: ListFile, limits: Limits) -> list[Exclusion] | None:
    """The rows below the header, or None for a list that has no column `exclude_from`.

    The header tells the separator. The rows cannot, since all their names may be another split's.
    """
    content = "" if matlab.is_matlab(file) else text.decode(file)
    start = content[: _MAX_TITLE_ROWS * limits.max_line_bytes]
    first_lines = start.split("\n", _MAX_TITLE_ROWS)[:_MAX_TITLE_ROWS]
    name_header, split_header = map(columns.plain, _HEADER)
    for (at, header_line), separator in product(enumerate(first_lines), _SEPARATORS):
        headers = [columns.plain(cell).strip('"') for cell in header_line.split(separator)]
        if name_header in headers and split_header in headers:
            lines = text.lines(content, file, limits)
            rows = (dict(zip(headers, _cells(line, separator), strict=False)) for line in lines[at + 1 :])
            return [
                Exclusion(index.unescape(x[name_header]), x.get(split_header, "")) for x in rows if x.get(name_header)
            ]
    return None


def serialise(exclusions: Iterable[Exclusion]) -> bytes:
    """As CSV. Names are escaped as in the index, so that none is a formula and each comes back as it was."""
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows([_HEADER, *((_escaped(x.name), x.split) for x in exclusions)])
    return written.getvalue().encode()


def _escaped(name: str) -> str:
    # Lists are read in their composed form, which a name from a Mac may not have.
    fragile = (
        _FRAGILE if unicodedata.is_normalized("NFC", name) else re.compile(f"{_FRAGILE.pattern}|{_NOT_ASCII.pattern}")
    )
    return fragile.sub(lambda found: f"\\u{ord(found[0]):04x}", index.escape(name))


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
