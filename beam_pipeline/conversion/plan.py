"""The plan: the labelled members in their final order, cut into shards and tasks.

The cuts depend on the input and the options, never on the workers, so neither do the output's bytes.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.serial import canonical, digest, to_plain
from beam_pipeline.base.texts import Numbers
from beam_pipeline.base.wording import byte_size
from beam_pipeline.config.fingerprint import deciding_options, options_for_an_example
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import index
from beam_pipeline.dataset.manifest import Column
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.outcome import Output, Sample
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat, Schema
from beam_pipeline.selection.join import Joined, shuffle_key
from beam_pipeline.sources import members
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.members import Member
from beam_pipeline.storage import Span

# Enough tasks to keep a machine's cores busy, within these bounds on a task's number of images.
_WANTED_TASKS, _ENOUGH_TASKS = 64, 16
_MIN_TASK_IMAGES = 16
_MAX_TASK_IMAGES = 2048
_MAX_TASK_IMAGES_WITH_TENSORS = 512
_TASK_IMAGES_WITH_SHARD_SIZE = 512
_SAMPLE_COUNT = 5

# Without --shards: the size that a shard should have, and the bounds on their number.
_SHARD_BYTES = 32_000_000
_MIN_DEFAULT_SHARDS, _MAX_DEFAULT_SHARDS, _MAX_DEFAULT_TRAIN_SHARDS = 8, 128, 1024
# A stored split keeps its number of shards until it would get this many times as many.
_MAX_GROWTH = 4
# Their numbers have five digits.
_MAX_SHARDS = 99_999
# Over the square of the short side. The 700 sample images take 0.48 at a short side of 256 and quality 90.
_BYTES_PER_SHRUNK_PIXEL = 0.5
# An encoded crop takes about half of its pixels' three bytes.
_BYTES_PER_CROP_PIXEL = 1.5


@dataclass(frozen=True)
class Task:
    """Consecutive examples of one shard, which one job converts."""

    number: int
    shard: int
    # The position of its first member in the plan, and how many it has.
    first: int
    count: int
    # Whether it is its shard's last.
    ends_shard: bool
    # Its members and their labels in the plan's file, as an Arrow stream, and that stream's checksum.
    rows: Span
    crc32c: int
    # A hash of its place, its members, their labels, and the options that decide what is written of them.
    key: str
    # A hash of all that decides its parts, but for its images' content and the libraries.
    outline: str


@dataclass(frozen=True)
class Plan:
    """All that a split is to hold. The members themselves are in a file, which the tasks point into."""

    # A hash of all its tasks' keys.
    key: str
    # A hash of its classes, and of its members' names, labels, boxes and columns in order. Manifests store it, so it
    # must be the same in every release, however the tasks are cut.
    digest: str
    count: int
    # The number of shard files, and that number as `Manifest.planned_shards` has it.
    shards: int
    planned_shards: int
    tasks: tuple[Task, ...]
    schema: Schema
    # As in `Manifest`.
    numbering: str | None
    has_kept_labels: bool
    # Whether the source is Parquet files or TFRecords.
    has_records: bool
    # About how many bytes its images and arrays take as the outputs store them.
    image_bytes: int
    # The number of members with each label.
    label_counts: dict[int, int]
    samples: tuple[Sample, ...]
    notes: tuple[str, ...]
    # What the join left out: the number for each fault, and rows for the rejects file.
    skipped: dict[str, int]
    rejects: Span
    rejects_crc32c: int


def write_plan(
    settings: Settings, catalogue: Catalogue, joined: Joined, url: str, added: Sequence[Column] = ()
) -> Plan:
    """Cuts the joined members into tasks, and stores one Arrow stream for each at `url`, followed by the rejects.

    `added` are the columns that the user's steps give.
    """
    skipped = dict(Counter(reject.fault for reject in joined.rejects))
    check_skipped(settings, skipped)
    numbering = joined.numbering
    schema = Schema(numbering.class_count, numbering.classes, joined.boxes is not None, (*joined.kept.columns, *added))
    for loose in filter(None, (format.loose_files for format in registry.written_by(settings))):
        examples = zip(catalogue.names.at(joined.members), map(int, joined.labels), strict=True)
        schema = replace(schema, crowded_labels=loose.crowded_labels(examples))
        loose.paths(settings, schema)  # It refuses now what it cannot name.
    image_sizes = stored_sizes(settings, catalogue.table["length"].to_numpy()[joined.members].astype(np.int64))
    image_sizes += sum(column.array_bytes for column in added)
    shards = shard_count(settings, int(image_sizes.sum()))
    shard_edges = _shard_edges(settings, shards, image_sizes, catalogue.names.at(joined.members))
    tasks: list[Task] = []
    # A task that met no bad image has the same bytes under either policy, so the advised `skip` reuses it.
    options = digest((deciding_options(replace(settings, on_bad_image="skip")), schema))
    column_hashes = {column: hashlib.sha256() for column in ("name", "length", "class", "boxes", "columns")}
    outline_of = _outlines(settings, schema)
    with storage.store(url).create(url) as sink:
        for shard, first, end in _cuts(settings, shard_edges):
            table, ends_shard = _rows(catalogue, joined, first, end), end == shard_edges[shard + 1]
            data = members.serialise(table)
            cells = {column: canonical(table[column].to_pylist()) for column in column_hashes}
            for column, state in column_hashes.items():
                # The JSON list without its brackets, so that the tasks' cells run on as one list.
                state.update(cells[column][1:-1] + b",")
            outline = outline_of(cells, joined.labels[first:end], first, ends_shard)
            key = hashlib.sha256(f"{options} {first} {ends_shard} {outline}".encode() + data).hexdigest()[:16]
            rows = Span(url, sink.size, len(data))
            tasks.append(Task(len(tasks), shard, first, end - first, ends_shard, rows, crc32c(data), key, outline))
            sink.write(data)
        rejects = index.format_rejects(joined.rejects)
        rejects_span = Span(url, sink.size, len(rejects))
        sink.write(rejects)
    return Plan(
        key=digest([task.key for task in tasks]),
        digest=digest((schema.class_count, schema.classes, [state.hexdigest() for state in column_hashes.values()])),
        count=len(joined.members),
        shards=len(shard_edges) - 1,
        planned_shards=shards,
        has_records=catalogue.record_schema is not None,
        tasks=tuple(tasks),
        schema=schema,
        numbering=numbering.rule,
        has_kept_labels=numbering.has_kept_labels,
        image_bytes=int(image_sizes.sum()),
        label_counts=dict(zip(*(x.tolist() for x in np.unique(joined.labels, return_counts=True)), strict=True)),
        samples=tuple(_samples(catalogue, joined)),
        notes=tuple(joined.notes),
        skipped=skipped,
        rejects=rejects_span,
        rejects_crc32c=crc32c(rejects),
    )


def read_rows(task: Task) -> pa.Table:
    """A task's members as columns, with their labels in `class`."""
    return members.parse(storage.read_checked(task.rows, task.crc32c))


def read_members(task: Task) -> tuple[list[Member], list[int]]:
    """A task's members, and their labels."""
    table = read_rows(task)
    return members.from_table(table), table["class"].to_pylist()


def read_names_and_labels(task: Task) -> list[tuple[str, int]]:
    """The name and label of each of a task's members. It is quicker than `read_members`."""
    table = read_rows(task)
    return list(zip(table["name"].to_pylist(), table["class"].to_pylist(), strict=True))


def expected_output(settings: Settings, plan: Plan, format: OutputFormat) -> Output:
    """What the plan will come to in one format. The size may be an estimate."""
    return Output(
        kind=format.kind,
        path=format.path(settings, 0, plan.shards),
        files=plan.shards if format.is_sharded else plan.count if format.loose_files else 1,
        size=format.estimate_size(settings, plan.count, plan.image_bytes),
    )


def check_skipped(settings: Settings, skipped: dict[str, int], example: str = "") -> None:
    """Raises DataError if more images are skipped than the options allow. `example` goes into its message."""
    for flag, limit, count in (
        ("--max-bad-images", settings.max_bad_images, skipped.get("bad-image", 0)),
        ("--max-skipped", settings.max_skipped, sum(skipped.values())),
    ):
        if limit is not None and count > limit:
            causes = ", ".join(f"{number:,} {fault}" for fault, number in skipped.items() if number)
            raise DataError(
                f"More images would be skipped than {flag} allows ({limit:,}): at least {causes}{example}. "
                f"Check the input, or raise {flag}."
            )


def _samples(catalogue: Catalogue, joined: Joined) -> Iterator[Sample]:
    classes = joined.numbering.classes
    for number, label in zip(joined.members[:_SAMPLE_COUNT], joined.labels[:_SAMPLE_COUNT].tolist(), strict=True):
        has_class = classes and label != index.NO_LABEL
        class_name = f"{classes[label].id} {classes[label].name}".strip() if has_class else ""
        yield Sample(catalogue.names[number], label, class_name)


def _rows(catalogue: Catalogue, joined: Joined, first: int, end: int) -> pa.Table:
    """The members at these positions, with the labels, boxes and columns that the join gave them."""
    numbers = joined.members[first:end]
    table, blank = catalogue.rows(numbers), pa.repeat("", end - first)
    boxes = pa.array([joined.boxes.get(number, "") for number in numbers.tolist()]) if joined.boxes else blank
    columns = pa.array(map(joined.kept.to_json, range(first, end))) if joined.kept.columns else blank
    for name, cells in (("boxes", boxes), ("columns", columns)):
        table = table.set_column(Member._fields.index(name), name, cells)
    return table.append_column("class", pa.array(joined.labels[first:end], pa.int64()))


def _outlines(settings: Settings, schema: Schema) -> Callable[[dict[str, bytes], Numbers, int, bool], str]:
    """Returns the function for `Task.outline`. It takes a task's columns as JSON, its labels, and its place.

    An outline leaves out where the members lie, so it is the same when they come from another archive. It is a hash of
    `canonical` JSON, put together from parts so that no class is encoded anew for each task.
    """
    formats = registry.stored_by(settings, schema)
    of_class = cache(lambda label: canonical(to_plain(schema.class_of(label))))
    options = canonical(to_plain(options_for_an_example(replace(settings, on_bad_image="skip"))))
    fields = canonical(to_plain((schema.has_boxes, schema.columns, settings.added_to_labels)))
    every_class = canonical(to_plain(schema) if any(format.depends_on_all_classes for format in formats) else None)

    def outline(cells: dict[str, bytes], labels: Numbers, first: int, ends_shard: bool) -> str:
        classes = b"[%s]" % b",".join(map(of_class, np.unique(labels).tolist()))
        position = canonical(first if any(format.depends_on_position for format in formats) else None)
        end = canonical(ends_shard and any(format.end_marker for format in formats))
        surroundings = hashlib.sha256(b"[%s]" % b",".join((options, classes, fields, every_class, position, end)))
        columns = b",".join(canonical(name) + b":" + cells[name] for name in sorted(cells))
        return hashlib.sha256(b"[%s,{%s}]" % (canonical(surroundings.hexdigest()[:16]), columns)).hexdigest()

    return outline


def _shard_edges(settings: Settings, shards: int, image_sizes: NDArray[np.int64], names: Iterable[str]) -> list[int]:
    """The positions at which the shards start, and the last one's end. `names` are the examples', in order."""
    count = len(image_sizes)
    if not any(format.is_sharded for format in registry.written_by(settings)):
        return [0, count]
    if settings.shard_size:
        return edges_by_size(settings, image_sizes, settings.shard_size)
    if settings.order == "hash":  # Each shard has a fixed range of hashes. One that no image falls in is left out.
        ranges = Counter(int.from_bytes(shuffle_key(settings.seed, name)) * shards >> 256 for name in names)
        return list(accumulate(ranges.values(), initial=0))
    return _even_edges(0, count, min(shards, count))


def _cuts(settings: Settings, shard_edges: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each task's shard, its first position, and the position after its last."""
    task_size = _max_task_size(settings, shard_edges[-1], len(shard_edges) - 1)
    for shard, (first, end) in enumerate(pairwise(shard_edges)):
        if settings.compute:  # Whole batches, so that only a shard's last is short.
            edges = [*range(first, end, math.ceil(task_size / settings.batch_size) * settings.batch_size), end]
        else:
            edges = _even_edges(first, end, math.ceil((end - first) / task_size))
        for start, stop in pairwise(edges):
            yield shard, start, stop


def _max_task_size(settings: Settings, count: int, shards: int) -> int:
    formats = registry.written_by(settings)
    if not all(format.can_join_parts for format in formats):
        return count
    has_tensors = settings.compute or any(format.applies_recipe for format in formats)
    limit = _MAX_TASK_IMAGES_WITH_TENSORS if has_tensors else _MAX_TASK_IMAGES
    # Under these two, a shard can stay as it is while the split grows. So must its tasks, to be reused.
    if settings.order == "hash":
        return limit
    if settings.shard_size and settings.order != "shuffle":
        return _TASK_IMAGES_WITH_SHARD_SIZE
    if not (settings.shards or settings.shard_size) and shards >= _ENOUGH_TASKS:
        return limit  # A shard of one task is not copied to join its parts.
    return min(limit, max(_MIN_TASK_IMAGES, math.ceil(count / _WANTED_TASKS)))


def _even_edges(first: int, end: int, pieces: int) -> list[int]:
    """The edges that cut a range into pieces whose sizes differ by one at most."""
    return [first + (end - first) * piece // pieces for piece in range(pieces + 1)]


def stored_sizes(settings: Settings, file_sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """About how many bytes the outputs store for each image, given the sizes of the source's files."""
    if settings.store == "none":
        return np.zeros_like(file_sizes)
    if settings.stores_crops:
        return np.full_like(file_sizes, int(settings.recipe.size**2 * _BYTES_PER_CROP_PIXEL))
    if settings.shrink:
        return np.minimum(file_sizes, min(int(settings.shrink**2 * _BYTES_PER_SHRUNK_PIXEL), int(file_sizes.max())))
    return file_sizes


def shard_count(settings: Settings, image_bytes: int) -> int:
    """The number of shards for images of this size in all: --shards, or else the default. 0 with --shard-size."""
    if settings.shard_size:
        return 0
    limits = [format.max_default_shards for format in registry.written_by(settings) if format.max_default_shards]
    most = min([_MAX_DEFAULT_TRAIN_SHARDS if settings.split == "train" else _MAX_DEFAULT_SHARDS, *limits])
    default = min(most, max(_MIN_DEFAULT_SHARDS, round(image_bytes / _SHARD_BYTES)))
    return settings.shards or (settings.stored_shards if default <= _MAX_GROWTH * settings.stored_shards else default)


def edges_by_size(settings: Settings, sizes: NDArray[np.int64], shard_size: int) -> list[int]:
    """The positions at which shards start, and the last one's end. Each takes what fits, and one image at least."""
    formats = [format for format in registry.written_by(settings) if format.is_sharded]
    overhead = max(format.estimate_size(settings, 1, 0) for format in formats)
    room = shard_size - max(len(format.end_marker) for format in formats)
    bytes_before = np.concatenate([[0], np.cumsum(sizes + overhead)])
    edges = [0]
    while edges[-1] < len(sizes):
        fitting = int(np.searchsorted(bytes_before, bytes_before[edges[-1]] + room, side="right")) - 1
        edges.append(max(fitting, edges[-1] + 1))
        if len(edges) - 1 > _MAX_SHARDS:
            raise UsageError(
                f"--shard-size {byte_size(shard_size)} would cut {byte_size(bytes_before[-1])} into more than "
                f"{_MAX_SHARDS:,} shards. Choose a larger size, with its unit, such as 500MB."
            )
    return edges
