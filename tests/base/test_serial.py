"""The bytes that fingerprints and stored records depend on, and what reading them accepts."""

import json
from dataclasses import dataclass, field

import pytest

from beam_pipeline.base import serial


@dataclass(frozen=True)
class Item:
    name: str
    weights: tuple[float, ...] = ()


@dataclass(frozen=True)
class Box:
    size: int
    items: tuple[Item, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    note: str | None = None


BOX = Box(2, (Item("é\udcff", (0.1, 1e-7)),), {"b": 1, "a": 2})


def test_the_bytes_never_change():
    assert serial.digest(BOX) == "e59045ed7a386eee"
    assert serial.seal(BOX) == (
        rb'{"size": 2, "items": [{"name": "\u00e9\udcff", "weights": [0.1, 1e-07]}], "counts": {"b": 1, "a": 2}, '
        b'"note": null, "checksum": 1445355970}\n'
    )


def test_a_plain_value_equals_its_stored_form():
    assert serial.to_plain(BOX) == json.loads(serial.canonical(serial.to_plain(BOX)))
    assert serial.unseal(Box, serial.seal(BOX)) == BOX


def test_unknown_keys_are_ignored_and_missing_ones_get_their_defaults():
    assert serial.from_plain(Box, {"size": 2, "from_a_later_release": 1}) == Box(2)


@pytest.mark.parametrize("plain", [{}, {"size": True}, {"size": "2"}, {"size": 2, "items": [{"name": 1}]}, []])
def test_a_value_of_the_wrong_type_is_refused(plain):
    with pytest.raises(ValueError):
        serial.from_plain(Box, plain)


@dataclass(frozen=True)
class Lengths:
    numbers: serial.Packed


def test_packed_numbers_are_stored_as_a_list():
    lengths = Lengths(serial.packed([0, 7, 2**32 - 1]))
    assert serial.seal(lengths) == serial.seal({"numbers": (0, 7, 2**32 - 1)})
    assert serial.unseal(Lengths, serial.seal(lengths)) == lengths


@pytest.mark.parametrize("numbers", [[-1], [2**32], ["1"], [1.5], None, "12"])
def test_packed_numbers_must_fit(numbers):
    with pytest.raises(ValueError):
        serial.from_plain(Lengths, {"numbers": numbers})
