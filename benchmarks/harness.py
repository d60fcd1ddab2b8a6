"""Inputs, timed processes and tables."""

import io
import os
import random
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

WORK = Path(os.environ.get("IMAGENET_BEAM_BENCHMARK_WORK", "benchmark-work")).resolve()
CORES = len(os.sched_getaffinity(0))
LIST = "val_list.txt"


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    # Of the largest process.
    peak_bytes: int
    # Shares of all cores' time: idle while waiting for the disk, and taken by other guests of the host.
    disk_wait: float
    stolen: float
    output: str


@contextmanager
def work_folder(needed_bytes: float) -> Iterator[Path]:
    folder = WORK / str(os.getpid())
    folder.mkdir(parents=True)
    try:
        if (free := shutil.disk_usage(folder).free) < needed_bytes:
            sys.exit(f"{WORK} has {free / 1e9:.0f} GB free, and this benchmark needs {needed_bytes / 1e9:.0f} GB.")
        yield folder
    finally:
        shutil.rmtree(folder)


def real_images() -> list[Path]:
    folder = os.environ.get("IMAGENET_BEAM_TEST_DATA")
    if not folder or not (found := sorted(Path(folder, "images").glob("*.JPEG"))):
        sys.exit("Skipped: set IMAGENET_BEAM_TEST_DATA to a folder whose images/ holds ImageNet JPEGs.")
    return found


def write_validation_tar(path: Path, count: int) -> Path:
    """The real images repeated under other names, in random order like the official tar, with the list last."""
    images, numbers = real_images(), range(count)
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for number in random.Random(0).sample(numbers, count):
            add(archive, f"ILSVRC2012_val_{number + 1:08d}.JPEG", images[number % len(images)].read_bytes())
        add(archive, LIST, "".join(f"ILSVRC2012_val_{x + 1:08d}.JPEG {x % 1000}\n" for x in numbers).encode())
    return path


def add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    info = tarfile.TarInfo(name)
    info.size = len(data)
    archive.addfile(info, io.BytesIO(data))


def ours(source: object, output: object, *flags: object) -> list[str]:
    return [sys.executable, "-m", "beam_pipeline", "build", f"--input={source}", f"--output={output}", *map(str, flags)]


def measure(command: Sequence[str], warm: Path | None = None, cores: int = CORES) -> Measurement:
    """A whole process, from a clean start: nothing left to flush, and its input in the page cache."""
    os.sync()
    if warm:
        with warm.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start, ticks_before = time.perf_counter(), _ticks()
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    seconds = time.perf_counter() - start
    ticks = [now - before for now, before in zip(_ticks(), ticks_before, strict=True)]
    disk_wait, stolen = ticks[4] / sum(ticks), ticks[7] / sum(ticks)
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024, disk_wait, stolen, output)


def _ticks() -> list[int]:
    """What the cores' time has gone to, in the order that proc_stat(5) gives."""
    return [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
