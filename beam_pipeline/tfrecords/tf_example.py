"""`tf.train.Example`, without TensorFlow.

The feature map is declared as the repeated entries that it is on the wire, and filled in key order. So the
bytes do not hang on the order in which a protobuf version walks a map.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from beam_pipeline.base.checksums import Buffer

_LISTS = {"text": "bytes_list", "float": "float_list", "int": "int64_list"}
_LENGTH_DELIMITED = 2
# Labels, widths, heights and the lengths of names recur.
_CACHED_ENTRIES = 8192


class Values(NamedTuple):
    """A feature with any number of values. It has a type even when there are none."""

    type: str  # int, float or text
    items: Sequence[Any]


def serialise(features: Mapping[str, bytes | str | int | Values]) -> bytes:
    """An Example with these features. An image among them is copied once."""
    pieces: list[bytes] = []
    for key, value in sorted(features.items()):
        if isinstance(value, Values):
            pieces.append(_entry(key, value))
        elif isinstance(value, int):
            pieces.append(_entry_of_int(key, value))
        else:
            data = value.encode() if isinstance(value, str) else value
            pieces += _start_of_bytes_entry(key, len(data)), data
    return b"".join([_enclosed(b"", sum(map(len, pieces)), field=1), *pieces])


def parse(payload: Buffer, *keys: str) -> tuple[Any, ...]:
    """The values of the given features, as bytes or int. Raises ValueError where one is missing."""
    try:
        features = {entry.key: entry.feature for entry in _example_class().FromString(payload).features.entry}
        return tuple((features[key].bytes_list.value or features[key].int64_list.value)[0] for key in keys)
    except (message.DecodeError, LookupError):
        raise ValueError(f"it is not an Example with {' and '.join(keys)}") from None


def parse_all(payload: Buffer) -> dict[str, Sequence[Any]]:
    """Every feature's values, as bytes, int or float. Raises ValueError if the payload is no Example."""
    try:
        entries = _example_class().FromString(payload).features.entry
    except message.DecodeError:
        raise ValueError("it is not a tf.train.Example") from None
    return {
        entry.key: entry.feature.bytes_list.value or entry.feature.int64_list.value or entry.feature.float_list.value
        for entry in entries
    }


def _entry(key: str, values: Values) -> bytes:
    """One entry of the feature map. Entries end to end are the map."""
    features = _example_class()().features
    stored = getattr(features.entry.add(key=key).feature, _LISTS[values.type])
    stored.SetInParent()
    stored.value.extend([item.encode() for item in values.items] if values.type == "text" else values.items)
    return features.SerializeToString()


@lru_cache(maxsize=_CACHED_ENTRIES)
def _entry_of_int(key: str, value: int) -> bytes:
    return _entry(key, Values("int", [value]))


@lru_cache(maxsize=_CACHED_ENTRIES)
def _start_of_bytes_entry(key: str, size: int) -> bytes:
    """All of an entry but for its one value of `size` bytes, which comes last.

    Given an image, protobuf would copy it several times while it holds the GIL.
    """
    bytes_list = _enclosed(b"", size, field=1)
    feature = _enclosed(bytes_list, size, field=1)
    entry = _enclosed(key.encode(), 0, field=1) + _enclosed(feature, size, field=2)
    return _enclosed(entry, size, field=1)


def _enclosed(start: bytes, remaining: int, *, field: int) -> bytes:
    """The start of a length-delimited field whose content is `start` and `remaining` more bytes."""
    head, length = bytearray([field << 3 | _LENGTH_DELIMITED]), len(start) + remaining
    while length >= 0x80:  # A varint has seven bits a byte, lowest first. The eighth says that more follow.
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*head, length)) + start


@cache
def _example_class() -> Any:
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
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message_name, members in schema.items():
        declared = file.message_type.add(name=message_name)
        for name, number, label, kind in members:
            of = {"type": field.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            declared.field.add(name=name, number=number, label=label, **of)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
