"""CIFAR's binary batches: each record is its label, then 32 × 32 planes of R, G and B.

CIFAR-100 has a byte for the coarse label before that of the fine one, which is the label here.
"""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial

from PIL import Image

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.sources.containers import tar
from beam_pipeline.sources.containers.base import Container, OpenArchive, OwnLabels, OwnSplits
from beam_pipeline.sources.members import Damage, Entry

_SIDE = 32
_PLANE_BYTES = _SIDE * _SIDE
_PIXEL_BYTES = 3 * _PLANE_BYTES
_BATCH_OF_10 = re.compile(r"(?:^|/)(?:data_batch_\d+|test_batch)\.bin$")
# Many files are called train.bin, so its folder must say what it is.
_BATCH_OF_100 = re.compile(r"(?i:cifar[-_]?100)[^/]*/(?:train|test)\.bin$")
_PICKLES = {
    10: re.compile(r"(?:^|/)(?:data_batch_\d|test_batch)$"),
    100: re.compile(r"(?i:cifar[-_]?100)[^/]*/(?:train|test)$"),
}
_TEST_RECORD = re.compile(r"(?:^|/)(?:test_batch|test)/\d+\.png$")
_NAMES_OF_100 = "fine_label_names.txt"
_SPLIT_IS_ABSENT = "has no CIFAR batch for the split {}. Choose batches with --include."


def _recognises(batch: re.Pattern[str], head: bytes, folder: str) -> bool:
    """A batch has no signature, so only its name tells. A tar with a batch's name is still a tar."""
    return bool(batch.search(folder + ".bin")) and not tar.is_header(head)


def _entries(classes: int, label_bytes: int, archive: OpenArchive) -> Iterator[Entry]:
    size = label_bytes + _PIXEL_BYTES
    for number, record in enumerate(iter(lambda: archive.cursor.read(size), b"")):
        offset = number * size
        if len(record) < size:
            raise Damage(f"it ends inside the record at byte {offset:,}")
        if (label := record[label_bytes - 1]) >= classes:
            raise Damage(
                f"the record at byte {offset:,} has the label {label}, and CIFAR-{classes}'s are 0 to {classes - 1}"
            )
        yield Entry(f"{number:05d}.png", offset, size, size, checksum=crc32c(record), label=str(label))


def _to_png(record: bytes) -> bytes:
    pixels = record[-_PIXEL_BYTES:]
    planes = (pixels[start : start + _PLANE_BYTES] for start in range(0, _PIXEL_BYTES, _PLANE_BYTES))
    bands = [Image.frombytes("L", (_SIDE, _SIDE), plane) for plane in planes]
    buffer = io.BytesIO()
    Image.merge("RGB", bands).save(buffer, "PNG")
    return buffer.getvalue()


def _is_in_split(name: str, split: str) -> bool:
    """A split named `train…` takes the training batches, and any other the test batch."""
    is_test_record = bool(_TEST_RECORD.search(name))
    return not is_test_record if split.startswith("train") else is_test_record


def _explain_unusable(classes: int, names: Sequence[str]) -> str | None:
    if any(map(_PICKLES[classes].search, names)):
        return (
            f"is CIFAR-{classes}'s Python version, which holds pickles. Opening those can run any code. "
            f"Download the binary version, cifar-{classes}-binary.tar.gz."
        )
    if classes == 100 and _NAMES_OF_100 in names:
        return "may be CIFAR-100, which is known by its folder cifar-100-binary. Pass the archive, or the folder above."
    return None


def _container(classes: int, batch: re.Pattern[str], label_bytes: int, class_file: str) -> Container:
    return Container(
        name=f"cifar-{classes}",
        extension=re.compile(r"\.bin$"),
        recognises=partial(_recognises, batch),
        entries=partial(_entries, classes, label_bytes),
        file_name=batch,
        explain_unusable=partial(_explain_unusable, classes),
        numbers_entries=True,
        to_image=_to_png,
        labels=OwnLabels(f"CIFAR-{classes} records", numbering="zero", class_file=class_file),
        splits=OwnSplits(_is_in_split, _SPLIT_IS_ABSENT.format),
    )


CIFAR_10 = _container(10, _BATCH_OF_10, label_bytes=1, class_file="batches.meta.txt")
CIFAR_100 = _container(100, _BATCH_OF_100, label_bytes=2, class_file=_NAMES_OF_100)
