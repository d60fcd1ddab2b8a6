"""Reading back for formats that store image files: each says how to list a block's examples, and this does the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, TypeAlias

from beam_pipeline import storage
from beam_pipeline.base.checksums import Buffer, crc32c
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.dataset.index import Row
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.outputs.format import Encoding, Fault, Region

_COPY_BYTES = 1 << 20


class StoredExample(NamedTuple):
    """An example as a file holds it."""

    name: str
    label: int
    # The image file. A format may leave it empty unless `BlockReader.with_images`.
    image: bytes


class BlockReader:
    """One block of a file, which is summed as it is read."""

    def __init__(self, url: str, block: Block, *, with_images: bool = False) -> None:
        self.url, self.block, self.with_images = url, block, with_images
        self._checksum = 0
        # The block's bytes. A chunk is valid only until the next is asked for.
        self.chunks = self._read_and_sum()

    def cursor(self) -> Cursor:
        """The same bytes, to be read in pieces of any size. A cursor keeps its chunks, so it gets small copies."""
        starts = ((chunk, at) for chunk in self.chunks for at in range(0, len(chunk), _COPY_BYTES))
        return Cursor(bytes(chunk[at : at + _COPY_BYTES]) for chunk, at in starts)

    def is_sound(self) -> bool:
        """Reads whatever is left, and says whether the block has its checksum."""
        for _ in self.chunks:
            pass
        return self._checksum == self.block.crc32c

    def require_sound(self) -> None:
        """Like `is_sound`, but raises ValueError."""
        if not self.is_sound():
            raise ValueError("it fails the manifest's checksum")

    def _read_and_sum(self) -> Iterator[Buffer]:
        for chunk in storage.store(self.url).stream(self.url, self.block.offset, self.block.size):
            self._checksum = crc32c(chunk, self._checksum)
            yield chunk


# Yields a block's examples in order. Raises ValueError, with a cause for `Fault`, where it cannot go on.
ListExamples: TypeAlias = Callable[[BlockReader], Iterable[StoredExample]]


def read_back(list_examples: ListExamples, manifest: Manifest, region: Region) -> Iterator[Fault]:
    """With its first argument given, an `OutputFormat.read_back`."""
    for block in region.blocks:
        reader, rows = BlockReader(region.url, block), region.rows_of(block)
        difference = _first_difference(list_examples(reader), rows) if rows else None
        if not reader.is_sound():
            yield Fault(region.url, "its examples fail the manifest's checksum", block.first, block.count)
        elif difference:
            yield Fault(region.url, difference.cause, difference.position, 1)


def read_example(list_examples: ListExamples, url: str, block: Block, position: int) -> tuple[bytes, int]:
    """With its first argument given, an `OutputFormat.read_example`."""
    examples = list_examples(BlockReader(url, block, with_images=True))
    for example in islice(examples, position - block.first, None):
        return example.image, example.label
    raise ValueError("it holds too few examples")


def read_images(list_examples: ListExamples, encoding: Encoding, url: str, block: Block) -> Iterator[bytes]:
    """With its first argument given, an `OutputFormat.read_images`."""
    reader = BlockReader(url, block, with_images=True)
    yield from (example.image for example in list_examples(reader))
    reader.require_sound()


class _Difference(NamedTuple):
    position: int
    cause: str


def _first_difference(examples: Iterable[StoredExample], rows: Sequence[Row]) -> _Difference | None:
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
        return _Difference(min(position, rows[-1].position), str(error))
    return None
