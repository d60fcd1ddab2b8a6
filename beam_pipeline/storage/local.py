"""Files on a disk. The readers use this on Windows too, so all but `stream` and writing must work there."""

import ctypes
import errno
import os
import shutil
import stat as file_modes
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import starmap

from beam_pipeline.base.checksums import Buffer
from beam_pipeline.base.resources import shortage
from beam_pipeline.errors import NO_SPACE, NotFound, SourceChanged, StorageError
from beam_pipeline.storage import direct_io, folders, urls
from beam_pipeline.storage.base import Sink, Span, Stat, Store, Writing, too_short

_TEMPORARY_PREFIX = ".imagenet-beam-tmp-"
# How often a folder is made or locked again while other runs keep removing it.
_MAX_FOLDER_TRIES = 100
# Without O_BINARY, Windows would change line ends in what it reads.
_READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class LocalStore(Store):
    """A disk or a mounted file system. Files are written under a temporary name, and then renamed."""

    def stat(self, url: str) -> Stat | None:
        with _translate_errors(url):
            try:
                found = os.stat(url)
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                    return None
                raise
        return _stat(url, found) if file_modes.S_ISREG(found.st_mode) else None

    def walk_with_folders(self, folder: str, name_prefix: str = "") -> Iterator[Stat]:
        if os.path.isdir(folder):
            wanted = urls.join(folder, name_prefix)
            with _translate_errors(folder), suppress(FileNotFoundError):  # Another run may be deleting it.
                yield from starmap(_stat, folders.files_below(folder, wanted, folder))

    def glob(self, root: str, pattern: str) -> list[Stat]:
        """The files and folders below `root` that match, or that are in a folder that does."""
        with _translate_errors(root):
            return list(dict.fromkeys(starmap(_stat, folders.files_matching(root, pattern))))

    def folders_matching(self, root: str, pattern: str) -> list[str]:
        """The folders below `root` that match, each with a slash at the end."""
        with _translate_errors(root):
            return [os.path.join(path, "") for path in folders.paths_matching(root, pattern) if os.path.isdir(path)]

    def read(self, url: str, offset: int, size: int, version: str = "") -> bytes:
        return self.read_ranges(url, [(offset, size)], version)[0]

    def read_ranges(self, url: str, ranges: Sequence[tuple[int, int]], version: str = "") -> list[bytes]:
        """Like `read` for each (offset, size), but opens and checks the file only once."""
        with _translate_errors(url):
            descriptor = os.open(url, _READ_BYTES)
            try:
                found = [_read_up_to(descriptor, offset, size) for offset, size in ranges]
                if version:
                    _check_unchanged(url, version, _stat(url, os.fstat(descriptor)).version)
            finally:
                os.close(descriptor)
            if any(len(data) < size for data, (_, size) in zip(found, ranges, strict=True)):
                raise EOFError
        return found

    def read_all(self, url: str) -> bytes | None:
        with _translate_errors(url), suppress(FileNotFoundError, NotADirectoryError), open(url, "rb") as file:
            return file.read()
        return None

    def stream(self, url: str, offset: int, size: int, version: str = "") -> Iterator[Buffer]:
        if version:  # Only inputs are read by version, and those are often in the page cache.
            yield from super().stream(url, offset, size, version)
        else:
            with _translate_errors(url):
                yield from direct_io.reading(url, offset, size)

    @contextmanager
    def create(self, url: str, writing: Writing = Writing.DURABLE) -> Iterator[Sink]:
        durable = writing is Writing.DURABLE
        with _replacing(url, durable=durable) as path:
            if writing is Writing.CACHED:
                with open(path, "xb") as file:
                    yield Sink(file.write)
            else:
                with direct_io.writing(path, create=True, durable=durable) as writer:
                    yield Sink(writer.write)

    def swap(self, url: str, old: bytes | None, new: bytes | None) -> bool:
        with _locked(os.path.dirname(url)):
            if self.read_all(url) != old:
                return False
            if new is None:
                self.delete(url)
                _sync_folder(os.path.dirname(url))
            else:
                with self.create(url) as sink:
                    sink.write(new)
        return True

    def copy(self, source: str, target: str) -> None:
        with _translate_errors(target):
            _make_folder(os.path.dirname(target))
            if _link(source, target):
                # By its new name, since a concurrent run may have replaced the source. It may not have been synced yet.
                _sync_file(target)
                _sync_folder(os.path.dirname(target))
            else:
                self.concatenate([Span(source, 0, os.path.getsize(source))], target)

    def copy_all(self, pairs: Iterable[tuple[str, str]], *, durable: bool = True) -> None:
        made: set[str] = set()
        for source, target in pairs:
            with _translate_errors(target):
                if (folder := os.path.dirname(target)) not in made:
                    _make_folder(folder, durable=False)
                    made.add(folder)
                if not _link(source, target):
                    with _replacing(target, durable=False) as path:
                        shutil.copyfile(source, path)
        if durable and made:
            with _translate_errors(min(made)):
                _sync_file_system(min(made))

    def sync(self, url: str) -> None:
        with _translate_errors(url), suppress(FileNotFoundError):
            _sync_file(url)

    def delete(self, url: str) -> None:
        with _translate_errors(url), suppress(FileNotFoundError):
            os.remove(url)

    def names_in(self, folder: str) -> set[str]:
        with _translate_errors(folder), suppress(FileNotFoundError, NotADirectoryError):
            return set(os.listdir(folder))
        return set()

    def delete_tree(self, folder: str) -> None:
        # Another build may be deleting here too, or still writing. The last one to finish leaves nothing.
        shutil.rmtree(folder, ignore_errors=True)

    def delete_unfinished(self, url: str) -> None:
        folder, name = os.path.split(url)
        if any(self.walk(folder, f"{_TEMPORARY_PREFIX}{name}")):
            with _locked(folder):  # Otherwise this could delete the file of a running `swap`.
                for leftover in list(self.walk(folder, f"{_TEMPORARY_PREFIX}{name}")):
                    self.delete(leftover.url)

    def remove_empty(self, *paths: str) -> None:
        for folder in paths:
            with suppress(OSError), ExitStack() as held:
                if _lock_if_still_there(folder, held):
                    os.rmdir(folder)

    def allocate(self, url: str, size: int) -> None:
        """Makes a file of `size` bytes for `fill`, unless it is there already."""
        with _locked(os.path.dirname(url)):
            found = self.stat(url)
            if found and found.size == size:
                return
            with _replacing(url) as temporary, open(temporary, "xb") as file:
                file.truncate(size)
                _reserve(file.fileno(), size)
                os.fsync(file.fileno())

    @contextmanager
    def fill(self, url: str, offset: int) -> Iterator[Sink]:
        """Writes into an existing file, without a sync. Writers of separate ranges may run at once.

        Raises ShortFile if the file ends before `offset`: the write would hide that it was cut, behind zeros.
        """
        if self.require(url).size < offset:
            raise too_short(url)
        with _translate_errors(url), direct_io.writing(url, offset, create=False, durable=False) as writer:
            yield Sink(writer.write)

    def link(self, source: str, target: str) -> None:
        """Gives a file a second name, if this file system can."""
        with _translate_errors(source):
            _link(source, target)

    def is_same_file(self, one: str, other: str) -> bool:
        """Whether both names exist, and are links to one file."""
        with _translate_errors(one), suppress(FileNotFoundError):
            return os.path.samefile(one, other)
        return False

    def free_bytes(self, folder: str) -> int:
        """The free space on the file system that holds `folder`, which need not exist yet."""
        folder = os.path.abspath(folder)
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        with _translate_errors(folder):
            return shutil.disk_usage(folder).free


def _reserve(descriptor: int, size: int) -> None:
    """Reserves a file's blocks where the file system can. Elsewhere the file stays sparse, which works as well.

    Not `os.posix_fallocate`: where a file system cannot reserve blocks, glibc then writes a byte to every block.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None, use_errno=True)
        has_failed = libc.fallocate(descriptor, 0, ctypes.c_int64(0), ctypes.c_int64(size)) != 0
        if has_failed and (code := ctypes.get_errno()) in NO_SPACE:
            raise OSError(code, os.strerror(code))


def _seek_and_read(descriptor: int, size: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, size)


# Windows has no `pread`, which releases the GIL only once.
_pread = getattr(os, "pread", _seek_and_read)


def _read_up_to(descriptor: int, offset: int, size: int) -> bytes:
    data = _pread(descriptor, size, offset)
    while len(data) < size and (more := _pread(descriptor, size - len(data), offset + len(data))):
        data += more
    return data


def _stat(url: str, found: os.stat_result | None) -> Stat:
    """Our `Stat` from the system's. None stands for a folder or a broken link, which get no version."""
    if found is None:
        return Stat(url, 0)
    return Stat(url, found.st_size, f"{found.st_size}-{found.st_mtime_ns} {found.st_ctime_ns} {found.st_ino}")


def _check_unchanged(url: str, version: str, current_version: str) -> None:
    """Raises if the file was changed or touched between `version` and `current_version`.

    A different inode alone does not count, since FUSE and SMB mounts number files anew on each machine.
    """
    stable, change_time, inode = version.split()
    stable_now, change_time_now, inode_now = current_version.split()
    if stable != stable_now or (change_time != change_time_now and inode != inode_now):
        raise SourceChanged(url)
    if change_time != change_time_now:
        raise StorageError(
            f"{url} was touched during the run. A new hard link or owner looks like new content that kept its size and "
            "modification time. Run the same command again."
        )


def _temporary_beside(url: str) -> str:
    folder, name = os.path.split(url)
    return os.path.join(folder, f"{_TEMPORARY_PREFIX}{name}-{uuid.uuid4().hex}")


@contextmanager
def _replacing(url: str, *, durable: bool = True) -> Iterator[str]:
    """Yields a temporary path to write to. It is renamed to `url` if the block succeeds, and deleted if not."""
    temporary = _temporary_beside(url)
    with _translate_errors(url):
        _make_folder(os.path.dirname(url), durable=durable)
        try:
            yield temporary
            os.replace(temporary, url)
        except BaseException:
            with suppress(OSError):
                os.remove(temporary)
            raise
        if durable:
            _sync_folder(os.path.dirname(url))


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Locks a folder against other runs. The kernel releases the lock if the process dies, so it cannot go stale.

    The folder is created if necessary, and exists for as long as the lock is held.
    """
    with _translate_errors(folder):
        for _ in range(_MAX_FOLDER_TRIES):
            with suppress(FileNotFoundError):
                _make_folder(folder)
            with ExitStack() as held:
                if _lock_if_still_there(folder, held):
                    yield
                    return
        raise FileNotFoundError


def _lock_if_still_there(folder: str, held: ExitStack) -> bool:
    """Locks `folder` until `held` closes. Returns False if another run removed the folder first."""
    import fcntl  # Windows lacks it.

    with suppress(FileNotFoundError):
        descriptor = os.open(folder, os.O_RDONLY)
        held.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return os.path.samestat(os.fstat(descriptor), os.stat(folder))
    return False


def _make_folder(folder: str, *, durable: bool = True) -> None:
    """Like `os.makedirs`. If `durable`, each new folder's parent is synced, so that it survives a power cut."""
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent, durable=durable)
        for tries_left in reversed(range(_MAX_FOLDER_TRIES)):
            try:
                os.makedirs(folder, exist_ok=True)
                break
            except (FileNotFoundError, FileExistsError):
                # Another run removed the empty parent, or the folder itself just after `mkdir` had met it.
                if not tries_left:
                    raise
        if durable:
            _sync_folder(parent)


def _link(source: str, target: str) -> bool:
    """Gives a file a second name, and returns whether this file system can.

    That moves no bytes and, unlike a rename, leaves the source for a concurrent run.
    """
    try:
        try:
            os.link(source, target)
        except FileExistsError:
            if not os.path.samefile(source, target):
                temporary = _temporary_beside(source)
                try:
                    os.link(source, temporary)
                    os.replace(temporary, target)
                finally:
                    with suppress(FileNotFoundError):
                        os.remove(temporary)
    except FileNotFoundError:
        raise
    except OSError:  # No hard links here, or the target is on another file system.
        return False
    return True


def _sync_file_system(folder: str) -> None:
    """Flushes all that was written to the folder's file system, in one call for any number of files."""
    if sys.platform != "linux":
        os.sync()
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)


def _sync_file(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot.
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    """Turns the system's errors into ours, with the file's name and advice."""
    try:
        yield
    except EOFError as error:
        raise too_short(url) from error
    except FileNotFoundError as error:
        raise NotFound(f"{url} does not exist.") from error
    except OSError as error:
        if error.errno in (None, errno.ENOMEM, errno.EMFILE, errno.ENFILE):  # Not this file's fault.
            if out_of_resources := shortage(error):
                raise out_of_resources from error
            raise
        advice = "Check the path and its permissions."
        if error.errno in NO_SPACE:
            advice = "Free some space and run the same command again: it carries on where it stopped."
        elif error.errno in (errno.EIO, errno.ESTALE):
            advice = "Check the disk or the mount, and run the same command again."
        raise StorageError(f"{error.filename or url}: {error.strerror}. {advice}") from error
