"""The manual's lines for several GPUs, run by two ranks on the CPU, and `ShardDataset` beside a real `ImageFolder`."""

import json
import re
import sys

import pytest

from tests.support import files, make, steps
from tests.support.servers import REPOSITORY
from tests.support.torch_env import python

pytestmark = pytest.mark.integration

COUNT = 22

TWO_RANKS = """
import json, os, sys
from datetime import timedelta
from pathlib import Path
import torch
from torchvision.transforms import ToTensor
from beam_pipeline import readers

def run(rank, sampled, one_pass, resampled):
    torch.distributed.init_process_group(
        "gloo", f"file://{Path.cwd()}/meeting", timedelta(seconds=120), world_size=2, rank=rank
    )
    model, batches = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 1)), []

    def step(images, labels):  # It waits for the other rank's step.
        model(images.mean((2, 3))).sum().backward()
        batches.append(labels.tolist())

    names = {"readers": readers, "prepare": ToTensor(), "step": step, "epochs": 2, "steps": 9}
    exec(sampled, names)
    found = {"sampled": sum(batches, [])}
    exec(one_pass, names)
    found["one_pass"] = [label for _, label in names["dataset"]]
    exec(resampled, names)
    batches.clear()
    for images, labels in names["loader"]:
        step(images, labels)
    Path(f"{rank}.json").write_text(json.dumps(found | {"resampled": batches}))
    torch.distributed.destroy_process_group()

os.chdir(sys.argv[1])
torch.multiprocessing.start_processes(run, tuple(sys.argv[2:]), nprocs=2, start_method="fork")
"""

BESIDE_IMAGE_FOLDER = """
import json, sys
from torchvision.datasets import ImageFolder
from beam_pipeline import readers

both = ImageFolder(sys.argv[1], target_transform=str), readers.ShardDataset(sys.argv[2], target_transform=str)
print(json.dumps([[x.classes, x.class_to_idx, x.targets, [[list(a.tobytes()), b] for a, b in x]] for x in both]))
"""


def lines_with(words):
    """The manual's one block of Python that has these words, with smaller batches and fewer workers."""
    blocks = re.findall(
        r"^```python\n(.+?)^```", (REPOSITORY / "docs/reading.md").read_text(), re.MULTILINE | re.DOTALL
    )
    (block,) = (block for block in blocks if words in block)
    return block.replace("batch_size=256", "batch_size=4").replace("num_workers=8", "num_workers=2")


def test_two_ranks_share_the_examples_and_take_the_same_steps(tmp_path):
    source = files.put(tmp_path / "in.tar", make.labelled_tar(COUNT, classes=COUNT))  # Each label is one image's.
    # Three shards: fewer than the four workers, and more for one rank than for the other.
    steps.build(source, tmp_path / "out", split="train", write="tfrecord,webdataset", shards=3)
    blocks = map(lines_with, ("DistributedSampler", "shardshuffle=100", "resampled=True"))
    python("-c", TWO_RANKS, tmp_path, *blocks, GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo")
    first, second = (json.loads(files.get(tmp_path / f"{rank}.json")) for rank in range(2))
    epochs = [first["sampled"][part] + second["sampled"][part] for part in (slice(COUNT // 2), slice(COUNT // 2, None))]
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(COUNT)) and epochs[0] != epochs[1]
    assert sorted(first["one_pass"] + second["one_pass"]) == list(range(COUNT))
    assert len(first["one_pass"]) > len(second["one_pass"]) > 0
    assert [len(batch) for batch in first["resampled"] + second["resampled"]] == [4] * 18
    assert first["resampled"] != second["resampled"]


@pytest.mark.parametrize("classes", [("n01443537", "n01440764", "n02012849"), ("dog", "cat", "eel")])
def test_a_shard_dataset_gives_what_image_folder_gives(tmp_path, classes):
    for number in range(7):
        files.put(tmp_path / "in" / classes[number % 3] / f"{number}.jpg", make.jpeg(number, (8, 6)))
    steps.build(tmp_path / "in", tmp_path / "out", write="tfrecord")
    theirs, ours = json.loads(python("-c", BESIDE_IMAGE_FOLDER, tmp_path / "in", tmp_path / "out"))
    assert ours == theirs and ours[0] == sorted(classes)
