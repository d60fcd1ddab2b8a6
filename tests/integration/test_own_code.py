"""The example steps with a real model, and the trainers' own readers on what steps and --multi-label store."""

import json
import sysconfig

import numpy as np
import pytest

from tests.support import files, make, photos
from tests.support.servers import REPOSITORY
from tests.support.torch_env import TORCH, python

pytestmark = pytest.mark.integration

# PyTorch's environment, and behind it the one that has Beam.
WITH_BEAM = ":".join(map(str, (REPOSITORY, *TORCH.glob("lib/python3.??/site-packages"), sysconfig.get_path("purelib"))))

EMBED_THREE_TIMES = """
import json, sys
from pathlib import Path
import numpy as np, timm, torch, torchvision
from tests.support import dask_cluster, graph

folder, model = Path(sys.argv[1]), timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.inference_mode():
    images = torchvision.datasets.ImageFolder(folder / "photos", transform)
    np.save(folder / "loop.npy", torch.cat([model(image[None]) for image, _ in images]).numpy())

options = {"recipe": "timm:resnet18.a1_in1k", "compute": "examples/embeddings.py:Embed", "batch_size": 8}
graph.build(folder / "photos", folder / "plain", graph.ONE_WORKER, **options)
graph.interrupt("build", folder / "photos", folder / "killed", **options)
reused = graph.build(folder / "photos", folder / "killed", graph.ONE_WORKER, **options).reused
(folder / "cluster").mkdir()
with dask_cluster.started(folder / "cluster", ["sound"] * 2) as cluster:
    graph.build(folder / "photos", folder / "dask", cluster.arguments, shared_paths=True, **options)
    print(json.dumps([reused, sum(cluster.converted().values())]))
"""


def test_resnets_embeddings_are_those_of_a_plain_loop_also_after_a_kill_and_on_dask(tmp_path):
    photos.put(tmp_path / "photos", make.in_class_folders(72, 4, size=(300, 240)))
    reused, tasks_on_dask = json.loads(python("-c", EMBED_THREE_TIMES, tmp_path, PYTHONPATH=WITH_BEAM).splitlines()[-1])
    assert 0 < reused < 72 and tasks_on_dask == 5
    expected = np.load(tmp_path / "loop.npy")
    assert expected.shape == (72, 512) and np.abs(expected[1:] - expected[:-1]).max(axis=1).min() > 0.1
    for name in ("plain", "killed", "dask"):
        np.testing.assert_allclose(np.load(tmp_path / name / "npy/validation.embedding.npy"), expected, atol=1e-4)


READ = """
import glob, json, sys
import datasets, numpy as np, torch, webdataset
from beam_pipeline import readers

out = sys.argv[1]
table = datasets.load_dataset(f"{out}/parquet", split="validation", cache_dir=f"{out}-cache")
shards = sorted(glob.glob(f"{out}/webdataset/*.tar"))
samples = list(webdataset.WebDataset(shards, shardshuffle=False).decode("pil"))
found = {
    "datasets": [[row["corner"], row["width"], row["labels"]] for row in table],
    "webdataset": [[x["corner.npy"].tolist(), x["json"]["width"], x["json"]["labels"]] for x in samples],
    "names": table.features["labels"].feature.names,
}
if "image" in table.features:
    dataset = readers.ShardDataset(out, transform=np.array)
    found["targets"] = next(iter(torch.utils.data.DataLoader(dataset, 100)))[1].tolist()
print(json.dumps(found))
"""


class Corner:
    def __init__(self, device):
        pass

    def __call__(self, batch):
        return {"corner": batch[:, :, 0, :2]}


@pytest.mark.parametrize("store", ["original", "none"])
def test_datasets_and_webdataset_open_columns_arrays_and_lists_beside_empty_shards(tmp_path, store):
    images, tags = make.images(24), ["", "sea", "boat|sea"]
    rows = "file,tags\n" + "".join(f"{name},{tags[at % 3]}\n" for at, name in enumerate(images))
    source, out = files.put(tmp_path / "in.tar", make.tar(images | {"tags.csv": rows.encode()})), tmp_path / "out"

    def without_the_first(example):
        return example | {"width": example["image"].width} if example["name"] >= "img_0006" else None

    options = {"map": without_the_first, "compute": Corner, "multi_label": True, "label_column": "tags", "store": store}
    photos.build(source, out, write="parquet,webdataset,tfrecord,npy", **options)
    found, lists = json.loads(python("-c", READ, out, HF_DATASETS_OFFLINE="1")), [[], [1], [0, 1]] * 6
    corners, multi_hot = (np.load(out / f"npy/validation.{key}.npy").tolist() for key in ("corner", "labels"))
    assert found["datasets"] == found["webdataset"] == [[x, 48, y] for x, y in zip(corners, lists, strict=True)]
    assert found["names"] == ["boat", "sea"] and multi_hot == [[0, 0], [0, 1], [1, 1]] * 6
    assert found.get("targets") == (multi_hot if store == "original" else None)
