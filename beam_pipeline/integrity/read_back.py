"""Independent jobs that read every byte of a split back from storage, and compare it with the manifest and index."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.concurrency import batched, ordered_map
from beam_pipeline.dataset import index, listings
from beam_pipeline.dataset.manifest import Block, File, Identity, Manifest
from beam_pipeline.errors import DataError, NotFound, ShortFile, StorageError
from beam_pipeline.imaging.recipes import Recipe
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import Fault, Region
from beam_pipeline.storage import urls

_FILES_PER_JOB = 128
_FILES_AT_ONCE = 8

_MAX_PLACES_SHOWN = 3


@dataclass(frozen=True)
class FilesJob:
    """Checks the sizes of some files, and their frames: the blocks that belong to no example."""

    # Each file's URL, and its entry in the manifest with only those blocks.
    files: tuple[tuple[str, File], ...]
    recipe: Recipe


@dataclass(frozen=True)
class ExamplesJob:
    """Checks one block of the index, and the same examples in every output."""

    # Without its lists, which would make every job as large as the whole manifest.
    manifest: Manifest
    index_url: str
    rows: Block
    # Each region with its file's kind.
    regions: tuple[tuple[str, Region], ...]


CheckJob = FilesJob | ExamplesJob


def jobs(manifest: Manifest, locations: Mapping[str, str], checked: Collection[str] = ()) -> list[CheckJob]:
    """Jobs that together read every byte. `locations` has each file's URL by its path in the manifest.

    They leave out the tensors of the files whose URLs are `checked`.
    """
    index_blocks = [block for block in manifest.index.blocks if block.count]
    regions = _regions_by_index_block(manifest, locations, [block.first for block in index_blocks], checked)
    brief, index_url = _without_lists(manifest), locations[manifest.index.path]
    frames = (
        (locations[file.path], replace(file, blocks=tuple(block for block in file.blocks if not block.count)))
        for file in manifest.files
    )
    return [
        *(FilesJob(tuple(files), manifest.recipe) for files in batched(frames, _FILES_PER_JOB)),
        *(ExamplesJob(brief, index_url, rows, tuple(found)) for rows, found in zip(index_blocks, regions, strict=True)),
    ]


def check(job: CheckJob) -> list[Fault]:
    """Reads a job's bytes, and returns what is wrong with them. It writes nothing."""
    if isinstance(job, ExamplesJob):
        return _check_examples(job)
    return [
        fault for faults in ordered_map(partial(_check_file, job.recipe), job.files, _FILES_AT_ONCE) for fault in faults
    ]


def md5_of(url: str, file: File) -> str:
    """The MD5 of the file at `url`. Raises StorageError unless the bytes read have the CRC32C that `file` gives."""
    for _ in range(storage.READ_TRIES):
        md5, checksum = hashlib.md5(usedforsecurity=False), 0
        for chunk in storage.store(url).stream(url, 0, file.size):
            md5.update(chunk)
            checksum = crc32c(chunk, checksum)
        if checksum == file.crc32c:
            return md5.hexdigest()
    raise StorageError(f"{url}: the bytes read for the MD5 are not those that were checked. Try again.")


def _regions_by_index_block(
    manifest: Manifest, locations: Mapping[str, str], firsts: Sequence[int], checked: Collection[str]
) -> list[list[tuple[str, Region]]]:
    """Groups all blocks of examples by the block of the index that has their rows. `firsts` says where those begin."""
    regions: list[list[tuple[str, Region]]] = [[] for _ in firsts]
    for file in manifest.files:
        if file.kind == "index" or not file.examples:
            continue
        url, format = locations[file.path], registry.of_kind(file.kind)
        if format is None:
            raise DataError(
                f"{url} is of the kind {file.kind!r}, which this release cannot check. Upgrade imagenet-beam."
            )
        groups: dict[int, list[Block]] = {}
        for block in file.blocks:
            if block.count:
                groups.setdefault(bisect_right(firsts, block.first) - 1, []).append(block)
        for number, blocks in groups.items():
            region = Region(url, file.path, tuple(blocks), are_tensors_checked=url in checked)
            regions[number].append((file.kind, region))
    return regions


def _without_lists(manifest: Manifest) -> Manifest:
    # These options stay, since the manifest's properties read them.
    identity = Identity({x: manifest.identity.options.get(x) for x in ("labels_from", "multi_label", "store")}, {})
    return replace(
        manifest, identity=identity, files=(), classes=(), notes=(), reencoded_examples=(), content_samples={}
    )


def _check_file(recipe: Recipe, located: tuple[str, File]) -> list[Fault]:
    url, file = located
    return _confirmed(url, partial(_check_size_and_frames, recipe, url, file))


def _check_size_and_frames(recipe: Recipe, url: str, file: File) -> Iterator[Fault]:
    stat = storage.store(url).require(url)
    if stat.size != file.size:
        yield Fault(url, f"it has {stat.size:,} bytes, and should have {file.size:,}", explains_others=True)
        return
    if stat.crc32c not in (None, file.crc32c):
        yield Fault(url, "the store reports another CRC32C than the manifest")
    format = registry.of_kind(file.kind)
    for block in file.blocks:
        data = storage.store(url).read(url, block.offset, block.size)
        if crc32c(data) != block.crc32c:
            yield Fault(url, f"bytes {block.offset:,} to {block.offset + block.size - 1:,} fail their checksum")
        elif format and format.header and block.offset == 0 and data != format.header(recipe, file.examples):
            yield Fault(url, f"its header does not say {file.examples:,} images")
        elif listings.is_listing(file.path):  # Such lines list the files that hold no example.
            found = listings.read_files(url, listings.parse(data, url))
            yield from (Fault(listed, cause) for listed, _, cause in found if cause)


def _check_examples(job: ExamplesJob) -> list[Fault]:
    rows: list[index.Row] = []
    faults = _confirmed(job.index_url, partial(_read_rows, job, rows), job.rows)
    for kind, region in job.regions:
        format = registry.of_kind(kind)
        assert format
        first, count = region.blocks[0].first, sum(block.count for block in region.blocks)
        start = first - job.rows.first
        read_back = partial(format.read_back, job.manifest, replace(region, rows=rows[start:][:count]))
        faults += _confirmed(region.url, read_back, job.rows)
    return [_with_names(fault, rows) for fault in faults]


def _read_rows(job: ExamplesJob, rows: list[index.Row]) -> Iterator[Fault]:
    """Fills `rows` from the job's block of the index, or yields why that block cannot be trusted."""
    url, block, manifest = job.index_url, job.rows, job.manifest
    data = storage.store(url).read(url, block.offset, block.size)
    try:
        if crc32c(data) != block.crc32c:
            raise ValueError("its rows fail their checksum")
        parsed = index.parse_rows(data)
        if len(parsed) != block.count or any(row.position != at for at, row in enumerate(parsed, block.first)):
            raise ValueError("its rows are not those that the manifest counts")
        if not manifest.has_one_label and any(row.label != index.NO_LABEL for row in parsed):
            raise ValueError(f"a label is not {index.NO_LABEL}, although the split is unlabelled or multi-label")
        if manifest.has_one_label and not all(0 <= row.label < manifest.class_count for row in parsed):
            raise ValueError(f"a label is not one of the {manifest.class_count:,} classes")
        rows += parsed
    except ValueError as error:
        yield Fault(url, str(error), block.first, block.count)


def _confirmed(url: str, find_faults: Callable[[], Iterable[Fault]], block: Block | None = None) -> list[Fault]:
    """The faults that `find_faults` yields. Over a network, they count only if every try finds some."""
    first, count = (block.first, block.count) if block else (0, 0)
    for _ in range(1 if urls.is_local(url) else storage.READ_TRIES):
        try:
            faults = list(find_faults())
        except NotFound:
            return [Fault(url, "it is missing", first, count)]
        except ShortFile:
            return [Fault(url, "it ends early", first, count)]
        if not faults:
            break
    return faults


def _with_names(fault: Fault, rows: Sequence[index.Row]) -> Fault:
    names = [row.name for row in rows if fault.first <= row.position < fault.first + fault.count]
    if not names:
        return fault
    return replace(fault, names=names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}")


def describe_faults(faults: Iterable[Fault]) -> list[str]:
    """One line for each damaged file: its URL, the cause, and the examples that are affected."""
    by_file: dict[str, list[Fault]] = {}
    for fault in faults:
        by_file.setdefault(fault.url, []).append(fault)
    return [_described(url, found) for url, found in by_file.items()]


def _described(url: str, faults: Sequence[Fault]) -> str:
    # The fault to show: one that explains the others, else the first that names its examples, else the first.
    main = min(faults, key=lambda fault: (not fault.explains_others, not fault.count))
    places = [_place(fault) for fault in faults if fault.count]
    hidden = len(places) - _MAX_PLACES_SHOWN
    more = f", and {hidden:,} more places" if hidden > 0 else ""
    affected = f" This affects {', '.join(places[:_MAX_PLACES_SHOWN])}{more}." if places else ""
    return f"{url}: {main.cause}.{affected}"


def _place(fault: Fault) -> str:
    last = fault.first + fault.count - 1
    positions = f"example {last}" if fault.count == 1 else f"examples {fault.first} to {last}"
    return f"{positions} ({fault.names})" if fault.names else positions
