"""What the readers share: the current version, checks of arguments and files, digests for `repr`, and class names."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base.location import Location
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.manifest import Class, File, Manifest
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.storage import urls

VERIFY_ADVICE = "Run `imagenet-beam verify`."

_WNID = re.compile(r"n\d{8}", re.ASCII)


def current_folder(root: Location) -> str:
    """The folder of the version that `root/LATEST` names now, or `root` itself if it has no such pointer.

    Every reader follows the pointer when it is opened. Open several splits in this folder instead, and they are of one
    version even if a rebuild ends in between.

    Raises:
        DataError: The pointer is damaged.
    """
    return splits.current_folder(urls.normalise(root))


def check_number(name: str, value: object, minimum: int = 1) -> None:
    """Raises UsageError unless the argument `name` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UsageError(f"{name} must be a whole number, {minimum} or more, not {value!r}.")


def limit_count(count: int, first: int | None) -> int:
    """How many of `count` examples a reader yields, given its `first` argument."""
    if first is None:
        return count
    check_number("first", first)
    return min(count, first)


def check_has_shards(split: Split) -> None:
    """Raises UsageError if the split was built without TFRecord shards."""
    if not split.manifest.shards:
        raise UsageError(f"{split.manifest.split} in {split.folder} has no shards. Build it with --write tfrecord.")


def check_size(split: Split, file: File) -> None:
    """Raises DataError unless the file exists with the size that the manifest gives."""
    stat = storage.stat(split.url(file))
    if stat is None:
        raise DataError(f"{split.url(file)} is missing. {VERIFY_ADVICE}")
    if stat.size != file.size:
        raise DataError(f"{stat.url} has {stat.size:,} bytes, and should have {file.size:,}. {VERIFY_ADVICE}")


def digest_of(*buffers: Any) -> str:
    """A short hash of these bytes, for a `repr`. Grain restores a checkpoint only if its source's `repr` matches."""
    return hashlib.sha256(b"".join(hashlib.sha256(buffer).digest() for buffer in buffers)).hexdigest()[:16]


def digest_of_files(files: Iterable[File]) -> str:
    """A short hash of a split's files, from the checksums in its manifest. It ignores where they lie."""
    return digest_of(repr([(block.size, block.crc32c) for file in files for block in file.blocks]).encode())


def class_names(manifest: Manifest) -> tuple[str, ...]:
    """The name of each label, or its wnid if it has no name. Empty if only numbers are known."""
    return tuple(known.name or known.id for known in manifest.classes)


def wnids(classes: Sequence[Class]) -> tuple[str, ...]:
    """The WordNet id of each label, or "" for a class that has none. Empty if no class has one."""
    found = tuple(known.id if _WNID.fullmatch(known.id) else "" for known in classes)
    return found if any(found) else ()


def distinct_class_names(classes: Sequence[Class], count: int) -> list[str]:
    """A different name for each of `count` labels: its wnid, or else its name, as a class's folder is called.

    Where that would leave two classes with one name, all are named by their labels.
    """
    names = [known.id if _WNID.fullmatch(known.id) else known.name or known.id for known in classes]
    return names if len(set(names) - {""}) == count else [str(label) for label in range(count)]
