"""Carrying an error's kind and message through a runner, which hands back only the text of a traceback."""

import base64
import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import grpc

from beam_pipeline.base import serial
from beam_pipeline.base.resources import shortage
from beam_pipeline.base.wording import shorten
from beam_pipeline.channel import Failure
from beam_pipeline.errors import Error, RunnerError

RERUN_HINT = "The same command carries on where it stopped."

_MARK = re.compile(r"\[imagenet-beam ([A-Za-z0-9+/=]+)\]")
_MAX_LINES = 4
_WORKER_LOGGERS = ("apache_beam.runners.common", "apache_beam.runners.worker.sdk_worker")


@contextmanager
def marking_errors(for_a_driver: bool) -> Iterator[None]:
    """For code that a runner calls: wraps our errors as they leave the block, if a driver waits to unwrap them."""
    try:
        yield
    except Error as error:
        if not for_a_driver:
            raise
        raise wrap(error) from error


def wrap(error: Error) -> Error:
    """The same error with a mark at the end of its message, from which `unwrap` can make it again."""
    failure = Failure.of(error)
    marked = f"{error} [imagenet-beam {base64.b64encode(serial.seal(failure)).decode()}]"
    return type(failure.error())(*marked.split("\n"))


def wrapped_in(text: str) -> Error | None:
    """The error that `wrap` put into a runner's message, if there is one."""
    for found in reversed(_MARK.findall(text)):  # A name in the message may look like a mark. Ours comes after it.
        with suppress(ValueError):
            return serial.unseal(Failure, base64.b64decode(found)).error()
    return None


def unwrap(exception: BaseException) -> Error:
    """The error that `wrap` put into a runner's exception, or else a RunnerError that summarises the exception."""
    if error := wrapped_in(str(exception)) or shortage(exception):
        return error
    if isinstance(exception, Error):
        return exception
    return RunnerError(f"The runner failed: {summary(exception)} Its log says more. {RERUN_HINT}")


@contextmanager
def hiding_wrapped_errors() -> Iterator[None]:
    """Within the block, Beam's workers in this process do not log a wrapped error, which the caller gets anyway.

    Beam would log it twice, with its traceback. Other failures stay in the log.
    """

    def is_unmarked(record: logging.LogRecord) -> bool:
        return not _MARK.search(record.getMessage())

    with ExitStack() as filters:
        for logger in map(logging.getLogger, _WORKER_LOGGERS):
            logger.addFilter(is_unmarked)
            filters.callback(logger.removeFilter, is_unmarked)
        yield


def summary(exception: BaseException) -> str:
    """What an exception says, as one sentence."""
    text = f"{exception.code().name}: {exception.details()}" if isinstance(exception, grpc.Call) else str(exception)
    return one_sentence(text.strip() or type(exception).__name__)


def one_sentence(text: str) -> str:
    """Shortens a runner's message. Of a traceback, the first line says what failed and the last says why."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > _MAX_LINES:
        lines = [lines[0], "...", lines[-1]]
    return " ".join(shorten(line, 400) for line in lines).removesuffix(".") + "."
