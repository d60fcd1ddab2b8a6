"""Bytes that are read by range, as the seekable file that libraries expect."""

import io
from collections.abc import Callable


class RangeFile(io.RawIOBase):
    """A read-only file of `size` bytes. `read(offset, size)` gives them, and is never asked beyond the end."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._position = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("a place before the start of the file")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._position)
        size = left if size < 0 else min(size, left)
        data = self._read(self._position, size) if size else b""
        self._position += len(data)
        return data
