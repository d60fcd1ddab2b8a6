"""What each core and the disk do during one build, step by step. Flags that it does not know go to the build."""

import argparse
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import psutil

from benchmarks.harness import measure, ours, prepare, print_table, work_folder, write_input


class Sample(NamedTuple):
    seconds: float
    cores: list[Any]
    disk: Any


def sample(command: Sequence[str], step_seconds: float) -> list[Sample]:
    """The whole machine's counters before, during and after the command."""
    start, samples = time.perf_counter(), []

    def take() -> None:
        samples.append(Sample(time.perf_counter() - start, psutil.cpu_times(percpu=True), psutil.disk_io_counters()))

    take()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(step_seconds)
            take()
    if process.returncode:
        raise SystemExit(process.returncode)
    return samples


def row(before: Sample, after: Sample) -> list[str]:
    seconds = after.seconds - before.seconds
    busy = [new.user + new.system - old.user - old.system for old, new in zip(before.cores, after.cores, strict=True)]
    moved = (after.disk.write_bytes - before.disk.write_bytes, after.disk.read_bytes - before.disk.read_bytes)
    return [f"{after.seconds:.1f}", *(f"{x / seconds:.0%}" for x in busy), *(f"{x / seconds / 1e6:.0f}" for x in moved)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--source", choices=("val.tar", "val.tar.gz", "loose"), default="val.tar")
    parser.add_argument("--step", type=float, default=1, help="seconds between samples")
    arguments, flags = parser.parse_known_args()
    with work_folder(arguments.images * 1.1e6 + 1e9) as folder:
        measure(ours(write_input(folder, "hundred.tar", 100), folder / "warm-up", *flags))  # Compiles the kernels.
        shutil.rmtree(folder / "warm-up")
        source = write_input(folder, arguments.source, arguments.images)
        prepare(source)
        samples = sample(ours(source, folder / "output", *flags), arguments.step)
    cores = [f"Core {number}" for number in range(len(samples[0].cores))]
    rows = [row(*pair) for pair in pairwise(samples)]
    print_table(("Until second", *cores, "MB/s written", "MB/s read"), rows)
    print_table(("Whole build", *cores, "MB/s written", "MB/s read"), [row(samples[0], samples[-1])])


if __name__ == "__main__":
    main()
