"""The configs for ImageNet-21k, on stand-ins with a few classes of tiny images."""

import gzip
from collections import Counter

import pytest

from beam_pipeline import DataError, UsageError
from tests.labels.test_labels import WNIDS
from tests.support import files, make, steps

STAND_INS = ["imagenet21k-p"]
ANY_COUNTS = {"expect_images": 0, "expect_classes": 0}


def class_tars(sizes, broken=0):
    """A tar for each class. Bytes after its end make each image differ. The first `broken` of each are no images."""
    image = make.jpeg(size=(8, 8))
    return {
        f"{wnid}.tar": make.tar(
            {f"{wnid}_{at}.JPEG": b"<html>" if at < broken else image + f"{wnid}{at}".encode() for at in range(size)}
        )
        for wnid, size in zip(WNIDS, sizes, strict=False)
    }


def winter(sizes):
    return gzip.compress(make.tar({f"winter21_whole/{name}": data for name, data in class_tars(sizes).items()}), 1)


def test_either_download_is_built_and_has_its_own_counts(tmp_path):
    files.put(tmp_path / "fall/fall11_whole.tar", make.tar(class_tars([2, 1])))
    files.put(tmp_path / "winter/winter21_whole.tar.gz", winter([1, 3]))
    for folder, sizes, expected in (("fall", [2, 1], "21,841"), ("winter", [1, 3], "19,167")):
        labels = steps.labels(tmp_path / folder, dataset="imagenet21k", **ANY_COUNTS)
        assert Counter(labels.values()) == dict(enumerate(sizes))
        assert f"2 classes in place of {expected}" in steps.refusal(tmp_path / folder, dataset="imagenet21k")


def test_the_downloads_are_never_mixed(tmp_path):
    with pytest.raises(UsageError, match=r"needs winter21_whole\.tar\.gz or fall11_whole\.tar, and --input"):
        steps.labels(tmp_path, dataset="imagenet21k")
    files.put(tmp_path / "fall11_whole.tar", make.tar(class_tars([2, 1])))
    files.put(tmp_path / "winter21_whole.tar.gz", winter([1, 3]))
    with pytest.raises(UsageError, match="Pass one of those files as --input"):
        steps.labels(tmp_path, dataset="imagenet21k")
    assert len(steps.labels(tmp_path / "fall11_whole.tar", dataset="imagenet21k", **ANY_COUNTS)) == 3


@pytest.mark.parametrize("tables", ["a.tar", [{"split": "train"}], [{"input": "a.tar", "shards": "many"}]])
def test_a_faulty_table_of_a_download_is_named(tables):
    with pytest.raises(UsageError, match=r"\[\[one_of\]\]"):
        steps.labels("folder", config={"one_of": tables})


def test_one_broken_file_is_listed_and_a_second_stops_the_build(tmp_path):
    sound = {f"{WNIDS[2]}.tar": class_tars([0, 0, 2])[f"{WNIDS[2]}.tar"]}
    files.put(tmp_path / "one/fall11_whole.tar", make.tar(class_tars([3], broken=1) | sound))
    steps.build(tmp_path / "one", tmp_path / "out", dataset="imagenet21k", **ANY_COUNTS)
    assert len(files.examples(tmp_path / "out", "train")) == 4
    assert [row["name"] for row in files.table(tmp_path / "out", "train", "rejects")] == [
        f"{WNIDS[0]}/{WNIDS[0]}_0.JPEG"
    ]
    files.put(tmp_path / "two/fall11_whole.tar", make.tar(class_tars([3, 3], broken=1)))
    with pytest.raises(DataError, match="raise --max-bad-images"):
        steps.build(tmp_path / "two", tmp_path / "refused", dataset="imagenet21k", **ANY_COUNTS)


def test_the_recipe_keeps_classes_of_more_than_500_and_holds_out_50_of_each(tmp_path):
    files.put(tmp_path / "in/winter21_whole.tar.gz", winter([501, 500, 3, 520]))
    out = tmp_path / "out"
    steps.build(tmp_path / "in", out, dataset="imagenet21k-p", expect_images=1021, expect_classes=2)
    for split, sizes in (("train", (451, 470)), ("validation", (50, 50))):
        found = Counter((name.split("/")[1], label) for name, label in files.examples(out, split))
        assert found == {(WNIDS[0], 0): sizes[0], (WNIDS[3], 1): sizes[1]}
        assert [item["id"] for item in files.manifest(out, split)["classes"]] == [WNIDS[0], WNIDS[3]]
    refusal = steps.refusal(tmp_path / "in/winter21_whole.tar.gz", dataset="imagenet21k-p")
    assert "1,021 images in place of 11,582,723, and 2 classes in place of 10,450" in refusal
