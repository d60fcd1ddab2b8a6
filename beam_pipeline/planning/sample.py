"""Runs --map and --compute on a few images before the rest, to learn their columns and to find their faults early."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.wording import listed
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion import computing, mapping
from beam_pipeline.conversion.image import ConvertedImage, convert_image, needs_of
from beam_pipeline.conversion.mapping import Dropped, Facts
from beam_pipeline.dataset.manifest import LABELS, Column
from beam_pipeline.errors import BadImage, DataError
from beam_pipeline.outputs import registry
from beam_pipeline.selection.join import Joined
from beam_pipeline.sources.catalogue import Catalogue
from beam_pipeline.sources.fetch import fetch

_ROUND_SIZE, _MAX_ROUNDS = 32, 16
# One worker takes the sample, so it does not go through a whole large split.
_MAX_DROPPED = 16_000
# How many of the sample are converted twice, and how many the model gets.
_REPEATED, _BATCH = 8, 2
# An array's key becomes part of a file's name, and WebDataset reads those in lower case.
_ARRAY_KEY = re.compile(r"[a-z][a-z0-9_]{0,63}", re.ASCII)


@dataclass(frozen=True)
class _Sampled:
    facts: Facts
    data: bytes
    image: ConvertedImage
    tensor: NDArray[np.uint8]


def columns_of_steps(
    settings: Settings, catalogue: Catalogue, joined: Joined, known: Sequence[Column]
) -> tuple[Column, ...]:
    """The columns that --map adds to the kept ones, and then the arrays of --compute.

    `known` has the columns that the same --map has given in the dataset's other splits, whose types it must keep.
    Raises DataError if a step fails on the sample, or gives what the outputs cannot store.
    """
    if not settings.user_steps:
        return ()
    sample = _sample(settings, catalogue, joined)
    added = _added_by_map(settings, sample, joined.kept.columns, known) if settings.map else []
    arrays = _arrays(settings, sample[:_BATCH]) if settings.compute else []
    if added and not any(format.stores_columns for format in registry.written_by(settings)):
        storing = " or ".join(format.name for format in registry.FORMATS if format.stores_columns)
        raise DataError(
            f"--map returns {listed([column.name for column in added])}, and no format in --write has columns. "
            f"Add --write {storing}, or return no new keys."
        )
    taken = {column.name for column in joined.kept.columns} | {"name", "image", "label"}
    taken.update(name for format in registry.written_by(settings) for name in format.reserved_names)
    for column in (*added, *arrays):
        if column.name in taken or (column.is_array and column.name in ("images", LABELS.name)):
            flag = "--compute" if column.is_array else "--map"
            raise DataError(f"{flag} returns the key `{column.name}`, which the outputs already use. Choose another.")
        taken.add(column.name)
    return (*added, *arrays)


def _sample(settings: Settings, catalogue: Catalogue, joined: Joined) -> list[_Sampled]:
    """Converts images from all over the split, in rounds, until enough are left to tell each column's type."""
    count, sample = len(joined.members), list[_Sampled]()
    stride = math.ceil(count / (_ROUND_SIZE if settings.map else _BATCH))
    for start in range(stride):
        converted = _converted(settings, catalogue, joined, range(start, count, stride))
        sample += (item for item in converted if len(sample) < _ROUND_SIZE or _shows_a_new_type(sample, item))
        is_enough = len(sample) >= _REPEATED and not _untyped(sample)
        if sample and (is_enough or start + 1 >= _MAX_ROUNDS or not settings.map):
            break
        if not sample and start * _ROUND_SIZE >= _MAX_DROPPED and settings.map:
            raise DataError(
                f"--map has kept none of {start * _ROUND_SIZE:,} images from all over the split. It must return the "
                "example to keep one. To take very few, name them with --select."
            )
    if not sample:
        raise DataError("Every image is bad, or dropped by --map or --min-size. Check them and the input.")
    return sample


def _untyped(sample: Sequence[_Sampled]) -> set[str]:
    """The keys that have had only None or empty lists."""
    return {key for key in sample[0].image.columns if all(x.image.columns.get(key) in (None, []) for x in sample)}


def _shows_a_new_type(sample: Sequence[_Sampled], item: _Sampled) -> bool:
    return _untyped([*sample, item]) != _untyped(sample)


def _converted(settings: Settings, catalogue: Catalogue, joined: Joined, positions: range) -> Iterator[_Sampled]:
    found = catalogue.members(joined.members[positions])
    for position, member, data in zip(positions, found, fetch(found), strict=True):
        facts = Facts.of(member.name, int(joined.labels[position]), joined.kept.to_json(position))
        if isinstance(data, bytes):
            with suppress(BadImage, Dropped):  # The image's own task reports it.
                yield _convert(settings, facts, data)


def _convert(settings: Settings, facts: Facts, data: bytes) -> _Sampled:
    tensor, needs = np.zeros(settings.recipe.image_bytes, np.uint8), replace(needs_of(settings), keeps_crop=False)
    needs = replace(needs, tensor=needs.crop)  # Whatever the outputs take, a second result can then be compared.
    return _Sampled(facts, data, convert_image(settings, needs, facts, data, tensor), tensor)


def _added_by_map(
    settings: Settings, sample: Sequence[_Sampled], kept: Sequence[Column], known: Sequence[Column]
) -> list[Column]:
    keys = [key for key in sample[0].image.columns if all(key != column.name for column in kept)]
    by_key = {column.name: column for column in known if not column.is_array}
    added = [by_key.get(key) or _column(key, [item.image.columns.get(key) for item in sample]) for key in keys]
    for item in sample:
        mapping.as_stored(item.facts.name, item.image.columns, (*kept, *added))
    for item in sample[:_REPEATED]:
        _refuse_other_result(settings, item)
    return added


def _column(key: str, values: Sequence[Any]) -> Column:
    """The column for these values, by the first that is not missing. Whole numbers with gaps become floats."""
    is_list = isinstance(next((value for value in values if value is not None), None), list)
    items = [item for value in values if isinstance(value, list) for item in value] if is_list else values
    present = [item for item in items if item is not None]
    kind: Literal["int", "float", "text"] = "float"
    if present and isinstance(present[0], str):
        kind = "text"
    elif present and not any(isinstance(item, float | None) for item in items):
        kind = "int"
    return Column(key, kind, is_list)


def _refuse_other_result(settings: Settings, item: _Sampled) -> None:
    """Tasks run in any order, and some twice. So a function with chance or a memory would make no two runs alike."""
    with suppress(Dropped):
        again = _convert(settings, item.facts, item.data)
        has_same_pixels = again.image.file == item.image.file and np.array_equal(again.tensor, item.tensor)
        if has_same_pixels and _are_alike(list(again.image.columns.items()), list(item.image.columns.items())):
            return
    raise DataError(
        f"--map gave another result when it got {item.facts.name} a second time. It must depend on the example alone, "
        'since work may be repeated. For chance, use random.Random(example["name"]).'
    )


def _are_alike(one: Any, other: Any) -> bool:
    """Whether two values are equal, but for the last digits of floats, which may vary on a GPU."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_are_alike, one, other))
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-3, abs_tol=1e-4)
    return one == other


def _arrays(settings: Settings, sample: Sequence[_Sampled]) -> list[Column]:
    """Calls the model with a few images and with one, since a task's last batch may be of any size."""
    names, tensors = [item.facts.name for item in sample], np.stack([item.tensor for item in sample])
    size = min(len(sample), settings.batch_size)
    arrays = computing.arrays_of(settings, names[:size], tensors[:size])
    if odd := [repr(key) for key in arrays if not (isinstance(key, str) and _ARRAY_KEY.fullmatch(key))]:
        raise DataError(f"--compute returns {listed(odd)}. A key names files, so use only a to z, digits and _.")
    columns = [computing.column_of(*item) for item in arrays.items()]
    computing.check_columns(names[-1:], computing.arrays_of(settings, names[-1:], tensors[-1:]), columns)
    return columns
