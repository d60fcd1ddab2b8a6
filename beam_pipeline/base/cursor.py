"""Reading an archive from front to back, from a stream or from storage, where it can jump over what is not needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from beam_pipeline.base.checksums import crc32c

# Fewer bytes than this are cheaper to read and drop than to jump over with a new request.
_MIN_JUMP_BYTES = 32 << 10


@dataclass(frozen=True)
class Checksum:
    """The CRC32C of one range of a file's bytes."""

    offset: int
    size: int
    crc32c: int


class Cursor:
    """A place in a stream of chunks, from which any number of bytes can be read. Reads are short only at the end.

    `reopen` gives the chunks from an offset on, which lets `skip` jump; a stream has none. With `keep_checksums`, the
    cursor keeps the CRC32C of every range of bytes that it has passed without a jump.
    """

    def __init__(
        self,
        chunks: Iterator[bytes],
        position: int = 0,
        reopen: Callable[[int], Iterator[bytes]] | None = None,
        keep_checksums: bool = False,
    ) -> None:
        self.position = position
        self.reopen = reopen
        self._chunks = chunks
        self._keep_checksums = keep_checksums
        # The current chunk, and the offset of `position` within it.
        self._chunk, self._at = b"", 0
        self.restart_checksums()

    def restart_checksums(self) -> None:
        """Drops the checksums so far, and starts new ones here."""
        self._ranges: list[Checksum] = []
        self._start_range()

    def checksums(self) -> tuple[Checksum, ...]:
        """The checksums of the ranges passed so far. There are none without `keep_checksums`."""
        return (*self._ranges, self._current_range()) if self._keep_checksums else ()

    def read(self, size: int) -> bytes:
        if self._at + size > len(self._chunk):
            return b"".join(self._pieces(size))
        self._at, self.position = self._at + size, self.position + size
        return self._chunk[self._at - size : self._at]

    def rest_of_chunk(self) -> bytes:
        """Reads the rest of the current chunk, or else the next one. Returns no bytes only at the end."""
        if self._at >= len(self._chunk) and not self._next_chunk():
            return b""
        return self.read(len(self._chunk) - self._at)

    def buffered(self) -> tuple[bytes, int]:
        """The current chunk, and the offset of `position` within it. Nothing is read."""
        return self._chunk, self._at

    def give_back(self, data: bytes) -> None:
        """Makes bytes that were read too early the next to be read. Not with `keep_checksums`."""
        self._chunk, self._at = data + self._chunk[self._at :], 0
        self.position -= len(data)

    def crc_of(self, size: int) -> int:
        """Reads `size` bytes, and returns only their CRC32C."""
        crc = 0
        for piece in self._pieces(size):
            crc = crc32c(piece, crc)
        return crc

    def skip(self, size: int) -> None:
        """Moves on by `size` bytes. The last is always read, so `position` falls short if the archive ends early."""
        beyond = self._at + size - len(self._chunk)
        if beyond <= 0:
            self._at, self.position = self._at + size, self.position + size
            return
        if self.reopen and beyond > _MIN_JUMP_BYTES:
            if self._keep_checksums:
                self._ranges.append(self._current_range())
            self.position += size - 1
            size = 1
            self._chunks = self.reopen(self.position)
            self._chunk, self._at = b"", 0
            self._start_range()
        for _ in self._pieces(size):
            pass

    def _pieces(self, size: int) -> Iterator[memoryview]:
        while size and (self._at < len(self._chunk) or self._next_chunk()):
            piece = memoryview(self._chunk)[self._at : self._at + size]
            self._at += len(piece)
            self.position += len(piece)
            size -= len(piece)
            yield piece

    def _next_chunk(self) -> bool:
        self._update_checksum()
        self._chunk = next(filter(None, self._chunks), b"")
        self._at = self._summed = 0
        return bool(self._chunk)

    def _start_range(self) -> None:
        self._range_start, self._range_crc = self.position, 0
        self._summed = self._at  # How much of the current chunk `_range_crc` includes.

    def _current_range(self) -> Checksum:
        self._update_checksum()
        return Checksum(self._range_start, self.position - self._range_start, self._range_crc)

    def _update_checksum(self) -> None:
        if self._keep_checksums:
            self._range_crc = crc32c(memoryview(self._chunk)[self._summed : self._at], self._range_crc)
        self._summed = self._at
