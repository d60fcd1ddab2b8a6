"""The ordered binary as NumPy arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from beam_pipeline import storage
from beam_pipeline.base.location import Location
from beam_pipeline.dataset.splits import open_split
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.outputs.binary import framing as binary
from beam_pipeline.readers._records import Names
from beam_pipeline.readers._shared import (
    check_number,
    check_size,
    class_names,
    digest_of,
    digest_of_files,
    limit_count,
    wnids,
)
from beam_pipeline.storage import urls


class Binary:
    """The images and labels of a binary. Get one from `open_binary` or `open_bare_binary`.

    It has a length, and `binary[i]` is `(image, label)`, so a PyTorch or Grain loader takes it as it is. It pickles as
    a reference to its file.

    Attributes:
        images: All images, as a read-only memory map. On gs:// and s3:// it is an object with `shape`, `dtype` and
            a length, which fetches what one index or one slice asks for.
        labels: An int64 array, counted from 0. All -1 if the split is unlabelled.
        class_names: The name of each label. Empty if no names are known.
        wnids: The WordNet id of each label, or "" for a class that has none. Empty if no class has one.
    """

    def __init__(
        self,
        url: str,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        class_names: tuple[str, ...],
        digest: str = "",
        wnids: tuple[str, ...] = (),
        folder_and_split: tuple[str, str] | None = None,
    ) -> None:
        self._url, self._digest, self._folder_and_split = url, digest, folder_and_split
        self.class_names, self.wnids = class_names, wnids
        self.images: NDArray[Any] | _RemoteImages = (
            np.memmap(url, dtype, "r", binary.HEADER_BYTES, shape)
            if urls.is_local(url)
            else _RemoteImages(url, shape, dtype)
        )
        offset = binary.label_offset(0, shape[0], math.prod(shape[1:]) * dtype.itemsize)
        data = storage.store(url).read(url, offset, shape[0] * binary.LABEL_BYTES)
        self.labels: NDArray[np.int64] = np.frombuffer(data, "<i8")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[NDArray[Any], int]:
        """A copy of one image, and its label."""
        return np.array(self.images[index]), int(self.labels[index])

    def __repr__(self) -> str:
        layout = f"shape={tuple(map(int, self.images.shape))}, dtype={self.images.dtype.name!r}"
        if self._digest:
            return f"Binary({layout}, digest={self._digest!r})"
        # Without a manifest there are no checksums, and reading every image would take minutes.
        return f"Binary(file={self._url!r}, {layout}, digest={digest_of(self.labels, self[0][0])!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        # A memory map would pickle all of its 30 GB.
        described = (self.class_names, self._digest, self.wnids, self._folder_and_split)
        return Binary, (self._url, self.images.shape, self.images.dtype, *described)

    def name(self, index: int) -> str:
        """The image's path inside its source. The first call reads the split's index.

        Raises:
            UsageError: The binary was opened without a manifest.
            DataError: The index is damaged, or the split was replaced since it was opened.
        """
        return self._names[range(len(self))[index]]

    @cached_property
    def _names(self) -> Names:
        from beam_pipeline.dataset import columns  # Here, since it loads Arrow.

        if self._folder_and_split is None:
            raise UsageError(f"{self._url} holds no names. If `build` wrote it, pass its --output to open_binary.")
        found, names = open_split(*self._folder_and_split), Names()
        if digest_of_files(found.manifest.of_kind("binary")) != self._digest:
            raise DataError(f"{self._url} was replaced since it was opened. Open it again.")
        for rows in columns.index_batches(found, "name"):
            names.extend(rows["name"])
        return names

    def batches(self, batch_size: int, *, first: int | None = None) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
        """Iterates over the examples in order, in batches.

        Args:
            batch_size: The number of examples in a batch. The last batch may have fewer.
            first: Read only this many examples from the start.

        Returns:
            An iterator of `(images, labels)`. Both arrays are writable copies.

        Raises:
            UsageError: `batch_size` or `first` is not a positive integer.
        """
        check_number("batch_size", batch_size)
        count = limit_count(len(self), first)
        runs = (slice(start, min(start + batch_size, count)) for start in range(0, count, batch_size))
        return ((np.array(self.images[run]), np.array(self.labels[run])) for run in runs)


def open_binary(folder: Location, split: str | None = None) -> Binary:
    """Opens the binary of a finished split, with the shape and dtype that its manifest gives.

    It checks the file's size, but not the checksums of the images: `beam_pipeline.verify` does that.

    Args:
        folder: The `--output` of `build` or `rebuild`: a path, gs:// or s3://.
        split: The split's name. By default the folder's only split, or else "validation".

    Returns:
        The split's images, labels and class names. Images are read only when they are used.

    Raises:
        UsageError: The split was built without a binary, or the folder has several splits and one must be named.
        DataError: The split is not finished, its manifest is damaged, or its binary is missing or has a wrong size.
        StorageError: The disk or the bucket cannot be read.

    Example:
        binary = open_binary("out", "validation")
        for images, labels in binary.batches(32, first=500):
            ...
    """
    found = open_split(folder, split)
    manifest = found.manifest
    if manifest.binary is None:
        raise UsageError(f"{manifest.split} in {found.folder} has no binary. Build it with --write binary,tfrecord.")
    check_size(found, manifest.binary)
    shape, dtype = (manifest.count, *manifest.recipe.shape), np.dtype(manifest.recipe.dtype).newbyteorder("<")
    url, digest, place = found.url(manifest.binary), digest_of_files([manifest.binary]), (found.folder, manifest.split)
    return Binary(url, shape, dtype, class_names(manifest), digest, wnids(manifest.classes), place)


def open_bare_binary(file: Location, *, shape: Sequence[int] = (3, 224, 224), dtype: DTypeLike = "float32") -> Binary:
    """Opens a binary that has no manifest, such as Paddle's `int8_full_val.bin`.

    Args:
        file: The file's path, or its gs:// or s3:// URL.
        shape: The shape of one image.
        dtype: The type of an image's values, which are read as little-endian.

    Returns:
        The file's images and labels, without class names.

    Raises:
        UsageError: A side in `shape` is not a positive integer.
        DataError: The file is missing, or its size does not fit its header, `shape` and `dtype`.
        StorageError: The disk or the bucket cannot be read.

    Example:
        image, label = open_bare_binary("int8_full_val.bin")[0]
    """
    for side in shape:
        check_number("Each side in shape", side)
    url, kind = urls.normalise(file), np.dtype(dtype).newbyteorder("<")
    store = storage.store(url)
    stat = store.stat(url)
    if stat is None:
        raise DataError(f"{url} does not exist, or is not a file. A folder that `build` wrote goes to open_binary.")
    has_header = stat.size >= binary.HEADER_BYTES
    count = binary.parse_integers(store.read(url, 0, binary.HEADER_BYTES))[0] if has_header else 0
    if count < 1:
        raise DataError(f"{url} does not start with a count of images. Check that it is the right file.")
    if stat.size != (size := binary.file_size(count, math.prod(shape) * kind.itemsize)):
        raise DataError(
            f"{url} has {stat.size:,} bytes, but its header counts {count:,} images, which take {size:,} as "
            f"{' × '.join(map(str, shape))} {kind.name}. Pass their shape and dtype, or fetch the file again."
        )
    return Binary(url, (count, *shape), kind, ())


@dataclass(frozen=True)
class _RemoteImages:
    """Replaces the memory map of the images if the binary is in a bucket."""

    url: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice) -> NDArray[Any]:
        chosen = range(len(self))[key]
        if isinstance(chosen, int):
            return self._fetch(chosen, 1)[0]
        if chosen.step == 1 or not chosen:
            return self._fetch(chosen.start, len(chosen))
        return np.concatenate([self._fetch(position, 1) for position in chosen])

    def _fetch(self, start: int, count: int) -> NDArray[Any]:
        image_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        chunks = storage.store(self.url).stream(self.url, binary.image_offset(start, image_bytes), count * image_bytes)
        return np.frombuffer(b"".join(map(bytes, chunks)), self.dtype).reshape(count, *self.shape[1:])
