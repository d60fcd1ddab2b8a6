"""Parquet files with a column of images, as Hugging Face's `datasets` writes them.

Pages may be compressed, so an image cannot be fetched by range. Listing copies the images out, a few rows at a time.
"""

import json
import re
import threading
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import REQUESTS_IN_FLIGHT, cpu_turn, ordered_map
from beam_pipeline.base.limits import MEMBER_BYTES, RunningSize, check_rows
from beam_pipeline.base.ranges import RangeFile
from beam_pipeline.base.wording import choices, counted, examples, option, shorten
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import LABELS
from beam_pipeline.sources import extents, records
from beam_pipeline.sources.containers import parquet_sizes
from beam_pipeline.sources.containers.base import Container, OpenArchive
from beam_pipeline.sources.containers.parquet_sizes import Chunk, ChunkSize
from beam_pipeline.sources.members import Damage, Entry, Unusable
from beam_pipeline.sources.records import RecordSchema, WantedFields

if TYPE_CHECKING:
    from pyarrow.parquet import FileMetaData, ParquetFile

_MAGIC = b"PAR1"
# With a buffer, Arrow reads a column page by page. Without, it reads all that a row group has of it.
_BUFFER_BYTES = 4 << 20
# Arrow's defaults put a thousand images into a page. A process reads one file with such large row groups at a time.
_LARGE_GROUP_BYTES = 64 << 20
_reading_large_group = threading.Lock()
_USUAL_IMAGES = ("image", "img", "jpg", "jpeg", "png")
_USUAL_LABELS = ("label", "labels", "cls", "class", "target")
_USUAL_NAMES = ("file_name", "filename", "path")


@dataclass(frozen=True)
class _Columns:
    """Which column has which role. `label`, `name` and `boxes` are empty if no column has it."""

    image: str
    label: str
    name: str
    boxes: str
    kept: tuple[str, ...]
    # Where the label is one of Hugging Face's `ClassLabel`s: its names.
    class_names: tuple[str, ...] | None

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.image, self.label, self.name, self.boxes, *self.kept))))


class _Reads:
    """Reads an archive for Arrow, and keeps the range of its latest reads, to say where any damage is.

    Arrow's errors give no offset, and asking it for a column's place aborts the process if that is damaged.
    """

    def __init__(self, archive: OpenArchive) -> None:
        self._extents, self.size = archive.extents, extents.total(archive.extents)
        self.forget()

    def forget(self) -> None:
        self._start, self._end = self.size, 0

    def read(self, offset: int, size: int) -> bytes:
        self._start, self._end = min(self._start, offset), max(self._end, offset + size)
        return extents.read_confirmed(self._extents, offset, size)

    def describe_damage(self, group: int) -> str:
        if not self._end:
            return f"the entry for row group {group} in its footer, before byte {self.size:,}, is damaged"
        return f"a page of row group {group}, between byte {self._start:,} and byte {self._end:,}, is damaged"


def _entries(archive: OpenArchive) -> Iterator[Entry]:
    reads = _Reads(archive)
    with _as_damage(lambda: f"the footer at its end, byte {reads.size:,}, is missing or damaged"):
        file = _open(reads)
        schema = file.schema_arrow
        columns = _columns_of(schema, archive.wanted)
        chunks = parquet_sizes.chunks(reads.read, reads.size)
    count = file.metadata.num_rows
    archive.check_size(count * MEMBER_BYTES, counted(count, "row"))
    check_rows(archive.name, count, archive.limits)
    sizes = _sizes_of_groups(archive, file, chunks, columns.used)
    # Arrow would write out all the repeats in a list before they can be counted.
    if coded := {chunk.column.path for group in sizes for chunk in group if chunk.repeats_text_in_lists}:
        file = _open(reads, file.metadata, coded)
    number = 0
    with closing(_rows(archive, file, reads, sizes, columns)) as rows:  # So that an error releases `cpu_turn`.
        entries = (_entry(archive, columns, row, at) for at, row in enumerate(rows))
        for entry in records.within_limits(entries, archive.name, archive.limits, archive.check_size):
            yield entry
            number += 1
    if number != count:
        raise Damage(f"its footer, before byte {reads.size:,}, counts {count:,} rows, and it has {number:,}")
    class_names = columns.class_names or ()
    archive.on_schema(
        RecordSchema(
            files=(archive.name,),
            label_field=columns.label,
            numbering=None if columns.class_names is None else "zero",
            lists_classes=True,
            class_names=() if records.are_only_numbers(class_names) else class_names,
            other_fields=tuple(name for name in schema.names if name in columns.kept or name not in columns.used),
        )
    )


def _open(reads: _Reads, footer: "FileMetaData | None" = None, coded: Collection[str] = ()) -> "ParquetFile":
    """Opens the file. The leaf columns that are `coded` are read as indexes into a dictionary."""
    from pyarrow.parquet import ParquetFile  # It takes 40 ms to import.

    return ParquetFile(
        RangeFile(reads.read, reads.size),
        metadata=footer,
        read_dictionary=list(coded),
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        page_checksum_verification=True,
    )


def _sizes_of_groups(
    archive: OpenArchive, file: "ParquetFile", chunks: Sequence[Sequence[Chunk]], used: Sequence[str]
) -> list[list[ChunkSize]]:
    """For each row group, what the `used` columns will unpack to. Raises `PastLimit` if that is too much."""
    from pyarrow.parquet import ParquetSchema

    # `file.schema` would tie the footer into a cycle, which keeps every shard's class names in memory.
    schema = ParquetSchema(file.metadata)
    prefixes = tuple(f"{name}." for name in used)
    leaves = {at: leaf for at, leaf in enumerate(schema) if f"{leaf.path}.".startswith(prefixes)}

    def measure(group: int) -> list[ChunkSize]:
        reads = _Reads(archive)
        with _as_damage(partial(reads.describe_damage, group)):
            return [parquet_sizes.of_chunk(reads.read, chunks[group][at], leaf) for at, leaf in leaves.items()]

    groups, total = [], RunningSize(archive.check_size)
    width = REQUESTS_IN_FLIGHT if extents.is_remote(archive.extents) else 1
    for group, sizes in enumerate(ordered_map(measure, range(len(chunks)), width)):
        for chunk in sizes:
            place = f"{shorten(chunk.column.path)} in row group {group}"
            total.add(chunk.size, place)
            check_rows(archive.name, chunk.values, archive.limits, f"values of {place}")
        groups.append(sizes)
    return groups


def _rows(
    archive: OpenArchive, file: "ParquetFile", reads: _Reads, sizes: Sequence[Sequence[ChunkSize]], columns: _Columns
) -> Generator[dict[str, Any], None, None]:
    """Each row's cells. A file may store a large value once for many rows, so each batch is measured first."""
    image_bytes = field_bytes = 0
    has_large_groups = reads.size > len(sizes) * _LARGE_GROUP_BYTES
    for group, chunks in enumerate(sizes):
        reads.forget()
        turn = _reading_large_group if has_large_groups else nullcontext()
        with cpu_turn(), turn, _as_damage(partial(reads.describe_damage, group)):
            rows_per_batch, place = parquet_sizes.rows_per_batch(chunks), f"row group {group}"
            for batch in file.iter_batches(rows_per_batch, [group], columns.used, use_threads=False):
                batch.select(columns.used).validate()
                by_column = dict(zip(batch.schema.names, map(parquet_sizes.of_cells, batch.columns), strict=True))
                image_bytes += by_column.pop(columns.image)
                field_bytes += sum(by_column.values())
                archive.check_size(image_bytes + field_bytes, place)
                records.check_field_bytes(archive.name, place, field_bytes, archive.limits)
                yield from batch.to_pylist()
            # Not after each small group, since the next would have to fault the same pages in again.
            if has_large_groups or group == len(sizes) - 1:
                pa.default_memory_pool().release_unused()


@contextmanager
def _as_damage(cause: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise Damage(f"{cause()} ({shorten(' '.join(str(error).split()).rstrip('.'))})") from error


def _entry(archive: OpenArchive, columns: _Columns, row: Mapping[str, Any], number: int) -> Entry:
    place, cell = f"row {number:,}", row[columns.image]
    image, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
    label = records.label_text(row.get(columns.label), columns.label, place, archive.wanted.multi_label)
    if label and columns.class_names is not None and not _are_among(row[columns.label], len(columns.class_names)):
        raise Unusable(
            f"{place} has the label {label}, and the file names {len(columns.class_names):,} classes, from 0. "
            "Correct it, or take the labels from a --label-file"
        )
    data = image or b""
    return Entry(
        name=records.entry_name(archive.stem, number, row.get(columns.name) or path, data),
        offset=archive.copy(data),
        size=len(data),
        length=len(data),
        checksum=crc32c(data),
        label=label,
        problem="" if data else f"{place} holds no image" + (", only its path; pass the image files" if path else ""),
        columns=records.kept_json({name: row[name] for name in columns.kept}, place),
        boxes=records.boxes_json([tuple(box.values()) for box in row.get(columns.boxes) or ()]),
    )


def _are_among(labels: int | list[int], class_count: int) -> bool:
    return all(0 <= label < class_count for label in (labels if isinstance(labels, list) else [labels]))


def _holds_integers(kind: pa.DataType, wanted: WantedFields) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(pa.types.is_integer(kind.value_type if is_list and wanted.multi_label else kind))


def _columns_of(schema: pa.Schema, wanted: WantedFields) -> _Columns:
    wanted.check_among(schema.names)
    if len(set(schema.names)) < len(schema.names):
        raise Unusable(f"two of its columns have the same name: {examples(schema.names, 30)}. Rename one")
    image, metadata = _image_column(schema), schema.metadata or {}
    integers = {field.name for field in schema if _holds_integers(field.type, wanted)}
    stated = _class_labels(metadata.get(b"huggingface", b""))
    class_labels = {name: class_names for name, class_names in stated.items() if name in integers}
    is_ours = layout.DATASET_NAME.encode() in metadata
    of_lists = _usual((LABELS.name,), schema.names) if wanted.multi_label else ""
    label = (wanted.label or of_lists or _label_column(schema, list(class_labels))) if wanted.needs_label else ""
    if is_ours and label == of_lists and label in integers and "label" in class_labels:
        class_labels.setdefault(label, class_labels["label"])
    has_paths = pa.types.is_struct(schema.field(image).type)
    name = wanted.name or ("" if has_paths else _usual(_USUAL_NAMES, schema.names))
    kept = tuple(column for column in wanted.kept if column in schema.names)
    # Other programs' boxes may be in pixels, or have a width and a height.
    boxes = "boxes" if is_ours and "boxes" in schema.names else ""
    return _Columns(image, label, name, boxes, kept, class_labels.get(label))


def _image_column(schema: pa.Schema) -> str:
    """The name of the column of images. It has bytes, alone or in a struct with their `path`."""

    def holds_bytes(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
            kind = kind.field("bytes").type
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)

    candidates = [field.name for field in schema if holds_bytes(field.type)]
    if found := candidates[0] if len(candidates) == 1 else _usual(_USUAL_IMAGES, candidates):
        return found
    if candidates:
        raise Unusable(f"any of its columns {examples(candidates, 30)} may hold the images. Name the right one `image`")
    raise Unusable(
        f"none of its columns, {examples(schema.names, 30)}, holds image files. If it lists images that lie "
        "elsewhere, save it as CSV, and pass that as --label-file"
    )


def _label_column(schema: pa.Schema, class_labels: Sequence[str]) -> str:
    if usual := _usual(_USUAL_LABELS, schema.names):
        return usual
    if len(class_labels) > 1:
        raise Unusable(
            f"each of its columns {choices(class_labels)} has labels, and an image takes one. Choose with "
            f"--label-column, as in {option('--label-column', class_labels[0])} for the first"
        )
    return class_labels[0] if class_labels else ""


def _usual(usual: Sequence[str], columns: Sequence[str]) -> str:
    return next((column for name in usual for column in columns if column.lower() == name), "")


@lru_cache(maxsize=1)  # Every shard of a dataset has the same metadata.
def _class_labels(metadata: bytes) -> dict[str, tuple[str, ...]]:
    """The class names of each column that Hugging Face's metadata calls a `ClassLabel`, or a list of those."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):  # Any program may have written it.
        features = json.loads(metadata)["info"]["features"]
        return {
            name: tuple(map(str, feature["names"]))
            for name, feature in zip(features, map(_item_of, features.values()), strict=True)
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
        }
    return {}


def _item_of(feature: Any) -> Any:
    """The feature of a list's items, in either way that Hugging Face writes it. Any other feature as it is."""
    if isinstance(feature, list) and feature:
        return feature[0]
    return feature.get("feature", feature) if isinstance(feature, dict) else feature


CONTAINER = Container(
    name="parquet",
    extension=re.compile(r"\.parquet$", re.IGNORECASE),
    recognises=lambda head, folder: head.startswith(_MAGIC),
    entries=_entries,
    noun="a Parquet file",
    holds_records=True,
    copies_entries=True,
)
