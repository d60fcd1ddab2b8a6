"""A receipt: the record of a finished task, by which a later stage, run or version finds the task's parts.

A build stores one per task in its work folder, to resume from. A published split keeps them all in
`hashes/<split>.tasks.jsonl`, for the next version to reuse. It also keeps the SHA-256 of each source image, by which
that version knows that an image is unchanged.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.base import serial
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.parts import Part, span_of
from beam_pipeline.conversion.plan import Task
from beam_pipeline.conversion.tally import Tally
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import DROPPED, Reject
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


@dataclass(frozen=True)
class Receipt:
    """The result of one task. It is stored only after the task's parts are written."""

    # The task's `outline`, by which a later version finds this receipt.
    outline: str
    # The number of examples written. With the rejects, that is all of the task's members.
    count: int
    rejects: tuple[Reject, ...]
    # By the format's name.
    parts: dict[str, Part]
    tally: Tally
    hashes: StoredHashes

    # These depend on the run, so they are empty in a published receipt.
    task_key: str = ""
    run_id: str = ""
    # The name of the version whose files hold the parts, if the task reused them.
    borrowed_from: str = ""


def store(conversion: Conversion, task: Task, receipt: Receipt, outdated: Receipt | None) -> Receipt:
    """Stores a receipt in place of the `outdated` one, if the task had any, and returns the one that counts.

    With a user's step, two runs of a task may write other bytes. The first receipt then stays, so that every stage and
    every concurrent run goes on with the same parts. Parts that a power cut loses are made again.
    """
    url = work_files.receipt_url(conversion, task)
    if not conversion.settings.user_steps:
        storage.save(url, receipt, storage.Writing.CACHED)
        return receipt

    def first(data: bytes | None) -> bytes | None:
        with suppress(ValueError):
            if (other := serial.unseal(Receipt, data or b"")) != outdated and _is_allowed(conversion, task, other):
                return data
        return serial.seal(receipt)

    return serial.unseal(Receipt, storage.update(url, first) or b"")


def stored_receipt(conversion: Conversion, task: Task) -> Receipt | None:
    """Returns the task's receipt from the work folder, or None if it is missing, damaged or not allowed."""
    receipt = storage.load(work_files.receipt_url(conversion, task), Receipt)
    return receipt if receipt and _is_allowed(conversion, task, receipt) else None


def is_usable(conversion: Conversion, task: Task, receipt: Receipt) -> bool:
    """Whether the receipt is allowed and its parts exist, judged by size. The later check finds damage in them."""
    if not _is_allowed(conversion, task, receipt):
        return False
    for format in conversion.formats:
        span = span_of(conversion, task, format, receipt.parts[format.name])
        found = storage.stat(span.url)
        if found is None or found.size < span.offset + span.size:
            return False
    return storage.holds(work_files.hashes_url(conversion, task), receipt.hashes.size, receipt.hashes.crc32c)


def _is_allowed(conversion: Conversion, task: Task, receipt: Receipt) -> bool:
    """False if it is another task's, skipped images that this build may not skip, or borrows what may be pruned."""
    if receipt.task_key != task.key:
        return False
    if conversion.settings.on_bad_image == "fail" and any(reject.fault != DROPPED for reject in receipt.rejects):
        return False
    return not receipt.borrowed_from or bool(conversion.previous and receipt.borrowed_from == conversion.space.previous)


def hash_of(data: bytes | BadImage) -> str:
    """The SHA-256 of a member in hex. For one that cannot be read from its archive, that of the error's text."""
    return hashlib.sha256(str(data).encode() if isinstance(data, BadImage) else data).hexdigest()


def content_key(hashes: Sequence[str]) -> str:
    """One hash for a sequence of image hashes."""
    return hashlib.sha256("".join(hashes).encode()).hexdigest()


def store_hashes(
    conversion: Conversion, task: Task, members: Sequence[Member], hashes: Sequence[str], rejects: Iterable[Reject]
) -> StoredHashes:
    """Writes the hash of each member that was not skipped to the work folder, one per line."""
    skipped = {reject.name for reject in rejects}
    lines = (f"{hash}\n" for member, hash in zip(members, hashes, strict=True) if member.name not in skipped)
    data = "".join(lines).encode()
    storage.write(work_files.hashes_url(conversion, task), data, storage.Writing.CACHED)
    return StoredHashes(len(data), crc32c(data), content_key(hashes))


def load_hashes(conversion: Conversion, task: Task, stored: StoredHashes) -> bytes:
    """Reads the lines that `store_hashes` wrote, and checks their checksum."""
    span = Span(work_files.hashes_url(conversion, task), 0, stored.size)
    return storage.read_checked(span, stored.crc32c) if stored.size else b""
