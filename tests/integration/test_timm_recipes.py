"""--recipe timm:MODEL against timm's own transform. Only the options are checked where timm is; the build is not."""

import hashlib
import json
import pickle
import sys
import sysconfig

import pytest

from beam_pipeline import readers
from beam_pipeline.runners.launch import launch
from tests.imaging.test_pixels import variety
from tests.support import files, graph, make
from tests.support.torch_env import python

pytestmark = pytest.mark.integration

# Between them: both crop modes, both filters, three sizes, and three pairs of mean and std.
MODELS = {
    "resnet18.a1_in1k": {"size": 224, "resize": 235, "scaling": "truncate", "filter": "bicubic"},
    "convnext_tiny.fb_in22k_ft_in1k_384": {"size": 384, "resize": 384, "scaling": "stretch"},
    "tf_mobilenetv3_small_100.in1k": {"filter": "bilinear", "mean": [0.5] * 3, "std": [0.5] * 3},
    "convnext_base.clip_laion2b": {"size": 256, "mean": [0.48145466, 0.4578275, 0.40821073]},
}

WITH_TIMM = """
import hashlib, json, pickle, sys
from pathlib import Path
import timm, torch
from PIL import Image

packages, images, labels, out, *models = sys.argv[1:]
sys.path.append(packages)
from beam_pipeline import UsageError
from beam_pipeline.imaging.recipes import make_recipe
from beam_pipeline.request import dataset_settings

hashes, refused = {}, []
for name in models:
    with torch.device("meta"):
        model = timm.create_model(name)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    tensors = (transform(Image.open(path).convert("RGB")) for path in sorted(Path(images).iterdir()))
    hashes[name] = [hashlib.sha256(tensor.numpy().tobytes()).hexdigest() for tensor in tensors]
    options = {"input": images, "label_file": labels, "output": f"{out}/{name}", "recipe": f"timm:{name}"}
    settings = dataset_settings(options | {"write": "binary", "exif": "ignore", "background": "drop"})
    Path(f"{out}/{name}.pickle").write_bytes(pickle.dumps(settings))
for name in [*timm.list_pretrained(), "resnet18.a9_in1k", "resnot18"]:
    try:
        make_recipe(f"timm:{name}")
    except UsageError:
        refused.append(name)
print(json.dumps([hashes, refused]))
"""


def assert_equal_to_timm(images, out, models):
    """Returns the names that are refused, among all of timm's and two misspelt ones."""
    labels = files.put(
        out / "list.txt", make.label_list(make.labels_for(sorted(path.name for path in images.iterdir())))
    )
    hashes, refused = json.loads(python("-c", WITH_TIMM, sysconfig.get_path("purelib"), images, labels, out, *models))
    for name in models:
        launch(pickle.loads(files.get(out / f"{name}.pickle")), graph.ONE_WORKER)
        assert [hashlib.sha256(image).hexdigest() for image in readers.open_binary(out / name).images] == hashes[name]
        assert files.manifest(out / name)["recipe"].items() >= (MODELS[name] | {"name": f"timm:{name}"}).items()
    return refused


def test_generated_images_equal_timms_tensors_and_few_models_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    for name, data in variety().items():
        files.put(tmp_path / "in" / name, data)
    padding = [f"volo_{size}.sail_in1k" for size in ("d4_448", "d5_448", "d5_512")]
    assert assert_equal_to_timm(tmp_path / "in", tmp_path, MODELS) == [*padding, "resnet18.a9_in1k", "resnot18"]


def test_real_images_equal_timms_tensors(real_data, tmp_path):
    assert_equal_to_timm(real_data / "images", tmp_path, ["resnet18.a1_in1k"])
    assert files.manifest(tmp_path / "resnet18.a1_in1k")["count"] == 700
