"""Carrying out one task: fetching its members, converting each, writing a part for each format, and a receipt."""

import json
import platform
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beam_pipeline import storage
from beam_pipeline.base.concurrency import batched, cpu_turn
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.image import ConvertedImage, Needs, convert_image, needs_of
from beam_pipeline.conversion.parts import Part, PartWriter, span_of
from beam_pipeline.conversion.plan import Task, check_skipped, read_members
from beam_pipeline.conversion.tally import Tally
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import Reject
from beam_pipeline.errors import BadImage, DataError, RunnerError, UnsupportedImage
from beam_pipeline.imaging.boxes import Box, StatedBoxes, normalised, turned
from beam_pipeline.outputs.example import Batch, Example
from beam_pipeline.sources.fetch import fetch
from beam_pipeline.sources.members import Member

_MAX_BATCH_IMAGES = 16
_MAX_BATCH_BYTES = 32 << 20


@dataclass(frozen=True)
class Receipt:
    """The record of a finished task. It is stored only once the task's parts are durable."""

    task_key: str
    run_id: str
    # The number of examples written. With the rejects, that is all of the task's members.
    count: int
    rejects: tuple[Reject, ...]
    # By the format's name.
    parts: dict[str, Part]
    tally: Tally


def convert_once(conversion: Conversion, task: Task, between_batches: Callable[[], None] = lambda: None) -> Receipt:
    """The task's receipt: that of an earlier run if its parts are still there, and else that of a new conversion."""
    receipt = stored_receipt(conversion, task)
    if receipt and _parts_are_there(conversion, task, receipt):
        return receipt
    return convert(conversion, task, between_batches)


def stored_receipt(conversion: Conversion, task: Task) -> Receipt | None:
    """None if there is none, if it is damaged, or if it skipped images that this build may not skip."""
    receipt = storage.load(work_files.receipt_url(conversion, task), Receipt)
    if receipt and receipt.rejects and conversion.settings.on_bad_image == "fail":
        return None
    return receipt


def convert(conversion: Conversion, task: Task, between_batches: Callable[[], None] = lambda: None) -> Receipt:
    """Converts a task's members in batches, writes its parts, and then stores its receipt.

    If this is cut off there is no receipt, so the task is done again. It may run twice at the same moment, since both
    write the same bytes under the same names. `between_batches` may raise to stop it.
    """
    settings, needs = conversion.settings, needs_of(conversion.settings)
    _check_libraries(conversion)
    members, labels = read_members(task)
    tensors = _batch_memory(settings, needs, members)
    count, tally = 0, Tally()
    rejects: list[Reject] = []
    with ExitStack() as files:
        writers = {format.name: PartWriter(conversion, task, format, files) for format in conversion.formats}
        numbers = range(task.first, task.first + task.count)
        for fetched in batched(zip(numbers, members, labels, fetch(members), strict=True), len(tensors)):
            between_batches()
            examples: list[Example] = []
            with cpu_turn():
                for number, member, label, data in fetched:
                    try:
                        if isinstance(data, BadImage):
                            raise data
                        image = convert_image(settings, needs, member.name, data, tensors[len(examples)])
                    except BadImage as cause:
                        _reject(settings, member, cause, rejects)
                        continue
                    tally.add_image(member.name, image)
                    boxes = _boxes(settings, member, image, tally) if member.boxes else ()
                    columns = json.loads(member.columns) if member.columns else {}
                    examples.append(Example(member.name, label, image.file, number, boxes, columns))
            for writer in writers.values():
                writer.add(Batch(examples, tensors[: len(examples)]))
            count += len(examples)
    parts = {name: writer.part() for name, writer in writers.items()}
    receipt = Receipt(task.key, conversion.run_id, count, tuple(rejects), parts, tally)
    storage.save(work_files.receipt_url(conversion, task), receipt)
    return receipt


def _parts_are_there(conversion: Conversion, task: Task, receipt: Receipt) -> bool:
    """By their sizes alone. Damage inside a part is found when the output is read back."""
    for format in conversion.formats:
        span = span_of(conversion, task, format, receipt.parts[format.name])
        found = storage.stat(span.url)
        if found is None or found.size < span.offset + span.size:
            return False
    return True


def _check_libraries(conversion: Conversion) -> None:
    ours = work_files.code_versions(conversion.settings)
    if ours != conversion.libraries:
        raise RunnerError(
            f"The workers have different decoders: {conversion.libraries}, but {ours} on {platform.node()}. "
            "Pin one set."
        )


def _batch_memory(settings: Settings, needs: Needs, members: Sequence[Member]) -> NDArray[np.uint8]:
    """Room for a batch's tensors. Its number of rows is the batch size, which is lower for large images."""
    tensor_bytes = settings.recipe.image_bytes if needs.tensor else 0
    largest = max(1, tensor_bytes, *(member.length for member in members))
    batch_size = max(1, min(_MAX_BATCH_IMAGES, _MAX_BATCH_BYTES // largest))
    return np.empty((batch_size, tensor_bytes), np.uint8)


def _boxes(settings: Settings, member: Member, image: ConvertedImage, tally: Tally) -> list[Box]:
    """The member's boxes on the image as it is stored."""
    stated = StatedBoxes.from_json(member.boxes)
    boxes = normalised(stated.corners, *(stated.size or image.size))
    if settings.exif == "apply":
        boxes = turned(boxes, image.orientation)
    tally.add_boxes(kept=len(boxes), without_area=len(stated.corners) - len(boxes))
    return boxes


def _reject(settings: Settings, member: Member, cause: BadImage, rejects: list[Reject]) -> None:
    """Adds a bad image to `rejects`, or raises DataError if the options do not allow that."""
    if settings.on_bad_image == "fail":
        advice = "Replace it, or pass --on-bad-image skip to leave such images out. Finished work is kept."
        if isinstance(cause, UnsupportedImage):  # It gives its own way out.
            advice = "Or pass --on-bad-image skip to leave such images out."
        raise DataError(f"{member.place}: {cause}. {advice}") from cause
    rejects.append(Reject(member.name, "bad-image", str(cause)))
    check_skipped(settings, {"bad-image": len(rejects)}, f", such as {member.name} ({cause})")
