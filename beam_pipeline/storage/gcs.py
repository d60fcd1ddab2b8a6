"""Google Cloud Storage, through its own client: Beam's file system has no exact ranges, preconditions or compose."""

import base64
import html
import http.client
import io
import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

import requests
import urllib3
from google.api_core import exceptions as api_errors
from google.auth import exceptions as auth_errors
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import AuthorizedSession
from google.cloud import storage
from google.cloud.storage import exceptions as media_errors

from beam_pipeline.base.checksums import combine
from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.errors import NotFound, SourceChanged, StorageError, UsageError
from beam_pipeline.storage import objects
from beam_pipeline.storage.base import Span, Stat, too_short
from beam_pipeline.storage.objects import NoCredentials, ObjectStore, Refused, Unsupported, quoted, split_url
from beam_pipeline.storage.retries import Transient, retrying, timeout_seconds, transient_error

T = TypeVar("T")

_MAX_COMPOSE_SOURCES = 32
_UPLOAD_CHUNK_BYTES = 16 << 20
_MAX_CONNECTIONS = 256
_MAX_BYTES_IN_ONE_WRITE = 16 << 10

_SIGN_IN_ADVICE = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_TO_WRITE = "storage.objects.create (and storage.objects.delete, to replace an object)"
# By the JSON API's name for each method on objects.
_PERMISSIONS = {
    "get": "storage.objects.get",
    "list": "storage.objects.list",
    "delete": "storage.objects.delete",
    "insert": _TO_WRITE,
    "compose": f"storage.objects.get and {_TO_WRITE}",
    "rewrite": f"storage.objects.get and {_TO_WRITE}",
}
_TRANSPORT_ERRORS = (
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    media_errors.DataCorruption,
    ConnectionError,
    TimeoutError,
    ValueError,  # The client raises these two for a response that it cannot parse.
    KeyError,
)


class GcsStore(ObjectStore):
    """Buckets at gs:// URLs. Without credentials it sends its requests anonymously."""

    def __init__(self) -> None:
        self._client, self._why_anonymous = _connect()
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

    def list_page(self, folder: str, name_prefix: str, token: str | None) -> tuple[list[Stat], str | None]:
        bucket, prefix = objects.listing_prefix(folder, name_prefix)

        def request() -> tuple[list[Stat], str | None]:
            listing = self._client.list_blobs(bucket, prefix=prefix, page_token=token, **self._request_options)
            blobs = list(next(listing.pages))
            return [_stat(f"gs://{bucket}/{blob.name}", blob) for blob in blobs], listing.next_page_token or None

        return self._call(folder, "list", request)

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
                    raise too_short(url)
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

        If this is interrupted, intermediate objects named `url` plus a random suffix stay behind.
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
        """Sends a request with retries, and turns the client's errors into ours. `method` is its JSON API name."""

        def attempt() -> T:
            try:
                return request()
            # These two drop their cause: it can quote the URL of a resumable upload, which gives write access.
            except api_errors.GoogleAPICallError as error:
                raise self._error_for(url, method, int(error.code or 500), error.response) from None
            except media_errors.InvalidResponse as error:
                raise self._error_for(url, method, error.response.status_code, error.response) from None
            except auth_errors.GoogleAuthError as error:
                if error.retryable or isinstance(error, auth_errors.TransportError):
                    raise Transient(f"{type(error).__name__}: {error}") from error
                raise StorageError(f"{url}: GCS wants credentials ({error}). {_SIGN_IN_ADVICE}") from error
            except _TRANSPORT_ERRORS as error:
                raise Transient(f"{type(error).__name__}: {error}") from error

        return retrying(url, attempt)

    def _error_for(self, url: str, method: str, status: int, response: Any) -> Exception:
        text, retry_after = "", None
        if response is not None:
            text, retry_after = _server_text(response), response.headers.get("Retry-After")
        if transient := transient_error(status, retry_after):
            return transient
        # GCS gives a corrupted upload the status of any bad request, so only the text tells them apart.
        if status == 400 and "crc32c" in text.lower():
            return Transient("HTTP 400")
        if status in (401, 403) and self._why_anonymous:
            self.needs_credentials = True
            return NoCredentials(
                f"{url}: there are no Google Cloud credentials ({self._why_anonymous}), and the bucket refuses this "
                f"request without them (HTTP {status}).{quoted(text)} {_SIGN_IN_ADVICE}"
            )
        if status == 401:
            return Refused(f"{url}: GCS wants credentials (HTTP 401).{quoted(text)} {_SIGN_IN_ADVICE}")
        if status == 403:
            return Refused(
                f"{url}: access denied (HTTP 403).{quoted(text)} Unless the cause is another, such as a VM's access "
                f"scopes or billing, grant this account {_PERMISSIONS[method]} on the bucket {split_url(url)[0]}."
            )
        if status == 501:
            return Unsupported(
                f"{url}: the server does not implement objects.{method} (HTTP 501).{quoted(text)} "
                "Use a server that does."
            )
        return objects.common_error(url, status) or Refused(f"{url}: GCS answered HTTP {status}.{quoted(text)}")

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


class _BlockwiseAdapter(requests.adapters.BaseAdapter):
    """Wraps an adapter to send a large body in blocks, so that a slow upload does not time out while it progresses.

    A socket's timeout is a deadline for each write, and a body of `bytes` goes out in one. A file goes out in many.
    """

    def __init__(self, adapter: Any) -> None:
        super().__init__()
        self._adapter = adapter

    def send(self, request: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(request.body, bytes) and len(request.body) > _MAX_BYTES_IN_ONE_WRITE:
            request = request.copy()  # After a redirect, the session sends the original again.
            request.body = io.BytesIO(request.body)
        return self._adapter.send(request, *arguments, **options)

    def close(self) -> None:
        self._adapter.close()


def _connect() -> tuple[Any, str]:
    """A client, and the reason why it has no credentials, which is empty if it has some.

    Without credentials the client is anonymous, which is enough for a public bucket.
    """
    # Else the client asks for each bucket's metadata, which takes a permission that we do not need.
    os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
    try:
        client, why_anonymous = storage.Client(project=None), ""
    except auth_errors.GoogleAuthError as error:
        reason = " ".join(str(argument) for argument in error.args[:1])  # Any further argument is a nested exception.
        if key_file := os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise StorageError(
                f"GOOGLE_APPLICATION_CREDENTIALS names {key_file}, which cannot be used ({reason}). {_SIGN_IN_ADVICE}"
            ) from error
        # The usual session would answer a 401 by refreshing these credentials, and raise that failure in its place.
        session = AuthorizedSession(AnonymousCredentials(), refresh_status_codes=())
        client = storage.Client(project=None, credentials=session.credentials, _http=session)
        why_anonymous = reason or type(error).__name__
    _set_up_connections(client._http, client.api_endpoint)
    return client, why_anonymous


def _set_up_connections(session: Any, endpoint: str) -> None:
    for scheme in ("http://", "https://"):
        if getattr(session, "is_mtls", False):
            adapter = session.get_adapter(scheme)  # It holds the client's certificate.
        else:
            adapter = requests.adapters.HTTPAdapter(pool_maxsize=_MAX_CONNECTIONS)
        session.mount(scheme, _BlockwiseAdapter(adapter))
    # requests would search the environment for proxies on every call.
    found = session.merge_environment_settings(endpoint, {}, None, None, None)
    session.proxies, session.verify, session.trust_env = found["proxies"], found["verify"], False


def _server_text(response: Any) -> str:
    """The message in an error's body, which is JSON, or for a download plain text with HTML's escapes."""
    try:
        return str(response.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):
        return html.unescape(response.text)
