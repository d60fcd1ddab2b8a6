"""Reads a task's tensors back while other tasks are converted, so that the check of the whole split can skip them.

This is for the files that tasks write in place. Such a file could be replaced before the split is checked, as when a
concurrent run deletes the work folder. So before the tasks start, the file gets a second name, a hard link, and they
read through that. Their checks count only while the link is there and is still the same file.

A task that finds damage deletes the links. The check of the split then reads everything, and repairs it as usual.
What another program changes in a block after its task has read it goes unseen.
"""

import uuid
from contextlib import suppress
from dataclasses import replace

from beam_pipeline import storage
from beam_pipeline.conversion.parts import Part
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.work_files import Conversion, in_place_url
from beam_pipeline.errors import NotFound, ShortFile
from beam_pipeline.outputs import tensors
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.storage import urls


def link_files(conversion: Conversion) -> str:
    """Links the files where the file system can. Returns the suffix that a link adds to its file's name."""
    suffix = f".{uuid.uuid4().hex}"
    for url in _files(conversion).values():
        storage.DISK.link(url, url + suffix)
    return suffix


def delete_links(conversion: Conversion) -> None:
    """Deletes the links of every run. Any that is still under way then reads all its tensors at the end."""
    for url in _files(conversion).values():
        for link in list(storage.DISK.walk(conversion.space.url("parts"), f"{urls.base_name(url)}.")):
            storage.DISK.delete(link.url)


def check(conversion: Conversion, receipt: Receipt, suffix: str) -> None:
    """Reads back the tensors of the task that has this receipt, and deletes the links unless they pass."""
    for name, url in _files(conversion).items():
        # A task whose link is gone does not pass, since it may have written over what another run has checked.
        if not _is_intact(conversion, receipt.parts[name], url + suffix):
            delete_links(conversion)


def intact_files(conversion: Conversion, suffix: str) -> frozenset[str]:
    """The URLs of the files whose tensors have all passed, given that `check` has run for every task."""
    return frozenset(url for url in _files(conversion).values() if storage.DISK.is_same_file(url, url + suffix))


def _files(conversion: Conversion) -> dict[str, str]:
    """Each file's URL, by its format's name."""
    return {x.name: in_place_url(conversion, x) for x in conversion.formats if _applies(conversion, x)}


def _applies(conversion: Conversion, format: OutputFormat) -> bool:
    # With --map, a task that runs again may write other pixels, and be killed before it reads them.
    return format.is_plain_tensors and conversion.is_in_place(format) and not conversion.settings.map


def _is_intact(conversion: Conversion, part: Part, url: str) -> bool:
    blocks = [replace(block, offset=part.offset + block.offset) for block in part.blocks]
    with suppress(NotFound, ShortFile):
        return not any(tensors.faults_in(conversion.settings.recipe, url, blocks))
    return False
