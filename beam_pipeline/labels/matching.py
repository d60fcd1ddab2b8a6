"""Finding the member that a name in a list stands for."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.texts import Mask, Numbers, Texts
from beam_pipeline.sources import names

# The rules of matching, as the summary words them.
BY_PATH, BY_SUFFIX, BY_STEM = "path", "path suffix", "name without extension or case"
# With more images of one name than this, what a search among them finds is kept.
_MAX_SEARCHED = 8
# Hugging Face adds the wnid to ImageNet's names: ILSVRC2012_val_00000001_n01751748.JPEG.
_WNID_AT_THE_END = re.compile(r"(?<=[^/])_n\d{8}$", re.ASCII)

# The numbers of members, and the rule by which they were found.
_Found: TypeAlias = tuple[Sequence[int], str]
_Test: TypeAlias = Callable[[str, str], bool]


class _Preference(NamedTuple):
    """Which members a name means if it fits several."""

    included: bool
    split: str | None


class _Index:
    """Finds rows by the hash of a key, in 8 bytes a row. A few of those that it finds may have another key.

    It keeps the array of hashes that it is given, and writes over it.
    """

    def __init__(self, hashes: Numbers) -> None:
        # Each row's number takes the place of the last bits of its hash.
        self._number_bits = (1 << len(hashes).bit_length()) - 1
        self._entries = hashes
        self._entries &= ~self._number_bits
        self._entries |= np.arange(len(hashes))
        self._entries.sort()

    def find(self, key: str) -> list[int]:
        """The rows that may have this key, in ascending order."""
        entries, bits = self._entries.data, self._number_bits
        start, stop = bisect_left(entries, hash(key) & ~bits), bisect_right(entries, hash(key) | bits)
        return [entry & bits for entry in entries[start:stop]]

    def find_all(self, keys: Iterable[str]) -> tuple[Numbers, Numbers]:
        """For each key: how many rows may have it, and the first of them. That is any row if there is none."""
        hashes = np.fromiter(map(hash, keys), np.int64)
        order, starts, stops = np.argsort(hashes), np.empty_like(hashes), np.empty_like(hashes)  # Sorted is quicker.
        starts[order] = np.searchsorted(self._entries, hashes[order] & ~self._number_bits)
        stops[order] = np.searchsorted(self._entries, hashes[order] | self._number_bits, "right")
        return stops - starts, self._entries.take(starts, mode="clip") & self._number_bits


class Matcher:
    """Looks names up among the members: by path, then by a path suffix, then without the extension or the case.

    `included` tells whether --include takes a member. The indexes for suffixes are made when first needed.
    """

    def __init__(self, member_names: Texts, included: Callable[[str], bool]) -> None:
        self._names, self._included = member_names, included
        self._by_path = _Index(member_names.hashes())
        slashes = pc.unique(pc.count_substring(member_names.array, "/")).to_pylist()
        self._depths = sorted((count + 1 for count in slashes), reverse=True)
        # For each number of path parts, the members by the `_key` of that many last parts.
        self._by_suffix: dict[int, _Index] = {}
        # Where class folders reuse file names, one name fits an image in each. Those are gone through only once.
        self._cached: dict[tuple[str, str, _Preference, bool], _Found | None] = {}

    def find_obvious(self, given: Sequence[str], beside: str) -> tuple[Numbers, Mask]:
        """What `find` gives for each name that is one member's path, or the end of it, and fits no other in any way.

        Returns the members, with -1 for every other name; and whether each was found `BY_PATH`, or else `BY_SUFFIX`.
        """
        wanted = np.array(list(map(names.clean, given)), object)
        members, rows = np.full(len(wanted), -1), np.flatnonzero((wanted != "") & bool(self._depths))

        def settle(rows: Numbers, index: _Index, keys: Iterable[str], fits: Iterable[str], test: _Test) -> Numbers:
            """Gives each row its only candidate, if that passes the test. Returns the rows without any candidate."""
            counts, first = index.find_all(keys)
            is_right = (counts == 1) & np.fromiter(map(test, self._names.at(first), fits), bool)
            members[rows[is_right]] = first[is_right]
            return rows[counts == 0]

        for folder in dict.fromkeys((beside, "")):
            paths = folder + wanted[rows]
            rows = settle(rows, self._by_path, paths, paths, str.__eq__)
        is_by_path = members >= 0
        depths = np.array([name.count("/") + 1 for name in wanted[rows]], np.int64)
        for depth in np.unique(depths[depths < max(self._depths, default=0)]).tolist():
            ends = wanted[rows[depths == depth]]
            settle(rows[depths == depth], self._index(depth), map(_key, ends), "/" + ends, str.endswith)
        return members, is_by_path

    def find(self, given: str, beside: str = "", *, narrow: bool = True, split: str | None = None) -> _Found:
        """The numbers of the members that fit `given` best, and the rule. More than one means that it is ambiguous.

        `beside` is a folder that the name may be relative to. With `narrow`, members that --include does not take
        cannot make a name ambiguous. Nor can those outside the folders of the `split` that the name is listed for.
        """
        name = names.clean(given)
        for path in (beside + name, name):
            if same := [number for number in self._by_path.find(path) if self._names[number] == path]:
                return same[-1:], BY_PATH
        if found := self._ending_in(name, beside, _Preference(narrow, split), is_whole_path=False):
            return found
        # The list may hold longer paths than the source, such as those of the machine that it was made on.
        parts = name.split("/")
        for end in ("/".join(parts[-depth:]) for depth in self._depths if depth < len(parts)):
            if found := self._ending_in(end, "", _Preference(narrow, split), is_whole_path=True):
                return found
        return (), ""

    def knows(self, given: str) -> bool:
        """Whether a text is the name of an image, by any of the rules."""
        return bool(given) and any(names.is_image(self._names[number]) for number in self.find(given)[0][:9])

    def _ending_in(self, name: str, beside: str, prefer: _Preference, is_whole_path: bool) -> _Found | None:
        """The best of the members whose paths end in `name`, or are all of it. None if there is no such member."""
        key = name, beside, prefer, is_whole_path
        if key in self._cached:
            return self._cached[key]
        candidates = fitting = self._candidates(name.split("/"))
        if is_whole_path:
            fitting = [number for number in candidates if self._names[number].count("/") == name.count("/")]
        found = self._best(fitting, name, beside, prefer) if fitting else None
        if len(candidates) > _MAX_SEARCHED:
            self._cached[key] = found
        return found

    def _best(self, candidates: Sequence[int], name: str, beside: str, prefer: _Preference) -> _Found:
        """Those candidates that fit by the strictest rule that any of them meets, and that rule."""
        if len(candidates) == 1 and names.is_image(found := self._names[candidates[0]]) and "_n" not in name.lower():
            return candidates, BY_SUFFIX if f"/{found}".endswith(f"/{name}") else BY_STEM
        images = [number for number in candidates if names.is_image(self._names[number])]
        # From the strictest comparison to the loosest. Only the exact one may find a member that is no image.
        for fold in (str, _caseless, names.without_image_extension, _caseless_stem):
            is_exact = fold is str
            folded = {number: fold(self._names[number]) for number in (candidates if is_exact else images)}
            fitting = [number for number, other in folded.items() if f"/{other}".endswith(f"/{fold(name)}")]
            if fitting:
                whole_path = [number for number in fitting if folded[number] == fold(beside + name)]
                return whole_path or self._narrowed(fitting, prefer), BY_SUFFIX if is_exact else BY_STEM
        fitting = [x for x in images if f"/{_key(self._names[x])}".endswith(f"/{_caseless_stem(name)}")]
        return (self._narrowed(fitting, prefer), BY_STEM) if fitting else ((), "")

    def _narrowed(self, fitting: list[int], prefer: _Preference) -> list[int]:
        """The members that fit and count. If --include takes none, it does not matter which is meant."""
        if prefer.split:
            fitting = [
                x for x in fitting if prefer.split in split_names.splits_in(names.folder(self._names[x]))
            ] or fitting
        included = [number for number in fitting if self._included(self._names[number])]
        if not included:
            return fitting[:1]
        return included if prefer.included else fitting

    def _candidates(self, parts: list[str]) -> Sequence[int]:
        """The members whose paths end in these parts, whatever their case, image extension and added wnid."""
        depth = len(parts)
        if not self._depths or depth > self._depths[0]:
            return ()
        key = _key("/".join(parts))
        return [x for x in self._index(depth).find(key) if _key_of_end(depth, self._names[x]) == key]

    def _index(self, depth: int) -> _Index:
        if depth not in self._by_suffix:
            self._by_suffix[depth] = _Index(self._names.hashes(partial(_key_of_end, depth)))
        return self._by_suffix[depth]


def _key_of_end(depth: int, name: str) -> str:
    return _key("/".join(name.rsplit("/", depth)[-depth:]))


def _caseless(name: str) -> str:
    # macOS stores an accented letter as two characters, and most editors as one.
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def _caseless_stem(name: str) -> str:
    return _caseless(names.without_image_extension(name))


def _key(name: str) -> str:
    stem = _caseless_stem(name)
    return _WNID_AT_THE_END.sub("", stem) if stem[-10:-8] == "_n" else stem
