"""Bounded retries with pauses: of a request that crosses a network, and of a write that races with other runs.

Not tenacity or `google.api_core.retry`: they take 21 and 194 ms to import, and a download must restart its count of
failures whenever bytes arrive.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import CARRY_ON, StorageError, UsageError

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.1
_MAX_PAUSE_SECONDS = 20.0
# A bucket takes minutes to scale up, so a busy server gets this much waiting in place of each try.
_BUSY_SECONDS_PER_ATTEMPT = 60
# Of the runs that race for a file, one wins each round, and the growing pauses soon keep the others apart.
_MAX_ROUNDS = 30
_PAUSE_SECONDS_PER_ROUND = 0.05


class Transient(Exception):
    """A failure that may not happen again, so the request is worth repeating."""


class Busy(Transient):
    """The server asks for fewer requests. `retry_after` is the pause that it wants, in seconds."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


def transient_error(status: int, retry_after: str | None) -> Transient | None:
    """The exception for an HTTP status and its Retry-After header, or None if another try would get the same answer."""
    if status in (429, 503):
        return Busy(f"HTTP {status}", _seconds_asked_for(retry_after))
    if status == 408 or (status >= 500 and status != 501):
        return Transient(f"HTTP {status}")
    return None


def timeout_seconds() -> float:
    """How long a connection may stay silent."""
    return _positive_number_from_environment("IMAGENET_BEAM_TIMEOUT", 60)


def _max_attempts() -> int:
    return max(1, int(_positive_number_from_environment("IMAGENET_BEAM_ATTEMPTS", 10)))


class Backoff:
    """The pauses between the tries of one request, which double up to a limit.

    Failures are counted, while busy answers are limited by time. So a busy server gets minutes, but an unreachable
    host is reported soon.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._failures = 0
        self._busy_seconds = 0.0
        self._max_pause = _FIRST_PAUSE_SECONDS

    def pause_or_give_up(self, error: Exception) -> None:
        """Sleeps before the next try. Raises a StorageError about the URL if no tries are left."""
        pause = random.uniform(self._max_pause / 2, self._max_pause)
        self._max_pause = min(_MAX_PAUSE_SECONDS, 2 * self._max_pause)
        if isinstance(error, Busy):
            pause += error.retry_after  # Added, so that workers that were told the same do not all return at once.
            if self._busy_seconds + pause > _max_attempts() * _BUSY_SECONDS_PER_ATTEMPT:
                asked = f", and asks for a pause of {error.retry_after:,.0f} s" if error.retry_after else ""
                raise StorageError(
                    f"{self._url}: gave up after waiting {self._busy_seconds:,.0f} s. The server is busy ({error})"
                    f"{asked}. Run the same command again later, or with fewer workers: it carries on where it stopped."
                ) from error
            self._busy_seconds += pause
        else:
            self._failures += 1
            if self._failures >= _max_attempts():
                message = f"{self._url}: gave up after {self._failures} tries ({shorten(str(error))}). {CARRY_ON}"
                raise StorageError(message) from error
        time.sleep(pause)


def retrying(url: str, request: Callable[[], T]) -> T:
    """Calls `request` until it stops raising Transient. After too many tries, raises a StorageError about `url`."""
    backoff = Backoff(url)
    while True:
        try:
            return request()
        except Transient as error:
            backoff.pause_or_give_up(error)


def rounds() -> Iterator[int]:
    """Yields the number of each try of a compare-and-swap, with a random and growing pause between two."""
    for number in range(_MAX_ROUNDS):
        if number:
            time.sleep(random.uniform(0, number * _PAUSE_SECONDS_PER_ROUND))
        yield number


def out_of_rounds(url: str) -> StorageError:
    """The error for a file that could not be changed in any of the `rounds`."""
    return StorageError(
        f"{url} could not be changed in {_MAX_ROUNDS} tries. If other runs keep changing it, run the same command "
        "again once they have ended. Otherwise the server refuses conditional writes that it should take (on S3, "
        "If-Match and If-None-Match): choose an --output on another server or on a disk."
    )


def _seconds_asked_for(retry_after: str | None) -> float:
    """A Retry-After header, which holds seconds or a date, as seconds from now. 0 if it is missing or malformed."""
    import urllib3  # Every client has loaded it by now, and a build on a disk never needs it.

    try:
        return urllib3.Retry().parse_retry_after(retry_after or "0")
    except (urllib3.exceptions.InvalidHeader, ValueError):
        return 0


def _positive_number_from_environment(name: str, default: float) -> float:
    try:
        value = float(os.environ.get(name, default))
    except ValueError:
        value = 0
    if not 0 < value < 1e6:
        raise UsageError(f"{name} must be a positive number, not {os.environ[name]!r}.")
    return value
