"""What `--input` names: archives, archives split into pieces, and loose files."""

import hashlib
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice, pairwise

from beam_pipeline import storage
from beam_pipeline.base import split_names
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.dataset import layout
from beam_pipeline.errors import DataError
from beam_pipeline.sources import braces, loose, names
from beam_pipeline.sources.containers import registry
from beam_pipeline.storage import Stat, urls

_PIECE = re.compile(r"(?P<whole>.*)\.(?:part[-_.]?(?P<part>[a-z]{2,4}|\d+)|(?P<digits>\d{3}))$")
# A sample of an input's content is a hash of short byte ranges.
_MIN_SAMPLE_RANGES, _MAX_SAMPLE_RANGES = 4, 256
_SAMPLE_RANGE_BYTES = 4 << 10
_DOWNLOAD_HEAD_BYTES = 8 << 10


@dataclass(frozen=True)
class Source:
    """One input, pinned to what it was when the build began: an archive, or a set of loose files."""

    name: str
    # Identifies the input in the fingerprint. On a disk it has only sizes and modification times.
    version: str
    size: int
    # An archive's pieces. Without any, `name` is a folder, a glob or one image.
    pieces: tuple[Stat, ...] = ()
    # Tells whether unfinished work may be reused. It changes whenever a file is replaced, even by a copy of itself.
    stamp: str = ""
    # A hash of a little of the content. It tells apart files that have the same size and modification time.
    sample: str = ""
    # Its files inside the output folder, by their paths there. Images are left out: no build writes any.
    in_output: tuple[str, ...] = ()
    # For loose files: the splits that it has folders for.
    splits: tuple[str, ...] = ()


def resolve(inputs: Sequence[str], output: str) -> tuple[Source, ...]:
    """The sources that `inputs` name, in order and each once, pinned to what they are now. It writes nothing.

    Braces and globs are expanded, and the pieces of one archive become one source. Files in `output` are left out.
    Raises `DataError` if an input names nothing, or if a piece is missing.
    """
    given = [url for pattern in inputs for url in _expand(pattern)]
    found = list(chain.from_iterable(ordered_map(lambda url: _find(url, output), given)))
    archives = as_archives(item for item in found if isinstance(item, Stat))
    # An archive takes the place of its first piece, and its other pieces drop out.
    by_first_piece = {archive.pieces[0].url: archive for archive in archives}
    sources = [by_first_piece.get(item.url) if isinstance(item, Stat) else item for item in found]
    distinct = list(dict.fromkeys(source for source in sources if source))

    def sampled(source: Source) -> Source:
        if not source.pieces:
            return source
        # A thousand archives must not take a thousand times as long as one.
        sample = _sample(source.pieces, max(_MIN_SAMPLE_RANGES, _MAX_SAMPLE_RANGES // len(distinct)))
        return replace(source, sample=sample, in_output=_in_output(source.pieces, output))

    return tuple(ordered_map(sampled, distinct))


def exists(pattern: str, output: str) -> bool:
    """Whether an input names at least one file, and with braces, whether each of its names does."""
    return all(
        storage.stat(url) or (not urls.is_web(url) and loose.find(url, output).files) for url in _expand(pattern)
    )


def as_archives(files: Iterable[Stat]) -> list[Source]:
    """A source for each archive among `files`. Pieces such as `a.partaa` and `a.partab` make one."""
    # A whole file `a` is another archive than `a.001` and `a.002`, so the key says whether it comes in pieces.
    groups: dict[tuple[str, bool], dict[int, Stat]] = {}
    for file in files:
        if piece := _PIECE.match(urls.display(file.url)):
            key, number = (piece["whole"], True), _piece_number(piece["part"] or piece["digits"])
        else:
            key, number = (file.url, False), 0
        other = groups.setdefault(key, {}).setdefault(number, file)
        if other.url != file.url:
            raise DataError(f"{urls.display(file.url)} and {urls.display(other.url)} are the same piece. Pass one.")
    return [_archive(name, numbered) for (name, _), numbered in groups.items()]


def whole_name(name: str) -> str:
    """The archive that a piece belongs to, or the name itself."""
    return piece["whole"] if (piece := _PIECE.match(name)) else name


def version_of(files: Iterable[Stat]) -> str:
    """The `Source.version` of loose files. `.DS_Store` and the like do not count."""
    return _hashed([(file.url, file.stable_version) for file in _without_browsing_files(files)])


def version_with_all_files(source: Source, output: str) -> str:
    """A folder's version as output revision 1 took it."""
    return _hashed([(file.url, file.stable_version) for file in loose.find(source.name, output).files])


def folder_with_images(name: str) -> str | None:
    """The folder of a file that is an image, or that of its members if it is an archive. None for any other file."""
    if names.is_hidden(name) or names.is_junk(name):
        return None
    if names.is_image(name):
        return names.folder(name)
    # CIFAR's batches, such as `train.bin`, have their own rule for splits.
    is_a_folder = registry.is_archive(name) and not registry.numbers_entries(name)
    return registry.archive_stem(name) + "/" if is_a_folder else None


def _expand(pattern: str) -> list[str]:
    """Braces in the name of a file that exists are just part of its name."""
    return [pattern] if os.path.exists(pattern) else braces.expand(pattern)


def _in_output(files: Iterable[Stat], output: str) -> tuple[str, ...]:
    """The paths of those files that lie in the output. An image goes by the listing that would name it."""
    as_listed = (
        file.url.rsplit("/", 2)[0] + layout.LISTING_SUFFIX if names.is_image(file.url) else file.url for file in files
    )
    return tuple(sorted(urls.paths_below(output, set(as_listed))))


def _stamp(files: Iterable[Stat]) -> str:
    return _hashed([(file.url, file.version) for file in files])


def _without_browsing_files(files: Iterable[Stat]) -> list[Stat]:
    return [file for file in files if not names.is_left_by_browsing(file.url)]


def _hashed(versions: Sequence[tuple[str, str]]) -> str:
    state = hashlib.sha256()
    for url, version in versions:
        state.update(os.fsencode(f"{url}\0{version}\0"))
    return f"{len(versions)} files, {state.hexdigest()[:16]}"


def _find(url: str, output: str) -> Sequence[Stat | Source]:
    """What one URL names: files that are archives or pieces of them, or else one source of loose files."""
    file = storage.stat(url)
    if file and (urls.is_web(url) or not names.is_image(url)):
        return [file]
    if urls.is_web(url):
        raise DataError(_nothing_at(url))
    found = loose.find(url, output)
    counted = _without_browsing_files(found.files)
    if not counted:
        raise DataError(_nothing_at(url))
    is_glob = bool(loose.WILDCARD.search(url)) and not os.path.isdir(url)
    if is_glob and not any(names.is_image(file.url) for file in found.files):
        return counted
    return [
        Source(
            name=url,
            version=version_of(counted),
            size=sum(file.size for file in counted),
            stamp=_stamp([*counted, *(Stat(folder, 0) for folder in found.empty_folders)]),
            sample=_sample(counted, _MAX_SAMPLE_RANGES),
            in_output=_in_output(counted, output),
            splits=_splits_among(found),
        )
    ]


def _splits_among(found: loose.LooseFiles) -> tuple[str, ...]:
    paths = (file.url[len(found.root) :] for file in found.files)
    return tuple(sorted(set(split_names.of_folders(set(filter(None, map(folder_with_images, paths)))).values())))


def _nothing_at(url: str) -> str:
    """The error for an input that names no file."""
    if os.path.exists(url):
        return f"{url} holds no files." if os.path.isdir(url) else f"{url} is not a regular file or a folder."
    if urls.is_web(url) or not (wildcard := loose.WILDCARD.search(url)):
        return f"{urls.display(url)} does not exist. Check --input."
    root = url[: wildcard.start()].rpartition("/")[0] or "/"
    there = [file.url[len(root) :].lstrip("/") for file in islice(storage.store(root).walk(root), 3)]
    return f"No file matches {url}. " + (f"{root} holds {', '.join(there)}." if there else f"{root} holds no files.")


def _piece_number(suffix: str) -> int:
    """A piece's place in its archive. `split` counts in letters: aa is 0, ab is 1, and ba is 26."""
    if suffix.isdigit():
        return int(suffix)
    number = 0
    for letter in suffix:
        number = 26 * number + ord(letter) - ord("a")
    return number


def _archive(name: str, numbered: dict[int, Stat]) -> Source:
    """The source for an archive's pieces, given by number. Raises `DataError` if there is a gap."""
    offset = 0
    for before, after in pairwise(sorted(numbered)):
        offset += numbered[before].size
        if after != before + 1:
            raise DataError(
                f"{name}: a piece is missing at byte {offset:,}, between {urls.base_name(numbered[before].url)} "
                f"and {urls.base_name(numbered[after].url)}. Pass every piece to --input."
            )
    pieces = tuple(numbered[number] for number in sorted(numbered))
    version = ", ".join(f"{piece.size} bytes, version {piece.stable_version or 'unknown'}" for piece in pieces)
    shown = name if len(pieces) > 1 else urls.display(pieces[0].url)
    return Source(shown, version, sum(piece.size for piece in pieces), pieces, _stamp(pieces))


def _sample(files: Sequence[Stat], count: int) -> str:
    """A hash of `count` short ranges, evenly spread over the files as if they were joined.

    It is empty for objects in a bucket, whose generation or ETag changes with their content.
    Manifests store it, so the same files must give the same hash in every release.
    """
    if urls.is_web(files[0].url):
        from beam_pipeline.storage import web

        # Only the first bytes, since not every web server supports ranges.
        ranges = [Cursor(web.download(file, _DOWNLOAD_HEAD_BYTES)).read(_DOWNLOAD_HEAD_BYTES) for file in files]
    elif urls.is_local(files[0].url):
        ranges = list(_spread_ranges(files, count))
    else:
        return ""
    return hashlib.sha256(b"".join(ranges)).hexdigest()[:16]


def _spread_ranges(files: Sequence[Stat], count: int) -> Iterator[bytes]:
    starts = list(accumulate((file.size for file in files), initial=0))
    total = starts[-1]
    positions = {total * step // count for step in range(count)} if total else set()
    for position in sorted(positions):
        number = bisect_right(starts, position) - 1
        file, offset = files[number], position - starts[number]
        if os.access(file.url, os.R_OK):  # The build may not need this file. If it does, it says so.
            yield storage.DISK.read(file.url, offset, min(_SAMPLE_RANGE_BYTES, file.size - offset), file.version)
