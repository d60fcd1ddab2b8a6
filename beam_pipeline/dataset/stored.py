"""Keeping the graph's elements small: a large value lies in the work folder, and an element refers to it."""

import bz2
import hashlib
import pickle
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from beam_pipeline import storage
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import NotFound, StorageError

T = TypeVar("T")

# Below the work folder. Each file's name starts with the build's key.
FOLDER = "state"

_HASH_BYTES = 16


class Stored(NamedTuple, Generic[T]):
    """Refers to a value in the work folder by the hash of its pickle.

    The hash travels inside the graph, and bytes that do not have it are never unpickled. So damage is noticed, and
    whoever can write to the work folder still cannot make a worker run code.

    It is a tuple because that pickles smaller, and a stage may gather thousands.
    """

    hash: bytes

    def load(self, space: Workspace) -> T:
        """Reads the value. Raises StorageError if its file is gone or damaged."""
        return _read(_url(space, self.hash), self.hash)

    def load_shared(self, space: Workspace) -> T:
        """Like `load`, for a value that many jobs need: a worker keeps it.

        Its first few jobs may each read it. With a lock, one stalled read would hold up every build in the process.
        """
        return _read_and_keep(_url(space, self.hash), self.hash)


@dataclass(frozen=True)
class Packed(Generic[T]):
    """A value that is compressed inside its element, because it is needed before there is a work folder."""

    data: bytes

    def unpack(self) -> T:
        return pickle.loads(bz2.decompress(self.data))


def store(space: Workspace, value: T) -> Stored[T]:
    """Writes a value to the work folder. Doing so twice does no harm. It needs no sync: every run writes it anew."""
    data = pickle.dumps(value)
    stored: Stored[T] = Stored(_hash(data))
    storage.write(_url(space, stored.hash), data, storage.Writing.CACHED)
    return stored


def pack(value: T) -> Packed[T]:
    return Packed(bz2.compress(pickle.dumps(value)))


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_HASH_BYTES]


def _url(space: Workspace, hash: bytes) -> str:
    return space.url(FOLDER, f"{space.build_key}-{hash.hex()}.pickle")


def _read(url: str, hash: bytes) -> Any:
    def read() -> bytes:
        if (data := storage.store(url).read_all(url)) is None:
            raise NotFound(f"{url} does not exist.")
        return data

    damaged = StorageError(f"{url} is damaged. Run the same command again: it makes that file anew.")
    return pickle.loads(storage.read_until_valid(read, lambda data: _hash(data) == hash, damaged))


# A stage needs two at most: the conversion, and the placed tasks.
_read_and_keep = lru_cache(maxsize=2)(_read)
