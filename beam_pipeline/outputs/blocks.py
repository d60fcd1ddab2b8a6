"""Reading an output file back block by block, and what the formats whose shards hold image files share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, zip_longest
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from beam_pipeline import storage
from beam_pipeline.base.checksums import Buffer, crc32c
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.dataset.index import Row
from beam_pipeline.dataset.manifest import Block, Column, Manifest
from beam_pipeline.outputs.format import Encoding, Fault, OutputFormat, Region

_COPY_BYTES = 1 << 20


class StoredExample(NamedTuple):
    """An example as a file holds it."""

    name: str
    label: int
    # The image file. A format may leave it empty unless `BlockReader.with_images`.
    image: bytes
    # Its values for `BlockReader.columns`.
    columns: Mapping[str, Any] = MappingProxyType({})


class BlockReader:
    """Streams one block of a file, and computes its checksum on the way."""

    def __init__(self, url: str, block: Block, *, with_images: bool = False, columns: Sequence[Column] = ()) -> None:
        self.url, self.block, self.with_images, self.columns = url, block, with_images, columns
        self._checksum = 0
        # The block's bytes. A chunk is valid only until the next is asked for.
        self.chunks = self._read_and_sum()

    def cursor(self) -> Cursor:
        """The same bytes, to be read in pieces of any size. A cursor keeps its chunks, so it gets small copies."""
        starts = ((chunk, at) for chunk in self.chunks for at in range(0, len(chunk), _COPY_BYTES))
        return Cursor(bytes(chunk[at : at + _COPY_BYTES]) for chunk, at in starts)

    def is_intact(self) -> bool:
        """Reads the rest of the block, and returns whether its checksum matches the manifest's."""
        for _ in self.chunks:
            pass
        return self._checksum == self.block.crc32c

    def require_intact(self) -> None:
        """Like `is_intact`, but raises ValueError."""
        if not self.is_intact():
            raise ValueError("it fails the manifest's checksum")

    def _read_and_sum(self) -> Iterator[Buffer]:
        for chunk in storage.store(self.url).stream(self.url, self.block.offset, self.block.size):
            self._checksum = crc32c(chunk, self._checksum)
            yield chunk


# Yields a block's examples in order. Raises ValueError, with a cause for `Fault`, where it cannot go on.
ListExamples: TypeAlias = Callable[[BlockReader], Iterable[StoredExample]]


def shard_format(name: str, list_examples: ListExamples, overhead: int, **fields: Any) -> OutputFormat:
    """A format whose shards hold image files, with these further `fields`. `list_examples` does all its reading.

    `overhead` is about the bytes of an example without its image.
    """
    return OutputFormat(
        name=name,
        kind=name,
        estimate_size=lambda settings, count, image_bytes: image_bytes + count * overhead,
        read_back=partial(_read_back, list_examples),
        read_example=partial(_read_example, list_examples),
        read_images=partial(_read_images, list_examples),
        read_examples=partial(_read_examples, list_examples),
        needs_files=True,
        is_sharded=True,
        **fields,
    )


def check_blocks(manifest: Manifest, region: Region) -> Iterator[Fault]:
    """An `OutputFormat.read_back` for bytes of which only their checksums are known."""
    for block in region.blocks:
        if not BlockReader(region.url, block).is_intact():
            yield Fault(region.url, "its examples fail the manifest's checksum", block.first, block.count)


def _read_back(list_examples: ListExamples, manifest: Manifest, region: Region) -> Iterator[Fault]:
    for block in region.blocks:
        reader, rows = BlockReader(region.url, block), region.rows_of(block)
        difference = _first_difference(region.url, list_examples(reader), rows) if rows else None
        if not reader.is_intact():
            yield Fault(region.url, "its examples fail the manifest's checksum", block.first, block.count)
        elif difference:
            yield difference


def _read_example(list_examples: ListExamples, url: str, block: Block, position: int) -> tuple[bytes, int]:
    examples = list_examples(BlockReader(url, block, with_images=True))
    for example in islice(examples, position - block.first, None):
        return example.image, example.label
    raise ValueError("it holds too few examples")


def _read_images(list_examples: ListExamples, encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    return (image for image, _ in _read_examples(list_examples, encoding, url, block))


def _read_examples(
    list_examples: ListExamples, encoding: Encoding, url: str, block: Block
) -> Iterator[tuple[bytes, dict[str, Any]]]:
    reader = BlockReader(url, block, with_images=True, columns=encoding.columns)
    yield from ((example.image, dict(example.columns)) for example in list_examples(reader))
    reader.require_intact()


def _first_difference(url: str, examples: Iterable[StoredExample], rows: Sequence[Row]) -> Fault | None:
    position = rows[0].position
    try:
        for example, row in zip_longest(examples, rows):
            if example is None or row is None:
                raise ValueError("it does not hold as many examples as the index lists")
            if example.name != row.name:
                raise ValueError("an example is not the one that the index puts there")
            if example.label != row.label:
                raise ValueError(f"a label is {example.label}, and the index gives {row.label}")
            position += 1
    except ValueError as error:
        return Fault(url, str(error), min(position, rows[-1].position), 1)
    return None
