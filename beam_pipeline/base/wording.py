"""Small pieces of wording that messages, summaries and the report share."""

import shlex
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice

from rich import filesize


def examples(items: Iterable[object], most: int = 3) -> str:
    """The first `most` items, joined by commas for a message, with "..." if there are more."""
    shown = [shorten(str(item)) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def listed(names: Sequence[str]) -> str:
    """As in "train, validation and test"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def shorten(text: str, most: int = 200) -> str:
    """Cuts `text` after `most` characters, so that a huge name cannot flood a message."""
    return text if len(text) <= most else text[:most] + "..."


def shell_word(text: str) -> str:
    """`text` as one word of a command to paste into a shell. What cannot be printed is written as in `$'a\\012b'`."""
    if text.isprintable():
        return shlex.quote(text)
    return "$'" + "".join(map(_in_dollar_quotes, text)) + "'"


def option(flag: str, value: str) -> str:
    """A flag with its value, to paste into a shell. A value that starts with `-` would be read as a flag."""
    return f"{flag}{'=' if value.startswith('-') else ' '}{shell_word(value)}"


def choices(values: Iterable[str], most: int = 30) -> str:
    """Like `examples`, with each value quoted so that it can be pasted after a flag."""
    shown = [shell_word(shorten(value)) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def _in_dollar_quotes(character: str) -> str:
    if character.isprintable() and character not in "'\\!":
        return character
    # A file's name that is not UTF-8 has a surrogate for each such byte.
    errors = "surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass"
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors=errors))


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 image", "50,000 images" and "2 classes". Only for regular nouns."""
    # Not inflect, which takes 2.4 s to import.
    if count == 1:
        return f"{count:,} {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def byte_size(size: float) -> str:
    """A size in decimal units, as in "512 bytes" and "30.1 GB"."""
    return filesize.decimal(int(size))


def percentage(share: float) -> str:
    """With three digits, so that one image of a million does not show as 0%."""
    return f"{Decimal(f'{100 * share:.3g}'):f}%"
