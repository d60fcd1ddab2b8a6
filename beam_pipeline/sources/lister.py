"""Lists the members of an archive of any kind, and unpacks it first if it cannot be read by range."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.cursor import Checksum, Cursor
from beam_pipeline.base.limits import Allowance, Limits
from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import counted, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.sources import archives, compression, extents, members, names, unpack, unreadable
from beam_pipeline.sources.archives import Archive
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import HEAD_BYTES, Container, OpenArchive
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Damage, Entry, ImageRun, Unusable
from beam_pipeline.sources.records import RecordSchema, WantedFields
from beam_pipeline.sources.unpack import Piece
from beam_pipeline.storage import urls

# Each folder above a member is later held as a path of its own, and each level of folders is tried as the labels.
_MAX_FOLDER_DEPTH = 100
_FOLDER_BYTES = 200


@dataclass(frozen=True)
class Context:
    """What every listing job of one build needs to know."""

    folder: str  # The work folder, for listings and unpacked pieces.
    # A hash of the inputs. It starts the name of each stored file, so that other inputs never reuse it.
    key: str
    output: str  # The build's output, which is left out if it is inside an input folder.
    limits: Limits
    md5s: dict[str, str]  # From --input-md5, by the input's base name.
    # Called with the number of bytes that a long read has passed. It may raise to stop the read.
    on_progress: Callable[[int], None] = lambda size: None
    encoding: str | None = None  # From --encoding.
    wanted: WantedFields = field(default_factory=WantedFields)


@dataclass(frozen=True)
class _Entries:
    """What an archive holds, before its offsets are turned into places in storage."""

    files: pa.Table  # An `entry_table`, with names as members have them.
    archives: list[Entry]


class Lister:
    """Gathers what one job finds in its archives. Its only side effect is to store the pieces that it unpacks."""

    def __init__(self, context: Context, last_member: str = "") -> None:
        self.context = context
        self.tables: list[pa.Table] = []
        # Archives that were found among the members, and are still to be listed.
        self.inner: list[Archive] = []
        # The folders that the source records, named like members. Any of them may turn out to be empty.
        self.folders: list[str] = []
        # Of the input's bytes that were read, to compare with the checksum that its store reports.
        self.checksums: list[Checksum] = []
        self._folders_checked = 0
        self.pieces: list[Piece] = []
        self.record_schemas: list[RecordSchema] = []
        # The last member that was read whole, for the error if the archive turns out to be damaged.
        self.last_member = last_member
        # For the summary, if a name was not UTF-8 and its code page was a guess.
        self.note_on_encoding = ""

    def add_archive(self, archive: Archive) -> None:
        """Lists a whole archive. Raises `DataError` if it is damaged, of no known kind, or past a limit.

        If this is interrupted, it starts again from the first byte. If it runs twice, it stores the same pieces.
        """
        unpack.check_nesting(archive.name, archive.depth, self.context.limits)
        self.last_member = ""
        self.folders.append(archive.prefix)
        with self.reporting_damage(archive):
            is_stream = archive.packing or archive.is_on_the_web
            head = b"" if is_stream else extents.read(archive.extents, 0, HEAD_BYTES)
            if is_stream or compression.kind_of(head):
                self._unpack(archive)
            else:
                self._add_in_place(archive, head)

    def with_callbacks(self, archive: Archive, opened: OpenArchive, allowance: Allowance | None = None) -> OpenArchive:
        """The opened archive, with callbacks that report to this lister. Pass `allowance` for a stream."""

        def on_folder(name: str) -> None:
            if path := names.clean(f"./{name}"):  # That drops the slash at the end too.
                self.folders.append(names.under(archive.prefix, path + "/").removesuffix("/"))

        return replace(
            opened,
            on_folder=on_folder,
            decode_name=partial(self.decode_name, archive.name),
            check_size=(allowance or archive.allowance(self.context.limits)).check,
            name=archive.name,
            stem=registry.archive_stem(names.base(archive.name)),
            wanted=self.context.wanted,
            on_schema=self.record_schemas.append,
        )

    def decode_name(self, archive: str, raw: bytes, usual: str) -> str:
        """Decodes a member's name. Without --encoding, it guesses the code page `usual` and leaves a note."""
        encoding = self.context.encoding
        with suppress(UnicodeError):
            return names.decode(raw, encoding, fallback="utf-8")
        if encoding:
            raise DataError(
                f"{archive}: the name {shorten(repr(raw))} is neither UTF-8 nor {encoding}. Pass another --encoding."
            )
        name = raw.decode(usual)
        if not self.note_on_encoding:
            self.note_on_encoding = (
                f"Note: names in {archive} are not UTF-8, and were read as {usual}: {shorten(name, 60)!r}. If that is "
                "garbled, name their code page with --encoding."
            )
        return name

    def add_entries(self, archive: Archive, container: Container, entries: Iterable[Entry | ImageRun]) -> None:
        """Adds each entry as a member, or as an inner archive if its name says that it is one."""
        self._add(archive, container, _gathered(archive.prefix, container, entries))

    def add_checksums(self, archive: Archive, checksums: Iterable[Checksum]) -> None:
        """Keeps checksums of the archive's ranges as checksums of the input, if it is stored there uncompressed."""
        if archive.source_offset is not None:
            self.checksums += [replace(item, offset=item.offset + archive.source_offset) for item in checksums]

    @contextmanager
    def reporting_damage(self, archive: Archive) -> Iterator[None]:
        """Turns `Damage` into an error for the user, with the archive's name and its last good member."""
        try:
            yield
        except Unusable as refusal:
            raise DataError(f"{archive.name}: {refusal}.") from refusal
        except Damage as damage:
            if registry.of_shard(archive.name) and not self.last_member:
                raise DataError(f"{archive.name}: {damage}. Download or write it again.") from damage
            name = shorten(self.last_member)
            last = f"The last good member is {name}." if name else "No member was read."
            raise DataError(
                f"{archive.name}: {damage}. {last} Download or pack it again; if it comes in pieces, pass them all."
            ) from damage

    def _add(self, archive: Archive, container: Container, found: _Entries) -> None:
        starts = extents.starts_of(archive.extents)
        inner = [archives.of_entry(archive, container, entry, starts) for entry in found.archives]
        self.inner += [replace(item, grace_bytes=archive.grace_bytes / len(inner)) for item in inner]
        self.tables.append(members.located(found.files, archive.name, container.name, archive.extents))
        self._check_folders(archive)

    def _check_folders(self, archive: Archive) -> None:
        """Refuses the archive that was added last if its folders are too deep, or too many for its size."""
        found = {*self.folders[self._folders_checked :], *members.folders_of(self.tables[-1]["name"])}
        self._folders_checked = len(self.folders)
        if too_deep := [folder for folder in found if folder.count("/") >= _MAX_FOLDER_DEPTH]:
            raise DataError(
                f"{archive.name}: {shorten(min(too_deep), 60)} is more than {_MAX_FOLDER_DEPTH} folders deep. "
                "Pack it with fewer levels."
            )
        size = sum((folder.count("/") + 1) * (len(folder) + _FOLDER_BYTES) for folder in found)
        archive.allowance(self.context.limits).check(size, counted(len(found), "folder"))

    def _add_in_place(self, archive: Archive, head: bytes) -> None:
        container = registry.recognise(head, archive.prefix, accept_damaged=True)
        if container is None or not archive.extents:
            raise DataError(unreadable.explain_input(archive.name, head))
        opened = self.with_callbacks(archive, archives.open_in_place(archive, self.context.limits))
        if container.copies_entries:
            self._add_copies(archive, container, opened)
            return
        entries = (container.entries_in_runs or container.entries)(opened)
        self.add_entries(archive, container, self._tracking_last_member(entries) if container.streams else entries)
        # A container that reads only its directory gives no reason to read all the rest for a checksum.
        if opened.cursor.position:
            self.add_checksums(archive, opened.cursor.checksums())

    def _add_copies(self, archive: Archive, container: Container, opened: OpenArchive) -> None:
        """Lists an archive whose entries are copied, end to end, into one piece in the work folder."""
        url = f"{self._stem_of_pieces(archive)}-entries"
        size, allowance = extents.total(archive.extents), archive.allowance(self.context.limits)
        with storage.store(url).create(url, storage.Writing.CACHED) as sink:

            def copy(content: bytes) -> int:
                unpack.check_size(sink.size + len(content), allowance)
                self.context.on_progress(min(size, sink.size))
                sink.write(content)
                return sink.size - len(content)

            entries = self._tracking_last_member(container.entries(replace(opened, copy=copy)))
            found = _gathered(archive.prefix, container, entries)
        self.pieces.append(Piece(url, sink.size, sink.crc32c))
        self._add(_unpacked_into(archive, (Extent(url, "", 0, sink.size),), size), container, found)

    def _stem_of_pieces(self, archive: Archive) -> str:
        name = f"{self.context.key}-{digest((archive.source, archive.name, archive.prefix))}"
        return urls.join(self.context.folder, "unpacked", name)

    def _unpack(self, archive: Archive) -> None:
        """Streams the archive into pieces in the work folder, and lists it on the way or afterwards."""
        context = self.context
        stored_size = stored_crc = 0

        def stored_chunks() -> Iterator[bytes]:
            nonlocal stored_size, stored_crc
            for chunk in unpack.stored_bytes(archive.extents, context.md5s):
                stored_size, stored_crc = stored_size + len(chunk), crc32c(chunk, stored_crc)
                context.on_progress(stored_size)
                yield chunk

        chunks = stored_chunks()
        if packing := archive.packing:
            unpack_entry = registry.CONTAINERS[packing.container].unpack
            assert unpack_entry, "Only a container that unpacks its entries gives them a packing."
            chunks = unpack_entry(chunks, packing.length, packing.checksum)
        allowance = archive.allowance(context.limits, lambda: stored_size)
        head, chunks = unpack.decompressed(chunks, allowance)
        container = registry.recognise(head, archive.prefix, accept_damaged=False)
        if container is None and not archive.prefix:  # A wrong input is refused before it is unpacked whole.
            raise DataError(unreadable.explain_input(archive.name, head))

        pieces: list[Piece] = []
        cursor = Cursor(unpack.storing(chunks, self._stem_of_pieces(archive), pieces))
        found = None
        if container and container.streams and container.streams(head):
            opened = self.with_callbacks(archive, archives.open_stream(cursor, context.limits), allowance)
            entries = self._tracking_last_member((container.entries_in_runs or container.entries)(opened))
            found = _gathered(archive.prefix, container, entries)
        while cursor.rest_of_chunk():  # Reading is what stores the pieces.
            pass
        self.add_checksums(archive, [Checksum(0, stored_size, stored_crc)])
        self.pieces += pieces

        whole = tuple(Extent(piece.url, "", 0, piece.size) for piece in pieces)
        unpacked = _unpacked_into(archive, whole, stored_size)
        if container and found:
            self._add(unpacked, container, found)
        else:
            self._add_in_place(unpacked, head)

    def _tracking_last_member(self, entries: Iterable[Entry | ImageRun]) -> Iterator[Entry | ImageRun]:
        for item in entries:
            self.last_member = item.names[-1] if isinstance(item, ImageRun) else item.name
            yield item


def _gathered(prefix: str, container: Container, entries: Iterable[Entry | ImageRun]) -> _Entries:
    """Reads the entries of an archive whose members appear in the folder `prefix`."""
    inner: list[Entry] = []

    def files() -> Iterator[Entry | ImageRun]:
        for item in entries:
            if isinstance(item, ImageRun):
                yield item._replace(names=names.all_under(prefix, item.names))
                continue
            name = item.name if container.holds_records else names.under(prefix, item.name)
            if item.link:
                yield item._replace(name=name, link=names.under(prefix, item.link))
            elif registry.is_archive(name):
                inner.append(item)
            else:
                yield Entry(name, *item[1:]) if prefix else item

    return _Entries(members.entry_table(files()), inner)


def _unpacked_into(archive: Archive, whole: tuple[Extent, ...], stored_size: int) -> Archive:
    """The archive once its `stored_size` bytes have been unpacked into the extents `whole`."""
    per_byte = archive.input_bytes_per_byte * stored_size / max(1, extents.total(whole))
    return replace(archive, extents=whole, source_offset=None, packing=None, input_bytes_per_byte=per_byte)
