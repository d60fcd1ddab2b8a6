"""Every option of a split, declared once: its type, its default, its help, and whether it decides the bytes.

The command line and config files follow from these declarations. Tests hold the Python API's keywords, the Flex
Template's metadata and the manual to them. Nothing heavy is imported here, so that `--help` answers at once.
"""

import re
import typing
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal, TypeAlias

from beam_pipeline.base.limits import Limits
from beam_pipeline.config.options import ByteSize, InFingerprint, Option, Share, option, options_of
from beam_pipeline.imaging.recipes import RECIPES, Channels, Dtype, Recipe, ValueMode
from beam_pipeline.user_code.step import UserStep

LabelsFrom: TypeAlias = Literal["auto", "list", "folders", "names", "cls", "sidecars", "none"]
Numbering: TypeAlias = Literal["zero", "one", "devkit"]
Order: TypeAlias = Literal["labels", "source", "shuffle", "hash"]
Compression: TypeAlias = Literal["none", "gzip"]
StoredImage: TypeAlias = Literal["original", "png", "jpeg", "none"]
Exif: TypeAlias = Literal["ignore", "apply"]
BoxesOn: TypeAlias = Literal["upright", "stored"]
FaultPolicy: TypeAlias = Literal["fail", "skip"]

# Each declares an option under one heading of `--help`.
_input, _labels, _output = (partial(option, group) for group in ("input", "labels", "output"))
_faults, _replacing = partial(option, "faults in the input"), partial(option, "replacing a split")
_own_code = partial(option, "your own code")
_ALWAYS, _WHEN_SET, _AS_INPUT = InFingerprint.ALWAYS, InFingerprint.WHEN_SET, InFingerprint.AS_INPUT
_TABLE_NAME = re.compile(r"\.(csv|tsv|txt)(\.(gz|bz2|xz|zst))?(\?|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Hashing:
    """For `audit`: a finished split whose images are to be hashed, as one of its outputs stores them."""

    folder: str
    split: str
    format: str
    # sha256 or phash.
    kind: str


@dataclass(frozen=True, kw_only=True)
class _RecipeOptions:
    """The options that set a key of the recipe. They end up in `Settings.recipe`, and so in the fingerprint."""

    size: int | None = _output("the side of the recipe's crop", "N", default_text="the recipe's")
    crop_pct: Share | None = _output(
        "the crop's side over the resized short side, such as 0.95", "SHARE", default_text="the recipe's"
    )
    dtype: Dtype | None = _output("of the tensors; uint8 holds plain pixels", default_text="float32")
    channels: Channels | None = _output("where the tensors have their channels", default_text="first")
    values: ValueMode | None = _output("how pixels are scaled and normalised", default_text="the recipe's")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked options of one split. `request.split_settings` makes them, and `jobs.py` has those of a job."""

    input: tuple[str, ...] = _input("a path, URL, glob or {00..63} range; may be repeated", "SRC", default=())
    input_md5: dict[str, str] = _input("check a download; may be repeated", "NAME=HEX", _ALWAYS, default={})
    include: tuple[str, ...] = _input("take only members that match; may be repeated", "GLOB", _ALWAYS, default=())
    select: str | None = _input("take only the images that this list names, in its order", "FILE", _AS_INPUT)
    exclude: str | None = _input("leave out the images that this list names", "FILE", _AS_INPUT)
    first: int | None = _input("keep the first N images of the chosen order", "N", _ALWAYS)
    per_class: int | None = _input("keep the first N images of each class", "N", _ALWAYS)
    min_size: int | None = _input("drop images whose short side is under N pixels", "N", _WHEN_SET)
    only_classes: str | None = _input(
        "keep only the classes that this list names, numbered in its order", "FILE", _AS_INPUT
    )
    min_class_size: int | None = _input(
        "keep only the classes with at least N images, and number those anew", "N", _WHEN_SET
    )
    encoding: str | None = _input("of lists and of names in archives, where they are not Unicode", "NAME", _WHEN_SET)
    holdout: dict[str, float] = _input(
        "move a share of each class, or N images, to another split; may repeat", "NAME=SHARE", _WHEN_SET, default={}
    )
    holdout_by: str | None = _input(
        "keep the images with one value of this column, or `folder`, together", "COLUMN", _WHEN_SET
    )
    expect_images: int | None = _input("fail unless the input has N images for the split; 0 for any", "N", minimum=0)
    expect_classes: int | None = _input("fail unless the split has N classes; 0 for any", "N", minimum=0)

    label_file: str | None = _labels(
        "a path, URL or member's name", "FILE", _AS_INPUT, default_text="found in the source"
    )
    label_column: str | None = _labels("the column of labels, by header or by number from 1", "COLUMN", _ALWAYS)
    name_column: str | None = _labels("the column of image names, by header or by number from 1", "COLUMN", _ALWAYS)
    labels_from: LabelsFrom = _labels("which source gives the labels", None, _ALWAYS, default="auto")
    label_pattern: str | None = _labels("its one group, searched in an image's path, is the class", "REGEX", _WHEN_SET)
    multi_label: bool = _labels(
        "store a list `labels`, since an image may have any number", None, _WHEN_SET, default=False
    )
    split_column: str | None = _labels(
        "the column that divides the images, and what its codes mean; or none", "COLUMN[:0=train,...]", _WHEN_SET
    )
    folder_level: str | None = _labels(
        "which of nested folders are the classes: a number from 1, last or path", "LEVEL", _WHEN_SET
    )
    classes: str | None = _labels("class ids in index order, with names if it has them", "FILE", _AS_INPUT)
    numbering: Numbering | None = _labels(
        "what integer labels mean", None, _ALWAYS, default_text="zero; an error where in doubt"
    )

    boxes: str | None = _labels("VOC XML files, in an archive or a folder, or Kaggle's CSV", "SRC", _AS_INPUT)
    boxes_on: BoxesOn | None = _labels(
        "the form of a turned photo that its boxes were drawn on",
        None,
        _WHEN_SET,
        default_text="by the XML's size; an error where in doubt",
    )
    keep_columns: tuple[str, ...] = _labels(
        "further columns of the list, or fields of the records, to store", "A,B,NEW=C", _WHEN_SET, default=()
    )

    output: str = _output("a folder, or a gs:// or s3:// prefix", "DIR", default="")
    split: str = _output(
        "names the files, or picks one split of a config or of the source",
        "NAME",
        _ALWAYS,
        default="validation",
        default_text="the source's split folders, or else validation",
    )
    write: tuple[str, ...] = _output(
        "any of binary, tfrecord, imagefolder, webdataset, parquet, tfds, array-record, npy, npz and edm2",
        "KIND,KIND",
        _ALWAYS,
        default=("binary", "tfrecord"),
        default_text="binary,tfrecord; tfrecord for train and --multi-label; npy for --compute",
    )
    recipe: Recipe = _output(
        f"the binary's pixels: {', '.join(RECIPES)}, or timm:MODEL for that model's own settings",
        "NAME",
        _ALWAYS,
        default=RECIPES["paddle"],
        default_text="paddle",
    )
    exif: Exif | None = _output(
        "whether to turn images as their EXIF asks, and remove their location",
        None,
        _WHEN_SET,
        default_text="apply; ignore for ImageNet's files",
    )
    background: str | None = _output(
        "the colour behind transparent pixels, or drop to ignore transparency",
        "COLOUR",
        _WHEN_SET,
        default_text="white; drop for ImageNet's files",
    )
    order: Order = _output("of the examples", None, _ALWAYS, default="labels", default_text="labels; shuffle for train")
    seed: int = _output("for --order shuffle or hash, and --holdout", "N", _ALWAYS, default=0, minimum=0)
    shards: int | None = _output(
        "never more than there are images", "N", _WHEN_SET, default_text="one for each 32 MB, 8 or more"
    )
    shard_size: ByteSize | None = _output("in place of --shards: the size of each, such as 500MB", "SIZE", _WHEN_SET)
    shard_name: str = _output("a plain file name", "TEMPLATE", _ALWAYS, default="{split}-{index:05d}-of-{count:05d}")
    compression: Compression = _output("of the shards", None, _ALWAYS, default="none")
    tfrecord_label_offset: int = _output("added to labels in TFRecords only", "N", _ALWAYS, default=1, minimum=0)
    store: StoredImage = _output(
        "what a record holds: the original file, the recipe's crop, or no image", None, _ALWAYS, default="original"
    )
    shrink: int | None = _output("store larger images as JPEGs with a short side of N", "N", _WHEN_SET)
    quality: int | None = _output(
        "of the JPEGs that are encoded, to 100", "Q", _WHEN_SET, default_text="100; 90 with --shrink"
    )
    md5: bool = _output("take the binary's MD5, in a serial pass", default=False)
    expect_md5: str | None = _output("fail unless the binary has this MD5", "HEX")
    overwrite: bool = _output("replace a split that was built with other options or inputs", default=False)
    force: bool = _output("build even if the split is up to date; implies --overwrite", default=False)
    dry_run: bool = _output("match images with labels, show the result, and convert nothing", default=False)

    map: UserStep | None = _own_code(
        "a function that changes, describes or drops each image", "FILE.py:NAME", _WHEN_SET
    )
    compute: UserStep | None = _own_code(
        "a class that makes arrays of each batch of tensors", "FILE.py:NAME", _WHEN_SET
    )
    compute_arg: dict[str, Any] = _own_code(
        "a keyword for that class; may be repeated", "KEY=VALUE", _WHEN_SET, default={}
    )
    batch_size: int = _own_code("the most images that it gets at once", "N", _WHEN_SET, default=32)

    on_bad_image: FaultPolicy = _faults("an image does not decode", None, _ALWAYS, default="fail")
    on_missing_image: FaultPolicy = _faults("a listed image is not in the source", None, _ALWAYS, default="fail")
    on_unlabelled: FaultPolicy = _faults("an image has no label", None, _ALWAYS, default="fail")
    max_bad_images: int = _faults("fail once more bad images are skipped", "N", default=1000, minimum=0)
    max_skipped: int | None = _faults("the same for all causes together", "N", minimum=0, default_text="no limit")

    max_change: Share | None = _replacing(
        "for `rebuild`: fail if more of a split is removed, changed or relabelled, such as 5%",
        "SHARE",
        default_text="20% removed",
    )
    allow_renumbering: bool = _replacing("number the classes anew, whatever labels they have", default=False)

    # Each of its fields is an option too.
    limits: Limits = field(default_factory=Limits)
    # A note for the summary about each option that was given and has no effect.
    remarks: tuple[str, ...] = ()
    # For a split that --holdout fills: the split that its images are taken from.
    held_out_of: str = ""
    # For a split that is built in one job with others: the names of them all.
    siblings: tuple[str, ...] = ()
    # Whether no option names this split, and the source has a folder for it.
    is_from_split_folders: bool = False
    # Without --shards: the number of shards that the stored split was planned with, if it is to keep them.
    stored_shards: int = 0

    @property
    def split_in_source(self) -> str:
        """The split whose rows, lists and shards are taken, where the source holds several."""
        return self.held_out_of or self.split

    @property
    def named_lists(self) -> dict[str, str]:
        """The lists that options name, by option. Each is a URL, an absolute path or a member's name."""
        named = {name: getattr(self, name) for name in LIST_OPTIONS if getattr(self, name)}
        return {name: location for name, location in named.items() if name != "boxes" or not self.box_files}

    @property
    def box_files(self) -> str | None:
        """What --boxes names, if that is XML files rather than one table."""
        return self.boxes if self.boxes and not _TABLE_NAME.search(self.boxes) else None

    @property
    def kept_columns(self) -> dict[str, str]:
        """For each feature that --keep-columns adds: the column or field that it comes from."""
        pairs = (item.partition("=") for item in self.keep_columns)
        return {feature: column or feature for feature, _, column in pairs}

    @property
    def holdout_counts(self) -> dict[str, int]:
        """The held-out splits that take a number of images of each class, rather than a share."""
        return {split: int(amount) for split, amount in self.holdout.items() if amount >= 1}

    @property
    def holdout_column(self) -> str | None:
        """The column that --holdout-by names, if this split is dealt by one."""
        return self.holdout_by if self.holdout and self.holdout_by != "folder" else None

    @property
    def further_columns(self) -> tuple[str, ...]:
        """The columns or fields that the build needs beside names and labels."""
        return tuple(
            dict.fromkeys(filter(None, (*self.kept_columns.values(), self.holdout_column, self.column_of_splits)))
        )

    @property
    def user_steps(self) -> dict[str, UserStep]:
        """The user's own code that the build runs, by its flag."""
        return {flag: step for flag, step in (("--map", self.map), ("--compute", self.compute)) if step}

    @property
    def stores_crops(self) -> bool:
        """Whether an image that is stored as a file is the recipe's crop, and not the whole picture."""
        return self.store in ("png", "jpeg")

    @property
    def jpeg_quality(self) -> int:
        return self.quality or (90 if self.shrink else 100)

    @property
    def is_labelled(self) -> bool:
        """Whether the examples have labels. If not, every output gives each the label -1."""
        return self.labels_from != "none"

    @property
    def has_one_label(self) -> bool:
        """Whether each example has one class. With --multi-label, `label` is -1 and the column `labels` has them."""
        return self.is_labelled and not self.multi_label

    @property
    def takes_labels_of_records(self) -> bool:
        """Whether the labels that are stored with the images count, as in Parquet files and `.cls` members."""
        is_open = self.labels_from == "auto" and not (self.label_file or self.folder_level or self.label_pattern)
        return is_open or self.labels_from == "cls"

    @property
    def takes_labels_of_lists(self) -> bool:
        """Whether a list may give the labels. If not, lists give only splits and further columns."""
        return self.labels_from in ("auto", "list") and not (self.folder_level or self.label_pattern)

    @property
    def names_its_labels(self) -> bool:
        """Whether an option says where the labels are."""
        naming = (self.label_file, self.label_column, self.label_pattern, self.folder_level)
        return self.labels_from != "auto" or any(naming)

    @property
    def column_of_splits(self) -> str | None:
        """The column that --split-column names."""
        return None if self.split_column in (None, "none") else column_and_codes(self.split_column)[0]

    @property
    def split_codes(self) -> dict[str, str]:
        """The split that each code in that column stands for, if --split-column says so."""
        return column_and_codes(self.split_column)[1]

    @property
    def added_to_labels(self) -> int:
        """What the shards add to each label. Nothing where it is -1, which would turn into a class."""
        return self.tfrecord_label_offset if self.has_one_label else 0

    def name_of_shard(self, index: int, count: int) -> str:
        return self.shard_name.format(split=self.split, index=index, count=count)


def column_and_codes(split_column: str | None) -> tuple[str, dict[str, str]]:
    """The parts of a value of --split-column: `("set", {"0": "train"})` for `set:0=train`."""
    column, _, codes = (split_column or "").partition(":")
    pairs = (item.rpartition("=") for item in codes.split(",") if item)
    return column, {code.strip(): split.strip() for code, _, split in pairs}


def _all_options() -> dict[str, Option]:
    """Every option by its name, in the order of `--help`."""
    options = {}
    for name, declared in options_of(Settings).items():
        options[name] = declared
        if name == "recipe":
            options |= RECIPE_OPTIONS
    for limit in fields(Limits):
        help = typing.get_args(limit.type)[1]
        options[limit.name] = Option("limits", help, "N", name=limit.name, default=limit.default, kind=int)
    return options


RECIPE_OPTIONS = options_of(_RecipeOptions)
OPTIONS = _all_options()
LIST_OPTIONS = tuple(name for name in OPTIONS if OPTIONS[name].in_fingerprint is _AS_INPUT)
