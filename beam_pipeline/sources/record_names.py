"""Giving each record a name of its own. Unlike the files of an archive, records may share one."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.sources import names, series
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.members import Member


def made_distinct(table: pa.Table) -> tuple[pa.Table, list[str]]:
    """The members, with its file and number before the name of each record that shares one; and a note if any does.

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
