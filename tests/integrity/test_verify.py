import hashlib
import json
import shutil
import struct
from dataclasses import replace

import pytest

import beam_pipeline
from beam_pipeline import DataError
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.dataset import manifest
from tests.support import files, make, steps

IMAGE_BYTES = 3 * 8 * 8 * 4
SHARD, BINARY, INDEX = "validation-00001-of-00002", "binary/validation.bin", "meta/validation.index.tsv"


@pytest.fixture(scope="module", params=["none", "gzip"])
def built(tmp_path_factory, request):
    folder, members = tmp_path_factory.mktemp("built"), make.images(40, (16, 16))
    listed = make.label_list(make.labels_for([*members, "gone.JPEG"]))
    source = files.put(folder / "in.tar", make.tar(members | {"l.txt": listed}))
    steps.build(source, folder / "out", compression=request.param, on_missing_image="skip")
    return folder / "out"


@pytest.fixture
def split(built, tmp_path):
    return shutil.copytree(built, tmp_path / "out")


def problems(folder):
    try:
        return "\n".join(beam_pipeline.verify(folder).problems)
    except DataError as error:
        return str(error)


def reseal(folder, **changes):
    """Makes the manifest's checksums fit the files, as if the build itself had written the wrong bytes."""

    def refitted(file):
        data = files.get(folder / file.path)
        blocks = (replace(block, crc32c=crc32c(data[block.offset :][: block.size])) for block in file.blocks)
        return manifest.file_of(file.path, file.kind, blocks)

    old = manifest.load(str(folder), "validation")
    new = replace(old, **{"files": tuple(map(refitted, old.files)), **changes})
    files.put(folder / "meta/validation.manifest.json", manifest.serialise(new))


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.slow
def test_a_flipped_byte_anywhere_names_its_file(split):
    assert problems(split) == ""
    assert len(files.listing(split)) == 8
    for path in files.listing(split):
        size = (split / path).stat().st_size
        for at in {*range(0, size, size // 25), *range(min(size, 14)), *range(size - 10, size)}:
            files.flip(split / path, at)
            found = problems(split)
            assert found.startswith(str(split / path)) and "\n" not in found, (path, at)
            files.flip(split / path, at)


def test_damage_names_its_examples(split):
    files.flip(split / BINARY, 8 + 25 * IMAGE_BYTES)
    files.flip(split / SHARD, 300)
    assert problems(split).splitlines() == [
        f"{split / SHARD}: a record is damaged: its checksum does not match. This affects example 20 (img_0020.JPEG).",
        f"{split / BINARY}: its pixels fail their checksum. "
        "This affects examples 20 to 29 (img_0020.JPEG to img_0029.JPEG).",
    ]


@pytest.mark.parametrize("path", [SHARD, BINARY, INDEX])
def test_a_file_that_is_cut_longer_or_missing(split, path):
    data = files.get(split / path)
    boundary = int(files.table(split)[-1]["offset"]) if path == SHARD else len(data) - 8
    for changed in (data[:boundary], data + b"\0"):
        files.put(split / path, changed)
        assert problems(split).startswith(
            f"{split / path}: it has {len(changed):,} bytes, and should have {len(data):,}"
        )
    files.delete(split / path)
    assert problems(split).startswith(f"{split / path}: it is missing")


def test_a_changed_label_is_caught_even_where_the_checksums_fit(split):
    overwrite(split / BINARY, 8 + 40 * IMAGE_BYTES + 3 * 8, struct.pack("<q", 2))
    assert "a label is 2, and the index gives 1. This affects example 3 (img_0003.JPEG)" in problems(split)
    reseal(split)
    assert "a label is 2, and the index gives 1" in problems(split)
    files.put(split / INDEX, files.get(split / INDEX).replace(b"img_0003.JPEG\t1", b"img_0003.JPEG\t2"))
    reseal(split)
    assert "its label is 2, and the index gives 3. This affects example 3" in problems(split)


@pytest.mark.parametrize("value", [2.3, -2.2, float("nan")])
def test_a_value_that_the_recipe_cannot_give(split, value):
    overwrite(split / BINARY, 8 + 5 * IMAGE_BYTES, struct.pack("<f", value))
    reseal(split)
    assert "channel 0 has values outside -2.118 to 2.249" in problems(split)


def test_md5(split):
    md5 = hashlib.md5(files.get(split / BINARY)).hexdigest()
    assert beam_pipeline.verify(split, md5=True).binary_md5 == md5
    assert beam_pipeline.verify(split, expect_md5=md5.upper()).sound
    assert f"its MD5 is {md5}" in beam_pipeline.verify(split, expect_md5="0" * 32).problems[0]


def test_means_warn_and_never_fail(split):
    statistics = manifest.load(str(split), "validation").statistics
    reseal(split, statistics=replace(statistics, pixel_mean=(126.6, 113.7, 103.9)))
    verdict = beam_pipeline.verify(split, check_means=True)
    assert verdict.sound
    assert verdict.warnings == ("The green mean is 113.7 of 255, more than 3.0 from ImageNet's 116.8.",)


def test_a_manifest_cannot_lead_outside_its_folder(split):
    first, *others = manifest.load(str(split), "validation").files
    reseal(split, files=(replace(first, path="../other"), *others))
    assert "it lists the path '../other'" in problems(split)


def test_a_later_format_asks_for_an_upgrade(split):
    reseal(split, format_version=2)
    assert "format version 2. Upgrade" in problems(split)


def test_on_gcs(built, gcs):
    for path in files.listing(built):
        files.put(f"{gcs}/{path}", files.get(built / path))
    assert problems(gcs) == ""
    files.flip(f"{gcs}/{BINARY}", 9)
    files.delete(f"{gcs}/{SHARD}")
    assert [line.split(".")[0] for line in problems(gcs).replace(".bin", "").splitlines()] == [
        f"{gcs}/{SHARD}: it is missing",
        f"{gcs}/binary/validation: its pixels fail their checksum",
    ]


def test_the_command_checks_every_split(split, tmp_path):
    steps.build(files.put(tmp_path / "in.tar", make.labelled_tar(3)), split, split="train")
    assert make.cli("verify", split).stdout.count("is sound") == 2
    files.flip(split / "train-00000-of-00002", 50)
    done = make.cli("verify", split, "--json")
    assert done.returncode == 1
    assert [(item["split"], len(item["problems"])) for item in json.loads(done.stdout)["splits"]] == [
        ("train", 1),
        ("validation", 0),
    ]
    assert make.cli("verify", split, "--split", "validation").returncode == 0
    missing = make.cli("verify", split, "--split", "test")
    assert (missing.returncode, "The splits here are: train, validation" in missing.stderr) == (1, True)
