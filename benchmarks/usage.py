"""How busy the whole machine's cores and disks were between two moments."""

import time
from typing import Any, NamedTuple

import psutil


class Sample(NamedTuple):
    seconds: float
    cores: list[Any]
    disk: Any


def sample(start: float) -> Sample:
    """The counters now. Seconds count from `start`, a reading of `time.perf_counter`."""
    return Sample(time.perf_counter() - start, psutil.cpu_times(percpu=True), psutil.disk_io_counters())


def header() -> list[str]:
    return [*(f"Core {number}" for number in range(len(psutil.cpu_times(percpu=True)))), "MB/s written", "MB/s read"]


def cells(before: Sample, after: Sample) -> list[str]:
    seconds = after.seconds - before.seconds
    cores = zip(before.cores, after.cores, strict=True)
    busy = [(new.user - old.user) + (new.system - old.system) for old, new in cores]
    moved = (after.disk.write_bytes - before.disk.write_bytes, after.disk.read_bytes - before.disk.read_bytes)
    return [*(f"{x / seconds:.0%}" for x in busy), *(f"{x / seconds / 1e6:.0f}" for x in moved)]
