"""Class folders at any depth. Each level of folders makes a proposal, and so does the whole path.

A level is counted in a folder's class path: what is left of its path without the folders that divide the images into
splits or shards, and without those that all images share. So `data/train/ant/images` has the class path `ant`.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TypeAlias

import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import examples
from beam_pipeline.errors import DataError
from beam_pipeline.labels import implied, plausibility
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.numbering import IDS
from beam_pipeline.labels.proposal import Evidence, Proposal, shared_pairs
from beam_pipeline.sources import names
from beam_pipeline.sources.containers import registry
from beam_pipeline.tables import text

Path: TypeAlias = tuple[str, ...]
# For each folder with images: the folder that is its class, and that class's name.
Classes: TypeAlias = dict[Path, tuple[Path, str]]

_SHARD = re.compile(
    r"(?:.*[\W_])?(?:part|shard|batch|chunk|images?|imgs?|fold|set|subset|data|archive|vol|volume|disk)[\W_]*\d+", re.I
)
# Empty folders that tools leave, or that wait for something other than a class's images.
_NO_CLASS = re.compile(r"__.*|lost\+found|(annotation|label|mask|log|output|checkpoint)s?|cache|te?mp", re.I)
# A file that is named by a counter or a hash, the start of which may name its folder.
_KEY = re.compile(r"[0-9a-f]{8,}")


def from_class_folders(images: Images) -> list[Proposal]:
    """A proposal for each level of folders and for their whole path, or for the one that the user names."""
    tree = _Tree(images)
    paths = tree.class_paths()
    level = images.settings.folder_level
    if not any(paths.values()):
        # Nothing tells the images apart, so only the user can mean these folders.
        last_folders = {folder: (folder, folder[-1]) for folder in paths if folder}
        return _named(list(_proposals(tree, last_folders, "", images)), images)
    depth = max(map(len, paths.values()))
    if level and level.isdecimal() and int(level) > depth:
        raise DataError(
            f"--folder-level {level} is too deep. Below what all images share, the folders are "
            f"{examples(sorted({'/'.join(folder[at] for at in kept) for folder, kept in paths.items() if kept}))}."
        )
    levels = [level] if level else ["last", *map(str, range(1, depth)), "path"] if depth > 1 else [""]
    found = [proposal for each in levels for proposal in _proposals(tree, _classes_at(each, paths), each, images)]
    like_the_first = [proposal for proposal in found if _divide_alike(proposal, found[0])]
    if len(like_the_first) == len(found):
        return _named(found, images)
    # --labels-from folders means the folder that each image lies in, where that leaves no doubt.
    if images.settings.labels_from == "folders" and not images.settings.classes and _last_names_suffice(paths):
        return _named(like_the_first, images)
    return found


class _Tree:
    """The folders of a source, and what each of them is for."""

    def __init__(self, images: Images) -> None:
        folders = {names.folder(images.names[number]) for number in images.everywhere}
        self.with_images = set(map(_parts, folders))
        self.chosen = set(map(_parts, {names.folder(images.names[number]) for number in images.numbers}))
        self.empty = {_parts(folder) for folder in images.catalogue.empty_folders if _may_be_an_empty_class(folder)}
        self.children: dict[Path, set[str]] = defaultdict(set)
        for folder in self.with_images:
            for depth, name in enumerate(folder):
                self.children[folder[:depth]].add(name)
        self.numbered_archives = _numbered_archives(images)
        self._only_mention_a_split = {name for there in self.children.values() for name in _mere_mentions(there)}
        # The names that stand among classes at some depth, as `train` does among vehicles, are classes there.
        self._among_classes = {
            (len(parent), name)
            for parent, there in self.children.items()
            if 2 * sum(map(self.is_split_or_shard, there)) <= len(there)
            for name in there
        }

    def is_split_or_shard(self, name: str) -> bool:
        is_split = bool(split_names.splits_in(name)) and name not in self._only_mention_a_split
        return is_split or bool(_SHARD.fullmatch(name)) or name.lower() in self.numbered_archives

    def class_levels(self, folder: Path) -> list[int]:
        """The depths of a path's parts that are no splits or shards."""
        return [at for at, x in enumerate(folder) if (at, x) in self._among_classes or not self.is_split_or_shard(x)]

    def class_paths(self) -> dict[Path, list[int]]:
        """For each folder with images of this split, the depths of the parts that make its class path."""
        kept = {folder: self.class_levels(folder) for folder in self.chosen}
        # Images that lie beside the class folders have no class, and must not hide what the others share.
        paths = [[folder[depth] for depth in depths] for folder, depths in kept.items() if depths]
        # Other splits count here, or else a class would lose the start of its path in a split that lacks others.
        lengths = set(map(len, paths))
        others = ([folder[at] for at in self.class_levels(folder)] for folder in self.with_images - self.chosen)
        start = _shared_length([*paths, *(path for path in others if len(path) in lengths)])
        rest = [path[start:][::-1] for path in paths if len(path) > start]
        end = min(_shared_length(rest), min(map(len, rest), default=1) - 1)
        return {folder: depths[start : max(start, len(depths) - end)] for folder, depths in kept.items()}


def _mere_mentions(siblings: Collection[str]) -> list[str]:
    """The folders such as `test_tube`, which stand beside plain names and not beside another split."""
    mentioned = [split_names.splits_in(name) for name in siblings]
    if all(mentioned) or len(set().union(*mentioned)) > 1:
        return []
    return [name for name in siblings if split_names.may_be_a_class(name)]


def _may_be_an_empty_class(folder: str) -> bool:
    return not names.is_hidden(folder + "/") and not _NO_CLASS.fullmatch(names.base(folder.rstrip("/")))


def _parts(folder: str) -> Path:
    return tuple(part for part in folder.split("/") if part)


def _shared_length(paths: Sequence[Sequence[str]]) -> int:
    """How many first parts all paths have in common."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _classes_at(level: str, paths: Mapping[Path, Sequence[int]]) -> Classes:
    """The classes that a value of --folder-level gives. A folder that is not so deep gets none."""
    classes = {}
    for folder, depths in paths.items():
        index = int(level) - 1 if level.isdecimal() else len(depths) - 1
        if 0 <= index < len(depths):
            name = "/".join(folder[depth] for depth in depths) if level == "path" else folder[depths[index]]
            classes[folder] = folder[: depths[index] + 1], name
    return classes


def _proposals(tree: _Tree, classes: Classes, level: str, images: Images) -> Iterator[Proposal]:
    """The proposal for one level, if it labels any image."""
    name_of = {folder: name for folder, (_, name) in classes.items()}
    others = _other_paths(tree, classes) if level == "path" else _siblings(tree, classes)
    label_of = {"/".join([*folder, ""]): text.composed(name) for folder, name in (others | name_of).items()}
    what = {"": "the folder that each image lies in", "last": "the last folder", "path": "the folders' whole path"}
    description = what.get(level, f"the folder at level {level}")
    for found in implied.by_name(description, "folders", images, lambda name: label_of.get(names.folder(name))):
        empty = {label: folder for folder, label in label_of.items() if label not in found.places}
        notes = (f"Note: these classes keep their numbers, with empty folders: {examples(empty)}.",) if empty else ()
        flags = f"{found.flags} --folder-level {level}" if level else found.flags
        proposal = replace(found, flags=flags, places=found.places | empty, notes=notes)
        if objection := _objection(proposal, set(name_of.values()), tree, images):
            yield replace(proposal, evidence=Evidence.IMPLAUSIBLE, objection=objection)
        elif plausibility.is_sparse(proposal.places):
            yield replace(proposal, evidence=Evidence.WEAK, numbering=IDS)
        else:
            is_half_splits = 2 * sum(map(tree.is_split_or_shard, proposal.places)) >= len(proposal.places)
            yield replace(proposal, must_be_named=is_half_splits)


def _siblings(tree: _Tree, classes: Classes) -> dict[Path, str]:
    """The class folders that this split has no image in: empty ones, and those of other splits, with their names.

    They lie beside a folder that is named like one of its classes. They count so that every split has the same indexes.
    """
    known = {name for _, name in classes.values()}
    heights = {len(folder) - len(class_folder) for folder, (class_folder, _) in classes.items()}
    parents = {parent for parent, there in tree.children.items() if not known.isdisjoint(there)}
    found = {folder: folder[-1] for folder in tree.empty if folder[:-1] in parents}
    for folder in tree.with_images - tree.chosen:
        for depth in (len(folder) - height - 1 for height in heights if height < len(folder)):
            if folder[:depth] in parents and depth in tree.class_levels(folder):
                found[folder] = folder[depth]
    return found


def _other_paths(tree: _Tree, classes: Classes) -> dict[Path, str]:
    """As `_siblings`, for classes that are whole paths: the folders that differ from this split's by split alone."""
    folder, (class_folder, name) = next(iter(classes.items()))
    parts = [class_folder[depth] for depth in tree.class_levels(class_folder)]
    shared = parts[: len(parts) - name.count("/") - 1]
    below = [folder[depth] for depth in tree.class_levels(folder)][len(parts) :]
    found = {}
    for other in (tree.with_images - tree.chosen) | tree.empty:
        path = [other[depth] for depth in tree.class_levels(other)]
        end = len(path) - len(below)
        if path[: len(shared)] == shared and path[end:] == below and end > len(shared):
            found[other] = "/".join(path[len(shared) : end])
    # A folder above a class is no class, though it may be empty of images.
    return {key: name for key, name in found.items() if key not in tree.children or key in tree.with_images}


def _objection(proposal: Proposal, chosen: Collection[str], tree: _Tree, images: Images) -> str:
    """Why these folders are unlikely to be classes, if they are. `chosen` has those with images of this split."""
    if len(chosen) < 2:
        return "is the same for all"
    if 2 * sum(map(tree.is_split_or_shard, chosen)) > len(chosen):
        return "is named like a split or a shard"
    if len(proposal.members) == len(chosen) >= plausibility.ENOUGH_IMAGES:
        return "holds one image each time"
    pairs = zip(proposal.members[:200].tolist(), proposal.codes[:200].tolist(), strict=True)
    stems = [(names.without_image_extension(names.base(images.names[at])), proposal.labels[x]) for at, x in pairs]
    if all(_KEY.fullmatch(stem) and label.replace("/", "") in stem[: len(label) + 2] for stem, label in stems):
        return "only repeats the start of the file's name"
    return ""


def _named(proposals: list[Proposal], images: Images) -> list[Proposal]:
    """The proposals, as named by the user if the options ask for folders."""
    if images.settings.labels_from != "folders" and not images.settings.folder_level:
        return proposals
    return [replace(proposal, evidence=Evidence.NAMED, objection="", must_be_named=False) for proposal in proposals]


def _last_names_suffice(paths: Mapping[Path, Sequence[int]]) -> bool:
    """Whether each class path ends in a name of its own, and none lies in another."""
    distinct = {tuple(folder[depth] for depth in depths) for folder, depths in paths.items() if depths}
    is_nested = any(path[:length] in distinct for path in distinct for length in range(1, len(path)))
    return not is_nested and len({path[-1] for path in distinct}) == len(distinct)


def _divide_alike(one: Proposal, other: Proposal) -> bool:
    pairs = shared_pairs(one, other)
    same_groups = len(pairs) == len({ours for ours, _ in pairs}) == len({theirs for _, theirs in pairs})
    return same_groups and len(one.members) <= len(other.members)


def _numbered_archives(images: Images) -> set[str]:
    """The lower-case stems of archives such as `part-01.tar`. Among several, those are shards rather than classes."""
    archives = pc.unique(images.catalogue.table["archive"]).to_pylist()
    if len(archives) < 2:
        return set()
    # An inner archive goes by "outer.tar, inner.tar".
    stems = (registry.archive_stem(re.split("/|, ", name)[-1]) for name in archives if registry.is_archive(name))
    return {stem.lower() for stem in stems if stem[-1:].isdigit()}
