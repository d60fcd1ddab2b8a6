"""Hashes a split's stored images in pieces, each of which is kept for the next audit.

A piece is named by the checksums of the bytes that it was made from. So an interrupted audit resumes, and the next
version of a dataset needs only the pieces of the files that changed.
"""

import hashlib
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.audit import stored_images
from beam_pipeline.audit.stored_images import Stretch
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import cpu_turn, ordered_map
from beam_pipeline.base.serial import digest
from beam_pipeline.config.settings import Hashing
from beam_pipeline.dataset import columns, layout, splits
from beam_pipeline.imaging import phash
from beam_pipeline.storage import urls

# The two values of `Hashing.kind`, and what each keeps of an image.
EXACT, NEAR = "sha256", "phash"
TYPES: dict[str, np.dtype[Any]] = {EXACT: columns.SHORT_HASH, NEAR: phash.SIGNATURE}

_FOLDER = "hashes"
_IMAGES_PER_PIECE = 512
# A JPEG is decoded at no less than twice the size that it is hashed at.
_MIN_SIDE = 2 * phash.SIDE
_CHECKSUM = struct.Struct("<I")


@dataclass(frozen=True)
class Piece:
    """The hashes of one range of images, and the file that keeps them."""

    kind: str
    stretch: Stretch
    url: str


def pieces_of(hashing: Hashing, results: str) -> list[Piece]:
    """Returns the pieces that cover a split, in order. `results` is the audit's folder."""
    split, pieces = splits.open_split(hashing.folder, hashing.split), []
    for stretch in stored_images.stretches_of(split, hashing.format, _IMAGES_PER_PIECE):
        key = digest((stretch.format, stretch.encoding, [(block.size, block.crc32c) for block in stretch.blocks]))
        pieces.append(Piece(hashing.kind, stretch, urls.join(results, _FOLDER, f"{key}.{hashing.kind}")))
    return pieces


def make(piece: Piece, between_images: Callable[[], None]) -> None:
    """Reads and hashes the piece's images, and stores the result. It may be interrupted, or run twice at once."""
    hashes = []
    for data in stored_images.read(piece.stretch):
        between_images()
        with cpu_turn():
            if piece.kind == EXACT:
                hashes.append(hashlib.sha256(data).digest()[: TYPES[EXACT].itemsize])
            else:
                hashes.append(phash.signature(stored_images.picture_of(piece.stretch, data, _MIN_SIDE)))
    store(piece, b"".join(hashes))


def store(piece: Piece, content: bytes) -> None:
    """Writes a piece's hashes, followed by their checksum."""
    storage.write(piece.url, content + _CHECKSUM.pack(crc32c(content)))


def stored(piece: Piece) -> NDArray[Any] | None:
    """The piece's hashes, or None if they are missing or damaged."""
    data = storage.store(piece.url).read_all(piece.url) or b""
    content, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(content) != piece.stretch.count * TYPES[piece.kind].itemsize or checksum != _CHECKSUM.pack(crc32c(content)):
        return None
    return np.frombuffer(content, TYPES[piece.kind])


def missing(pieces: Sequence[Piece]) -> list[Piece]:
    """Returns the pieces that are not stored, or are damaged."""
    are_there = ordered_map(lambda piece: stored(piece) is not None, pieces)
    return [piece for piece, is_there in zip(pieces, are_there, strict=True) if not is_there]


def delete_others(results: str, kind: str, in_use: Sequence[Piece]) -> None:
    """Deletes the pieces of this kind that belong to files which the dataset no longer has."""
    kept = {piece.url for piece in in_use}
    disk_or_bucket = storage.store(results)
    found = (file.url for file in disk_or_bucket.walk(urls.join(results, _FOLDER)))
    ours = (url for url in found if layout.AUDIT_HASHES.fullmatch(url, len(urls.join(results, ""))))
    list(ordered_map(disk_or_bucket.delete, [url for url in ours if url.endswith(f".{kind}") and url not in kept]))
