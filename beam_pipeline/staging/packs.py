"""Packs: the files in which a worker stages its elements. One holds images end to end, and then a row for each.

Every pack has a new name, and counts only if its `Pack` reaches the listing through the runner. So the packs of a
bundle that was retried, or of a run that was killed, are never read.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from beam_pipeline import storage
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.dataset import workspace
from beam_pipeline.staging.elements import Element
from beam_pipeline.storage import Span

# A worker holds about this much in memory before it writes a pack.
_PACK_BYTES = 32 << 20


class Pack(NamedTuple):
    """Refers to a pack that has been written: where its rows are, and their checksum."""

    rows: Span
    crc32c: int


class Row(NamedTuple):
    """All of a staged element but its image. It is a tuple, since there may be millions."""

    name: str
    label: int | str
    # As JSON, with sorted keys.
    columns: str
    # Of the image.
    sha256: str
    crc32c: int
    size: int
    # Where the image is.
    offset: int
    url: str = ""


class PackWriter:
    """Collects elements, and writes a pack to the staging `folder` whenever it has enough. Call `flush` last."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._start_pack()

    def add(self, element: Element) -> Sequence[Pack]:
        """Returns the pack that this element has filled, if any."""
        image, columns = element.image, json.dumps(element.columns, sort_keys=True)
        sha256 = hashlib.sha256(image).hexdigest()
        self._rows.append(Row(element.name, element.label, columns, sha256, crc32c(image), len(image), self._offset))
        self._images.append(image)
        self._offset += len(image)
        self._column_bytes += len(columns)
        return self.flush() if self._offset + self._column_bytes >= _PACK_BYTES else ()

    def flush(self) -> Sequence[Pack]:
        """Writes the elements that are left, and returns their pack, if there are any."""
        if not self._rows:
            return ()
        url, rows = workspace.new_staged_file(self._folder, ".pack"), json.dumps(self._rows).encode()
        with storage.store(url).create(url, storage.Writing.CACHED) as sink:
            for data in (*self._images, rows):
                sink.write(data)
        pack = Pack(Span(url, self._offset, len(rows)), crc32c(rows))
        self._start_pack()
        return (pack,)

    def _start_pack(self) -> None:
        self._images: list[bytes] = []
        self._rows: list[Row] = []
        self._offset = self._column_bytes = 0


def read_rows(pack: Pack) -> list[Row]:
    """A pack's rows, each with the pack's URL. Raises StorageError if they are gone or damaged."""
    return [Row(*row)._replace(url=pack.rows.url) for row in json.loads(storage.read_checked(*pack))]
