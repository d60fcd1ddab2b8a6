"""--exif, against Pillow's `exif_transpose` for the tensors and TensorFlow for the shards."""

import io
import random
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from beam_pipeline.base.limits import Limits
from beam_pipeline.imaging.decode import decode
from beam_pipeline.imaging.recipes import RECIPES
from tests.support import files, make, steps
from tests.support.pictures import JPEG, PHOTO, distance, exif, with_segment
from tests.support.records import stored_images

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

TO_TURN = {
    **{f"{number}.jpg": with_segment(exif(number)) for number in range(2, 9)},
    "little-endian.jpg": with_segment(exif(8, "<")),
    "xmp.jpg": with_segment(b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="6"/>'),
    "grey.jpg": make.encoded(PHOTO.convert("L"), exif=exif(6)),
    "cmyk.jpg": make.encoded(PHOTO.convert("CMYK"), exif=exif(6)),
    "two-pictures.jpg": make.encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO], exif=exif(6)),
    **{f"{mode}.png": make.encoded(PHOTO.convert(mode), "PNG", exif=exif(5)) for mode in ("RGB", "RGBA", "P")},
    "a.webp": make.encoded(PHOTO, "WEBP", exif=exif(6)),
    "a.avif": make.encoded(PHOTO, "AVIF", exif=exif(6), speed=10),
}
UPRIGHT = {
    "plain.jpg": JPEG,
    "1.jpg": with_segment(exif(1)),
    "0.jpg": with_segment(exif(0)),
    "9.jpg": with_segment(exif(9)),
}
BROKEN = {
    "no-byte-order.jpg": with_segment(exif(6).replace(b"MM", b"??")),
    "lost-directory.jpg": with_segment(exif(6).replace(b"*\0\0\0\x08", b"*\x7f\0\0\x08")),
    "broken.png": make.encoded(PHOTO, "PNG", exif=b"Exif\0\0nonsense"),
}
# Its decoder turns it, whatever --exif says.
TIFF = {"a.tif": make.encoded(PHOTO, "TIFF", exif=exif(6))}


def build(folder, members, **options):
    labels = {"labels.txt": make.label_list(make.labels_for(members))}
    return steps.build(files.put(folder / "in.tar", make.tar(members | labels)), folder / "out", **options)


def transposed(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data)))


def upright_copy(data, recipe):
    """A lossless file without EXIF, of the pixels that the recipe's decoder gives, turned by Pillow."""
    image = Image.open(io.BytesIO(data))
    if recipe == "mlperf" and image.format != "TIFF":
        tag = image.getexif().get(0x0112, 1)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        image = Image.fromarray(pixels[..., ::-1])
        image.getexif()[0x0112] = tag
    image = ImageOps.exif_transpose(image)
    image.info = {}
    return make.encoded(image, "TIFF")


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_default_gives_the_tensors_of_images_that_pillow_has_turned(tmp_path, recipe):
    members = TO_TURN | UPRIGHT | TIFF
    build(tmp_path / "ours", members, recipe=recipe, write="binary")
    copies = {name: upright_copy(data, recipe) for name, data in members.items()}
    build(tmp_path / "theirs", copies, recipe=recipe, write="binary")
    ours, theirs = (files.binary(tmp_path / side / "out")[0] for side in ("ours", "theirs"))
    assert [name for name, a, b in zip(members, ours, theirs, strict=True) if a.tobytes() != b.tobytes()] == []


@pytest.mark.parametrize("write", ["tfrecord", "binary,tfrecord"])
def test_apply_gives_shards_that_are_upright_for_every_reader(tmp_path, write):
    outcome = build(tmp_path, TO_TURN | UPRIGHT | BROKEN, write=write, exif="apply", quality=100)
    stored = stored_images(tmp_path / "out")
    for name, original in TO_TURN.items():
        data, pixels = stored[name]
        assert np.abs(pixels - np.asarray(transposed(original).convert("RGB"), int)).mean() < 2, name
        assert not Image.open(io.BytesIO(data)).getexif(), name  # Else a reader that heeds EXIF would turn it again.
    assert {name: stored[name][0] for name in UPRIGHT | BROKEN} == UPRIGHT | BROKEN
    assert outcome.reencoded == len(TO_TURN)
    assert f"Turned {len(TO_TURN)} images (2.jpg, ...) as EXIF asks, by --exif apply." in outcome.notes


def test_a_stored_crop_is_upright(tmp_path):
    build(tmp_path, {"a.jpg": TO_TURN["6.jpg"], "b.tif": upright_copy(TO_TURN["6.jpg"], "")}, store="png")
    stored = stored_images(tmp_path / "out")
    assert stored["a.jpg"][0] == stored["b.tif"][0]


@pytest.mark.parametrize("write", ["tfrecord", "binary", "binary,tfrecord"])
def test_ignore_counts_them_and_names_the_flag_also_on_a_rerun(tmp_path, write):
    built = build(tmp_path, UPRIGHT | BROKEN | TIFF | TO_TURN, write=write, exif="ignore")
    again = steps.build(tmp_path / "in.tar", tmp_path / "out", write=write, exif="ignore")
    assert again.status == "unchanged"
    for outcome in (built, again):
        (note,) = (note for note in outcome.notes if "--exif apply" in note)
        assert f"{len(TO_TURN)} images (2.jpg, ...), and was ignored" in note


@pytest.mark.parametrize(
    ("name", "options"),
    [("6.jpg", {"exif": "ignore"}), ("val/ILSVRC2012_val_00000001.JPEG", {}), ("train/n01440764_18.JPEG", {})],
)
def test_ignore_turns_nothing_and_is_the_default_for_imagenets_files(tmp_path, name, options):
    members = {"plain.jpg": JPEG, name: TO_TURN["6.jpg"]}
    build(tmp_path, members, label_file="labels.txt", **options)
    assert np.array_equal(*files.binary(tmp_path / "out")[0])
    assert {name: data for name, (data, _) in stored_images(tmp_path / "out").items()} == members


def test_a_name_with_a_date_is_not_imagenets_and_a_turned_photo_keeps_its_colour_profile(tmp_path):
    profile = random.Random(0).randbytes(70_000)
    build(
        tmp_path, {"n20240612_1.jpg": make.encoded(PHOTO, exif=exif(6), icc_profile=profile)}, label_file="labels.txt"
    )
    image = Image.open(io.BytesIO(stored_images(tmp_path / "out")["n20240612_1.jpg"][0]))
    assert (image.size, image.info["icc_profile"]) == ((44, 60), profile)


def test_apply_by_name_turns_imagenets_files_too(tmp_path):
    build(tmp_path, {"n01440764_18.JPEG": TO_TURN["6.jpg"]}, label_file="labels.txt", exif="apply")
    assert stored_images(tmp_path / "out")["n01440764_18.JPEG"][1].shape == (60, 44, 3)


def test_a_turned_jpeg_keeps_its_size_and_its_quality(tmp_path):
    photo = make.picture(2, (403, 301))
    kinds = [{"quality": 60}, {"quality": 92, "subsampling": 1}, {"quality": 95, "optimize": True}]
    kinds += [{"quality": 85, "progressive": True}, {"quality": 100, "subsampling": 0}]
    members = {
        f"{at}-{x}.jpg": make.encoded(photo, exif=exif(x), **kind) for at, kind in enumerate(kinds) for x in (3, 6)
    }
    members["grey.jpg"] = make.encoded(photo.convert("L"), exif=exif(8))
    build(tmp_path, members, write="tfrecord")
    for name, (data, pixels) in stored_images(tmp_path / "out").items():
        assert len(data) < 1.2 * len(members[name]), name
        original = Image.open(io.BytesIO(members[name]))
        first_loss = distance(original, photo.convert(original.mode))
        assert distance(pixels, transposed(members[name]).convert("RGB")) < max(1, first_loss), name


def test_the_note_says_that_opencv_turns_them(tmp_path):
    notes = build(tmp_path, {"6.jpg": TO_TURN["6.jpg"]}, recipe="mlperf", exif="ignore").notes
    assert any("1 image (6.jpg), which only this recipe's OpenCV heeds" in note for note in notes)


def test_upright_images_get_no_note(tmp_path):
    assert not any("EXIF" in note for note in build(tmp_path, UPRIGHT | BROKEN).notes)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_damaged_block_is_valid_input_and_is_read_as_pillow_reads_it(order, orientation):
    draw = random.Random(0)
    for _ in range(500):
        block = bytearray(exif(orientation, order))
        block[draw.randrange(len(block))] = draw.choice([draw.randrange(10), draw.randrange(256)])
        data = with_segment(bytes(block[: draw.choice([None, None, draw.randrange(len(block))])]))
        try:
            wanted = Image.open(io.BytesIO(data)).getexif().get(0x0112)
        except (SyntaxError, OSError, struct.error):
            wanted = 1
        assert decode(data, Limits(), check_only=True).orientation == (wanted if wanted in range(2, 9) else 1), block
