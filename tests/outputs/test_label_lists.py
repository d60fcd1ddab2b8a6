"""--multi-label in the outputs and our readers."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

import beam_pipeline
from beam_pipeline import UsageError, readers
from beam_pipeline.cli.main import main
from beam_pipeline.readers import tf_data
from tests.support import files, make, outputs, photos

IMAGES, TAGS = make.images(12), ["", "sea", "sky|boat|sea"]
LISTS, MULTI_HOT = [[], [1], [0, 1, 2]] * 4, [[0, 0, 0], [0, 1, 0], [1, 1, 1]] * 4


@pytest.fixture
def source(tmp_path):
    rows = "file,labels\n" + "".join(f"{name},{TAGS[at % 3]}\n" for at, name in enumerate(IMAGES))
    return files.put(tmp_path / "in.tar", make.tar(IMAGES | {"tags.csv": rows.encode()}))


def test_every_format_with_features_has_the_lists_and_npy_is_multi_hot(source, tmp_path):
    out = tmp_path / "out"
    photos.build(source, out, multi_label=True, write=[*outputs.WITH_FEATURES, "npy"])
    assert beam_pipeline.verify(out).sound and main(["report", str(out)]) == 0
    for format in outputs.WITH_FEATURES:
        assert [list(example.others["labels"]) for example in outputs.read(out, format)] == LISTS, format
    stored = np.load(out / "npy/validation.labels.npy")
    assert (stored.dtype, stored.tolist()) == (np.uint8, MULTI_HOT)
    pairs = tfds.load("imagenet_beam", data_dir=out / "tfds", split="validation", download=False, as_supervised=True)
    assert sorted(labels.tolist() for _, labels in tfds.as_numpy(pairs)) == sorted(LISTS)
    assert [target.tolist() for _, target in readers.ShardDataset(out)] == MULTI_HOT


def test_the_default_is_shards_and_readers_of_one_label_refuse_them(source, tmp_path, capsys):
    outcome = photos.build(source, tmp_path / "out", multi_label=True)
    assert {output.kind for output in outcome.outputs} == {"shard", "index", "side"}
    with pytest.raises(UsageError, match="gives an image with one label"):
        tf_data.for_model(tmp_path / "out", model="resnet_v1", batch_size=2)
    assert main(["export", "tfds", str(tmp_path / "out")]) == 2 and "several labels" in capsys.readouterr().err


@pytest.mark.parametrize("format", ["binary", "npz", "edm2", "imagefolder"])
def test_a_format_with_one_label_per_image_refuses(source, tmp_path, format):
    with pytest.raises(UsageError, match=f"--write {format} has one label per image"):
        photos.build(source, tmp_path / "out", multi_label=True, write=f"tfrecord,{format}")


def test_without_any_class_npy_has_the_labels_of_an_unlabelled_split(source, tmp_path):
    photos.build(source, tmp_path / "out", multi_label=True, labels_from="none", write="npy")
    assert np.load(tmp_path / "out/npy/validation.labels.npy").tolist() == [-1] * 12
