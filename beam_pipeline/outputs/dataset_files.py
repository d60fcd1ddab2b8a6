"""The files that describe all splits of a folder to another library, such as TFDS's `dataset_info.json`.

No manifest can list such a file, since it changes when a split is added. It is made from the manifests alone, so it is
checked and repaired by making it again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from beam_pipeline import storage
from beam_pipeline.dataset import layout, splits
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import StorageError
from beam_pipeline.outputs import registry
from beam_pipeline.outputs.format import OutputFormat
from beam_pipeline.storage import retries, urls


@dataclass(frozen=True)
class Outdated:
    """A file that does not hold what the manifests give. None stands for no file."""

    url: str
    found: bytes | None
    wanted: bytes | None
    # Whether it is among its format's `optional_files`.
    is_optional: bool


def formats_among(paths: Iterable[str]) -> list[OutputFormat]:
    """The formats that have `dataset_files`, among those that these paths in a manifest belong to."""
    folders = {path.partition("/")[0] for path in paths}
    return [format for format in registry.FORMATS if format.dataset_files and format.kind in folders]


def paths_beside(folder: str, paths: Iterable[str]) -> list[str]:
    """The paths of our `dataset_files` in `folder`, for a split whose manifest lists these `paths`."""
    store = storage.store(folder)
    return [
        path
        for format in formats_among(paths)
        for path in format.dataset_files
        if not (path in format.optional_files and layout.is_foreign(store.read_all(urls.join(folder, path))))
    ]


def outdated(folder: str, formats: Sequence[OutputFormat], pending: Manifest | None = None) -> list[Outdated]:
    """The formats' files that differ from what the folder's manifests give. `pending` is one not yet published."""
    if not formats:
        return []
    store = storage.store(folder)
    found = {path: store.read_all(urls.join(folder, path)) for format in formats for path in format.dataset_files}
    # Read after the files: if a build publishes a split later and changes a file for it, a swap from `found` fails.
    published = {manifest.split: manifest for manifest in splits.manifests_in(folder)}
    if pending:
        published[pending.split] = pending
    files = []
    for format in formats:
        manifests = [published[split] for split in sorted(published) if published[split].of_kind(format.kind)]
        for path, describe in format.dataset_files.items():
            text = describe(manifests) if manifests else None
            wanted, is_optional = None if text is None else text.encode(), path in format.optional_files
            if found[path] != wanted and not (is_optional and layout.is_foreign(found[path])):
                files.append(Outdated(urls.join(folder, path), found[path], wanted, is_optional))
    return files


def update(folder: str, formats: Sequence[OutputFormat], pending: Manifest | None = None) -> list[str]:
    """Writes or deletes the files that are `outdated`, until all read back correctly. Returns their URLs.

    Builds of several splits may do this at once. Each repeats it after its manifest, so the last one sees all splits.
    Raises StorageError if other builds keep changing the files.
    """
    store = storage.store(folder)
    changed: list[str] = []
    files = outdated(folder, formats, pending)
    # Not `storage.update`: the manifests may change during a swap, so one that succeeds is checked again at once.
    # Builds that each count only their own `pending` undo one another's change, until one is alone for a moment.
    for _ in retries.rounds():
        if files:
            changed += [file.url for file in files if store.swap(file.url, file.found, file.wanted)]
            files = outdated(folder, formats, pending)
        if not files:
            for path in (path for format in formats for path in format.dataset_files):
                store.delete_unfinished(urls.join(folder, path))
            return list(dict.fromkeys(changed))
    raise retries.out_of_rounds(files[0].url)


def refuse_foreign(folder: str, formats: Sequence[OutputFormat]) -> None:
    """Raises StorageError if another program's file lies at a path that one of the formats needs."""
    for format in formats:
        needed = (path for path in format.dataset_files if path not in format.optional_files)
        for path in (path for path in needed if layout.DATASET_NAME not in path):  # A path with our name is ours.
            is_foreign = layout.is_foreign(storage.store(folder).read_all(urls.join(folder, path)))
            if is_foreign and not any(manifest.of_kind(format.kind) for manifest in splits.manifests_in(folder)):
                raise StorageError(
                    f"{urls.join(folder, path)} exists, and describes another program's files. Move it away or pass "
                    "--overwrite, and run the command again: it carries on where it stopped."
                )
