"""`ShardDataset` in a `DataLoader`: its CPU time against `ImageFolder`'s, and its rate from a bucket with a delay."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

BATCH_SIZE, LOADER_WORKERS = 64, 2
TORCH = Path(".tools/torch").absolute()
# The emulator copies a whole object for each request, so the shards in it are small.
IMAGES_PER_SHARD = 16


def epoch(dataset: Any) -> tuple[float, float]:
    """One shuffled pass, with workers that are forked for it. Returns its seconds, and those of CPU time."""
    import torch

    torch.manual_seed(0)
    start, before = time.perf_counter(), sum(os.times()[:4])
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=LOADER_WORKERS)
    if sum(len(labels) for _, labels in loader) != len(dataset):
        sys.exit("The loader has lost images.")
    return time.perf_counter() - start, sum(os.times()[:4]) - before


def take_turns(loose: str, shards: str, bucket: str, near: str, far: str, runs: str) -> None:
    """Runs in PyTorch's environment, and prints each reader's epochs as JSON. `near` and `far` lead to the emulator."""
    import torchvision
    from torchvision import transforms

    from beam_pipeline import readers

    prepare = transforms.Compose(
        [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    )
    os.environ["STORAGE_EMULATOR_HOST"] = near
    in_bucket = readers.ShardDataset(bucket, transform=prepare)
    turns = {
        "ImageFolder": (torchvision.datasets.ImageFolder(loose, prepare), near),
        "ShardDataset": (readers.ShardDataset(shards, transform=prepare), near),
        "From a bucket": (in_bucket, near),
        "From a bucket, with the delay": (in_bucket, far),
    }
    epochs: dict[str, list[tuple[float, float]]] = {name: [] for name in turns}
    for number in range(int(runs)):
        for name in reversed(turns) if number % 2 else turns:
            dataset, os.environ["STORAGE_EMULATOR_HOST"] = turns[name]  # Each worker connects anew.
            epochs[name].append(epoch(dataset))
    print(json.dumps(epochs))


def main() -> None:
    import requests

    from benchmarks.harness import CORES, ENVIRONMENT, measure, ours, print_table, work_folder, write_class_folders
    from benchmarks.latency import DELAY_SECONDS, Relay
    from tests.support import servers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=768)
    parser.add_argument("--runs", type=int, default=15)
    arguments = parser.parse_args()
    count = arguments.images
    if not (servers.find_tool("fake-gcs-server") and TORCH.exists()):
        sys.exit("This benchmark needs fake-gcs-server and PyTorch. Run `make tools setup`.")
    with work_folder(count * 3e5 + 1e9) as folder, servers.gcs_emulator() as url:
        loose, shards, bucket = (
            write_class_folders(folder / "loose", count),
            folder / "out",
            servers.make_gcs_bucket(url),
        )
        measure(ours(loose, shards, "--split=train", "--write=tfrecord", f"--shards={count // IMAGES_PER_SHARD}"))
        upload = f"{url}/upload/storage/v1/b/{bucket.removeprefix('gs://')}/o?uploadType=media&name="
        for path in filter(Path.is_file, shards.rglob("*")):
            requests.post(f"{upload}{path.relative_to(shards)}", path.read_bytes(), timeout=60).raise_for_status()
        near, far = (f"http://127.0.0.1:{Relay(url, delay).port}" for delay in (0, DELAY_SECONDS))
        program = "import sys; from benchmarks.readers import take_turns; take_turns(*sys.argv[1:])"
        command = [TORCH / "bin/python", "-c", program, loose, shards, bucket, near, far, str(arguments.runs)]
        epochs = json.loads(subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.PIPE, check=True).stdout)
    seconds, cpu = ({name: [run[at] for run in runs] for name, runs in epochs.items()} for at in (0, 1))
    print(
        f"{count:,} images in batches of {BATCH_SIZE}, {LOADER_WORKERS} workers, {CORES} cores, {arguments.runs} runs"
    )
    print_table(
        ("Reader", "Images/s", "CPU ms per image"),
        [
            (x, f"{count / statistics.median(seconds[x]):.0f}", f"{1000 * statistics.median(cpu[x]) / count:.2f}")
            for x in epochs
        ],
    )
    print_table(
        ("Ratio", "Median", "Single rounds", "Target"),
        [
            ("CPU time over `ImageFolder`'s", *ratios(cpu["ShardDataset"], cpu["ImageFolder"]), "1 or less"),
            (
                f"Rate kept with {1000 * DELAY_SECONDS:.0f} ms added to each request",
                *ratios(seconds["From a bucket"], seconds["From a bucket, with the delay"]),
                "0.8 or more",
            ),
        ],
    )


def ratios(ones: list[float], others: list[float]) -> tuple[str, str]:
    """The median and the range of the ratios within each round."""
    found = [one / other for one, other in zip(ones, others, strict=True)]
    return f"{statistics.median(found):.2f}", f"{min(found):.2f} to {max(found):.2f}"


if __name__ == "__main__":
    main()
