"""WebDataset as an output format: writing a task's samples, listing them again, and the `_info.json` of timm."""

import glob
import io
import json
import re
import shlex
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.outputs import tensors
from beam_pipeline.outputs.blocks import BlockReader, StoredExample, shard_format
from beam_pipeline.outputs.format import Batch, BatchWriter, Example, Place, Schema, Write
from beam_pipeline.storage import urls

_KIND = "webdataset"
_EXTENSIONS = {"JPEG": "jpg", "PNG": "png"}
# Three headers, the label, the JSON, and on average half a block of padding after the image.
_SAMPLE_OVERHEAD_BYTES = 11 * tarfile.BLOCKSIZE // 2
# A header with an empty name and size. `tarfile` takes ten times as long to write or read one as filling this in.
_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)
_SIZE, _CHECKSUM = slice(124, 135), slice(148, 154)
_BEFORE_SIZE, _BEFORE_CHECKSUM = _BLANK[tarfile.LENGTH_NAME : _SIZE.start], _BLANK[_SIZE.stop : _CHECKSUM.start]
_BLANK_SUM = int(_BLANK[_CHECKSUM], 8) - sum(_BLANK[_SIZE])
# webdataset opens a path only up to the first of these.
_ENDS_A_PATH = re.compile(r"[#?\t\r\n]")
# In one string of URLs, webdataset splits or expands these. It leaves the URLs of a list as they are.
_EXPANDED = re.compile(r"::|[{}\\]")


@contextmanager
def _write_part(settings: Settings, schema: Schema, write: Write) -> Iterator[BatchWriter]:
    def write_samples(batch: Batch) -> None:
        write(b"".join(piece for example in batch.examples for piece in _sample(schema, example)))

    yield write_samples


def _sample(schema: Schema, example: Example) -> Iterator[bytes]:
    """The sample's tar members, with its JSON last. Its key is a number, since a dot in a name would end the key."""
    boxes = {"boxes": [box._asdict() for box in example.boxes]} if schema.has_boxes else {}
    values = dict(example.columns)
    files = {
        **({_EXTENSIONS[example.image.format]: example.image.data} if example.image else {}),
        "cls": str(example.label).encode(),
        **{f"{array.name}.npy": tensors.as_npy(values.pop(array.name)) for array in schema.arrays},
        "json": json.dumps({"name": example.name, **values, **boxes}).encode(),
    }
    for extension, data in files.items():
        name = f"{example.number:09d}.{extension}".encode()
        yield from (_header(name, len(data)), data, bytes(-len(data) % tarfile.BLOCKSIZE))


def _header(name: bytes, size: int) -> bytes:
    """A member's header, as `tarfile` writes it in the USTAR format."""
    digits = b"%011o" % size
    checksum = b"%06o" % (_BLANK_SUM + sum(name) + sum(digits))
    padded_name = name.ljust(tarfile.LENGTH_NAME, b"\0")
    header = b"".join((padded_name, _BEFORE_SIZE, digits, _BEFORE_CHECKSUM, checksum, _BLANK[_CHECKSUM.stop :]))
    if len(header) != tarfile.BLOCKSIZE or size < 0:
        raise ValueError("a tar's header has no room for this name or size")
    return header


def _list_examples(reader: BlockReader) -> Iterator[StoredExample]:
    cursor = reader.cursor()
    while cursor.position < reader.block.size:
        try:
            files: dict[str, bytes] = {}
            while "json" not in files:
                files.update([_next_file(cursor, reader.with_images)])
            values = json.loads(files["json"])
            columns = {
                x.name: np.load(io.BytesIO(files[f"{x.name}.npy"])) if x.is_array else values[x.name]
                for x in reader.columns
            }
            yield StoredExample(values["name"], int(files["cls"]), files.get("jpg") or files.get("png", b""), columns)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError("a sample is not an image with its label and name") from error


def _next_file(cursor: Cursor, with_images: bool) -> tuple[str, bytes]:
    """The next member's name after its key, and its content. That of an image is empty unless `with_images`."""
    header = cursor.read(tarfile.BLOCKSIZE)
    name, size = header[: tarfile.LENGTH_NAME].rstrip(b"\0"), int(header[_SIZE], 8)
    if header != _header(name, size):
        raise ValueError("its header is damaged")
    extension = name.decode("ascii").partition(".")[2]
    data = cursor.read(size) if with_images or extension not in _EXTENSIONS.values() else b""
    cursor.skip(size - len(data) + -size % tarfile.BLOCKSIZE)
    return extension, data


def _info(manifests: Sequence[Manifest]) -> str:
    splits = {
        manifest.split: {
            "name": manifest.split,
            "num_samples": manifest.count,
            "filenames": [file.path.removeprefix(f"{_KIND}/") for file in manifest.of_kind(_KIND)],
            "shard_lengths": [file.examples for file in manifest.of_kind(_KIND)],
        }
        for manifest in manifests
    }
    return json.dumps({"name": layout.DATASET_NAME, "splits": splits}, indent=2) + "\n"


def _python_line(place: Place) -> str:
    """webdataset opens a plain path itself, gs:// through `gsutil`, and anything else through a shell command."""
    start, end, scheme = f"{place.folder}/{place.split}-", ".tar", urls.scheme(place.folder)
    if scheme == "gs":
        start = glob.escape(start)  # gsutil takes patterns.
    elif scheme == "s3":
        start, end = f"pipe:aws s3 cp {shlex.quote(start)}", ".tar -"
    elif _ENDS_A_PATH.search(start):
        start = f"pipe:cat {shlex.quote(start)}"
    if _EXPANDED.search(start):
        shards = f"[{start!r} + f'{{n:06d}}{end}' for n in range({place.shards})]"
    else:
        shards = repr(f"{start}{{000000..{place.shards - 1:06d}}}{end}")
    options = "shardshuffle=False, nodesplitter=webdataset.split_by_node"
    samples = f"webdataset.WebDataset({shards}, {options}).decode('pil')"
    return f"{samples}.to_tuple('jpg;png', 'cls')" if place.has_pairs else samples


WEBDATASET = shard_format(
    _KIND,
    _list_examples,
    overhead=_SAMPLE_OVERHEAD_BYTES,
    path=lambda settings, shard, shards: f"{_KIND}/{settings.split}-{shard:06d}.tar",
    write_part=_write_part,
    python=_python_line,
    is_read_with_pillow=True,
    reserved_names=("name", "boxes"),
    depends_on_all_classes=False,
    end_marker=bytes(2 * tarfile.BLOCKSIZE),
    dataset_files={f"{_KIND}/{layout.WEBDATASET_INFO}": _info},
)
