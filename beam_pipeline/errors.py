"""The failures that users meet. Each message names the file, the place, the cause and the way out."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

# The errno values for a full disk, a used-up quota, and a file that has reached its size limit.
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

CARRY_ON = "Run the same command again: it carries on where it stopped."


def printable(text: str) -> str:
    """Replaces by escapes the characters that a terminal would act on, also line feeds: a name could forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Error(Exception):
    """A failure with a message for the user, and the exit code that goes with it.

    Each argument is one line of the message. It is made `printable`, so it may hold any text from the input.
    """

    exit_code = 3
    # In a job that builds several splits: the one that has failed. The message then starts with it.
    split = ""

    def __str__(self) -> str:
        return f"Split {self.split}: {self._message()}" if self.split else self._message()

    def _message(self) -> str:
        return "\n".join(printable(str(line)) for line in self.args)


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
    """The disk has too little free space for the work that is about to start."""


class SourceChanged(DataError):
    """The input at `url` was modified or replaced while the run was reading it."""

    def __init__(self, url: str) -> None:
        super().__init__(url)

    def _message(self) -> str:
        return f"{printable(self.args[0])} changed during the run. Run the command again once it has settled."


class BadImage(DataError):
    """One image cannot be used. The message gives only the cause: the code that catches it adds the name."""


class UnsupportedImage(BadImage):
    """An image that may be valid, in a format that cannot be decoded here. The message also says what to do."""


@contextmanager
def naming_split(split: str) -> Iterator[None]:
    """Our errors leave the block with the split's name at the start of their message."""
    try:
        yield
    except Error as error:
        error.split = split or error.split
        raise


class RemoteCause(Exception):
    """Stands for the exceptions that caused an error in a worker. Its arguments are their `causes_of` lines."""

    def __str__(self) -> str:
        return "; ".join(self.args)


def causes_of(error: BaseException) -> tuple[str, ...]:
    """One line for each exception that `raise ... from` has chained to `error`, the nearest first."""
    cause = error.__cause__
    if cause is None:
        return ()
    if isinstance(cause, RemoteCause):
        return cause.args
    return (f"{type(cause).__name__}: {cause}", *causes_of(cause))
