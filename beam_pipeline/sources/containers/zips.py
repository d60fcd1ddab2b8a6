"""Zip and zip64: `zipfile` reads the directory, and each entry is later fetched by its own range."""

import lzma
import posixpath
import re
import stat
import struct
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import inflate64
from isal import isal_zlib

from beam_pipeline.base.concurrency import REQUESTS_IN_FLIGHT, ordered_map
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import MEMBER_BYTES
from beam_pipeline.base.ranges import RangeFile
from beam_pipeline.base.wording import shorten
from beam_pipeline.sources import compression, extents, names
from beam_pipeline.sources.containers.base import Container, OpenArchive
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Damage, Entry

MAGICS = (b"PK\x03\x04", b"PK\x05\x06")

_METHODS = {8: "deflate", 12: "bzip2", 93: "zstd"}
_STORED, _DEFLATE64, _LZMA = 0, 9, 14
_DEFLATE64_PIECE_BYTES = 1024  # They unpack to about 30 MB at most.
# A local header has a fixed part, and then a name and an extra field of any length that fits in two bytes.
_FIXED_HEADER_BYTES = 30
_MAX_LOCAL_HEADER_BYTES = _FIXED_HEADER_BYTES + 2 * 0xFFFF
_MAX_LINK_BYTES = 4096
_MIN_DIRECTORY_ROW_BYTES = 46
_USUAL_IMAGE_BYTES = 16 << 20
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


def _entries(archive: OpenArchive) -> Iterator[Entry]:
    """The directory's files and links, in stored order. Of their content, only links and labels are read."""
    whole = archive.extents
    try:
        listed, directory = read_directory(
            partial(extents.read_confirmed, whole), extents.total(whole), archive.check_size
        )
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, OverflowError, struct.error) as error:
        raise Damage(f"the zip directory at its end is missing or damaged ({error})") from error
    _check_unpacked_size(listed, archive)
    # Each entry ends where the next starts, and the last at the directory.
    ends = [*(info.header_offset for info in listed), directory][1:]

    def files() -> Iterator[tuple[zipfile.ZipInfo, Entry]]:
        for info, end in zip(listed, ends, strict=True):
            name = _name(info, archive)
            if name.endswith(("/", "\\")):
                archive.on_folder(name)
            else:
                yield info, _entry(info, name, end)

    has_small_reads = any(info.filename.lower().endswith(".cls") for info in listed)
    width = REQUESTS_IN_FLIGHT if has_small_reads and extents.is_remote(whole) else 1
    return ordered_map(lambda pair: _with_content(*pair, whole), files(), width)


def read_directory(
    read: Callable[[int, int], bytes], size: int, check_size: Callable[[int, str], None]
) -> tuple[list[zipfile.ZipInfo], int]:
    """The rows of a zip's directory in stored order, and its offset. Raises `zipfile`'s errors if it is damaged.

    `read(offset, length)` gives the zip's `size` bytes. `check_size` is that of `OpenArchive`.
    """

    def checked_read(offset: int, length: int) -> bytes:
        # `zipfile` takes the whole directory in one read, and makes an object of each row.
        check_size(length // _MIN_DIRECTORY_ROW_BYTES * MEMBER_BYTES, "its directory")
        return read(offset, length)

    with zipfile.ZipFile(RangeFile(checked_read, size)) as file:
        return sorted(file.infolist(), key=lambda info: info.header_offset), file.start_dir


def unpack(chunks: Iterator[bytes], length: int, checksum: int) -> Iterator[bytes]:
    """An entry's content, from the bytes that start with its local header. Raises `Damage` if its CRC-32 differs."""
    cursor = Cursor(chunks)
    header = cursor.read(_FIXED_HEADER_BYTES)
    if len(header) < _FIXED_HEADER_BYTES or not header.startswith(MAGICS[0]):
        raise Damage("its header in the zip is damaged")
    method, name_bytes, extra_bytes = struct.unpack("<8xH16xHH", header)
    cursor.skip(name_bytes + extra_bytes)
    crc, left = 0, length
    content = _content(cursor, method) if length else iter(())
    for data in content:
        data = data[:left]
        crc, left = isal_zlib.crc32(data, crc), left - len(data)
        yield data
        if not left:
            break
    if left or crc != checksum:
        raise Damage("its CRC in the zip does not match")


def _check_unpacked_size(listed: Sequence[zipfile.ZipInfo], archive: OpenArchive) -> None:
    """Limits a zip to the same ratio as a compressed tar. No entry is ever unpacked past the size that it states.

    Images are unpacked one at a time, and blank ones compress by any ratio, so only unusually large ones count. One
    past --max-member-bytes is a bad image, and stays packed.
    """
    counting = [
        info
        for info in listed
        if not names.is_image(info.filename) or _USUAL_IMAGE_BYTES < info.file_size <= archive.limits.max_member_bytes
    ]
    if counting:
        largest = max(counting, key=lambda info: info.file_size)
        part = f"files of up to {largest.file_size:,} bytes, such as {shorten(largest.filename)}"
        archive.check_size(sum(info.file_size for info in counting), part)


def _content(cursor: Cursor, method: int) -> Iterator[bytes]:
    if method == _STORED:
        return iter(cursor.rest_of_chunk, b"")
    if method == _DEFLATE64:
        return _inflate64(cursor)
    if method == _LZMA:
        # Zip's header becomes that of a .lzma file: the same 5 bytes of settings, and 8 that mean "length unknown".
        cursor.give_back(cursor.read(9)[4:] + b"\xff" * 8)
        decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, compression.MAX_LZMA_MEMORY_BYTES)
        return compression.one_stream(cursor, decompressor, "lzma")
    if method not in _METHODS:
        raise Damage(f"it is packed with zip method {method}; pack it with deflate")
    return compression.one_stream(cursor, compression.DECOMPRESSORS[_METHODS[method]](), _METHODS[method])


def _name(info: zipfile.ZipInfo, archive: OpenArchive) -> str:
    """Unless an entry is flagged as UTF-8, `zipfile` takes it for cp437. macOS and Linux do not set that flag."""
    with suppress(UnicodeEncodeError):  # A later Python has found the name in an extra field.
        if not info.flag_bits & _UTF8_NAME:
            return archive.decode_name(info.filename.encode("cp437"), "cp437")
    return info.filename


def _inflate64(cursor: Cursor) -> Iterator[bytes]:
    """Deflate64, which Windows uses for large zips. The library cannot bound its output, so it is fed small pieces."""
    inflater = inflate64.Inflater()
    while not inflater.eof and (packed := cursor.read(_DEFLATE64_PIECE_BYTES)):
        try:
            yield inflater.inflate(packed)
        except ValueError as error:
            raise Damage(f"its deflate64 data is damaged before packed byte {cursor.position:,} ({error})") from error


def _entry(info: zipfile.ZipInfo, name: str, end: int) -> Entry:
    """The entry for one row of the directory. Its stored bytes run from its local header up to `end` at most."""
    size = min(end - info.header_offset, info.compress_size + _MAX_LOCAL_HEADER_BYTES)
    if info.header_offset < 0 or size < _FIXED_HEADER_BYTES or info.file_size >= 2**60:
        raise Damage(f"its directory gives {name} an impossible place, byte {info.header_offset:,}")
    problem = "it is encrypted; pack it without a password" if info.flag_bits & _ENCRYPTED else ""
    return Entry(names.clean(name), info.header_offset, size, info.file_size, info.CRC, problem=problem)


def _with_content(info: zipfile.ZipInfo, entry: Entry, whole: Sequence[Extent]) -> Entry:
    """The entry with its target if it is a link, or with its label if it is a `.cls` file."""
    is_link = stat.S_ISLNK(info.external_attr >> 16) and entry.length <= _MAX_LINK_BYTES
    if entry.problem or not (is_link or names.holds_label(entry.name, entry.length)):
        return entry
    stored = extents.read(whole, entry.offset, min(entry.size, 2 * _MAX_LOCAL_HEADER_BYTES))
    text = names.decode(b"".join(unpack(iter([stored]), entry.length, entry.checksum)))
    if is_link:
        return entry._replace(link=posixpath.normpath(posixpath.join(names.folder(entry.name), text)))
    return entry._replace(label=text)


CONTAINER = Container(
    name="zip",
    extension=re.compile(r"\.zip$", re.IGNORECASE),
    recognises=lambda head, folder: head.startswith(MAGICS),
    entries=_entries,
    noun="a zip",
    unpack=unpack,
)
