"""A rebuild after a few images were replaced, against a clean build of the same input."""

import argparse
import json
import random
import shutil
import sys
from pathlib import Path

from benchmarks.compare import median
from benchmarks.harness import CORES, Measurement, measure, ours, print_table, work_folder, write_validation_tar

# Two versions, each with the binary and the shards, beside the tar.
BYTES_PER_IMAGE = 1.7e6
# By default a rebuild keeps its number of shards, where a clean build counts them anew from the images' size.
SHARDS = "--shards=128"


def rebuild(tar: Path, root: Path) -> tuple[Measurement, dict]:
    command = [sys.executable, "-m", "beam_pipeline", "rebuild", f"--input={tar}", f"--output={root}", "--json"]
    measured = measure([*command, SHARDS], tar)
    return measured, json.loads(measured.output.splitlines()[-1])


def checksums(folder: str | Path) -> dict[str, int]:
    """Of the shards, the binary and the index, as the build has read them back."""
    files = json.loads(Path(folder, "meta/validation.manifest.json").read_text())["files"]
    return {file["path"]: file["crc32c"] for file in files if file["kind"] != "side"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--replaced", type=int, default=20)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    count, clean_runs, rebuilds = arguments.images, [], []
    with work_folder(count * BYTES_PER_IMAGE) as folder:
        tar, root, clean = folder / "val.tar", folder / "root", folder / "clean"
        measure(ours(write_validation_tar(tar, 100), folder / "warm-up"))  # Compiles the kernels.
        for run in range(arguments.runs):
            rebuild(write_validation_tar(tar, count), root)
            write_validation_tar(tar, count, replaced=random.Random(run).sample(range(count), arguments.replaced))
            measured, outcome = rebuild(tar, root)
            rebuilds.append(measured)
            rebuilt = checksums(outcome["folder"])
            shutil.rmtree(root)
            clean_runs.append(measure(ours(tar, clean, SHARDS), tar))
            if checksums(clean) != rebuilt or outcome["changes"]["changed"] != arguments.replaced:
                sys.exit(f"The rebuild is not the clean build, or miscounts the changes: {outcome['changes']}")
            shutil.rmtree(clean)
            print(f"Run {run + 1}: {outcome['files_reused']} files reused", file=sys.stderr, flush=True)
    found = {"Clean build": median(clean_runs), f"Rebuild, {arguments.replaced} replaced": median(rebuilds)}
    print(f"{count:,} images, binary and shards, {CORES} cores, median of {arguments.runs}")
    print_table(
        ("Run", "Seconds", "CPU seconds", "Peak MB, all processes"),
        [
            (name, f"{x.seconds:.1f}", f"{x.cpu_seconds:.1f}", f"{x.total_peak_bytes / 1e6:.0f}")
            for name, x in found.items()
        ],
    )
    before, after = found.values()
    ratios = {"CPU time": after.cpu_seconds / before.cpu_seconds, "Time": after.seconds / before.seconds}
    print_table(("Rebuild over clean build", "Measured"), [(name, f"{x:.2f}") for name, x in ratios.items()])


if __name__ == "__main__":
    main()
