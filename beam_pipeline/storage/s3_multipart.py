"""Writing one object on S3 by a multipart upload, from bytes or from ranges of other objects."""

import base64
import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.errors import StorageError
from beam_pipeline.storage import s3_parts
from beam_pipeline.storage.base import Upload
from beam_pipeline.storage.objects import split_url
from beam_pipeline.storage.s3_parts import Part

T = TypeVar("T")

_UPLOADS_AT_ONCE = 4
_COPIES_AT_ONCE = 16
# For the parts of one join that pass through this process. They grow with the file: to 77 MB for one of 770 GB.
_MAX_BYTES_IN_MEMORY = 320 << 20


class Request(Protocol):
    """Calls a method of boto3's client on the object at `url`, with retries, and raises only our errors."""

    def __call__(self, url: str, method: str, **arguments: Any) -> Any: ...


def address(url: str) -> dict[str, str]:
    """An object as boto3's arguments name it."""
    bucket, key = split_url(url)
    return {"Bucket": bucket, "Key": key}


def upload(request: Request, url: str, chunks: Iterable[Buffer], size: int) -> None:
    """Writes a stream of `size` bytes."""
    _write(request, url, s3_parts.bodies(chunks, size), partial(_upload_part, request), _UPLOADS_AT_ONCE)


def join(
    request: Request, read: Callable[[str, int, int], bytes], url: str, parts: Sequence[Part], sizes: Mapping[str, int]
) -> None:
    """Writes parts that lie in other objects. `read` fetches a range, and `sizes` has each source's size by URL."""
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
