"""The listing of all staged elements: a table of members in the order of their names, as ListMembers would make it.

The graph's input is a small file that points to this table. The fingerprint gets a hash of the elements in place of
that file's name and version, so it is the same wherever, and in whatever order, they were staged.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.serial import canonical
from beam_pipeline.base.wording import shorten
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import workspace
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import LABELS, Class
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.imaging import lookalikes
from beam_pipeline.labels import classes
from beam_pipeline.sources import members, records
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.members import Member
from beam_pipeline.sources.records import RecordSchema
from beam_pipeline.sources.scans import Scan
from beam_pipeline.staging import columns, labels, packs
from beam_pipeline.staging.packs import Pack, Row
from beam_pipeline.storage import Span
from beam_pipeline.tables import files
from beam_pipeline.tables.files import ListFile

# What messages and the manifest call the input.
SOURCE_NAME = "the PCollection"
# The member that holds the class names, if they were given as a list.
CLASS_LIST = "class list"

_PACKS_IN_FLIGHT = 8


@dataclass(frozen=True)
class Listing:
    """What the elements turned out to have. `url` is the file to give the graph as its input."""

    url: str
    is_labelled: bool
    columns: tuple[str, ...]


@dataclass(frozen=True)
class _InputFile:
    """The content of the file at `Listing.url`."""

    # For the fingerprint: the number of elements, and a hash of all that they and the class list hold.
    version: str
    scan: Scan


def write(folder: str, staged: Iterable[Pack], settings: Settings, class_list: bytes) -> Listing:
    """Lists the packs in the staging `folder`. `class_list` is the content of the member `CLASS_LIST`, or empty.

    Raises DataError if there is no element, or if two do not fit together. It is safe to repeat.
    """
    rows = _sorted_rows(staged, settings)
    known = _classes(settings, class_list)
    indexes: Sequence[int | list[int]]
    rows, indexes = labels.lists(rows, known) if settings.multi_label else (rows, labels.indexes(rows, known))
    found, is_labelled = columns.checked(rows), indexes[0] != NO_LABEL
    if LABELS.name in found.names and not is_labelled:
        raise DataError(
            f"The elements have `{LABELS.name}` and no `label`. Pass multi_label=True to store those as their labels, "
            "or rename the key to keep it as a column."
        )
    schema = RecordSchema((SOURCE_NAME,), "label" if is_labelled else "", "zero", lists_classes=True)
    table = members.to_table(_members(folder, rows, indexes, class_list, found))
    data = members.serialise(records.with_schema(table, replace(schema, other_fields=found.names)))
    scan = Scan(0, _store(folder, ".arrow", data), crc32c(data), len(table))
    url = workspace.new_staged_file(folder, ".json")
    storage.save(url, _InputFile(_version(rows, indexes, class_list), scan), storage.Writing.CACHED)
    return Listing(url, is_labelled, found.names)


def is_listing(source: Source) -> bool:
    """Whether an input is the file at a `Listing.url`."""
    return workspace.is_staged_file(source.name)


def known_by_content(source: Source) -> Source:
    """The input with a name and a version that depend on the elements alone. Its stamp still tells the runs apart."""
    return replace(source, name=SOURCE_NAME, version=_read(source).version, sample="")


def scan_of(source: Source) -> Scan:
    """What listing this input gives."""
    return _read(source).scan


def _read(source: Source) -> _InputFile:
    url = source.pieces[0].url
    if found := storage.load(url, _InputFile):
        return found
    raise StorageError(f"{url} is gone or damaged. Run the pipeline again.")


def _sorted_rows(staged: Iterable[Pack], settings: Settings) -> list[Row]:
    rows: list[Row] = []
    column_bytes = 0
    for of_pack in ordered_map(packs.read_rows, staged, _PACKS_IN_FLIGHT):
        rows += of_pack
        column_bytes += sum(len(row.columns) for row in of_pack)
        records.check_field_bytes(SOURCE_NAME, of_pack[-1].name, column_bytes, settings.limits)
    if not rows:
        raise DataError(f"WriteExamples got no element for the split {settings.split}. Check the steps before it.")
    rows.sort(key=lambda row: row.name)
    for row, after in pairwise(rows):
        if row.name == after.name:
            raise DataError(f"Two elements are named {shorten(row.name)}. Give each a name of its own, or drop one.")
    if originals := lookalikes.converted_originals([row.name for row in rows]):
        raise DataError(
            f"The element {shorten(min(originals))} would be left out, since another is named like a converted copy "
            "of it. Rename one, or drop one."
        )
    return rows


def _classes(settings: Settings, class_list: bytes) -> Sequence[Class]:
    if not settings.classes:
        return ()
    file = ListFile(CLASS_LIST, class_list) if class_list else files.download(settings.classes, settings.limits)
    return classes.parse(replace(file, encoding=settings.encoding), settings.limits).classes


def _members(
    folder: str, rows: Sequence[Row], indexes: Sequence[int | list[int]], class_list: bytes, found: columns.Columns
) -> Iterator[Member]:
    for row, index in zip(rows, indexes, strict=True):
        label = "" if index == NO_LABEL else json.dumps(index)
        yield _member(row.name, Span(row.url, row.offset, row.size), row.crc32c)._replace(
            label=label, columns=row.columns
        )
    if class_list:
        yield _member(CLASS_LIST, _store(folder, ".classes", class_list), crc32c(class_list))
    if found.stand_ins:
        # A column's type follows from the values of all members. Without any, it would be text, and None would be "".
        yield _member("column types", Span("", 0, 0), 0)._replace(columns=json.dumps(found.stand_ins))


def _member(name: str, place: Span, checksum: int) -> Member:
    return members.of_file(name, SOURCE_NAME, Extent(place.url, "", place.offset, place.size), checksum)


def _store(folder: str, extension: str, data: bytes) -> Span:
    url = workspace.new_staged_file(folder, extension)
    storage.write(url, data, storage.Writing.CACHED)
    return Span(url, 0, len(data))


def _version(rows: Sequence[Row], indexes: Sequence[int | list[int]], class_list: bytes) -> str:
    """Manifests store it, so the same elements must give the same in every release."""
    state = hashlib.sha256(class_list)
    for row, index in zip(rows, indexes, strict=True):
        state.update(canonical([row.name, index, row.columns, row.sha256]))
    return f"{len(rows)} elements, SHA-256 {state.hexdigest()[:16]}"
