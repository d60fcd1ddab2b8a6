"""Reading and changing the pointer: `LATEST` for a whole dataset's workspace, and `LATEST.<split>` for a split's."""

from collections.abc import Callable

from beam_pipeline import storage
from beam_pipeline.dataset import layout, pointer
from beam_pipeline.dataset.pointer import Pointer
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.storage import urls


def url_of(space: Workspace) -> str:
    return urls.join(space.root, layout.pointer(space.split))


def read(space: Workspace) -> Pointer | None:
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
