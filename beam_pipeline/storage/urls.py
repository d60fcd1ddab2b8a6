"""Paths and URLs as text. Only resolving a symbolic link looks at the disk."""

import os
import re
from collections.abc import Iterable
from functools import cache

from beam_pipeline.errors import UsageError

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


def scheme(url: str) -> str:
    """The URL's scheme in lower case, such as "gs", or "" for a path on a disk."""
    match = _SCHEME.match(url)
    return match[1].lower() if match else ""


def is_local(url: str) -> bool:
    return not scheme(url)


def is_web(url: str) -> bool:
    return scheme(url) in ("http", "https")


def normalise(location: str | os.PathLike[str]) -> str:
    """An absolute path or a URL, without a slash at the end, that means the same on every worker. Raises UsageError."""
    url = os.fspath(location)
    if not url or "\0" in url:
        raise UsageError(f"{url!r} is not a path.")
    if scheme(url) == "file":
        url = url[len("file://") :]
    if is_local(url):
        return os.path.abspath(os.path.expanduser(url))
    if is_web(url):
        return url
    if scheme(url) not in ("gs", "s3"):
        raise UsageError(f"{url}: {scheme(url)}:// is not supported. Use a path, gs://, s3:// or https://.")
    return f"{scheme(url)}://{url.partition('://')[2].rstrip('/')}"


def join(folder: str, *names: str) -> str:
    """Joins with forward slashes, on every system."""
    return "/".join([folder.rstrip("/"), *names])


def display(url: str) -> str:
    """The URL without the password or signature that a web URL may carry, for messages and manifests."""
    if not is_web(url):
        return url
    without_query = re.split(r"[?#]", url)[0]
    return re.sub(r"//[^/@]*@", "//", without_query, count=1)


def base_name(url: str) -> str:
    """The last part of the path, without a web URL's query."""
    return display(url).rpartition("/")[2]


def real(url: str) -> str:
    """The path without links, which need not exist. A bucket's URL stays as it is."""
    return os.path.realpath(url) if is_local(url) else url


def paths_below(folder: str, files: Iterable[str]) -> set[str]:
    """The paths, relative to `folder`, of those `files` that are inside it once links are resolved."""
    start, real_folder = join(real(folder), ""), cache(real)

    def real_file(url: str) -> str:
        parent, _, name = url.rpartition("/")
        return real(url) if os.path.islink(url) else join(real_folder(parent or "/"), name)

    return {path.removeprefix(start) for path in map(real_file, files) if path.startswith(start)}
