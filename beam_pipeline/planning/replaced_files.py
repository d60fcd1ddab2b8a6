"""Whether files that were replaced under the same size and modification time still hold what a split was built from.

`rsync -t`, a restore and a container image's layers all give such files. Only their inodes or change times differ.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion import receipts
from beam_pipeline.conversion.image import convert_image, needs_of
from beam_pipeline.conversion.mapping import Dropped, Facts
from beam_pipeline.conversion.plan import Plan, Task, read_members
from beam_pipeline.dataset import class_table, workspace
from beam_pipeline.dataset.index import DROPPED
from beam_pipeline.dataset.manifest import CLASS_TABLE_INPUT
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import BadImage
from beam_pipeline.planning.builds import Build
from beam_pipeline.planning.make_plan import make_plan
from beam_pipeline.run import Run
from beam_pipeline.sources.fetch import fetch
from beam_pipeline.sources.listing import list_here, quiet_context_of
from beam_pipeline.sources.members import Member
from beam_pipeline.storage import urls

_SAME_SIZE_AND_TIME = "under the same size and modification time"


def what_changed(build: Build, published: Split) -> str | None:
    """How the inputs differ from those of the split with their fingerprint, for a message. None if they do not.

    Nothing is read unless a file has another inode or change time than it had then. Otherwise the inputs are listed and
    labelled again in a folder below `_work`, and each image is compared with the hash that the split keeps.
    """
    inputs, manifest, space = build.inputs, published.manifest, build.run.space
    if build.is_carried or manifest.input_stamps in ("", inputs.origin.input_stamps):
        return None
    table = class_table.of_manifest(manifest)
    inputs = replace(
        inputs, earlier_table=table, tables=(table,) if CLASS_TABLE_INPUT in manifest.identity.inputs else ()
    )
    scratch = replace(space, name=urls.base_name(space.new_channel()))
    build = build.with_space(scratch).with_inputs(inputs)
    try:
        scans = list_here(inputs.sources, quiet_context_of(build.run))
        plan = make_plan(build, scans)
        if plan.digest != manifest.plan_digest:
            return f"an input has other names, labels, classes, boxes or columns {_SAME_SIZE_AND_TIME}"
        changed = _first_changed_image(build.run, plan, published)
        return f"{changed.place} has other content {_SAME_SIZE_AND_TIME}" if changed else None
    finally:
        workspace.delete_run_folder(space, scratch.url())


def _first_changed_image(run: Run, plan: Plan, published: Split) -> Member | None:
    needed = filter(None, (published.manifest.source_hashes, *published.manifest.of_kind("rejects")))
    if not all(storage.holds(published.url(file), file.size, file.crc32c) for file in needed):
        return None  # The check of the split finds this damage, and builds it again.
    skipped = {reject.name for reject in published.rejects() if reject.fault in ("bad-image", DROPPED)}
    stored = map(bytes.decode, published.source_hashes())
    stop_if_failed = run.channel.stop_check()

    def hashes_of(task: Task) -> list[tuple[Member, str | None]]:
        stop_if_failed()
        found = list(_hashes(run.settings, *read_members(task), skipped))
        run.channel.advance("comparing", task.key, task.count)
        return found

    run.channel.begin("comparing", plan.count)
    for member, hash in chain.from_iterable(ordered_map(hashes_of, plan.tasks, core_count())):
        if hash is None or hash != next(stored):
            return member
    return None


def _hashes(
    settings: Settings, members: list[Member], labels: list[int], skipped: set[str]
) -> Iterator[tuple[Member, str | None]]:
    """Yields each member with its image's hash.

    The split keeps no hash of a bad or dropped image that it `skipped`. Such a member is left out while it is still so,
    and comes with None once it converts.
    """
    tensor = np.empty(settings.recipe.image_bytes, np.uint8)
    for member, label, data in zip(members, labels, fetch(members), strict=True):
        if member.name not in skipped:
            yield member, receipts.hash_of(data)
        elif isinstance(data, bytes):
            with suppress(BadImage, Dropped):
                convert_image(settings, needs_of(settings), Facts.of(member.name, label, member.columns), data, tensor)
                yield member, None
