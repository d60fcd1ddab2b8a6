"""Every member of every source in one table, with links resolved and records' names made distinct."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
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


@dataclass(frozen=True)
class Catalogue:
    """All members of a build's inputs. A member's number is its row, in the order of the inputs."""

    table: pa.Table  # With a column for each field of `Member`.
    names: list[str]  # The column of names, as Python strings.
    junk: int  # How many files that macOS added were left out.
    # The folders that hold no member at any depth, apart from what macOS and Windows leave behind. They are sorted,
    # and written like members' names, without a slash at the end.
    empty_folders: tuple[str, ...] = ()
    # Sentences for the summary.
    notes: tuple[str, ...] = ()
    # The labels and fields of any Parquet or TFRecord inputs. None without such inputs.
    record_schema: RecordSchema | None = None

    def members(self, numbers: Sequence[int]) -> list[Member]:
        """The members in these rows, in that order."""
        return members.from_table(self.table.take(pa.array(numbers, pa.int64())))

    def member(self, number: int) -> Member:
        return self.members([number])[0]

    def containers(self) -> list[Container]:
        """The kinds of container that the members are in, in the order of the registry."""
        used = pc.unique(self.table["container"]).to_pylist()
        return [container for container in registry.CONTAINERS.values() if container.name in used]


def load(scans: Sequence[Scan]) -> Catalogue:
    """Reads the tables that the scans stored, checks them, and joins them. It writes nothing."""
    in_order = sorted(scans, key=lambda scan: scan.source)
    stored = [(scan.table, scan.table_crc32c) for scan in in_order if scan.table]
    tables = list(ordered_map(lambda item: members.parse(storage.read_checked(*item)), stored, width=8))
    record_schema = records.merge(_record_schemas([scan for scan in in_order if scan.table], tables))
    table = pa.concat_tables([members.to_table([]), *tables]).combine_chunks()
    del tables
    table, name_notes = _with_distinct_names(table) if record_schema else (table, [])
    junk = pc.match_substring_regex(table["name"], names.JUNK.pattern)
    if junk_count := pc.sum(junk, min_count=0).as_py():
        table = table.filter(pc.invert(junk))
    member_names = table["name"].to_pylist()
    folders = [folder for scan in scans for folder in scan.empty_folders]
    empty = members.empty_folders(folders, table["name"]) if folders else ()
    encoding_notes = [scan.note_on_encoding for scan in in_order if scan.note_on_encoding][:1]
    notes = (*encoding_notes, *name_notes)
    return Catalogue(_with_links_resolved(table, member_names), member_names, junk_count, empty, notes, record_schema)


def _record_schemas(scans: Sequence[Scan], tables: Sequence[pa.Table]) -> Iterator[RecordSchema]:
    """The schema of each scan's records. A list of class names is read once, however many scans share it."""

    @cache
    def class_names(file: Piece) -> tuple[str, ...]:
        return tuple(json.loads(storage.read_checked(Span(file.url, 0, file.size), file.crc32c)))

    for scan, table in zip(scans, tables, strict=True):
        if schema := records.schema_of(table):
            yield replace(schema, class_names=class_names(scan.class_names)) if scan.class_names else schema


def _with_links_resolved(table: pa.Table, member_names: list[str]) -> pa.Table:
    """Gives each link its target's row, under its own name. A broken link gets a problem instead."""
    links = np.flatnonzero(pc.not_equal(table["link"], "").to_numpy(zero_copy_only=False)).tolist()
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
    return resolved.set_column(Member._fields.index("problem"), "problem", pa.array(problems, pa.string()))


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
    return table.set_column(Member._fields.index("name"), "name", pa.array(member_names, pa.string())), [note]


def _distinct_stems(files: Collection[str]) -> dict[str, str]:
    """Each file's name without its extension; with the folders that tell them apart, if two have the same."""
    stems = {file: registry.archive_stem(names.base(file)) for file in files}
    if len(set(stems.values())) == len(files):
        return stems
    paths = {file: PurePosixPath("/", names.folder(file), stem) for file, stem in stems.items()}
    shared = os.path.commonpath([path.parent for path in paths.values()])
    return {file: str(path.relative_to(shared)) for file, path in paths.items()}
