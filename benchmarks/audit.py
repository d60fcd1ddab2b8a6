"""`audit` at the size of ImageNet, on a dataset that has an index and hashes, and no images."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from beam_pipeline import storage
from beam_pipeline.audit import hashing
from beam_pipeline.base.checksums import crc32c
from beam_pipeline.config.settings import Hashing
from beam_pipeline.dataset import index, layout, manifest
from beam_pipeline.dataset.manifest import SIDE_FILE, Block, File, file_of
from beam_pipeline.imaging import phash
from benchmarks.harness import CORES, measure, ours, print_table, work_folder, write_validation_tar

BLOCK = 1250
VALIDATION_SHARE = 26
PLANTED = 1000
# The planted faults make it exit with 1.
COMMAND = ["sh", "-c", '"$@"; test $? -le 1', "-", sys.executable, "-m", "beam_pipeline"]


def written(folder: Path, path: str, kind: str, pieces: Iterator[tuple[bytes, int, int]]) -> File:
    """From each block's bytes, first position and number of examples."""
    blocks = []
    with storage.DISK.create(str(folder / path)) as sink:
        for data, first, count in pieces:
            sink.write(data)
            blocks.append(Block(0, len(data), crc32c(data), first, count))
    return file_of(path, kind, blocks)


def write_split(folder: Path, like: manifest.Manifest, split: str, hashes: np.ndarray, signatures: np.ndarray) -> None:
    starts = range(0, len(hashes), BLOCK)
    counts = {start: min(BLOCK, len(hashes) - start) for start in starts}

    def rows(start: int) -> bytes:
        positions = range(start, start + counts[start])
        return index.format_rows(
            index.Row(at, f"n{at % 1000:08d}/{split}_{at:08d}.JPEG", at % 1000) for at in positions
        )

    lines = ("".join(f"{row.tobytes().hex()}\n" for row in hashes[at : at + BLOCK]).encode() for at in starts)
    files = (
        # They need not exist, since their hashes do.
        *(file_of(f"{split}-{at}", "shard", [Block(0, len(hashes) + at, at, at, counts[at])]) for at in starts),
        written(folder, layout.index(split), "index", ((rows(at), at, counts[at]) for at in starts)),
        written(folder, layout.source_hashes(split), SIDE_FILE, ((data, 0, 0) for data in lines)),
    )
    described = replace(like, split=split, count=len(hashes), class_count=1000, classes=(), files=files)
    storage.write(str(folder / layout.manifest(split)), manifest.serialise(described))
    pieces = hashing.pieces_of(Hashing(str(folder), split, "tfrecord", hashing.NEAR), str(folder / layout.AUDIT))
    for piece, start in zip(pieces, starts, strict=True):
        hashing.store(piece, signatures[start : start + BLOCK].tobytes())


def write_dataset(
    folder: Path, like: manifest.Manifest, count: int, copies: int, *, are_exact: bool, pairs: int = 0
) -> None:
    """Random hashes, with `PLANTED` exact leaks, as many near ones, and `copies` copies of one train image.

    As many as `pairs` other train images get one exact copy each.
    """
    random, in_validation = np.random.default_rng(0), count // VALIDATION_SHARE
    hashes = random.integers(0, 256, (count, 32), np.uint8)
    signatures = np.frombuffer(bytearray(random.bytes(count * phash.SIGNATURE.itemsize)), phash.SIGNATURE)
    hashes[:PLANTED] = hashes[-2 * PLANTED : -PLANTED]
    signatures[: 2 * PLANTED] = signatures[-2 * PLANTED :]
    signatures["hash"][PLANTED : 2 * PLANTED] ^= np.uint64(0x0101_0101_0101_0100)
    many = slice(in_validation, in_validation + copies)
    signatures[many] = signatures[many.start]
    if are_exact:
        hashes[many] = hashes[many.start]
    else:  # Each has bytes of its own, and differs from the first in up to 4 bits.
        signatures["hash"][many] ^= np.uint64(1) << random.integers(0, 64, (copies, 4), np.uint64)
    for array in (hashes, signatures):
        array[many.stop + pairs :][:pairs] = array[many.stop :][:pairs]
    write_split(folder, like, "validation", hashes[:in_validation], signatures[:in_validation])
    write_split(folder, like, "train", hashes[in_validation:], signatures[in_validation:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1_300_000)
    count, rows = parser.parse_args().images, []
    with work_folder(count * 1000 + 1e9) as folder:
        measure(ours(write_validation_tar(folder / "few.tar", 16), folder / "few", "--write=tfrecord"))
        measure([*COMMAND, "audit", str(folder / "few"), "--near"])  # Compiles the search.
        like, dataset = manifest.load(str(folder / "few"), "validation"), folder / "dataset"
        for copies, are_exact in ((0, True), (10_000, True), (10_000, False)):
            write_dataset(dataset, like, count, copies, are_exact=are_exact)
            for words in (["info"], ["audit"], ["audit", "--near"])[0 if not copies else 1 if are_exact else 2 :]:
                done = measure([*COMMAND, *words, str(dataset)])
                leaks = f"{PLANTED * len(words):,} images of validation"
                extra = f"{copies - 1:,} extra images in train" if copies else "Duplicates     none"
                if words[0] == "audit" and not (leaks in done.output and extra in done.output):
                    sys.exit(f"The audit did not find what was planted:\n{done.output}")
                planted = f"{copies:,} {'exact' if are_exact else 'near'}" if copies else "none"
                rows.append((" ".join(words), planted, f"{done.seconds:.1f}", f"{done.total_peak_bytes / 1e6:.0f}"))
    print(f"{count:,} entries, {CORES} cores, one run each")
    print_table(("Command", "Copies of one image", "Seconds", "Peak MB"), rows)


if __name__ == "__main__":
    main()
