"""`tf.train.Example`, without TensorFlow.

The feature map is declared as the repeated entries that it is on the wire, and filled in key order. So the
bytes do not depend on the order in which a protobuf version walks a map.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.limits import CELL_BYTES, VALUE_BYTES

_LISTS = {"text": "bytes_list", "float": "float_list", "int": "int64_list"}
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}  # By the type of a field.
# Messages are nested this deep in an Example: the features, an entry, its feature, and that one's list.
_ENTRY_DEPTH, _FEATURE_DEPTH, _LIST_DEPTH = 2, 3, 4
_KEY_FIELD, _INT64_LIST_FIELD = 1, 3
# A payload up to this size takes little memory whatever it holds. It is counted once parsed, which is quicker.
_SMALL_PAYLOAD_BYTES = 1 << 20
# Labels, widths, heights and the lengths of names recur.
_CACHED_ENTRIES = 8192


class Values(NamedTuple):
    """A feature with any number of values. It has a type even when there are none."""

    type: str  # int, float or text
    items: Sequence[Any]


def serialise(features: Mapping[str, bytes | str | int | Values]) -> bytes:
    """An Example with these features. An image among them is copied once."""
    pieces: list[bytes] = []
    for key in sorted(features):
        value = features[key]
        if isinstance(value, str):
            value = value.encode()
        if isinstance(value, bytes):
            pieces += _start_of_bytes_entry(key, len(value)), value
        else:
            pieces.append(_entry_of_int(key, value) if isinstance(value, int) else _entry(key, value))
    return b"".join([_enclosed(b"", sum(map(len, pieces)), field=1), *pieces])


def parse(payload: Buffer, *keys: str) -> tuple[Any, ...]:
    """The values of the given features, as bytes or int. Raises ValueError where one is missing."""
    try:
        features = _message_class("ExampleAsMap").FromString(payload).features.feature
        return tuple([(x.bytes_list.value or x.int64_list.value)[0] for x in map(features.__getitem__, keys)])
    except (message.DecodeError, LookupError):
        raise ValueError(f"it is not an Example with {' and '.join(keys)}") from None


def parse_all(payload: Buffer, on_size: Callable[[int], None] = lambda size: None) -> dict[str, Sequence[Any]]:
    """Every feature's values, as bytes, int or float. Raises ValueError if the payload is not an Example.

    An empty value takes two bytes in a payload, and many more once parsed. So `on_size` is called with sizes that
    add up to the memory needed, and may raise before that is allocated.
    """
    is_large = len(payload) > _SMALL_PAYLOAD_BYTES
    if is_large:
        with suppress(IndexError):  # It is not an Example, which parsing reports.
            for size in _sizes_of_fields(memoryview(payload), depth=0, holds_integers=False):
                on_size(size)
    try:
        entries = _message_class("Example").FromString(payload).features.entry
    except message.DecodeError:
        raise ValueError("it is not a tf.train.Example") from None
    on_size(len(payload) + len(entries) * VALUE_BYTES)
    features = {
        entry.key: entry.feature.bytes_list.value or entry.feature.int64_list.value or entry.feature.float_list.value
        for entry in entries
    }
    if not is_large:
        on_size(sum(map(len, features.values())) * CELL_BYTES)
    return features


def _sizes_of_fields(data: memoryview, depth: int, holds_integers: bool) -> Iterator[int]:
    """What each field of a message adds to its bytes, and each field of the messages inside it."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        field, kind = divmod(tag, 8)
        yield VALUE_BYTES
        if kind == _VARINT:
            _, at = _varint(data, at)
        elif kind == _LENGTH_DELIMITED:
            length, at = _varint(data, at)
            if holds_integers:  # Each may take just one byte here.
                yield length * CELL_BYTES
            elif depth < _LIST_DEPTH and (depth, field) != (_ENTRY_DEPTH, _KEY_FIELD):
                is_int64_list = (depth, field) == (_FEATURE_DEPTH, _INT64_LIST_FIELD)
                yield from _sizes_of_fields(data[at : at + length], depth + 1, is_int64_list)
            at += length
        else:
            at += _FIXED_BYTES.get(kind, 0)


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number at an offset, and the offset after it."""
    number = 0
    for length, shift in enumerate(range(0, 70, 7), 1):
        byte = data[at + length - 1]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return number, at + length


def _entry(key: str, values: Values) -> bytes:
    """One entry of the feature map. Entries end to end are the map."""
    features = _message_class("Example")().features
    stored = getattr(features.entry.add(key=key).feature, _LISTS[values.type])
    stored.SetInParent()
    stored.value.extend([item.encode() for item in values.items] if values.type == "text" else values.items)
    return features.SerializeToString()


@lru_cache(maxsize=_CACHED_ENTRIES)
def _entry_of_int(key: str, value: int) -> bytes:
    return _entry(key, Values("int", [value]))


@lru_cache(maxsize=_CACHED_ENTRIES)
def _start_of_bytes_entry(key: str, size: int) -> bytes:
    """An entry without its one value of `size` bytes, which comes last.

    Given an image, protobuf would copy it several times while it holds the GIL.
    """
    bytes_list = _enclosed(b"", size, field=1)
    feature = _enclosed(bytes_list, size, field=1)
    entry = _enclosed(key.encode(), 0, field=1) + _enclosed(feature, size, field=2)
    return _enclosed(entry, size, field=1)


def _enclosed(start: bytes, remaining: int, *, field: int) -> bytes:
    """The start of a length-delimited field whose content is `start` and `remaining` more bytes."""
    head, length = bytearray([field << 3 | _LENGTH_DELIMITED]), len(start) + remaining
    while length >= 0x80:  # A varint has seven bits per byte, lowest first. The eighth says that more follow.
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*head, length)) + start


@cache
def _message_class(wanted: str) -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    schema: dict[str, list[tuple[str, int, int, Any]]] = {
        "BytesList": [("value", 1, many, field.TYPE_BYTES)],
        "Int64List": [("value", 1, many, field.TYPE_INT64)],
        "FloatList": [("value", 1, many, field.TYPE_FLOAT)],
        "Feature": [
            ("bytes_list", 1, one, "BytesList"),
            ("float_list", 2, one, "FloatList"),
            ("int64_list", 3, one, "Int64List"),
        ],
        "Entry": [("key", 1, one, field.TYPE_STRING), ("feature", 2, one, "Feature")],
        "Features": [("entry", 1, many, "Entry")],
        "Example": [("features", 1, one, "Features")],
        # The same as TensorFlow declares it, in which a few features are found without a loop over all.
        "FeaturesAsMap": [("feature", 1, many, "FeaturesAsMap.FeatureEntry")],
        "ExampleAsMap": [("features", 1, one, "FeaturesAsMap")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message_name, members in schema.items():
        declared = file.message_type.add(name=message_name)
        for name, number, label, kind in members:
            of = {"type": field.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            declared.field.add(name=name, number=number, label=label, **of)
    by_name = {declared.name: declared for declared in file.message_type}
    by_name["FeaturesAsMap"].nested_type.add(
        name="FeatureEntry", field=by_name["Entry"].field, options={"map_entry": True}
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(wanted))
