"""S3 and compatible stores, through boto3: Beam's file system has no exact ranges, preconditions or joins."""

import base64
import http.client
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

import boto3
import urllib3
from botocore import UNSIGNED
from botocore import exceptions as boto_errors
from botocore.config import Config

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.errors import NotFound, ShortFile, SourceChanged, StorageError, UsageError
from beam_pipeline.storage import objects, s3_parts
from beam_pipeline.storage.base import CHUNK_BYTES, Span, Stat, Upload, too_short
from beam_pipeline.storage.objects import NoCredentials, ObjectStore, Refused, Unsupported, quoted, split_url
from beam_pipeline.storage.retries import Busy, Transient, retrying, timeout_seconds, transient_error
from beam_pipeline.storage.s3_parts import address

T = TypeVar("T")

_SIGN_IN_ADVICE = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
_TO_READ = "s3:GetObject and s3:ListBucket (without which S3 refuses to say that an object is missing)"
_TO_COPY = "s3:GetObject and s3:PutObject"
# By operation. The others that can fail a build are writes.
_PERMISSIONS = {
    "HeadObject": _TO_READ,
    "GetObject": _TO_READ,
    "ListObjectsV2": "s3:ListBucket",
    "DeleteObject": "s3:DeleteObject",
    "CopyObject": _TO_COPY,
    "UploadPartCopy": _TO_COPY,
}
# What a server may lack, where the operation's name does not say it.
_FEATURES = {"PutObject": "PutObject with If-None-Match or If-Match (conditional writes)"}
_TRANSIENT_CODES = ("RequestTimeout", "ConditionalRequestConflict", "BadDigest")
_TRANSPORT_ERRORS = (
    boto_errors.ConnectionError,
    boto_errors.HTTPClientError,
    boto_errors.IncompleteReadError,
    boto_errors.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
)


class S3Store(ObjectStore):
    """Buckets at s3:// URLs. boto3 finds the endpoint and the keys. Without keys, requests are sent unsigned."""

    def __init__(self) -> None:
        config = Config(
            retries={"total_max_attempts": 1},
            connect_timeout=timeout_seconds(),
            read_timeout=timeout_seconds(),
            max_pool_connections=256,
            # Many S3-compatible servers refuse the newer checksum trailers. Output is read back anyway.
            request_checksum_calculation="when_required",
            # Some builds of Ceph send the whole object's checksum with a range, and boto3 would compare the two.
            response_checksum_validation="when_required",
        )
        try:
            session = boto3.session.Session()
            self._is_anonymous = session.get_credentials() is None
            if self._is_anonymous:
                config = config.merge(Config(signature_version=UNSIGNED))
            self._client = session.client("s3", config=config)
        except (boto_errors.BotoCoreError, ValueError) as error:
            raise UsageError(f"The settings for s3:// paths are wrong: {error}") from error

    def stat(self, url: str) -> Stat | None:
        if not split_url(url)[1]:
            return None
        try:
            head = self._request(url, "head_object", ChecksumMode="ENABLED")
        except NotFound:
            return None
        except Refused:
            # An answer to HEAD has no body, so only the same refusal of a GET gives the server's reason.
            with suppress(NotFound, ShortFile):
                self.read(url, 0, 1)
            raise
        checksum = None
        if head.get("ChecksumType") == "FULL_OBJECT" and "ChecksumCRC32C" in head:
            checksum = int.from_bytes(base64.b64decode(head["ChecksumCRC32C"]), "big")
        return Stat(url, head["ContentLength"], head["ETag"], checksum)

    def list_page(self, folder: str, name_prefix: str, token: str | None) -> tuple[list[Stat], str | None]:
        bucket, prefix = objects.listing_prefix(folder, name_prefix)
        start = {"ContinuationToken": token} if token else {}
        listing = self._call(folder, partial(self._client.list_objects_v2, Bucket=bucket, Prefix=prefix, **start))
        stats = [Stat(f"s3://{bucket}/{x['Key']}", x["Size"], x["ETag"]) for x in listing.get("Contents", ())]
        return stats, listing.get("NextContinuationToken", "") if listing["IsTruncated"] else None

    def read(self, url: str, offset: int, size: int, version: str = "") -> bytes:
        def request() -> bytes:
            response = self._client.get_object(**address(url), Range=f"bytes={offset}-{offset + size - 1}")
            data = response["Body"].read()
            if version and response["ETag"] != version:
                raise SourceChanged(url)
            if len(data) != size:
                raise too_short(url)
            return data

        return self._call(url, request) if size else b""

    def upload(self, url: str, file: IO[bytes], size: int, checksum: int, replaces: str | None = None) -> None:
        file.seek(0)
        # Not every server honours a condition on a multipart upload.
        if size > s3_parts.UPLOAD_PART_BYTES and replaces is None:
            s3_parts.upload(self._request, url, iter(lambda: file.read(CHUNK_BYTES), b""), size)
        elif replaces:
            self._request_if_match(url, "put_object", replaces, Body=file.read())
        else:
            condition = {} if replaces is None else {"IfNoneMatch": "*"}
            self._request(url, "put_object", Body=file.read(), **condition)

    def concatenate(self, parts: Sequence[Span], url: str) -> None:
        """Joins on the server where it can, and else streams the bytes through this process."""
        size = sum(part.size for part in parts)
        if size <= s3_parts.UPLOAD_PART_BYTES:
            super().concatenate(parts, url)
            return
        try:
            self._join_on_server(parts, url)
        except Unsupported:
            chunks = (chunk for part in parts for chunk in self.stream(part.url, part.offset, part.size))
            s3_parts.upload(self._request, url, chunks, size)

    def copy(self, source: str, target: str) -> None:
        size = self.require(source).size
        if size > s3_parts.COPY_PART_BYTES:
            with suppress(Unsupported):
                self._join_on_server([Span(source, 0, size)], target)
                return
        if size <= s3_parts.MAX_PART_BYTES:
            self._request(target, "copy_object", CopySource=address(source))
        else:
            self._copy_through_this_process(source, target, size)

    def delete(self, url: str) -> None:
        with suppress(NotFound):
            self._request(url, "delete_object")

    def delete_version(self, url: str, version: str) -> None:
        try:
            self._request_if_match(url, "delete_object", version)
        except Unsupported:
            # Without this fallback no build could finish on such a server. docs/storage.md says what it gives up.
            self.delete(url)

    def delete_tree(self, folder: str) -> None:
        list(ordered_map(self.abort_upload, self.open_uploads(folder)))
        super().delete_tree(folder)

    def open_uploads(self, folder: str) -> list[Upload]:
        bucket, prefix = objects.listing_prefix(folder, "")
        paginator = self._client.get_paginator("list_multipart_uploads")
        try:
            listing = self._call(folder, lambda: paginator.paginate(Bucket=bucket, Prefix=prefix).build_full_result())
        except StorageError:
            return []
        return [
            Upload(f"s3://{bucket}/{item['Key']}", item["UploadId"])
            for item in listing.get("Uploads", ())
            if item["Key"].startswith(prefix)  # Some servers ignore the prefix.
        ]

    def abort_upload(self, upload: Upload) -> None:
        s3_parts.abort(self._request, upload)

    def _join_on_server(self, spans: Sequence[Span], url: str) -> None:
        """Raises Unsupported if the server cannot copy parts."""
        sizes = {stat.url: stat.size for stat in ordered_map(self.require, {span.url for span in spans})}
        for span in spans:
            if sizes[span.url] < span.offset + span.size:  # A server might copy what there is, and not complain.
                raise too_short(span.url)
        s3_parts.join(self._request, self.read, url, s3_parts.plan(spans, url), sizes)

    def _copy_through_this_process(self, source: str, target: str, size: int) -> None:
        """Copies what is too large for a server that cannot copy parts.

        Callers do not check a copy. So each chunk is read twice, and the target is read back.
        """
        sent = 0

        def read_twice(offset: int) -> bytes:
            first, second = (self.read(source, offset, min(CHUNK_BYTES, size - offset)) for _ in range(2))
            if first != second:
                raise Transient("two reads of it differ")
            return first

        def chunks() -> Iterator[bytes]:
            nonlocal sent
            offsets = range(0, size, CHUNK_BYTES)
            for chunk in ordered_map(lambda offset: retrying(source, partial(read_twice, offset)), offsets, width=4):
                sent = crc32c(chunk, sent)
                yield chunk

        s3_parts.upload(self._request, target, chunks(), size)
        if self.checksum(target, size) != sent:
            raise StorageError(f"{target} was damaged while it was copied. Run the same command again.")

    def _request_if_match(self, url: str, method: str, etag: str, **arguments: Any) -> None:
        """Like `_request`, but raises PreconditionFailed unless the object has this ETag.

        No spelling of an ETag suits every server. Cloudflare R2 answers 400 to one without quotes, and Ceph and
        DigitalOcean Spaces answer 412 to one with them. So if the right ETag is refused, it is sent again without.
        """
        try:
            self._request(url, method, IfMatch=etag, **arguments)
        except objects.PreconditionFailed:
            if (found := self.stat(url)) and found.version == etag:
                with suppress(Refused):  # On R2, where the object was changed and then changed back.
                    self._request(url, method, IfMatch=etag.strip('"'), **arguments)
                    return
            raise

    def _request(self, url: str, method: str, **arguments: Any) -> Any:
        """Calls the client's `method` on one object."""
        return self._call(url, partial(getattr(self._client, method), **address(url), **arguments))

    def _call(self, url: str, request: Callable[[], T]) -> T:
        """Sends a request with retries, and turns boto3's errors into ours."""

        def attempt() -> T:
            try:
                return request()
            except boto_errors.ClientError as error:
                raise self._error_for(url, error.operation_name, error.response) from error
            except _TRANSPORT_ERRORS as error:
                raise Transient(f"{type(error).__name__}: {error}") from error
            except boto_errors.ParamValidationError as error:
                raise UsageError(f"{url} does not name a bucket. Write it as s3://bucket/path.") from error
            except boto_errors.BotoCoreError as error:
                raise StorageError(f"{url}: {error}. {_SIGN_IN_ADVICE}") from error

        return retrying(url, attempt)

    def _error_for(self, url: str, operation: str, response: Any) -> Exception:
        metadata, details = response.get("ResponseMetadata", {}), response.get("Error", {})
        status, code = metadata.get("HTTPStatusCode", 500), details.get("Code")
        answer = f"HTTP {status}" if code in (None, "", str(status)) else f"HTTP {status}, {code}"
        # Only the message: the rest of the body can repeat the request's session token.
        says = quoted(details.get("Message") or "")
        if status == 501 or code == "NotImplemented":
            feature = _FEATURES.get(operation, operation)
            return Unsupported(
                f"{url}: the server does not implement {feature} ({answer}).{says} Use a server that does."
            )
        if code == "SlowDown" and status not in (429, 503):  # A copy reports this in the body, after status 200.
            return Busy(code)
        if transient := transient_error(status, metadata.get("HTTPHeaders", {}).get("retry-after")):
            return transient
        if code in _TRANSIENT_CODES:
            return Transient(answer)
        if status in (401, 403) and self._is_anonymous:
            self.needs_credentials = True
            return NoCredentials(
                f"{url}: there are no AWS credentials, and the bucket refuses this request without them "
                f"({answer}).{says} {_SIGN_IN_ADVICE}"
            )
        if status in (401, 403):
            return Refused(
                f"{url}: access denied ({answer}).{says} Unless the cause is another, such as a wrong key, grant "
                f"these credentials {_PERMISSIONS.get(operation, 's3:PutObject')} on the bucket {split_url(url)[0]}."
            )
        if code == "NoSuchUpload":
            return NotFound(f"{url}: its upload was ended before it was complete ({answer}).")
        return objects.common_error(url, status) or Refused(f"{url}: the server answered {answer}.{says}")
