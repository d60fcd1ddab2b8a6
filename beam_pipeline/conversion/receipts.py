"""A receipt: the record of a finished task, by which a later stage, run or version finds the task's parts.

A build stores one per task in its work folder, to resume from. A published split keeps them all in
`hashes/<split>.tasks.jsonl`, for the next version to reuse.
"""

from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.parts import Part, span_of
from beam_pipeline.conversion.plan import Task
from beam_pipeline.conversion.source_hashes import StoredHashes
from beam_pipeline.conversion.tally import Tally
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import Reject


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


def store(conversion: Conversion, task: Task, receipt: Receipt) -> None:
    """Stores a receipt without syncing. If a power cut loses its parts, they fail the check and are made again."""
    storage.save(work_files.receipt_url(conversion, task), receipt, storage.Writing.CACHED)


def stored_receipt(conversion: Conversion, task: Task) -> Receipt | None:
    """Returns the task's receipt from the work folder, or None if it is missing, damaged or not allowed."""
    receipt = storage.load(work_files.receipt_url(conversion, task), Receipt)
    return receipt if receipt and _is_allowed(conversion, receipt) else None


def is_usable(conversion: Conversion, task: Task, receipt: Receipt) -> bool:
    """Whether the receipt is allowed and its parts exist, judged by size. The later check finds damage in them."""
    if not _is_allowed(conversion, receipt):
        return False
    for format in conversion.formats:
        span = span_of(conversion, task, format, receipt.parts[format.name])
        found = storage.stat(span.url)
        if found is None or found.size < span.offset + span.size:
            return False
    return storage.holds(work_files.hashes_url(conversion, task), receipt.hashes.size, receipt.hashes.crc32c)


def _is_allowed(conversion: Conversion, receipt: Receipt) -> bool:
    """False if it skipped images that this build may not skip, or borrows from a version that may be pruned."""
    if receipt.rejects and conversion.settings.on_bad_image == "fail":
        return False
    return not receipt.borrowed_from or bool(conversion.previous and receipt.borrowed_from == conversion.space.basis)
