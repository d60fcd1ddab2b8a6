"""The manifest: what a split holds and how it was made. A split exists when, and only when, its manifest does."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from beam_pipeline import storage
from beam_pipeline.base import serial
from beam_pipeline.base.checksums import combine
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.imaging.recipes import Recipe, check_recipe

FORMAT_VERSION = 1

# The kind of a small file in which an output format describes the split.
SIDE_FILE = "side"

# Among the inputs of an `Identity`: the class tables that the split has taken.
CLASS_TABLE_INPUT = "the class table of the other splits"

_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_KINDS_WITHOUT_EXAMPLES = ("rejects", SIDE_FILE)
# The binary has one such number before its images, and one for each image after them.
_INTEGER_BYTES = 8


class DamagedManifest(DataError):
    """The manifest is there, but cannot be trusted."""


@dataclass(frozen=True)
class Block:
    """A run of a file's bytes with a checksum of its own.

    It holds `count` examples from the position `first`. One that holds none, such as a header, is called a frame.
    """

    offset: int
    size: int
    crc32c: int
    first: int = 0
    count: int = 0


@dataclass(frozen=True)
class File:
    """One file of a split. Its blocks cover all of it."""

    path: str
    kind: str  # An output format's kind, such as shard or binary; or index, rejects or SIDE_FILE.
    size: int
    crc32c: int
    examples: int
    blocks: tuple[Block, ...]


@dataclass(frozen=True)
class Class:
    """What a label stands for."""

    id: str = ""  # A wnid, where there is one.
    name: str = ""


@dataclass(frozen=True)
class ClassSizes:
    """How evenly a split's images are spread over its classes."""

    # Among the classes that have any images: a label, and its number of images.
    smallest: tuple[int, int]
    largest: tuple[int, int]
    # The number of classes that have none.
    empty: int


@dataclass(frozen=True)
class Column:
    """A further feature of every example, from --keep-columns, --multi-label, --map or --compute."""

    name: str
    type: Literal["int", "float", "text"]
    # Whether an example has any number of such values, or one.
    is_list: bool = False
    # For an array from --compute: NumPy's name for its type, and the shape of one example's. Else both are empty.
    dtype: str = ""
    shape: tuple[int, ...] = ()

    @property
    def is_array(self) -> bool:
        return bool(self.dtype)

    @property
    def described(self) -> str:
        """An array's key with one example's shape and type, as in `latent (8 × 32 × 32 float32)`."""
        return f"{self.name} ({' × '.join(map(str, self.shape)) or 'one'} {self.dtype})"

    @property
    def array_bytes(self) -> int:
        """The size of one example's array, or 0 for another kind of column."""
        return np.dtype(self.dtype).itemsize * math.prod(self.shape) if self.is_array else 0


# With --multi-label: each example's class indices, counted from 0, in ascending order.
LABELS = Column("labels", "int", is_list=True)


@dataclass(frozen=True)
class Statistics:
    """Figures over all of a split's tensors, one for each channel."""

    # Of the crops' 8-bit pixels, for R, G and B.
    pixel_mean: tuple[float, ...]
    # Of the stored values, in the order of the stored channels.
    mean: tuple[float, ...]
    minimum: tuple[float, ...]
    maximum: tuple[float, ...]


@dataclass(frozen=True)
class Identity:
    """What the fingerprint is a hash of: the options that decide the bytes, and each input's name and version."""

    options: dict[str, Any]
    inputs: dict[str, str]


@dataclass(frozen=True)
class Origin:
    """What a split is made from. Its claim and its manifest both record this."""

    identity: Identity
    # By input: a hash of a little of its content, which tells apart files with the same size and modification time.
    content_samples: dict[str, str]
    # A hash of the input files' inodes and change times. While it stays the same, so does their content.
    input_stamps: str = ""


@dataclass(frozen=True)
class Manifest:
    """The content of `meta/<split>.manifest.json`. docs/formats.md describes the fields."""

    format_version: int
    split: str
    fingerprint: str
    identity: Identity
    libraries: dict[str, str]
    count: int
    skipped: dict[str, int]
    reencoded: int
    reencoded_examples: tuple[str, ...]
    notes: tuple[str, ...]
    recipe: Recipe
    binary_shape: tuple[int, ...] | None
    binary_md5: str | None
    statistics: Statistics | None
    compression: str
    tfrecord_label_offset: int
    class_count: int
    classes: tuple[Class, ...]  # Empty where only numbers are known.
    files: tuple[File, ...]
    # A manifest of output revision 1 lacks these three.
    output_revision: int = 1
    # As in `Origin`.
    content_samples: dict[str, str] = field(default_factory=dict)
    # The build number: how often this fingerprint was built again, as by --force or from replaced files.
    edition: int = 0
    # For integer labels: the value of --numbering by which they were read. Output revisions 1 and 2 lack it.
    numbering: str | None = None
    # What the examples have beside their images and labels.
    has_boxes: bool = False
    columns: tuple[Column, ...] = ()
    # None without labels, and in earlier manifests.
    class_sizes: ClassSizes | None = None
    # Whether --exif or --background was left to its default. Those had other defaults before output revision 4.
    has_picture_defaults: bool = False
    # As in `Origin`, and `Plan.digest`. With its source hashes, they tell whether replaced files have other content.
    input_stamps: str = ""
    plan_digest: str = ""
    # The number of shards that the images were dealt to, empty ones too. 0 with --shard-size, and before revision 5.
    planned_shards: int = 0
    # Whether its classes are in the order of the split that it replaced, and not in that of a first build.
    has_kept_labels: bool = False
    # For each kind whose one file is a listing: the size of all the files that it lists.
    listed_bytes: dict[str, int] = field(default_factory=dict)
    # Those that the model of --compute ran on, such as cpu or cuda:0.
    devices: tuple[str, ...] = ()

    @property
    def has_images(self) -> bool:
        """False for a split built with --store none."""
        return self.identity.options.get("store") != "none"

    @property
    def is_labelled(self) -> bool:
        """False for a split built with --labels-from none. Its labels are all -1, though it may have a class table."""
        return self.identity.options.get("labels_from") != "none"

    @property
    def is_multi_label(self) -> bool:
        """True for a split built with --multi-label. Its labels are all -1, and the column `LABELS` has the classes."""
        return bool(self.identity.options.get("multi_label"))

    @property
    def has_one_label(self) -> bool:
        return self.is_labelled and not self.is_multi_label

    def class_name(self, label: int) -> str:
        """How a message or a page names the class."""
        if label == NO_LABEL:
            return "no label"
        known = self.classes[label] if 0 <= label < len(self.classes) else Class()
        return known.name or known.id or f"class {label}"

    def of_kind(self, kind: str) -> tuple[File, ...]:
        return tuple(file for file in self.files if file.kind == kind)

    def totals(self, kind: str) -> tuple[int, int]:
        """The number of files of a kind, and their bytes. A listing counts as the images that it lists."""
        files = self.of_kind(kind)
        count = self.count if kind in self.listed_bytes else len(files)
        return count, sum(file.size for file in files) + self.listed_bytes.get(kind, 0)

    @property
    def shards(self) -> tuple[File, ...]:
        return self.of_kind("shard")

    @property
    def binary(self) -> File | None:
        return next(iter(self.of_kind("binary")), None)

    @property
    def index(self) -> File:
        return self.of_kind("index")[0]

    @property
    def source_hashes(self) -> File | None:
        return next((file for file in self.files if file.path == layout.source_hashes(self.split)), None)


def class_sizes_of(counts: Mapping[int, int], class_count: int) -> ClassSizes:
    """From the number of images with each label. Among equals, the lowest label is named."""
    sizes = sorted((label, count) for label, count in counts.items() if count)
    return ClassSizes(min(sizes, key=itemgetter(1)), max(sizes, key=itemgetter(1)), class_count - len(sizes))


def file_of(path: str, kind: str, blocks: Iterable[Block]) -> File:
    """The file that these blocks make when laid end to end, whatever offsets they came with."""
    given = list(blocks)
    offsets = list(accumulate((block.size for block in given), initial=0))
    placed = tuple(
        Block(at, item.size, item.crc32c, item.first, item.count) for at, item in zip(offsets[:-1], given, strict=True)
    )
    checksum = combine((block.crc32c, block.size) for block in given)
    return File(path, kind, offsets[-1], checksum, sum(block.count for block in given), placed)


def serialise(manifest: Manifest) -> bytes:
    return serial.seal(manifest, indent=1)


def load(folder: str, split: str) -> Manifest | None:
    """A split's manifest, or None if it has none. Raises as `parse` does."""
    url = storage.urls.join(folder, layout.manifest(split))
    data = storage.store(url).read_all(url)
    return None if data is None else parse(data, url, split)


def parse(data: bytes, url: str, split: str) -> Manifest:
    """Raises DamagedManifest for anything that a build would not write, and DataError for a later format."""
    try:
        plain = serial.unseal(dict, data)
        if (version := plain.get("format_version")) != FORMAT_VERSION:
            raise DataError(f"{url} has format version {version!r:.20}. Upgrade imagenet-beam to read it.")
        manifest: Manifest = serial.from_plain(Manifest, plain)
        hashes = serial.from_plain(tuple[File, ...], plain.get("hash_files", ()))  # Version 0.1 listed them apart.
        manifest = replace(manifest, files=(*manifest.files, *hashes))
        check(manifest, split)
    except (ValueError, UsageError) as error:
        raise DamagedManifest(f"{url} is damaged: {str(error).rstrip('.')}. Run the build again.") from error
    return manifest


def check(manifest: Manifest, split: str) -> None:
    """Raises ValueError unless the paths and numbers are what a build would write. Readers act on them."""
    check_recipe(manifest.recipe)
    paths = {file.path for file in manifest.files}
    if len(paths) < len(manifest.files):
        raise ValueError("it lists a path twice")
    if manifest.split != split or not manifest.of_kind("index"):
        raise ValueError(f"it does not list the files of the split {split}")
    for file in manifest.files:
        if not _is_allowed_path(file, split):
            raise ValueError(f"it lists the path {file.path!r}")
        if not all(map(_is_possible, file.blocks)) or file != file_of(file.path, file.kind, file.blocks):
            raise ValueError(f"the blocks of {file.path} do not add up")
    _check_examples(manifest)
    if manifest.binary and not _has_the_shape_of_its_recipe(manifest, manifest.binary):
        raise ValueError("the binary's size or shape is not what the recipe and the count give")
    if manifest.classes and len(manifest.classes) != manifest.class_count:
        raise ValueError("its class count is not that of its classes")
    if manifest.statistics and any(len(values) != 3 for values in vars(manifest.statistics).values()):
        raise ValueError("its statistics are not for three channels")


def _is_allowed_path(file: File, split: str) -> bool:
    """Shards lie at the top, side files in any folder but `meta`, and each other kind below a folder of its name.

    A kind such as `npy.embedding` shares the folder `npy`.
    """
    fixed = {"binary": layout.binary(split), "index": layout.index(split), "rejects": layout.rejects(split)}
    if file.kind in fixed:
        return file.path == fixed[file.kind]
    if file.kind == "shard":
        return bool(_FILE_NAME.fullmatch(file.path))
    folder, *below = file.path.split("/")
    is_plain = bool(below) and all(map(_FILE_NAME.fullmatch, (folder, *below)))
    return is_plain and folder != layout.META and (file.kind == SIDE_FILE or file.kind.partition(".")[0] == folder)


def _is_possible(block: Block) -> bool:
    return 0 <= block.size < 2**60 and 0 <= block.crc32c < 2**32 and block.count >= 0


def _check_examples(manifest: Manifest) -> None:
    """Each output must hold every example once and in order, in blocks that end where the index's blocks do."""
    edges_of_index = {block.first for block in manifest.index.blocks if block.count}
    for kind in dict.fromkeys(file.kind for file in manifest.files):
        blocks = [block for file in manifest.of_kind(kind) for block in file.blocks if block.count]
        if kind in _KINDS_WITHOUT_EXAMPLES and not blocks:
            continue
        edges = list(accumulate((block.count for block in blocks), initial=0))
        is_in_order = [*(block.first for block in blocks), manifest.count] == edges
        if kind in _KINDS_WITHOUT_EXAMPLES or not (blocks and is_in_order and edges_of_index.issubset(edges)):
            raise ValueError(f"its count is not that of the {kind} blocks")


def _has_the_shape_of_its_recipe(manifest: Manifest, binary: File) -> bool:
    image_bytes = manifest.recipe.image_bytes
    return (
        binary.size == _INTEGER_BYTES + manifest.count * (image_bytes + _INTEGER_BYTES)
        and manifest.binary_shape == (manifest.count, *manifest.recipe.shape)
        and all(
            (block.offset, block.size) == (_INTEGER_BYTES + block.first * image_bytes, block.count * image_bytes)
            for block in binary.blocks
            if block.count
        )
    )
