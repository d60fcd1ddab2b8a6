"""Masks and depth maps lie beside their images under like names. They must not become examples unasked.

Only `--include '*'` takes them all.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow.compute as pc

from beam_pipeline.base.wording import listed, option, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.labels.candidate import Candidate
from beam_pipeline.labels.images import Images
from beam_pipeline.sources import names

# A name that adds a word to a stem, as `1_mask.png` and `1_mask_2.png` do to `1`.
_ADDED_WORD = r"(?s)^(?P<stem>.*[^/])[_. -][A-Za-z]+(?:[_-]?\d+)?\.\w+$"
# With fewer files than this share of the images, they are stray copies, as `1 copy.jpg` is.
_MIN_SHARE = 0.25
_MAX_FOLDERS_SHOWN = 4


def without_companions(candidates: Sequence[Candidate], images: Images) -> list[Candidate]:
    """The candidates without labels for files such as `1_mask.png` beside `1.png`, if many images have such a one."""
    if not candidates or "*" in images.settings.include:
        return list(candidates)
    if (images.names.matching(_ADDED_WORD) & images.is_taken).sum() < _MIN_SHARE * images.count:
        return list(candidates)
    numbers = images.numbers
    paths = images.names.array.take(numbers)
    parts = pc.extract_regex(paths, _ADDED_WORD)
    has_an_image = pc.is_in(pc.struct_field(parts, "stem"), pc.replace_substring_regex(paths, r"\.\w+$", ""))
    companions = numbers[has_an_image.to_numpy(zero_copy_only=False)]
    if len(companions) < max(2, _MIN_SHARE * len(numbers)):
        return list(candidates)
    advice = (
        f"A file such as {shorten(images.names[companions[0]])} is named after another image, as a mask is. "
        "Pass --on-unlabelled skip to leave those out, or --include '*' to take them as examples."
    )
    is_example = ~images.mask(companions)
    return [
        replace(x, members=x.members[is_example[x.members]], codes=x.codes[is_example[x.members]], advice=advice)
        for x in candidates
    ]


def check_parallel_folders(found: Candidate, folders: Mapping[str, tuple[str, str]], images: Images) -> Candidate:
    """The candidate with a fault if each class has the same files in the same few folders, such as `rgb` and `depth`.

    `folders` has each folder's class, and its view: what else its path says.
    """
    classes, views = (sorted(set(column)) for column in zip(*folders.values(), strict=True))
    is_a_grid = len(set(folders.values())) == len(classes) * len(views)
    is_explained = "*" in images.settings.include or images.settings.holdout_by == "folder"
    if is_explained or min(len(classes), len(views)) < 2 or not is_a_grid:
        return found
    stems: dict[tuple[str, str], set[str]] = defaultdict(set)
    for name in images.names.at(found.members):
        stems[folders[names.folder(name)]].add(names.without_image_extension(names.base(name)))
    if any(len({frozenset(stems[label, view]) for view in views}) == len(views) for label in classes):
        return found
    shown = list(filter(None, views))[:_MAX_FOLDERS_SHOWN]
    fault = DataError(
        f"In each class, the folders {listed(shown)} have files of the same names, as images and their masks do. "
        f"Choose the examples, as with {option('--include', shown[0])}. To take them all, pass --include '*'."
    )
    picks = [{**options, "include": view} for options in found.picked_by for view in (*shown, "*")]
    return replace(found, fault=fault, picked_by=() if images.settings.include else tuple(picks))
