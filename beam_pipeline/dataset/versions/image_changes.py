"""Counts the images that a split's new version has added, removed, changed, relabelled or renamed.

An image is known by its name, or failing that, by its bytes. It works on columns, since there may be millions.
"""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from beam_pipeline.dataset import class_table, columns
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.splits import Split
from beam_pipeline.outcome import Changes

# The label of an old image whose class the new version lacks.
_LOST_CLASS = NO_LABEL - 1


def of_split(previous: str, old: Split | None, new: Split | None) -> Changes:
    """Compares a split in the version `previous` with its successor. None stands for a split that a version lacks.

    Raises DataError or StorageError if an index or a file of hashes cannot be read.
    """
    if old is None or new is None:
        added, removed = (split.manifest.count if split else 0 for split in (new, old))
        return Changes(previous, added, removed, share=float(bool(removed)))
    in_old, old_labels, new_labels = _match_by_name(old, new)
    is_kept = in_old >= 0
    is_gone = np.ones(old.manifest.count, bool)
    is_gone[in_old[is_kept]] = False
    is_relabelled, is_changed = is_kept & (old_labels[in_old] != new_labels), np.zeros_like(is_kept)
    renamed = moved = 0  # Images with another name: in their class, and in another, as by a move of folder.
    if old.manifest.source_hashes and new.manifest.source_hashes:
        old_hashes, new_hashes = columns.short_hashes(old), columns.short_hashes(new)
        is_changed = is_kept & (old_hashes[in_old] != new_hashes)
        gone, come = old_hashes[is_gone], new_hashes[~is_kept]
        renamed = _count_common(_joined(gone, old_labels[is_gone]), _joined(come, new_labels[~is_kept]))
        moved = _count_common(gone, come) - renamed
    removed = int(is_gone.sum()) - renamed - moved
    return Changes(
        previous,
        added=int((~is_kept).sum()) - renamed - moved,
        removed=removed,
        changed=int(is_changed.sum()),
        relabelled=int(is_relabelled.sum()) + moved,
        renamed=renamed,
        share=(removed + moved + int((is_changed | is_relabelled).sum())) / old.manifest.count,
    )


def count_missing(old: Split, others: list[Split]) -> int:
    """How many of the names in `old` none of the `others` has."""
    missing = columns.read_columns(old, "name")["name"]
    for other in others:
        missing = missing.filter(pc.invert(pc.is_in(missing, columns.read_columns(other, "name")["name"])))
    return len(missing)


def _match_by_name(old: Split, new: Split) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each new image's position in `old`, or -1; and the old and the new images' labels, both as `new` numbers them."""
    before, after = (columns.read_columns(split, "name", "label") for split in (old, new))
    in_old = pc.index_in(after["name"], before["name"]).fill_null(-1).to_numpy()
    in_new_table = class_table.new_labels(class_table.of_manifest(old.manifest), class_table.of_manifest(new.manifest))
    # `NO_LABEL` is -1, so it picks the last.
    renumbered = np.array([*(_LOST_CLASS if label is None else label for label in in_new_table), NO_LABEL])
    return in_old, renumbered[before["label"].to_numpy()], after["label"].to_numpy()


def _joined(hashes: NDArray[np.void], labels: NDArray[Any]) -> NDArray[np.void]:
    """Each image's hash and label as one run of bytes."""
    pairs = np.rec.fromarrays([hashes, labels.astype(np.int64)])
    return np.frombuffer(pairs.tobytes(), (np.void, pairs.itemsize))


def _count_common(ones: NDArray[np.void], others: NDArray[np.void]) -> int:
    """How many pairs of equal values there are, if each value is used once."""
    if not (len(ones) and len(others)):
        return 0
    (values, counts), (other_values, other_counts) = (np.unique(x, return_counts=True) for x in (ones, others))
    _, at, other_at = np.intersect1d(values, other_values, assume_unique=True, return_indices=True)
    return int(np.minimum(counts[at], other_counts[other_at]).sum())
