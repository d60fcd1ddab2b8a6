"""TensorFlow Datasets itself opens both of its formats."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from tests.support import files, make, steps

PICTURES = {
    "a.png": make.picture(0),
    "b.png": make.picture(1).convert("L"),
    "c.png": make.picture(2, (20, 30)),
    "d.png": make.picture(3),
}
LIST = "file,label,weight,note\nd.png,bee,0.5,x\na.png,ant,2,\nc.png,crane,,é\nb.png,bee,1,y\n"
BOXES = "ImageId,PredictionString\nd,bee 12 0 24 10 bee 0 20 48 40\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    members = {name: make.encoded(picture, "PNG") for name, picture in PICTURES.items()}
    source = files.put(
        folder / "in.tar", make.tar(members | {"bad.png": b"x", "list.csv": f"{LIST}bad.png,ant,1,\n".encode()})
    )
    options = {"write": "tfds,array-record", "boxes": files.put(folder / "boxes.csv", BOXES), "on_bad_image": "skip"}
    steps.build(source, folder / "out", keep_columns="weight,note", shards=5, **options)
    train = steps.build(
        files.copy_for("train", source),
        folder / "out",
        keep_columns="weight",
        split="train",
        order="labels",
        first=2,
        **options,
    )
    assert "Warning: this split and validation differ in the presence or type of note." in " ".join(train.notes)
    steps.build(
        files.copy_for("test", source),
        folder / "out",
        keep_columns="weight",
        split="test",
        labels_from="none",
        **options | {"boxes": None},
    )
    return folder / "out"


def examples(builder, format, split):
    if format == "array-record":
        return list(builder.as_data_source(split))
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    return list(builder.as_dataset(split, read_config=in_order).as_numpy_iterator())


@pytest.mark.parametrize("format", ["tfds", "array-record"])
def test_it_gives_the_images_and_labels_of_every_split(built, format):
    builder = tfds.builder_from_directory(built / format / "imagenet_beam/1.0.0")
    assert builder.info.features["label"].names == ["ant", "bee", "crane"]
    assert builder.info.supervised_keys == ("image", "label")
    assert {name: x.num_examples for name, x in builder.info.splits.items()} == {"test": 4, "train": 2, "validation": 4}
    found = examples(builder, format, "validation")
    assert [(x["file_name"], x["label"]) for x in found] == [(b"d.png", 1), (b"a.png", 0), (b"c.png", 2), (b"b.png", 1)]
    for example in found:
        assert np.array_equal(example["image"], PICTURES[example["file_name"].decode()].convert("RGB"))
    assert np.array_equal([x["weight"] for x in found], [0.5, 2, np.nan, 1], equal_nan=True)
    assert (
        np.asarray(found[0]["boxes"]).tolist() == [[0, 0.25, 0.25, 0.5], [0.5, 0, 1, 1]] and len(found[1]["boxes"]) == 0
    )
    assert "note" not in found[0]  # The other splits lack it.
    assert [x["label"] for x in examples(builder, format, "train")] == [1, 0]
    assert [x["label"] for x in examples(builder, format, "test")] == [-1] * 4


@pytest.mark.parametrize("labels", [[0, 2, 1], [0, 5, 2_000_000]])
def test_it_loads_by_name_with_classes_that_are_only_numbers(tmp_path, labels):
    members = make.images(3)
    source = files.put(tmp_path / "in.tar", make.tar(members))
    listed = files.put(tmp_path / "list.txt", make.label_list(zip(members, labels, strict=True)))
    steps.build(source, tmp_path, write="tfds", shards=1, label_file=listed, label_column=2, numbering="zero")
    dataset = tfds.load("imagenet_beam", split="validation", data_dir=tmp_path / "tfds", as_supervised=True)
    assert [(image.shape, label) for image, label in dataset.as_numpy_iterator()] == [((40, 48, 3), x) for x in labels]
