"""What a user's steps cost: --compute against a DataLoader loop, and a --map that does nothing against a decode."""

import argparse
import shutil
import statistics
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np

MODEL, BATCH_SIZE, LOADER_WORKERS = "resnet18.a1_in1k", 32, 2
TORCH = Path(".tools/torch").absolute()


def nothing(example: dict[str, Any]) -> dict[str, Any]:
    return example


def loader_loop(class_folders: str, output: str) -> None:
    """What a user would write, with the very model of the example. It checks nothing, and cannot resume."""
    import timm
    import torch
    import torchvision

    from examples.embeddings import Embed

    embed = Embed("cpu", MODEL)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(embed.model))
    images = torchvision.datasets.ImageFolder(class_folders, transform)
    loader = torch.utils.data.DataLoader(images, BATCH_SIZE, num_workers=LOADER_WORKERS)
    (folder := Path(output, "npy")).mkdir(parents=True)
    np.save(folder / "validation.embedding.npy", np.concatenate([embed(x.numpy())["embedding"] for x, _ in loader]))


def main() -> None:
    from benchmarks.harness import CORES, Measurement, measure, ours, print_table, work_folder, write_input

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000, help="for --map")
    parser.add_argument("--embedded", type=int, default=3000, help="for --compute")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    # PyTorch's environment, and behind it this one, which has Beam.
    packages = [*map(str, TORCH.glob("lib/python3.??/site-packages")), sysconfig.get_path("purelib")]
    variables = [f"PYTHONPATH={':'.join(packages)}", f"HF_HOME={TORCH}/models", "HF_HUB_OFFLINE=1"]
    with_pytorch = ["env", *variables, str(TORCH / "bin/python")]

    def programs(tar: Path, loose: Path, out: Path) -> dict[str, tuple[list[str], Path]]:
        step, embed = "--map=benchmarks/own_code.py:nothing", "--compute=examples/embeddings.py:Embed"
        loop = "import sys; from benchmarks.own_code import loader_loop; loader_loop(*sys.argv[1:])"
        return {
            "--compute": ([*with_pytorch, *ours(loose, out, embed, f"--recipe=timm:{MODEL}")[1:]], loose),
            "DataLoader loop": ([*with_pytorch, "-c", loop, str(loose), str(out)], loose),
            "Shards": (ours(tar, out, "--write=tfrecord"), tar),
            "Shards with --map": (ours(tar, out, "--write=tfrecord", step), tar),
            "Both outputs": (ours(tar, out), tar),
            "Both outputs with --map": (ours(tar, out, step), tar),
            "Decoding alone": ([sys.executable, "-m", "benchmarks.peers", "decode-floor", str(tar), str(out)], tar),
        }

    runs: dict[str, list[Measurement]] = {}
    embeddings = {}
    with work_folder(arguments.images * 1.8e6 + 1e9) as folder:
        out = folder / "output"
        few = programs(write_input(folder, "few.tar", 100), write_input(folder / "few", "loose", 200), out)
        tar, loose = write_input(folder, "val.tar", arguments.images), write_input(folder, "loose", arguments.embedded)
        for number in range(1 + arguments.runs):  # The first round compiles modules and kernels.
            for name, (command, source) in (programs(tar, loose, out) if number else few).items():
                runs.setdefault(name, []).append(measure(command, source))
                for path in out.glob("npy/*.embedding.npy"):
                    embeddings[name] = np.load(path)
                shutil.rmtree(out, ignore_errors=True)
                print(f"{name}: {runs[name][-1].seconds:.1f} s", file=sys.stderr, flush=True)
    seconds = {name: statistics.median(x.seconds for x in found[1:]) for name, found in runs.items()}
    cpu = {name: statistics.median(x.cpu_seconds for x in found[1:]) for name, found in runs.items()}
    print(
        f"{arguments.embedded:,} images embedded, {arguments.images:,} else, {CORES} cores, median of {arguments.runs}"
    )
    print_table(("Program", "Seconds", "CPU seconds"), [(x, f"{seconds[x]:.1f}", f"{cpu[x]:.1f}") for x in runs])
    rows = [
        ("Time for --compute over the loop's", f"{seconds['--compute'] / seconds['DataLoader loop']:.2f}"),
        ("Largest difference of their embeddings", f"{np.abs(np.subtract(*embeddings.values())).max():.1e}"),
    ]
    for build in ("Shards", "Both outputs"):
        added = seconds[f"{build} with --map"] - seconds[build]
        rows.append((f"{build}: time that --map adds, over decoding's", f"{added / seconds['Decoding alone']:.2f}"))
    print_table(("Ratio", "Measured"), rows)


if __name__ == "__main__":
    main()
