"""Which version a rebuild works on, and making it the current one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

from beam_pipeline.dataset import commit, layout, workspace
from beam_pipeline.dataset.pointer import Pointer, Publication
from beam_pipeline.dataset.versions import contents, current, ledger
from beam_pipeline.dataset.versions.ledger import Hold
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import StorageError
from beam_pipeline.storage import urls


def hold_latest(space: Workspace, hold: Hold) -> Workspace:
    """Takes a hold on the version that may make this build unnecessary, and returns its workspace.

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
    """Takes a hold on the version to build, and returns its workspace.

    That is the first version that was never published, starting at `space.version`, or after it if that is `damaged`.
    The search also ends at a version that a twin, another run that writes the same bytes, has just published.
    Of a dataset, each split must be one or the other.
    """
    first = _suffix_number(space.version)
    if damaged:
        first += 1
    candidates = _hold_in_turn(space, hold, first)
    while True:
        candidate = next(candidates)
        # Read in this order, since a twin ends its claims after it has moved the pointer.
        claims = [workspace.holder(split) for split in candidate.of_splits]
        pointer = current.read(space)
        # Only what has just been checked will do: an older split with this name may be damaged too.
        is_trusted = candidate.version in (space.version, pointer and pointer.current)
        is_listed = candidate.version in _versions_in(pointer)
        if all(
            (is_trusted or claim) and commit.up_to_date(split) if _is_published(split) else not is_listed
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
    content = contents.digest_of(space.output)
    # Even if the version is current already, an older run must not move the pointer afterwards. Recording this run's
    # start prevents that. Without such a run, the pointer is not rewritten.
    has_older_run = ledger.has_older_run(space, hold)

    def listed(old: Pointer) -> Pointer:
        """So that it is pruned in its turn."""
        return old if version in old.versions else replace(old, history=(*old.history, version))

    def moved(old: Pointer | None) -> Pointer:
        if old and old.started > hold.started:
            return listed(old) if has_all_files else old
        if not has_all_files:
            raise StorageError(
                f"{space.output} lost files after it was checked, so the pointer stays. Run the same command again."
            )
        if old and (old.current == version or (old.rolled_back_as(version, content) and not is_forced)):
            return replace(listed(old), started=hold.started) if has_older_run else listed(old)
        publication = approve(old.current if old else None)
        new = (old or Pointer(version)).moved_to(version, content, hold.started)
        return replace(new, publications=new.publications | {version: publication})

    return current.update(space, moved)


def _hold_in_turn(space: Workspace, hold: Hold, first: int) -> Iterator[Workspace]:
    """Moves the hold to each version with this fingerprint from number `first` on, and yields its workspace.

    Versions that a pruner is deleting are skipped.
    """
    for number in count(first):
        candidate = replace(space, version=f"{space.fingerprint}-{number}" if number else space.fingerprint)
        if ledger.take_hold(candidate, hold):
            yield candidate


def _is_published(space: Workspace) -> bool:
    return space.store.stat(urls.join(space.output, layout.manifest(space.split))) is not None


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
