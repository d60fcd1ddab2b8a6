"""Gives each finished task its final position in the split. A skipped image shifts all that follow it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.serial import digest
from beam_pipeline.conversion.plan import Task, check_skipped, read_names_and_labels
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.index import DROPPED
from beam_pipeline.errors import DataError, RunnerError
from beam_pipeline.storage import urls

_REMOTE_READS_AHEAD = 16


@dataclass(frozen=True)
class PlacedTask:
    """A finished task, and the position of its first example among those that were written."""

    task: Task
    receipt: Receipt
    first: int


def place(conversion: Conversion, receipts: Sequence[Receipt]) -> tuple[PlacedTask, ...]:
    """Pairs each task of the plan with its receipt, and returns them in order.

    Raises DataError if too many images were skipped in all, and RunnerError if a task has no matching receipt.
    """
    by_task, placed, first = {receipt.task_key: receipt for receipt in receipts}, [], 0
    for task in conversion.plan.tasks:
        receipt = by_task.get(task.key)
        if receipt is None or receipt.count + len(receipt.rejects) != task.count:
            raise RunnerError(f"No receipt accounts for the images of task {task.number}. Run the same command again.")
        placed.append(PlacedTask(task, receipt, first))
        first += receipt.count
    if reject := next((reject for item in placed for reject in item.receipt.rejects), None):
        example = f", such as {reject.name} ({reject.cause})"
        check_skipped(conversion.settings, count_skipped(conversion, placed), example)
        if not count_examples(placed):
            what = "bad or dropped" if DROPPED in count_skipped(conversion, placed) else "bad"
            raise DataError(f"Every image is {what}{example}. Check the input.")
    return tuple(placed)


def with_attempts(conversion: Conversion, placed: Sequence[PlacedTask]) -> Conversion:
    """The conversion with names of its own for the files that are staged from exactly these parts."""
    attempts = sorted({part.attempt for item in placed for part in item.receipt.parts.values()} - {""})
    return replace(conversion, attempts=digest(attempts) if attempts else "")


def count_examples(placed: Sequence[PlacedTask]) -> int:
    """The number of examples that these tasks wrote."""
    return sum(item.receipt.count for item in placed)


def count_skipped(conversion: Conversion, placed: Sequence[PlacedTask]) -> dict[str, int]:
    """The number of images left out, by the join or by the tasks, for each fault."""
    by_tasks = Counter(reject.fault for item in placed for reject in item.receipt.rejects)
    return dict(Counter(conversion.plan.skipped) + by_tasks)


def count_labels(conversion: Conversion, placed: Sequence[PlacedTask]) -> Counter[int]:
    """The number of examples that were written with each label."""
    counts = Counter(conversion.plan.label_counts)
    for item in placed:
        if skipped := {reject.name for reject in item.receipt.rejects}:
            counts.subtract(label for name, label in read_names_and_labels(item.task) if name in skipped)
    return counts


def written_examples(placed: Sequence[PlacedTask]) -> Iterator[list[tuple[str, int]]]:
    """Yields each task's names and labels, without those that it skipped."""

    def of_task(item: PlacedTask) -> list[tuple[str, int]]:
        skipped = {reject.name for reject in item.receipt.rejects}
        return [(name, label) for name, label in read_names_and_labels(item.task) if name not in skipped]

    return ordered_map(of_task, placed, width=1 if urls.is_local(placed[0].task.rows.url) else _REMOTE_READS_AHEAD)


def written_labels(placed: Sequence[PlacedTask]) -> list[int]:
    """The label of each example that these tasks wrote, in order."""
    return [label for examples in written_examples(placed) for _, label in examples]
