"""The SHA-256 of each source image, by which a later version knows that the image is unchanged."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import Task
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import Reject
from beam_pipeline.errors import BadImage
from beam_pipeline.sources.members import Member
from beam_pipeline.storage import Span


@dataclass(frozen=True)
class StoredHashes:
    """Describes a task's lines of the split's file of hashes. They are a file apart, so that receipts stay small."""

    size: int
    crc32c: int
    # The `content_key` of all the task's members, skipped ones too.
    content_key: str


def hash_of(data: bytes | BadImage) -> str:
    """The SHA-256 of a member in hex. For one that cannot be read from its archive, that of the error's text."""
    return hashlib.sha256(str(data).encode() if isinstance(data, BadImage) else data).hexdigest()


def content_key(hashes: Sequence[str]) -> str:
    """One hash for a sequence of image hashes."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def store(
    conversion: Conversion, task: Task, members: Sequence[Member], hashes: Sequence[str], rejects: Iterable[Reject]
) -> StoredHashes:
    """Writes the hash of each member that was not skipped to the work folder, one per line."""
    skipped = {reject.name for reject in rejects}
    lines = (f"{hash}\n" for member, hash in zip(members, hashes, strict=True) if member.name not in skipped)
    data = "".join(lines).encode()
    storage.write(work_files.hashes_url(conversion, task), data, storage.Writing.CACHED)
    return StoredHashes(len(data), crc32c(data), content_key(hashes))


def load(conversion: Conversion, task: Task, stored: StoredHashes) -> bytes:
    """Reads the lines that `store` wrote, and checks their checksum."""
    span = Span(work_files.hashes_url(conversion, task), 0, stored.size)
    return storage.read_checked(span, stored.crc32c) if stored.size else b""
