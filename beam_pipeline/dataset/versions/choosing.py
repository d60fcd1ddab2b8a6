"""Which version a rebuild works on, and making it the current one."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from beam_pipeline.dataset import commit, layout, workspace
from beam_pipeline.dataset.pointer import Pointer, Publication
from beam_pipeline.dataset.versions import current, ledger
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import StorageError
from beam_pipeline.storage import urls

# A run passes over only the versions of its fingerprint that are damaged or being deleted, which are few.
_MAX_VERSIONS_TRIED = 1000


def hold_latest(space: Workspace, hold: Hold) -> Workspace:
    """Holds the version that may make this build unnecessary, and returns its workspace.

    Of the versions with this fingerprint, that is the current one, or else the one with the highest number. It need not
    exist. If a pruner is deleting it, the next number is taken.
    """
    pointer = current.read(space)
    known = [name for name in _versions_in(pointer) if name.startswith(space.fingerprint)]
    if pointer and pointer.current in known:
        first = _suffix_number(pointer.current)
    else:
        first = max(map(_suffix_number, known), default=0)
    return next(_hold_in_turn(space, hold, first))


def hold_unpublished(space: Workspace, hold: Hold, *, damaged: bool) -> Workspace:
    """Holds the version to build, and returns its workspace.

    That is the first version that was never published, starting at `space.version`, or after it if that is `damaged`.
    The search also ends at a version that a concurrent run with the same fingerprint has just published.
    Of a dataset, each split must be one or the other.
    """
    first = _suffix_number(space.version)
    if damaged:
        first += 1
    candidates = _hold_in_turn(space, hold, first)
    while True:
        candidate = next(candidates)
        # Read in this order, since a run ends its claims after it has moved the pointer.
        claims = [workspace.holder(split) for split in candidate.of_splits]
        pointer = current.read(space)
        is_trusted = candidate.version in (space.version, pointer and pointer.current)
        if all(
            _may_use(split, pointer, is_trusted=is_trusted or claim is not None)
            for split, claim in zip(candidate.of_splits, claims, strict=True)
        ):
            return candidate


def advance(
    space: Workspace, hold: Hold, approve: Callable[[str | None], Publication], is_forced: bool = False
) -> Pointer:
    """Points the pointer at this version if it may, and returns the pointer as it then is.

    The version only joins the history if a run that began later has already set the pointer, or if it was rolled back
    and this run is not forced. Otherwise `approve` is given the version that would be replaced, and may raise to keep
    that one. If any file is missing, this raises StorageError.

    The pointer changes in one compare-and-swap, so it is safe to cut this off or to run it twice.
    """
    version = space.version
    has_all_files = ledger.take_hold(space, hold) and all(map(_has_all_files, space.of_splits))
    digests = current.content_digests(space.output)
    # Even if the pointer stays, an older run must not move it afterwards. Recording this run's start prevents that.
    # Without such a run, the pointer is not rewritten. A run that read only some inputs says nothing of the others.
    outranks = ledger.has_older_run(space, hold) and not hold.is_partial

    def confirmed(old: Pointer) -> Pointer:
        return replace(old, started=hold.started, is_partial=False) if outranks else old

    def moved(old: Pointer | None) -> Pointer:
        if old and old.started > hold.started:
            if old.is_partial and old.current != version:
                raise StorageError(
                    f"A rebuild of one split has moved the pointer to {old.current} since this one began, so the "
                    "other splits may be out of date there. Run the same command again."
                )
            if not has_all_files or version in old.versions:
                return old
            return replace(old, history=(*old.history, version), superseded=(*old.superseded, version))
        if not has_all_files:
            raise StorageError(
                f"{space.output} lost files after it was checked, so the pointer stays. Run the same command again."
            )
        if old and old.current == version:
            return confirmed(old)
        if old and not is_forced and (same := old.rolled_back_as(version, digests)):
            history = old.history if version in old.history else (*old.history, version)  # To be pruned in its turn.
            return confirmed(
                replace(old, history=history, rolled_back=old.rolled_back | {version: old.rolled_back[same[0]]})
            )
        publication = approve(old.current if old else None)
        new = (old or Pointer(version)).moved_to(version, digests, hold.started)
        return replace(new, is_partial=hold.is_partial, publications=new.publications | {version: publication})

    return current.update(space, moved)


def _hold_in_turn(space: Workspace, hold: Hold, first: int) -> Iterator[Workspace]:
    """Moves the hold to each version with this fingerprint from number `first` on, and yields its workspace.

    Versions that a pruner is deleting are skipped. Raises StorageError after `_MAX_VERSIONS_TRIED`.
    """
    for number in range(first, first + _MAX_VERSIONS_TRIED):
        candidate = replace(space, version=f"{space.fingerprint}-{number}" if number else space.fingerprint)
        if ledger.take_hold(candidate, hold):
            yield candidate
    raise StorageError(
        f"In {space.root}, {_MAX_VERSIONS_TRIED:,} versions named {space.fingerprint}-N in a row are taken. "
        "Choose another --output."
    )


def _may_use(space: Workspace, pointer: Pointer | None, *, is_trusted: bool) -> bool:
    """Whether a split may be built in this version, or is there already and has just been checked, by another run."""
    if not space.store.stat(urls.join(space.output, layout.manifest(space.split))):
        return space.version not in _versions_in(pointer)
    # An older split with this name may be damaged too.
    return is_trusted and commit.up_to_date(space) is not None


def _has_all_files(space: Workspace) -> bool:
    """Whether the manifest is there, and every file that it lists has the right size."""
    manifest = commit.up_to_date(space)
    sizes = {file.url[len(space.output) + 1 :]: file.size for file in space.store.walk(space.output)}
    return manifest is not None and all(sizes.get(file.path) == file.size for file in manifest.files)


def _versions_in(pointer: Pointer | None) -> tuple[str, ...]:
    return pointer.versions if pointer else ()


def _suffix_number(version: str) -> int:
    """The 2 of `<fingerprint>-2`, or 0 for a version without a suffix."""
    return int(version.partition("-")[2] or 0)
