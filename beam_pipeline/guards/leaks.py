"""Keeping splits apart: train, validation and test never take the same members, nor do the sides of a --holdout.

Other splits, such as `calibration`, may overlap with any. Identical files that are different members of the source are
the source's own doing, so they are only counted.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import to_mask
from beam_pipeline.base.wording import counted, examples
from beam_pipeline.conversion.plan import Plan, read_rows
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.columns import SHA256_BYTES, read_columns
from beam_pipeline.dataset.manifest import Identity
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError, NotFound, ShortFile
from beam_pipeline.planning import earlier_splits
from beam_pipeline.sources.containers import registry
from beam_pipeline.storage import urls

_DEAL_ANEW = "Leave --split out, and add --force, to deal all splits anew."
# An input in an `Identity`, up to its first wildcard or its version.
_LOCATION = re.compile(r"(.*?)(?:/[^/]*[*?\[].*)? \([^(]*\)", re.DOTALL)


@dataclass(frozen=True)
class Contents:
    """The images of one split, planned or finished."""

    identity: Identity
    count: int
    # Returns each image's `name` and `sha256`. That is null in a plan, and in some splits of version 0.1.
    images: Callable[[], pa.Table]
    # Whether a name tells which member it is. The records of two splits may have the same names.
    has_unique_names: bool = True
    # Whether this job builds it, and whether it is still to be converted.
    is_new: bool = False
    is_planned: bool = False
    # Whether an earlier version has dealt it by --holdout, under other rules.
    is_old_deal: bool = False

    @property
    def name(self) -> str:
        return self.identity.options["split"]


def of_plan(plan: Plan, identity: Identity) -> Contents:
    """The contents of a split that is about to be converted."""

    def images() -> pa.Table:
        names = pa.chunked_array([read_rows(task)["name"].combine_chunks() for task in plan.tasks])
        return pa.table({"name": names, "sha256": pa.nulls(plan.count, pa.binary(SHA256_BYTES))})

    return Contents(identity, plan.count, images, not plan.has_records, is_new=True, is_planned=True)


def of_split(split: Split, plan: Plan | None = None) -> Contents:
    """The contents of a stored split, or of one that has just been built from `plan`."""
    manifest, images = split.manifest, partial(read_columns, split, "name", "sha256")
    has_unique_names, is_old_deal = not (plan and plan.has_records), earlier_splits.is_old_deal(manifest)
    return Contents(manifest.identity, manifest.count, images, has_unique_names, bool(plan), is_old_deal=is_old_deal)


def check(own: Contents, others: Sequence[Contents]) -> list[str]:
    """Raises DataError if the new split `own` shares a member with one of the `others` that it must stay apart from.

    Returns a note for each of those that has identical files. A split that is too damaged to read is passed over.
    """
    notes = []
    for other in (other for other in others if _must_stay_apart(own.identity, other.identity)):
        if other.is_old_deal and _source_of(own.identity) == _source_of(other.identity):  # An image may be in neither.
            raise DataError(f"An earlier version has dealt {other.name} by other rules. {_DEAL_ANEW}")
        shared, identical = list[str](), 0
        with suppress(DataError, NotFound, ShortFile):
            shared, identical = _compare(*sorted((own, other), key=lambda split: split.count))
        if shared:
            raise DataError(
                f"{own.name} and {other.name} would share {counted(len(shared), 'image')} "
                f"({examples(sorted(shared))}). {_way_out(own, other)}"
            )
        if identical:
            notes.append(
                f"Warning: the source has {counted(identical, 'identical file')} in both {own.name} and {other.name}. "
                "`imagenet-beam audit` lists them, and can write a list to --exclude."
            )
    return notes


def _must_stay_apart(one: Identity, other: Identity) -> bool:
    usual = {split_names.usual(identity.options["split"]) for identity in (one, other)} - {None}
    return len(usual) == 2 or _source_of(one) == _source_of(other)


def _source_of(identity: Identity) -> str:
    """The split that --holdout takes this one's images from, or else its own name."""
    return identity.options.get("held_out_of", identity.options["split"])


def _compare(smaller: Contents, larger: Contents) -> tuple[list[str], int]:
    """The names of the members that both splits take, and the number of distinct files that both have.

    A member is known by its path in an input, and by its bytes where both splits have hashes. An input may have
    changed between the two, so a plan waits for its hashes unless the input has the same version.
    """
    ours, theirs = _inputs(smaller.identity), _inputs(larger.identity)
    waits = (smaller.is_planned or larger.is_planned) and ours.keys().isdisjoint(theirs)
    names_suffice = smaller.has_unique_names and larger.has_unique_names and not waits
    # Where one input lies inside another, as `data/train` in `data`, their names differ by a prefix.
    prefixes = {
        (one.removeprefix(outer), other.removeprefix(outer))
        for one in set(ours.values())
        for other in set(theirs.values())
        if one.startswith(outer := min(one, other, key=len)) and other.startswith(outer)
    }
    few, many = smaller.images(), larger.images()
    hashes, is_shared = few["sha256"].combine_chunks(), np.zeros(len(many), bool)
    for our_prefix, their_prefix in prefixes:  # One of the two is empty.
        rows = pc.index_in(_below(our_prefix, many["name"]), _below(their_prefix, few["name"]), skip_nulls=True)
        is_known = to_mask(rows.is_valid())
        has_same_bytes = pc.equal(hashes.take(rows.drop_null()), many["sha256"].filter(is_known))
        is_shared[is_known] |= to_mask(has_same_bytes.fill_null(names_suffice))
    identical = many["sha256"].filter(pc.is_in(many["sha256"], hashes, skip_nulls=True))
    return many["name"].filter(is_shared).to_pylist(), len(identical.unique())


def _below(prefix: str, names: pa.ChunkedArray) -> pa.ChunkedArray:
    """The names without the prefix, and null for those that lack it."""
    if not prefix:
        return names
    return pc.if_else(pc.starts_with(names, prefix), pc.utf8_slice_codeunits(names, len(prefix)), None)


def _inputs(identity: Identity) -> dict[str, str]:
    """For each input with its version: the folder that its members' names start from. An archive counts as a folder."""
    found = (_LOCATION.fullmatch(text) for title, text in identity.inputs.items() if title.startswith("input "))
    return {input[0]: registry.archive_stem(urls.real(input[1])).rstrip("/") + "/" for input in found if input}


def _way_out(own: Contents, other: Contents) -> str:
    dealt = own.identity.options.get("holdout", {})
    if dealt and "holdout" in other.identity.options and other.name in (*dealt, _source_of(own.identity)):
        return f"{other.name} was dealt in another way. {_DEAL_ANEW}"
    advice = "Give each its own images, with --input, --include or --select, or let --holdout deal them."
    if other.is_new:
        return advice
    return (
        f"{advice} To do without the stored {other.name}, choose another --output, or delete "
        f"{layout.manifest(other.name)} and the files that it lists."
    )
