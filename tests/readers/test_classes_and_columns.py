"""What the readers give beside images and labels: classes, wnids, names and kept columns."""

import math
import pickle

import pytest

from beam_pipeline import DataError, UsageError, readers
from tests.support import files, make, shards, steps

MEMBERS = {f"{letter}.jpg": make.jpeg(seed) for seed, letter in enumerate("abc")}
LIST = "file,label,age,score,site\nc.jpg,2,0,0.5,é\na.jpg,0,-4,,\nb.jpg,1,7,2,007\n"


def build(folder, **options):
    source = files.put(folder / "in.tar", make.tar(MEMBERS | {"list.csv": LIST.encode()}))
    steps.build(source, folder / "out", **options)
    return folder / "out"


@pytest.mark.parametrize(
    ("listed", "classes", "wnids"),
    [
        (None, ["0", "1", "2"], ""),
        ("dog\ncat\neel\nelk\n", ["dog", "cat", "eel", "elk"], ""),
        (
            "n02012849 crane\nn03126707 crane\nn01443537 goldfish\n",
            ["n02012849", "n03126707", "n01443537"],
            "n02012849 n03126707 n01443537",
        ),
    ],
    ids=["numbers", "names", "wnids"],
)
def test_classes_targets_and_wnids(tmp_path, listed, classes, wnids):
    out = build(tmp_path, classes=listed and files.put(tmp_path / "classes.txt", listed))
    dataset, binary = (pickle.loads(pickle.dumps(open(out))) for open in (readers.ShardDataset, readers.open_binary))
    assert dataset.classes == classes
    assert dataset.class_to_idx == dict(zip(classes, range(len(classes)), strict=True))
    assert dataset.targets == [label for _, label in dataset] == [2, 0, 1]
    assert dataset.wnids == binary.wnids == tuple(wnids.split())


def test_classes_whose_names_repeat_are_named_by_their_labels(tmp_path):
    cranes = shards.parquet([(f"{at}.jpg", make.jpeg(at), at) for at in range(3)], ["crane", "crane", "eel"])
    steps.build(files.put(tmp_path / "in.parquet", cranes), tmp_path / "out")
    dataset = readers.ShardDataset(tmp_path / "out")
    assert (dataset.class_to_idx, dataset.class_names) == ({"0": 0, "1": 1, "2": 2}, ("crane", "crane", "eel"))


def test_an_unlabelled_split_has_no_classes(tmp_path):
    dataset = readers.ShardDataset(build(tmp_path, labels_from="none"))
    assert (dataset.classes, dataset.class_to_idx, dataset.targets) == ([], {}, [-1] * 3)


def test_target_transform_changes_the_examples_and_not_the_targets(tmp_path):
    files.put(tmp_path / "a.jpg", MEMBERS["a.jpg"])
    listed = readers.ListDataset(tmp_path, files.put(tmp_path / "l.txt", "a.jpg 2\n"), target_transform=str)
    for dataset in (readers.ShardDataset(build(tmp_path), target_transform=str), listed):
        assert (dataset[0][1], dataset.targets[0]) == ("2", 2)


def test_kept_columns_have_their_types(tmp_path):
    out = build(tmp_path, keep_columns="age,score,place=site")
    dataset = readers.ShardDataset(out)
    assert dataset.column_names == ("age", "score", "place") and len(dataset[0]) == 2
    assert repr(dataset.columns(0)) == repr({"age": 0, "score": 0.5, "place": "é"})
    assert repr(dataset.columns(1)) == repr({"age": -4, "score": math.nan, "place": ""})
    assert readers.ShardDataset(out, with_columns=True)[-1][1:] == (1, {"age": 7, "score": 2.0, "place": "007"})


def test_a_column_of_lists(tmp_path):
    examples = [(f"{at}.jpg", make.jpeg(at), at) for at in range(2)]
    source = files.put(tmp_path / "in.parquet", shards.parquet(examples, ["a", "b"], {"tags": [["x", "y"], []]}))
    steps.build(source, tmp_path / "out", keep_columns="tags")
    dataset = readers.ShardDataset(tmp_path / "out")
    assert [dataset.columns(at) for at in range(2)] == [{"tags": ["x", "y"]}, {"tags": []}]


def test_an_example_that_replaces_a_bad_one_brings_its_own_columns(tmp_path):
    out = build(tmp_path, keep_columns="age")
    row = files.table(out)[0]
    files.flip(out / row["shard"], int(row["offset"]) + 100)
    dataset = readers.ShardDataset(out, with_columns=True, on_bad_image="replace")
    assert dataset[0][1:] in [(0, {"age": -4}), (1, {"age": 7})]
    with pytest.raises(DataError, match="example 0"):
        dataset.columns(0)


def test_a_split_without_columns(tmp_path):
    out = build(tmp_path)
    assert readers.ShardDataset(out).columns(0) == {}
    with pytest.raises(UsageError, match="Build it with --keep-columns"):
        readers.ShardDataset(out, with_columns=True)


@pytest.mark.parametrize("versioned", [False, True])
def test_a_binary_names_its_images(tmp_path, versioned):
    binary = pickle.loads(pickle.dumps(readers.open_binary(build(tmp_path, write="binary", versioned=versioned))))
    assert [binary.name(at) for at in (0, 1, 2, -1)] == ["c.jpg", "a.jpg", "b.jpg", "b.jpg"]
    with pytest.raises(IndexError):
        binary.name(3)


def test_a_binary_never_gives_the_names_of_another(tmp_path):
    binary = readers.open_binary(build(tmp_path))
    out = build(tmp_path, order="source", overwrite=True)
    with pytest.raises(DataError, match="was replaced since it was opened"):
        binary.name(0)
    with pytest.raises(UsageError, match="holds no names"):
        readers.open_bare_binary(out / "binary/validation.bin", shape=(3, 8, 8)).name(0)
