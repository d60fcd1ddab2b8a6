"""TFRecord shards of `tf.train.Example`s: TensorFlow's classic ones, TFDS's and our own. Images are read in place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from beam_pipeline.base.checksums import crc32c
from beam_pipeline.base.limits import RunningSize
from beam_pipeline.base.wording import examples
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import LABELS, Class
from beam_pipeline.sources import names, records
from beam_pipeline.sources.containers.base import Container, OpenArchive
from beam_pipeline.sources.members import NO_CHECKSUM, Damage, Entry, Unusable
from beam_pipeline.sources.records import RecordSchema, WantedFields
from beam_pipeline.tfrecords import framing, keys, tf_example

_EXTENSION = r"\.(?:tfrecords?|tfrec|records?)"
# Classic shards have no extension.
_FILE_NAME = re.compile(rf"(?:{_EXTENSION}(?:-\d+-of-\d+)?|(?:^|/)[^/.]*[-_]\d+-of-\d+)(?:\.gz)?$", re.IGNORECASE)
# A record has room for its other features beside an image of the largest size.
_MAX_OTHER_BYTES = 16 << 20
# Every output writes these itself, so --keep-columns is not needed for them.
_CLASSIC_KEYS = {*keys.ABOUT_THE_IMAGE, *keys.ABOUT_THE_CLASS, *keys.BOX_CORNERS, keys.BOX_LABELS, keys.FILE_NAME}
_TFDS_BOXES = "boxes"

_Features = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class _Keys:
    """Where a file's records have their image, label and name. The last two are empty until a record has one."""

    image: str
    label: str
    name: str


def _entries(archive: OpenArchive) -> Iterator[Entry]:
    return records.within_limits(_records(archive), archive.name, archive.limits, archive.check_size)


def _records(archive: OpenArchive) -> Iterator[Entry]:
    found: _Keys | None = None
    classes: dict[str, Class] = {}
    fields: dict[str, None] = {}
    parsed = RunningSize(archive.check_size)
    is_our_tfds = archive.stem.startswith(f"{layout.DATASET_NAME}-")
    for number in count():
        offset = archive.cursor.position
        place = f"record {number:,}, at byte {offset:,},"
        payload = _next_payload(archive, place)
        if payload is None:
            break
        features = _parse(payload, place, parsed)
        found = _completed(found, features, archive.wanted) if found else _keys_of(features, archive.wanted)
        fields |= dict.fromkeys(key for key, values in features.items() if values)
        image, name = _only(features.get(found.image, ())), _only(features.get(found.name, ())[:1])
        has_image = isinstance(image, bytes)
        data = image if has_image else b""
        kept = {key: _only(features[key]) for key in archive.wanted.kept if key in features}
        # An empty feature is an empty list of labels, and a missing one is no label.
        is_empty = archive.wanted.multi_label and found.label in features and not features[found.label]
        label = [] if is_empty else _only(features.get(found.label, ()))
        entry = Entry(
            name=records.entry_name(archive.stem, number, name, data),
            offset=offset + framing.HEADER_BYTES + payload.index(data) if has_image else offset,
            size=len(data),
            length=len(data),
            checksum=crc32c(data) if has_image else NO_CHECKSUM,
            label=records.label_text(label, found.label, place, archive.wanted.multi_label),
            problem="" if has_image else f"{place} does not have one image under {found.image}",
            columns=records.kept_json(kept, place),
            boxes=_boxes_of_our_tfds(features) if is_our_tfds else _boxes(features, place),
        )
        if found.label == keys.LABEL and entry.label and not isinstance(label, list):
            _add_class(classes, entry.label, features, place)
        yield entry
    if found:
        used = {found.image, found.label, found.name, *_CLASSIC_KEYS, _TFDS_BOXES if is_our_tfds else ""}
        others = tuple(sorted(fields.keys() - used))
        archive.on_schema(RecordSchema((archive.name,), found.label, classes=classes, other_fields=others))


def _next_payload(archive: OpenArchive, place: str) -> bytes | None:
    try:
        return framing.read(archive.cursor, archive.limits.max_member_bytes + _MAX_OTHER_BYTES)
    except framing.TooLong as error:
        raise Unusable(f"{place} is too large: {error}. If that is right, raise --max-member-bytes") from error
    except ValueError as error:
        raise Damage(f"{place} is damaged: {error}") from error


def _parse(payload: bytes, place: str, parsed: RunningSize) -> _Features:
    try:
        return tf_example.parse_all(payload, partial(parsed.add, part=place.removesuffix(",")))
    except ValueError as error:
        raise Unusable(f"{place} is sound, but {error}. Only records of that kind are read") from error


def _keys_of(features: _Features, wanted: WantedFields) -> _Keys:
    wanted.check_among(sorted(features))
    image = keys.of_image(features)
    if not image:
        raise Unusable(
            f"its records have no image under {keys.ENCODED} or image, only {examples(sorted(features), 30)}. "
            "Each must hold one image file, such as a JPEG"
        )
    return _completed(_Keys(image, wanted.label or "", wanted.name or ""), features, wanted)


def _completed(found: _Keys, features: _Features, wanted: WantedFields) -> _Keys:
    usual = LABELS.name if wanted.multi_label and LABELS.name in features else keys.of_label(features)
    label = (found.label or usual) if wanted.needs_label else ""
    return _Keys(found.image, label, found.name or keys.of_name(features))


def _only(values: Sequence[Any]) -> Any:
    """A feature's value, or a list if it does not have exactly one."""
    return values[0] if len(values) == 1 else list(values) or None


def _boxes(features: _Features, place: str) -> str:
    corners = [features.get(key, ()) for key in keys.BOX_CORNERS]
    if not any(corners):
        return ""
    if len(set(map(len, corners))) > 1 or any(isinstance(values[0], bytes) for values in corners):
        raise Unusable(f"in {place} the features {keys.BOX_CORNERS[0]} and its like do not make boxes. Write it again")
    return records.boxes_json(list(zip(*corners, strict=True)))


def _boxes_of_our_tfds(features: _Features) -> str:
    flat = features.get(_TFDS_BOXES, ())
    return records.boxes_json(list(zip(flat[1::4], flat[0::4], flat[3::4], flat[2::4], strict=False)))


def _add_class(classes: dict[str, Class], label: str, features: _Features, place: str) -> None:
    synset, text = (_only(features.get(key, ())) for key in (keys.SYNSET, keys.CLASS_TEXT))
    item = Class(*(names.decode(value) if isinstance(value, bytes) else "" for value in (synset, text)))
    if item != Class() and (conflict := records.conflict(label, classes.setdefault(label, item), item)):
        raise Unusable(
            f"{place} disagrees with an earlier one: {conflict}. To go by those and not by the numbers, pass "
            f"--label-column {keys.SYNSET if item.id else keys.CLASS_TEXT}"
        )


CONTAINER = Container(
    name="tfrecord",
    extension=re.compile(rf"{_EXTENSION}(?:\.gz)?$", re.IGNORECASE),
    recognises=lambda head, folder: framing.starts_with_header(head),
    entries=_entries,
    file_name=_FILE_NAME,
    noun="a TFRecord file",
    streams=lambda head: True,
    holds_records=True,
)
