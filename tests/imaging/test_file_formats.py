"""Rarer formats decode, and TensorFlow decodes their records. One that does not decode says what to do."""

import io
import random
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from beam_pipeline import DataError, readers
from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import lookalikes
from beam_pipeline.imaging.decode import decode
from beam_pipeline.imaging.recipes import RECIPES
from tests.imaging.test_damaged_jpegs import flat_jpeg
from tests.imaging.test_orientation import build
from tests.support import files, make, steps
from tests.support.pictures import exif
from tests.support.records import stored_images

PHOTO = make.picture(1, (80, 64))
HEIC = make.encoded(PHOTO, "HEIF")
HEIFS = {
    "a.HEIC": HEIC,
    "b.heif": make.encoded(PHOTO.convert("RGBA"), "HEIF"),
    "c.hif": make.encoded(PHOTO.convert("L"), "HEIF"),
    "misnamed.jpg": HEIC,
}


def pixels_of_heif(data):
    return pillow_heif.open_heif(io.BytesIO(data)).to_pillow().convert("RGB")


def png_with_xmp(size):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * size, zip=True)
    return make.encoded(PHOTO, "PNG", pnginfo=text)


@pytest.mark.parametrize("write", ["tfrecord", "binary,tfrecord"])
def test_rarer_formats_are_found_in_folders_and_tensorflow_decodes_their_records(tmp_path, write):
    others = {"d.avif": make.encoded(PHOTO, "AVIF", speed=10), "e.j2k": make.encoded(PHOTO, "JPEG2000", no_jp2=True)}
    wanted = {name: pixels_of_heif(data) for name, data in HEIFS.items()}
    wanted |= {name: Image.open(io.BytesIO(data)) for name, data in others.items()}
    for at, (name, data) in enumerate((HEIFS | others).items()):
        files.put(tmp_path / "in" / ("ant", "bee")[at % 2] / name, data)
    assert steps.build(tmp_path / "in", tmp_path / "out", write=write).reencoded == len(wanted)
    for name, (_, pixels) in stored_images(tmp_path / "out").items():
        assert np.abs(pixels - np.asarray(wanted[name[4:]], int)).mean() < 2, name
    assert files.manifest(tmp_path / "out")["libraries"]["pillow-heif"] == pillow_heif.__version__


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_heif_has_the_tensor_of_its_pixels(tmp_path, recipe):
    build(tmp_path, {"a.heic": HEIC, "b.png": make.encoded(pixels_of_heif(HEIC), "PNG")}, recipe=recipe, write="binary")
    assert np.array_equal(*files.binary(tmp_path / "out")[0])


@pytest.mark.parametrize("choice", ["ignore", "apply"])
def test_a_heif_is_turned_once_whatever_the_option(tmp_path, choice):
    outcome = build(tmp_path, {"a.heic": make.encoded(PHOTO, "HEIF", exif=exif(6))}, exif=choice)
    assert stored_images(tmp_path / "out")["a.heic"][1].shape == (80, 64, 3)
    assert not any("EXIF" in note for note in outcome.notes)


def test_a_heif_of_ten_bits_is_scaled_to_eight():
    buffer, deep = io.BytesIO(), np.full((64, 64, 3), 0x8000, np.uint16)
    pillow_heif.from_bytes("RGB;16", (64, 64), deep.tobytes()).save(buffer)
    assert np.abs(np.asarray(decode(buffer.getvalue(), Limits()).to_pillow(), int) - 128).max() <= 1


@pytest.mark.parametrize("kept", [30, len(HEIC) // 2, len(HEIC) - 20])
def test_a_cut_heif_is_a_bad_image(kept):
    with pytest.raises(BadImage, match="does not decode"):
        decode(HEIC[:kept], Limits())


def test_the_limit_on_pixels_holds_for_a_heif():
    with pytest.raises(BadImage, match="--max-pixels"):
        decode(HEIC, Limits(max_pixels=1000))


def test_without_the_extra_a_heif_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    members = {"a.heic": HEIC, "b.avif": make.encoded(PHOTO, "AVIF", speed=10)}
    with pytest.raises(DataError, match=r"a\.heic: .*`heif` extra: pip install pillow-heif\. Or pass --on-bad-image"):
        build(tmp_path, members)
    assert build(tmp_path, members, on_bad_image="skip").count == 1
    assert "`heif` extra" in files.table(tmp_path / "out", kind="rejects")[0]["cause"]


@pytest.mark.parametrize("options", [{"write": "tfrecord"}, {}, {"recipe": "mlperf"}], ids=str)
def test_large_png_metadata_and_441_jpegs_keep_their_bytes(tmp_path, options):
    members = {
        "profile.png": make.encoded(PHOTO, "PNG", icc_profile=bytes(3 << 20)),
        "xmp.png": png_with_xmp(3 << 20),
        "441.jpg": flat_jpeg((1, 4), (1, 1), (1, 1)),
    }
    build(tmp_path, members, **options)
    stored = stored_images(tmp_path / "out")
    assert [name for name in members if stored[name][0] != members[name]] == []
    assert np.array_equal(stored["profile.png"][1], PHOTO)
    assert np.array_equal(readers.ShardDataset(tmp_path / "out")[0][0], PHOTO)


def test_a_profile_that_is_large_even_when_packed_does_not_stop_opencv(tmp_path):
    large = make.encoded(PHOTO, "PNG", icc_profile=random.Random(0).randbytes(9 << 20))
    build(tmp_path, {"a.png": large, "b.png": make.encoded(PHOTO, "PNG")}, recipe="mlperf")
    assert np.array_equal(stored_images(tmp_path / "out")["a.png"][1], PHOTO)
    assert np.array_equal(*files.binary(tmp_path / "out")[0])


def test_png_metadata_that_unpacks_without_bounds_is_refused():
    with pytest.raises(BadImage, match="too large"):
        decode(png_with_xmp(65 << 20), Limits())


@pytest.mark.parametrize(
    ("name", "data", "command"),
    [
        ("a.jxl", b"\xff\x0a" + bytes(40), "djxl"),
        ("a.NEF", make.encoded(PHOTO, "TIFF"), "darktable-cli"),  # As in a real one, the TIFF is only a thumbnail.
        ("a.svg", b"<svg/>", "inkscape"),
        ("a.tga", make.encoded(PHOTO, "TGA"), "magick"),
        ("a.dcm", bytes(128) + b"DICM", "dcmj2pnm"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_listed_file_of_a_format_that_is_not_decoded_says_what_to_do(tmp_path, name, data, command):
    with pytest.raises(DataError, match=rf"{name}: it is .*convert it, as with `{command} .*--on-bad-image skip"):
        build(tmp_path, {"b.jpg": make.jpeg(), "c.jpg": make.jpeg(), name: data}, label_file="labels.txt")


def test_only_a_likely_sample_without_a_copy_is_a_bad_image():
    images = ["ant/1.JPG", "ant/2.jpg", "bee/3.cr2.png", "bee/6.HEIC"]
    unused = ["ant/1.CR2", "raw/2.nef", "bee/3.cr2", "bee/4.dng", "bee/5.dcm", "bee/6.dng", "logo.svg", "README.md"]
    found = lookalikes.passed_over(unused, images + unused, listed=False)
    assert list(found.bad) == ["bee/4.dng", "bee/5.dcm"]
    assert "darktable-cli" in found.bad["bee/4.dng"]
    with_copy, others = found.notes
    assert "4 picture files for which an image of the same name is there" in with_copy
    assert "1 picture file that cannot be used (logo.svg)" in others and "inkscape" in others


def test_what_a_list_leaves_out_is_no_sample():
    found = lookalikes.passed_over(["2.dng"], ["1.jpg", "2.dng"], listed=True)
    assert not found.bad and "2.dng" in found.notes[0]


def test_a_heif_gives_way_to_its_converted_copy():
    names = ["a/1.HIF", "a/1.jpg", "a/2.heic", "b/2.jpg", "a/3.jxl", "a/3.jxl.png", "a/4.heic", "a/4.heif"]
    originals = lookalikes.converted_originals(names)
    assert originals == {"a/1.HIF", "a/3.jxl"}
    found = lookalikes.passed_over(originals, names, listed=False)
    assert not found.bad and "(a/1.HIF, a/3.jxl)" in found.notes[0]
