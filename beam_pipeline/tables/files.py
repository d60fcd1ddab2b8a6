"""Reads a list that an option names: a file, a URL, or a member of the source."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pyarrow.compute as pc
from isal import isal_zlib

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.limits import GRACE_BYTES, VALUE_BYTES, Allowance, Limits, past_limit
from beam_pipeline.base.texts import to_mask
from beam_pipeline.base.wording import examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError, SourceChanged, StorageError
from beam_pipeline.sources import compression, fetch, names, unpack
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.members import Damage
from beam_pipeline.storage import urls

# A list of labels alone, sorted by class, compresses to almost nothing. So each source member adds to `grace_bytes`.
_GRACE_BYTES_PER_MEMBER = 4 * VALUE_BYTES


@dataclass(frozen=True)
class ListFile:
    """A list of labels, classes or names."""

    name: str  # For messages.
    held: bytes  # Its `data`, perhaps packed.
    encoding: str | None = None  # From --encoding.
    # For a member: its name, and the folder that the names in it may be relative to.
    member: str = ""
    beside: str = ""
    # It was found in the source and not named by the user, so it is trusted less.
    discovered: bool = False
    # The size that it may always expand to, whatever --max-unpack-ratio is.
    grace_bytes: int = GRACE_BYTES
    # From --multi-label: whether JSON may give an image a list of labels.
    multi_label: bool = False
    # A list that an option names is held while the whole split is planned, so it is held compressed.
    is_packed: bool = False

    @property
    def data(self) -> bytes:
        """Its uncompressed content."""
        return isal_zlib.decompress(self.held) if self.is_packed else self.held

    @cached_property
    def gzipped_size(self) -> int:
        """Its size under gzip, so that a list has the same limits however it was stored."""
        return len(self.held if self.is_packed else isal_zlib.compress(self.held, 1))

    def allowance(self, limits: Limits) -> Allowance:
        """The limit on the memory that its rows and values may take."""
        return Allowance(self.name, limits, lambda: self.gzipped_size, self.grace_bytes)


@dataclass(frozen=True)
class Rows:
    """What the parser of each format makes of a `ListFile`. `Table` describes the fields."""

    # The cells of each row. Blank rows are kept, so that counting rows gives line numbers.
    cells: Iterable[Sequence[str]]
    header: tuple[str, ...] = ()
    unit: str = "entry"
    label: int | None = None
    classes: Mapping[str, Class] = field(default_factory=dict)


def version(location: str, limits: Limits) -> str:
    """Returns a list's entry in the fingerprint: a hash of its content, so that moving it changes nothing."""
    return _version_of(_download(location, limits)) if is_url(location) else f"the member {location}"


def load(location: str, expected_version: str, catalogue: Catalogue, settings: Settings) -> ListFile:
    """Reads the list that an option names. Raises `SourceChanged` unless it still has the `version` of the fingerprint.

    An absolute path or a URL is a file. Anything else is a member of the source, by its name or the end of it.
    """
    if not is_url(location):
        return _packed(of_member(_member_named(location, catalogue), catalogue, settings))
    limits, shown = settings.limits, urls.display(location)
    read = partial(_download, location, limits)
    data = storage.read_until_valid(read, lambda data: _version_of(data) == expected_version, SourceChanged(shown))
    grace = _grace_bytes(catalogue)
    file = ListFile(shown, data, settings.encoding, grace_bytes=grace, multi_label=settings.multi_label)
    return _packed(_unpacked(file, limits))


def download(url: str, limits: Limits) -> ListFile:
    """Reads a list from a path or URL, outside any build. Raises `DataError` if it is missing or too large."""
    return _unpacked(ListFile(urls.display(url), _download(url, limits)), limits)


def of_member(number: int, catalogue: Catalogue, settings: Settings, among: int = 1) -> ListFile:
    """Reads the source's member `number` as a list. If it is one `among` several, they share `grace_bytes`."""
    member = catalogue.member(number)
    check_size(member.place, member.length, settings.limits)
    data, folder, grace = fetch.fetch_one(member), names.folder(member.name), _grace_bytes(catalogue) // among
    file = ListFile(
        member.place, data, settings.encoding, member.name, folder, grace_bytes=grace, multi_label=settings.multi_label
    )
    return _unpacked(file, settings.limits)


def check_size(name: str, size: int, limits: Limits) -> None:
    """Raises `PastLimit` if the list `name` has more than --max-label-bytes."""
    if size > limits.max_label_bytes:
        raise past_limit(
            f"{name} is too large for a list: more than {limits.max_label_bytes:,} bytes", "--max-label-bytes"
        )


def is_url(location: str) -> bool:
    """Whether a location is a file rather than a member. The settings have made the paths of files absolute."""
    return location.startswith("/") or not urls.is_local(location)


def _version_of(data: bytes) -> str:
    return f"{len(data)} bytes, SHA-256 {hashlib.sha256(data).hexdigest()[:16]}"


def _download(url: str, limits: Limits) -> bytes:
    file, shown = storage.stat(url), urls.display(url)
    if file is None:
        raise DataError(f"{shown} does not exist, or is not a regular file. Check the path.")
    check_size(shown, file.size, limits)
    if urls.is_web(url):
        from beam_pipeline.storage import web

        received = bytearray()
        for chunk in web.download(file):
            received += chunk
            check_size(shown, len(received), limits)
        return bytes(received)
    garbled = StorageError(f"{url}: the bytes that arrive are not those stored. Check the network, and try again.")
    read = partial(storage.store(url).read, url, 0, file.size, file.version)
    return storage.read_until_valid(read, lambda data: file.crc32c in (None, crc32c(data)), garbled)


def _grace_bytes(catalogue: Catalogue) -> int:
    return GRACE_BYTES + _GRACE_BYTES_PER_MEMBER * len(catalogue.names)


def _packed(file: ListFile) -> ListFile:
    return replace(file, held=isal_zlib.compress(file.held, 1), is_packed=True)


def _unpacked(file: ListFile, limits: Limits) -> ListFile:
    if not compression.kind_of(file.data):
        return file
    content = bytearray()
    try:
        _, chunks = unpack.decompressed(iter([file.data]), file.allowance(limits))
        for chunk in chunks:
            content += chunk
            check_size(file.name, len(content), limits)
    except Damage as damage:
        raise DataError(f"{file.name}: {damage}. Download it again.") from damage
    return replace(file, held=bytes(content))


def _member_named(given: str, catalogue: Catalogue) -> int:
    """The number of the one member whose name is `given`, or else ends in it."""
    name = names.clean(given)
    ending = np.flatnonzero(to_mask(pc.ends_with(catalogue.names.array, name.encode(errors="surrogatepass")))).tolist()
    found = [number for number in ending if catalogue.names[number] == name]
    found = found or [number for number in ending if catalogue.names[number].endswith("/" + name)]
    if len(found) > 1:
        candidates = examples(catalogue.member(number).place for number in found)
        raise DataError(f"{given} may mean any of {len(found)} members: {candidates}. Give its whole path.")
    if not found:
        others = examples(other for other in catalogue.names if not names.is_image(other))
        there = f"Besides images, the source holds {others}." if others else "The source holds only images."
        raise DataError(f"{given} is neither a file nor a member of the source. {there}")
    return found[0]
