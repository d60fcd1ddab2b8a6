"""The records of a stored zip64 file, as PKWARE's APPNOTE describes them.

`zipfile` writes a zip from start to end in one process. Here many tasks write its members.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

_ZIP64_VERSION = 45
_IN_EXTRA = 0xFFFFFFFF  # In place of a size or an offset that the zip64 field has.
_DATE = 0x21  # 1 January 1980, the earliest.
# The flag of a member whose CRC-32 and size follow its data.
_HAS_DESCRIPTOR = 8
_REGULAR_FILE = 0o100644 << 16
_MADE_ON_UNIX = 3 << 8


class Member(NamedTuple):
    """One file in the zip. Its name is ASCII, and `offset` is that of its local header."""

    name: str
    size: int
    crc32: int
    offset: int = 0
    # Whether its header is written before its CRC-32 is known. `descriptor` must then follow its data.
    has_descriptor: bool = False


def local_header(member: Member) -> bytes:
    """What comes before a member's data. Its length depends on the name alone."""
    size, crc32 = (0, 0) if member.has_descriptor else (member.size, member.crc32)
    extra = struct.pack("<2H2Q", 1, 16, size, size)
    return b"PK\3\4" + _shared_fields(member, crc32, extra) + member.name.encode() + extra


def descriptor(member: Member) -> bytes:
    return b"PK\7\x08" + struct.pack("<I2Q", member.crc32, member.size, member.size)


def directory(members: Sequence[Member], offset: int) -> bytes:
    """All that follows the last member, which ends at `offset`."""
    entries, count = b"".join(map(_entry, members)), len(members)
    versions = (_MADE_ON_UNIX | _ZIP64_VERSION, _ZIP64_VERSION)
    end_of_zip64 = b"PK\6\6" + struct.pack("<Q2H2I4Q", 44, *versions, 0, 0, count, count, len(entries), offset)
    locator = b"PK\6\7" + struct.pack("<IQI", 0, offset + len(entries), 1)
    end = b"PK\5\6" + struct.pack("<4H2IH", 0, 0, 0xFFFF, 0xFFFF, _IN_EXTRA, _IN_EXTRA, 0)
    return entries + end_of_zip64 + locator + end


def _entry(member: Member) -> bytes:
    extra = struct.pack("<2H3Q", 1, 24, member.size, member.size, member.offset)
    start = b"PK\1\2" + struct.pack("<H", _MADE_ON_UNIX | _ZIP64_VERSION) + _shared_fields(member, member.crc32, extra)
    return start + struct.pack("<3H2I", 0, 0, 0, _REGULAR_FILE, _IN_EXTRA) + member.name.encode() + extra


def _shared_fields(member: Member, crc32: int, extra: bytes) -> bytes:
    """What a local header and an entry of the directory both have."""
    flags, lengths = _HAS_DESCRIPTOR * member.has_descriptor, (len(member.name), len(extra))
    return struct.pack("<5H3I2H", _ZIP64_VERSION, flags, 0, 0, _DATE, crc32, _IN_EXTRA, _IN_EXTRA, *lengths)
