"""CRC32C checksums, and arithmetic on them.

CRC32C is used because it is fast, because GCS reports it, and because the checksums of adjacent blocks combine into
that of the whole file without reading it again.
"""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TypeAlias

import fastcrc

Buffer: TypeAlias = bytes | bytearray | memoryview

_POLYNOMIAL = 0x82F63B78
_ONE = 1 << 31  # Polynomials are stored bit-reversed, as in the CRC itself.
# Unlike google-crc32c, fastcrc releases the GIL for any buffer of 16 KiB or more. For a buffer the size of one record,
# getting the GIL back takes longer than the checksum, so such a buffer is passed in smaller pieces.
_MAX_BYTES_WITH_GIL = (16 << 10) - 128
_MIN_BYTES_TO_RELEASE_GIL = 256 << 10


def crc32c(data: Buffer, start: int = 0) -> int:
    """The checksum of `data`, continuing from the checksum `start` of what came before."""
    if len(data) <= _MAX_BYTES_WITH_GIL or len(data) >= _MIN_BYTES_TO_RELEASE_GIL:
        return fastcrc.crc32.iscsi(data, start)
    view = memoryview(data)
    for at in range(0, len(view), _MAX_BYTES_WITH_GIL):
        start = fastcrc.crc32.iscsi(view[at : at + _MAX_BYTES_WITH_GIL], start)
    return start


def combine(blocks: Iterable[tuple[int, int]]) -> int:
    """The checksum of joined blocks, from the (checksum, size) of each."""
    total = 0
    for checksum, size in blocks:
        total = _multiply(_shift_by(size), total) ^ checksum
    return total


def of_appended(before: int, after: int, size: int) -> int:
    """The checksum of the last `size` bytes, from the running checksum before and after them."""
    return _multiply(_shift_by(size), before) ^ after


def _multiply(left: int, right: int) -> int:
    """The product of two polynomials over GF(2), modulo the CRC's polynomial."""
    product = 0
    while left:
        if left & _ONE:
            product ^= right
        left = (left << 1) & 0xFFFFFFFF
        right = (right >> 1) ^ (_POLYNOMIAL if right & 1 else 0)
    return product


@cache
def _shift_by_power_of_two(exponent: int) -> int:
    """The factor that appending 2 ** `exponent` bytes applies to a checksum."""
    if exponent == 0:
        return _ONE >> 8
    half = _shift_by_power_of_two(exponent - 1)
    return _multiply(half, half)


@lru_cache(maxsize=256)
def _shift_by(size: int) -> int:
    """The factor that appending `size` bytes applies to a checksum."""
    factor = _ONE
    for exponent in range(size.bit_length()):
        if size >> exponent & 1:
            factor = _multiply(factor, _shift_by_power_of_two(exponent))
    return factor
