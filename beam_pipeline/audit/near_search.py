"""Finds the pictures whose perceptual hashes differ in at most 31 of 256 bits, among millions.

It is a multi-index search. A hash is 16 pieces of 16 bits. If two differ in at most 31 bits, one of those pieces
differs in at most one. So for each piece in turn, the hashes are sorted into 65,536 buckets by its value, and each is
compared only with those in its own bucket and in the 16 that are one bit away.

It joins copies in a union-find forest as it goes, so that many copies of one picture do not give every pair. faiss
would return all pairs, and be a further dependency.

Thumbnails confirm a pair, and are four fifths of a signature. So a first search has the hashes alone, and a second one
has the whole signatures of the pictures that the first has paired.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.base.texts import Numbers
from beam_pipeline.imaging.jit import compiled
from beam_pipeline.imaging.phash import SIGNATURE

MAX_DISTANCE = 31

_PIECES, _PIECE_BITS = 16, 16
_NO_BIT_OR_ONE = (0, *(1 << bit for bit in range(_PIECE_BITS)))
# In grey levels of 255. Copies of the sample images differ by under 3 on average, and different ones by over 12.
_MAX_THUMBNAIL_DIFFERENCE = 8
# A thumbnail with a lower standard deviation is too plain to be told from another by its hash.
_MIN_SPREAD = 4.0
# A bucket has 20 hashes on average at the size of ImageNet.
_CROWDED = 100
_MAX_THREADS = 4
# A thread holds both hashes of each picture in sorted order, with their numbers, and a forest.
_THREAD_BYTES_PER_PICTURE, _MAX_BYTES_OF_THREADS = 76, 2_200_000_000

Signatures = NDArray[Any]
Hashes = NDArray[np.uint64]


def search(read: Callable[[], Iterable[Signatures]], count: int) -> tuple[tuple[Numbers, Numbers], Numbers]:
    """Returns pairs of numbers that connect all near copies, also mirrored ones; and the blank pictures' numbers.

    `read` yields the signatures of all `count` pictures, in pieces. The pairs are not all pairs: their count grows only
    linearly with that of the copies. Blank pictures are in none.
    """
    is_blank = np.concatenate([_spreads(piece["thumbnail"].copy()) < _MIN_SPREAD for piece in read()])
    is_paired = np.zeros(count, bool)
    for ends in _links(*_gather(read(), ~is_blank, "hash", "mirrored")):
        is_paired[np.flatnonzero(~is_blank)[ends]] = True
    one, other = _links(*_gather(read(), is_paired, "hash", "mirrored", "thumbnail"))
    paired = np.flatnonzero(is_paired)
    return (paired[one], paired[other]), np.flatnonzero(is_blank)


def _gather(pieces: Iterable[Signatures], is_wanted: NDArray[np.bool_], *fields: str) -> list[NDArray[Any]]:
    """An array for each of these fields of the wanted signatures."""
    arrays = [np.empty(np.count_nonzero(is_wanted), SIGNATURE[field]) for field in fields]
    seen = kept = 0
    for piece in pieces:
        wanted = piece[is_wanted[seen : seen + len(piece)]]
        for array, field in zip(arrays, fields, strict=True):
            array[kept : kept + len(wanted)] = wanted[field]
        seen, kept = seen + len(piece), kept + len(wanted)
    return arrays


def _links(hashes: Hashes, mirrored_hashes: Hashes, thumbnails: Any = None) -> tuple[Numbers, Numbers]:
    """Pairs of places in these arrays that connect all near copies among them."""
    count = len(hashes)
    if thumbnails is None:
        thumbnails = np.empty((count, 0, 0), np.uint8)  # Any two of these are alike.

    def search_by(piece: int) -> tuple[Numbers, Numbers]:
        parents = np.arange(count, dtype=np.int32)
        plain = _thinned(*_buckets(hashes, piece), thumbnails, parents)
        _join_near(*plain, *plain, thumbnails, False, parents)
        mirrored = _thinned(*_buckets(mirrored_hashes, piece), thumbnails, parents)
        _join_near(*plain, *mirrored, thumbnails, True, parents)
        del plain, mirrored
        joined = np.flatnonzero(parents != np.arange(count)).astype(np.int32)
        return joined, parents[joined]

    threads = min(_MAX_THREADS, core_count(), _MAX_BYTES_OF_THREADS // (_THREAD_BYTES_PER_PICTURE * count + 1))
    pairs = np.empty(0, np.int64)
    for one, other in ordered_map(search_by, range(_PIECES), threads):
        # Most pieces find the same pairs. Each is kept once, as one number.
        pairs = np.concatenate([pairs, one.astype(np.int64) << 32 | other])
        pairs.sort(kind="stable")  # This kind merges the two sorted runs.
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return pairs >> 32, pairs & 0xFFFFFFFF


def _buckets(hashes: Hashes, piece: int) -> tuple[Hashes, Numbers, Numbers]:
    """The hashes sorted by one piece, so that a bucket lies together in memory; their numbers; where buckets start."""
    keys = hashes.view("<u2")[:, piece].copy()
    starts = np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=1 << _PIECE_BITS))])
    in_order = np.argsort(keys, kind="stable").astype(np.int32)
    return hashes[in_order], in_order, starts


@intrinsic
def _bits_set(typing_context: Any, word: Any) -> Any:
    """The processor's popcount instruction, which Numba has no function for."""
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@compiled
def _join_near(
    hashes: Any,
    numbers: Any,
    starts: Any,
    other_hashes: Any,
    other_numbers: Any,
    other_starts: Any,
    thumbnails: Any,
    is_mirrored: bool,
    parents: Any,
) -> None:
    """Joins, in the forest `parents`, each picture with the near ones in the buckets around its own."""
    for bucket in range(1 << _PIECE_BITS):
        for flipped in _NO_BIT_OR_ONE:
            other = bucket ^ flipped
            if other < bucket and not is_mirrored:  # That pair of buckets was already compared.
                continue
            for at in range(starts[bucket], starts[bucket + 1]):
                a, b, c, d = hashes[at, 0], hashes[at, 1], hashes[at, 2], hashes[at, 3]
                for there in range(other_starts[other], other_starts[other + 1]):
                    distance = _bits_set(a ^ other_hashes[there, 0]) + _bits_set(b ^ other_hashes[there, 1])
                    if distance > MAX_DISTANCE:
                        continue
                    distance += _bits_set(c ^ other_hashes[there, 2]) + _bits_set(d ^ other_hashes[there, 3])
                    if distance <= MAX_DISTANCE:
                        _join_if_alike(numbers[at], other_numbers[there], thumbnails, is_mirrored, parents)


@compiled
def _thinned(hashes: Any, numbers: Any, starts: Any, thumbnails: Any, parents: Any) -> tuple[Any, Any, Any]:
    """Shrinks the buckets in place: in a crowded one, a picture's copies are joined to it and removed.

    Otherwise the time would grow with the square of their number.
    """
    new_starts, count = np.zeros_like(starts), 0
    for bucket in range(1 << _PIECE_BITS):
        is_crowded = starts[bucket + 1] - starts[bucket] > _CROWDED
        for at in range(starts[bucket], starts[bucket + 1]):
            if is_crowded and _joins_any(at, range(new_starts[bucket], count), hashes, numbers, thumbnails, parents):
                continue
            hashes[count], numbers[count] = hashes[at], numbers[at]
            count += 1
        new_starts[bucket + 1] = count
    return hashes[:count], numbers[:count], new_starts


@compiled
def _joins_any(at: int, others: range, hashes: Any, numbers: Any, thumbnails: Any, parents: Any) -> bool:
    """Joins the picture at this place in the buckets to the first of the others that it is a copy of, if any."""
    for there in others:
        distance = 0
        for word in range(hashes.shape[1]):
            distance += _bits_set(hashes[at, word] ^ hashes[there, word])
        if distance <= MAX_DISTANCE and _join_if_alike(numbers[there], numbers[at], thumbnails, False, parents):
            return True
    return False


@compiled
def _join_if_alike(one: int, other: int, thumbnails: Any, is_mirrored: bool, parents: Any) -> bool:
    """Puts two pictures into one tree if their thumbnails confirm them as copies. Returns whether they are in one."""
    root, other_root = _root(parents, one), _root(parents, other)
    if root == other_root:
        return True
    side, difference = thumbnails.shape[1], np.int64(0)
    for y in range(side):
        for x in range(side):
            other_x = side - 1 - x if is_mirrored else x
            difference += abs(np.int64(thumbnails[one, y, x]) - np.int64(thumbnails[other, y, other_x]))
    if difference > _MAX_THUMBNAIL_DIFFERENCE * side * side:
        return False
    parents[max(root, other_root)] = min(root, other_root)
    return True


@compiled
def _root(parents: Any, number: int) -> int:
    while parents[number] != number:
        parents[number] = parents[parents[number]]
        number = parents[number]
    return number


@compiled
def _spreads(thumbnails: Any) -> Any:
    """Each thumbnail's standard deviation. NumPy's would copy them all as floats."""
    spreads = np.empty(len(thumbnails))
    for number in range(len(thumbnails)):
        spreads[number] = thumbnails[number].std()
    return spreads
