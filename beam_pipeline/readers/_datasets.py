"""Map-style datasets for PyTorch's `DataLoader`, which asks for `len`, and for an example or a batch."""

import logging
import random
import sys
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from beam_pipeline import storage
from beam_pipeline.base.concurrency import REQUESTS_IN_FLIGHT
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.location import Location
from beam_pipeline.base.wording import shorten
from beam_pipeline.conversion import gzip_wrapper
from beam_pipeline.dataset.manifest import LABELS, Column
from beam_pipeline.dataset.splits import open_split
from beam_pipeline.errors import BadImage, DataError, UsageError
from beam_pipeline.imaging.appearance import Treatment, treated, treatment_of
from beam_pipeline.imaging.decode import decode
from beam_pipeline.outputs.tfrecord.columns import from_features
from beam_pipeline.readers._records import Names, Records
from beam_pipeline.readers._shared import (
    check_number,
    class_names,
    digest_of,
    digest_of_files,
    distinct_class_names,
    wnids,
)
from beam_pipeline.storage import urls
from beam_pipeline.tfrecords import keys, tf_example

Transform = Callable[[Image.Image], Any]
Policy = Literal["fail", "replace"]
# An RGB image, its label, and whatever follows that in `dataset[i]`.
_Example = tuple[Image.Image, Any, tuple[Any, ...]]

_log = logging.getLogger("beam_pipeline.readers")

# The build has already applied --exif and --background.
_AS_STORED = Treatment(applies_exif=False, background=None)

# While a thread is in `__getitems__`: the requests for its batch, by the dataset's `id` and the example's position.
_requests: ContextVar[dict[tuple[int, int], Future[bytes]] | None] = ContextVar("requests", default=None)


class _Dataset(ABC):
    """What both datasets share: indexing, the transform, and replacing bad examples. A subclass reads the images."""

    _folder: str
    _names: Names
    _labels: "array[int]"

    def __init__(
        self,
        transform: Transform | None,
        target_transform: Callable[[int], Any] | None,
        on_bad_image: Policy,
        max_tries: int,
    ) -> None:
        if on_bad_image not in ("fail", "replace"):
            raise UsageError(f'on_bad_image must be "fail" or "replace", not {on_bad_image!r}.')
        check_number("max_tries", max_tries)
        self.transform, self.target_transform = transform, target_transform
        self._replace_bad_images, self._max_tries = on_bad_image == "replace", max_tries

    @property
    def labels(self) -> NDArray[np.int64]:
        """Every example's label, read-only, as a sampler needs them."""
        return np.frombuffer(memoryview(self._labels).toreadonly(), np.int64)

    @cached_property
    def targets(self) -> list[int]:
        """Every example's label in a list, as torchvision has them. Changing it does not change the examples."""
        return self._labels.tolist()

    def name(self, index: int) -> str:
        """The example's path inside its source."""
        return self._names[self._position(index)]

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        """An RGB Pillow image and its label, or what the transforms make of them; then any columns asked for."""
        position = self._position(index)
        image, label, extras = self._first_good(position) if self._replace_bad_images else self._read(position)
        if self.transform is not None:
            image = self.transform(image)
        return image, label if self.target_transform is None else self.target_transform(label), *extras

    @property
    def __getitems__(self) -> Callable[[Sequence[int]], list[tuple[Any, ...]]] | None:
        """The method that a `DataLoader` calls for each batch, or None for a wrapper that forwards the attribute.

        The loader would otherwise call it on the wrapper's behalf, and pass over the wrapper's own `__getitem__`.
        """
        is_forwarded = sys._getframe(1).f_code.co_name in ("__getattr__", "__getattribute__")
        return None if is_forwarded else self._batch

    def _batch(self, indices: Sequence[int]) -> list[tuple[Any, ...]]:
        """`[dataset[i] for i in indices]`.

        From a bucket, threads fetch the batch while this one decodes it. Each example still comes from `__getitem__`,
        which a subclass may override, even to take other indices. No thread is kept, so the process can fork.
        """
        if urls.is_local(self._folder):
            return [self[index] for index in indices]
        positions = (int(x) for x in indices if isinstance(x, Integral) and 0 <= x < len(self._labels))
        pool = ThreadPoolExecutor(REQUESTS_IN_FLIGHT)
        token = _requests.set({(id(self), at): pool.submit(self._fetch, at) for at in dict.fromkeys(positions)})
        try:
            return [self[index] for index in indices]
        finally:
            _requests.reset(token)
            pool.shutdown(cancel_futures=True)

    @abstractmethod
    def _fetch(self, position: int) -> bytes:
        """Reads an example's record or file. Raises DataError if it is bad, and StorageError if storage fails."""

    @abstractmethod
    def _read(self, position: int) -> _Example:
        """Decodes what `_stored` gives. Raises as `_fetch` does."""

    def _stored(self, position: int) -> bytes:
        """The result of `_fetch`, which `__getitems__` may have asked for already."""
        request = (_requests.get() or {}).get((id(self), position))
        return request.result() if request else self._fetch(position)

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There is no example {index} among {len(self):,}.")
        return int(index) % len(self)

    def _first_good(self, position: int) -> _Example:
        """The example at `position`, or else a good one drawn at random."""
        # Drawn from the position alone, so that every worker and every epoch makes the same choice.
        drawn = random.Random(position).sample(range(len(self)), min(self._max_tries, len(self)))
        candidates = [position, *(other for other in drawn if other != position)][: self._max_tries]
        faults = []
        for candidate in candidates:
            try:
                return self._read(candidate)
            except DataError as fault:
                _log.warning("Passing over a bad example: %s", fault)
                faults.append(fault)
        raise DataError(f"Every example tried was bad ({len(faults)} in all). The first: {faults[0]}")


class ShardDataset(_Dataset):
    """The examples in a split's shards, in their order, as a dataset for PyTorch or Grain.

    `dataset[i]` is `(image, label)`: an RGB Pillow image, or what `transform` makes of it, and an int counted from 0.
    In an unlabelled split the label is -1, and after --multi-label it is a multi-hot float32 array. It reads one
    record, and checks its checksum and name. The dataset works in forked and in spawned workers. With
    `classes`, `class_to_idx` and `targets`, it stands in for torchvision's `ImageFolder`.

    Attributes:
        class_names: The name of each label, or its wnid if it has no name. Empty if only numbers are known.
        wnids: The WordNet id of each label, or "" for a class that has none. Empty if no class has one.
        column_names: The columns that the build stored: from --keep-columns, --multi-label, --map and --compute.

    Args:
        folder: The `--output` of `build` or `rebuild`: a path, gs:// or s3://.
        split: The split's name. By default the folder's only split, or else "validation".
        transform: A function to apply to each image.
        target_transform: A function to apply to each label.
        with_columns: Whether `dataset[i]` is `(image, label, columns)`, with a dict as from `columns`.
        on_bad_image: With "fail", a bad example raises DataError. With "replace", it is logged, and another example
            takes its place, with its own label.
        max_tries: With "replace", the most examples to read for one index before raising DataError.

    Raises:
        UsageError: An argument is wrong, or the split was built without shards, or without the columns asked for.
        DataError: The split is not finished, or its manifest or index is damaged.
        StorageError: The disk or the bucket cannot be read. "replace" never hides this.

    Example:
        dataset = ShardDataset("gs://bucket/imagenet", "train", transform=prepare)
        loader = torch.utils.data.DataLoader(dataset, batch_size=256, shuffle=True, num_workers=8)
    """

    def __init__(
        self,
        folder: Location,
        split: str | None = None,
        *,
        transform: Transform | None = None,
        target_transform: Callable[[int], Any] | None = None,
        with_columns: bool = False,
        on_bad_image: Policy = "fail",
        max_tries: int = 10,
    ) -> None:
        super().__init__(transform, target_transform, on_bad_image, max_tries)
        found = open_split(folder, split)
        manifest = found.manifest
        if with_columns and not manifest.columns:
            raise UsageError(
                f"{manifest.split} in {found.folder} has no kept columns. "
                "Build it with --keep-columns, or leave out with_columns."
            )
        self._folder, self._records = found.folder, Records(found)
        self._names, self._labels = self._records.names, self._records.labels
        self._split, self._digest = manifest.split, digest_of_files(manifest.shards)
        self._class_table, self._class_count = manifest.classes, manifest.class_count
        self._columns, self._with_columns = manifest.columns, with_columns
        self._has_images, self._is_multi_label = manifest.has_images, manifest.is_multi_label
        self.class_names, self.wnids = class_names(manifest), wnids(manifest.classes)
        self.column_names = tuple(column.name for column in manifest.columns)

    @cached_property
    def classes(self) -> list[str]:
        """For each label: its wnid, or else its name. If names are unknown or repeat, the labels as text."""
        return distinct_class_names(self._class_table, self._class_count)

    @cached_property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each name in `classes`."""
        return {name: label for label, name in enumerate(self.classes)}

    def columns(self, index: int) -> dict[str, Any]:
        """An example's columns by name, each an int, float or str, a list of those, or a NumPy array.

        A missing number is NaN. It reads the record, but does not decode its image, so it also serves after --store
        none. Raises DataError for a damaged record, even with "replace".
        """
        return _column_values(self._columns, self._stored(self._position(index)))

    def __repr__(self) -> str:
        return f"ShardDataset(split={self._split!r}, examples={len(self)}, digest={self._digest!r})"

    def _fetch(self, position: int) -> bytes:
        return self._records.read(range(position, position + 1))[0]

    def _read(self, position: int) -> _Example:
        if not self._has_images:
            raise UsageError(f"{self._split} in {self._folder} was built with --store none. Use `dataset.columns(i)`.")
        payload = self._stored(position)
        data, height, width = tf_example.parse(payload, keys.ENCODED, keys.HEIGHT, keys.WIDTH)
        # The build accepted an image of this size, so the default limits must not refuse it.
        limits = Limits(max_pixels=height * width, max_aspect=max(height, width))
        image = _decode_rgb(data, limits, _AS_STORED, f"{self._folder}, example {position} ({self._names[position]})")
        columns = _column_values(self._columns, payload) if self._with_columns or self._is_multi_label else {}
        label = self._multi_hot(columns[LABELS.name]) if self._is_multi_label else self._labels[position]
        return image, label, (columns,) if self._with_columns else ()

    def _multi_hot(self, labels: list[int]) -> NDArray[np.float32]:
        target = np.zeros(self._class_count, np.float32)
        target[labels] = 1
        return target


class ListDataset(_Dataset):
    """Image files in the order of a list, as a dataset for PyTorch or Grain. It needs no build.

    `dataset[i]` is `(image, label)`, as for `ShardDataset`. A listed file that is missing is a bad example.
    As in a build, an image is turned upright and laid on white, unless it has the name of one of ImageNet's.

    Args:
        root: The folder that holds the images: a path, gs:// or s3://.
        label_file: A list in which each line has a path below `root`, and a label counted from 0.
        transform: A function to apply to each image.
        target_transform: A function to apply to each label.
        on_bad_image: "fail" or "replace", as for `ShardDataset`.
        max_tries: With "replace", the most examples to read for one index before raising DataError.

    Raises:
        UsageError: An argument is wrong.
        DataError: The list is missing, a line is not a name and a label, or a name leads out of `root`.
        StorageError: The disk or the bucket cannot be read.

    Example:
        image, label = ListDataset("images", "val.txt")[0]
    """

    def __init__(
        self,
        root: Location,
        label_file: Location,
        *,
        transform: Transform | None = None,
        target_transform: Callable[[int], Any] | None = None,
        on_bad_image: Policy = "fail",
        max_tries: int = 10,
    ) -> None:
        super().__init__(transform, target_transform, on_bad_image, max_tries)
        self._folder = urls.normalise(root)
        self._names, self._labels = _read_list(urls.normalise(label_file))

    def __repr__(self) -> str:
        digest = digest_of(*self._names.buffers(), self._labels)
        return f"ListDataset(root={self._folder!r}, examples={len(self)}, digest={digest!r})"

    def _fetch(self, position: int) -> bytes:
        url = urls.join(self._folder, self._names[position])
        data = storage.store(url).read_all(url)
        if data is None:
            raise DataError(f"{url} is listed, but does not exist. Check the root, or correct the list.")
        return data

    def _read(self, position: int) -> _Example:
        url = urls.join(self._folder, self._names[position])
        return _decode_rgb(self._stored(position), Limits(), treatment_of(url), url), self._labels[position], ()


def _column_values(columns: Sequence[Column], payload: bytes) -> dict[str, Any]:
    return from_features(columns, tf_example.parse_all(payload))


def _decode_rgb(data: bytes, limits: Limits, treatment: Treatment, place: str) -> Image.Image:
    try:
        data = gzip_wrapper.unwrap(data, limits) if gzip_wrapper.is_wrapped(data) else data
        image = treated(decode(data, limits), treatment).to_pillow()
    except BadImage as cause:
        raise DataError(f"{place}: {cause}. Replace the image, or leave it out.") from cause
    return image if image.mode == "RGB" else image.convert("RGB")  # `convert` copies even an RGB image.


def _read_list(url: str) -> tuple[Names, "array[int]"]:
    # Imported here: these load Arrow, which a spawned worker does not need.
    from beam_pipeline.sources.names import clean
    from beam_pipeline.tables import columns, table, text
    from beam_pipeline.tables.files import ListFile

    data = storage.store(url).read_all(url)
    if data is None:
        raise DataError(f"{url} does not exist. Check the path.")
    rows = columns.data_rows(table.parse(ListFile(url, data), Limits()), 0, knows=lambda name: False)
    names, labels = Names(), array("q")
    for row, padded in enumerate(zip(*rows.columns, strict=True)):
        cells = [cell for cell in padded if cell]
        label = text.integer(cells[1]) if len(cells) == 2 else None
        if label is None or label < 0:
            raise DataError(
                f"{rows.where(row)}: {shorten(' '.join(cells))!r} is not a name and a label counted from 0. "
                "Correct it. `imagenet-beam build` takes other kinds of list."
            )
        name = clean(cells[0])
        if ".." in name.split("/"):
            raise DataError(f"{rows.where(row)}: {shorten(name)} leads out of the root. Choose a root above it.")
        names.append(name)
        labels.append(label)
    return names, labels
