"""Making sure that the disk has room before work starts, so that a build fails at once and not after an hour."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from beam_pipeline import storage
from beam_pipeline.base.wording import byte_size
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import expected_output
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import stored, workspace
from beam_pipeline.dataset.stored import Stored
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.errors import NoRoom, StorageError
from beam_pipeline.run import Run
from beam_pipeline.storage import urls

_CONVERSION_FOLDERS = (*work_files.FOLDERS, stored.FOLDER)
_LISTING_FOLDERS = ("unpacked", "listings")


def make_room_to_unpack(run: Run, needed: int) -> None:
    """Raises NoRoom unless the `needed` bytes that listing will store fit, once other builds' work is deleted.

    What an interrupted run has stored counts towards them. If there is any, the error is one that keeps it.
    """
    space = run.space
    with _keeping_pieces(run):
        _make_room(run, needed, "unpacking the input", _LISTING_FOLDERS, lambda path: path.startswith(space.inputs_key))


def require_room_to_go_on(run: Run, stem: str, done: int, expected: int) -> None:
    """Raises StorageError unless an archive of which `done` bytes are unpacked has room for all `expected` ones.

    The URLs of its pieces start with `stem`. Those that an interrupted run has left need no more room.
    """
    space = run.space
    if urls.is_local(space.root) and expected - done > storage.DISK.free_bytes(space.root):
        # Not the files that other jobs are writing just now, whose names start with a dot.
        workspace.drop_stale(space, _LISTING_FOLDERS, lambda path: path.startswith((space.inputs_key, ".")))
        present = sum(piece.size for piece in storage.DISK.walk(space.url("unpacked"), urls.base_name(stem)))
        with _keeping_pieces(run):
            _require(run, expected - present, "unpacking the rest of the input, if it swells as it has so far,")


def make_room_to_convert(run: Run, conversion: Conversion) -> None:
    """Like `make_room_to_unpack`, for a split's output."""
    stems = work_files.stems(conversion)

    def is_current(path: str) -> bool:
        return path.startswith(run.space.build_key) or path.partition(".")[0] in stems

    _make_room(run, _bytes_to_convert(conversion), "the output", _CONVERSION_FOLDERS, is_current)


def require_room_for_all(planned: Sequence[tuple[Run, Stored[Conversion]]]) -> None:
    """Raises NoRoom unless the splits of one job fit together. Each has made room for itself."""
    if len(planned) > 1 and urls.is_local(planned[0][0].space.root):
        needed = sum(_bytes_to_convert(conversion.load(run.space)) for run, conversion in planned)
        used = sum(_bytes_in(run.space, _CONVERSION_FOLDERS) for run, _ in planned)
        _require(planned[0][0], needed - used, "the output of all splits")


def _make_room(run: Run, needed: int, what: str, folders: tuple[str, ...], is_current: Callable[[str], bool]) -> None:
    """Deletes other builds' work, and raises NoRoom if `needed` bytes for `what` still do not fit.

    The work goes to `folders` in the work folder. A file there belongs to this build if its path `is_current`, and
    then counts towards what is needed.
    """
    space = run.space
    is_tight = urls.is_local(space.root) and needed > storage.DISK.free_bytes(space.root)
    # Not always, since it may be the work of a concurrent run with other decoders.
    if space.inherited or is_tight:
        workspace.drop_stale(space, folders, is_current)
    if is_tight:
        _require(run, needed - _bytes_in(space, folders), what)


def _bytes_to_convert(conversion: Conversion) -> int:
    """The most that the work folder holds. Tasks that look like those of the version before are expected to be."""
    plan, reusable = conversion.plan, conversion.previous.receipts if conversion.previous else {}
    new_share = sum(task.count for task in plan.tasks if task.number not in reusable) / plan.count
    needed = 0.0
    for format in conversion.formats:
        output = expected_output(conversion.settings, plan, format)
        needed += output.size * new_share
        parts_are_whole_files = len(plan.tasks) == output.files and not (format.header or format.trailer)
        if not (conversion.is_in_place(format) or parts_are_whole_files or format.loose_files):
            # Joined, they are there twice for a while.
            needed += output.size * (new_share if format.is_sharded else math.ceil(new_share))
    return round(needed)


@contextmanager
def _keeping_pieces(run: Run) -> Iterator[None]:
    """NoRoom ends a build, and its half-unpacked archives are deleted. If it has any, it is only interrupted."""
    try:
        yield
    except NoRoom as error:
        if run.settings.dry_run or not _bytes_in(run.space, ["unpacked"]):
            raise
        raise StorageError(f"{error} What is unpacked is kept in {run.space.url()} for the next run.") from error


def _bytes_in(space: Workspace, folders: Sequence[str]) -> int:
    """Links to one file have the same version, and so count once."""
    return sum({x.version: x.size for folder in folders for x in storage.DISK.walk(space.url(folder))}.values())


def _require(run: Run, needed: int, what: str) -> None:
    if needed > (free := storage.DISK.free_bytes(run.space.root)):
        raise NoRoom(
            f"{run.space.root} has {byte_size(free)} free, and {what} needs about {byte_size(needed)}. "
            f"Free some space, or choose another {'TMPDIR' if run.settings.dry_run else '--output'}."
        )
