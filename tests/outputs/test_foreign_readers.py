"""Readers in the wild, on what the example configs build. Our code writes the files, and reads none."""

import io
import os
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from PIL import Image

from beam_pipeline.cli import commands
from beam_pipeline.cli.arguments import parse
from tests.support import files, make

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAIN_CLASSES = [f"n{number:08d}" for number in range(1, 11)]


def run(*arguments):
    """A command, without the seconds that a process of its own takes to import Beam."""
    ours, beams = parse(list(map(str, arguments)))
    assert (commands.build(ours, beams) if ours.command == "build" else commands.export(ours)) == 0


def build(config, source, output, *more):
    run("build", "--config", EXAMPLES / f"{config}.toml", "--input", source, "--output", output, *more)


def listed_archive(path, members):
    """Returns the path, and each example's name, file and label."""
    listed = make.labels_for(members)
    files.put(path, make.tar(members | {"val.txt": make.label_list(listed)}))
    return path, [(name, members[name], label) for name, label in listed]


def parsed(records, **kinds):
    features = {key: tf.io.FixedLenFeature([], kind) for key, kind in kinds.items()}
    found = records.map(lambda record: tf.io.parse_single_example(record, features)).as_numpy_iterator()
    return [tuple(example[key] for key in kinds) for example in found]


IMAGE_AND_LABEL = {"image/encoded": tf.string, "image/class/label": tf.int64}


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    """The folder, and each split's (file, label) pairs. Train is a tar a class, as ImageNet's is."""
    folder = tmp_path_factory.mktemp("classic")
    train, inner = [], {}
    for label, wnid in enumerate(TRAIN_CLASSES):
        members = {f"{wnid}_{number}.JPEG": make.jpeg(1000 * label + number, (16, 12)) for number in range(103)}
        inner[f"{wnid}.tar"] = make.tar(members)
        train += [(data, label) for data in members.values()]
    build("classic", files.put(folder / "train.tar", make.tar(inner)), folder / "out", "--split", "train")
    source, validation = listed_archive(folder / "val.tar", make.images(130))
    build("classic", source, folder / "out", "--split", "validation")
    # Before any reader runs, so that each also shows that the side files are not in its way.
    run("export", "tfds", folder / "out")
    run("export", "dali", folder / "out")
    return folder / "out", {"train": train, "validation": [(data, label) for _, data, label in validation]}


def test_paddle_reads_its_binary(tmp_path):
    source, examples = listed_archive(tmp_path / "val.tar", make.images(5, (320, 256)))  # No resize, so only a crop.
    build("paddle", source, tmp_path / "out")
    with open(tmp_path / "out/binary/int8_full_val.bin", "rb") as file:
        (count,) = struct.unpack("<q", file.read(8))
        assert count == 5 and file.seek(0, os.SEEK_END) == 8 + count * (602_112 + 8)
        for number, (_, data, label) in enumerate(examples):
            file.seek(8 + number * 602_112)
            image = np.frombuffer(file.read(602_112), "<f4").reshape(3, 224, 224)
            crop = np.asarray(Image.open(io.BytesIO(data)))[16:240, 48:272]
            assert np.allclose(
                image.transpose(1, 2, 0), (crop / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], atol=1e-5
            )
            file.seek(8 + count * 602_112 + 8 * number)
            assert struct.unpack("<q", file.read(8)) == (label,)


@pytest.mark.slow
def test_tensorrt_opens_exactly_the_classic_names(classic):
    folder, expected = classic
    found = {}
    for split, count in (("train", 1024), ("validation", 128)):
        paths = [f"{folder}/{split}-{number:05d}-of-{count:05d}" for number in range(count)]
        assert sorted(tf.io.gfile.glob(f"{folder}/{split[:5]}*")) == paths
        found[split] = [(data, label - 1) for data, label in parsed(tf.data.TFRecordDataset(paths), **IMAGE_AND_LABEL)]
    assert found["validation"] == expected["validation"]
    assert sorted(found["train"]) == sorted(expected["train"])
    # It calibrates on the first train records, unshuffled. Here the source's first 103 are of one class.
    assert {label for _, label in found["train"][:103]} == set(range(10))


@pytest.mark.parametrize(("name", "flags"), [("train.record", []), ("validate.record", ["--split", "validate"])])
def test_retrieval_code_opens_one_gzip_file(tmp_path, name, flags):
    source, examples = listed_archive(tmp_path / "in.tar", {f"shop/{n}.jpg": make.jpeg(n) for n in range(12)})
    build("retrieval", source, tmp_path / "out", *flags)
    records = tf.data.TFRecordDataset(str(tmp_path / "out" / name), compression_type="GZIP")
    found = sorted(parsed(records, **{"image/fullpath": tf.string} | IMAGE_AND_LABEL))
    for (path, png, label), (source_path, data, source_label) in zip(found, sorted(examples), strict=True):
        assert (path.decode(), label, png[:4]) == (source_path, source_label, b"\x89PNG")
        whole = Image.open(io.BytesIO(data)).resize((256, 40), Image.BILINEAR).resize((256, 256), Image.BILINEAR)
        assert np.array_equal(tf.io.decode_png(png, channels=3), whole)


@pytest.mark.slow
def test_slim_cifar_code_opens_its_two_files(tmp_path):
    random = np.random.default_rng(0)
    batches = {
        name: [(random.integers(0, 256, (3, 32, 32), np.uint8), label) for label in range(10)]
        for name in ("data_batch_1", "data_batch_2", "test_batch")
    }
    source = tmp_path / "cifar-10-binary.tar.gz"
    with tarfile.open(source, "w:gz") as archive:
        for name, records in batches.items():
            data = b"".join(bytes([label]) + planes.tobytes() for planes, label in records)
            archive.add(files.put(tmp_path / name, data), f"cifar-10-batches-bin/{name}.bin")
    build("cifar10", source, tmp_path / "out")
    build("cifar10", source, tmp_path / "out", "--split", "validation")

    def read(name):
        records = parsed(tf.data.TFRecordDataset(str(tmp_path / "out" / name)), **IMAGE_AND_LABEL)
        assert {png[:4] for png, _ in records} == {b"\x89PNG"}
        return [(tf.io.decode_png(png).numpy().transpose(2, 0, 1).tolist(), label) for png, label in records]

    def given(*names):
        return [(planes.tolist(), label) for name in names for planes, label in batches[name]]

    assert sorted(read("train.tfrecords")) == sorted(given("data_batch_1", "data_batch_2"))
    assert read("validation.tfrecords") == given("test_batch")


def test_tfds_opens_the_export(classic):
    folder, expected = classic
    builder = tfds.builder_from_directory(folder)
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == {
        "train": 1030,
        "validation": 130,
    }
    assert builder.info.features["image/class/label"].names == ["background", *TRAIN_CLASSES]
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    # A slice is found through the shard lengths.
    found = builder.as_dataset("validation[1:]", read_config=in_order).as_numpy_iterator()
    for example, (data, label) in zip(found, expected["validation"][1:], strict=True):
        assert example["image/class/label"] == label + 1
        assert np.array_equal(example["image/encoded"], tf.io.decode_image(data))
    train = builder.as_dataset("train", decoders={"image/encoded": tfds.decode.SkipDecoding()}).as_numpy_iterator()
    assert sorted((x["image/encoded"], x["image/class/label"] - 1) for x in train) == sorted(expected["train"])


def test_dali_finds_every_record_through_its_index(classic):
    folder, expected = classic

    def read(split):
        for shard in sorted(folder.glob(f"{split}-*")):
            content = shard.read_bytes()
            for line in (folder / "dali" / f"{shard.name}.idx").read_text().splitlines():
                offset, length = map(int, line.split(" "))
                assert struct.unpack_from("<Q", content, offset) == (length - 16,)
                features = tf.train.Example.FromString(content[offset + 12 : offset + length - 4]).features.feature
                yield (
                    features["image/encoded"].bytes_list.value[0],
                    features["image/class/label"].int64_list.value[0] - 1,
                )

    assert list(read("validation")) == expected["validation"]
    assert sorted(read("train")) == sorted(expected["train"])
