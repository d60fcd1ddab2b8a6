"""Disks, GCS and S3 behind one small interface. Each client is imported when it is first needed."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from beam_pipeline.base import serial
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.storage import retries, urls
from beam_pipeline.storage.base import Sink, Span, Stat, Store, Writing
from beam_pipeline.storage.local import LocalStore
from beam_pipeline.storage.objects import ObjectStore

__all__ = ["Sink", "Span", "Stat", "Store", "Writing", "urls"]

T = TypeVar("T")

DISK = LocalStore()
# How many times a read is tried when its bytes fail their checksum, in case they were corrupted in transit.
READ_TRIES = 4

_clients: dict[str, ObjectStore] = {}
_clients_lock = threading.Lock()


def store(url: str) -> Store:
    """The store that holds `url`. Each process creates one client per scheme, on first use."""
    scheme = urls.scheme(url)
    if not scheme:
        return DISK
    with _clients_lock:
        # Look for credentials again: the user may have signed in, or a new VM's metadata server may have started.
        if scheme not in _clients or _clients[scheme].needs_credentials:
            _clients[scheme] = _connect(scheme, url)
        return _clients[scheme]


def stat(url: str) -> Stat | None:
    """Like `Store.stat`, and for web URLs too."""
    if urls.is_web(url):
        from beam_pipeline.storage import web

        return web.stat(url)
    return store(url).stat(url)


def write(url: str, data: bytes, writing: Writing = Writing.DURABLE) -> None:
    """Writes a whole file. If this is interrupted, the file keeps its old content or stays absent."""
    with store(url).create(url, writing) as sink:
        sink.write(data)


def update(url: str, change: Callable[[bytes | None], bytes | None]) -> bytes | None:
    """Changes a small file by compare-and-swap, and returns its content as stored. None stands for no file.

    `change` takes the file's content and gives the new one, or the same to leave the file alone. It is called again
    whenever another run has written in between. Raises StorageError if the swap fails in every round.
    """
    for _ in retries.rounds():
        old = store(url).read_all(url)
        new = change(old)
        try:
            if new == old or store(url).swap(url, old, new):
                return new
        except StorageError:
            if store(url).read_all(url) == new:  # The write succeeded despite the error, and others already see it.
                return new
            raise
    raise retries.out_of_rounds(url)


def read_until_valid(read: Callable[[], T], is_valid: Callable[[T], bool], error: Exception) -> T:
    """The first result of `read` that is valid. Raises `error` if none of `READ_TRIES` results is."""
    for _ in range(READ_TRIES):
        if is_valid(result := read()):
            return result
    raise error


def read_until_stable(read: Callable[[], bytes], name: str, is_valid: Callable[[bytes], bool] | None = None) -> bytes:
    """The first result of `read` that is valid, or that has come twice and so is what the store really holds.

    Raises a StorageError about `name` if there is no such result in `READ_TRIES` reads.
    """
    seen: list[bytes] = []

    def is_stable(data: bytes) -> bool:
        seen.append(data)
        return data in seen[:-1] or bool(is_valid and is_valid(data))

    error = StorageError(f"{name}: every read gives other bytes. Check the network, and try again.")
    return read_until_valid(read, is_stable, error)


def read_checked(span: Span, checksum: int) -> bytes:
    """Reads a range of a work file. Raises StorageError if no read of it has this CRC32C."""
    return read_until_valid(
        lambda: store(span.url).read(span.url, span.offset, span.size),
        lambda data: crc32c(data) == checksum,
        StorageError(f"{span.url} is damaged. Run the same command again: it makes that file anew."),
    )


def holds(url: str, size: int, checksum: int) -> bool:
    """Whether the file exists with this size and CRC32C. It is read only if the store does not know its CRC32C."""
    found = stat(url)
    if found is None or found.size != size:
        return False
    return checksum == (store(url).checksum(url, size) if found.crc32c is None else found.crc32c)


def save(url: str, value: Any, writing: Writing = Writing.DURABLE) -> None:
    """Stores a dataclass as JSON with a checksum, as a record of finished work."""
    write(url, serial.seal(value), writing)


def load(url: str, kind: type[T]) -> T | None:
    """Reads what `save` stored. Returns None if it is missing or damaged, so that its work is done again."""
    data = store(url).read_all(url)
    if data is not None:
        with suppress(ValueError):
            return serial.unseal(kind, data)
    return None


def _connect(scheme: str, url: str) -> ObjectStore:
    if scheme == "gs":
        from beam_pipeline.storage.gcs import GcsStore

        return GcsStore()
    if scheme == "s3":
        try:
            from beam_pipeline.storage.s3 import S3Store
        except ImportError as error:
            raise UsageError(f"{url}: s3:// needs the `s3` extra. Run: pip install boto3") from error
        return S3Store()
    raise UsageError(f"{urls.display(url)}: {scheme}:// can only be an input. Use a path, gs:// or s3://.")


def _forget_clients() -> None:
    global _clients_lock
    _clients.clear()
    _clients_lock = threading.Lock()


# A forked child, such as a DataLoader worker, must not share its parent's connections.
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_forget_clients)
