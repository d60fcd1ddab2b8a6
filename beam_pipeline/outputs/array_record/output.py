"""ArrayRecord as an output format. Its library takes only paths, so each shard passes through a temporary file."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import metadata
from typing import IO, Any

from beam_pipeline.config.settings import Settings
from beam_pipeline.errors import StorageError, UsageError
from beam_pipeline.outputs.blocks import BlockReader, StoredExample
from beam_pipeline.outputs.format import Batch, BatchWriter, Schema, Write
from beam_pipeline.outputs.tfds import output as tfds

_NAME = "array-record"
# One record per chunk, as Grain wants it. The library's own threads would only compete with the other tasks.
_WRITER_OPTIONS = "group_size:1,uncompressed,max_parallelism:1"
_READER_OPTIONS = "readahead_buffer_size:0,max_parallelism:0"
_RECORDS_PER_READ = 8
_COPY_BYTES = 1 << 20


def _library() -> Any:
    try:
        from array_record.python import array_record_module
    except ImportError as error:
        raise UsageError("ArrayRecord files need the `array-record` extra. Run: pip install array-record") from error
    return array_record_module


def _check_settings(settings: Settings) -> None:
    tfds.check_split(_NAME, settings)
    _library()


def _libraries() -> dict[str, str]:
    _library()
    return {"array-record": metadata.version("array-record")}


@contextmanager
def _temporary_file() -> Iterator[tuple[IO[bytes], str]]:
    """A file and a path that opens it. It has no name in any folder, so a killed worker leaves nothing behind."""
    with ExitStack() as stack:
        with _failing_as_storage():
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        yield file, f"/dev/fd/{file.fileno()}"


@contextmanager
def _failing_as_storage(kind: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except kind as error:
        raise StorageError(
            f"{tempfile.gettempdir()} cannot hold an ArrayRecord shard: {error}. Free some space there, or choose "
            "another TMPDIR, and run the command again."
        ) from error


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    with _temporary_file() as (file, path):
        writer = _library().ArrayRecordWriter(path, _WRITER_OPTIONS)

        def write_records(batch: Batch) -> None:
            with _failing_as_storage(RuntimeError):
                for example in batch.examples:
                    writer.write(tfds.serialise(schema, example))

        yield write_records
        with _failing_as_storage(RuntimeError):
            writer.close()
        file.seek(0)
        while chunk := file.read(_COPY_BYTES):
            write(chunk)


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    with _temporary_file() as (file, path):
        for chunk in reader.chunks:
            with _failing_as_storage(), open(file.fileno(), "wb", closefd=False) as copy:
                copy.write(chunk)
        if not reader.is_intact():
            raise ValueError("it is damaged")
        try:
            with closing(_library().ArrayRecordReader(path, _READER_OPTIONS)) as records:
                count = records.num_records()
                for start in range(0, count, _RECORDS_PER_READ):
                    payloads = records.read(start, min(count, start + _RECORDS_PER_READ))
                    yield from (tfds.parse(reader, payload) for payload in payloads)
        except RuntimeError as error:
            raise ValueError(f"ArrayRecord cannot read it ({error})") from error


ARRAY_RECORD = tfds.dataset_format(
    _NAME,
    _list_examples,
    file_format="array_record",
    opened_with="tfds.data_source",
    write_part=_write_part,
    overhead=350,
    is_read_with_pillow=True,
    can_join_parts=False,
    # `tfds.data_source` and Grain keep every shard open. A shard takes one file descriptor on a disk, and by the
    # library's own account about three on GCS. Two splits then take 64 or 192 of the 256 that macOS allows by default.
    max_default_shards=32,
    check_settings=_check_settings,
    libraries=_libraries,
)
