"""`Store`, the interface that disks, GCS and S3 implement, and the values that it takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto

from beam_pipeline.base.checksums import Buffer, crc32c
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.errors import NotFound, ShortFile
from beam_pipeline.storage import urls

CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Stat:
    """What a store knows of one file without reading it. `crc32c` is None if the store does not record it."""

    url: str
    size: int
    # A generation, an ETag, or a file's size, times and inode. A read that names one fails if the file has changed.
    version: str = ""
    crc32c: int | None = None

    @property
    def stable_version(self) -> str:
        """The version as a fingerprint uses it.

        For a file on a disk, it leaves out the change time and the inode, which a restore or a `chmod` alters too.
        """
        return self.version.partition(" ")[0] if urls.is_local(self.url) else self.version


@dataclass(frozen=True)
class Span:
    """A range of bytes in a file."""

    url: str
    offset: int
    size: int


@dataclass(frozen=True)
class Upload:
    """A multipart upload that is neither complete nor aborted. Its writer may be running or dead."""

    url: str
    id: str


class Writing(Enum):
    """How a file gets to a disk. In a bucket, every file is durable.

    Each sync stalls the disk for all workers. So work that is checked before it is used goes without one, although a
    power cut may then lose or damage it.
    """

    # Bypasses the page cache, and is synced.
    DURABLE = auto()
    # Bypasses the page cache, and is synced only by `Store.sync`, or when `Store.copy` gives it another name.
    UNSYNCED = auto()
    # Uses the page cache, for work that is never published and may be deleted before it reaches the disk.
    CACHED = auto()


def too_short(url: str) -> ShortFile:
    """The error for a file that ends before the range that was asked for."""
    return ShortFile(f"{url} is shorter than it should be.")


class Sink:
    """A file that is being written. It keeps the size and the CRC32C of what it has been given so far."""

    def __init__(self, write: Callable[[Buffer], object]) -> None:
        self._write = write
        self.size = 0
        self.crc32c = 0

    def write(self, data: Buffer) -> None:
        self._write(data)
        self.size += len(data)
        self.crc32c = crc32c(data, self.crc32c)


class Store(ABC):
    """A place that holds files. Methods take whole URLs, raise only this package's errors, and are safe to repeat."""

    @abstractmethod
    def stat(self, url: str) -> Stat | None:
        """The file's size and version, or None if there is no such file. A folder is not a file."""

    @abstractmethod
    def walk_with_folders(self, folder: str, name_prefix: str = "") -> Iterator[Stat]:
        """Like `walk`, and also yields folders and their placeholder objects. Their URLs end in a slash."""

    @abstractmethod
    def read(self, url: str, offset: int, size: int, version: str = "") -> bytes:
        """Reads exactly `size` bytes. Raises NotFound, ShortFile, or SourceChanged if it no longer has `version`."""

    @abstractmethod
    def read_all(self, url: str) -> bytes | None:
        """A small file's content, or None where there is no such file."""

    @abstractmethod
    def create(self, url: str, writing: Writing = Writing.DURABLE) -> AbstractContextManager[Sink]:
        """Opens a file for writing, in a `with` block.

        The file appears, whole, when the block ends without an error. Otherwise nothing changes at `url`.
        """

    @abstractmethod
    def swap(self, url: str, old: bytes | None, new: bytes | None) -> bool:
        """Compare-and-swap: writes `new` only if the file holds `old`, and returns whether it did.

        None stands for no file, so this also creates and deletes atomically.
        """

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Copies a file within this store, atomically and durably."""

    @abstractmethod
    def delete(self, url: str) -> None:
        """Deletes a file. It is no error if the file is already gone."""

    def walk(self, folder: str, name_prefix: str = "") -> Iterator[Stat]:
        """Every file at any depth whose path below `folder` starts with `name_prefix`."""
        return (stat for stat in self.walk_with_folders(folder, name_prefix) if not stat.url.endswith("/"))

    def stream(self, url: str, offset: int, size: int, version: str = "") -> Iterator[Buffer]:
        """Reads a long range in chunks. A chunk is valid only until the next is asked for."""
        end = offset + size
        return ordered_map(
            lambda start: self.read(url, start, min(CHUNK_BYTES, end - start), version),
            range(offset, end, CHUNK_BYTES),
            width=3 if size > CHUNK_BYTES else 1,
        )

    def checksum(self, url: str, size: int) -> int:
        """Reads the first `size` bytes of a file, and returns their CRC32C."""
        crc = 0
        for chunk in self.stream(url, 0, size):
            crc = crc32c(chunk, crc)
        return crc

    def concatenate(self, parts: Sequence[Span], url: str) -> None:
        """Writes `parts`, which are in this store, end to end as one file. It appears whole or not at all."""
        with self.create(url) as sink:
            for part in parts:
                for chunk in self.stream(part.url, part.offset, part.size):
                    sink.write(chunk)

    def copy_all(self, pairs: Iterable[tuple[str, str]], *, durable: bool = True) -> None:
        """Like `copy`, for many small files, each given with its target. If `durable`, all are so once it returns."""
        for _ in ordered_map(lambda pair: self.copy(*pair), pairs):
            pass

    def names_in(self, folder: str) -> set[str]:
        """The names of the files and folders directly in `folder`."""
        return {stat.url[len(folder) + 1 :].partition("/")[0] for stat in self.walk(folder)}

    def delete_tree(self, folder: str) -> None:
        """Deletes all files below `folder`."""
        list(ordered_map(self.delete, [stat.url for stat in self.walk(folder)]))

    def delete_unfinished(self, url: str) -> None:  # noqa: B027
        """Deletes the temporary files that a killed `create` left on a disk, for URLs that start with `url`."""

    def sync(self, url: str) -> None:  # noqa: B027
        """Flushes a file to its disk, so that it survives a power cut. It is no error if the file is gone."""

    def open_uploads(self, folder: str) -> list[Upload]:
        """The uploads to files at any depth below `folder`. Empty if the store will not list them.

        Only S3 has such uploads. It bills their parts, which no listing of files shows.
        """
        return []

    def abort_upload(self, upload: Upload) -> None:  # noqa: B027
        """Discards an upload and its parts. It is no error if the upload has ended, or if the store refuses."""

    def remove_empty(self, *paths: str) -> None:  # noqa: B027
        """Removes those of these folders that are empty. Object stores have no folders, so do nothing."""

    def require(self, url: str) -> Stat:
        """Like `stat`, but raises NotFound if there is no such file."""
        stat = self.stat(url)
        if stat is None:
            raise NotFound(f"{url} does not exist.")
        return stat
