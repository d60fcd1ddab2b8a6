"""imagenet-beam against its peers and the floors: whole processes, interleaved, medians."""

import argparse
import hashlib
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import requests

from benchmarks import usage
from benchmarks.harness import (
    CORES,
    Measurement,
    measure,
    ours,
    print_table,
    real_images,
    release,
    work_folder,
    write_input,
)
from benchmarks.on_dask import measure_on_dask

IMAGE_BYTES = 602_112
FORMATS = ("webdataset", "parquet", "tfds", "array-record", "imagefolder", "edm2")
# The emulator holds in memory the input, the parts, and every stage of a composed binary.
MOST_IMAGES_ON_GCS = 5000
# Those that run unless --only names others.
USUAL = (
    *("both", "serial", "gzip", "binary", "pillow", "opencv", "tf", "shards", "beam", "decode", "write"),
    *("unpack", "loose-shards", "litdata", "walk", "loose-webdataset", "shard-writer", "loose-parquet", "datasets"),
    *("loose-tfds", "tfds-builder", "hundred", "import", "release", "shard-writer-decoding"),
)
# Our builds whose timelines are printed.
WITH_TIMELINE = ("both", "release", "gzip", "binary", "loose-shards", "loose-webdataset", "hundred")
# The Python that has PyTorch and the converters that are used with it. The Makefile installs them.
WITH_PYTORCH = ("env", "PYTHONPATH=.tools/litdata", ".tools/torch/bin/python")


@dataclass(frozen=True)
class Entrant:
    title: str
    writes: str
    run: Callable[[Path], Measurement]


def entrants(folder: Path, count: int) -> dict[str, Entrant]:
    def source(name: str) -> Path:
        return write_input(folder, name, {"tenth.tar": count // 10, "hundred.tar": 100}.get(name, count))

    def peer(name: str, reads: str = "val.tar") -> Callable[[Path], Measurement]:
        program = [sys.executable, "-m", "benchmarks.peers", name]
        return lambda output: measure([*program, str(source(reads)), str(output)], source(reads))

    def converter(name: str, python: Sequence[str] = WITH_PYTORCH) -> Callable[[Path], Measurement]:
        program = [*python, "-m", "benchmarks.converters", name]

        def run(output: Path) -> Measurement:
            few = write_input(folder / "few", "loose", 100)
            (warm_up := folder / "few" / "output").mkdir()
            measure([*program, str(few), str(warm_up)])  # Compiles its modules, and reads them into the page cache.
            shutil.rmtree(warm_up)
            return measure([*program, str(source("loose")), str(output)], source("loose"))

        return run

    def build(name: str, *flags: str, cores: int = CORES) -> Callable[[Path], Measurement]:
        return lambda output: measure(ours(source(name), output, *flags), source(name), cores)

    def with_release(output: Path) -> Measurement:
        def command(name: str, into: Path) -> list[str]:
            return release(folder, "build", f"--input={source(name)}", f"--output={into}")

        if not (warm_up := folder / "warm-up-release").exists():  # Compiles its modules and kernels.
            measure(command("hundred.tar", warm_up))
        return measure(command("val.tar", output), source("val.tar"))

    def on_dask(name: str, *flags: str) -> Callable[[Path], Measurement]:
        return lambda output: measure_on_dask(ours(source(name), output, *flags), source(name))

    def from_loose(format: str) -> Entrant:
        return Entrant("imagenet-beam from loose files", f"{format}; checked", build("loose", f"--write={format}"))

    dask = f"imagenet-beam on {CORES} Dask workers"
    both, shards = "binary, shards; checked", "shards; checked"
    build_shards = partial(build, "val.tar", "--write=tfrecord")
    found = {
        "both": Entrant("imagenet-beam", both, build("val.tar")),
        "release": Entrant("imagenet-beam, the last release", both, with_release),
        "serial": Entrant("Serial Pillow script", "binary, MD5; no fsync", peer("serial")),
        "gzip": Entrant("imagenet-beam from tar.gz", both, build("val.tar.gz")),
        "one": Entrant("imagenet-beam on one core", both, build("val.tar", cores=1)),
        "dask": Entrant(dask, both, on_dask("val.tar")),
        "binary": Entrant("imagenet-beam", "binary; checked", build("val.tar", "--write=binary")),
        "pillow": Entrant("Pillow process pool", "binary", peer("pillow-pool")),
        "opencv": Entrant("OpenCV process pool", "binary", peer("opencv-pool")),
        "tf": Entrant("tf.data script", "binary", peer("tf-data")),
        "shards": Entrant("imagenet-beam", shards, build_shards()),
        "shards-one": Entrant("imagenet-beam on one core", shards, build_shards(cores=1)),
        "shards-threads": Entrant(
            "imagenet-beam, held to threads", shards, build_shards("--direct_running_mode=multi_threading")
        ),
        "shards-dask": Entrant(dask, shards, on_dask("val.tar", "--write=tfrecord")),
        **{name: Entrant("imagenet-beam", f"{name}; checked", build("val.tar", f"--write={name}")) for name in FORMATS},
        "serial-edm2": Entrant("Serial Pillow script", "edm2; no fsync", peer("serial-edm2")),
        "untar": Entrant("tar x and sync", "the tar's files", peer("untar")),
        "from-parquet": Entrant("imagenet-beam from Parquet", shards, build("parquet", "--write=tfrecord")),
        "loose-shards": from_loose("tfrecord"),
        "litdata": Entrant("litdata's optimize", "its chunks", converter("litdata")),
        "loose-webdataset": from_loose("webdataset"),
        "shard-writer": Entrant("webdataset's ShardWriter", "webdataset", converter("webdataset")),
        "shard-writer-decoding": Entrant(
            "ShardWriter, with a Pillow decode of each file", "webdataset", converter("webdataset-decoding")
        ),
        "loose-parquet": from_loose("parquet"),
        "datasets": Entrant("datasets' to_parquet", "parquet", converter("datasets")),
        "loose-tfds": from_loose("tfds"),
        "tfds-builder": Entrant("TFDS's builder, one process", "tfds", converter("tfds", [sys.executable])),
        "beam": Entrant("Plain Beam pipeline", "shards, unordered", peer("plain-beam")),
        "gcs": Entrant("imagenet-beam on the GCS emulator", shards, lambda output: through_gcs(source("val.tar"))),
        "decode": Entrant("Floor: decoding on all cores", "nothing", peer("decode-floor")),
        "write": Entrant("Floor: writing past the page cache", "as many bytes", peer("write-floor")),
        "unpack": Entrant("Floor: unpacking the tar.gz on one core", "nothing", peer("unpack-floor", "val.tar.gz")),
        "walk": Entrant("Floor: checking loose JPEGs on all cores", "nothing", peer("walk-floor", "loose")),
        "cached": Entrant("Writing through the page cache", "as many bytes", peer("cached-write-floor")),
        "tenth": Entrant("imagenet-beam, a tenth of the images", both, build("tenth.tar")),
        "tenth-dask": Entrant(f"{dask}, a tenth of the images", both, on_dask("tenth.tar")),
        "hundred": Entrant("imagenet-beam, 100 images", both, build("hundred.tar")),
        "import": Entrant(
            "import apache_beam", "nothing", lambda _: measure([sys.executable, "-c", "import apache_beam"])
        ),
    }
    return {name: entrant for name, entrant in found.items() if name != "gcs" or count <= MOST_IMAGES_ON_GCS}


@contextmanager
def emulated_bucket(tar: Path) -> Iterator[tuple[str, str]]:
    """The emulator's URL, and a bucket that holds the tar."""
    from tests.support import servers

    if not servers.find_tool("fake-gcs-server"):
        sys.exit("The GCS benchmarks need fake-gcs-server. Run `make tools`.")
    with servers.gcs_emulator() as url, tar.open("rb") as content:
        bucket = servers.make_gcs_bucket(url)
        upload = f"{url}/upload/storage/v1/b/{bucket.removeprefix('gs://')}/o?uploadType=media&name=val.tar"
        requests.post(upload, content, timeout=600).raise_for_status()
        yield url, bucket


def through_gcs(tar: Path) -> Measurement:
    with emulated_bucket(tar) as (url, bucket):
        command = ours(f"{bucket}/val.tar", f"{bucket}/out", "--write=tfrecord")
        return measure(["env", f"STORAGE_EMULATOR_HOST={url}", *command])


def tensor_hashes(output: Path, count: int) -> list[bytes]:
    for path in output.rglob("*.bin"):
        with path.open("rb") as file:
            file.seek(8)
            return [hashlib.sha256(file.read(IMAGE_BYTES)).digest() for _ in range(count)]
    return []


def ratios(found: dict[str, Measurement]) -> Iterator[tuple[str, str]]:
    seconds = {name: measurement.seconds for name, measurement in found.items()}
    if seconds.keys() >= {"decode", "write"}:
        seconds["floor"] = max(seconds["decode"], seconds["write"])
    for title, over, under in (
        ("Both outputs, times as fast as the serial script", "serial", "both"),
        ("Both outputs, times as fast as the last release", "release", "both"),
        ("Both outputs, over the larger floor", "both", "floor"),
        ("Binary, times as fast as the Pillow pool", "pillow", "binary"),
        ("Binary, times as fast as the OpenCV pool", "opencv", "binary"),
        ("Binary, times as fast as tf.data", "tf", "binary"),
        ("Shards, times as fast as plain Beam", "beam", "shards"),
        ("Shards from loose files, times as fast as litdata", "litdata", "loose-shards"),
        ("WebDataset from loose files, times as fast as ShardWriter", "shard-writer", "loose-webdataset"),
        ("The same, against ShardWriter with a Pillow decode", "shard-writer-decoding", "loose-webdataset"),
        ("Parquet from loose files, times as fast as datasets", "datasets", "loose-parquet"),
        ("TFDS from loose files, times as fast as its builder", "tfds-builder", "loose-tfds"),
        ("Time for 100 images over that of importing Beam", "hundred", "import"),
        ("Time from tar.gz over time from tar", "gzip", "both"),
        (f"Both outputs on {CORES} cores, times as fast as on one", "one", "both"),
        (f"Shards on {CORES} cores, times as fast as on one", "shards-one", "shards"),
        ("Both outputs, time on Dask over the local time", "dask", "both"),
        ("Shards, time on Dask over the local time", "shards-dask", "shards"),
        *((f"Time for {name} over that for tfrecord", name, "shards") for name in FORMATS),
        ("edm2, times as fast as the serial script", "serial-edm2", "edm2"),
        ("Shards, time from Parquet over time from tar", "from-parquet", "shards"),
    ):
        if seconds.keys() >= {over, under}:
            yield title, f"{seconds[over] / seconds[under]:.2f}"
    if both := found.get("both"):
        yield f"Cores busy, of {CORES}, while both outputs are built", f"{both.cpu_seconds / both.seconds:.2f}"
    for title, over, under in (
        ("Peak memory over that for a tenth", "both", "tenth"),
        ("The Dask scheduler's peak memory over that for a tenth", "dask", "tenth-dask"),
    ):
        if found.keys() >= {over, under}:
            yield title, f"{found[over].peak_bytes / found[under].peak_bytes:.2f}"


def timeline_rows(found: dict[str, Measurement]) -> Iterator[list[str]]:
    for name in WITH_TIMELINE:
        if name in found:
            for (phase, before), (_, after) in pairwise(found[name].timeline.items()):
                yield [name, phase, f"{before.seconds:.1f} to {after.seconds:.1f}", *usage.cells(before, after)]


def median(runs: list[Measurement]) -> Measurement:
    middle = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    return replace(
        middle,
        seconds=statistics.median(x.seconds for x in runs),
        peak_bytes=max(x.peak_bytes for x in runs),
        total_peak_bytes=max(x.total_peak_bytes for x in runs),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=entrants(Path(), 0), default=USUAL)
    arguments = parser.parse_args()
    count, distinct = arguments.images, min(arguments.images, len(real_images()))
    names = arguments.only
    bytes_per_image = 0.6e6 if set(names) <= {"shards", "from-parquet", *FORMATS} else 1.2e6
    with work_folder(count * bytes_per_image + 1e9) as folder:
        chosen = {name: x for name, x in entrants(folder, count).items() if name in names}
        for write in ("binary", "tfrecord"):  # Compiles the kernels.
            measure(ours(write_input(folder, "hundred.tar", 100), folder / f"warm-up-{write}", f"--write={write}"))
        runs: dict[str, list[Measurement]] = {name: [] for name in chosen}
        hashes: dict[str, list[bytes]] = {}
        for _ in range(arguments.runs):
            for name, entrant in chosen.items():
                (output := folder / "output").mkdir()
                runs[name].append(entrant.run(output))
                has_other_images = name in ("gcs", "tenth", "tenth-dask", "hundred")
                hashes[name] = [] if has_other_images else tensor_hashes(output, distinct)
                shutil.rmtree(output)
                print(f"{name}: {runs[name][-1].seconds:.1f} s", file=sys.stderr, flush=True)
    found = {name: median(measured) for name, measured in runs.items()}
    reference = hashes.get("both") or hashes.get("binary") or []
    print(f"{count:,} images, {CORES} cores, median of {arguments.runs}")
    print_table(
        (
            "Program",
            "Writes",
            "Seconds",
            "CPU seconds",
            "Disk wait",
            "Stolen",
            "Peak MB",
            "All processes",
            f"Same tensors, of {distinct}",
        ),
        [
            (
                chosen[name].title,
                chosen[name].writes,
                f"{result.seconds:.1f}",
                f"{result.cpu_seconds:.1f}",
                f"{result.disk_wait:.0%}",
                f"{result.stolen:.0%}",
                f"{result.peak_bytes / 1e6:.0f}",
                f"{result.total_peak_bytes / 1e6:.0f}",
                sum(map(bytes.__eq__, hashes[name], reference)) if hashes[name] and reference else "",
            )
            for name, result in found.items()
        ],
    )
    print_table(("Ratio", "Measured"), list(ratios(found)))
    if rows := list(timeline_rows(found)):
        print_table(("Median run of", "Phase", "Seconds", *usage.header()), rows)


if __name__ == "__main__":
    main()
