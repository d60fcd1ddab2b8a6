"""Writes an input shaped like ImageNet-21k's download: a tar of one tar for each class, here with tiny images."""

import io
import os
import tarfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

_BLOCK = 512
_NAME_BYTES, _CHECKSUM = 100, slice(148, 156)
_SYNC_BYTES = 256 << 20


def even_sizes(members: int, classes: int) -> list[int]:
    """The sizes of so many classes, which differ by one at most."""
    return [members * (label + 1) // classes - members * label // classes for label in range(classes)]


def wnid(label: int) -> str:
    return f"n{label + 1:08d}"


def write_tar(path: Path, sizes: Sequence[int]) -> Path:
    """`sizes` has each class's number of images. All show one picture, and a comment makes each file differ."""
    picture = io.BytesIO()
    Image.new("RGB", (8, 8), "teal").save(picture, "JPEG", optimize=True, comment=b"#" * 20)
    before, _, after = picture.getvalue().partition(b"#" * 20)
    header, after = _header("", picture.tell()), after + bytes(-picture.tell() % _BLOCK)
    # `tarfile` takes 50 µs a member, so the headers are filled in here.
    fields, rest, total = header[_NAME_BYTES : _CHECKSUM.start], header[_CHECKSUM.stop :], int(header[_CHECKSUM][:6], 8)
    with path.open("wb") as file:
        synced = 0
        for label, size in enumerate(sizes):
            stems = [f"{wnid(label)}_{number}".encode() for number in range(size)]
            inner = b"".join(
                b"%s%s%06o\0 %s%s%20s%s"
                % (name.ljust(_NAME_BYTES, b"\0"), fields, total + sum(name), rest, before, stem, after)
                for stem in stems
                for name in [stem + b".JPEG"]
            ) + bytes(2 * _BLOCK)
            file.write(_header(f"{wnid(label)}.tar", len(inner)) + inner)
            if file.tell() > synced + _SYNC_BYTES:  # So that gigabytes never wait in memory.
                os.fdatasync(file.fileno())
                synced = file.tell()
        file.write(bytes(2 * _BLOCK))
    return path


def write_list(path: Path, sizes: Sequence[int], *, one_changed: bool = False) -> Path:
    """A list of `wnid/name label`. With `one_changed`, the first image has the second class."""
    with path.open("w") as file:
        for label, size in enumerate(sizes):
            for number in range(size):
                listed = 1 if one_changed and label == number == 0 else label
                file.write(f"{wnid(label)}/{wnid(label)}_{number}.JPEG {listed}\n")
    return path


def _header(name: str, size: int) -> bytes:
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)
