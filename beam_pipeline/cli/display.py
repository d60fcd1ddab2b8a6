"""Standard output and error: a command's lines, and its progress as a bar on a terminal or as plain lines in a log.

A stream that fails, as when the disk under a log is full, never stops a build.
"""

import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TextIO

from beam_pipeline.base.progress import Progress
from beam_pipeline.base.wording import byte_size
from beam_pipeline.errors import printable

_LOG_EVERY_SECONDS = 3
_TITLES = {
    "comparing": "Comparing replaced input files",
    "checking": "Checking the published split",
    "listing": "Listing",
    "listing-inner": "Listing inner archives",
    "converting": "Converting",
    "assembling": "Assembling",
    "verifying": "Verifying",
    "reading": "Reading",
    "hashing": "Hashing",
    "classifying": "Classifying",
}


class Meter:
    """Describes a stage's progress in words. The rate is measured from the stage's first report."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._first: tuple[Progress, float] | None = None

    def describe(self, progress: Progress) -> str:
        if self._first is None or self._first[0].stage != progress.stage:
            self._first = progress, self._clock()
        in_bytes = progress.stage.startswith(("listing", "reading"))

        def amount(value: float) -> str:
            return byte_size(value) if in_bytes else f"{value:,.0f}"

        unit = "" if in_bytes else " images"
        words = [f"{amount(progress.done)} of {amount(progress.total)}{unit}"] if progress.total else []
        seconds, gained = self._clock() - self._first[1], progress.done - self._first[0].done
        if gained > 0 and seconds > 0:
            words.append(f"{amount(gained / seconds)}/s")
            if progress.total > progress.done:
                words.append(f"{timedelta(seconds=round((progress.total - progress.done) * seconds / gained))} left")
        return ", ".join(words)


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """Yields the function that shows progress until the block ends."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}"), bars.BarColumn(30), bars.TextColumn("{task.fields[detail]}"))
    meter = Meter()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=None, detail="")
        yield lambda progress: bar.update(
            task,
            description=_TITLES[progress.stage],
            completed=progress.done,
            total=progress.total or 1,
            detail=meter.describe(progress),
        )


def _log_lines() -> Callable[[Progress], None]:
    meter, stage, due = Meter(), "", 0.0

    def show(progress: Progress) -> None:
        nonlocal stage, due
        detail = meter.describe(progress)
        if progress.stage != stage or time.monotonic() >= due:
            stage, due = progress.stage, time.monotonic() + _LOG_EVERY_SECONDS
            print(_TITLES[stage] + (f": {detail}" if detail else ""), file=sys.stderr, flush=True)

    return show


def print_lines(lines: Iterable[str], to_errors: bool = False) -> None:
    """Prints each item as one line, without any control character that a terminal would act on."""
    for line in lines:
        print(printable(line), file=sys.stderr if to_errors else sys.stdout, flush=True)


def print_error(line: str) -> None:
    print_lines([line], to_errors=True)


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
