"""Cutting an object into the parts of a multipart upload, within S3's limits. Nothing here touches storage.

All parts but the last have one size, and the last is no larger, since Cloudflare R2 completes no other upload.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.wording import byte_size
from beam_pipeline.errors import UsageError
from beam_pipeline.storage.base import Span

# S3's limits. The last part may be smaller than the minimum, and the maximum also holds for the copy of an object.
MIN_PART_BYTES = 5 << 20
MAX_PART_BYTES = 5 << 30
MAX_PARTS = 10_000

UPLOAD_PART_BYTES = 16 << 20
# Far below the maximum, since a server may stay silent while it copies, and silence times out.
COPY_PART_BYTES = 256 << 20


@dataclass(frozen=True)
class Part:
    """One part of an object that is joined from ranges of others."""

    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        return sum(span.size for span in self.spans)

    @property
    def is_copied(self) -> bool:
        """Whether the server can copy it. Otherwise it is downloaded and uploaded."""
        return len(self.spans) == 1 and self.size >= MIN_PART_BYTES


def plan(spans: Sequence[Span], url: str) -> list[Part]:
    """The parts that make `url` from these spans. Raises UsageError if no upload can hold them.

    The server copies a part only from a single span, so the part in which two spans meet passes through this process.
    Parts are therefore as small as S3 allows, unless there is only one span.
    """
    size = sum(span.size for span in spans)
    part_bytes = max(COPY_PART_BYTES if len(spans) == 1 else MIN_PART_BYTES, math.ceil(size / MAX_PARTS))
    if part_bytes > MAX_PART_BYTES:
        raise UsageError(f"{url} would have {byte_size(size)}, too much to join on S3. Write shards instead.")
    pieces_by_part: list[list[Span]] = [[] for _ in range(0, size, part_bytes)]
    position = 0
    for span in spans:
        offset, end = span.offset, span.offset + span.size
        while offset < end:
            number, filled = divmod(position, part_bytes)
            taken = min(end - offset, part_bytes - filled)
            pieces_by_part[number].append(Span(span.url, offset, taken))
            offset, position = offset + taken, position + taken
    return [Part(tuple(pieces)) for pieces in pieces_by_part]


def bodies(chunks: Iterable[Buffer], size: int) -> Iterator[bytes]:
    """A stream of `size` bytes as the parts to upload."""
    part_bytes = max(UPLOAD_PART_BYTES, size // MAX_PARTS + 1)
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= part_bytes:
            yield bytes(pending[:part_bytes])
            del pending[:part_bytes]
    if pending:
        yield bytes(pending)
