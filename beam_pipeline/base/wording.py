"""Small pieces of wording that messages, summaries and the report share."""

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


def printable(text: str) -> str:
    """Replaces the characters that a terminal would act on by escapes. Line feeds stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 image", "50,000 images" and "2 classes". Only for regular nouns."""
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
