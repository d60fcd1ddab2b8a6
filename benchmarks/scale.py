"""Millions of tiny images in class tars, as ImageNet-21k has them: dry runs, a build and a rebuild.

Each takes turns with the last release, but for the largest dry runs, which that has no memory for.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import class_tars
from benchmarks.harness import RELEASE, Measurement, measure, print_table, release, work_folder

FULL_SIZE, FULL_CLASSES = 14_197_122, 21_841
MEMBER_BYTES = 1100

Program = Callable[..., list[str]]
# What was run, and the measurements of this checkout and of the release.
Result = tuple[str, Measurement, Measurement | None]


def today(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "beam_pipeline", *map(str, arguments)]


def sizes_for(members: int) -> list[int]:
    """Classes as large as ImageNet-21k's are on average."""
    return class_tars.even_sizes(members, round(FULL_CLASSES * members / FULL_SIZE))


def dry_runs(folder: Path, members: int, earlier: Program | None) -> Iterator[Result]:
    sizes = sizes_for(members)
    tar, listed = class_tars.write_tar(folder / "a.tar", sizes), class_tars.write_list(folder / "a.txt", sizes)
    for labels, flags in (("no list", []), ("a list", [f"--label-file={listed}"])):
        arguments = ["build", f"--input={tar}", f"--output={folder / 'out'}", "--split=train", "--dry-run", *flags]
        ours, theirs = measure(today(*arguments), tar), measure(earlier(*arguments), tar) if earlier else None
        assert f"{members:,} images, {len(sizes):,} classes" in ours.output
        yield f"Dry run of {members:,}, {labels}", ours, theirs


def builds(folder: Path, members: int, earlier: Program) -> Iterator[Result]:
    """The build is the first version of a `rebuild`. The shards are as many as the release made by default."""
    sizes, roots = sizes_for(members), {today: folder / "today", earlier: folder / "earlier"}
    tar = class_tars.write_tar(folder / "a.tar", sizes)
    for title, is_changed in ((f"Build of {members:,}", False), ("The same, rebuilt after one label changed", True)):
        listed = class_tars.write_list(folder / "a.txt", sizes, one_changed=is_changed)
        flags = [f"--input={tar}", f"--label-file={listed}", "--split=train", "--shards=1024", "--json"]
        ours, theirs = (measure(program("rebuild", f"--output={root}", *flags), tar) for program, root in roots.items())
        if not shard_checksums(ours) or shard_checksums(ours) != shard_checksums(theirs):
            sys.exit(f"{title}: the shards are not those of {RELEASE}.")
        yield title, ours, theirs
    floor = [sys.executable, "-m", "benchmarks.peers", "rebuild-floor", str(tar), str(folder_of(ours))]
    yield "Floor: hashing each image, and checking each record", measure(floor, tar), None
    for root in roots.values():
        shutil.rmtree(root)


def folder_of(build: Measurement) -> Path:
    return Path(json.loads(build.output.splitlines()[-1])["folder"])


def shard_checksums(build: Measurement) -> list[int]:
    manifest = folder_of(build) / "meta/train.manifest.json"
    return [file["crc32c"] for file in json.loads(manifest.read_text())["files"] if file["kind"] == "shard"]


def row(title: str, ours: Measurement, theirs: Measurement | None) -> list[str]:
    def compared(figure: Callable[[Measurement], float]) -> list[str]:
        if theirs is None:
            return [f"{figure(ours):,.0f}", ""]
        return [f"{figure(ours):,.0f} ({figure(theirs):,.0f})", f"{figure(ours) / figure(theirs):.2f}"]

    cells = [
        title,
        f"{ours.seconds:.0f}",
        *compared(lambda x: x.cpu_seconds),
        *compared(lambda x: x.total_peak_bytes / 1e6),
    ]
    print(*cells, sep="; ", file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--listed", type=int, default=2_000_000, help="members for the dry runs; 0 for none")
    parser.add_argument("--built", type=int, default=1_000_000, help="images for the build and the rebuild")
    parser.add_argument("--largest", type=int, default=FULL_SIZE, help="members for the largest dry runs")
    counts, rows = parser.parse_args(), []
    with work_folder(MEMBER_BYTES * max(counts.listed, counts.largest, 4 * counts.built)) as folder:
        earlier = partial(release, folder)
        for results, count in (
            (partial(dry_runs, earlier=earlier), counts.listed),
            (partial(builds, earlier=earlier), counts.built),
            (partial(dry_runs, earlier=None), counts.largest),
        ):
            rows += [row(*result) for result in results(folder, count)] if count else []
    print(f"One run of each. The figures of {RELEASE} are in brackets. Memory is the peak of all processes together.")
    print_table(("Work", "Seconds", "CPU seconds", "Ratio", "MB", "Ratio"), rows)


if __name__ == "__main__":
    main()
