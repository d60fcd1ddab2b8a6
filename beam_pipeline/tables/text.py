"""Decodes a list's bytes to text, and recognises the numbers and wnids in its cells."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

import charset_normalizer
import pyarrow.compute as pc

from beam_pipeline.base.limits import Limits, check_rows, past_limit
from beam_pipeline.base.texts import Texts
from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import DataError
from beam_pipeline.tables import counts
from beam_pipeline.tables.files import ListFile

# 65, and what spreadsheets make of it: 65.0 and 65,00.
_INTEGER = re.compile(r"([+-]?\d{1,18})(?:[.,]0*)?")
_SCIENTIFIC = re.compile(r"\d(?:\.\d{1,20})?e\+0?\d", re.ASCII | re.IGNORECASE)  # As NumPy's savetxt writes.
_FRACTION = re.compile(r"[+-]?\d{0,30}[.,]\d+(e[+-]?\d+)?")
# A wnid, alone or followed by boxes or a description.
_WNID_FIRST = re.compile(r"n\d{8}(?=\s|$)", re.ASCII | re.IGNORECASE)
# Other code pages cannot be told apart in a short list, so --encoding must name them.
_UNICODE, _WESTERN = ["utf_8", "utf_16", "utf_32"], "cp1252"
# Almost any bytes can be read as these. A list that is in one has zero bytes, in its line ends and separators.
_WITHOUT_A_MARK = ["utf_16_le", "utf_16_be"]
_BATCH_CHARACTERS = 500_000
_INVISIBLE = ("\ufeff", "\u200b", "\x1a")


def decode(file: ListFile) -> str:
    """Returns a list as text in NFC, with line feeds as its line ends. Raises `DataError` if it is not text."""
    text, _ = _decoded(file)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{file.name}, line {line}: this is not text. Save it as plain text, CSV or JSON.")
    for character in _INVISIBLE:
        text = text.replace(character, "")
    return composed(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"))


def notes_on_encoding(file: ListFile) -> tuple[str, ...]:
    """If a list's encoding was guessed, returns a note that shows a line of it for the user to check."""
    if file.encoding or file.data.isascii() or file.data.startswith(b"MATLAB"):
        return ()
    try:
        text, guess = _decoded(file)
    except DataError:  # It is no text, such as the devkit's archive.
        return ()
    if guess is None or "\0" in text:
        return ()
    shown = next((line.strip() for line in text.splitlines() if not line.isascii()), "")
    return (
        f"Note: {file.name} is not UTF-8, and was read as {guess}: {shorten(shown, 60)!r}. If that is garbled, name "
        "its code page with --encoding.",
    )


def with_notes(error: DataError, notes: Iterable[str]) -> DataError:
    """Appends notes on the encoding to the error's message and returns it, since a wrong guess may be its cause."""
    *lines, last = str(error).split("\n")
    error.args = (*lines, " ".join((last, *notes)))
    return error


def _decoded(file: ListFile) -> tuple[str, str | None]:
    """The text, and its encoding if neither UTF-8 nor a byte order mark makes that sure."""
    data = file.data
    usual = [*_UNICODE, *(_WITHOUT_A_MARK if b"\0" in data else ()), _WESTERN]
    encodings = ["utf_8", file.encoding] if file.encoding else usual
    best = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf).best()
    if best is None:
        raise DataError(
            f"{file.name}: this is not text in UTF-8 or {file.encoding or _WESTERN}. Save it as UTF-8, or name its "
            "code page with --encoding."
        )
    return str(best), None if best.bom or best.encoding == "utf_8" else best.encoding


def composed(text: str) -> str:
    """The text in NFC. macOS stores an accented letter as two characters, and most editors as one."""
    return unicodedata.normalize("NFC", text)


def lines(text: str, file: ListFile, limits: Limits) -> Texts:
    """The lines of `text`, the content of `file`. Raises `PastLimit` if they are too many, or one is too long."""
    counts.check_line_count(text, file, limits)
    check_rows(file.name, text.count("\n") + (not text.endswith("\n")), limits, "lines")
    split = Texts.of_batches(_batches_of_lines(text))
    if pc.max(pc.utf8_length(split.array)).as_py() > limits.max_line_bytes:
        number = next(number for number, line in enumerate(split, 1) if len(line) > limits.max_line_bytes)
        cause = f"{file.name}, line {number}: the line is longer than {limits.max_line_bytes:,} characters"
        raise past_limit(cause, "--max-line-bytes")
    counts.check_cells(text, file, limits)
    return split


def _batches_of_lines(text: str) -> Iterator[list[str]]:
    start = 0
    while (end := text.find("\n", start + _BATCH_CHARACTERS)) >= 0:
        yield text[start:end].split("\n")
        start = end + 1
    yield text[start:].split("\n")


def cleaned(cell: str) -> str:
    """A string from JSON in NFC, with `?` for each lone surrogate, which JSON can hold and UTF-8 cannot."""
    return composed(cell.encode(errors="replace").decode())


def gist(name: str) -> str:
    """A class name without common typos: case, full-width letters, a final dot and invisible characters."""
    return "".join(filter(str.isprintable, unicodedata.normalize("NFKC", name))).casefold().rstrip(". ")


def integer(cell: str) -> int | None:
    """The whole number in a cell, also as a spreadsheet or NumPy writes it, or None."""
    if found := _INTEGER.fullmatch(cell):
        return int(found[1])
    return int(float(cell)) if _SCIENTIFIC.fullmatch(cell) and float(cell).is_integer() else None


def is_number(cell: str) -> bool:
    """Whether a cell is a whole number or a fraction."""
    return integer(cell) is not None or bool(_FRACTION.fullmatch(cell))


def wnid(cell: str) -> str | None:
    """The wnid that a cell starts with, in lower case, or None."""
    return found[0].lower() if (found := _WNID_FIRST.match(cell)) else None


def is_label_like(cell: str) -> bool:
    """Whether a cell is a whole number or starts with a wnid. A class name cannot be told from other text."""
    return integer(cell) is not None or wnid(cell) is not None
