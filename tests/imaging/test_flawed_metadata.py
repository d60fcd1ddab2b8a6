"""Flaws outside the pixel data neither stop a build, nor reach a reader that fails on them."""

import random

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, TiffImagePlugin

from beam_pipeline import DataError, readers
from tests.imaging.test_orientation import build
from tests.support import audits, files, make, outputs, pictures
from tests.support.pictures import FLAWED, JPEG, PHOTO, opened, with_segment
from tests.support.records import stored_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


def as_readers_do(data):
    """What `datasets` does with a file, after a look at it by `tfds.data_source`."""
    assert cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED).shape[2] == 3
    return ImageOps.exif_transpose(opened(data))


@pytest.mark.parametrize("name", FLAWED)
def test_each_file_does_fail_a_reader(name):
    with pytest.raises((AssertionError, OSError, SyntaxError, ValueError)):
        as_readers_do(FLAWED[name])


@pytest.mark.parametrize("prefix", ["", "n01440764_"])
@pytest.mark.parametrize("format", ["parquet", "webdataset", "array-record"])
def test_the_flaw_is_dropped_and_counted_and_the_pixels_stay(tmp_path, format, prefix):
    outcome = build(tmp_path, {prefix + name: data for name, data in FLAWED.items()}, labels_from="list", write=format)
    for example in outputs.read(tmp_path / "out", format):
        wanted = PHOTO if example.name.endswith(".png") else opened(JPEG)
        assert np.array_equal(as_readers_do(example.image), wanted), example.name
    assert outcome.reencoded == 0
    assert any(f"metadata that readers fail on from {len(FLAWED)} images" in note for note in outcome.notes)


def test_tfrecords_alone_keep_the_files_and_their_readers_take_them(tmp_path):
    build(tmp_path, FLAWED, write="binary,tfrecord")
    assert audits.audit(tmp_path / "out", near=True).duplicates["validation"].extra_images == len(FLAWED) - 1
    stored = stored_images(tmp_path / "out")
    assert {name: data for name, (data, _) in stored.items()} == FLAWED
    for (image, _), name in zip(readers.ShardDataset(tmp_path / "out"), FLAWED, strict=True):
        assert np.array_equal(image, stored[name][1]), name


def test_only_the_faulty_segment_goes_and_harmless_flaws_stay(tmp_path):
    sound = make.encoded(PHOTO, exif=pictures.exif(), comment="mine")
    members = {
        "a.jpg": with_segment(b"ICC_PROFILE\0", 0xE2, sound),
        "b.jpg": with_segment(pictures.mistyped_exif(1)),
        "c.png": pictures.with_chunk(b"tEXt", b"Comment\0hello"),
    }
    build(tmp_path, members, write="parquet")
    assert [x.image for x in outputs.read(tmp_path / "out", "parquet")] == [sound, members["b.jpg"], members["c.png"]]


def test_a_flaw_does_not_hide_the_orientation(tmp_path):
    members = {
        "a.jpg": with_segment(pictures.mistyped_exif(6)),
        "b.jpg": with_segment(b"ICC_PROFILE\0", 0xE2, with_segment(pictures.exif(6))),
        "c.jpg": with_segment(b"ICC_PROFILE\0", 0xE2, make.encoded(PHOTO.convert("CMYK"), exif=pictures.exif(6))),
    }
    build(tmp_path, members, write="parquet")
    assert [as_readers_do(x.image).size for x in outputs.read(tmp_path / "out", "parquet")] == [(44, 60)] * 3


def test_dropping_a_flaw_turns_nothing_that_the_tensors_leave(tmp_path):
    xmp = pictures.XMP + b'<x tiff:Orientation="6"/>'
    members = {
        "n01440764_1.JPEG": with_segment(pictures.mistyped_exif(6)),
        "b.jpg": with_segment(xmp, jpeg=FLAWED["exif-not-tiff.jpg"]),
    }
    build(tmp_path, members, write="parquet")
    assert [as_readers_do(x.image).size for x in outputs.read(tmp_path / "out", "parquet")] == [PHOTO.size] * 2


def test_no_damage_to_metadata_reaches_a_reader(tmp_path):
    draw, members = random.Random(0), {}
    for number in range(200):
        block = bytearray(pictures.exif(draw.choice([1, 6]), draw.choice("<>"), located=True))
        for _ in range(draw.randrange(1, 4)):
            block[draw.randrange(6, len(block))] = draw.choice([draw.randrange(12), draw.randrange(256)])
        name = f"{draw.choice(['', 'n01440764_'])}{number}"
        members[f"{name}.jpg"] = with_segment(bytes(block), jpeg=make.encoded(PHOTO, dpi=(72, 72)))
        members[f"{name}.png"] = pictures.with_chunk(b"eXIf", bytes(block[6:]))
    build(tmp_path, members, write="parquet", labels_from="list")
    for example in outputs.read(tmp_path / "out", "parquet"):
        image = as_readers_do(example.image)
        if not example.name.startswith("n"):
            assert image.size == opened(example.image).size and not any(image.getexif().get_ifd(0x8825))


def test_a_bad_checksum_on_the_pixels_is_still_refused(tmp_path):
    with pytest.raises(DataError, match=r"a\.png: it does not decode .*checksum"):
        build(tmp_path, {"a.png": pictures.PNG[:-13] + bytes([pictures.PNG[-13] ^ 1]) + pictures.PNG[-12:]})


def tiff_with(bands, bits, number=1, planar=1, extra=0):
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    size = 8 * 8 * bits // 8
    tags.update({256: 8, 257: 8, 258: (bits,) * bands, 259: 1, 262: 1, 277: bands, 278: 8, 284: planar})
    tags.update({338: (extra,) * (bands - 1), 339: (number,) * bands, 273: 0, 279: size * bands})
    return b"II*\0\x08\0\0\0" + tags.tobytes(8) + bytes(size * bands)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (tiff_with(13, 16), "13 bands of 16-bit integers"),
        (tiff_with(4, 8, planar=2), "4 bands of 8-bit integers"),
        (tiff_with(2, 32, number=3), "2 bands of 32-bit floats"),
        (tiff_with(2, 16, extra=2), "2 bands of 16-bit integers"),
    ],
    ids=["13", "planar", "floats", "deep alpha"],
)
def test_a_tiff_of_bands_is_called_that(tmp_path, data, kind):
    with pytest.raises(DataError, match=rf"a\.tif: it is a TIFF with {kind}.*gdal_translate"):
        build(tmp_path, {"a.tif": data})


def test_a_tiff_of_grey_and_alpha_is_a_picture(tmp_path):
    build(tmp_path, {"a.tif": make.encoded(Image.new("LA", (8, 8), (90, 255)), "TIFF")})
    assert (stored_images(tmp_path / "out")["a.tif"][1] == 90).all()
    assert files.manifest(tmp_path / "out")["count"] == 1
