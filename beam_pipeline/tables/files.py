"""Reading a list that an option names: a file, a URL, or a member of the source."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

from isal import isal_zlib

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.limits import GRACE_BYTES, VALUE_BYTES, Allowance, Limits, past_limit
from beam_pipeline.base.wording import examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import DataError, SourceChanged, StorageError
from beam_pipeline.sources import compression, fetch, names, unpack
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.members import Damage
from beam_pipeline.storage import urls

# A list of labels alone, sorted by class, packs to almost nothing. So each member of the source adds to the grace.
_GRACE_BYTES_PER_MEMBER = 4 * VALUE_BYTES


@dataclass(frozen=True)
class ListFile:
    """The content of a list of labels, classes or names, with any compression taken off."""

    name: str  # For messages.
    data: bytes
    encoding: str | None = None  # From --encoding.
    # For a member: its name, and the folder that the names in it may be relative to.
    member: str = ""
    beside: str = ""
    # Found in the source, rather than named by the user: less is taken on trust.
    discovered: bool = False
    # How much it may unpack to whatever its size.
    grace_bytes: int = GRACE_BYTES

    @cached_property
    def gzipped_size(self) -> int:
        """What counts as its packed size, so that a list has the same limits however it was stored."""
        return len(isal_zlib.compress(self.data, 1))

    def allowance(self, limits: Limits) -> Allowance:
        """What its rows and values may come to."""
        return Allowance(self.name, limits, lambda: self.gzipped_size, self.grace_bytes)


def version(location: str, limits: Limits) -> str:
    """What stands for a list in the fingerprint: its content, so that moving or touching it changes nothing."""
    return _version_of(_download(location, limits)) if is_url(location) else f"the member {location}"


def load(location: str, expected_version: str, catalogue: Catalogue, settings: Settings) -> ListFile:
    """Reads the list that an option names. Raises `SourceChanged` unless it still has the `version` of the fingerprint.

    An absolute path or a URL is a file. Anything else is a member of the source, by its name or the end of it.
    """
    if not is_url(location):
        return of_member(_member_named(location, catalogue), catalogue, settings)
    limits, shown = settings.limits, urls.display(location)
    for _ in range(storage.READ_TRIES):
        data = _download(location, limits)
        if _version_of(data) == expected_version:
            return _unpacked(ListFile(shown, data, settings.encoding, grace_bytes=_grace_bytes(catalogue)), limits)
    raise SourceChanged(shown)


def download(url: str, limits: Limits) -> ListFile:
    """Reads a list outside any build."""
    return _unpacked(ListFile(urls.display(url), _download(url, limits)), limits)


def of_member(number: int, catalogue: Catalogue, settings: Settings, among: int = 1) -> ListFile:
    """Reads a list that is a member of the source. One `among` several that are all read gets its part of the grace."""
    member = catalogue.member(number)
    check_size(member.place, member.length, settings.limits)
    data, folder, grace = fetch.fetch_one(member), names.folder(member.name), _grace_bytes(catalogue) // among
    file = ListFile(member.place, data, settings.encoding, member.name, folder, grace_bytes=grace)
    return _unpacked(file, settings.limits)


def check_size(name: str, size: int, limits: Limits) -> None:
    """Refuses a list of more than --max-label-bytes."""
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
    for _ in range(storage.READ_TRIES):
        data = storage.store(url).read(url, 0, file.size, file.version)
        if file.crc32c in (None, crc32c(data)):
            return data
    raise StorageError(f"{url}: the bytes that arrive are not those stored. Check the network, and try again.")


def _grace_bytes(catalogue: Catalogue) -> int:
    return GRACE_BYTES + _GRACE_BYTES_PER_MEMBER * len(catalogue.names)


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
    return replace(file, data=bytes(content))


def _member_named(given: str, catalogue: Catalogue) -> int:
    """The number of the one member whose name is `given`, or else ends in it."""
    name = names.clean(given)
    found = [number for number, other in enumerate(catalogue.names) if other == name]
    found = found or [number for number, other in enumerate(catalogue.names) if other.endswith("/" + name)]
    if len(found) > 1:
        candidates = examples(catalogue.member(number).place for number in found)
        raise DataError(f"{given} may mean any of {len(found)} members: {candidates}. Give its whole path.")
    if not found:
        others = examples(other for other in catalogue.names if not names.is_image(other))
        there = f"Besides images, the source holds {others}." if others else "The source holds only images."
        raise DataError(f"{given} is neither a file nor a member of the source. {there}")
    return found[0]
