"""A new container is one definition and one line in the registry. This one goes through the real graph."""

import gzip
import io
import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import beam_pipeline
from beam_pipeline import DataError, StorageError
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import Container, OwnLabels
from beam_pipeline.sources.members import Damage, Entry
from tests.support import files, graph, make

# The toy format: a signature, and then for each image a line with its name and label, and its raw pixels.
SIGNATURE, LINE_BYTES, SIDE = b"TOY1", 16, 8
PIXEL_BYTES = SIDE * SIDE * 3


def toy_entries(archive):
    cursor = archive.cursor
    cursor.skip(len(SIGNATURE))
    while line := cursor.read(LINE_BYTES):
        name, label = line.decode().split()
        offset = cursor.position
        checksum = cursor.crc_of(PIXEL_BYTES)
        if cursor.position < offset + PIXEL_BYTES:
            raise Damage(f"it ends inside {name}")
        yield Entry(name, offset, PIXEL_BYTES, PIXEL_BYTES, checksum=checksum, label=label)


def toy_image(pixels):
    return make.encoded(Image.frombytes("RGB", (SIDE, SIDE), pixels), "PNG")


TOY = Container(
    name="toy",
    extension=re.compile(r"\.toy$"),
    recognises=lambda head, folder: head.startswith(SIGNATURE),
    entries=toy_entries,
    noun="a toy",
    streams=lambda head: True,
    to_image=toy_image,
    labels=OwnLabels("toy records", numbering="one", class_file="toy-classes.txt"),
)

COUNT = 32
NAMES = [f"{number:02d}.png" for number in range(COUNT)]
LABELS = [number % 3 for number in range(COUNT)]
PIXELS = np.random.default_rng(0).integers(0, 256, (COUNT, SIDE, SIDE, 3), dtype=np.uint8)
DATA = SIGNATURE + b"".join(
    f"{name} {label + 1}".encode().ljust(LINE_BYTES) + pixels.tobytes()
    for name, label, pixels in zip(NAMES, LABELS, PIXELS, strict=True)
)
# The binary holds the pixels as they are. There are more shards than tasks can be under way at once.
OPTIONS = {"recipe": {"name": "cifar", "size": SIDE, "resize": SIDE, "dtype": "uint8"}, "shards": 16}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry.CONTAINERS, "toy", TOY)


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.toy", DATA)


def assert_holds_the_toy(output, folder=""):
    assert beam_pipeline.verify(output).sound
    assert files.examples(output) == [(folder + name, label) for name, label in zip(NAMES, LABELS, strict=True)]
    images, labels = files.binary(output, dtype="uint8")
    assert labels.tolist() == LABELS
    assert np.array_equal(images, PIXELS.transpose(0, 3, 1, 2).reshape(COUNT, -1))
    shard = files.get(output / "validation-00000-of-00016")
    assert np.array_equal(Image.open(io.BytesIO(shard[shard.index(b"\x89PNG") :])), PIXELS[0])


def test_it_builds_verifies_and_is_unchanged_on_a_rerun(source, tmp_path):
    outcome = graph.build(source, tmp_path / "out", **OPTIONS)
    assert (outcome.status, outcome.count, outcome.class_count) == ("built", COUNT, 3)
    assert {"Labels: toy records.", "Numbering: counted from 1."} <= set(outcome.notes)
    assert_holds_the_toy(tmp_path / "out")
    assert graph.build(source, tmp_path / "out", **OPTIONS).status == "unchanged"


def test_it_is_found_in_another_archive_with_its_class_names(tmp_path):
    packed = make.zip_of({"set.toy": DATA, "toy-classes.txt": "ant\nbee\ncat\n"})
    graph.build(files.put(tmp_path / "in.zip", packed), tmp_path / "out", **OPTIONS)
    assert_holds_the_toy(tmp_path / "out", folder="set/")
    assert [item["name"] for item in files.manifest(tmp_path / "out")["classes"]] == ["ant", "bee", "cat"]


def test_it_resumes_after_a_read_fails(source, tmp_path, monkeypatch):
    reads = itertools.count(1)

    def fails_on_the_last_read(pixels):
        if next(reads) == COUNT:
            raise StorageError("The toy broke.")
        return toy_image(pixels)

    monkeypatch.setitem(registry.CONTAINERS, "toy", replace(TOY, to_image=fails_on_the_last_read))
    with pytest.raises(StorageError, match="The toy broke"):
        graph.build(source, tmp_path / "out", **OPTIONS)
    assert 0 < graph.build(source, tmp_path / "out", **OPTIONS).reused < COUNT
    assert graph.build(source, tmp_path / "clean", **OPTIONS).reused == 0
    assert files.digests(tmp_path / "out") == files.digests(tmp_path / "clean")


def test_a_record_that_it_refuses_is_a_bad_image(source, tmp_path, monkeypatch):
    def refuses_one(pixels):
        if pixels == PIXELS[5].tobytes():
            raise Damage("it is no toy")
        return toy_image(pixels)

    monkeypatch.setitem(registry.CONTAINERS, "toy", replace(TOY, to_image=refuses_one))
    with pytest.raises(DataError, match=r"in\.toy, 05\.png: it is no toy\. .*--on-bad-image skip"):
        graph.build(source, tmp_path / "out", **OPTIONS)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (gzip.compress(DATA[:-1]), r"in\.toy: it ends inside 31\.png\. The last good member is 30\.png"),
        (b"TOY2", r"in\.toy is not a tar, .* or a toy"),
    ],
    ids=["cut", "another kind"],
)
def test_errors_know_it(tmp_path, data, words):
    with pytest.raises(DataError, match=words):
        graph.build(files.put(tmp_path / "in.toy", data), tmp_path / "out", dry_run=True)
