"""Turning off the timer with which Beam's local runner flushes its data streams.

The timer's thread takes no lock against the writer. A flush in the middle of an element leaves a chunk without its
header, and the reader then loses results or allocates without end. A batch job needs no timer: each stream is
flushed when it is full and when its bundle ends.
"""

from apache_beam.runners.portability.fn_api_runner import worker_handlers


def turn_off() -> None:
    """For the whole process. Beam has no option for it: it takes a worker's setting of 0 to mean the default."""
    worker_handlers.DATA_BUFFER_TIME_LIMIT_MS = 0
