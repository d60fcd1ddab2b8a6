"""The claim on a split, and the folder for its unfinished work.

The claim is a file that changes only by compare-and-swap. It is not a lock, and it cannot expire. Concurrent runs that
write the same bytes share it and its folder. A build that fails on its input releases it, and the next build inherits
the folder, whatever its options. That is safe because each piece of work is named by all that it was made from.
"""

import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from beam_pipeline import storage
from beam_pipeline.base import serial
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.serial import digest
from beam_pipeline.dataset import layout, manifest, pointer
from beam_pipeline.dataset.differences import difference
from beam_pipeline.dataset.manifest import DamagedManifest, Identity, Origin
from beam_pipeline.dataset.revisions import code_revision
from beam_pipeline.errors import DataError
from beam_pipeline.storage import Store, urls

_CHANNEL_FOLDER = re.compile(r"run-(\d+)-[0-9a-f]{32}")
_STAGING_FOLDER = re.compile(r"staged-[0-9a-f]{32}")
# It is searched for, since a file that is being written to a disk has a longer name.
_STAGED_FILE = re.compile(r"(\d{19})-[0-9a-f]{32}\.")
_MAX_RUN_SECONDS = 7 * 24 * 3600
_WORK_FOLDER = re.compile(r"[0-9a-f]{16}-[0-9a-f]{8}")
_CLAIM_FILE = re.compile(rf"claim(?:-({pointer.VERSION.pattern}))?\.json")


@dataclass(frozen=True)
class Workspace:
    """Where one split is built and published. A job has one more, which lists those of its splits."""

    # What --output names. It holds `_work`.
    root: str
    # Empty for the job of a whole dataset.
    split: str
    fingerprint: str
    # For `rebuild`: the folder below the root that the split goes to.
    version: str = ""
    # The `key_of_content` of the inputs' content samples.
    content_key: str = ""
    # The build number of this fingerprint, as `Manifest.edition` has it.
    edition: int = 0
    # Changes when an input's file is replaced, the output is moved, or the code is upgraded.
    inputs_key: str = ""
    # The work folder's name, once the split is claimed, and whether it comes from a build that differed.
    name: str = ""
    inherited: bool = False
    # For `rebuild`: the version that was current when the run began, if any. Its files may be reused.
    previous: str = ""
    # For a job: the workspace of each split. `of_splits` gives them with this version.
    splits: tuple["Workspace", ...] = ()

    @property
    def of_splits(self) -> tuple["Workspace", ...]:
        """The workspace of each split that goes into `output`."""
        return tuple(replace(split, version=self.version) for split in self.splits)

    @property
    def output(self) -> str:
        """The folder of the finished split."""
        return urls.join(self.root, self.version) if self.version else self.root

    @property
    def store(self) -> Store:
        return storage.store(self.root)

    @property
    def build_key(self) -> str:
        """Names the work that depends on every input and option."""
        return digest((self.fingerprint, self.inputs_key))

    def shared(self, *names: str) -> str:
        """A URL in the split's part of `_work`."""
        return urls.join(self.root, layout.WORK, self.split or layout.DATASET_WORK, *names)

    @property
    def claim_url(self) -> str:
        """Each version has a claim of its own, since rebuilds that differ may overlap."""
        return self.shared(f"claim-{self.version}.json" if self.version else "claim.json")

    @property
    def owned_url(self) -> str:
        """Where `publish` notes the files of a split that is being replaced, or a pruner those of a version."""
        return self.shared(f"owned-{self.version}.json" if self.version else "owned.json")

    def url(self, *names: str) -> str:
        """A URL in this build's work folder."""
        return self.shared(self.name, *names)

    def may_have_content(self, content_samples: dict[str, str]) -> bool:
        """Whether stored samples allow that they are of this build's inputs. Output revision 1 stored none."""
        return key_of_content(content_samples) in ("", self.content_key)

    def new_channel(self) -> str:
        """A folder for a cluster's workers to reach their driver. Its name tells `sweep` its age."""
        return self.shared(f"run-{int(time.time())}-{uuid.uuid4().hex}")

    def new_staging_folder(self) -> str:
        """A folder for the elements of one `WriteExamples`. No claim covers it: they decide the fingerprint."""
        return self.shared(f"staged-{uuid.uuid4().hex}")


@dataclass(frozen=True)
class Claim:
    """The content of a claim file: which build has the split, and the name of its work folder."""

    fingerprint: str
    folder: str
    identity: Identity
    # What else must agree for two builds to write the same bytes.
    content_samples: dict[str, str] = field(default_factory=dict)
    code_revision: str = ""
    edition: int = 0
    # Its build has failed, and any other may take it.
    released: bool = False


def key_of_content(content_samples: dict[str, str]) -> str:
    """One short value for the samples of any number of inputs. Empty where there are none."""
    return digest(content_samples) if content_samples else ""


def claim(space: Workspace, origin: Origin, *, take_over: bool) -> Workspace:
    """Claims the split, or joins a run of the same build that has, and returns the workspace with its work folder.

    Raises DataError for a claim with another fingerprint, unless that is released or `take_over` is set. A claim with
    this fingerprint, but other content or code, is out of date and is replaced.
    """
    claimed = space

    def with_our_claim(data: bytes | None) -> bytes | None:
        nonlocal claimed
        held = _parse(data)
        if held and not held.released:
            if _is_same_build(held, space):
                claimed = replace(space, name=held.folder)
                return data
            if held.fingerprint != space.fingerprint and not take_over:
                raise _refusal(space, held, origin.identity)
        folder = held.folder if held else _folder_of_a_failed_version(space)
        name = folder or f"{space.fingerprint}-{uuid.uuid4().hex[:8]}"
        claimed = replace(space, name=name, inherited=bool(folder))
        return _claim_of(claimed, origin)

    storage.update(space.claim_url, with_our_claim)
    return claimed


def confirm(space: Workspace, origin: Origin) -> None:
    """Renews the claim of a build that is about to publish. Raises DataError if a different build has the split."""

    def with_our_claim(data: bytes | None) -> bytes | None:
        held = _parse(data)
        refuse_other_holder(space, origin.identity, held)
        return data if held and not held.released else _claim_of(space, origin)

    storage.update(space.claim_url, with_our_claim)


def refuse_other_holder(space: Workspace, identity: Identity, held: Claim | None) -> None:
    """Raises DataError, with the difference, if `held` is the claim of a different build."""
    if held and is_held_by_another(space, held):
        raise _refusal(space, held, identity)


def is_held_by_another(space: Workspace, held: Claim | None) -> bool:
    """Whether `held` is the claim of a different build, which has not released it."""
    return held is not None and not held.released and not _is_same_build(held, space)


def holder(space: Workspace) -> Claim | None:
    """The split's claim, or None if it has none or that is damaged."""
    return _read(space)[1]


def release(space: Workspace) -> None:
    """After a failure: lets any build have the split, and the work with it."""
    data, held = _read(space)
    if held and not held.released and _is_same_build(held, space):
        space.store.swap(space.claim_url, data, serial.seal(replace(held, released=True)))


def end_claim(space: Workspace) -> bool:
    """Once the split is published: deletes the claim. False if it belongs to a build that is to replace that split."""
    owned = space.store.read_all(space.owned_url)
    data, held = _read(space)
    if held and not held.released and _replaces(held, space):
        return False
    for url, content in ((space.owned_url, owned), (space.claim_url, data)):
        if content is not None:
            space.store.swap(url, content, None)
    return True


def claimed_versions(space: Workspace) -> list[str]:
    """The versions that have a claim. An empty name stands for the claim of a plain `build`."""
    names = [urls.base_name(file.url) for file in space.store.walk(space.shared(), "claim")]
    return [found[1] or "" for found in map(_CLAIM_FILE.fullmatch, names) if found]


def with_work(space: Workspace) -> list[Workspace]:
    """For one split, its workspace. For a dataset, one for each split with work, even if the config has dropped it."""
    if space.split:
        return [space]
    work = urls.join(space.root, layout.WORK)
    names = sorted(space.store.names_in(work) - {layout.DATASET_WORK})
    folders = [name for name in names if not name.startswith(".") and not space.store.stat(urls.join(work, name))]
    return [Workspace(space.root, name, "", space.version) for name in folders]


def drop_stale(space: Workspace, folders: tuple[str, ...], is_current: Callable[[str], bool]) -> None:
    """Deletes the files in these parts of the work folder, but those whose path there `is_current`."""
    for folder in map(space.url, folders):
        stale = [file.url for file in space.store.walk(folder) if not is_current(file.url[len(folder) + 1 :])]
        list(ordered_map(space.store.delete, stale))


def delete_run_folder(space: Workspace, folder: str) -> None:
    """Deletes a channel's folder or a staging folder, and those above it in `_work` if that empties them."""
    space.store.delete_tree(folder)
    space.store.remove_empty(space.shared(), urls.join(space.root, layout.WORK))


def new_staged_file(folder: str, extension: str) -> str:
    """A new URL in a staging folder. Its name tells `sweep_staged` its age."""
    return urls.join(folder, f"{time.time_ns():019d}-{uuid.uuid4().hex}{extension}")


def is_staged_file(url: str) -> bool:
    """Whether `new_staged_file` has given this URL."""
    folder, _, name = url.rpartition("/")
    return bool(_STAGING_FOLDER.fullmatch(urls.base_name(folder)) and _STAGED_FILE.match(name))


def sweep_staged(space: Workspace, before_ns: int) -> None:
    """Deletes the split's staging folders that were last written to before this time."""
    for name in filter(_STAGING_FOLDER.fullmatch, space.store.names_in(space.shared())):
        _delete_if_idle(space, space.shared(name), before_ns)


def sweep(space: Workspace) -> None:
    """Deletes the work that no claim covers, with its open uploads, and what killed drivers left long ago."""
    folders = space.store.names_in(space.shared())
    for upload in space.store.open_uploads(space.shared()):  # A folder may hold nothing else.
        folders.add(upload.url.removeprefix(space.shared("")).partition("/")[0])
    # Read second: a folder is made only after its claim.
    claims = [holder(replace(space, version=version)) for version in claimed_versions(space)]
    covered = {held.folder for held in claims if held}
    for folder in folders:
        channel = _CHANNEL_FOLDER.fullmatch(folder)
        forgotten = channel and int(channel[1]) < time.time() - _MAX_RUN_SECONDS
        if forgotten or (_WORK_FOLDER.fullmatch(folder) and folder not in covered):
            space.store.delete_tree(space.shared(folder))
        elif _STAGING_FOLDER.fullmatch(folder):
            _delete_if_idle(space, space.shared(folder), time.time_ns() - _MAX_RUN_SECONDS * 10**9)


def tidy(space: Workspace) -> None:
    """Leaves in `_work` only what a build may still use. For when this build's workers have stopped."""
    if not space.split:
        # A plain build leaves other splits' work alone. Behind one pointer, all splits are this dataset's.
        ours = {split.split: split for split in (*(with_work(space) if space.version else ()), *space.splits)}
        for split in ours.values():
            tidy(replace(split, version=space.version))
    data, held = _read(space)
    if held and held.released and not _holds_finished_work(replace(space, name=held.folder)):
        space.store.swap(space.claim_url, data, None)
    sweep(space)
    _abort_uploads_to_published_files(space)
    # What else lies here may belong to a run that is writing just now.
    if all(name.startswith((".", "run-", "staged-")) for name in space.store.names_in(space.shared())):
        space.store.delete_unfinished(space.shared(""))
    space.store.remove_empty(space.shared(), urls.join(space.root, layout.WORK))


def _delete_if_idle(space: Workspace, staging_folder: str, since_ns: int) -> None:
    """An empty folder stays, since a run may be about to write its first file."""
    times = [int(found[1]) for found in map(_STAGED_FILE.search, space.store.names_in(staging_folder)) if found]
    if times and max(times) < since_ns:
        space.store.delete_tree(staging_folder)


def _abort_uploads_to_published_files(space: Workspace) -> None:
    """A build that is killed while it copies a large file to its final name leaves an upload outside its work."""
    uploads = space.store.open_uploads(space.output)
    # Read second: a build begins such a copy only while the split is claimed.
    if not uploads or space.store.stat(space.claim_url):
        return
    with suppress(DamagedManifest):
        if published := manifest.load(space.output, space.split):
            ours = {urls.join(space.output, file.path) for file in published.files}
            list(ordered_map(space.store.abort_upload, [upload for upload in uploads if upload.url in ours]))


def _read(space: Workspace) -> tuple[bytes | None, Claim | None]:
    """The claim's bytes, for a later swap, and the claim itself unless it is missing or damaged."""
    data = space.store.read_all(space.claim_url)
    return data, _parse(data)


def _parse(data: bytes | None) -> Claim | None:
    with suppress(ValueError):
        found = serial.unseal(Claim, data or b"")
        return found if _WORK_FOLDER.fullmatch(found.folder) else None
    return None


def _claim_of(space: Workspace, origin: Origin) -> bytes:
    ours = Claim(space.fingerprint, space.name, origin.identity, origin.content_samples, code_revision(), space.edition)
    return serial.seal(ours)


def _is_same_build(held: Claim, space: Workspace) -> bool:
    """Whether the two builds write the same bytes, and so may publish side by side."""
    theirs = (held.fingerprint, key_of_content(held.content_samples), held.edition, held.code_revision)
    return theirs == (space.fingerprint, space.content_key, space.edition, code_revision())


def _replaces(held: Claim, space: Workspace) -> bool:
    """Whether the claim's build would go on even though our split is published. Other code alone would not."""
    has_other_content = not space.may_have_content(held.content_samples)
    return held.fingerprint != space.fingerprint or has_other_content or held.edition > space.edition


def _folder_of_a_failed_version(space: Workspace) -> str:
    """Takes the work that a failed `rebuild` released. The corrected command builds a version of another name."""
    for version in claimed_versions(space) if space.version else ():
        other = replace(space, version=version)
        data, held = _read(other)
        if held and held.released and space.store.swap(other.claim_url, data, None):
            return held.folder
    return ""


def _holds_finished_work(space: Workspace) -> bool:
    """A converted task, or an archive that was unpacked to its end."""

    def has(folder: str) -> bool:
        return any(not urls.base_name(file.url).startswith(".") for file in space.store.walk(space.url(folder)))

    return has("receipts") or (has("unpacked") and has("listings"))


def _refusal(space: Workspace, held: Claim, identity: Identity) -> DataError:
    return DataError(
        f"Another build of {space.split} in {space.output} is running or was interrupted, and this one differs: "
        f"{difference(held.identity, identity)}. Let it finish, or pass --overwrite to take its place."
    )
