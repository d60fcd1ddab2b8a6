"""Inputs, timed processes and tables."""

import io
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import usage

WORK = Path(os.environ.get("IMAGENET_BEAM_BENCHMARK_WORK", "benchmark-work")).resolve()
CORES = len(os.sched_getaffinity(0))
LIST = "val_list.txt"
SAMPLE_SECONDS = 0.5
PARQUET_FILE_BYTES = 500_000_000
# pip compiles an installed package. Code that runs from a checkout must keep its bytecode too, to start as quickly.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
# The first words of those of a build's progress lines that divide its timeline.
PHASES = ("Listing", "Converting", "Verifying")
# The commit of the last release.
RELEASE = "a1b2a77"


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
    # Of all its processes together, sampled, by proportional set size.
    total_peak_bytes: int = 0
    # The machine's counters at the start, as each of the PHASES was first shown, and at the end.
    timeline: dict[str, usage.Sample] = field(default_factory=dict)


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


def write_input(folder: Path, name: str, count: int) -> Path:
    """`count` images in the form that `name` says: a tar, a tar.gz, "loose" or "parquet". It is written only once."""
    path = folder / name
    if path.exists():
        return path
    if name.endswith(".gz"):
        subprocess.run(["gzip", "--keep", write_input(folder, path.stem, count)], check=True)
        return path
    return {"loose": write_class_folders, "parquet": write_parquet_folder}.get(name, write_validation_tar)(path, count)


def write_class_folders(folder: Path, count: int) -> Path:
    """The same images as loose files, in 100 class folders."""
    images = real_images()
    for number in range(count):
        (class_folder := folder / f"class{number % 100:03d}").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(images[number % len(images)], class_folder / f"{number:08d}.JPEG")
    return folder


def write_validation_tar(path: Path, count: int, replaced: Collection[int] = ()) -> Path:
    """The real images repeated under other names, in random order like the official tar, with the list last.

    Those whose numbers are `replaced` show another picture.
    """
    images, numbers = real_images(), range(count)
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for number in random.Random(0).sample(numbers, count):
            image = images[(number + 1 if number in replaced else number) % len(images)]
            add(archive, f"ILSVRC2012_val_{number + 1:08d}.JPEG", image.read_bytes())
        add(archive, LIST, "".join(f"ILSVRC2012_val_{x + 1:08d}.JPEG {x % 1000}\n" for x in numbers).encode())
    return path


def write_parquet_folder(folder: Path, count: int) -> Path:
    """The same images as Hugging Face has ImageNet: files of 500 MB, with snappy row groups of 100.

    The copies of an image are further apart than that, so Parquet's dictionaries save nothing.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = real_images()
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": [f"c{x}" for x in range(1000)]}}
    columns = {"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.int64()}
    schema = pa.schema(columns, {"huggingface": json.dumps({"info": {"features": features}})})
    rows_per_file = int(PARQUET_FILE_BYTES / statistics.mean(path.stat().st_size for path in images))
    starts = range(0, count, rows_per_file)
    folder.mkdir()
    for number, start in enumerate(starts):
        numbers = range(start, min(count, start + rows_per_file))
        with pq.ParquetWriter(folder / f"validation-{number:05d}-of-{len(starts):05d}.parquet", schema) as writer:
            for group in (numbers[at : at + 100] for at in range(0, len(numbers), 100)):
                cells = [{"bytes": images[x % len(images)].read_bytes(), "path": f"{x:08d}.JPEG"} for x in group]
                writer.write_table(pa.table([cells, [x % 1000 for x in group]], schema=schema))
    return folder


def add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    info = tarfile.TarInfo(name)
    info.size = len(data)
    archive.addfile(info, io.BytesIO(data))


def ours(source: object, output: object, *flags: object) -> list[str]:
    return [sys.executable, "-m", "beam_pipeline", "build", f"--input={source}", f"--output={output}", *map(str, flags)]


def release(folder: Path, *arguments: object) -> list[str]:
    """The command that runs the last release with these arguments. Its code is unpacked into `folder` once."""
    code = folder.resolve() / "release"
    if not code.exists():
        checkout = Path(__file__).parents[1]
        archive = subprocess.check_output(["git", "archive", RELEASE, "beam_pipeline"], cwd=checkout)
        code.mkdir(parents=True)
        subprocess.run(["tar", "x", "-C", code], input=archive, check=True)
    # Without PYTHONSAFEPATH, `-m` would find the checkout first, in the current folder.
    python = ["env", f"PYTHONPATH={code}", "PYTHONSAFEPATH=1", sys.executable]
    return [*python, "-m", "beam_pipeline", *map(str, arguments)]


def measure(command: Sequence[str], warm: Path | None = None, cores: int = CORES) -> Measurement:
    """A whole process, from a clean start: nothing left to flush, and its input in the page cache."""
    prepare(warm)
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start, ticks_before = time.perf_counter(), _ticks()
    timeline = {"Starting": usage.sample(start)}
    with subprocess.Popen(
        command,
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as process:
        assert process.stdout
        with ThreadPoolExecutor(1) as pool:
            reading, total_peak = pool.submit(_read_output, process.stdout, start, timeline), 0
            while wait([reading], SAMPLE_SECONDS).not_done:
                total_peak = max(total_peak, _resident_bytes(process.pid))
        output = reading.result()
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    timeline["End"] = usage.sample(start)
    ticks = [now - before for now, before in zip(_ticks(), ticks_before, strict=True)]
    disk_wait, stolen = ticks[4] / sum(ticks), ticks[7] / sum(ticks)
    cpu_seconds, peak = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024
    seconds = timeline["End"].seconds
    return Measurement(seconds, cpu_seconds, peak, disk_wait, stolen, output, max(peak, total_peak), timeline)


def _read_output(lines: Iterable[str], start: float, timeline: dict[str, usage.Sample]) -> str:
    """Reads a process's output to its end, and adds to `timeline` on the way."""
    output = []
    for line in lines:
        output.append(line)
        if (phase := line.partition(":")[0]) in PHASES and phase not in timeline:
            timeline[phase] = usage.sample(start)
    return "".join(output)


def prepare(source: Path | None) -> None:
    """Leaves nothing to flush, and `source` in the page cache."""
    os.sync()
    for path in filter(Path.is_file, [source, *source.rglob("*")] if source else []):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def _resident_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            total += process.memory_full_info().pss
    return total


def _ticks() -> list[int]:
    """What the cores' time has gone to, in the order that proc_stat(5) gives."""
    return [int(field) for field in Path("/proc/stat").read_text().split()[1:9]]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
