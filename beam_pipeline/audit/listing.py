"""All examples of a dataset, numbered consecutively across splits, with classes that compare across splits."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beam_pipeline.audit.results import Example, SmallClasses
from beam_pipeline.dataset import class_table, columns
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.splits import Split

# A class is tiny with a tenth of the median class's images, or with one. Below this median, none stands out.
_MIN_MEDIAN, _TINY_SHARE = 5, 0.1
# Labels that are only numbers may leave gaps of any size.
_MAX_EMPTY = 100_000


@dataclass(frozen=True)
class Listing:
    """The examples of all splits. An example's number is its index in `names`, `labels` and `split_numbers`."""

    splits: tuple[Split, ...]
    names: pa.ChunkedArray
    labels: NDArray[np.int64]
    split_numbers: NDArray[np.int32]
    # The number of each split's first example, and after them the number of all.
    starts: tuple[int, ...]
    # For each split and each of its labels: a number that stands for that class in the whole dataset.
    classes: tuple[dict[int, int], ...]

    def labels_of(self, split_number: int) -> NDArray[np.int64]:
        return self.labels[self.starts[split_number] : self.starts[split_number + 1]]

    def sizes_in(self, split_number: int) -> dict[int, int]:
        """The number of a split's examples with each label that it uses, by ascending label."""
        return _sizes(self.labels_of(split_number))

    def name(self, number: int) -> str:
        return self.names[number].as_py()

    def class_of(self, number: int) -> int:
        """The same for two examples of the same class, whatever their splits. `NO_LABEL` for one without a label."""
        return self.classes[self.split_numbers[number]].get(int(self.labels[number]), NO_LABEL)

    def example(self, number: int) -> Example:
        at, label = int(self.split_numbers[number]), int(self.labels[number])
        manifest = self.splits[at].manifest
        return Example(manifest.split, number - self.starts[at], self.name(number), label, manifest.class_name(label))


def load(splits: Sequence[Split]) -> Listing:
    """Reads the splits' indexes. Raises DataError if one is damaged."""
    rows = pa.concat_tables(columns.read_columns(split, "name", "label") for split in splits)
    counts = [split.manifest.count for split in splits]
    starts = tuple(np.cumsum([0, *counts]).tolist())
    labels = rows["label"].to_numpy()
    used = [_sizes(labels[start:end]).keys() - {NO_LABEL} for start, end in pairwise(starts)]
    split_numbers = np.repeat(np.arange(len(splits), dtype=np.int32), counts)
    return Listing(tuple(splits), rows["name"], labels, split_numbers, starts, _shared_classes(splits, used))


def _sizes(labels: NDArray[np.int64]) -> dict[int, int]:
    used, counts = np.unique(labels, return_counts=True)
    return dict(zip(used.tolist(), counts.tolist(), strict=True))


def _shared_classes(splits: Sequence[Split], used: Sequence[set[int]]) -> tuple[dict[int, int], ...]:
    """Splits usually share one table. Where they do not, a class is known by its id or name."""
    tables = [class_table.of_manifest(split.manifest) for split in splits]
    widest = max(tables, key=lambda table: (bool(table.classes), table.count))
    unknown = count(max(table.count for table in tables))
    shared = []
    for table, labels in zip(tables, used, strict=True):
        in_widest = class_table.new_labels(table, widest) if table.classes else None
        found = {label: in_widest[label] if in_widest else label for label in sorted(labels)}
        shared.append({label: next(unknown) if known is None else known for label, known in found.items()})
    return tuple(shared)


def small_classes(listing: Listing) -> dict[str, SmallClasses]:
    """Returns the empty and tiny classes of each labelled split that has any, by split."""
    found = {}
    for number, split in enumerate(listing.splits):
        manifest = split.manifest
        if manifest.has_one_label:
            sizes = listing.sizes_in(number)
            median = statistics.median(sizes.values())
            limit = max(1, median * _TINY_SHARE) if median >= _MIN_MEDIAN else 0
            empty = islice((label for label in range(manifest.class_count) if label not in sizes), _MAX_EMPTY)
            tiny = {manifest.class_name(label): size for label, size in sizes.items() if size <= limit}
            if (small := SmallClasses(tuple(map(manifest.class_name, empty)), tiny)).empty or tiny:
                found[manifest.split] = small
    return found
