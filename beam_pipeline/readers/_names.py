"""Millions of names in two buffers.

A forked worker copies every page of a list of strings, just by counting references. It shares these.
"""

from array import array


class Names:
    def __init__(self) -> None:
        self._text, self._bounds = bytearray(), array("q", [0])

    def append(self, name: str) -> None:
        self._text += name.encode()
        self._bounds.append(len(self._text))

    def buffers(self) -> tuple[bytearray, "array[int]"]:
        """All that it holds, for a digest."""
        return self._text, self._bounds

    def __getitem__(self, position: int) -> str:
        return self._text[self._bounds[position] : self._bounds[position + 1]].decode()
