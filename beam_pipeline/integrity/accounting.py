"""The last check before the manifest: every planned example is written under its label, or listed as skipped.

Reading back compares each output with the index. This compares the index with the plan, and trusts nothing that the
stages in between have passed on.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, zip_longest

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.conversion.plan import Plan, read_names_and_labels
from beam_pipeline.dataset import index
from beam_pipeline.dataset.manifest import Block, Manifest
from beam_pipeline.errors import RunnerError
from beam_pipeline.storage import Span, urls


def check_against_plan(plan: Plan, manifest: Manifest, locations: Mapping[str, str]) -> None:
    """Raises RunnerError unless the staged files at `locations` account for the whole plan."""
    planned, skipped = plan.count + sum(plan.skipped.values()), sum(manifest.skipped.values())
    if manifest.count + skipped != planned:
        raise _mismatch(f"{planned:,} images were planned, but {manifest.count:,} written and {skipped:,} skipped")
    data = b"".join(_read(locations[file.path], block) for file in manifest.of_kind("rejects") for block in file.blocks)
    rejects = index.parse_rejects(data.removeprefix(index.REJECTS_HEADER))
    if Counter(reject.fault for reject in rejects) != Counter(manifest.skipped):
        raise _mismatch(f"{skipped:,} images were skipped, and the rejects file lists {len(rejects):,}")
    bad = {reject.name for reject in rejects if reject.fault in ("bad-image", index.DROPPED)}
    url = locations[manifest.index.path]
    width = 1 if urls.is_local(url) else 16  # Reading ahead pays only over a network.
    in_the_plan = chain.from_iterable(ordered_map(read_names_and_labels, plan.tasks, width))
    wanted = ((name, label) for name, label in in_the_plan if name not in bad)
    blocks = [block for block in manifest.index.blocks if block.count]
    rows = chain.from_iterable(ordered_map(lambda block: index.parse_rows(_read(url, block)), blocks, width))
    for position, (expected, row) in enumerate(zip_longest(wanted, rows)):
        found = (row.name, row.label) if row else None
        if found != expected:
            raise _mismatch(f"example {position:,} is {_shown(found)}, and the plan has {_shown(expected)}")


def _read(url: str, block: Block) -> bytes:
    return storage.read_checked(Span(url, block.offset, block.size), block.crc32c)


def _shown(example: tuple[str, int] | None) -> str:
    return f"{example[0]} with the label {example[1]}" if example else "nothing"


def _mismatch(what: str) -> RunnerError:
    return RunnerError(f"The output is not what was planned: {what}. Nothing was published. Run the command again.")
