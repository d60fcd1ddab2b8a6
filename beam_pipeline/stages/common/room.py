"""Making sure that the disk has room before work starts, so that a build fails at once and not after an hour."""

from collections.abc import Callable

from beam_pipeline import storage
from beam_pipeline.base.wording import byte_size
from beam_pipeline.dataset import workspace
from beam_pipeline.errors import NoRoom
from beam_pipeline.stages.common.edges import Run
from beam_pipeline.storage import urls


def make_room(run: Run, needed: int, what: str, folders: tuple[str, ...], is_current: Callable[[str], bool]) -> None:
    """Deletes other builds' work, and raises NoRoom if `needed` bytes for `what` still do not fit.

    The work goes to `folders` in the work folder. A file there belongs to this build if its path `is_current`, and
    then counts towards what is needed.
    """
    space = run.space
    is_tight = urls.is_local(space.root) and needed > storage.DISK.free_bytes(space.root)
    # Not always, since it may be the work of a twin with other decoders.
    if space.inherited or is_tight:
        workspace.drop_stale(space, folders, is_current)
    if is_tight:
        used = sum(file.size for folder in folders for file in storage.DISK.walk(space.url(folder)))
        if needed - used > (free := storage.DISK.free_bytes(space.root)):
            raise NoRoom(
                f"{space.root} has {byte_size(free)} free, and {what} needs about {byte_size(needed - used)}. "
                f"Free some space, or choose another {'TMPDIR' if run.settings.dry_run else '--output'}."
            )


def make_room_to_unpack(run: Run, needed: int) -> None:
    """`make_room` for what listing stores."""
    make_room(
        run, needed, "unpacking the input", ("unpacked", "listings"), lambda path: path.startswith(run.space.inputs_key)
    )
