"""Multipart uploads to S3: cutting an object into parts within S3's limits, and uploading or copying the parts.

All parts but the last have one size, and the last is no larger, since Cloudflare R2 completes no other upload.
"""

import base64
import hashlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.wording import byte_size
from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.storage.base import Span, Upload
from beam_pipeline.storage.objects import split_url

T = TypeVar("T")

# S3's limits. The last part may be smaller than the minimum, and the maximum also applies to the copy of an object.
MIN_PART_BYTES = 5 << 20
MAX_PART_BYTES = 5 << 30
MAX_PARTS = 10_000

UPLOAD_PART_BYTES = 16 << 20
# Far below the maximum, since a server may stay silent while it copies, and silence times out.
COPY_PART_BYTES = 256 << 20

_UPLOADS_AT_ONCE = 4
_COPIES_AT_ONCE = 16
# For the parts of one join that pass through this process. They grow with the file: to 77 MB for one of 770 GB.
_MAX_BYTES_IN_MEMORY = 320 << 20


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


def _bodies(chunks: Iterable[Buffer], size: int) -> Iterator[bytes]:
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


class Request(Protocol):
    """Calls a method of boto3's client on the object at `url`, with retries, and raises only our errors."""

    def __call__(self, url: str, method: str, **arguments: Any) -> Any: ...


def address(url: str) -> dict[str, str]:
    """An object as boto3's arguments name it."""
    bucket, key = split_url(url)
    return {"Bucket": bucket, "Key": key}


def upload(request: Request, url: str, chunks: Iterable[Buffer], size: int) -> None:
    """Uploads a stream of `size` bytes to `url`."""
    _write(request, url, _bodies(chunks, size), partial(_upload_part, request), _UPLOADS_AT_ONCE)


def join(
    request: Request, read: Callable[[str, int, int], bytes], url: str, parts: Sequence[Part], sizes: Mapping[str, int]
) -> None:
    """Writes `url` from the parts of `plan`. `read` fetches a range, and `sizes` has each source's size by URL."""
    memory = threading.Semaphore(max(1, _MAX_BYTES_IN_MEMORY // parts[0].size))

    def send(upload: Upload, number: int, part: Part) -> str:
        if not part.is_copied:
            with memory:
                body = b"".join(read(span.url, span.offset, span.size) for span in part.spans)
                return _upload_part(request, upload, number, body)
        (span,) = part.spans
        source: dict[str, Any] = {"CopySource": address(span.url)}
        if span.size != sizes[span.url]:  # S3 takes a range only of an object that is larger than the minimum.
            source["CopySourceRange"] = f"bytes={span.offset}-{span.offset + span.size - 1}"
        response = request(url, "upload_part_copy", UploadId=upload.id, PartNumber=number, **source)
        return response["CopyPartResult"]["ETag"]

    _write(request, url, parts, send, _COPIES_AT_ONCE)


def abort(request: Request, upload: Upload) -> None:
    """Discards an upload if the server allows it. An upload that stays costs money, but spoils no result."""
    with suppress(StorageError):
        request(upload.url, "abort_multipart_upload", UploadId=upload.id)


def _upload_part(request: Request, upload: Upload, number: int, body: bytes) -> str:
    """Returns the part's ETag."""
    md5 = base64.b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()  # The server checks it.
    return request(upload.url, "upload_part", UploadId=upload.id, PartNumber=number, Body=body, ContentMD5=md5)["ETag"]


def _write(request: Request, url: str, parts: Iterable[T], send: Callable[[Upload, int, T], str], width: int) -> None:
    """Sends `width` parts at a time, and completes the upload. A failure aborts it.

    `send` takes the upload, a part's number and the part, and returns its ETag.
    """
    upload = Upload(url, request(url, "create_multipart_upload")["UploadId"])
    try:
        etags = ordered_map(lambda numbered: send(upload, *numbered), enumerate(parts, 1), width)
        sent = [{"PartNumber": number, "ETag": etag} for number, etag in enumerate(etags, 1)]
        request(url, "complete_multipart_upload", UploadId=upload.id, MultipartUpload={"Parts": sent})
    except Exception:
        abort(request, upload)
        raise
