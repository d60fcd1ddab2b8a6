"""Class folders at any depth. Each level of folders is a candidate, and so is the whole path.

A level is counted in a folder's class path: what is left of its path without the folders that divide the images into
splits or shards, and without those that all images share. So `data/train/ant/images` has the class path `ant`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeAlias

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import examples, shorten
from beam_pipeline.errors import DataError
from beam_pipeline.labels import implied, masks
from beam_pipeline.labels.agreement import agree
from beam_pipeline.labels.candidate import Candidate, Standing, with_labels
from beam_pipeline.labels.images import Images
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry
from beam_pipeline.tables import text

Path: TypeAlias = tuple[str, ...]
# For each folder: the depths of the parts that make its class path.
Depths: TypeAlias = dict[Path, list[int]]

# With a number after it, each of these names a shard.
SHARDS = ("part", "shard", "batch", "chunk", "image", "img", "fold", "set", "subset", "data", "archive", "vol", "disk")
# The images in these folders have no class, and nor have those in one whose name starts with `__`.
NO_CLASSES = (
    *("no_label", "unlabeled", "unlabelled", "masks", "labels", "annotations", "thumbnails"),
    *("logs", "outputs", "checkpoints", "cache", "tmp", "temp", "lost+found"),
)
_SHARD = re.compile(rf"(?:.*[\W_])?(?:{'|'.join(SHARDS)})(?:s|ume)?[\W_]*\d+", re.IGNORECASE)
# A file that is named by a counter or a hash, the start of which may name its folder.
_KEY = re.compile(r"[0-9a-f]{8,}")


def from_class_folders(images: Images, is_class: Callable[[str], bool]) -> list[Candidate]:
    """A candidate for each level of folders and for their whole path, or for the level that --folder-level names.

    `is_class` tells whether a name is that of a known class, which it then is whatever it says.
    """

    level, chosen = images.settings.folder_level, set(map(_parts, images.folders_of(images.is_taken)))
    with_images = set(map(_parts, images.folders_of(images.everywhere)))
    empty = {_parts(folder) for folder in images.catalogue.empty_folders if not names.is_hidden(folder + "/")}
    empty -= {folder[:depth] for folder in empty for depth in range(len(folder))}
    is_split_or_shard = _test_for_splits_and_shards(with_images, images)
    kept = _without_splits_and_shards(with_images, empty, is_split_or_shard)
    paths = _class_paths(kept, chosen, with_images)
    if classless := {
        folder
        for folder, depths in paths.items()
        if any(is_no_class(folder[at]) and not is_class(folder[at]) for at in depths)
    }:
        paths = _class_paths({x: kept[x] for x in kept.keys() - classless}, chosen - classless, with_images - classless)
    depth = max((len(paths[folder]) for folder in chosen - classless), default=0)
    if level and level.isdecimal() and int(level) > depth > 0:
        there = sorted({"/".join(folder[at] for at in paths[folder]) for folder in chosen - classless} - {""})
        raise DataError(
            f"--folder-level {level} is too deep. Below what all images share, the folders are {examples(there)}."
        )
    if not depth:  # Nothing tells the images apart, so only the user can mean these folders.
        of_splits = {
            x for x in chosen if x and split_names.split_of(x[-1]) == images.split_of.get("/".join([*x, ""]), "")
        }
        paths, level = {folder: [len(folder) - 1] for folder in chosen - classless - of_splits if folder}, None
    found: list[Candidate] = []
    for each in [level] if level else ["last", *map(str, range(1, depth)), "path"] if depth > 1 else [""]:
        for candidate in _at_level(each, paths, chosen, empty, images):
            candidate = _judged(candidate, is_split_or_shard, images)
            if any(agree(other, candidate) and len(other.members) >= len(candidate.members) for other in found):
                candidate = replace(candidate, picked_by=())  # A menu need not show the same classes twice.
            found.append(candidate)
    if unlabelled := sorted({"/".join(folder) for folder in classless & chosen}):
        advice = (
            f"By its name, a folder such as {shorten(unlabelled[0])} is no class. Pass --on-unlabelled skip to leave "
            "those images out, or choose the images with --include. If it is a class, list all with --classes."
        )
        return [replace(candidate, advice=advice) for candidate in found]
    return found


def is_no_class(name: str) -> bool:
    """Whether a folder's name says that its images have no class."""
    return re.sub("[ -]", "_", name.lower()) in NO_CLASSES or name.startswith("__")


def _parts(folder: str) -> Path:
    return tuple(part for part in folder.split("/") if part)


def _children(folders: Iterable[Path]) -> dict[Path, set[str]]:
    children = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    return children


def _test_for_splits_and_shards(folders: Collection[Path], images: Images) -> Callable[[str], bool]:
    """Returns a test of whether a folder's name is that of a split or a shard in this source."""
    archives = pc.unique(images.catalogue.table["archive"]).to_pylist()
    # Among several archives, `00001.tar` is a shard. An inner archive goes by "outer.tar, inner.tar".
    stems = (
        registry.archive_stem(re.split("/|, ", x)[-1]) for x in archives if archives[1:] and registry.is_archive(x)
    )
    numbered = {stem.lower() for stem in stems if stem[-1:].isdigit()}
    # `test_tube` is a class if it stands beside plain names, and not beside another split.
    classes: set[str] = set()
    for there in _children(folders).values():
        mentioned = list(map(split_names.splits_in, there))
        if not all(mentioned) and len(set().union(*mentioned)) < 2:
            classes.update(filter(split_names.may_be_a_class, there))
    return lambda x: bool(
        (split_names.splits_in(x) and x not in classes) or _SHARD.fullmatch(x) or x.lower() in numbered
    )


def _without_splits_and_shards(
    folders: set[Path], empty: set[Path], is_split_or_shard: Callable[[str], bool]
) -> Depths:
    """A name is dropped where most of its siblings are splits or shards too. So `train` among vehicles stays."""
    among_classes = {
        (len(parent), name)
        for parent, there in _children(folders).items()
        if 2 * sum(map(is_split_or_shard, there)) <= len(there)
        for name in there
    }
    return {
        folder: [at for at, name in enumerate(folder) if (at, name) in among_classes or not is_split_or_shard(name)]
        for folder in folders | empty
    }


def _class_paths(kept: Depths, chosen: set[Path], with_images: set[Path]) -> Depths:
    """Takes off the first and the last parts that this split's folders all share.

    Of `set/ant/images` and `set/bee/images`, that leaves the depth 1 in each. Other splits' folders lose as many parts.
    """

    def shared_length(paths: Iterable[Sequence[str]]) -> int:
        return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))

    path_of = {folder: [folder[at] for at in depths] for folder, depths in kept.items()}
    # Images that lie beside the class folders have no class, and must not hide what the others share.
    ours = [path_of[folder] for folder in chosen if path_of[folder]]
    # Other splits count here, or else a class would lose the start of its path in a split that lacks others.
    lengths = set(map(len, ours))
    start = shared_length(path_of[folder] for folder in with_images if len(path_of[folder]) in lengths)
    rest = [path[start:][::-1] for path in ours if len(path) > start]
    end = min(shared_length(rest), min(map(len, rest), default=1) - 1)
    return {folder: depths[start : max(start + 1, len(depths) - end)] for folder, depths in kept.items()}


def _at_level(level: str, paths: Depths, chosen: set[Path], empty: set[Path], images: Images) -> Iterator[Candidate]:
    """The candidate for one value of --folder-level, if it labels any image."""
    class_of: dict[Path, tuple[Path, str]] = {}  # For each folder: what its class's folder lies in, and its class.
    for folder, depths in paths.items():
        parts = depths if level == "path" else depths[int(level) - 1 : int(level)] if level.isdecimal() else depths[-1:]
        if parts:
            class_of[folder] = folder[: parts[0]], text.composed("/".join(folder[at] for at in parts))
    ours = {folder: name for folder, (_, name) in class_of.items() if folder in chosen}
    # Empty class folders count, and those of other splits, so that every split has the same indexes.
    known = set(ours.values())
    parents = {parent for folder, (parent, name) in class_of.items() if name in known and folder not in empty}
    beside = {folder: name for folder, (parent, name) in class_of.items() if parent in parents}
    unused = sorted({beside[x] for x in beside.keys() & empty} - {beside[x] for x in beside.keys() - empty})
    what = {"": "the folder that each image lies in", "last": "the last folder", "path": "the folders' whole path"}
    for found in implied.by_folder(
        what.get(level, f"the folder at level {level}"), images, lambda x: ours.get(_parts(x))
    ):
        options = {"labels_from": "folders"} | ({"folder_level": level} if level else {})
        note = f"Note: these classes keep their numbers, with empty folders: {examples(unused)}."
        labels = with_labels(found.labels, sorted(beside.values()))
        found = replace(found, labels=labels, picked_by=(options,), notes=(note,) if unused else ())
        # What else is in each folder's class path, such as `rgb` or `depth`.
        views = {x: "/".join(x[at] for at in paths[x] if text.composed(x[at]) not in ours[x].split("/")) for x in ours}
        yield masks.check_parallel_folders(found, {"/".join([*x, ""]): (ours[x], views[x]) for x in ours}, images)


def _judged(found: Candidate, is_split_or_shard: Callable[[str], bool], images: Images) -> Candidate:
    """The candidate as it is if these folders look like classes. If they are none, not even a menu shows it."""
    used = [found.labels[code] for code in np.unique(found.codes).tolist()]
    pairs = zip(found.members[:200].tolist(), found.codes[:200].tolist(), strict=True)
    stems = [(names.without_image_extension(names.base(images.names[at])), found.labels[x]) for at, x in pairs]
    repeat_the_files = all(_KEY.fullmatch(stem) and x.replace("/", "") in stem[: len(x) + 2] for stem, x in stems)
    splits_and_shards = sum(map(is_split_or_shard, used))
    if len(used) < 2 or 2 * splits_and_shards > len(used) or repeat_the_files:
        return replace(found, standing=Standing.OFFERED, picked_by=())
    if 2 * splits_and_shards == len(used) or any(name.lower() in split_names.GENERAL_WORDS for name in used):
        return replace(found, doubt="not all are named like classes")
    if found.has_a_label_per_image:
        return replace(found, standing=Standing.OFFERED, doubt="each holds one image")
    return found
