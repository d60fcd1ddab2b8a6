"""What the pipeline needs to know of an output format.

A format only turns examples into bytes, and checks those bytes. The pipeline does the rest for all formats: storage,
checksums, resuming, joining parts into files, the manifest and publishing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import NO_LABEL, Row
from beam_pipeline.dataset.manifest import Block, Class, Column, Manifest
from beam_pipeline.imaging.boxes import Box
from beam_pipeline.imaging.encode import Encoded
from beam_pipeline.imaging.recipes import Recipe

# Classes without names are named by their numbers, unless there are more than this.
MAX_NUMBERED_CLASSES = 100_000


@dataclass(frozen=True)
class Schema:
    """What holds for all examples of a split."""

    class_count: int
    # Empty if the classes have only numbers.
    classes: tuple[Class, ...] = ()
    # Whether examples have boxes. Any one of them may still have none.
    has_boxes: bool = False
    # From --keep-columns, --multi-label and the user's steps.
    columns: tuple[Column, ...] = ()
    # For a format with `LooseFiles`: the labels under which two examples would have one file name.
    crowded_labels: tuple[int, ...] = ()

    @property
    def arrays(self) -> tuple[Column, ...]:
        """The columns from --compute."""
        return tuple(column for column in self.columns if column.is_array)

    def class_of(self, label: int) -> Class:
        """The label's class. Its id and name are empty if they are not known."""
        return self.classes[label] if self.classes and label != NO_LABEL else Class()


@dataclass(frozen=True)
class Example:
    """One image, with its label."""

    # The member's name in its source.
    name: str
    # The class's index, from 0. In an unlabelled split it is -1.
    label: int
    # The image as a file, as --store chose it. None with --store none, and unless a format `needs_files`.
    image: Encoded | None
    # Its place in the plan. That is its position in the split, unless an image before it is skipped.
    number: int
    boxes: Sequence[Box] = ()
    # A value for each of `Schema.columns`, by name and of that column's type. A missing number is None, and
    # an array is NumPy's.
    columns: Mapping[str, Any] = field(default_factory=dict)
    # The recipe's crop, with one uint32 (RGBX) per pixel. None unless one of the build's formats `needs_crops`.
    crop: NDArray[np.uint32] | None = None

    @property
    def file(self) -> Encoded:
        """The image, for a format that `needs_files`."""
        assert self.image, "only a format that `needs_files` gets them"
        return self.image


@dataclass(frozen=True)
class Batch:
    """A few consecutive examples. Formats write them together, since each write releases the GIL."""

    examples: Sequence[Example]
    # One row of bytes for each example: its pixels under the recipe. The rows are empty unless one of the build's
    # formats `needs_tensors`. The memory is used again for the next batch.
    tensors: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, which: slice) -> "Batch":
        return Batch(self.examples[which], self.tensors[which])


Write: TypeAlias = Callable[[Buffer], object]
# Writes a batch, and may return notes: numbers below 2³² that are kept for its `trailer`. The format that
# `fills_index` returns the length of each example's record, and one with `LooseFiles` that of each file.
BatchWriter: TypeAlias = Callable[[Batch], Sequence[int] | None]
WritePart: TypeAlias = Callable[[Settings, Schema, Write], AbstractContextManager[BatchWriter]]


@dataclass(frozen=True)
class Written:
    """What a file's trailer is made from, once all its examples are written."""

    settings: Settings
    schema: Schema
    labels: Sequence[int]
    # All that its `BatchWriter` returned, in order.
    notes: Sequence[int]


@dataclass(frozen=True)
class LooseFiles:
    """For a format that stores each image as a file. Its one file lists them: see `dataset/listings.py`."""

    # Returns a function that gives an example's path from the listing's folder. It may raise DataError.
    paths: Callable[[Settings, Schema], Callable[[Example], str]]
    # Given each example's name and label: `Schema.crowded_labels`.
    crowded_labels: Callable[[Iterable[tuple[str, int]]], tuple[int, ...]]


@dataclass(frozen=True)
class Region:
    """Consecutive blocks of one file, to be read back, and the index's rows for their examples."""

    url: str
    # The file's path in the manifest.
    path: str
    blocks: tuple[Block, ...]
    # Empty where the index is damaged. The blocks are then checked by their checksums alone.
    rows: Sequence[Row] = ()
    # For a format that `is_plain_tensors`: whether its tasks have read these blocks back.
    are_tensors_checked: bool = False

    def rows_of(self, block: Block) -> list[Row]:
        return [row for row in self.rows if block.first <= row.position < block.first + block.count]


@dataclass(frozen=True)
class Encoding:
    """What a manifest says of how its files hold their images."""

    compression: str
    recipe: Recipe
    # Those that `read_examples` is to give.
    columns: tuple[Column, ...] = ()


@dataclass(frozen=True)
class Place:
    """Where a split's files in one format lie, on a disk or in a bucket."""

    # The output that the split was found in. Our own readers follow a pointer from there.
    root: str
    # The format's own folder, such as `<root>/<version>/parquet`, for other libraries.
    folder: str
    split: str
    # The number of files.
    shards: int
    has_empty_classes: bool = False
    # Whether an example is an image with one label, and has no arrays.
    has_pairs: bool = True


@dataclass(frozen=True)
class Fault:
    """Something wrong with a file that was read back."""

    url: str
    # It follows the file's name in a message, as in "its pixels fail their checksum".
    cause: str
    # The position of the first example at fault, and how many there are. A count of 0 means that it is not known.
    first: int = 0
    count: int = 0
    # The examples' names. A format leaves this empty, and `integrity/read_back.py` fills it in.
    names: str = ""
    # Whether this is the reason for all other faults of the file, as a wrong size is.
    explains_others: bool = False


@dataclass(frozen=True, kw_only=True)
class OutputFormat:
    """One kind of output, such as TFRecord shards. `registry.FORMATS` lists them."""

    # As --write names it.
    name: str
    # The `kind` of its files in the manifest. Their paths lie in a folder of this name: see `manifest.py`.
    kind: str
    # The path of a file below the split's folder, from the shard's number and the number of shards. It lies
    # below `<kind>/`, and its name holds the split's and the shard's, so that no two files share it.
    path: Callable[[Settings, int, int], str]
    # The size of all its files, from the number of examples and the size of their image files.
    estimate_size: Callable[[Settings, int, int], int]
    # Opens one task's part. The part is complete when the block ends.
    write_part: WritePart
    # Reads every byte of a region, and compares it with the blocks' checksums and the rows. Nothing else reads those
    # bytes back. To keep jobs small, the manifest comes without its lists of files and classes.
    read_back: Callable[[Manifest, Region], Iterable[Fault]]
    # For the report: the image file and the label at a position, given the file's URL and the block that holds it.
    # Raises ValueError for damage. `blocks.py` makes this and `read_back` from one function.
    read_example: Callable[[str, Block, int], tuple[bytes, int]] | None = None
    # For `audit`: the image files or tensors in a block, in order. Raises ValueError for damage, at the latest after
    # the last. `blocks.py` makes this too.
    read_images: Callable[[Encoding, str, Block], Iterable[bytes]] | None = None
    # For `ReadExamples`: the same with each image's columns, if the format has any. The image is b"" if none is stored.
    read_examples: Callable[[Encoding, str, Block], Iterable[tuple[bytes, dict[str, Any]]]] | None = None
    # For `info`: a line of Python that opens it, wherever it lies and whatever characters the folder's name has.
    python: Callable[[Place], str] = lambda place: ""

    # Whether it stores `Batch.tensors`, `Example.crop` and `Example.image`; and with the last, boxes and kept columns.
    needs_tensors: bool = False
    needs_crops: bool = False
    needs_files: bool = False
    stores_features: bool = True
    # Whether it stores a column's floats with 32 bits.
    rounds_floats: bool = False
    loose_files: LooseFiles | None = None
    # For a format without columns that stores arrays in files of their own.
    array_files: "ArrayFiles | None" = None
    # The recipe that its readers expect, if that is not the usual default.
    default_recipe: str | None = None
    # Whether its usual readers open those files with Pillow, and so fail on flawed metadata.
    is_read_with_pillow: bool = False
    # Whether it has --shards files, or one.
    is_sharded: bool = False
    # The most shards that it gets if the user gives no --shards. None for no limit.
    max_default_shards: int | None = None
    # Whether its parts, concatenated, make a valid file. If not, each shard is converted as one task.
    can_join_parts: bool = True
    # The options that apply only to the formats that list them here.
    options: tuple[str, ...] = ()
    # The names under which it stores its own features, which --keep-columns therefore cannot use.
    reserved_names: tuple[str, ...] = ()
    # Whether a part's bytes may depend on its examples' positions, and on classes that none of its examples has. If
    # not, a rebuild can reuse the part after those have changed.
    depends_on_position: bool = True
    depends_on_all_classes: bool = True
    # Whether its readers take one set of classes and columns for all of a folder's splits.
    has_one_schema: bool = False
    # Raises UsageError, before anything is read, for options under which its readers would not open it.
    check_settings: Callable[[Settings], None] = lambda settings: None
    # The versions of the libraries that write its bytes, by name. All workers must have the same.
    libraries: Callable[[], dict[str, str]] = dict
    # Whether the index's columns shard, offset and length describe its records. Only one format can.
    fills_index: bool = False
    # How many examples share a checksum. By default, all in a part.
    examples_per_block: int | None = None
    # For a single file whose examples all have the same size: that size. `estimate_size` must then be exact. On one
    # machine with a disk, tasks write straight into such a file. So it must not hold a model's arrays, which may vary.
    bytes_per_example: Callable[[Settings], int] | None = None
    # Whether its parts are just `Batch.tensors`. Where tasks write in place, each then reads its own part back.
    is_plain_tensors: bool = False
    # What comes before a file's first part, from the recipe and its number of examples; and what comes after its last.
    header: Callable[[Recipe, int], bytes] | None = None
    trailer: Callable[[Written], bytes] | None = None
    # What ends every shard. Unlike a trailer, a task writes it, so a shard of one task is not copied.
    end_marker: bytes = b""
    # Small files that describe the split, by path, made from its manifest and its examples' labels. They are then
    # listed in the manifest, so they are checked, and replaced with the split. A path is `<folder>/<name>`, outside
    # `meta`, and its name holds the split's.
    side_files: Callable[[Manifest, Sequence[int]], Mapping[str, bytes]] | None = None
    # Small files that describe all of the folder's splits in this format, by their paths below `<kind>/`. Each is made
    # from those splits' manifests, and None stands for no file. `dataset_files.py` keeps them up to date.
    dataset_files: Mapping[str, Callable[[Sequence[Manifest]], str | None]] = field(default_factory=dict)
    # Those of `dataset_files` that may be missing, as they are in datasets of earlier releases. Another program's file
    # at such a path is left alone.
    optional_files: tuple[str, ...] = ()

    @property
    def applies_recipe(self) -> bool:
        """Whether it stores the recipe's pixels, whatever --store says."""
        return self.needs_tensors or self.needs_crops

    @property
    def stores_columns(self) -> bool:
        return self.needs_files and self.stores_features

    @property
    def stores_arrays(self) -> bool:
        """Whether it can store the arrays of --compute."""
        return self.stores_columns or bool(self.array_files)

    @property
    def stores_label_lists(self) -> bool:
        """Whether it can store the labels of --multi-label."""
        return self.stores_columns or bool(self.array_files and self.array_files.has_multi_hot)

    def __post_init__(self) -> None:
        if not self.is_sharded and not self.can_join_parts:
            raise ValueError(f"{self.name}: one file is written by many tasks, so its parts must join")
        if self.is_sharded and self.bytes_per_example:
            raise ValueError(f"{self.name}: only a format with one file can be written in place")


@dataclass(frozen=True)
class ArrayFiles:
    """How a format stores arrays: each through a format of its own, whose name and kind are `<kind>.<key>`."""

    # The formats that a split is written in, given the usual one. Raises DataError for arrays that it cannot hold.
    for_writing: Callable[[OutputFormat, Settings, Schema], Iterable[OutputFormat]]
    # The format of the array with this key. It serves only to check and describe its file.
    for_reading: Callable[[str], OutputFormat]
    # Whether it stores the labels of --multi-label as such an array.
    has_multi_hot: bool = False
