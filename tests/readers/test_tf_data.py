"""The tf.data pipelines, against NumPy and Pillow."""

import colorsys
import io
import shutil
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import beam_pipeline
from beam_pipeline import DataError, UsageError
from beam_pipeline.readers import tf_data
from tests.support import files, make

COUNT = 70
ONE_GZIP_FILE = {"shards": 1, "compression": "gzip"}
MEAN = np.array([123.68, 116.779, 103.939])
# Resize, crop, what becomes of RGB pixels, the bounds, and the means of a sound ImageNet set.
MODELS = {
    "efficientnet_b0": (256, 224, lambda x: x, (0, 255), MEAN),
    "efficientnet_b3": (342, 300, lambda x: x, (0, 255), MEAN),
    "resnet_v1": (256, 224, lambda x: (x - MEAN)[..., ::-1], (-255, 255), 0),
    "resnet_v2": (342, 299, lambda x: x / 127.5 - 1, (-1, 1), None),
    "inception_v3": (342, 299, lambda x: x / 127.5 - 1, (-1, 1), None),
    "mobilenet_v1": (256, 224, lambda x: x / 127.5 - 1, (-1, 1), None),
    "mobilenet_v2": (256, 224, lambda x: x / 127.5 - 1, (-1, 1), None),
}
PIPELINES = {
    "for_model": partial(tf_data.for_model, model="mobilenet_v1", shuffle=True),
    "distorted_training": partial(tf_data.distorted_training, height=20, width=24),
    "cifar_training": tf_data.cifar_training,
    "cifar_evaluation": partial(tf_data.cifar_evaluation, shuffle=True),
}


def build(folder, pictures, format="PNG", **options):
    """Each picture's label is its position."""
    members = {f"{number:03d}.{format}": make.encoded(picture, format) for number, picture in enumerate(pictures)}
    listed = make.label_list(zip(members, range(len(members)), strict=True))
    source = files.put(f"{folder}/in.tar", make.tar(members | {"labels.txt": listed}))
    beam_pipeline.build(source, f"{folder}/out", **{"split": "train", "order": "labels", "shards": 4} | options)
    return f"{folder}/out"


def pictures(count=COUNT):
    return [make.picture(seed, (32, 32)) for seed in range(count)]


def joined(dataset):
    return [np.concatenate(column) for column in zip(*dataset.as_numpy_iterator(), strict=True)]


def signed(picture):
    return np.asarray(picture) / 127.5 - 1


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("tf"), pictures())


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Smaller than any resize: enlarging, Pillow's bilinear filter is TensorFlow's."""
    given = [make.picture(0, (61, 40)), make.picture(1, (37, 90)), make.picture(2).convert("L")]
    return given, build(tmp_path_factory.mktemp("shapes"), given)


@pytest.mark.parametrize("model", MODELS)
def test_each_model_gets_its_size_crop_and_values(shapes, model):
    resize, crop, values, *_ = MODELS[model]
    dataset = tf_data.for_model(shapes[1], model=model, batch_size=2)
    assert dataset.element_spec == (tf.TensorSpec([None, crop, crop, 3], tf.float32), tf.TensorSpec([None], tf.int64))
    images, labels = joined(dataset)
    assert (len(dataset), labels.tolist()) == (2, [0, 1, 2])
    for picture, image in zip(shapes[0], images, strict=True):
        width, height = (side * resize // min(picture.size) for side in picture.size)
        planes = [
            plane.convert("F").resize((width, height), Image.BILINEAR) for plane in picture.convert("RGB").split()
        ]
        top, left = (height - crop) // 2, (width - crop) // 2
        assert np.allclose(image, values(np.dstack(planes)[top : top + crop, left : left + crop]), atol=0.002)


def test_jpegs_are_decoded_fast_and_without_fancy_upscaling(tmp_path):
    picture = make.picture(0, (256, 256))
    built, data = build(tmp_path, [picture], "JPEG"), make.encoded(picture)
    (image,), _ = joined(tf_data.for_model(built, model="efficientnet_b0", batch_size=1))
    assert np.array_equal(
        image, tf.io.decode_jpeg(data, dct_method="INTEGER_FAST", fancy_upscaling=False)[16:240, 16:240]
    )
    assert not np.array_equal(image, np.asarray(Image.open(io.BytesIO(data)))[16:240, 16:240])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store", "options"),
    [("disk", {"tfrecord_label_offset": 0}), ("disk", ONE_GZIP_FILE), ("gcs", ONE_GZIP_FILE), ("s3", {})],
)
def test_hosts_share_a_subset_in_order_on_every_store(request, store, options):
    read = partial(tf_data.cifar_evaluation, build(request.getfixturevalue(store), pictures(), **options), batch_size=8)
    shares = [joined(read(first=68, host=host, hosts=3)) for host in range(3)]
    assert [len(labels) for _, labels in shares] == [22, 23, 23]
    images, labels = map(np.concatenate, zip(*shares, strict=True))
    assert labels.tolist() == list(range(68))
    assert np.allclose(images, [signed(picture) for picture in pictures(68)], atol=1e-6)
    assert sorted(joined(read(shuffle=True))[1]) == list(range(COUNT))


@pytest.mark.parametrize("name", PIPELINES)
def test_a_seed_repeats_a_run_and_another_changes_it(built, name):
    def run(seed):
        return joined(PIPELINES[name](built, batch_size=10, seed=seed, first=60, host=1, hosts=2).take(3))[-2:]

    (images, labels), again, other = run(0), run(0), run(1)
    assert np.array_equal(images, again[0]) and np.array_equal(labels, again[1])
    assert sorted(labels) == sorted(other[1]) == list(range(30, 60))
    assert sorted(labels) != labels.tolist() != other[1].tolist()
    assert images.min() >= -1 and images.max() <= 1


@pytest.mark.parametrize("name", ["distorted_training", "cifar_training"])
def test_training_repeats_with_a_new_order_each_epoch(built, name):
    dataset = PIPELINES[name](built, batch_size=COUNT)
    first, second = (batch[-1].tolist() for batch in dataset.take(2).as_numpy_iterator())
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    assert first != second and sorted(first) == sorted(second) == list(range(COUNT))


@pytest.mark.parametrize("name", ["distorted_training", "cifar_training"])
def test_augmentation_differs_by_image_seed_and_host(tmp_path, name):
    built = build(tmp_path, pictures(1) * 2)
    settings = ({"host": 0}, {"host": 1}, {"host": 0, "seed": 1})
    runs = [joined(PIPELINES[name](built, batch_size=12, hosts=2, **each).take(1))[-2] for each in settings]
    assert len({run.tobytes() for run in runs}) == 3
    assert all(len({image.tobytes() for image in run}) >= 10 for run in runs)


def test_distortion_yields_each_path_with_its_label(built):
    paths, images, labels = joined(tf_data.distorted_training(built, height=20, width=24, batch_size=9).take(2))
    assert paths.tolist() == [b"%03d.PNG" % label for label in labels] and images.shape == (18, 20, 24, 3)


def test_distortion_draws_the_resize_method_and_the_flip_for_each_image(tmp_path):
    # On mid grey nothing clips, and the colour steps are linear, so standardising undoes them.
    grey = np.random.default_rng(0).integers(100, 156, (31, 31, 1), np.uint8).repeat(3, axis=2)
    dataset = tf_data.distorted_training(build(tmp_path, [Image.fromarray(grey)]), height=9, width=12, batch_size=100)

    def standard(image):
        return (image - image.mean()) / image.std()

    candidates = [
        standard(tf.image.resize(grey / 255, (9, 12), method).numpy()[:, ::step])
        for method in ("bilinear", "nearest", "bicubic", "area")
        for step in (1, -1)
    ]
    images = joined(dataset.take(1))[1]
    matches = np.array([[np.allclose(standard(image), x, atol=0.01) for x in candidates] for image in images])
    assert (matches.sum(axis=1) == 1).all() and matches.any(axis=0).all()


def test_distortion_stays_within_its_ranges_and_fills_them(tmp_path):
    # Two greys show brightness and contrast. A plain colour shows hue and saturation.
    greys = Image.fromarray(np.array([[102, 154]] * 2, np.uint8))
    built = build(tmp_path, [greys, Image.new("RGB", (2, 2), (100, 150, 100))])
    _, images, labels = joined(tf_data.distorted_training(built, height=2, width=2, batch_size=600).take(1))
    grey, green = ((images[labels == label] + 1) * 127.5 for label in (0, 1))
    drawn = [
        (grey.mean(axis=(1, 2, 3)) - 128, -32, 32),
        (np.ptp(grey, axis=(1, 2, 3)) / 52, 0.2, 1.2),
        (np.ptp(green, axis=(1, 2, 3)) / 50, 0.2, 1.2),
        (np.array([colorsys.rgb_to_hsv(*image[0, 0])[0] for image in green]) - 1 / 3, -0.1, 0.1),
    ]
    for values, least, most in drawn:
        share = (values - least) / (most - least)
        assert -0.001 < share.min() < 0.03 and 0.97 < share.max() < 1.001


@pytest.mark.slow
def test_cifar_training_pads_crops_and_flips(tmp_path):
    (picture,) = pictures(1)
    padded = np.pad(signed(picture), ((4, 4), (4, 4), (0, 0)), constant_values=-1)
    crops = {
        (y, x, step): padded[y : y + 32, x : x + 32][:, ::step] for y in range(9) for x in range(9) for step in (1, -1)
    }
    images, _ = joined(tf_data.cifar_training(build(tmp_path, [picture]), batch_size=100).take(1))
    drawn = [next(key for key, crop in crops.items() if np.abs(image - crop).max() < 1e-6) for image in images]
    assert [set(values) for values in zip(*drawn, strict=True)] == [set(range(9)), set(range(9)), {1, -1}]


def test_cifar_crops_or_pads_other_sizes(tmp_path):
    picture = make.picture(0, (41, 28))
    (image,), _ = joined(tf_data.cifar_evaluation(build(tmp_path, [picture]), batch_size=1))
    assert np.allclose(image, signed(picture.crop((4, -2, 36, 30))), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "resnet"}, "no model named 'resnet'. Choose from efficientnet_b0"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"first": 1.5}, "first must be"),
        ({"seed": None}, "seed must be"),
        ({"host": 2, "hosts": 2}, "host counts from 0"),
        ({"first": 3, "hosts": 4}, "4 hosts cannot share 3 examples"),
    ],
)
def test_wrong_usage_is_explained(built, options, message):
    with pytest.raises(UsageError, match=message):
        tf_data.for_model(built, **{"model": "resnet_v1", "batch_size": 1} | options)


def test_a_shard_cut_between_records_is_refused(built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "copy")
    row = files.table(folder, "train")[5]
    files.put(folder / row["shard"], files.get(folder / row["shard"])[: int(row["offset"])])
    with pytest.raises(DataError, match=r"train-00000-of-00004 has .* bytes, and should have"):
        tf_data.cifar_evaluation(folder, batch_size=1)


def test_a_damaged_record_stops_the_pipeline(place):
    built = build(place, pictures(4))
    files.flip(f"{built}/train-00002-of-00004", 200)
    with pytest.raises(tf.errors.OpError, match=r"corrupted record|checksum does not match"):
        joined(tf_data.cifar_evaluation(built, batch_size=1))


@pytest.fixture(scope="module")
def real_shards(real_archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-shards")
    beam_pipeline.build(real_archive, folder, include="images/*", label_file="list.txt", write="tfrecord", shards=8)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("model", tf_data.MODELS)
def test_real_images_show_each_models_range_and_means(real_shards, model):
    *_, (lowest, highest), usual_means = MODELS[model]
    batches = tf_data.for_model(real_shards, model=model, batch_size=50)
    found = [(tf.reduce_min(x), tf.reduce_max(x), tf.reduce_mean(x, (1, 2))) for x, _ in batches]
    least, most, means = min(x[0] for x in found), max(x[1] for x in found), np.concatenate([x[2] for x in found])
    print(f"{model}: {least:.2f} to {most:.2f}, means {means.mean(axis=0).round(2)}")
    assert len(means) == 700 and lowest <= least and most <= highest
    assert most - least > 0.5 * (highest - lowest)
    if usual_means is not None:
        assert np.abs(means.mean(axis=0) - usual_means).max() <= 3.0
