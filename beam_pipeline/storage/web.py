"""Downloads over HTTP and HTTPS. They are read from start to end, and carry on after a dropped connection."""

from collections.abc import Iterator
from typing import Any

import requests
import urllib3

from beam_pipeline.errors import NotFound, SourceChanged, StorageError, UsageError
from beam_pipeline.storage.base import Stat
from beam_pipeline.storage.retries import Transient, is_transient_status, pause_or_give_up, retrying, timeout_seconds
from beam_pipeline.storage.urls import display

_CHUNK_BYTES = 1 << 20


def stat(url: str) -> Stat | None:
    """The size is 0 where the server does not say. Asks with GET, since signed URLs refuse HEAD."""
    try:
        with retrying(display(url), lambda: _get(url, 0)) as answer:
            return Stat(url, int(answer.headers.get("Content-Length", 0)), _version(answer))
    except NotFound:
        return None


def download(file: Stat, chunk_bytes: int = _CHUNK_BYTES) -> Iterator[bytes]:
    received = failures = 0
    while True:
        try:
            with _get(file.url, received) as answer:
                if _version(answer) != file.version:
                    raise SourceChanged(display(file.url))
                position = received if answer.status_code == 206 else 0  # Some servers ignore the range.
                while chunk := answer.raw.read(chunk_bytes, decode_content=False):
                    position += len(chunk)
                    if position > received:
                        yield chunk[max(0, len(chunk) - (position - received)) :]
                        received, failures = position, 0
            if received < file.size:
                raise Transient("the connection ended early")
            return
        except (Transient, urllib3.exceptions.HTTPError) as error:
            if file.size and received == file.size:
                return
            failures += 1
            pause_or_give_up(display(file.url), failures, error)


def _get(url: str, offset: int) -> Any:
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    try:
        answer = requests.get(url, headers=headers, stream=True, timeout=timeout_seconds())
    except requests.exceptions.SSLError as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise Transient("the TLS connection broke") from None
        raise StorageError(
            f"{display(url)}: the server's certificate is not trusted. "
            "Set REQUESTS_CA_BUNDLE if a private authority signed it."
        ) from None
    except ValueError:
        raise UsageError(f"{display(url)} is not a valid URL.") from None
    except requests.RequestException as error:
        raise Transient(type(error).__name__) from None
    status = answer.status_code
    if status == 200 or (status == 206 and answer.headers.get("Content-Range", "").startswith(f"bytes {offset}-")):
        return answer
    answer.close()
    if is_transient_status(status):
        raise Transient(f"HTTP {status}")
    if status in (404, 410):
        raise NotFound(f"{display(url)} does not exist (HTTP {status}).")
    raise StorageError(
        f"{display(url)}: the server answered HTTP {status}. If it wants a login, download the file first."
    )


def _version(answer: Any) -> str:
    return answer.headers.get("ETag") or answer.headers.get("Last-Modified", "")
