"""Standard output and error that never stop a build, even when the disk under their log is full."""

import io
import sys
from typing import Any, TextIO


class _Tolerant(io.FileIO):
    """Drops what it cannot write, and remembers why. A closed pipe still ends the program, as is usual."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            self.failure = error
            return len(data)


def make_tolerant() -> None:
    """Replaces standard output and error by streams that drop what they cannot write."""
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)


def lost_output() -> OSError | None:
    """Why standard output is incomplete, if it is."""
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw.failure if isinstance(raw, _Tolerant) else None


def _tolerant(stream: TextIO | None) -> TextIO:
    if stream is None:  # It was closed when the program started.
        return io.StringIO()
    raw = _Tolerant(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=True)
