"""What an output format is given to write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import Class, Column
from beam_pipeline.imaging.boxes import Box
from beam_pipeline.imaging.encode import Encoded


@dataclass(frozen=True)
class Schema:
    """What holds for all examples of a split."""

    class_count: int
    # Empty if the classes have only numbers.
    classes: tuple[Class, ...] = ()
    # Whether examples have boxes. Any one of them may still have none.
    has_boxes: bool = False
    # From --keep-columns.
    columns: tuple[Column, ...] = ()

    def class_of(self, label: int) -> Class:
        """The label's class. Its id and name are empty if they are not known."""
        return self.classes[label] if self.classes and label != NO_LABEL else Class()


@dataclass(frozen=True)
class Example:
    """One image, with its label."""

    # The member's name in its source.
    name: str
    # The class's index, from 0. In an unlabelled split it is -1.
    label: int
    # The image as a file, as --store chose it. None unless one of the build's formats `needs_files`.
    image: Encoded | None
    # Its place in the plan. That is its position in the split, unless an image before it is skipped.
    number: int
    boxes: Sequence[Box] = ()
    # A value for each of `Schema.columns`, by name and of that column's type. A missing number is None.
    columns: Mapping[str, Any] = field(default_factory=dict)

    @property
    def file(self) -> Encoded:
        """The image, for a format that `needs_files`."""
        assert self.image, "only a format that `needs_files` gets them"
        return self.image


@dataclass(frozen=True)
class Batch:
    """A few consecutive examples. Formats write them together, since each write releases the GIL."""

    examples: Sequence[Example]
    # One row of bytes for each example: its pixels under the recipe. The rows are empty unless one of the build's
    # formats `needs_tensors`. The memory is used again for the next batch.
    tensors: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, which: slice) -> "Batch":
        return Batch(self.examples[which], self.tensors[which])
