"""Transparent parts lie on a background, in every output."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from beam_pipeline import DataError, UsageError, readers
from beam_pipeline.imaging import png
from beam_pipeline.imaging.recipes import RECIPES
from tests.imaging.test_orientation import build
from tests.support import files, make, pictures
from tests.support.pictures import PHOTO, distance, drawing, on
from tests.support.records import stored_images

DRAWING = drawing()
CUT_OUT = Image.merge("RGBA", (*PHOTO.split(), Image.linear_gradient("L").resize(PHOTO.size)))
STROKES = np.asarray(DRAWING.getchannel("A")) > 0


def keyed(ground, strokes, dtype=np.uint8):
    return Image.fromarray(np.where(STROKES[..., None] if np.ndim(ground) else STROKES, strokes, ground).astype(dtype))


def grey_of_two_bits():
    rows = np.where(STROKES, 0, 1).reshape(44, -1, 4) @ [64, 16, 4, 1]
    pixels = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).astype(np.uint8).tobytes())
    chunks = {b"IHDR": struct.pack(">IIB4x", 60, 44, 2), b"tRNS": b"\0\1", b"IDAT": pixels, b"IEND": b""}
    return png.MAGIC + b"".join(png.chunk(*item) for item in chunks.items())


# Each file, with the picture that it holds.
TRANSPARENT = {
    "rgba.png": (make.encoded(DRAWING, "PNG"), DRAWING),
    "cut-out.png": (make.encoded(CUT_OUT, "PNG"), CUT_OUT),
    "la.png": (make.encoded(DRAWING.convert("LA"), "PNG"), DRAWING),
    "palette.png": (make.encoded(DRAWING.quantize(2), "PNG"), DRAWING),
    "keyed-rgb.png": (make.encoded(keyed((9, 0, 9), 0), "PNG", transparency=(9, 0, 9)), DRAWING),
    "keyed-grey.png": (make.encoded(keyed(9, 0), "PNG", transparency=9), DRAWING),
    "keyed-16-bits.png": (make.encoded(keyed(900, 0, np.uint16), "PNG", transparency=900), DRAWING),
    "keyed-2-bits.png": (grey_of_two_bits(), DRAWING),
    "a.gif": (make.encoded(DRAWING, "GIF"), DRAWING),
    "a.webp": (make.encoded(DRAWING, "WEBP", lossless=True), DRAWING),
    "a.tif": (make.encoded(CUT_OUT, "TIFF"), CUT_OUT),
}
MEMBERS = {name: data for name, (data, _) in TRANSPARENT.items()}


@pytest.mark.parametrize(("given", "colour"), [(None, "white"), ("Lime", "lime"), ("128,128,128", "gray")])
def test_the_shards_show_the_picture_on_the_background(tmp_path, given, colour):
    outcome = build(tmp_path, MEMBERS, write="tfrecord", background=given)
    for name, (_, pixels) in stored_images(tmp_path / "out").items():
        assert distance(pixels, on(colour, TRANSPARENT[name][1])) < 1, name
    assert any(f"Laid {len(MEMBERS)} images (rgba.png, ...)" in note for note in outcome.notes)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_tensors_are_those_of_the_picture_on_white(tmp_path, recipe):
    flat = {name: make.encoded(on("white", picture), "PNG") for name, (_, picture) in TRANSPARENT.items()}
    options = {"recipe": {"name": recipe, "size": 32, "dtype": "uint8"}, "write": "binary"}
    build(tmp_path / "ours", MEMBERS, **options)
    build(tmp_path / "flat", flat, **options)
    ours, theirs = (files.binary(tmp_path / side / "out", dtype="u1")[0].astype(int) for side in ("ours", "flat"))
    assert np.abs(ours - theirs).max() <= 1


@pytest.mark.parametrize("options", [{"shrink": 22}, {"store": "png"}], ids=str)
def test_a_shrunk_or_cropped_copy_is_on_white_too(tmp_path, options):
    build(tmp_path, {"a.png": MEMBERS["rgba.png"], "b.png": make.encoded(on("white", DRAWING), "PNG")}, **options)
    stored = stored_images(tmp_path / "out")
    assert stored["a.png"][0] == stored["b.png"][0]


@pytest.mark.parametrize(("name", "background"), [("a.png", "drop"), ("ILSVRC2012_val_00000001.JPEG", None)])
def test_drop_and_imagenets_files_ignore_transparency(tmp_path, name, background):
    build(tmp_path, {name: MEMBERS["cut-out.png"]}, background=background)
    assert distance(stored_images(tmp_path / "out")[name][1], PHOTO) < 1


def test_a_picture_that_the_background_hides_is_a_bad_image_with_a_way_out(tmp_path):
    members = {"white.png": make.encoded(drawing("white"), "PNG"), "black.png": MEMBERS["rgba.png"]}
    with pytest.raises(DataError, match=r"white\.png: nothing of it shows .* pass --background gray"):
        build(tmp_path, members)
    build(tmp_path, members, background="gray")
    for name, (_, pixels) in stored_images(tmp_path / "out").items():
        assert distance(pixels, on("gray", drawing(name.removesuffix(".png")))) < 1


def test_a_wholly_transparent_picture_is_bad_and_a_white_one_is_sound(tmp_path):
    unseen = Image.merge("RGBA", (*PHOTO.split(), Image.new("L", PHOTO.size)))
    members = {"a.png": make.encoded(unseen, "PNG"), "b.png": make.encoded(Image.new("RGBA", (9, 9), "white"), "PNG")}
    assert build(tmp_path, members, on_bad_image="skip").count == 1
    (reject,) = files.table(tmp_path / "out", kind="rejects")
    assert reject["name"] == "a.png" and "any --background" in reject["cause"]


@pytest.mark.parametrize("colour", ["transparent", "#ffffff00", "300,0,0", "1,2"])
def test_a_wrong_colour_is_refused(tmp_path, colour):
    with pytest.raises(UsageError, match="--background takes drop, or a colour"):
        build(tmp_path, MEMBERS, background=colour)


def test_a_list_dataset_sees_what_a_build_does(tmp_path):
    turned = pictures.with_segment(pictures.exif(6))
    members = {"a.png": MEMBERS["rgba.png"], "b.jpg": turned, "n01440764_1.JPEG": turned}
    for name, data in members.items():
        files.put(tmp_path / name, data)
    dataset = readers.ListDataset(tmp_path, files.put(tmp_path / "list.txt", make.label_list(make.labels_for(members))))
    assert np.array_equal(dataset[0][0], on("white", DRAWING))
    assert [dataset[at][0].size for at in (1, 2)] == [(44, 60), (60, 44)]
