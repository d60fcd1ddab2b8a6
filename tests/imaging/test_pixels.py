"""Our tensors against plain Pillow, NumPy and OpenCV, and against recorded hashes of real images."""

import hashlib
import io
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import beam_pipeline
from beam_pipeline.base.limits import Limits
from beam_pipeline.imaging.crop import resize_and_crop
from beam_pipeline.imaging.decode import array_of, decode, pillow_of
from beam_pipeline.imaging.recipes import KERNEL_FILTERS, make_recipe
from beam_pipeline.imaging.resize import resize_window
from beam_pipeline.imaging.tensors import write_tensor
from beam_pipeline.imaging.values import to_pixels
from tests.support import files, make, steps

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def two_passes(image, size, filter):
    if image.mode in ("1", "P") or image.size == size:
        return image.resize(size, Image.NEAREST)
    inner = image.convert({"RGBA": "RGBa", "LA": "La"}.get(image.mode, image.mode))
    return inner.resize((size[0], image.height), filter).resize(size, filter).convert(image.mode)


def plain_paddle(data):
    image = Image.open(io.BytesIO(data))
    scale = 256.0 / min(image.size)
    image = two_passes(image, tuple(math.floor(side * scale + 0.5) for side in image.size), Image.LANCZOS)
    left, top = ((side - 224) // 2 for side in image.size)
    values = np.array(image.crop((left, top, left + 224, top + 224)).convert("RGB")).astype("float32") / 255
    values -= MEAN
    values /= STD
    return values.transpose(2, 0, 1)


def plain_crop(data, size=224, short=256, filter=Image.BILINEAR):
    image = Image.open(io.BytesIO(data)).convert("RGB")
    image = two_passes(image, tuple(int(short * side / min(image.size)) for side in image.size), filter)
    left, top = (round((side - size) / 2) for side in image.size)
    return np.array(image.crop((left, top, left + size, top + size)))


def plain_torch(data, **how):
    values = plain_crop(data, **how).astype("float32") / np.float32(255)
    return ((values - MEAN.astype("float32")) / STD.astype("float32")).transpose(2, 0, 1)


def plain_mlperf(data):
    image = cv2.cvtColor(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
    width, height = (int(256 * side / min(image.shape[:2])) for side in image.shape[1::-1])
    image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    left, top = (width - 224) // 2, (height - 224) // 2
    values = image[top : top + 224, left : left + 224].astype("float32")
    return (values - np.array([123.68, 116.78, 103.94], "float32")).transpose(2, 0, 1)


def plain_adm(data, size=256):
    image = Image.open(io.BytesIO(data)).convert("RGB")
    while min(image.size) >= 2 * size:
        image = two_passes(image, (image.width // 2, image.height // 2), Image.BOX)
    scale = size / min(image.size)
    image = two_passes(image, (round(image.width * scale), round(image.height * scale)), Image.BICUBIC)
    left, top = ((side - size) // 2 for side in image.size)
    values = np.array(image.crop((left, top, left + size, top + size))).astype("float32")
    return (values / np.float32(127.5) - 1).transpose(2, 0, 1)


PLAIN = {
    "paddle": plain_paddle,
    "torchvision": plain_torch,
    "timm": lambda data: plain_torch(data, filter=Image.BICUBIC),
    "mlperf": plain_mlperf,
    "adm": plain_adm,
}


def variety():
    photo = make.picture(1, (333, 281))
    with_alpha = photo.copy()
    with_alpha.putalpha(make.picture(2, photo.size).convert("L"))
    turned = Image.Exif()
    turned[0x0112] = 6
    return {
        "wide.jpg": make.jpeg(3, (700, 260)),
        "tall.jpg": make.jpeg(4, (320, 685)),
        "small.jpg": make.jpeg(5, (3, 5)),
        "square.jpg": make.jpeg(6, (256, 256)),
        "grey.jpg": make.encoded(photo.convert("L")),
        "cmyk.jpg": make.encoded(photo.convert("CMYK")),
        "progressive.jpg": make.encoded(photo, progressive=True, subsampling=1),
        "turned.jpg": make.encoded(photo, exif=turned),
        "lossless.webp": make.encoded(photo, "WEBP", lossless=True),
        "bitmap.bmp": make.encoded(photo, "BMP"),
        **{f"{mode}.png": make.encoded(with_alpha.convert(mode), "PNG") for mode in ("RGB", "RGBA", "LA", "P", "1")},
    }


def tensors(folder, members, recipe, dtype="<f4"):
    source = files.put(folder / "in.tar", make.tar(members | {"l.txt": make.label_list(make.labels_for(members))}))
    steps.build(source, folder / "out", recipe=recipe, write="binary", **make.AS_REFERENCES)
    return dict(zip(members, files.binary(folder / "out", dtype=dtype)[0], strict=True))


@settings(max_examples=400)
@given(data=st.data(), filter=st.sampled_from(KERNEL_FILTERS), grey=st.booleans(), harsh=st.booleans())
def test_the_kernel_equals_pillow(data, filter, grey, harsh):
    side = st.integers(1, 12) | st.integers(1, 400)
    width, height, new_width, new_height = (data.draw(side) for _ in range(4))
    noise = np.random.default_rng(width * height).integers(0, 256, (height, width, 3), dtype=np.uint8)
    image = Image.fromarray(noise // 128 * 255 if harsh else noise).convert("L" if grey else "RGB")
    left, top = data.draw(st.integers(0, new_width - 1)), data.draw(st.integers(0, new_height - 1))
    right, bottom = data.draw(st.integers(left + 1, new_width)), data.draw(st.integers(top + 1, new_height))
    ours = resize_window(array_of(image), (new_width, new_height), range(left, right), range(top, bottom), filter)
    theirs = two_passes(image, (new_width, new_height), Image.Resampling[filter.upper()])
    assert pillow_of(ours).tobytes() == theirs.crop((left, top, right, bottom)).tobytes()


@pytest.mark.parametrize("recipe", PLAIN)
def test_a_recipe_equals_its_plain_form_on_every_kind_of_image(tmp_path, recipe):
    members = variety()
    for name, tensor in tensors(tmp_path, members, recipe).items():
        assert tensor.tobytes() == PLAIN[recipe](members[name]).tobytes(), name


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paddle", "torchvision"])
def test_real_images_have_the_recorded_hashes(real_archive, expected, tmp_path, recipe):
    beam_pipeline.build(real_archive, tmp_path, recipe=recipe, write="binary", **make.AS_REFERENCES)
    images, labels = files.binary(tmp_path)
    assert [hashlib.sha256(image).hexdigest()[:16] for image in images] == [row[recipe] for row in expected]
    assert labels.tolist() == [int(row["label"]) for row in expected]
    assert len(labels) == 720


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["timm", "mlperf"])
def test_real_images_equal_the_plain_form(real_archive, real_data, expected, tmp_path, recipe):
    beam_pipeline.build(real_archive, tmp_path, recipe=recipe, write="binary", **make.AS_REFERENCES)
    for row, tensor in zip(expected, files.binary(tmp_path)[0], strict=True):
        assert tensor.tobytes() == PLAIN[recipe]((real_data / row["file"]).read_bytes()).tobytes(), row["file"]


@pytest.mark.parametrize("size", [1, 16, 64])
def test_adm_halves_large_images_first(tmp_path, size):
    # Around the side at which halving starts; long sides that end in a half, which goes to even; and odd sides.
    sides = [(127, 190), (128, 191), (129, 128), (96, 99), (96, 105), (256, 258), (256, 262), (515, 1031)]
    members = variety() | {f"{width}x{height}.jpg": make.jpeg(width, (width, height)) for width, height in sides}
    for name, tensor in tensors(tmp_path, members, {"name": "adm", "size": size}).items():
        assert tensor.tobytes() == plain_adm(members[name], size).tobytes(), name


@pytest.mark.slow
@pytest.mark.parametrize("size", [64, 256, 512])
def test_real_images_equal_the_plain_adm_crop(real_data, size):
    """Without a build, whose binary would take 2.2 GB at 512."""
    recipe, paths = make_recipe({"name": "adm", "size": size}), sorted((real_data / "images").iterdir())
    tensor = np.empty(recipe.image_bytes, np.uint8)
    assert len(paths) == 700
    for path in paths:
        data = path.read_bytes()
        write_tensor(recipe, resize_and_crop(recipe, decode(data, Limits()), data, is_upright=False), tensor)
        assert tensor.tobytes() == plain_adm(data, size).tobytes(), path.name


@pytest.mark.parametrize(
    ("table", "arithmetic"),
    [
        ({"values": "caffe"}, lambda x: x[..., ::-1] - np.float32([103.939, 116.779, 123.68])),
        ({"values": "tf"}, lambda x: x / np.float32(127.5) - 1),
        ({"values": "none"}, lambda x: x),
        ({"dtype": "uint8"}, lambda x: x.astype("uint8")),
        ({"values": "tf", "dtype": "float16"}, lambda x: (x / np.float32(127.5) - 1).astype("float16")),
        (
            {"mean": [0.5, 0.25, 0], "std": [1, 2, 4]},
            lambda x: (x / 255 - np.float32([0.5, 0.25, 0])) / np.float32([1, 2, 4]),
        ),
    ],
)
@pytest.mark.parametrize("channels", ["first", "last"])
def test_a_recipe_table(tmp_path, table, arithmetic, channels):
    data = make.jpeg(7, (91, 64))
    table = {"name": "timm", "size": 30, "crop_pct": 0.9, "filter": "hamming", "channels": channels, **table}
    crop = plain_crop(data, 30, 33, Image.HAMMING)
    wanted = arithmetic(crop.astype("float32"))
    statistics = {"mean": wanted.mean((0, 1), "float64"), "minimum": wanted.min((0, 1)), "maximum": wanted.max((0, 1))}
    wanted = wanted.transpose(2, 0, 1) if channels == "first" else wanted
    assert tensors(tmp_path, {"a.jpg": data}, table, wanted.dtype)["a.jpg"].tobytes() == wanted.tobytes()
    manifest = files.manifest(tmp_path / "out")
    assert manifest["binary_shape"] == [1, *wanted.shape]
    for name, values in statistics.items():
        assert manifest["statistics"][name] == pytest.approx(values.tolist(), abs=1e-3)
    assert np.array_equal(to_pixels(make_recipe(table), wanted), crop)


def test_cifar_crops_or_pads_without_resizing(tmp_path):
    image = make.picture(8, (37, 27))
    wanted = np.zeros((32, 32, 3), "float32")
    wanted[2:29] = np.asarray(image)[:, 2:34]
    tensor = tensors(tmp_path, {"a.png": make.encoded(image, "PNG")}, "cifar")["a.png"]
    assert tensor.tobytes() == (wanted / np.float32(127.5) - 1).transpose(2, 0, 1).tobytes()


def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path):
    grey = np.asarray(make.picture(9).convert("L"))
    members = {"8.png": Image.fromarray(grey), "16.png": Image.fromarray(grey.astype("uint16") * 257)}
    found = tensors(tmp_path, {name: make.encoded(image, "PNG") for name, image in members.items()}, "paddle")
    assert np.array_equal(found["8.png"], found["16.png"])


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("padle", "no recipe named 'padle'"),
        ({"sise": 3}, "no key 'sise'"),
        ({"size": "big"}, "size: expected int"),
        ({"size": 300, "resize": 256}, "must not be less than size"),
        ({"filter": "sharp"}, "filter must be one of"),
        ({"mean": [123, 116, 103]}, "mean must be at most 1"),
        ({"std": [0, 1, 1]}, "std must be at least"),
        ({"dtype": "uint8", "values": "tf"}, "holds plain pixels"),
        ({"name": "adm", "filter": "nearest"}, "scaling adm needs"),
        ({"name": "adm", "to_rgb": "after"}, "scaling adm needs"),
    ],
)
def test_a_wrong_recipe_is_named(table, words):
    with pytest.raises(beam_pipeline.UsageError, match=words):
        make_recipe(table)
