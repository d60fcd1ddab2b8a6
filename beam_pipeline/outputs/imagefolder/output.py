"""Class folders as an output format. The file in the manifest is a listing of the images: see `dataset/listings.py`."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout, listings
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.listings import Entry
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.errors import DataError
from beam_pipeline.outputs.blocks import BlockReader
from beam_pipeline.outputs.format import (
    MAX_NUMBERED_CLASSES,
    Batch,
    BatchWriter,
    Encoding,
    Example,
    Fault,
    LooseFiles,
    OutputFormat,
    Place,
    Region,
    Schema,
    Write,
    Written,
)
from beam_pipeline.outputs.imagefolder import naming
from beam_pipeline.storage import urls

_KIND = "imagefolder"
# A bucket has no empty folders, and without its folder a class would shift the labels of the next.
_PLACEHOLDER = ".empty"
_LABELS = f"{_KIND}/labels.txt"
_LINE_BYTES = 70
_IMAGES_PER_BLOCK = 256


def _paths(settings: Settings, schema: Schema) -> Callable[[Example], str]:
    if not schema.classes and schema.class_count > MAX_NUMBERED_CLASSES:
        raise DataError(
            f"--write imagefolder would make {schema.class_count:,} folders, one for each possible label. "
            "Name the classes with --classes or --only-classes."
        )
    top, folders, crowded = (
        naming.split_folder(settings.split),
        naming.class_folders(schema),
        set(schema.crowded_labels),
    )

    def path_of(example: Example) -> str:
        folder = naming.UNLABELLED if example.label == NO_LABEL else folders[example.label]
        return f"{top}/{folder}/{naming.file_name(example, has_namesakes=example.label in crowded)}"

    return path_of


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    path_of = _paths(settings, schema)

    def write_lines(batch: Batch) -> list[int]:
        entries = [Entry(path_of(x), len(x.file.data), crc32c(x.file.data), x.label, x.name) for x in batch.examples]
        write(listings.serialise(entries))
        return [entry.size for entry in entries]

    yield write_lines


def _trailer(written: Written) -> bytes:
    """The lines of the placeholders, for the classes without an image."""
    top, used = naming.split_folder(written.settings.split), set(written.labels)
    folders = naming.class_folders(written.schema) if written.settings.is_labelled else []
    empty = (label for label in range(len(folders)) if label not in used)
    return listings.serialise(Entry(f"{top}/{folders[x]}/{_PLACEHOLDER}", 0, crc32c(b""), x, "") for x in empty)


def _entries(url: str, block: Block) -> list[Entry]:
    reader = BlockReader(url, block)
    data = b"".join(map(bytes, reader.chunks))
    reader.require_intact()
    return listings.parse(data, url)


def _read_back(manifest: Manifest, region: Region) -> Iterator[Fault]:
    for block in region.blocks:
        try:
            entries = _entries(region.url, block)
        except ValueError:
            yield Fault(region.url, "its lines fail the manifest's checksum", block.first, block.count)
            continue
        rows = region.rows_of(block)
        if rows and [(x.name, x.label) for x in entries] != [(row.name, row.label) for row in rows]:
            yield Fault(region.url, "its images are not those that the index puts there", block.first, block.count)
        for position, (url, _, cause) in enumerate(listings.read_files(region.url, entries), block.first):
            if cause:
                yield Fault(url, cause, position, 1)


def _read_images(encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    for file, data, cause in listings.read_files(url, _entries(url, block)):
        if cause:
            raise ValueError(f"{file}: {cause}")
        yield data


def _read_example(url: str, block: Block, position: int) -> tuple[bytes, int]:
    entry = _entries(url, block)[position - block.first]
    ((file, data, cause),) = listings.read_files(url, [entry])
    if cause:
        raise ValueError(f"{file}: {cause}")
    return data, entry.label


def _class_map(manifest: Manifest, labels: Sequence[int]) -> dict[str, bytes]:
    """For timm, which numbers only the folders that hold an image unless it is given this file."""
    folders = naming.class_folders(Schema(manifest.class_count, manifest.classes)) if manifest.is_labelled else []
    path = f"{_KIND}/{naming.split_folder(manifest.split)}.class_map.txt"
    return {path: "".join(f"{folder}\n" for folder in folders).encode()} if folders else {}


def _wnids_and_names(manifests: Sequence[Manifest]) -> str | None:
    """DINOv2's `labels.txt`, for a dataset whose folders are wnids."""
    fullest = max(manifests, key=lambda manifest: len(manifest.classes))
    ids = [item.id for item in fullest.classes]
    if not ids or ids != naming.class_folders(Schema(fullest.class_count, fullest.classes)):
        return None
    text = io.StringIO()
    # The last row marks the file as ours. DINOv2 looks rows up by label or wnid, so it never meets that one.
    rows = [
        *((x.id, x.name or x.id) for x in fullest.classes),
        (layout.DATASET_NAME, "delete this row to keep your edits"),
    ]
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _python_line(place: Place) -> str:
    """These readers open only a folder on a disk."""
    folder = f"{place.folder}/{naming.split_folder(place.split)}"
    if not urls.is_local(folder):
        return ""
    if not place.has_empty_classes:
        return f"torchvision.datasets.ImageFolder({folder!r})"
    for_timm = f"timm.data.create_dataset('', {folder!r}, search_split=False, class_map={folder + '.class_map.txt'!r})"
    return f"torchvision.datasets.ImageFolder({folder!r}, allow_empty=True)  # Or {for_timm}"


IMAGEFOLDER = OutputFormat(
    name=_KIND,
    kind=_KIND,
    path=lambda settings, shard, shards: f"{_KIND}/{naming.split_folder(settings.split)}{layout.LISTING_SUFFIX}",
    estimate_size=lambda settings, count, image_bytes: image_bytes + count * _LINE_BYTES,
    write_part=_write_part,
    read_back=_read_back,
    read_example=_read_example,
    read_images=_read_images,
    python=_python_line,
    needs_files=True,
    stores_features=False,
    is_read_with_pillow=True,
    depends_on_position=False,
    has_one_schema=True,
    examples_per_block=_IMAGES_PER_BLOCK,
    trailer=_trailer,
    loose_files=LooseFiles(_paths, naming.labels_with_namesakes),
    side_files=_class_map,
    dataset_files={_LABELS: _wnids_and_names},
    optional_files=(_LABELS,),
)
