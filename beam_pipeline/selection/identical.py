"""Finds the images that have the same bytes, so that --holdout can keep them in one split."""

import hashlib
from typing import TypeAlias

import numpy as np

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.base.texts import Mask, Numbers, is_repeated
from beam_pipeline.labels.images import Images
from beam_pipeline.sources.fetch import fetch
from beam_pipeline.sources.members import NO_CHECKSUM

# What `find_copies` has found, by a hash of the names that it was asked about. The splits of one source share it, so
# that each image is read once.
KnownCopies: TypeAlias = dict[bytes, list[Numbers]]

_IMAGES_PER_READ = 256
# So much of an image's SHA-256 is kept.
_DIGEST = np.dtype("S16")


def find_copies(images: Images, members: Numbers, known: KnownCopies) -> list[Numbers]:
    """The sets of positions in `members` that have the same bytes. Only those that the listing leaves open are read."""
    asked = hashlib.sha256()
    for name in images.names.at(members):
        asked.update(name.encode() + b"\0")
    if asked.digest() not in known:
        positions = np.flatnonzero(_may_have_a_copy(images, members))
        positions = positions[np.argsort(members[positions])]  # So that the source is read from front to back.
        digests = _digests(images, members[positions])
        has_a_copy = is_repeated(digests) & (digests != b"")
        sets: dict[bytes, list[int]] = {}
        for position, digest in zip(positions[has_a_copy].tolist(), digests[has_a_copy].tolist(), strict=True):
            sets.setdefault(digest, []).append(position)
        known[asked.digest()] = list(map(np.array, sets.values()))
    return known[asked.digest()]


def _may_have_a_copy(images: Images, members: Numbers) -> Mask:
    """Whether another member has the same size, and the same checksum if the listing took one of each."""
    catalogue = images.catalogue
    lengths, checksums = (catalogue.table[field].to_numpy()[members] for field in ("length", "checksum"))
    # Each kind of container has its own kind of checksum, and that of a raw record covers its label too.
    is_uniform = len(catalogue.table["container"].unique()) == 1 and not any(x.to_image for x in catalogue.containers())
    has_checksums = is_uniform and (checksums != NO_CHECKSUM).all()
    is_readable = (lengths <= images.settings.limits.max_member_bytes) & ~catalogue.has("problem")[members]
    return is_readable & is_repeated(lengths.astype(np.int64) << 32 | checksums if has_checksums else lengths)


def _digests(images: Images, members: Numbers) -> np.ndarray:
    """Each member's `_DIGEST`. That of a broken one is empty."""

    def of_batch(start: int) -> list[bytes]:
        contents = fetch(images.catalogue.members(members[start : start + _IMAGES_PER_READ]))
        return [hashlib.sha256(data).digest() if isinstance(data, bytes) else b"" for data in contents]

    batches = ordered_map(of_batch, range(0, len(members), _IMAGES_PER_READ), core_count())
    return np.fromiter((digest for batch in batches for digest in batch), _DIGEST, len(members))
