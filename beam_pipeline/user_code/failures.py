"""Turning an exception in a user's code into one of our errors, with the user's own traceback."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from beam_pipeline import errors
from beam_pipeline.errors import DataError, Error, UsageError

_OUR_FOLDER = os.path.join(os.path.dirname(errors.__file__), "")
_MAX_LINES, _MAX_LINE_LENGTH = 60, 500


@contextmanager
def blaming(headline: str, kind: type[Error] = DataError) -> Iterator[None]:
    """An exception leaves the block as an error of this kind: the headline, then the traceback without our frames.

    So whatever the user's code raises, it is never taken for a bad image or for a failure of storage.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        if kind is UsageError and isinstance(error, UsageError):  # Our own, from finding the step.
            raise
        shown = traceback.TracebackException.from_exception(error)
        shown.stack[:] = [
            frame
            for frame in shown.stack
            if not frame.filename.startswith((_OUR_FOLDER, "<frozen ")) and not frame.filename.endswith("contextlib.py")
        ]
        lines = "".join(shown.format()).splitlines()[-_MAX_LINES:]
        raise kind(headline, *(line[:_MAX_LINE_LENGTH] for line in lines)) from error
