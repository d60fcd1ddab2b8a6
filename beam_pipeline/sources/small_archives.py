"""Reads files out of a tar or a zip that is already in memory, such as a devkit that is passed as a label file."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Allowance
from beam_pipeline.sources.containers import tar, zips
from beam_pipeline.sources.containers.base import OpenArchive
from beam_pipeline.sources.members import Damage


@dataclass(frozen=True)
class File:
    """Where one file is in the archive."""

    name: str
    offset: int
    length: int  # Once unpacked.
    zip_crc: int | None = None  # None in a tar.


def is_archive(data: bytes) -> bool:
    """Whether `data` starts like a tar or a zip."""
    return tar.is_header(data) or data.startswith(zips.MAGICS)


def list_files(data: bytes, allowance: Allowance) -> list[File]:
    """The files of the archive `data`, in stored order. Raises `Damage` if it is broken, or `PastLimit`."""
    with _zip_errors_as_damage():
        if tar.is_header(data):
            entries = tar.CONTAINER.entries(OpenArchive(Cursor(iter([data])), (), allowance.limits))
            return [File(entry.name, entry.offset, entry.length) for entry in entries]
        listed, _ = zips.read_directory(lambda offset, size: data[offset : offset + size], len(data), allowance.check)
        return [File(info.filename, info.header_offset, info.file_size, info.CRC) for info in listed]


def read(data: bytes, file: File) -> bytes:
    """The content of one file of the archive `data`. Raises `Damage` if it is broken."""
    stored = data[file.offset :]
    if file.zip_crc is None:
        return stored[: file.length]
    with _zip_errors_as_damage():
        return b"".join(zips.unpack(iter([stored]), file.length, file.zip_crc))


@contextmanager
def _zip_errors_as_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError) as error:
        raise Damage(str(error)) from error
