"""Frozen dataclasses to and from JSON. Reading checks every type, since a stored file may be damaged.

A "plain" value is one that `json` reads and writes: dicts, lists, strings, numbers, booleans and None.
"""

import dataclasses
import hashlib
import json
from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from beam_pipeline.base.checksums import crc32c

T = TypeVar("T")
if TYPE_CHECKING:
    Packed = array[int]
else:  # Python 3.11 cannot subscript it.
    Packed = array


def to_plain(value: Any) -> Any:
    """Turns dataclasses into dicts, and tuples and arrays into lists, at any depth.

    The result equals what `json.loads` gives back for it, so it can be compared with a stored value. msgspec's
    own function would leave out the defaults that `from_plain` filled in, and so change a digest.
    """
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value.tolist() if isinstance(value, array) else value


def from_plain(kind: Any, value: Any) -> Any:
    """Builds a value of the type `kind` from a plain one. Raises ValueError if the value does not fit.

    Keys that a dataclass lacks are ignored, and missing ones get their defaults, so that other releases' files can be
    read.
    """
    import msgspec  # Here, so that `--help` does not wait for it.

    return msgspec.convert(value, kind, dec_hook=lambda _, numbers: packed(msgspec.convert(numbers, list[int])))


def packed(numbers: Iterable[int]) -> Packed:
    """Numbers from 0 to 2³² - 1 in four bytes each, for a field with one for each image. In JSON they are a list."""
    try:
        return array("I", numbers)
    except OverflowError as error:
        raise ValueError("a number is out of range") from error


def canonical(plain: Any) -> bytes:
    """JSON with sorted keys and no spaces. Digests and stored checksums depend on exactly these bytes."""
    return json.dumps(plain, sort_keys=True, separators=(",", ":")).encode()


def digest(value: Any) -> str:
    """A short, stable hash of a value. Fingerprints are made with it, so it must stay the same in every release."""
    return hashlib.sha256(canonical(to_plain(value))).hexdigest()[:16]


def seal(value: Any, indent: int | None = None) -> bytes:
    """A dataclass or dict as JSON with an added `checksum` key, so that damage which still parses is noticed."""
    plain = to_plain(value)
    return json.dumps({**plain, "checksum": crc32c(canonical(plain))}, indent=indent).encode() + b"\n"


def unseal(kind: type[T], data: bytes) -> T:
    """Reads what `seal` wrote. Raises ValueError if it is not JSON, fails its checksum, or does not fit `kind`."""
    try:
        plain = json.loads(data)
        if not isinstance(plain, dict) or plain.pop("checksum", None) != crc32c(canonical(plain)):
            raise ValueError("its checksum does not match its content")
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    return from_plain(kind, plain)
