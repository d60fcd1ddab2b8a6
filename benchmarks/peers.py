"""What a competent user would write instead, and the floors. Run as: peers.py NAME INPUT FOLDER.

Each imports only what it needs, since whole processes are timed.
"""

import hashlib
import io
import mmap
import multiprocessing
import os
import struct
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

IMAGE_BYTES = 3 * 224 * 224 * 4
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
CORES = len(os.sched_getaffinity(0))

# Position, offset in the tar, size, label and name.
Example = tuple[int, int, int, int, str]


def read_examples(tar: str) -> list[Example]:
    with tarfile.open(tar) as archive:
        members = {info.name: info for info in archive}
        listed = archive.extractfile(members["val_list.txt"])
        assert listed
        rows = [line.split() for line in listed.read().decode().splitlines()]
    return [
        (at, members[name].offset_data, members[name].size, int(label), name) for at, (name, label) in enumerate(rows)
    ]


def with_pillow(data: bytes) -> Any:
    from PIL import Image

    image = Image.open(io.BytesIO(data))
    width, height = (int(side * 256.0 / min(image.size) + 0.5) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    crop = image.resize((width, height), Image.Resampling.LANCZOS).crop((left, top, left + 224, top + 224))
    values = np.asarray(crop.convert("RGB")).transpose(2, 0, 1).astype("float32", order="C") / 255
    values -= MEAN[:, None, None]
    values /= STD[:, None, None]
    return values


def with_opencv(data: bytes) -> Any:
    import cv2

    cv2.setNumThreads(1)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    height, width = (int(side * 256.0 / min(image.shape[:2]) + 0.5) for side in image.shape[:2])
    left, top = (width - 224) // 2, (height - 224) // 2
    crop = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)[top : top + 224, left : left + 224]
    values = crop[..., ::-1].transpose(2, 0, 1).astype("float32", order="C")
    values *= (1 / 255 / STD).astype("float32")[:, None, None]
    values -= (MEAN / STD).astype("float32")[:, None, None]
    return values


def labels_of(examples: list[Example]) -> bytes:
    return struct.pack(f"<{len(examples)}q", *(example[3] for example in examples))


def serial(tar: str, folder: str) -> None:
    examples, source = read_examples(tar), os.open(tar, os.O_RDONLY)
    with open(f"{folder}/out.bin", "wb") as output:
        output.write(struct.pack("<q", len(examples)))
        for _, offset, size, *_ in examples:
            output.write(with_pillow(os.pread(source, size, offset)))
        output.write(labels_of(examples))
    with open(f"{folder}/out.bin", "rb") as written:
        print(hashlib.file_digest(written, "md5").hexdigest())


def _convert_one(convert: Callable[[bytes], Any], source: int, output: int, example: Example) -> None:
    position, offset, size, *_ = example
    os.pwrite(output, convert(os.pread(source, size, offset)), 8 + position * IMAGE_BYTES)


def pool(convert: Callable[[bytes], Any], tar: str, folder: str) -> None:
    examples, source = read_examples(tar), os.open(tar, os.O_RDONLY)
    output = os.open(f"{folder}/out.bin", os.O_WRONLY | os.O_CREAT)
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.map(partial(_convert_one, convert, source, output), examples, chunksize=64)
    os.pwrite(output, struct.pack("<q", len(examples)), 0)
    os.pwrite(output, labels_of(examples), 8 + len(examples) * IMAGE_BYTES)
    os.fsync(output)


def tf_data(tar: str, folder: str) -> None:
    import tensorflow as tf

    def prepare(data: Any) -> Any:
        image = tf.io.decode_jpeg(data, channels=3)
        sides = tf.cast(tf.shape(image)[:2], tf.float32)
        size = tf.cast(tf.round(sides * 256 / tf.reduce_min(sides)), tf.int32)
        top, left = tf.unstack((size - 224) // 2)
        planes = tf.transpose(tf.image.resize(image, size)[top : top + 224, left : left + 224], (2, 0, 1))
        return planes * (1 / 255 / STD)[:, None, None] - (MEAN / STD)[:, None, None]

    examples, source = read_examples(tar), os.open(tar, os.O_RDONLY)

    def batches() -> Any:
        for at in range(0, len(examples), 64):
            yield [os.pread(source, size, offset) for _, offset, size, *_ in examples[at : at + 64]]

    encoded = tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec([None], tf.string)).unbatch()
    with open(f"{folder}/out.bin", "wb") as output:
        output.write(struct.pack("<q", len(examples)))
        for batch in encoded.map(prepare, tf.data.AUTOTUNE).batch(16).prefetch(4):
            output.write(np.asarray(batch))
        output.write(labels_of(examples))
        output.flush()
        os.fsync(output.fileno())


def plain_beam(tar: str, folder: str) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions

    def to_record(example: Example) -> bytes:
        from PIL import Image

        from beam_pipeline.tfrecords.tf_example import serialise  # Spares it TensorFlow's import.

        _, offset, size, label, name = example
        with open(tar, "rb") as source:
            data = os.pread(source.fileno(), size, offset)
        image = Image.open(io.BytesIO(data))
        image.load()
        features = {"image/encoded": data, "image/filename": name, "image/class/label": label + 1}
        return serialise(features | {"image/height": image.height, "image/width": image.width})

    options = PipelineOptions([], direct_num_workers=CORES, direct_running_mode="multi_threading")
    with beam.Pipeline("FnApiRunner", options) as pipeline:
        # A fixed shard count would shuffle every image through the driver's memory, so the runner chooses it.
        pipeline | beam.Create(read_examples(tar)) | beam.Map(to_record) | beam.io.WriteToTFRecord(f"{folder}/val")
    for name in os.listdir(folder):
        os.fsync(os.open(f"{folder}/{name}", os.O_RDONLY))


def _decode_one(source: int, example: Example) -> None:
    import simplejpeg

    simplejpeg.decode_jpeg(os.pread(source, example[2], example[1]), "RGBX", strict=False)


def decode_floor(tar: str, folder: str) -> None:
    examples, source = read_examples(tar), os.open(tar, os.O_RDONLY)
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.map(partial(_decode_one, source), examples, chunksize=64)


def unpack_floor(archive: str, folder: str) -> None:
    from isal import igzip

    with igzip.open(archive) as unpacked:
        while unpacked.read(2 << 20):
            pass


def _walk_files(paths: list[Path]) -> None:
    from beam_pipeline.imaging.baseline import whole_lengths

    assert all(whole_lengths([path.read_bytes() for path in paths]))


def walk_floor(class_folders: str, folder: str) -> None:
    """Confirms that each JPEG is whole, with our own kernel."""
    paths = list(Path(class_folders).glob("*/*"))
    _walk_files(paths[:1])  # Loads the kernel once, before the fork.
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        workers.map(_walk_files, [paths[at : at + 16] for at in range(0, len(paths), 16)], chunksize=4)


def _files_in(tar: bytes | mmap.mmap) -> Iterator[bytes]:
    at = 0
    while tar[at]:
        start, size = at + 512, int(tar[at + 124 : at + 135], 8)
        yield tar[start : start + size]
        at = start + size + -size % 512


def rebuild_floor(class_tars: str, shards: str) -> None:
    """Hashes each image, and checks each stored record as a build does. It reads no list, and writes nothing."""
    from beam_pipeline.tfrecords import framing, keys, tf_example

    with open(class_tars, "rb") as file:
        images = (x for inner in _files_in(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)) for x in _files_in(inner))
        unchecked = len({hashlib.sha256(image).digest() for image in images})
    for shard in Path(shards).glob("train-*"):
        data, at = shard.read_bytes(), 0
        while at < len(data):
            end = at + int.from_bytes(data[at : at + 8], "little") + 16
            tf_example.parse(framing.payload_of(data[at:end]), keys.LABEL, keys.FULL_PATH)
            at, unchecked = end, unchecked - 1
    assert not unchecked


def write_floor(flags: int, tar: str, folder: str) -> None:
    """As many bytes as the binary and the shards have."""
    with open(tar, "rb") as source:
        source.seek(-(1 << 15), os.SEEK_END)
        count = int(source.read().rstrip(b"\0").splitlines()[-1].split(b".")[0][-8:])
    block = mmap.mmap(-1, 16 << 20)
    block.write(os.urandom(len(block)))
    output = os.open(f"{folder}/bytes", os.O_WRONLY | os.O_CREAT | flags)
    for _ in range(0, count * IMAGE_BYTES + os.path.getsize(tar), len(block)):
        os.write(output, block)
    os.fsync(output)


def serial_edm2(tar: str, folder: str) -> None:
    """The ADM crop at 256 with Pillow, as uncompressed PNGs in a zip."""
    import json
    import zipfile

    from PIL import Image

    source, labels = os.open(tar, os.O_RDONLY), []
    with zipfile.ZipFile(f"{folder}/out.zip", "w") as archive:
        for at, offset, size, label, _ in read_examples(tar):
            image = Image.open(io.BytesIO(os.pread(source, size, offset))).convert("RGB")
            while min(image.size) >= 512:
                image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
            width, height = (round(side * (256 / min(image.size))) for side in image.size)
            left, top = (width - 256) // 2, (height - 256) // 2
            crop = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 256, top + 256))
            crop.save(png := io.BytesIO(), "PNG", compress_level=0)
            archive.writestr(name := f"{at // 1000:05d}/img{at:08d}.png", png.getvalue())
            labels.append([name, label])
        archive.writestr("dataset.json", json.dumps({"labels": labels}))


def untar(tar: str, folder: str) -> None:
    import subprocess

    subprocess.run(["tar", "--extract", "--file", tar, "--directory", folder], check=True)
    subprocess.run(["sync", "--file-system", folder], check=True)


PROGRAMS: dict[str, Callable[[str, str], None]] = {
    "serial": serial,
    "serial-edm2": serial_edm2,
    "untar": untar,
    "pillow-pool": partial(pool, with_pillow),
    "opencv-pool": partial(pool, with_opencv),
    "tf-data": tf_data,
    "plain-beam": plain_beam,
    "decode-floor": decode_floor,
    "unpack-floor": unpack_floor,
    "walk-floor": walk_floor,
    "rebuild-floor": rebuild_floor,
    "write-floor": partial(write_floor, os.O_DIRECT),
    "cached-write-floor": partial(write_floor, 0),
}

if __name__ == "__main__":
    PROGRAMS[sys.argv[1]](*sys.argv[2:])
