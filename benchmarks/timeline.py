"""What each core and the disk do during one build, step by step. Flags that it does not know go to the build."""

import argparse
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

from benchmarks import usage
from benchmarks.harness import ENVIRONMENT, measure, ours, prepare, print_table, work_folder, write_input


def samples_of(command: Sequence[str], step_seconds: float) -> list[usage.Sample]:
    """The whole machine's counters before, during and after the command."""
    start = time.perf_counter()
    samples = [usage.sample(start)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT) as process:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(step_seconds)
            samples.append(usage.sample(start))
    if process.returncode:
        raise SystemExit(process.returncode)
    return samples


def row(before: usage.Sample, after: usage.Sample) -> list[str]:
    return [f"{after.seconds:.1f}", *usage.cells(before, after)]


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
        samples = samples_of(ours(source, folder / "output", *flags), arguments.step)
    print_table(("Until second", *usage.header()), [row(*pair) for pair in pairwise(samples)])
    print_table(("Whole build", *usage.header()), [row(samples[0], samples[-1])])


if __name__ == "__main__":
    main()
