"""The peak memory of the commands and readers that open a built split, extrapolated to ImageNet-21k's size.

The split has tiny images in as many classes. `--synthetic` builds none, and audits an index and hashes in which a tenth
of the pictures are copies, also with --near: the tiny images have no copies, and --near would pass them over as blank.

Below a million images, buffers of a fixed size count as growth, and the extrapolation is too high.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from beam_pipeline.dataset import splits
from benchmarks import audit, class_tars
from benchmarks.harness import measure, ours, print_table, work_folder

FULL_SIZE, CLASSES = 14_200_000, 21_841
# A split of this size shows what a program needs whatever the number of images.
FEW, FEW_SYNTHETIC = 100, 100_000
COMMAND = [sys.executable, "-m", "beam_pipeline"]
READERS = {
    "`ShardDataset`": "x = readers.ShardDataset(folder, 'train'); x[0], x[-1], x.targets",
    "`open_binary`": "x = readers.open_binary(folder, 'train'); x[0], x[-1], x.name(0)",
    "`ListDataset`": "readers.ListDataset(folder, listed)",
    "`tf_data`": (
        "from beam_pipeline.readers import tf_data; "
        "next(iter(tf_data.distorted_training(folder, height=32, width=32, batch_size=64)))"
    ),
}
# The binary has 8 × 8 pixels, like the images.
BUILD = ("--split=train", "--write=binary,tfrecord", "--size=8", "--crop-pct=1", "--dtype=uint8")
Programs = dict[str, list[str]]


def peaks(output: Path, count: int) -> None:
    """Runs each program on the split `train` in `output`, which has `count` images, and prints a table."""
    with TemporaryDirectory(dir=output.parent) as scratch:
        few = build_few(Path(scratch))
        print_peaks(programs(few, Path(scratch, "few")), FEW, programs(output, Path(scratch, "all")), count)


def programs(output: Path, scratch: Path) -> Programs:
    split = splits.open_split(output, "train")
    scratch.mkdir()
    with (listed := scratch / "list.txt").open("w") as file:
        file.writelines(f"{row.name} {row.label}\n" for row in split.rows())
    start = f"from beam_pipeline import readers; folder, listed = {str(output)!r}, {str(listed)!r}; "
    return {
        "`info`": [*COMMAND, "info", str(output)],
        "`verify`": [*COMMAND, "verify", str(output)],
        "`report`": [*COMMAND, "report", str(output), f"--output={scratch}/report.html"],
        "`audit`": [*COMMAND, "audit", str(output), f"--output={scratch}/audit"],
        **{name: [sys.executable, "-c", start + code] for name, code in READERS.items()},
    }


def build_few(folder: Path) -> Path:
    tar = class_tars.write_tar(folder / "few.tar", class_tars.even_sizes(FEW, 10))
    measure(ours(tar, folder / "few-built", *BUILD))
    return folder / "few-built"


def synthetic_peaks(folder: Path, count: int) -> None:
    like = splits.open_split(few := build_few(folder)).manifest
    found = []
    for size in (FEW_SYNTHETIC, count):
        audit.write_dataset(dataset := folder / str(size), like, size, 0, are_exact=True, pairs=size // 10)
        command = [*audit.COMMAND, "audit", str(dataset)]
        found.append({"`audit`": command, "`audit --near`": [*command, "--near"]})
    measure([*audit.COMMAND, "audit", str(few), "--near"])  # Compiles the search.
    print_peaks(found[0], FEW_SYNTHETIC, found[1], count)


def print_peaks(on_few: Programs, few: int, on_all: Programs, count: int) -> None:
    rows = []
    for name, command in on_all.items():
        base, done = measure(on_few[name]).peak_bytes, measure(command)
        each = max(0, done.peak_bytes - base) / (count - few)
        megabytes = (f"{size / 1e6:,.0f}" for size in (base, done.peak_bytes))
        full = done.peak_bytes + each * (FULL_SIZE - count)
        rows.append((name, f"{done.seconds:.1f}", *megabytes, f"{each:.0f}", f"{full / 1e9:.1f}"))
    print(f"{count:,} images, whole processes, one run each. The last column continues the line through both peaks.")
    header = ("Program", "Seconds", f"MB with {few:,}", "Peak MB", "Bytes per image", f"GB with {FULL_SIZE:,}")
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=3_000_000)
    parser.add_argument("--synthetic", action="store_true")
    arguments = parser.parse_args()
    count = arguments.images
    with work_folder(count * 3000 + 1e9) as folder:
        if arguments.synthetic:
            synthetic_peaks(folder, count)
            return
        tar = class_tars.write_tar(folder / "train.tar", class_tars.even_sizes(count, min(CLASSES, count // 10)))
        built = measure(ours(tar, folder / "out", *BUILD))
        print(f"The build: {built.cpu_seconds:.0f} CPU seconds, and {built.total_peak_bytes / 1e6:,.0f} MB in all.")
        tar.unlink()
        peaks(folder / "out", count)


if __name__ == "__main__":
    main()
