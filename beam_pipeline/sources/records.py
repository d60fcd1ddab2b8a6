"""What Parquet and TFRecord inputs share. A record holds an image with its name, its label and further fields."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from beam_pipeline.base import serial
from beam_pipeline.base.limits import MEMBER_BYTES, Limits, check_rows, past_limit
from beam_pipeline.base.wording import choices, shorten
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.errors import DataError
from beam_pipeline.imaging.boxes import StatedBoxes
from beam_pipeline.sources import names, series
from beam_pipeline.sources.members import Entry, Unusable

_SCHEMA_KEY = b"records"
_PNG = b"\x89PNG"
_MAX_NAME_CHARACTERS = 4096


@dataclass(frozen=True)
class WantedFields:
    """What a build's options ask of each record."""

    # The name of the split, by which a folder's shards are chosen.
    split: str = ""
    # False if the labels come from elsewhere, so that the records' own need not be found.
    needs_label: bool = True
    # From --label-column and --name-column.
    label: str | None = None
    name: str | None = None
    # The fields that --keep-columns names. Those that the records lack may be in a list.
    kept: tuple[str, ...] = ()
    # From --multi-label: a label may be a list, and a field `labels` comes before the usual ones.
    multi_label: bool = False

    def check_among(self, fields: Sequence[str]) -> None:
        """Raises `Unusable` if an option names a label or a name that is not one of a file's fields."""
        for flag, given in (("--label-column", self.label), ("--name-column", self.name)):
            if given and given not in fields:
                raise Unusable(f"its records have no field {given!r}. Give {flag} one of: {choices(fields)}")


@dataclass(frozen=True)
class RecordSchema:
    """What some files of records say about their labels and fields."""

    files: tuple[str, ...]
    # The field that the labels are taken from, if any.
    label_field: str = ""
    # What its integers mean, as a value of --numbering, where the format says so.
    numbering: str | None = None
    # The classes that the records themselves state, by label.
    classes: dict[str, Class] = field(default_factory=dict)
    # Whether the files list all classes instead, also those without an image; and their names, in the order of labels.
    lists_classes: bool = False
    class_names: tuple[str, ...] = ()
    # The fields that only --keep-columns would carry over.
    other_fields: tuple[str, ...] = ()


def within_limits(
    entries: Iterable[Entry], file: str, limits: Limits, check_size: Callable[[int, str], None]
) -> Iterator[Entry]:
    """Passes a file's records on. Raises `PastLimit` once they are too many, or hold too much beside their images.

    `check_size` is that of `OpenArchive`.
    """
    name_bytes = field_bytes = 0
    for number, entry in enumerate(entries):
        place = f"record {number:,}"
        name_bytes += MEMBER_BYTES + len(entry.name)
        field_bytes += len(entry.label) + len(entry.columns) + len(entry.boxes)
        check_rows(file, number + 1, limits, "records")
        check_size(name_bytes + field_bytes, place)
        check_field_bytes(file, place, field_bytes, limits)
        yield entry


def check_field_bytes(file: str, place: str, size: int, limits: Limits) -> None:
    """Labels, boxes and kept columns stay in memory like a label list. Raises `PastLimit` past its limit."""
    if size > limits.max_label_bytes:
        raise past_limit(
            f"{file} has more than {limits.max_label_bytes:,} bytes of labels and kept columns, with {place}",
            "--max-label-bytes",
        )


def merge(schemas: Iterable[RecordSchema]) -> RecordSchema | None:
    """The schema of all the files together. Raises `DataError` if a label means different things in two."""
    files: list[str] = []
    classes: dict[str, Class] = {}
    class_names: tuple[str, ...] = ()
    other_fields: dict[str, None] = {}
    first_labelled: RecordSchema | None = None
    for schema in schemas:
        files += schema.files
        other_fields |= dict.fromkeys(schema.other_fields)
        if not schema.label_field:
            continue
        first_labelled = first_labelled or schema
        if difference := _difference(first_labelled, schema, classes) or _other_name(class_names, schema.class_names):
            raise DataError(
                f"{first_labelled.files[0]} and {schema.files[0]} do not belong together: {difference}. "
                "Pass only the shards of one dataset, or take the labels from a --label-file."
            )
        classes = schema.classes | classes
        class_names = max(class_names, schema.class_names, key=len)
    if not files:
        return None
    for item in series.group(files):
        if repeat := item.repeat():
            raise DataError(f"{repeat}. Pass each shard once, and remove any that an earlier download has left.")
    known = first_labelled or RecordSchema(())
    return RecordSchema(
        tuple(files), known.label_field, known.numbering, classes, known.lists_classes, class_names, tuple(other_fields)
    )


def with_schema(table: pa.Table, schema: RecordSchema | None) -> pa.Table:
    """A table of members that carries its records' schema, which is too large to pass through the graph.

    The `class_names` are left out. Every shard has the same, so they are stored once, beside the tables.
    """
    if schema is None:
        return table
    return table.replace_schema_metadata({_SCHEMA_KEY: serial.seal(replace(schema, class_names=()))})


def schema_of(table: pa.Table) -> RecordSchema | None:
    """What `with_schema` gave the table."""
    data = (table.schema.metadata or {}).get(_SCHEMA_KEY)
    return serial.unseal(RecordSchema, data) if data else None


def conflict(label: str, one: Class, other: Class) -> str | None:
    """How two records disagree on a label's class, or None. Where both have ids, their names may differ."""
    ours, theirs = (one.id, other.id) if one.id and other.id else (one.name or one.id, other.name or other.id)
    if ours == theirs:
        return None
    return f"label {label} is {shorten(ours, 60)!r} in one, and {shorten(theirs, 60)!r} in the other"


def listed_classes(class_names: Sequence[str]) -> dict[str, Class]:
    """The classes of labels 0, 1, 2 and so on. Names that only repeat those numbers say nothing."""
    if are_only_numbers(class_names):
        return {}
    return {
        str(label): Class(id=name) if names.WNID.fullmatch(name) else Class(name=name)
        for label, name in enumerate(class_names)
    }


def are_only_numbers(class_names: Sequence[str]) -> bool:
    """Whether the names are just 0, 1, 2 and so on."""
    return all(name == str(label) for label, name in enumerate(class_names))


def entry_name(stem: str, number: int, given: Any, image: bytes) -> str:
    """A record's name, which ends like an image's. One without a name is named after its file and its number."""
    name = names.clean(_as_text(given))[-_MAX_NAME_CHARACTERS:] or f"{stem}/{number:06d}"
    if names.is_image(name):
        return name
    return name + (".png" if image.startswith(_PNG) else ".jpg")


def label_text(value: Any, field_name: str, place: str, multi_label: bool) -> str:
    """A record's label as text: "" for none, which TFDS and Hugging Face store as -1.

    Several are a list in JSON with `multi_label`, and else raise `Unusable`.
    """
    if multi_label and value in ("", b""):
        return "[]"
    if multi_label and isinstance(value, list) and not any(isinstance(x, list | dict | tuple | None) for x in value):
        return json.dumps(list(map(_as_text, value)))
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        several = "--multi-label or " if isinstance(value, list) and not multi_label else ""
        problem = "which is no list of labels" if multi_label else "and an image takes one label"
        raise Unusable(
            f"{place} has {shorten(str(value), 60)} as its {field_name}, {problem}. "
            f"Name another field with --label-column, or pass {several}--labels-from none"
        )
    if value == NO_LABEL or (isinstance(value, float) and math.isnan(value)):
        return ""
    return _as_text(int(value) if isinstance(value, bool) else value)


def kept_json(values: Mapping[str, Any], place: str) -> str:
    """For `Entry.columns`: the fields' values, each a number, a text, None, or a list of those."""
    plain = {}
    for name, value in values.items():
        try:
            plain[name] = list(map(_plain, value)) if isinstance(value, list) else _plain(value)
        except ValueError as error:
            raise Unusable(
                f"in {place}, {name} is not a number, a text or a list of those. Leave it out of --keep-columns"
            ) from error
    return json.dumps(plain) if plain else ""


def boxes_json(corners: Sequence[tuple[float, ...]]) -> str:
    """For `Entry.boxes`, from each box's xmin, ymin, xmax and ymax as fractions."""
    return StatedBoxes(list(corners), size=(1, 1)).to_json() if corners else ""


def _difference(one: RecordSchema, other: RecordSchema, classes: Mapping[str, Class]) -> str | None:
    if (one.label_field, one.numbering) != (other.label_field, other.numbering):
        return f"they store their labels in different ways, as {one.label_field} and as {other.label_field}"
    conflicts = (conflict(label, classes[label], item) for label, item in other.classes.items() if label in classes)
    return next(filter(None, conflicts), None)


def _other_name(ours: tuple[str, ...], theirs: tuple[str, ...]) -> str | None:
    """The first label that two lists of class names disagree on, as `conflict` words it. One may be longer."""
    if ours[: len(theirs)] == theirs[: len(ours)]:
        return None
    label = next(label for label, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other)
    return conflict(str(label), Class(name=ours[label]), Class(name=theirs[label]))


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return names.decode(value)
    return "" if value is None else str(value)


def _plain(value: Any) -> float | str | None:
    """One value as JSON holds it. A date or the like becomes text. Raises ValueError if it is nested, or binary."""
    if isinstance(value, list | dict | tuple):
        raise ValueError("it is nested")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int) and abs(value) < 2**63:
        return int(value)
    return None if value is None else str(value)
