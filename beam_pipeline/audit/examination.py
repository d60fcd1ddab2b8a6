"""One audit, from the dataset's folder to its findings and their files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.audit import classifier, copies, hashing, label_check, listing, model_classes, result_files
from beam_pipeline.audit.listing import Listing
from beam_pipeline.audit.results import Audit
from beam_pipeline.audit.stored_images import SOURCE_HASHES, View, choose_views
from beam_pipeline.base import wording
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.progress import Progress
from beam_pipeline.config.jobs import AuditSettings
from beam_pipeline.config.settings import Hashing
from beam_pipeline.dataset import columns, splits
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import CARRY_ON, StorageError

_BLANK_SHOWN = 8


@dataclass(frozen=True)
class Request:
    """The options of `audit`. Locations are normalised."""

    folder: str
    # Where the hashes and the findings go.
    results: str
    near: bool = False
    write_exclude: str | None = None
    model: str | None = None
    model_values: str | None = None
    classes: str | None = None
    suspects: int = 0


@dataclass(frozen=True)
class Examined:
    """An audit's findings, and what became of its files."""

    audit: Audit
    # Sentences on what --write-exclude has added to its list.
    on_exclusions: tuple[str, ...]
    # Why the findings could not be stored, as in a dataset that is read-only.
    not_stored: str = ""


def examine(
    request: Request, run_job: Callable[[AuditSettings], object], on_progress: Callable[[Progress], None]
) -> Examined:
    """Audits every split in the folder. `run_job` runs a Beam job, and is called only if there is something to hash."""
    found = splits.open_all(request.folder)
    # What may be refused comes before what takes long.
    if request.write_exclude:
        result_files.read_exclude_list(request.write_exclude)
    listed_classes = model_classes.read_list(request.classes) if request.classes else None
    model = classifier.load(request.model, request.model_values) if request.model else None

    kinds = (hashing.EXACT, hashing.NEAR) if request.near else (hashing.EXACT,)
    views = {kind: choose_views(found, by_bytes=kind == hashing.EXACT) for kind in kinds}
    _hash_what_is_missing(request, found, views, run_job)
    # In this order, the step that needs the most memory has it alone.
    near, blank = None, np.empty(0, np.int64)
    if request.near:
        from beam_pipeline.audit import near_search  # Here, since Numba is slow to load.

        count = sum(split.manifest.count for split in found)
        near, blank = near_search.search(lambda: _hashes(request.results, found, views, hashing.NEAR), count)
    contents = copies.contents_of(np.concatenate(list(_hashes(request.results, found, views, hashing.EXACT))))
    groups, examples = copies.groups_of(contents, near), listing.load(found)
    audit = Audit(
        folder=request.folder,
        counts={split.manifest.split: split.manifest.count for split in found},
        content=result_files.content_of(found),
        searched_near=request.near,
        leaks=tuple(copies.leaks(examples, groups)),
        conflicts=copies.conflicts(examples, groups),
        duplicates=copies.duplicates(examples, groups),
        small_classes=listing.small_classes(examples),
        blank_count=len(blank),
        blank=tuple(map(examples.example, blank[:_BLANK_SHOWN].tolist())),
        not_checked=tuple(_not_checked(request, found, views)),
    )
    if model:
        known = model_classes.find(model, listed_classes, found)
        audit = label_check.check(audit, examples, model, known, request.suspects, on_progress)
    excluded = tuple(_exclude(request.write_exclude, examples, groups)) if request.write_exclude else ()
    try:
        result_files.save(request.results, audit, examples, groups, map(int, blank))
    except StorageError as error:
        return Examined(audit, excluded, str(error))
    return Examined(audit, excluded)


def _hashings(found: Sequence[Split], views: Sequence[View], kind: str) -> list[Hashing | None]:
    """For each split, what has to be hashed. None where the build has kept the hashes."""
    return [
        None if view.format == SOURCE_HASHES else Hashing(split.folder, split.manifest.split, view.format, kind)
        for split, view in zip(found, views, strict=True)
    ]


def _hash_what_is_missing(
    request: Request, found: Sequence[Split], views: dict[str, list[View]], run_job: Callable[[AuditSettings], object]
) -> None:
    wanted = [item for kind in views for item in _hashings(found, views[kind], kind) if item]
    pieces = {item: hashing.pieces_of(item, request.results) for item in wanted}
    if lacking := tuple(item for item in wanted if hashing.missing(pieces[item])):
        run_job(AuditSettings(request.results, lacking))
        for kind in views:
            hashing.delete_others(request.results, kind, [piece for some in pieces.values() for piece in some])


def _hashes(results: str, found: Sequence[Split], views: dict[str, list[View]], kind: str) -> Iterator[NDArray[Any]]:
    """Yields a hash of this kind for each example of the dataset, in order and in pieces."""
    for split, item in zip(found, _hashings(found, views[kind], kind), strict=True):
        if item is None:
            yield columns.short_hashes(split)
            continue
        for piece in ordered_map(hashing.stored, hashing.pieces_of(item, results)):
            if piece is None:
                raise StorageError(f"Hashes in {results} were lost or damaged while the audit ran. {CARRY_ON}")
            yield piece


def _not_checked(request: Request, found: Sequence[Split], views: dict[str, list[View]]) -> Iterator[str]:
    names = [split.manifest.split for split in found]
    for one, other in combinations(range(len(found)), 2):
        unlike = {kind for kind in views if views[kind][one].key != views[kind][other].key}
        if unlike:
            what = "Any copies" if len(unlike) == 2 else "Exact copies" if hashing.EXACT in unlike else "Near copies"
            advice = "Try --near, or build" if not request.near else "Build"
            yield (
                f"{what} between {names[one]} and {names[other]}, which store their images in different ways. "
                f"{advice} both with the same --write, --store, --shrink and --recipe."
            )
    if len(found) == 1:
        yield f"Leaks: {names[0]} is the only split here."
    if request.near:
        yield "Cropped or rotated copies, which --near misses."
    else:
        yield "Resized, recompressed, grey or mirrored copies. Pass --near."
    if several := [split.manifest.split for split in found if split.manifest.is_multi_label]:
        yield f"Any question of labels in {wording.listed(several)}, since the lists of --multi-label are not read."
    if not request.model:
        yield "Whether the labels fit the pictures. For ImageNet's classes, pass --model."
    yield "Damage to the files, which `verify` finds."


def _exclude(url: str, examples: Listing, groups: Sequence[copies.Group]) -> Iterator[str]:
    """Writes the list, and says what the user should know before building with it."""
    is_exact = copies.to_leave_out(examples, groups)
    yield f"Added {wording.counted(result_files.write_exclude_list(url, examples, is_exact), 'image')} to the list."
    if near := list(is_exact.values()).count(False):
        yield f"Near copies among them: {near:,}. Look at those first if small marks or direction decide your classes."
    if emptied := copies.emptied_classes(examples, is_exact):
        yield f"Warning: that leaves {wording.counted(len(emptied), 'class')} empty: {wording.examples(emptied)}."
