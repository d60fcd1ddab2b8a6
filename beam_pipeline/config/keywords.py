"""The options as keyword arguments, for editors and type checkers. A test holds them to `settings.py`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from beam_pipeline.base.location import Location
from beam_pipeline.config.settings import (
    BoxesOn,
    Compression,
    Exif,
    FaultPolicy,
    LabelsFrom,
    Numbering,
    Order,
    StoredImage,
)
from beam_pipeline.imaging.recipes import Channels, Dtype, ValueMode


class BuildOptions(TypedDict, total=False):
    """The keywords of `build`, `rebuild` and `BuildDataset`.

    They are the flags of `imagenet-beam build` with `_` for `-`, and its `--help` says what each means.
    None is the same as leaving one out.
    """

    # Which images to take
    input_md5: Mapping[str, str] | str | Sequence[str] | None
    include: str | Sequence[str] | None
    select: Location | None
    exclude: Location | None
    first: int | None
    per_class: int | None
    min_size: int | None
    only_classes: Location | None
    min_class_size: int | None
    encoding: str | None
    holdout: Mapping[str, float | str] | str | Sequence[str] | None
    holdout_by: str | int | None
    expect_images: int | None
    expect_classes: int | None

    # Labels
    label_file: Location | None
    label_column: str | int | None
    name_column: str | int | None
    labels_from: LabelsFrom | None
    label_pattern: str | None
    multi_label: bool | None
    split_column: str | int | None
    folder_level: str | int | None
    classes: Location | None
    numbering: Numbering | None
    boxes: Location | None
    boxes_on: BoxesOn | None
    keep_columns: str | Sequence[str] | None

    # What to write
    split: str | None
    write: str | Sequence[str] | None
    recipe: str | Mapping[str, Any] | None
    size: int | None
    crop_pct: float | str | None
    dtype: Dtype | None
    channels: Channels | None
    values: ValueMode | None
    exif: Exif | None
    background: str | None
    order: Order | None
    seed: int | None
    shards: int | None
    shard_size: str | int | None
    shard_name: str | None
    compression: Compression | None
    tfrecord_label_offset: int | None
    store: StoredImage | None
    shrink: int | None
    quality: int | None
    md5: bool | None
    expect_md5: str | None
    overwrite: bool | None
    force: bool | None
    dry_run: bool | None

    # Your own code
    map: str | Callable[[dict[str, Any]], Mapping[str, Any] | None] | None
    compute: str | Callable[..., Any] | None
    compute_arg: Mapping[str, Any] | str | Sequence[str] | None
    batch_size: int | None

    # Faults in the input
    on_bad_image: FaultPolicy | None
    on_missing_image: FaultPolicy | None
    on_unlabelled: FaultPolicy | None
    max_bad_images: int | None
    max_skipped: int | None

    # Replacing a split
    max_change: float | str | None
    allow_renumbering: bool | None

    # Limits
    max_pixels: int | None
    max_aspect: int | None
    max_member_bytes: int | None
    max_label_bytes: int | None
    max_line_bytes: int | None
    max_nesting: int | None
    max_unpacked_bytes: int | None
    max_unpack_ratio: int | None
    max_rows: int | None
