"""Bulk reads and writes that bypass the page cache, where the file system allows it.

Output is written once and is often larger than memory. Direct writes cost almost no CPU and overlap with converting
the next images, and the check then reads the disk itself rather than memory.
"""

import errno
import mmap
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np

from beam_pipeline.base.checksums import Buffer

_PAGE_BYTES = max(4096, mmap.PAGESIZE)
_BUFFER_BYTES = 10 << 20  # Holds one checksummed block of a binary made with the default recipe.
_MIN_DIRECT_WRITE_BYTES = 256 << 10
_MIN_BYTES_TO_RELEASE_GIL = 512 << 10

# Fresh memory costs a page fault for every 4 kB, so buffers are reused. The list grows to the peak number in use.
_spare_buffers: list[memoryview] = []


@contextmanager
def _aligned_buffer() -> Iterator[memoryview]:
    """Lends a buffer that starts at a page boundary, as direct I/O requires."""
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        memory = mmap.mmap(-1, _BUFFER_BYTES, flags=mmap.MAP_PRIVATE)
        # With huge pages, a transfer has a few pieces and not thousands. A virtual disk is then over twice as fast.
        with suppress(AttributeError, OSError):  # Only Linux has them, and not every build of it.
            memory.madvise(mmap.MADV_HUGEPAGE)
        buffer = memoryview(memory)
    try:
        yield buffer
    finally:
        _spare_buffers.append(buffer)


class _File:
    """One file opened twice: with the page cache, and with direct I/O for as long as the file system accepts that."""

    def __init__(self, path: str, flags: int) -> None:
        self.cached = os.open(path, flags, 0o666)
        try:
            self.direct = os.open(path, flags & ~(os.O_CREAT | os.O_EXCL) | os.O_DIRECT)
        except (AttributeError, OSError):  # The platform or the file system has no O_DIRECT.
            self.direct = self.cached

    def read(self, into: memoryview, offset: int) -> int:
        try:
            return os.preadv(self.direct, [into], offset)
        except OSError as error:
            self._fall_back(error)
            return self.read(into, offset)

    def write(self, data: memoryview, offset: int, direct: bool) -> None:
        while data:
            try:
                written = os.pwrite(self.direct if direct else self.cached, data, offset)
            except OSError as error:
                self._fall_back(error)
            else:
                data, offset = data[written:], offset + written

    def _fall_back(self, error: OSError) -> None:
        """Switches to the page cache if `error` is a refusal of direct I/O. Raises any other error."""
        if error.errno != errno.EINVAL or self.direct == self.cached:
            raise error
        os.close(self.direct)
        self.direct = self.cached

    def close(self) -> None:
        for descriptor in {self.cached, self.direct}:
            os.close(descriptor)


class Writer:
    """Writes consecutive bytes to a file, starting at any offset.

    Whole pages are written directly. A partial page at either end may be shared with another writer, so it goes through
    the page cache.
    """

    def __init__(self, file: _File, buffer: memoryview, offset: int) -> None:
        self._file, self._buffer = file, buffer
        # The unwritten bytes are buffer[_start:_end], and buffer[0] belongs at the file's offset `_base`.
        self._start = self._end = offset % _PAGE_BYTES
        self._base = offset - self._start

    def write(self, data: Buffer) -> None:
        rest = memoryview(data)
        while rest:
            taken = min(len(rest), _BUFFER_BYTES - self._end)
            if taken < _MIN_BYTES_TO_RELEASE_GIL:
                self._buffer[self._end : self._end + taken] = rest[:taken]
            else:  # NumPy copies without the GIL.
                np.copyto(np.asarray(self._buffer[self._end : self._end + taken]), np.asarray(rest[:taken]))
            self._end, rest = self._end + taken, rest[taken:]
            if self._end == _BUFFER_BYTES:
                self.flush()
                self._base, self._start, self._end = self._base + _BUFFER_BYTES, 0, 0

    def flush(self) -> None:
        start, end = self._start, self._end
        aligned_start, aligned_end = _round_up_to_page(start), end - end % _PAGE_BYTES
        if aligned_end - aligned_start < _MIN_DIRECT_WRITE_BYTES:
            self._write_range(start, end, direct=False)
        else:
            self._write_range(start, aligned_start, direct=False)
            self._write_range(aligned_start, aligned_end, direct=True)
            self._write_range(aligned_end, end, direct=False)

    def _write_range(self, start: int, end: int, *, direct: bool) -> None:
        self._file.write(self._buffer[start:end], self._base + start, direct)


def _round_up_to_page(size: int) -> int:
    return (size + _PAGE_BYTES - 1) // _PAGE_BYTES * _PAGE_BYTES


@contextmanager
def writing(path: str, offset: int = 0, *, create: bool, durable: bool) -> Iterator[Writer]:
    """Opens a new file, or an existing one at `offset`. If `durable`, it is synced when the block ends."""
    with closing(_File(path, os.O_WRONLY | (os.O_CREAT | os.O_EXCL if create else 0))) as file:
        with _aligned_buffer() as buffer:
            writer = Writer(file, buffer, offset)
            yield writer
            writer.flush()
        if durable:
            os.fsync(file.cached)


def reading(path: str, offset: int, size: int) -> Iterator[memoryview]:
    """Yields a range of a file in chunks, each overwritten by the next. Raises EOFError if the file ends early."""
    end = offset + size
    with closing(_File(path, os.O_RDONLY)) as file, _aligned_buffer() as buffer:
        while offset < end:
            skip = offset % _PAGE_BYTES
            wanted = min(_BUFFER_BYTES, _round_up_to_page(skip + end - offset))
            stop = min(file.read(buffer[:wanted], offset - skip), skip + end - offset)
            if stop <= skip:
                raise EOFError
            yield buffer[skip:stop]
            offset += stop - skip
