"""A real DataLoader and a real pretrained model, in the environment that torch.mk makes."""

import io
import json
import re
import zlib

import pytest
from PIL import Image

import beam_pipeline
from tests.support import files, make
from tests.support.servers import REPOSITORY
from tests.support.torch_env import python

pytestmark = pytest.mark.integration

LOAD = """
import json, sys, zlib
import numpy as np
from torch.utils.data import ConcatDataset, DataLoader, default_collate, get_worker_info
from beam_pipeline import readers

def collate(examples):
    return get_worker_info().id, default_collate(examples)

if __name__ == "__main__":
    place, method = sys.argv[1:]
    datasets = [
        readers.ShardDataset(f"{place}/none", transform=np.array),
        readers.ShardDataset(f"{place}/gzip", transform=np.array),
        readers.ListDataset(f"{place}/in", f"{place}/in/labels.txt", transform=np.array),
    ]
    datasets[0][0]  # The parent has a connection open when the workers start.
    # One loader for all three, since starting a worker takes seconds.
    loader = DataLoader(ConcatDataset(datasets), 4, num_workers=2, multiprocessing_context=method, collate_fn=collate)
    found = [
        (worker, int(label), zlib.crc32(image.numpy().tobytes()))
        for worker, batch in loader
        for image, label in zip(*batch)
    ]
    print(json.dumps(found))
"""

LOAD_SUBSET = """
import sys
from torch.utils.data import DataLoader, Subset
from beam_pipeline import readers

class Labels(readers.ShardDataset):
    def __getitem__(self, index):
        return 100 + super().__getitem__(index)[1]

dataset = Subset(Labels(sys.argv[1]), [9, 2, 7, 4, 0])
dataset.__getitems__([0, 1])  # The parent has had threads and connections when the workers start.
print([batch.tolist() for batch in DataLoader(dataset, 2, num_workers=2, multiprocessing_context="fork")])
"""

PREDICT = """
import sys, timm, torch
from PIL import Image
from torchvision.models import ResNet18_Weights

model, prepare = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), ResNet18_Weights.DEFAULT.transforms()
with torch.inference_mode():
    print(model(torch.stack([prepare(Image.open(path)) for path in sys.argv[1:]])).argmax(1).tolist())
"""


def classify(folder):
    """How many are right, as labelled and with the labels shifted by one, and of how many."""
    said = python(REPOSITORY / "examples/classify.py", folder)
    print(said)
    (right, count), (shifted, _) = re.findall(r"^top-1.*\((\d+) of (\d+)\)$", said, re.MULTILINE)
    return int(right), int(shifted), int(count)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("store", ["disk", "gcs"])
def test_two_workers_read_every_example_once(request, tmp_path, store, method):
    place, members = request.getfixturevalue(store), make.images(50)
    for name, data in (members | {"labels.txt": make.label_list(zip(members, range(50), strict=True))}).items():
        files.put(f"{place}/in/{name}", data)
    for compression in ("none", "gzip"):
        beam_pipeline.build(
            f"{place}/in", f"{place}/{compression}", write="tfrecord", shards=3, compression=compression
        )
    expected = [
        [label, zlib.crc32(Image.open(io.BytesIO(data)).tobytes())] for label, data in enumerate(members.values())
    ]
    found = json.loads(python(files.put(tmp_path / "load.py", LOAD), place, method))
    assert {worker for worker, *_ in found} == {0, 1}
    assert [example for _, *example in found] == expected * 3


def test_batches_from_a_bucket_go_through_a_subset_and_a_subclass(gcs, tmp_path):
    members = make.images(10)
    listed = {"labels.txt": make.label_list(zip(members, range(10), strict=True))}
    beam_pipeline.build(files.put(tmp_path / "in.tar", make.tar(members | listed)), f"{gcs}/out", write="tfrecord")
    found = python(files.put(tmp_path / "load.py", LOAD_SUBSET), f"{gcs}/out")
    assert json.loads(found) == [[109, 102], [107, 104], [100]]


def test_the_model_sees_in_the_binary_what_it_sees_through_torchvision(tmp_path):
    paths = [files.put(tmp_path / "in" / name, data) for name, data in make.images(40, (300, 260)).items()]
    labels = json.loads(python("-c", PREDICT, *paths))
    assert len(set(labels)) > 1
    labels[0] = (labels[0] + 500) % 1000  # One wrong label, and one that only the shift makes right.
    labels[1] -= 1
    files.put(tmp_path / "in/labels.txt", make.label_list(zip((path.name for path in paths), labels, strict=True)))
    beam_pipeline.build(tmp_path / "in", tmp_path / "out", write="binary", recipe="torchvision", numbering="zero")
    assert classify(tmp_path / "out") == (38, 1, 40)


def test_real_images_are_classified_and_shifted_labels_are_not(real_archive, tmp_path):
    beam_pipeline.build(real_archive, tmp_path, include="images/*", label_file="list.txt", write="binary")
    right, shifted, count = classify(tmp_path)
    assert count == 700 and right > 0.7 * count and shifted < 0.02 * count
