"""Parquet as an output format. Arrow is imported where it is used, since readers of other formats do without it."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import metadata

from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import UsageError
from beam_pipeline.outputs import blocks
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.example import Schema
from beam_pipeline.outputs.format import BatchWriter, OutputFormat, Place, Write
from beam_pipeline.outputs.parquet import split_order
from beam_pipeline.storage import urls

# A name, a label and their lengths.
_ROW_OVERHEAD_BYTES = 80
# `datasets` has no escape for these: it cuts a path at `::`, expands `$NAME`, and matches no line feed.
_NOT_FOR_DATASETS = re.compile(r"::|\$[\w{]|\n")


def _check_settings(settings: Settings) -> None:
    if not re.fullmatch(r"\w+(\.\w+)*", settings.split) or settings.split.lower() == "all":
        raise UsageError(
            f"--split {settings.split}: Hugging Face opens no split named 'all' or with a hyphen. "
            "It ignores the case of 'all', and takes a dot only between two words. "
            "Choose another name for --write parquet."
        )


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    from beam_pipeline.outputs.parquet.files import Writer

    writer = Writer(schema, write)
    yield writer.add
    writer.close()


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    from beam_pipeline.outputs.parquet.files import list_examples

    # Only some columns are parsed, so all bytes are summed first.
    if not (reader.with_images or reader.is_sound()):
        raise ValueError("it is damaged")
    yield from list_examples(reader)


def _python_line(place: Place) -> str:
    """`load_dataset` takes a folder only on a disk, and reads its name as a pattern. `data_files` takes any pattern."""
    if _NOT_FOR_DATASETS.search(place.folder):  # Arrow reads the files instead, into memory.
        template = f"{place.folder.replace('%', '%%')}/data/{place.split}-%05d-of-{place.shards:05d}.parquet"
        files = f"[{template!r} % n for n in range({place.shards})]"
        if scheme := urls.scheme(place.folder):
            files += f", filesystem=__import__('fsspec').filesystem({scheme!r})"
        return f"datasets.Dataset(__import__('pyarrow.parquet').parquet.read_table({files}, partitioning=None))"
    if urls.is_local(place.folder) and glob.escape(place.folder) == place.folder:
        return f"datasets.load_dataset({place.folder!r}, split={place.split!r})"
    data_files = {place.split: f"{glob.escape(place.folder)}/data/{place.split}-*-of-{place.shards:05d}.parquet"}
    return f"datasets.load_dataset('parquet', data_files={data_files!r}, split={place.split!r})"


PARQUET = OutputFormat(
    name="parquet",
    kind="parquet",
    path=lambda settings, shard, shards: f"parquet/data/{settings.split}-{shard:05d}-of-{shards:05d}.parquet",
    estimate_size=lambda settings, count, image_bytes: image_bytes + count * _ROW_OVERHEAD_BYTES,
    write_part=_write_part,
    read_back=partial(blocks.read_back, _list_examples),
    read_example=partial(blocks.read_example, _list_examples),
    read_images=partial(blocks.read_images, _list_examples),
    python=_python_line,
    needs_files=True,
    is_read_with_pillow=True,
    is_sharded=True,
    can_join_parts=False,
    reserved_names=("image", "label", "boxes"),
    depends_on_position=False,
    has_one_schema=True,
    check_settings=_check_settings,
    libraries=lambda: {"pyarrow": metadata.version("pyarrow")},
    dataset_files={split_order.PATH: split_order.describe},
    optional_files=(split_order.PATH,),
)
