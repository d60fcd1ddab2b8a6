"""Finds the folders of a source that hold no member. One may be a class without images, which keeps its number."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.sources import names


def among(folders: Iterable[str], member_names: pa.Array | pa.ChunkedArray) -> tuple[str, ...]:
    """Those of `folders`, and of the folders above them, in which no member lies at any depth, sorted.

    Paths have no slash at the end. What macOS or Windows leaves in a folder does not fill it, but shows that it exists.
    """
    is_left_by_browsing = pc.match_substring_regex(member_names, names.LEFT_BY_BROWSING.pattern)
    known = _with_parents([*folders, *folders_of(member_names.filter(is_left_by_browsing))])
    if not known:
        return ()
    filled = _with_parents(folders_of(member_names.filter(pc.invert(is_left_by_browsing))))
    return tuple(sorted(folder for folder in known - filled if not names.is_junk(folder + "/")))


def folders_of(member_names: pa.Array | pa.ChunkedArray) -> list[str]:
    """The distinct folders that these members lie in. Arrow does it, since there may be millions of members."""
    nested = member_names.filter(pc.match_substring(member_names, "/"))
    return pc.unique(pc.list_element(pc.split_pattern(nested, "/", max_splits=1, reverse=True), 0)).to_pylist()


def _with_parents(folders: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in folders:
        while folder and folder not in found:
            found.add(folder)
            folder = folder.rpartition("/")[0]
    return found
