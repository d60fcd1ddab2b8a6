"""`versions` and `rollback`."""

import argparse
import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from beam_pipeline.base import serial
from beam_pipeline.cli.display import print_lines, showing_progress
from beam_pipeline.dataset import splits
from beam_pipeline.dataset.versions import changes, listing
from beam_pipeline.dataset.versions.listing import Version
from beam_pipeline.dataset.versions.rollback import roll_back
from beam_pipeline.errors import DataError
from beam_pipeline.storage import urls


def versions(arguments: argparse.Namespace) -> int:
    """Lists a root's versions. Returns the exit code."""
    found = listing.versions(urls.normalise(arguments.root), arguments.split)
    if arguments.json:
        print(json.dumps({"versions": serial.to_plain(found)}))
    else:
        for pointer, of_pointer in groupby(found, lambda version: version.pointer):
            print_lines([f"{pointer}:", *_table(list(of_pointer))])
    return 0


def rollback(arguments: argparse.Namespace) -> int:
    """Checks an earlier version, and moves the pointer to it. Returns the exit code."""
    from beam_pipeline.channel import local_channel

    with local_channel() as channel:
        done = roll_back(urls.normalise(arguments.root), arguments.split, arguments.version, channel.owner(), _check)
    if arguments.json:
        print(json.dumps({"status": "current", "version": done.version, "previous": done.previous}))
    elif done.version == done.previous:
        print_lines([f"{done.version} passed the check, and was current already."])
    else:
        print_lines([f"{done.version} passed the check, and is now current in place of {done.previous}."])
        if done.is_held_back:
            print_lines([f"`rebuild` will not publish {done.previous} again. To undo that, roll back to it by name."])
    return 0


def _check(folder: str) -> None:
    """Raises DataError unless every split of the version is intact, also one that has lost its manifest."""
    from beam_pipeline.integrity.verify import verify_split

    stays = f"The pointer stays, since {folder} fails the check."
    try:
        found = [splits.open_split(folder, name) for name in splits.names_begun(folder)] or [splits.open_split(folder)]
    except DataError as damage:
        raise DataError(f"{stays} A manifest there is missing or damaged. Choose another version.") from damage
    for split in found:
        with showing_progress() as show:
            problems = verify_split(split, on_progress=show).problems
        if problems:
            raise DataError(f"{stays} {problems[0]} Choose another version.")


def _table(versions: Sequence[Version]) -> Iterator[str]:
    rows = [("VERSION", "STATE", "PUBLISHED (UTC)", "IMAGES", "CLASSES", "CHANGE"), *map(_row, versions)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _row(version: Version) -> tuple[str, ...]:
    return (
        version.name,
        version.state,
        version.time.replace("T", " ").removesuffix("+00:00") if version.time else "-",
        ", ".join(f"{split} {count:,}" for split, count in version.counts.items()) or "damaged",
        f"{version.class_count:,}",
        changes.describe(version.changes, version.multi_label) if version.changes else "-",
    )
