"""What a kind of container offers: it recognises itself, lists its entries, and gives an entry's bytes.

Everything else is done for it: downloads, compression, archives in pieces or inside one another, reading by range,
and keeping finished work. Its functions run on any worker and may run twice, so they must keep no state.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Limits
from beam_pipeline.sources import names
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Entry, ImageRun
from beam_pipeline.sources.records import RecordSchema, WantedFields

# How much of a file's start is read to tell its kind. A tar's header needs this much.
HEAD_BYTES = 512


@dataclass(frozen=True)
class OpenArchive:
    """The two ways in which a container can read an archive that it lists. It is already decompressed."""

    # For reading from front to back. It starts at byte 0.
    cursor: Cursor
    # For reading at any offset, with `extents.read`. Empty while the archive is still being unpacked.
    extents: tuple[Extent, ...]
    limits: Limits
    # Whether the entry with this name is worth reading whole for its CRC32C, as it is when it comes over a network.
    wants_checksum: Callable[[str], bool] = lambda name: False
    # Called with the name of each folder that the archive records. Folders are not entries.
    on_folder: Callable[[str], None] = lambda name: None
    # Turns a stored name into text. It takes the code page that is usual in this container, as a fallback.
    decode_name: Callable[[bytes, str], str] = lambda raw, usual: names.decode(raw)
    # Called with what the archive would unpack to, before that is in memory. It is an `Allowance.check`.
    check_size: Callable[[int, str], None] = lambda size, part: None

    # For a container that `holds_records`.

    # The file's path or URL, and its base name without the extension.
    name: str = ""
    stem: str = ""
    wanted: WantedFields = field(default_factory=WantedFields)
    # Called after the last entry, with the file's labels and fields.
    on_schema: Callable[[RecordSchema], None] = lambda schema: None
    # For one that `copies_entries`: stores an entry's content in the work folder, and returns its `Entry.offset`.
    copy: Callable[[bytes], int] = lambda content: 0


@dataclass(frozen=True)
class OwnLabels:
    """What the labels mean that a container puts into `Entry.label` of its images."""

    # Where the labels come from, for the summary: "CIFAR-10 records".
    description: str
    # What its integers mean, as a value of --numbering. With None, they are judged like those of a list.
    numbering: str | None = None
    # The base name of the class list that is published with it. Every source is searched for it, as images that were
    # taken out of the container keep their classes.
    class_file: str | None = None


@dataclass(frozen=True)
class OwnSplits:
    """How to tell the splits apart where one download holds several. --include overrides it."""

    # Given a member's name and the name of the split that is built: whether the member belongs to it.
    contains: Callable[[str, str], bool]
    # Given the split's name: the error for a source without images of it, to follow the source's name.
    explain_absent: Callable[[str], str]


@dataclass(frozen=True)
class Container:
    """One kind of file that holds images. The first four fields are enough where entries are stored as they are."""

    # Members and stored listings refer to the container by this name.
    name: str
    # Matches the extension at the end of a file's name. Such a file in a folder or in another archive is opened, and
    # its members appear in a folder named like the file without this extension.
    extension: re.Pattern[str]
    # Given a file's first `HEAD_BYTES`, and the folder that its members appear in: whether it is of this kind.
    recognises: Callable[[bytes, str], bool]
    # Lists an archive's files and links in stored order. Raises `Damage` if the archive is broken.
    entries: Callable[[OpenArchive], Iterable[Entry]]

    # Recognising it.

    # Narrows which files are opened, where `extension` is too common to rely on.
    file_name: re.Pattern[str] | None = None
    # Given a head that `recognises` refuses: whether it is a broken file of this kind, which `entries` can explain.
    looks_damaged: Callable[[bytes], bool] = lambda head: False
    # Its name in the error for a file of unknown kind: "a tar".
    noun: str | None = None
    # Given the names in a source without images: if they show a variant that cannot be read, the error for it, to
    # follow the source's name.
    explain_unusable: Callable[[Sequence[str]], str | None] = lambda names: None

    # Listing it.

    # Set it if `entries` needs only the cursor. Given the head, it says whether to list the archive while it is being
    # unpacked, which saves a second pass. An error in such a container names the last good member.
    streams: Callable[[bytes], bool] | None = None
    # A faster form of `entries`, which may give consecutive images as one `ImageRun`.
    entries_in_runs: Callable[[OpenArchive], Iterable[Entry | ImageRun]] | None = None
    # Whether entries have numbers in place of names. Those repeat from file to file, so they appear in a folder
    # named after the file even where that is an input itself.
    numbers_entries: bool = False
    # Whether it is a shard of records, which bring names and labels of their own. Such a file is opened where it is an
    # input, or in a folder without other images; never inside an archive. `sources/records.py` has what they share.
    holds_records: bool = False
    # Whether its entries cannot be read by range, so that `entries` passes each to `OpenArchive.copy`.
    copies_entries: bool = False

    # From an entry's stored bytes to its content. Set at most one. Either may raise `Damage`, which makes a bad image.

    # For entries that are packed, with a checksum of the container's own. Given the stored bytes in chunks,
    # `Entry.length` and `Entry.checksum`, it yields the content and checks it.
    unpack: Callable[[Iterator[bytes], int, int], Iterator[bytes]] | None = None
    # For records that are not image files. Given the stored bytes, already checked, it returns an image file.
    to_image: Callable[[bytes], bytes] | None = None

    # What it knows of its images.

    labels: OwnLabels | None = None
    splits: OwnSplits | None = None

    def matches_name(self, name: str) -> bool:
        """Whether a file's name says that it is of this kind."""
        return bool((self.file_name or self.extension).search(name))
