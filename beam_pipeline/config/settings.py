"""Every option of a split, declared once: its type, its default, its help, and whether it decides the bytes.

The command line and config files follow from these declarations. Tests hold the Python API's keywords, the Flex
Template's metadata and the manual to them. Nothing heavy is imported here, so that `--help` answers at once.
"""

import re
import typing
from dataclasses import dataclass, field, fields
from typing import Annotated, Literal, TypeAlias

from beam_pipeline.base.limits import Limits
from beam_pipeline.config.options import ByteSize, InFingerprint, Option, Share, options_of
from beam_pipeline.imaging.recipes import RECIPES, Recipe

LabelsFrom: TypeAlias = Literal["auto", "list", "folders", "names", "cls", "sidecars", "none"]
Numbering: TypeAlias = Literal["zero", "one", "devkit"]
Order: TypeAlias = Literal["labels", "source", "shuffle", "hash"]
Compression: TypeAlias = Literal["none", "gzip"]
StoredImage: TypeAlias = Literal["original", "png", "jpeg"]
Exif: TypeAlias = Literal["ignore", "apply"]
BoxesOn: TypeAlias = Literal["upright", "stored"]
FaultPolicy: TypeAlias = Literal["fail", "skip"]

_INPUT, _LABELS, _OUTPUT, _FAULTS, _LIMITS = "input", "labels", "output", "faults in the input", "limits"
_REPLACING = "replacing a split"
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
class Settings:
    """The checked options of one split. `request.split_settings` makes them, and `jobs.py` has those of a job."""

    input: Annotated[tuple[str, ...], Option(_INPUT, "a path, URL, glob or {00..63} range; may be repeated", "SRC")]
    input_md5: Annotated[dict[str, str], Option(_INPUT, "check a download; may be repeated", "NAME=HEX", _ALWAYS)] = (
        field(default_factory=dict)
    )
    include: Annotated[
        tuple[str, ...], Option(_INPUT, "take only members that match; may be repeated", "GLOB", _ALWAYS)
    ] = ()
    select: Annotated[
        str | None, Option(_INPUT, "take only the images that this list names, in its order", "FILE", _AS_INPUT)
    ] = None
    exclude: Annotated[str | None, Option(_INPUT, "leave out the images that this list names", "FILE", _AS_INPUT)] = (
        None
    )
    first: Annotated[int | None, Option(_INPUT, "keep the first N images of the chosen order", "N", _ALWAYS)] = None
    per_class: Annotated[int | None, Option(_INPUT, "keep the first N images of each class", "N", _ALWAYS)] = None
    only_classes: Annotated[
        str | None,
        Option(_INPUT, "keep only the classes that this list names, numbered in its order", "FILE", _AS_INPUT),
    ] = None
    encoding: Annotated[
        str | None, Option(_INPUT, "of lists and of names in archives, where they are not Unicode", "NAME", _WHEN_SET)
    ] = None
    holdout: Annotated[
        dict[str, float],
        Option(
            _INPUT, "move a share of each class, or N images, to another split; may repeat", "NAME=SHARE", _WHEN_SET
        ),
    ] = field(default_factory=dict)
    holdout_by: Annotated[
        str | None,
        Option(_INPUT, "keep the images with one value of this column, or `folder`, together", "COLUMN", _WHEN_SET),
    ] = None
    expect_images: Annotated[
        int | None, Option(_INPUT, "fail unless the input has N images for the split; 0 for any", "N", minimum=0)
    ] = None
    expect_classes: Annotated[
        int | None, Option(_INPUT, "fail unless the split has N classes; 0 for any", "N", minimum=0)
    ] = None

    label_file: Annotated[
        str | None,
        Option(_LABELS, "a path, URL or member's name", "FILE", _AS_INPUT, default_text="found in the source"),
    ] = None
    label_column: Annotated[
        str | None, Option(_LABELS, "the column of labels, by header or by number from 1", "COLUMN", _ALWAYS)
    ] = None
    name_column: Annotated[
        str | None, Option(_LABELS, "the column of image names, by header or by number from 1", "COLUMN", _ALWAYS)
    ] = None
    labels_from: Annotated[
        LabelsFrom, Option(_LABELS, "where labels come from when there is no --label-file", None, _ALWAYS)
    ] = "auto"
    folder_level: Annotated[
        str | None,
        Option(_LABELS, "which of nested folders are the classes: a number from 1, last or path", "LEVEL", _WHEN_SET),
    ] = None
    classes: Annotated[
        str | None, Option(_LABELS, "class ids in index order, with names if it has them", "FILE", _AS_INPUT)
    ] = None
    numbering: Annotated[
        Numbering | None,
        Option(_LABELS, "what integer labels mean", None, _ALWAYS, default_text="zero; an error where in doubt"),
    ] = None

    boxes: Annotated[
        str | None, Option(_LABELS, "VOC XML files, in an archive or a folder, or Kaggle's CSV", "SRC", _AS_INPUT)
    ] = None
    boxes_on: Annotated[
        BoxesOn | None,
        Option(
            _LABELS,
            "the form of a turned photo that its boxes were drawn on",
            None,
            _WHEN_SET,
            default_text="by the XML's size; an error where in doubt",
        ),
    ] = None
    keep_columns: Annotated[
        tuple[str, ...],
        Option(_LABELS, "further columns of the list, or fields of the records, to store", "A,B,NEW=C", _WHEN_SET),
    ] = ()

    output: Annotated[str, Option(_OUTPUT, "a folder, or a gs:// or s3:// prefix", "DIR")]
    split: Annotated[
        str,
        Option(
            _OUTPUT,
            "names the files, or picks one split of a config or of the source",
            "NAME",
            _ALWAYS,
            default_text="the source's split folders, or else validation",
        ),
    ] = "validation"
    write: Annotated[
        tuple[str, ...],
        Option(
            _OUTPUT,
            "any of binary, tfrecord, webdataset, parquet, tfds and array-record",
            "KIND,KIND",
            _ALWAYS,
            default_text="binary,tfrecord; tfrecord for train",
        ),
    ] = ("binary", "tfrecord")
    recipe: Annotated[
        Recipe, Option(_OUTPUT, f"the binary's pixels: {', '.join(RECIPES)}", "NAME", _ALWAYS, default_text="paddle")
    ] = RECIPES["paddle"]
    exif: Annotated[
        Exif | None,
        Option(
            _OUTPUT,
            "whether to turn images as their EXIF asks, and remove their location",
            None,
            _WHEN_SET,
            default_text="apply; ignore for ImageNet's files",
        ),
    ] = None
    background: Annotated[
        str | None,
        Option(
            _OUTPUT,
            "the colour behind transparent pixels, or drop to ignore transparency",
            "COLOUR",
            _WHEN_SET,
            default_text="white; drop for ImageNet's files",
        ),
    ] = None
    order: Annotated[
        Order, Option(_OUTPUT, "of the examples", None, _ALWAYS, default_text="labels; shuffle for train")
    ] = "labels"
    seed: Annotated[int, Option(_OUTPUT, "for --order shuffle or hash, and --holdout", "N", _ALWAYS, minimum=0)] = 0
    shards: Annotated[
        int | None,
        Option(
            _OUTPUT, "never more than there are images", "N", _WHEN_SET, default_text="one for each 32 MB, 8 or more"
        ),
    ] = None
    shard_size: Annotated[
        ByteSize | None, Option(_OUTPUT, "in place of --shards: the size of each, such as 500MB", "SIZE", _WHEN_SET)
    ] = None
    shard_name: Annotated[str, Option(_OUTPUT, "a plain file name", "TEMPLATE", _ALWAYS)] = (
        "{split}-{index:05d}-of-{count:05d}"
    )
    compression: Annotated[Compression, Option(_OUTPUT, "of the shards", None, _ALWAYS)] = "none"
    tfrecord_label_offset: Annotated[
        int, Option(_OUTPUT, "added to labels in TFRecords only", "N", _ALWAYS, minimum=0)
    ] = 1
    store: Annotated[
        StoredImage, Option(_OUTPUT, "what a record holds: the original file, or the recipe's crop", None, _ALWAYS)
    ] = "original"
    shrink: Annotated[
        int | None, Option(_OUTPUT, "store larger images as JPEGs with a short side of N", "N", _WHEN_SET)
    ] = None
    quality: Annotated[
        int | None,
        Option(_OUTPUT, "of the JPEGs that are encoded, to 100", "Q", _WHEN_SET, default_text="100; 90 with --shrink"),
    ] = None
    md5: Annotated[bool, Option(_OUTPUT, "take the binary's MD5, in a serial pass")] = False
    expect_md5: Annotated[str | None, Option(_OUTPUT, "fail unless the binary has this MD5", "HEX")] = None
    overwrite: Annotated[bool, Option(_OUTPUT, "replace a split that was built with other options or inputs")] = False
    force: Annotated[bool, Option(_OUTPUT, "build even if the split is up to date; implies --overwrite")] = False
    dry_run: Annotated[bool, Option(_OUTPUT, "match images with labels, show the result, and convert nothing")] = False

    on_bad_image: Annotated[FaultPolicy, Option(_FAULTS, "an image does not decode", None, _ALWAYS)] = "fail"
    on_missing_image: Annotated[FaultPolicy, Option(_FAULTS, "a listed image is not in the source", None, _ALWAYS)] = (
        "fail"
    )
    on_unlabelled: Annotated[FaultPolicy, Option(_FAULTS, "an image has no label", None, _ALWAYS)] = "fail"
    max_bad_images: Annotated[int, Option(_FAULTS, "fail once more bad images are skipped", "N", minimum=0)] = 1000
    max_skipped: Annotated[
        int | None, Option(_FAULTS, "the same for all causes together", "N", minimum=0, default_text="no limit")
    ] = None

    max_change: Annotated[
        Share | None,
        Option(
            _REPLACING,
            "for `rebuild`: fail if more of a split is removed, changed or relabelled, such as 5%",
            "SHARE",
            default_text="20% removed",
        ),
    ] = None
    allow_renumbering: Annotated[bool, Option(_REPLACING, "number the classes anew, whatever labels they have")] = False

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
        return tuple(dict.fromkeys(filter(None, (*self.kept_columns.values(), self.holdout_column))))

    @property
    def jpeg_quality(self) -> int:
        return self.quality or (90 if self.shrink else 100)

    @property
    def is_labelled(self) -> bool:
        """Whether the examples have labels. If not, every output gives each the label -1."""
        return self.labels_from != "none"

    @property
    def takes_labels_of_records(self) -> bool:
        """Whether the labels that Parquet files and TFRecords store count, where there are any."""
        return self.labels_from in ("auto", "cls") and not (self.label_file or self.folder_level)

    @property
    def added_to_labels(self) -> int:
        """What the shards add to each label. Nothing in an unlabelled split, where -1 would turn into a class."""
        return self.tfrecord_label_offset if self.is_labelled else 0

    def name_of_shard(self, index: int, count: int) -> str:
        return self.shard_name.format(split=self.split, index=index, count=count)


OPTIONS = options_of(Settings) | {
    limit.name: Option(_LIMITS, typing.get_args(limit.type)[1], "N", name=limit.name, default=limit.default, kind=int)
    for limit in fields(Limits)
}
LIST_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.in_fingerprint is InFingerprint.AS_INPUT)
