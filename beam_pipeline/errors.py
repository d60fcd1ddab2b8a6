"""The failures that users meet. Each message names the file, the place, the cause and the way out."""

import errno
from collections.abc import Iterable
from itertools import islice

# How the system says that a disk, a quota or a limit on a file's size is used up.
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Error(Exception):
    """A failure with a message for the user, and the exit code that goes with it."""

    exit_code = 3


class DataError(Error):
    """The data is at fault, or a check failed."""

    exit_code = 1


class UsageError(Error):
    """The options are wrong."""

    exit_code = 2


class StorageError(Error):
    """Storage failed. A retry may help."""


class RunnerError(Error):
    """The runner or one of its workers failed. A retry may help."""


class NotFound(StorageError):
    """A file, object or bucket is not there."""


class ShortFile(StorageError):
    """A file ends before the bytes that were asked for."""


class StaleListing(StorageError):
    """A member's bytes are not those that the listing saw, so the listing must be made again."""


class NoRoom(StorageError):
    """The disk is too small for the work that is about to start."""


class SourceChanged(DataError):
    def __init__(self, url: str) -> None:
        super().__init__(url)

    def __str__(self) -> str:
        return f"{self.args[0]} changed during the run. Run the command again once it has settled."


class BadImage(DataError):
    """One image cannot be used. The message is the cause alone; whoever catches it knows the name."""


def examples(items: Iterable[object], most: int = 3) -> str:
    """The first few of `items`, for a message."""
    shown = [shorten(str(item)) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def shorten(text: str, most: int = 200) -> str:
    return text if len(text) <= most else text[:most] + "..."


def printable(text: str) -> str:
    """With escapes in place of characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """As in "1 image" and "50,000 images"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def byte_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return counted(int(size), "byte")
