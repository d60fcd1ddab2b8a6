"""Tar headers: ustar, GNU and PAX.

`tarfile` cannot start in the middle of an archive, and mistakes a truncation, a bad header or a second archive for
the end. Here every byte must be a header, a member's data or the zeros that close an archive.

A writer closes a tar with two blocks of zeros, and pads it to a whole number of records. Any other run of zeros
means that members are lost, as in a download that was given its full size and never finished.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from isal.isal_zlib import adler32

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.sources import names
from beam_pipeline.sources.containers.base import Container, OpenArchive
from beam_pipeline.sources.members import NO_CHECKSUM, Damage, Entry, ImageRun

BLOCK = 512

_USUAL_ENCODING = "latin-1"
_ZEROS = bytes(BLOCK)
_MAX_EXTENSION_BYTES = 16 << 20
_MAX_EXTENSION_KEYS = 10_000

# The fields of a header.
_NAME, _SIZE, _CHECKSUM, _LINK_NAME = slice(0, 100), slice(124, 136), slice(148, 156), slice(157, 257)
_MAGIC, _NAME_PREFIX = slice(257, 263), slice(345, 500)
_KIND = 156
# Where a GNU sparse header, and each block that continues it, says that another such block follows.
_SPARSE_CONTINUES, _SPARSE_BLOCK_CONTINUES = 482, slice(504, 505)

# The values of the field _KIND.
_SYMBOLIC_LINK, _SPARSE, _LONG_NAME, _LONG_LINK_NAME, _GLOBAL_EXTENSION = b"2SLKg"
_FILES = b"0\x007S"
_LINKS = b"12"
_FOLDERS = b"5D"
_WITHOUT_DATA = b"123456"  # Links, devices, folders and pipes.
_EXTENSIONS = b"LKxXg"  # Headers whose data belongs to the next header, such as a long name.

# The header of an image as nearly every program writes it. Its groups are the name, the size and the checksum.
_IMAGE_EXTENSIONS = "|".join(f"{extension}|{extension.upper()}" for extension in names.IMAGE_FORMATS).encode()
_ORDINARY_HEADER = re.compile(
    rb"(?=([^\0]{1,94}\.(?:%b))\0).{124}"  # A name that ends within its field.
    rb"([0-7]{11})[\0 ].{12}"
    rb"([0-7]{6}\0[ ])"
    rb"[0\0].{188}\0" % _IMAGE_EXTENSIONS,  # A regular file, without a name prefix.
    re.DOTALL,
)

# Record sizes in blocks, as `tar -b` takes them. Each one allowed is a further length of zeros that passes for padding,
# so the rare ones count only at the end of a file, and not where tars are joined.
_DEFAULT_RECORD = 20
_USUAL_RECORDS = {1, 10, _DEFAULT_RECORD, 126, *(2**power for power in range(4, 15))}
_FINAL_RECORDS = {*_USUAL_RECORDS, *range(1, 128)}
_END_MARKER_BYTES = 2 * BLOCK
_EMPTY_TAR_BYTES = _DEFAULT_RECORD * BLOCK
# `tar -A` pads twice, and truncating the padding loses nothing. So this much may end a file at any offset.
_MAX_UNALIGNED_PADDING = 2 * (_DEFAULT_RECORD + 1) * BLOCK
_MAX_PADDING = max(_FINAL_RECORDS) * BLOCK + _END_MARKER_BYTES + _EMPTY_TAR_BYTES


class _Header(NamedTuple):
    """What a header and the extended headers before it say about one member."""

    name: str
    kind: int
    size: int
    link: str
    sparse: bool


@dataclass
class _Walk:
    """A walk along the headers of one tar, or of several that are joined."""

    archive: OpenArchive
    # Where the current tar began, which its records count from. A walk that starts midway does not know at first.
    tar_start: int | None


def is_header(block: bytes) -> bool:
    """Whether the bytes start with a tar header, judging by its checksum."""
    if len(block) < BLOCK:
        return False
    try:
        stated = int(block[_CHECKSUM].strip(b" \0"), 8)
    except ValueError:
        return False
    # The checksum's own field counts as spaces.
    total = _sum(block[:BLOCK]) - sum(block[_CHECKSUM]) + 8 * ord(" ")
    # Some old programs summed signed bytes.
    return stated == total or stated == total - 256 * sum(byte > 127 for byte in block[:BLOCK])


def walk(archive: OpenArchive) -> Iterator[Entry]:
    """An entry for each member from the cursor on. One that is neither a file nor a link has no name."""
    return _walk(_Walk(archive, tar_start=0 if archive.cursor.position == 0 else None))


def walk_in_runs(archive: OpenArchive, stop: int | None = None) -> Iterator[Entry | ImageRun]:
    """Like `walk`, but several times as fast for small images, which come as runs. No run reaches past `stop`."""
    allows_runs = archive.limits.max_line_bytes >= _NAME.stop
    for entry in walk(archive):
        yield entry
        # After any other kind of file, a run is seldom long enough to pay.
        if allows_runs and names.is_image(entry.name) and (run := _image_run(archive, stop)):
            yield run


def _image_run(archive: OpenArchive, stop: int | None) -> ImageRun | None:
    """Moves the cursor past the ordinary images that lie whole in its current chunk, and returns them, if any.

    It reads nothing from storage, and raises nothing: whatever is unusual or damaged ends the run, and is for `walk`.
    """
    cursor = archive.cursor
    chunk, first = cursor.buffered()
    chunk_offset, at = cursor.position - first, first
    end = len(chunk) if stop is None else min(len(chunk), stop - chunk_offset)
    raw_names, offsets, sizes = [], [], []
    match = _ORDINARY_HEADER.match
    while header := match(block := chunk[at : at + BLOCK]):
        name, digits, stated = header.groups()
        size = int(digits, 8)
        following = at + BLOCK + size + -size % BLOCK
        if following > end or not block.isascii() or adler32(block, 0) & 0xFFFF != _sum_for(stated):
            break
        raw_names.append(name)
        offsets.append(chunk_offset + at + BLOCK)
        sizes.append(size)
        at = following
    if not raw_names:
        return None
    cursor.skip(at - first)
    found = names.clean_all(b"\0".join(raw_names).decode().split("\0"))
    checksums = [NO_CHECKSUM] * len(found)
    if archive.wants_checksum(found[0]):  # It says the same for every image.
        starts, view = (offset - chunk_offset for offset in offsets), memoryview(chunk)
        checksums = [crc32c(view[start : start + size]) for start, size in zip(starts, sizes, strict=True)]
    return ImageRun(found, offsets, sizes, checksums)


def _sum(block: bytes) -> int:
    """The sum of a block's bytes. The low half of Adler-32 is that modulo 65,521, which ASCII cannot reach."""
    return adler32(block, 0) & 0xFFFF if block.isascii() else sum(block)


@lru_cache(maxsize=4096)
def _sum_for(checksum_field: bytes) -> int:
    """What the bytes of an intact header add up to, given its checksum field of six digits."""
    return int(checksum_field[:6], 8) + sum(checksum_field) - 8 * ord(" ")


def _walk(state: _Walk) -> Iterator[Entry]:
    archive, cursor = state.archive, state.archive.cursor
    while header := _next_header(state):
        start, size, name = cursor.position, header.size, header.name
        checksum, label = NO_CHECKSUM, ""
        if names.holds_label(name, size):
            label = names.decode(cursor.read(size))
        elif archive.wants_checksum(name):
            checksum = cursor.crc_of(size)
        end = start + _padded(size)
        cursor.skip(end - cursor.position)
        if cursor.position < end:
            raise Damage(f"it ends inside {name}, whose data starts at byte {start:,}")
        if header.kind in _LINKS:
            yield Entry(name, start, 0, 0, link=header.link or name)
        elif header.kind in _FILES and not name.endswith("/"):
            problem = "it is stored as a sparse file; pack it without --sparse" if header.sparse else ""
            yield Entry(name, start, size, size, checksum=checksum, label=label, problem=problem)
        else:
            if header.kind in _FOLDERS or name.endswith("/"):
                archive.on_folder(name)
            yield Entry("", start, 0, 0)


def find_chain(cursor: Cursor, stop: int) -> bool:
    """Searches for a header before `stop`, and moves past its member. Returns whether there was one.

    The walk of the range before ends at that same place. But what looks like a header may be data, such as a tar stored
    inside a member, and only that walk can tell.
    """
    while cursor.position < stop and (block := cursor.read(BLOCK)):
        if is_header(block) and block[_KIND] not in _EXTENSIONS:
            size = 0 if block[_KIND] in _WITHOUT_DATA else _number(block[_SIZE], cursor.position - BLOCK)
            cursor.skip(_padded(size))
            return True
    return False


def _next_header(state: _Walk) -> _Header | None:
    """Reads the next member's header, with any extended headers before it. None at a proper end."""
    archive, cursor, limits = state.archive, state.archive.cursor, state.archive.limits
    extended: dict[bytes, bytes] = {}
    while block := _next_block(state):
        offset, kind = cursor.position - BLOCK, block[_KIND]
        size = _number(block[_SIZE], offset)
        if kind in _EXTENSIONS:
            extended |= _extension(cursor, kind, size, offset)
            if len(extended) > _MAX_EXTENSION_KEYS:
                raise Damage(f"the extended headers at byte {offset:,} do not end")
            continue
        name = _text(block[_NAME])
        if block[_MAGIC] == b"ustar\0" and block[_NAME_PREFIX.start]:
            name = _text(block[_NAME_PREFIX]) + b"/" + name
        name = extended.get(b"GNU.sparse.name") or extended.get(b"path") or name
        if len(name) > limits.max_line_bytes:
            raise Damage(f"the name at byte {offset:,} is longer than --max-line-bytes ({limits.max_line_bytes:,})")
        if b"size" in extended:
            size = _decimal(extended[b"size"], offset)
        if kind == _SPARSE and block[_SPARSE_CONTINUES]:
            while any(cursor.read(BLOCK)[_SPARSE_BLOCK_CONTINUES]):
                pass
        text, link = names.clean(archive.decode_name(name, _USUAL_ENCODING)), ""
        if kind in _LINKS:
            link = archive.decode_name(extended.get(b"linkpath") or _text(block[_LINK_NAME]), _USUAL_ENCODING)
            if kind == _SYMBOLIC_LINK:  # It starts from its own folder, and a hard link from the top.
                link = posixpath.join(names.folder(text), link)
            link = names.clean(posixpath.normpath(link))
        sparse = kind == _SPARSE or any(key.startswith(b"GNU.sparse") for key in extended)
        return _Header(text, kind, 0 if kind in _WITHOUT_DATA else size, link, sparse)
    if extended:
        raise Damage(f"it ends after an extended header, at byte {cursor.position:,}")
    return None


def _next_block(state: _Walk) -> bytes:
    """The next header, or nothing at a proper end. Zeros before a header join two archives."""
    cursor, start = state.archive.cursor, state.archive.cursor.position
    while (block := cursor.read(BLOCK)) == _ZEROS:
        if cursor.position - start > _MAX_PADDING:
            raise Damage(f"it holds only zeros from byte {start:,} on, as an unfinished download does")
    offset = cursor.position - len(block)
    if is_header(block):
        if offset > start:
            _check_padding(state, start, offset, _USUAL_RECORDS)
            state.tar_start = offset
        return block
    if len(block) == BLOCK:
        after = f", after zeros from byte {start:,}" if offset > start else ""
        raise Damage(f"the header at byte {offset:,} is damaged{after}")
    if any(block):
        raise Damage(f"it ends inside the header at byte {offset:,}")
    if offset == start:
        raise Damage(f"it ends at byte {offset:,}, without the marker that closes a tar")
    if offset - start > _MAX_UNALIGNED_PADDING:
        _check_padding(state, start, offset, _FINAL_RECORDS)
    return b""


def _check_padding(state: _Walk, start: int, stop: int, records: set[int]) -> None:
    """Refuses the zeros from `start` to `stop`, unless a writer with one of these record sizes would leave them."""
    # Joined tars of one writer are aligned to the start of the file, so a range need not read earlier headers.
    if _is_padding(start, stop, records):
        return
    tar_start = _tar_start(state, start)
    if _is_padding(start - tar_start, stop - tar_start, records):
        return
    raise Damage(
        f"it holds only zeros from byte {start:,} to byte {stop:,}, as an unfinished download does. "
        "If it is whole, and its padding comes from an unusual `tar -b`, unpack it and pass the folder"
    )


def _is_padding(start: int, stop: int, records: set[int]) -> bool:
    """Whether a tar whose members end at `start` could end at `stop`, also with an empty tar joined to it."""
    if start == 0:
        return stop in (_END_MARKER_BYTES, _EMPTY_TAR_BYTES)
    closed = start + _END_MARKER_BYTES
    padded_ends = {closed + -closed % (record * BLOCK) for record in records}
    return stop in padded_ends or stop - _EMPTY_TAR_BYTES in padded_ends


def _tar_start(state: _Walk, offset: int) -> int:
    """Where the tar that reaches `offset` began. A walk that started midway reads the headers before to learn that."""
    if state.tar_start is not None:
        return state.tar_start
    reopen = state.archive.cursor.reopen
    assert reopen, "A stream is read from its start."
    cursor = Cursor(reopen(0), 0, reopen)
    earlier = _Walk(OpenArchive(cursor, (), state.archive.limits), tar_start=0)
    for _ in _walk(earlier):
        if cursor.position >= offset:
            break
    return earlier.tar_start or 0


def _extension(cursor: Cursor, kind: int, size: int, offset: int) -> dict[bytes, bytes]:
    """The keys and values of an extended header, GNU or PAX. A global one is checked, and then ignored."""
    if size > _MAX_EXTENSION_BYTES:
        raise Damage(f"the extended header at byte {offset:,} claims {size:,} bytes")
    data = cursor.read(_padded(size))[:size]
    if len(data) < size:
        raise Damage(f"it ends inside the header at byte {offset:,}")
    if kind == _LONG_NAME:
        return {b"path": _text(data)}
    if kind == _LONG_LINK_NAME:
        return {b"linkpath": _text(data)}
    # Each PAX record is "<its length> <key>=<value>\n".
    records, at = {}, 0
    while at < size and data[at]:
        digits = data[at : at + 20].partition(b" ")[0]
        end = at + _decimal(digits, offset)
        key, equals, value = data[at + len(digits) + 1 : end].partition(b"=")
        if not (equals and value.endswith(b"\n")):
            raise Damage(f"the extended header at byte {offset:,} is damaged")
        records[key], at = value[:-1], end
    return {} if kind == _GLOBAL_EXTENSION else records


def _padded(size: int) -> int:
    """The size rounded up to whole blocks."""
    return size + -size % BLOCK


def _text(field: bytes) -> bytes:
    """A field up to its first zero byte."""
    return field.partition(b"\0")[0]


def _number(field: bytes, offset: int) -> int:
    """The value of a size field, which is octal text. `offset` is for the error."""
    if field[0] == 0x80 and (number := int.from_bytes(field[1:], "big")) < 2**60:  # GNU's form, for 8 GB and more.
        return number
    digits = _text(field).strip() or b"0"
    if digits.strip(b"01234567"):
        raise Damage(f"the size in the header at byte {offset:,} is not a number")
    return int(digits, 8)


def _decimal(digits: bytes, offset: int) -> int:
    if not digits.isdigit() or len(digits) > 18:
        raise Damage(f"the extended header at byte {offset:,} is damaged")
    return int(digits)


CONTAINER = Container(
    name="tar",
    extension=re.compile(r"\.(?:tar(?:\.(?:gz|bz2|xz|zst|zstd))?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE),
    recognises=lambda head, folder: is_header(head) or head == _ZEROS,  # An empty tar is only zeros.
    entries=lambda archive: (entry for entry in walk(archive) if entry.name),
    entries_in_runs=lambda archive: (x for x in walk_in_runs(archive) if isinstance(x, ImageRun) or x.name),
    looks_damaged=lambda head: head[_MAGIC].startswith(b"ustar"),
    noun="a tar",
    streams=is_header,
)
