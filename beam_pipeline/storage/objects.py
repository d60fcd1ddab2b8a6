"""What object stores have in common: buckets, whole-object uploads and conditional writes."""

import io
import tempfile
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import NO_SPACE, NotFound, SourceChanged, StorageError
from beam_pipeline.storage.base import CHUNK_BYTES, Sink, Stat, Store, Writing, too_short
from beam_pipeline.storage.retries import Transient, retrying

# A refusal names an account, a permission and a resource, often before it gives the reason.
_MAX_QUOTED_CHARACTERS = 800


class PreconditionFailed(Exception):
    """The object is not in the state that the request named."""


class Refused(StorageError):
    """The server refused a request, and would do so again."""


class NoCredentials(Refused):
    """The server refused a request that was sent anonymously, since no credentials were found."""


class Unsupported(StorageError):
    """The server lacks a feature that the request uses."""


class ObjectStore(Store):
    """The base of GCS and S3. It builds `create` and `swap` from an upload and a delete that take conditions."""

    # Set once a request has failed with NoCredentials. The store is then replaced by one that looks for them again.
    needs_credentials = False

    @abstractmethod
    def upload(self, url: str, file: IO[bytes], size: int, checksum: int, replaces: str | None = None) -> None:
        """Uploads `file` from its start.

        With `replaces`, raises PreconditionFailed unless the object has that version. "" requires that there is no
        object.
        """

    @abstractmethod
    def delete_version(self, url: str, version: str) -> None:
        """Deletes the object if it has this version. Else raises PreconditionFailed or NotFound."""

    @abstractmethod
    def list_page(self, folder: str, name_prefix: str, token: str | None) -> tuple[list[Stat], str | None]:
        """One page of a listing, and the next page's token. That is None before the first page and after the last."""

    def walk_with_folders(self, folder: str, name_prefix: str = "") -> Iterator[Stat]:
        token, used = None, set[str | None]()
        while token not in used:
            used.add(token)
            stats, token = self.list_page(folder, name_prefix, token)
            yield from stats
            if token is None:
                return
        raise StorageError(
            f"{folder}: the server's listing never ends, since it repeats a page. Use another server, or a disk."
        )

    @contextmanager
    def create(self, url: str, writing: Writing = Writing.DURABLE) -> Iterator[Sink]:
        # Spooled first, so that the upload can state its checksum and be repeated from the start.
        try:
            with tempfile.SpooledTemporaryFile(CHUNK_BYTES) as spool:
                sink = Sink(spool.write)
                yield sink
                self.upload(url, spool, sink.size, sink.crc32c)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            raise StorageError(
                f"{tempfile.gettempdir()}: {error.strerror}, while holding {url} for upload. "
                "Free some space there, or set TMPDIR."
            ) from error

    def read_all(self, url: str) -> bytes | None:
        return self._snapshot(url)[1]

    def swap(self, url: str, old: bytes | None, new: bytes | None) -> bool:
        stat, content = self._snapshot(url) if old is not None else (None, None)
        if content != old:
            return False
        try:
            if new is not None:
                self.upload(url, io.BytesIO(new), len(new), crc32c(new), replaces=stat.version if stat else "")
            elif stat:
                self.delete_version(url, stat.version)
        except (PreconditionFailed, NotFound) as refusal:
            if isinstance(refusal, NotFound) and not stat:  # No object was expected: the bucket is missing.
                raise
            # An earlier try of this write may have succeeded and lost its response. The content shows that, but a
            # missing object does not show who deleted it.
            return new is not None and self.read_all(url) == new
        return True

    def _snapshot(self, url: str) -> tuple[Stat | None, bytes | None]:
        """A small object's status and the content of that same version, or two Nones if it is missing.

        The content is checked against the store's CRC32C, or where there is none, against a second read.
        """

        def attempt() -> tuple[Stat | None, bytes | None]:
            stat = self.stat(url)
            if stat is None:
                return None, None
            try:
                content = self.read(url, 0, stat.size, stat.version)
                if stat.crc32c is None:
                    intact = content == self.read(url, 0, stat.size, stat.version)
                else:
                    intact = crc32c(content) == stat.crc32c
            except (SourceChanged, NotFound) as error:
                raise Transient("it keeps changing") from error
            if not intact:
                raise Transient("the bytes that arrived are not those stored")
            return stat, content

        return retrying(url, attempt)


def common_error(url: str, status: int) -> Exception | None:
    """The exception for an HTTP status that means the same on every store, or None for any other status."""
    if status == 404:
        return NotFound(f"{url}: no such object or bucket (HTTP 404). Check the name.")
    if status == 412:
        return PreconditionFailed()
    return too_short(url) if status == 416 else None


def quoted(server_text: str) -> str:
    """The server's own words as a sentence to append to a message, on one line. Empty if it gave none."""
    text = shorten(" ".join(server_text.split()), _MAX_QUOTED_CHARACTERS)
    return f' The server says: "{text}"' if text else ""


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the object's name."""
    bucket, _, name = url.partition("://")[2].partition("/")
    return bucket, name


def listing_prefix(folder: str, name_prefix: str) -> tuple[str, str]:
    """The bucket, and the prefix of object names to list in it."""
    bucket, name = split_url(folder)
    return bucket, (name.rstrip("/") + "/" if name else "") + name_prefix
