"""Every member of every source in one table, with links resolved and records' names made distinct."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.texts import Mask, Numbers, Texts, to_mask
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.sources import members, names, records, series
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.containers.base import Container
from beam_pipeline.sources.members import Member
from beam_pipeline.sources.records import RecordSchema
from beam_pipeline.sources.scans import Scan
from beam_pipeline.sources.unpack import Piece
from beam_pipeline.storage import Span

_MAX_LINK_HOPS = 40
# Names that take fewer bytes in all get 32-bit offsets, which can address 2 GiB.
_MAX_SHORT_BYTES = 1 << 30
_PLAIN = pa.schema((name, pa.int64() if kind is int else pa.string()) for name, kind in Member.__annotations__.items())


@dataclass(frozen=True, eq=False)
class Catalogue:
    """All members of a build's inputs. A member's number is its row, in the order of the inputs."""

    # A column for each field of `Member`, as small as it can be: numbers have the narrowest type that holds them, and
    # all texts but the names are dictionaries.
    table: pa.Table
    junk: int  # How many files that macOS added were left out.
    # The folders that hold no member at any depth, apart from what macOS and Windows leave behind. They are sorted,
    # and written like members' names, without a slash at the end.
    empty_folders: tuple[str, ...] = ()
    # Sentences for the summary.
    notes: tuple[str, ...] = ()
    # The labels and fields of any Parquet or TFRecord inputs. None without such inputs.
    record_schema: RecordSchema | None = None

    @cached_property
    def names(self) -> Texts:
        return Texts(self.table["name"].chunk(0))

    @cached_property
    def is_image(self) -> Mask:
        """Whether each member is an image by its extension."""
        return self.names.matching(names.IMAGE_NAME)

    @cached_property
    def folders(self) -> pa.DictionaryArray:
        """Every member's folder, as `names.folder` gives it. Each distinct folder is stored once."""
        return _with_narrow_codes(self.names.mapped(_folders_of))

    def has(self, field: str) -> Mask:
        """Whether each member has a text in this field, such as "problem"."""
        column = self.table[field].chunk(0)
        return to_mask(pc.not_equal(column.dictionary, ""))[column.indices.to_numpy()]

    def rows(self, numbers: Sequence[int] | Numbers) -> pa.Table:
        """The members in these rows, in that order, as a table of plain strings and 64-bit numbers."""
        return self.table.take(pa.array(numbers, pa.int64())).cast(_PLAIN)

    def members(self, numbers: Sequence[int] | Numbers) -> list[Member]:
        """The members in these rows, in that order."""
        return members.from_table(self.rows(numbers))

    def member(self, number: int) -> Member:
        return self.members([number])[0]

    def containers(self) -> list[Container]:
        """The kinds of container that the members are in, in the order of the registry."""
        used = pc.unique(self.table["container"]).to_pylist()
        return [container for container in registry.CONTAINERS.values() if container.name in used]


def load(scans: Sequence[Scan]) -> Catalogue:
    """Reads the tables that the scans stored, checks them, and joins them. It writes nothing."""
    in_order = sorted(scans, key=lambda scan: scan.source)
    listed = [scan for scan in in_order if scan.table]
    stored = [(scan.table, scan.table_crc32c) for scan in in_order if scan.table]
    streams = list(ordered_map(lambda item: storage.read_checked(*item), stored, width=8))
    record_schema = records.merge(_record_schemas(listed, streams))
    table = pa.table({field: _column(streams, field) for field in Member._fields})
    del streams
    table, name_notes = _with_distinct_names(table) if record_schema else (table, [])
    junk = Texts(table["name"]).matching(names.JUNK.pattern)
    if junk.any():
        table = _taken(table, np.flatnonzero(~junk))
    folders = [folder for scan in scans for folder in scan.empty_folders]
    encoding_notes = [scan.note_on_encoding for scan in in_order if scan.note_on_encoding][:1]
    loaded = Catalogue(table, int(junk.sum()), (), (*encoding_notes, *name_notes), record_schema)
    empty = members.empty_folders(folders, table["name"]) if folders else ()
    return replace(loaded, table=_with_links_resolved(loaded), empty_folders=empty)


def _column(streams: Sequence[bytes], field: str) -> pa.Array:
    """One field of all the stored tables. They are unpacked field by field, since all at once takes thrice the room."""
    only = pa.ipc.IpcReadOptions(use_threads=False, included_fields=[Member._fields.index(field)])
    chunks = [batch[0] for data in streams for batch in pa.ipc.open_stream(data, options=only)]
    return _narrowed(field, pa.chunked_array(chunks or [pa.array([], _PLAIN.field(field).type)]))


def _narrowed(field: str, column: pa.ChunkedArray) -> pa.Array:
    """A column in one piece, and in the form that `Catalogue.table` has."""
    if field == "name":
        return column.cast(pa.string() if column.nbytes < _MAX_SHORT_BYTES else pa.large_string()).combine_chunks()
    if pa.types.is_integer(column.type):
        return _narrow_numbers(column).combine_chunks()
    return _with_narrow_codes(column.dictionary_encode().combine_chunks())


def _narrow_numbers(numbers: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    largest = pc.max(numbers).as_py() or 0
    return numbers.cast(pa.from_numpy_dtype(np.min_scalar_type(-1 - abs(largest))))


def _with_narrow_codes(encoded: pa.DictionaryArray) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(_narrow_numbers(encoded.indices), encoded.dictionary)


def _taken(table: pa.Table, rows: Numbers) -> pa.Table:
    """These rows of a table, with each column in one piece even if there is no row."""
    return pa.table({field: table[field].chunk(0).take(rows) for field in table.column_names})


def _with_texts(table: pa.Table, field: str, texts: Sequence[str]) -> pa.Table:
    return table.set_column(Member._fields.index(field), field, _narrowed(field, Texts.of(texts).array))


def _folders_of(paths: pa.Array) -> pa.Array:
    first = pc.list_element(pc.split_pattern(paths, "/", max_splits=1, reverse=True), 0).cast(pa.string())
    return pc.if_else(pc.match_substring(paths, "/"), pc.binary_join_element_wise(first, "", "/"), "")


def _record_schemas(scans: Sequence[Scan], streams: Sequence[bytes]) -> Iterator[RecordSchema]:
    """The schema of each scan's records. A list of class names is read once, however many scans share it."""

    @cache
    def class_names(file: Piece) -> tuple[str, ...]:
        return tuple(json.loads(storage.read_checked(Span(file.url, 0, file.size), file.crc32c)))

    for scan, data in zip(scans, streams, strict=True):
        if schema := records.schema_of(pa.ipc.open_stream(data).schema.empty_table()):
            yield replace(schema, class_names=class_names(scan.class_names)) if scan.class_names else schema


def _with_links_resolved(catalogue: Catalogue) -> pa.Table:
    """Gives each link its target's row, under its own name. A broken link gets a problem instead."""
    table, member_names, links = catalogue.table, catalogue.names, np.flatnonzero(catalogue.has("link")).tolist()
    if not links:
        return table
    targets, problems = table["link"].to_pylist(), table["problem"].to_pylist()
    archives = table["archive"].combine_chunks().indices.to_pylist()
    number_of = {place: number for number, place in enumerate(zip(archives, member_names, strict=True))}
    rows = list(range(len(member_names)))
    for link in links:
        row = link
        for _ in range(_MAX_LINK_HOPS):
            if not targets[row]:
                break
            row = number_of.get((archives[link], targets[row]), row)
        rows[link] = row
        is_broken = bool(targets[row])
        problems[link] = f"it is a link to {targets[link]}, which is not in the archive" if is_broken else problems[row]
    resolved = table.take(rows).set_column(Member._fields.index("name"), "name", table["name"])
    return _with_texts(resolved, "problem", problems)


def _with_distinct_names(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """Renames records that share a name to FILE/NUMBER/NAME. Returns the table, and a note if any was renamed.

    A record that is in two sets of shards, with the same name and image, keeps that name. It is refused later as
    stored twice, since the same data was probably passed in two forms.
    """
    if pc.count_distinct(table["name"]).as_py() == len(table):
        return table, []
    member_names = table["name"].to_pylist()
    archives, containers = (table[key].cast(pa.string()).to_pylist() for key in ("archive", "container"))
    uses, checksums = Counter(member_names), table["checksum"].to_pylist()
    with_records = {name for name, container in registry.CONTAINERS.items() if container.holds_records}
    sharing = {row for row, name in enumerate(member_names) if uses[name] > 1 and containers[row] in with_records}
    pattern_of = {archive: series.pattern_of(archive) for archive in set(archives)}
    sets_with: dict[tuple[str, int], set[str]] = {}
    for row in sharing:
        sets_with.setdefault((member_names[row], checksums[row]), set()).add(pattern_of[archives[row]])
    records_before: Counter[str] = Counter()
    stem_of, renamed = _distinct_stems({archives[row] for row in sharing}), []
    for row, (name, archive) in enumerate(zip(member_names, archives, strict=True)):
        if row in sharing and len(sets_with[name, checksums[row]]) == 1:
            member_names[row] = f"{stem_of[archive]}/{records_before[archive]:06d}/{names.base(name)}"
            renamed.append(member_names[row])
        records_before[archive] += 1
    if not renamed:
        return table, []
    note = (
        f"Note: {counted(len(renamed), 'record')} share a name with another, and are named by their file and number "
        f"too: {examples(renamed)}."
    )
    return _with_texts(table, "name", member_names), [note]


def _distinct_stems(files: Collection[str]) -> dict[str, str]:
    """Each file's name without its extension; with the folders that tell them apart, if two have the same."""
    stems = {file: registry.archive_stem(names.base(file)) for file in files}
    if len(set(stems.values())) == len(files):
        return stems
    paths = {file: PurePosixPath("/", names.folder(file), stem) for file, stem in stems.items()}
    shared = os.path.commonpath([path.parent for path in paths.values()])
    return {file: str(path.relative_to(shared)) for file, path in paths.items()}
