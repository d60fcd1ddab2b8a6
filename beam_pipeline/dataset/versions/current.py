"""Reading and changing the pointer, and telling whether two versions hold the same.

The pointer is `LATEST` for a whole dataset's workspace, and `LATEST.<split>` for that of a split by itself.
"""

from collections.abc import Callable

from beam_pipeline import storage
from beam_pipeline.base.serial import digest
from beam_pipeline.dataset import layout, pointer, splits
from beam_pipeline.dataset.manifest import SIDE_FILE
from beam_pipeline.dataset.pointer import Pointer
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.storage import urls


def url_of(space: Workspace) -> str:
    return urls.join(space.root, layout.pointer(space.split))


def read(space: Workspace) -> Pointer | None:
    """The pointer, or None if there is none. Raises DataError if it is damaged."""
    data = space.store.read_all(url_of(space))
    return None if data is None else pointer.parse(data, url_of(space))


def update(space: Workspace, change: Callable[[Pointer | None], Pointer]) -> Pointer:
    """Changes the pointer by compare-and-swap, and returns it as stored.

    `change` is called again whenever another run has written in between. It gets None if there is no pointer yet.
    """
    url = url_of(space)

    def changed(data: bytes | None) -> bytes | None:
        old = None if data is None else pointer.parse(data, url)
        new = change(old)
        return data if new == old else pointer.serialise(new)

    return pointer.parse(storage.update(url, changed) or b"", url)


def content_digests(folder: str) -> dict[str, str]:
    """A hash of each split's classes and files. Empty if any split there has lost its manifest.

    Unlike a fingerprint, it stays the same when an input is uploaded again as it was.
    """
    found = {
        manifest.split: digest(
            (
                manifest.classes,
                [(file.path, file.size, file.crc32c) for file in manifest.files if file.kind != SIDE_FILE],
            )
        )
        for manifest in splits.manifests_in(folder)
    }
    return found if list(found) == splits.names_begun(folder) else {}
