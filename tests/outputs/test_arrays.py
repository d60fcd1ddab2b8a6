"""`npy`, `npz` and `edm2`, as NumPy, `zipfile` and Pillow read them."""

import io
import json
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline.outputs.edm2 import png
from beam_pipeline.outputs.format import Schema, Written
from beam_pipeline.outputs.npz.output import NPZ
from beam_pipeline.outputs.registry import named
from beam_pipeline.request import split_settings
from tests.support import files, make, steps

MEMBERS = make.in_class_folders(40, 4)
PIXELS = {"name": "torchvision", "size": 16, "dtype": "uint8", "channels": "last"}


def build(place, members=MEMBERS, **options):
    source = files.put(f"{place}/in.tar", make.tar(members))
    steps.build(source, f"{place}/out", **{"write": "binary,npy,npz,edm2", "recipe": PIXELS} | options)
    return lambda path: io.BytesIO(files.get(f"{place}/out/{path}"))


@pytest.mark.parametrize("store", ["disk", "gcs", "s3"])
@pytest.mark.parametrize("bad", [{}, {"c1/bad.jpg": b"broken"}], ids=["whole", "with a skip"])
def test_each_has_the_binarys_pixels_and_labels(request, store, bad):
    place = request.getfixturevalue(store)
    opened = build(place, MEMBERS | bad, on_bad_image="skip")
    binary = opened("binary/validation.bin").getvalue()
    images, labels = np.frombuffer(binary[8:-320], np.uint8).reshape(40, 16, 16, 3), np.frombuffer(binary[-320:], "<i8")
    assert labels.tolist() == sorted(int(name[1]) for name in MEMBERS)
    archive = np.load(opened("npz/validation.npz"))
    for found in ([np.load(opened(f"npy/validation.{x}.npy")) for x in ("images", "labels")], list(archive.values())):
        assert [(x.dtype, x.tolist()) for x in found] == [(x.dtype, x.tolist()) for x in (images, labels)]
    assert list(archive) == ["arr_0", "arr_1"]
    with zipfile.ZipFile(opened("edm2/validation.zip")) as edm2:
        *names, last = sorted(edm2.namelist())
        assert (names[0], last, edm2.testzip()) == ("00000/img00000000.png", "dataset.json", None)
        assert json.loads(edm2.read(last)) == {
            "labels": [list(pair) for pair in zip(names, labels.tolist(), strict=True)]
        }
        assert np.array_equal([np.asarray(Image.open(edm2.open(name))) for name in names], images)
    assert beam_pipeline.verify(f"{place}/out").sound


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_npy_can_be_mapped(tmp_path, dtype):
    binary = build(tmp_path, write="binary,npy", recipe={"size": 16, "dtype": dtype})("binary/validation.bin")
    mapped = np.load(tmp_path / "out/npy/validation.images.npy", mmap_mode="r")
    assert (mapped.shape, mapped.dtype, mapped.tobytes()) == ((40, 3, 16, 16), dtype, binary.getvalue()[8:-320])


def test_edm2_alone_takes_the_adm_crop():
    def recipe(write, **options):
        return split_settings({"input": "in", "output": "out", "write": write} | options).recipe

    assert (recipe("edm2,tfrecord").name, recipe("edm2").size, recipe("edm2", size=64).size) == ("adm", 256, 64)
    assert (recipe("edm2,binary").name, recipe("edm2", recipe="timm").name) == ("paddle", "timm")


def test_edm2_without_labels(tmp_path):
    with zipfile.ZipFile(build(tmp_path, write="edm2", labels_from="none")("edm2/validation.zip")) as edm2:
        assert json.loads(edm2.read("dataset.json")) == {"labels": None}


@pytest.mark.parametrize("size", [1, 147, 148, 256])
def test_a_png_of_several_blocks(size):
    pixels = np.random.default_rng(size).integers(0, 256, (size, size, 4), np.uint8)
    image = Image.open(io.BytesIO(png.encode(pixels.view(np.uint32)[..., 0])))
    assert image.mode == "RGB" and np.array_equal(image, pixels[..., :3])


def sparse(path, format, settings, count, notes):
    """A file of black images, whose pixels take no room on the disk."""
    with open(path, "wb") as file:
        file.write(format.header(settings.recipe, count) if format.header else b"")
        file.seek(count * format.bytes_per_example(settings), io.SEEK_CUR)
        file.write(format.trailer(Written(settings, Schema(7), [at % 7 for at in range(count)], notes)))
    assert path.stat().st_size == format.estimate_size(settings, count, 0) > 2**32
    return path


@pytest.mark.slow
def test_an_npz_of_over_4_gb(tmp_path):
    settings, count = split_settings({"input": "in", "output": "out", "write": "npz"}), 7200
    checksums = [zlib.crc32(bytes(settings.recipe.image_bytes))] * count
    with zipfile.ZipFile(path := sparse(tmp_path / "a.npz", NPZ, settings, count, checksums)) as archive:
        assert archive.testzip() is None
    assert np.load(path)["arr_1"].tolist() == [at % 7 for at in range(count)]


def test_an_edm2_of_over_4_gb_and_65535_members(tmp_path):
    settings, count = split_settings({"input": "in", "output": "out", "write": "edm2"}), 70_000
    notes = [note for number in range(count) for note in (number, 0)]
    with zipfile.ZipFile(sparse(tmp_path / "a.zip", named("edm2"), settings, count, notes)) as archive:
        assert len(archive.namelist()) == count + 1
        assert json.loads(archive.read("dataset.json"))["labels"][-1] == ["00069/img00069999.png", 6]
