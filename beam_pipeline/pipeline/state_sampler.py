"""Keeping Beam's state sampler from holding up the end of each stage of a local run.

The sampler times Beam's steps from a thread that sleeps for up to 200 ms. A bundle cannot end until that thread has
woken, and meanwhile all cores are idle.
"""

from functools import partialmethod

from apache_beam.runners.worker.statesampler import StateSampler

_PERIOD_MILLISECONDS = 10

_with_a_short_period = partialmethod(StateSampler.__init__, sampling_period_ms=_PERIOD_MILLISECONDS)


def shorten_sleep() -> None:
    """For this whole process. Beam has no option for it."""
    StateSampler.__init__ = _with_a_short_period
