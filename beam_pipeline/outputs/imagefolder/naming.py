"""The names of class folders and of their files. They are safe and unique, and every usual reader gives our labels."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from beam_pipeline.outputs.format import Example, Schema

UNLABELLED = "unlabelled"

# What a file system refuses, or a glob, a URL or a reader acts on.
_UNSAFE = re.compile(r'[/\\:*?"<>|%#$~\[\]{}]')
# Readers skip what starts with a dot or two underscores, and Windows drops a dot or a space at the end.
_AT_THE_ENDS = re.compile(r"^[._ -]+|[. ]+$")
_MAX_NAME_BYTES = 150
# `datasets` gives a folder with such a word to the split of that name, wherever it lies. A `~` after it prevents that.
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train|training|val|valid|validation|dev|test|testing|eval|evaluation)(?![^-._ 0-9])"
)
_EXTENSIONS = {"JPEG": ("jpg", "jpeg"), "PNG": ("png",)}


def split_folder(split: str) -> str:
    """Most papers' code looks for `val`."""
    return "val" if split == "validation" else split


@lru_cache(maxsize=1)  # Every task asks, and 20,000 classes take longer than its images.
def class_folders(schema: Schema) -> list[str]:
    """Each class's folder, by label: its wnid or name, after its label unless all readers sort those as we do."""
    names = [_SPLIT_WORD.sub(r"\1~", _safe(item.id or item.name)) for item in schema.classes]
    if names and all(names) and _are_in_order(names):
        return names
    digits = len(str(schema.class_count - 1))
    return [f"{label:0{digits}d}_{names[label] if names else ''}".rstrip("_") for label in range(schema.class_count)]


def file_name(example: Example, *, has_namesakes: bool) -> str:
    """The name that an example had, with the extension of its format. Among namesakes, a hash of its path is added."""
    stem, extension = _stem_and_extension(example.name)
    if has_namesakes:
        stem += "-" + hashlib.sha256(example.name.encode()).hexdigest()[:16]
    usual = _EXTENSIONS[example.file.format]
    return f"{stem}.{extension if extension.lower() in usual else usual[0]}"


def labels_with_namesakes(examples: Iterable[tuple[str, int]]) -> tuple[int, ...]:
    """The labels under which two of these names would give one file, also on a disk that ignores case."""
    seen, found = set(), set()
    for name, label in examples:
        key = f"{label}/{_stem_and_extension(name)[0].casefold()}"
        if key in seen:
            found.add(label)
        seen.add(key)
    return tuple(sorted(found))


def _stem_and_extension(name: str) -> tuple[str, str]:
    stem, dot, extension = name.rpartition("/")[2].rpartition(".")
    return _safe(stem if dot else extension) or "image", extension if dot else ""


def _safe(name: str) -> str:
    plain = _UNSAFE.sub("_", unicodedata.normalize("NFC", name))
    plain = plain if plain.isprintable() else "".join(x if x.isprintable() else "_" for x in plain)
    return _AT_THE_ENDS.sub("", plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore"))


def _are_in_order(names: Sequence[str]) -> bool:
    """Whether the names rise as text, as for torchvision and `datasets`, and in timm's natural, case-blind order."""
    natural = [[int(x) if at % 2 else x for at, x in enumerate(re.split(r"(\d+)", name.lower()))] for name in names]
    return all(one < other for order in (names, natural) for one, other in pairwise(order))  # type: ignore[operator]
