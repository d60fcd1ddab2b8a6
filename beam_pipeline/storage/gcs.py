"""Google Cloud Storage, through its own client: Beam's has no ranges, preconditions or compose."""

import base64
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

from beam_pipeline.base.checksums import combine
from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.errors import NotFound, ShortFile, SourceChanged, UsageError
from beam_pipeline.storage import gcs_client, gcs_errors
from beam_pipeline.storage.base import Span, Stat
from beam_pipeline.storage.objects import NoCredentials, ObjectStore, all_pages, listing_prefix, split_url
from beam_pipeline.storage.retries import Transient, timeout_seconds

T = TypeVar("T")

_MAX_COMPOSE_SOURCES = 32
_UPLOAD_CHUNK_BYTES = 16 << 20


class GcsStore(ObjectStore):
    """Google Cloud Storage, through its own client."""

    def __init__(self) -> None:
        self._client, self._why_anonymous = gcs_client.connect()
        # The client's own retries are off, since `_call` retries.
        self._request_options = {"retry": None, "timeout": timeout_seconds()}

    def stat(self, url: str) -> Stat | None:
        if not split_url(url)[1]:
            return None

        def request() -> Stat:
            blob = self._blob(url)
            blob.reload(**self._request_options)
            return _stat(url, blob)

        try:
            return self._call(url, "get", request)
        except NotFound:
            return None

    def walk_with_folders(self, folder: str, name_prefix: str = "") -> Iterator[Stat]:
        bucket, prefix = listing_prefix(folder, name_prefix)

        def page(token: str | None) -> tuple[list[Stat], str | None]:
            listing = self._client.list_blobs(bucket, prefix=prefix, page_token=token, **self._request_options)
            blobs = list(next(listing.pages))
            return [_stat(f"gs://{bucket}/{blob.name}", blob) for blob in blobs], listing.next_page_token or None

        return all_pages(folder, lambda token: self._call(folder, "list", partial(page, token)))

    def read(self, url: str, offset: int, size: int, version: str = "") -> bytes:
        def request() -> bytes:
            data = self._blob(url, version).download_as_bytes(
                start=offset,
                end=offset + size - 1,
                raw_download=True,  # Else GCS unpacks an object stored with gzip, and ignores the range.
                single_shot_download=True,
                checksum=None,
                **self._request_options,
            )
            if len(data) != size:
                if self.require(url).size < offset + size:
                    raise ShortFile(f"{url} is shorter than it should be.")
                raise Transient(f"{len(data)} of {size} bytes arrived")
            return data

        try:
            return self._call(url, "get", request) if size else b""
        except NotFound as error:
            if version:
                raise SourceChanged(url) from error
            raise

    def upload(self, url: str, file: IO[bytes], size: int, checksum: int, replaces: str | None = None) -> None:
        def request() -> None:
            blob = self._blob(url)
            blob.chunk_size = _UPLOAD_CHUNK_BYTES
            blob.crc32c = base64.b64encode(checksum.to_bytes(4, "big")).decode()  # GCS refuses other bytes.
            generation = None if replaces is None else int(replaces or 0)
            blob.upload_from_file(
                file, rewind=True, size=size, checksum=None, if_generation_match=generation, **self._request_options
            )
            _check_stored(_stat(url, blob), size, checksum)

        self._call(url, "insert", request)

    def concatenate(self, parts: Sequence[Span], url: str) -> None:
        """Joins whole objects on the server, in a tree of compose requests.

        If this is cut off, intermediate objects named `url` plus a random suffix stay behind.
        """
        level = list(ordered_map(self.require, [part.url for part in parts]))
        if not parts or any(part.offset or part.size != stat.size for part, stat in zip(parts, level, strict=True)):
            super().concatenate(parts, url)  # Compose takes whole objects only.
            return
        intermediates: list[Stat] = []
        while len(level) > _MAX_COMPOSE_SOURCES:
            groups = batched(level, _MAX_COMPOSE_SOURCES)
            level = list(ordered_map(lambda group: self._compose(group, f"{url}.{uuid.uuid4().hex}"), groups))
            intermediates += level
        self._compose(level, url)
        list(ordered_map(self.delete, [stat.url for stat in intermediates]))

    def _compose(self, parts: Sequence[Stat], url: str) -> Stat:
        def request() -> Stat:
            blob = self._blob(url)
            blob.content_type = "application/octet-stream"
            blob.compose([self._blob(part.url) for part in parts], **self._request_options)
            checksum = combine((part.crc32c or 0, part.size) for part in parts)
            return _check_stored(_stat(url, blob), sum(part.size for part in parts), checksum)

        return self._call(url, "compose", request)

    def copy(self, source: str, target: str) -> None:
        def request() -> None:
            rewrite = partial(self._blob(target).rewrite, self._blob(source), **self._request_options)
            token, copied, _ = rewrite()
            while token:
                before = token, copied
                token, copied, _ = rewrite(token=token)
                if (token, copied) == before:
                    raise Transient("the copy makes no progress")

        self._call(target, "rewrite", request)

    def delete(self, url: str) -> None:
        with suppress(NotFound):
            self._call(url, "delete", lambda: self._blob(url).delete(**self._request_options))

    def delete_version(self, url: str, version: str) -> None:
        options = {"if_generation_match": int(version), **self._request_options}
        self._call(url, "delete", lambda: self._blob(url).delete(**options))

    def _call(self, url: str, method: str, request: Callable[[], T]) -> T:
        try:
            return gcs_errors.call(url, method, request, self._why_anonymous)
        except NoCredentials:
            self.needs_credentials = True
            raise

    def _blob(self, url: str, version: str = "") -> Any:
        bucket, name = split_url(url)
        try:
            return self._client.bucket(bucket).blob(name, generation=int(version) if version else None)
        except (ValueError, IndexError) as error:
            raise UsageError(f"{url} does not name a bucket. Write it as gs://bucket/path.") from error


def _stat(url: str, blob: Any) -> Stat:
    if blob.size is None or blob.generation is None:
        raise Transient("the answer was garbled")
    checksum = int.from_bytes(base64.b64decode(blob.crc32c), "big") if blob.crc32c else None
    return Stat(url, blob.size, str(blob.generation), checksum)


def _check_stored(stored: Stat, size: int, checksum: int) -> Stat:
    if (stored.size, stored.crc32c) != (size, checksum):
        raise Transient("the CRC32C that GCS reports is not that of the bytes sent")
    return stored
