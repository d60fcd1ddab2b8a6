"""Members, which are the files of the input, and tables of them as they are stored between stages."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline.base.concurrency import batched
from beam_pipeline.sources import extents, names
from beam_pipeline.sources.extents import Extent

NO_CHECKSUM = -1
NO_CONTAINER = ""  # A loose file has no container.

_ROWS_PER_BATCH = 20_000


class Damage(Exception):
    """An archive is broken. The message is the cause alone: whoever catches it adds the archive's name."""


class Unusable(Damage):
    """An archive is intact, but cannot be used as the options ask. The message also says what to do."""


# Entry and Member are tuples rather than dataclasses, since one of each is made for each of millions of files.
class Entry(NamedTuple):
    """A file or a link as its container lists it."""

    name: str  # Its path within the archive.
    # Where its stored bytes are within the archive.
    offset: int
    size: int
    length: int  # The size of its content, once unpacked.
    # The CRC32C of the stored bytes, if the listing read them. A container that unpacks entries keeps its own here.
    checksum: int = NO_CHECKSUM
    label: str = ""  # The content of a .cls file, or the label that the container stores with an image.
    link: str = ""  # For a link: the name of the entry that it leads to.
    problem: str = ""  # Why it cannot be read, if that is so: "it is encrypted".
    # For a record, as JSON: the fields that --keep-columns names, and its `StatedBoxes`.
    columns: str = ""
    boxes: str = ""


class ImageRun(NamedTuple):
    """Consecutive entries as columns. Each is an image by its name, is stored as it is, and has no further fields."""

    names: list[str]
    offsets: list[int]
    sizes: list[int]
    checksums: list[int]


class Member(NamedTuple):
    """An entry with all that a worker needs to read it: where in storage it is, and how it is stored."""

    name: str  # Its path within the whole source.
    archive: str  # The name of its archive or folder, for messages.
    container: str  # The kind of that archive: a name in the registry of containers, or NO_CONTAINER.
    # The extent that holds its stored bytes, or the first of them.
    url: str
    version: str
    offset: int
    size: int
    rest: str  # Further extents as JSON, for a member that spans pieces.
    # From here on, the fields are those of Entry, in the same order.
    length: int
    checksum: int
    label: str
    link: str
    problem: str
    columns: str
    boxes: str

    @property
    def extents(self) -> tuple[Extent, ...]:
        first = Extent(self.url, self.version, self.offset, self.size)
        return (first, *(Extent(*fields) for fields in json.loads(self.rest or "[]")))

    @property
    def place(self) -> str:
        """How a message names the member: "val.tar, a.jpg"."""
        return f"{self.archive}, {self.name}"


# Many members share these values, so a table stores each once.
_DICTIONARY_COLUMNS = ("archive", "container", "url", "version")


def _column_type(name: str, kind: type) -> pa.DataType:
    if name in _DICTIONARY_COLUMNS:
        return pa.dictionary(pa.int32(), pa.string())
    return pa.int64() if kind is int else pa.string()


_SCHEMA = pa.schema((name, _column_type(name, kind)) for name, kind in Member.__annotations__.items())
_ENTRY_SCHEMA = pa.schema(_SCHEMA.field(name) for name in Entry._fields)


def entry_table(entries: Iterable[Entry | ImageRun]) -> pa.Table:
    """A table with a column for each field of `Entry`. Only one batch is held as Python objects at a time."""
    batches = []
    columns: list[list[Any]] = [[] for _ in Entry._fields]
    for item in entries:
        if isinstance(item, ImageRun):
            new: list[list[Any]] = [item.names, item.offsets, item.sizes, item.sizes, item.checksums]
            new += [[""] * len(item.names)] * (len(columns) - len(new))
            for column, values in zip(columns, new, strict=True):
                column.extend(values)
        else:
            for column, value in zip(columns, item, strict=True):
                column.append(value)
        if len(columns[0]) >= _ROWS_PER_BATCH:
            batches.append(_entry_batch(columns))
            columns = [[] for _ in Entry._fields]
    if columns[0]:
        batches.append(_entry_batch(columns))
    return pa.Table.from_batches(batches, _ENTRY_SCHEMA)


def _entry_batch(columns: Sequence[list[Any]]) -> pa.RecordBatch:
    return pa.record_batch(list(map(_array, columns, _ENTRY_SCHEMA.types)), _ENTRY_SCHEMA)


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    """A list as a column. Most have one value in all rows, which is then converted only once."""
    if values[0] == values[-1] and values.count(values[0]) == len(values):
        return pa.repeat(pa.scalar(values[0], kind), len(values))
    return pa.array(values, kind)


def located(entries: pa.Table, archive: str, container: str, whole: Sequence[Extent]) -> pa.Table:
    """The table of members for an `entry_table`: each offset in the archive becomes a place in storage.

    `whole` has the archive's extents.
    """
    starts = extents.starts_of(whole)
    start_of, offset_of, size_of = np.array([starts, [x.offset for x in whole], [x.size for x in whole]], np.int64)
    batches = []
    for batch in entries.to_batches():
        offsets, sizes = batch["offset"].to_numpy(), batch["size"].to_numpy()
        extent = np.searchsorted(start_of, offsets, side="right") - 1
        within = offsets - start_of[extent]
        first_sizes, rests = sizes.copy(), [""] * len(batch)
        for row in np.flatnonzero((sizes > 0) & (within + sizes > size_of[extent])):
            first, *others = extents.cut_by_starts(whole, starts, int(offsets[row]), int(sizes[row]))
            first_sizes[row], rests[row] = first.size, json.dumps(list(map(astuple, others))) if others else ""
        used, indices = np.unique(extent, return_inverse=True)
        zeros = np.zeros(len(batch), np.int32)
        columns = dict(zip(Entry._fields, batch.columns, strict=True)) | {
            "archive": _dictionary([archive], zeros),
            "container": _dictionary([container], zeros),
            "url": _dictionary([whole[at].url for at in used], indices),
            "version": _dictionary([whole[at].version for at in used], indices),
            "offset": offset_of[extent] + within,
            "size": first_sizes,
            "rest": _array(rests, pa.string()),
        }
        batches.append(pa.record_batch([columns[name] for name in Member._fields], _SCHEMA))
    return pa.Table.from_batches(batches, _SCHEMA)


def _dictionary(values: list[str], indices: NDArray[np.integer]) -> pa.DictionaryArray:
    """The column of `values[index]` for each index."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    code_of = np.array([codes[value] for value in values], np.int32)
    return pa.DictionaryArray.from_arrays(code_of[indices], pa.array(list(codes), pa.string()))


def of_file(name: str, source: str, stored: Extent, checksum: int, problem: str = "") -> Member:
    """The member for a file that is in no archive. `source` names its folder for messages."""
    place = (stored.url, stored.version, stored.offset, stored.size)
    return Member(name, source, NO_CONTAINER, *place, "", stored.size, checksum, "", "", problem, "", "")


def to_table(members: Iterable[Member]) -> pa.Table:
    """A table with a column for each field. Only one batch of members is held as Python objects at a time."""
    batches = []
    for rows in batched(members, _ROWS_PER_BATCH):
        columns = [list(column) for column in zip(*rows, strict=True)]
        batches.append(pa.record_batch(columns, _SCHEMA))
    return pa.Table.from_batches(batches, _SCHEMA)


def from_table(table: pa.Table) -> list[Member]:
    """The members of a table. Further columns are ignored."""
    columns = (table[name].cast(pa.string()) if name in _DICTIONARY_COLUMNS else table[name] for name in Member._fields)
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return list(map(partial(tuple.__new__, Member), rows))  # `Member._make` would run Python code for each.


def serialise(table: pa.Table) -> bytes:
    """The table in Arrow's stream format, compressed."""
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def parse(data: bytes) -> pa.Table:
    """The table that `serialise` wrote."""
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def empty_folders(folders: Iterable[str], member_names: pa.Array | pa.ChunkedArray) -> tuple[str, ...]:
    """Those of `folders` and their parents that have no member at any depth, sorted. Each may be an empty class.

    Paths have no slash at the end. What macOS or Windows leaves in a folder does not fill it, but shows that it exists.
    """
    is_left_by_browsing = pc.match_substring_regex(member_names, names.LEFT_BY_BROWSING.pattern)
    known = _with_parents([*folders, *folders_of(member_names.filter(is_left_by_browsing))])
    if not known:
        return ()
    filled = _with_parents(folders_of(member_names.filter(pc.invert(is_left_by_browsing))))
    return tuple(sorted(folder for folder in known - filled if not names.is_junk(folder + "/")))


def folders_of(member_names: pa.Array | pa.ChunkedArray) -> list[str]:
    """The distinct folders that these members are in. Arrow does it, since there may be millions of members."""
    nested = member_names.filter(pc.match_substring(member_names, "/"))
    return pc.unique(pc.list_element(pc.split_pattern(nested, "/", max_splits=1, reverse=True), 0)).to_pylist()


def _with_parents(folders: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found
