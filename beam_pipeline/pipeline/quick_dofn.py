"""DoFns that Beam inspects quickly.

To find state and timers, which ours do not have, Beam takes the signature of every method of a DoFn, eight times over.
With the 30 methods that a DoFn inherits, that is a tenth of a small build's time.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam


class QuickDoFn(beam.DoFn):
    """Shows Beam only the methods in which state and timers could be declared."""

    def __dir__(self) -> Iterable[str]:
        return ("process", "start_bundle", "finish_bundle")


class _EmitAll(QuickDoFn):
    def __init__(self, function: Callable[..., Iterable[Any]], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def process(self, element: Any) -> Iterator[Any]:
        yield from self._function(element, *self._arguments)


class _EmitOne(_EmitAll):
    def process(self, element: Any) -> Iterator[Any]:
        yield self._function(element, *self._arguments)


def flat_map(function: Callable[..., Iterable[Any]], *arguments: Any) -> beam.ParDo:
    """Like `beam.FlatMap`. The elements have the type Any, so Beam pickles them and looks for no other coder."""
    return beam.ParDo(_EmitAll(function, *arguments))


def map_each(function: Callable[..., Any], *arguments: Any) -> beam.ParDo:
    """Like `beam.Map`, in the same way."""
    return beam.ParDo(_EmitOne(function, *arguments))
