"""--shrink, --quality and --shard-size."""

import io
import os

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from beam_pipeline import UsageError
from tests.support import files, graph, make, outputs, steps
from tests.support.outputs import EVERY_FORMAT, WITH_FILES


def on_its_side(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return make.encoded(image, exif=exif)


MEMBERS = {
    "a/wide.jpg": make.jpeg(0, (100, 75)),
    "a/tall.png": make.encoded(make.picture(1, (64, 133)).convert("P"), "PNG"),
    "a/exact.jpg": make.jpeg(2, (200, 32)),
    "b/small.png": make.encoded(make.picture(3, (20, 90)), "PNG"),
    "b/small.bmp": make.encoded(make.picture(4, (20, 20)), "BMP"),
    "b/turned.jpg": on_its_side(make.picture(5, (80, 64))),
}


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.tar(MEMBERS))


def stored(folder, format="tfrecord"):
    return {example.name: example.image for example in outputs.read(folder, format)}


def by_pillow(name, size, quality):
    image = Image.open(io.BytesIO(MEMBERS[name])).convert("RGB").resize(size, Image.LANCZOS)
    image.info = {}
    return make.encoded(image, quality=quality, subsampling=0 if quality >= 95 else 2)


def test_shrink_keeps_the_shape_and_the_bytes_of_small_images_and_the_binary(source, tmp_path):
    outcome = steps.build(source, tmp_path / "out", write=EVERY_FORMAT, shrink=32)
    found = stored(tmp_path / "out")
    assert found["a/wide.jpg"] == by_pillow("a/wide.jpg", (43, 32), 90)
    assert found["a/tall.png"] == by_pillow("a/tall.png", (32, 67), 90)
    assert found["b/small.bmp"] == by_pillow("b/small.bmp", (20, 20), 90)
    assert all(found[name] == MEMBERS[name] for name in ("a/exact.jpg", "b/small.png"))
    assert all(stored(tmp_path / "out", format) == found for format in WITH_FILES)
    assert outcome.reencoded == 1 and "Shrank 3 images to a short side of 32, at quality 90." in outcome.notes
    steps.build(source, tmp_path / "whole")
    assert files.get(tmp_path / "out/binary/validation.bin") == files.get(tmp_path / "whole/binary/validation.bin")


@pytest.mark.parametrize(("exif", "size"), [("ignore", (40, 32)), ("apply", (32, 40))])
def test_a_shrunk_image_is_upright_for_a_reader_that_heeds_exif(source, tmp_path, exif, size):
    steps.build(source, tmp_path / "out", write="tfrecord", shrink=32, exif=exif)
    image = Image.open(io.BytesIO(stored(tmp_path / "out")["b/turned.jpg"]))
    assert (image.size, ImageOps.exif_transpose(image).size) == (size, (32, 40))


@pytest.mark.parametrize(
    ("options", "quality"), [({}, 100), ({"quality": 60}, 60), ({"quality": 95, "shrink": 99}, 95)]
)
def test_quality_is_that_of_the_jpegs_that_are_encoded(source, tmp_path, options, quality):
    steps.build(source, tmp_path / "out", write="tfrecord", **options)
    found = stored(tmp_path / "out")
    assert found["b/small.bmp"] == by_pillow("b/small.bmp", (20, 20), quality)
    assert found["a/wide.jpg"] == MEMBERS["a/wide.jpg"]


def test_quality_is_that_of_stored_crops(source, tmp_path):
    steps.build(source, tmp_path / "out", write="tfrecord", store="jpeg", quality=60)
    tables = [Image.open(io.BytesIO(data)).quantization for data in stored(tmp_path / "out").values()]
    assert tables == [Image.open(io.BytesIO(make.encoded(make.picture(), quality=60))).quantization] * len(MEMBERS)


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    sides = np.random.default_rng(0).integers(30, 160, 60)
    members = {f"c{n % 2}/{n}.jpg": make.jpeg(n, (side, side)) for n, side in enumerate(sides.tolist())}
    return files.put(tmp_path_factory.mktemp("uneven") / "in.tar", make.tar(members))


@pytest.mark.parametrize("format", ["tfrecord", "webdataset"])
def test_shard_size_fills_each_shard(uneven, tmp_path, format):
    outcome = steps.build(uneven, tmp_path, write=format, shard_size="60kB")
    sizes = list(map(os.path.getsize, outputs.shards(tmp_path, format)))
    assert len(sizes) > 3 and max(sizes) <= 61_000 and min(sizes[:-1]) > 45_000
    assert "Note: --shards has no effect beside --shard-size." in outcome.notes


def test_shard_size_does_not_depend_on_the_workers_or_its_spelling(uneven, tmp_path):
    one = steps.build(uneven, tmp_path / "a", write="parquet", shard_size=61_440, shards=8)
    two = graph.build(uneven, tmp_path / "b", write="parquet", shard_size="60 KiB")
    assert one.fingerprint == two.fingerprint and files.digests(tmp_path / "a") == files.digests(tmp_path / "b")


def test_an_image_that_is_larger_than_a_shard_has_its_own(uneven, tmp_path):
    assert steps.build(uneven, tmp_path, write="tfrecord", shard_size="1kB", dry_run=True).outputs[0].files == 60


def test_shard_size_allows_for_shrinking_real_images(real_archive, tmp_path):
    options = {"include": "images/*", "label_file": "list.txt", "first": 200, "write": "parquet"}
    steps.build(real_archive, tmp_path, shrink=256, shard_size="2MB", **options)
    *full, _ = map(os.path.getsize, outputs.shards(tmp_path, "parquet"))
    assert full and all(1.6e6 < size < 2.2e6 for size in full)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shard_size": "500"}, "--shard-size must be a size of 1kB or more, such as 500MB or 1GiB, not '500'"),
        ({"shard_size": "5 furlongs"}, "--shard-size must be a size"),
        ({"shard_size": True}, "--shard-size must be a size"),
        ({"shard_size": "1MB", "shards": 1, "shard_name": "all"}, "gives every shard the same name"),
        ({"quality": 101}, "--quality must be from 1 to 100, not 101"),
        ({"shrink": 0}, "--shrink must be 1 or more"),
        ({"shrink": 8, "store": "png"}, "--shrink is for whole images, and --store png stores crops"),
    ],
)
def test_wrong_values(options, words):
    with pytest.raises(UsageError, match=words):
        steps.build("in", "out", **options)


def test_options_for_stored_images_have_no_effect_on_the_binary_alone(source, tmp_path):
    notes = steps.build(source, tmp_path / "out", write="binary", shrink=8, shards=None).notes
    assert any(note.startswith("Note: --shrink has no effect without --write tfrecord or webdataset") for note in notes)
    assert not any(note.startswith("Shrank") for note in notes)


def test_a_default_shard_is_one_task_where_there_are_enough(tmp_path, monkeypatch):
    members = make.in_class_folders(400, 2, size=(8, 8))
    monkeypatch.setattr("beam_pipeline.conversion.plan._SHARD_BYTES", sum(map(len, members.values())) // 20)
    source = files.put(tmp_path / "in.tar", make.tar(members))
    ((plan, _),) = steps.Stepper(source, "/nowhere", dry_run=True, shards=None).plans().values()
    assert len(plan.tasks) == plan.shards == 20
