"""The class names that `datasets` and TFDS get. The integration tests have `datasets` itself read them."""

import json

import pyarrow.parquet as pq
import pytest
import yaml

import beam_pipeline
from tests.support import files, make, shards, steps

ORDER = "parquet/.huggingface.yaml"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def build(tmp_path, output):
    """Builds a split, which has no labels if it is named `test`."""
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(4, 2)))

    def build(split, **options):
        labels = {"labels_from": "none"} if split == "test" else {}
        return steps.build(
            files.copy_for(split, source), output, split=split, **{"write": "parquet"} | labels | options
        )

    return build


def order_in(output):
    (config,) = yaml.safe_load(files.get(output / ORDER))["configs"]
    return [item["split"] for item in config["data_files"]]


@pytest.mark.parametrize(
    ("names", "stored"),
    [
        (["crane", "crane", "eel"], ["crane (0)", "crane (1)", "eel"]),
        (["crane", "crane", "crane (1)"], ["crane (0)", "crane (1) (1)", "crane (1)"]),
        (["a (2) (2)", "a", "a", "a (2)"], ["a (2) (2)", "a (1)", "a (2) (2) (2)", "a (2)"]),
        (["a", "a", "a (1)", "a (1)"], ["a (0)", "a (1)", "a (1) (2)", "a (1) (3)"]),
    ],
)
def test_no_two_classes_share_a_name_in_parquet(tmp_path, output, names, stored):
    source = shards.parquet([(f"{at}.jpg", make.jpeg(at), at) for at in range(len(names))], names)
    steps.build(files.put(tmp_path / "in.parquet", source), output, write="parquet", shards=1)
    metadata = pq.read_schema(output / "parquet/data/validation-00000-of-00001.parquet").metadata
    assert json.loads(metadata[b"huggingface"])["info"]["features"]["label"]["names"] == stored


def test_an_unlabelled_split_that_is_built_first_takes_no_names_from_the_others(build, output):
    for split in ("test", "val"):
        build(split, write="parquet,tfds")
    assert order_in(output) == ["val", "test"]
    assert files.get(output / "tfds/imagenet_beam/1.0.0/label.labels.txt") == b"c0\nc1\n"
    build("train")  # `datasets` begins with this one by itself.
    assert ORDER not in files.listing(output) and beam_pipeline.verify(output, "val").warnings == ()


def test_a_folder_without_the_order_verifies_and_a_rerun_adds_it(build, output):
    for split in ("test", "val"):
        build(split)
    files.delete(output / ORDER)
    verdict = beam_pipeline.verify(output, "val")
    assert verdict.sound and verdict.warnings == (f"{output / ORDER}: it is missing. Run the build again to write it.",)
    assert build("val").status == "unchanged" and order_in(output) == ["val", "test"]


def test_the_users_own_file_at_that_path_is_left_alone(build, output):
    files.put(output / ORDER, theirs := b"pretty_name: Mine\n")
    for split in ("test", "val", "train"):
        build(split)
        assert files.get(output / ORDER) == theirs and beam_pipeline.verify(output, split).sound
