"""Runs one task: fetches its members, converts each, and writes a part for each format and a receipt."""

import platform
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.base.concurrency import batched, cpu_turn
from beam_pipeline.config.settings import Settings
from beam_pipeline.conversion import computing, mapping, receipts, reuse, work_files
from beam_pipeline.conversion.image import ConvertedImage, Needs, convert_image, needs_of, whole_lengths
from beam_pipeline.conversion.mapping import Dropped, Facts
from beam_pipeline.conversion.parts import PartWriter
from beam_pipeline.conversion.plan import Task, check_skipped, read_members
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.tally import Tally
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import DROPPED, Reject
from beam_pipeline.errors import BadImage, DataError, RunnerError, UnsupportedImage
from beam_pipeline.imaging.boxes import Box, StatedBoxes, normalised, turned
from beam_pipeline.imaging.orientation import swaps_sides
from beam_pipeline.outputs.format import Batch, Example
from beam_pipeline.sources.fetch import fetch, turn_for
from beam_pipeline.sources.members import Member
from beam_pipeline.user_code.devices import own_device

_MAX_BATCH_IMAGES = 16
_MAX_BATCH_BYTES = 32 << 20


def convert_once(
    conversion: Conversion,
    task: Task,
    between_batches: Callable[[], None] = lambda: None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> Receipt:
    """Returns the task's receipt: an earlier run's, one that reuses the previous version, or else `convert`'s."""
    receipt = receipts.stored_receipt(conversion, task)
    if receipt and receipts.is_usable(conversion, task, receipt):
        return receipt
    borrowed = reuse.borrow(conversion, task, between_batches, outdated=receipt)
    return borrowed or convert(conversion, task, between_batches, on_progress, outdated=receipt)


def convert(
    conversion: Conversion,
    task: Task,
    between_batches: Callable[[], None] = lambda: None,
    on_progress: Callable[[int], None] = lambda done: None,
    outdated: Receipt | None = None,
) -> Receipt:
    """Converts a task's members in batches, writes its parts, and then stores and returns its receipt.

    An interrupted task has no receipt, so it is done again. It may run twice at once: see `receipts.store`, which also
    takes `outdated`. `between_batches` may raise to stop it. Raises DataError for a bad image that may not be skipped
    or a user's step that fails, and RunnerError if this worker has other libraries than the plan.
    """
    settings, needs = conversion.settings, needs_of(conversion.settings)
    _check_libraries(conversion)
    members, labels = read_members(task)
    tensors = _batch_memory(settings, needs, members)
    attempt = uuid.uuid4().hex[:16] if settings.user_steps else ""
    from_map = [column for column in conversion.plan.schema.columns if not column.is_array]
    count, tally = 0, Tally(device=own_device() if settings.compute else "")
    rejects: list[Reject] = []
    hashes: list[str] = []
    with ExitStack() as files:
        writers = {format.name: PartWriter(conversion, task, format, files, attempt) for format in conversion.formats}
        if not needs.pixels:  # Taken last, so that it is free again while the parts are flushed.
            files.enter_context(turn_for(members))
        numbers = range(task.first, task.first + task.count)
        for fetched in batched(zip(numbers, members, labels, fetch(members), strict=True), len(tensors)):
            between_batches()
            examples: list[Example] = []
            with cpu_turn():
                hashes += (receipts.hash_of(data) for *_, data in fetched)
                lengths = whole_lengths(needs, [data for *_, data in fetched])
                for (number, member, label, data), length in zip(fetched, lengths, strict=True):
                    try:
                        if isinstance(data, BadImage):
                            raise data
                        facts, tensor = Facts.of(member.name, label, member.columns), tensors[len(examples)]
                        image = convert_image(settings, needs, facts, data, tensor, whole_length=length)
                    except BadImage as cause:
                        _reject(settings, member, cause, rejects)
                        continue
                    except Dropped as cause:
                        rejects.append(Reject(member.name, DROPPED, str(cause)))
                        continue
                    tally.add_image(member.name, image)
                    boxes = _boxes(settings, member, image, tally) if member.boxes else ()
                    columns = mapping.as_stored(member.name, image.columns, from_map) if settings.map else image.columns
                    examples.append(Example(member.name, label, image.file, number, boxes, columns, image.crop))
            batch = Batch(examples, tensors[: len(examples)])
            if settings.compute and examples:  # Outside this task's turn, so that others decode meanwhile.
                batch = _with_arrays(conversion, batch)
            for writer in writers.values():
                writer.add(batch)
            count += len(examples)
            on_progress(count + len(rejects))
    parts = {name: writer.part() for name, writer in writers.items()}
    stored = receipts.store_hashes(conversion, task, members, hashes, rejects)
    receipt = Receipt(task.outline, count, tuple(rejects), parts, tally, stored, task.key, conversion.run_id)
    return receipts.store(conversion, task, receipt, outdated)


def _with_arrays(conversion: Conversion, batch: Batch) -> Batch:
    """The batch with each example's rows of the model's arrays among its columns."""
    names = [example.name for example in batch.examples]
    arrays = computing.arrays_of(conversion.settings, names, batch.tensors)
    computing.check_columns(names, arrays, conversion.plan.schema.arrays)
    examples = [
        replace(example, columns={**example.columns, **{key: array[row, ...] for key, array in arrays.items()}})
        for row, example in enumerate(batch.examples)
    ]
    return Batch(examples, batch.tensors)


def _check_libraries(conversion: Conversion) -> None:
    ours = work_files.code_versions(conversion.settings)
    if ours != conversion.libraries:
        raise RunnerError(
            f"The workers have different decoders: {conversion.libraries}, but {ours} on {platform.node()}. "
            "Pin one set."
        )


def _batch_memory(settings: Settings, needs: Needs, members: Sequence[Member]) -> NDArray[np.uint8]:
    """Allocates a batch's tensors, a row for each image. Without a model, large images come in smaller batches."""
    tensor_bytes = settings.recipe.image_bytes if needs.tensor else 0
    largest = max(
        1, tensor_bytes, 4 * settings.recipe.size**2 * needs.keeps_crop, *(member.length for member in members)
    )
    batch_size = max(1, min(_MAX_BATCH_IMAGES, _MAX_BATCH_BYTES // largest))
    return np.empty((settings.batch_size if settings.compute else batch_size, tensor_bytes), np.uint8)


def _boxes(settings: Settings, member: Member, image: ConvertedImage, tally: Tally) -> list[Box]:
    """Returns the member's boxes on the image as it is stored.

    Raises DataError if the image was rotated, and nothing shows whether the boxes were drawn before or after that.
    """
    stated = StatedBoxes.from_json(member.boxes)
    if "resized" in image.events and stated.corners:
        raise DataError(
            f"{member.place}: --map changed its size, and its boxes cannot follow. Keep the size, and use --shrink."
        )
    boxes = normalised(stated.corners, *(stated.size or image.size))
    if "turned" in image.events and stated.corners:
        drawn_on = settings.boxes_on or stated.drawn_on(image.size, image.orientation)
        if drawn_on is None and settings.exif is None:  # An explicit --exif apply takes them to be on the stored form.
            raise DataError(
                f"{member.place}: its EXIF asks to turn it, and nothing shows on which form its boxes were drawn. "
                "Pass --boxes-on upright if a labelling tool showed it as people see it, and else --boxes-on stored."
            )
        if drawn_on == "upright":
            upright_size = image.size[::-1] if swaps_sides(image.orientation) else image.size
            boxes = normalised(stated.corners, *(stated.size or upright_size))
        else:
            boxes = turned(boxes, image.orientation)
    tally.add_boxes(kept=len(boxes), without_area=len(stated.corners) - len(boxes))
    return boxes


def _reject(settings: Settings, member: Member, cause: BadImage, rejects: list[Reject]) -> None:
    """Adds a bad image to `rejects`, or raises DataError if the options do not allow that."""
    if settings.on_bad_image == "fail":
        advice = "Replace it, or pass --on-bad-image skip to leave such images out. Finished work is kept."
        if isinstance(cause, UnsupportedImage):  # Its message has its own advice.
            advice = "Or pass --on-bad-image skip to leave such images out."
        raise DataError(f"{member.place}: {cause}. {advice}") from cause
    rejects.append(Reject(member.name, "bad-image", str(cause)))
    check_skipped(settings, Counter(reject.fault for reject in rejects), f", such as {member.name} ({cause})")
