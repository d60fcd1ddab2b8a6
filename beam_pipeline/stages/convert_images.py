"""ConvertImages: fetches each task's members, decodes each image once, and writes a part for every output."""

from dataclasses import dataclass

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.conversion import early_check, parts, placement, receipts, tasks
from beam_pipeline.conversion.plan import Task
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.stored import Stored, store
from beam_pipeline.run import Run
from beam_pipeline.stages.each_split import for_each_split
from beam_pipeline.stages.edges import Converted, Planned
from beam_pipeline.stages.stage import Done


@dataclass(frozen=True)
class ConvertJob:
    """Names one task of the plan."""

    conversion: Stored[Conversion]
    task_number: int
    # From `early_check.link_files`.
    link_suffix: str


def make_jobs(planned: Planned) -> list[ConvertJob]:
    """One job for each task. Files that tasks write in place are made first."""
    conversion = planned.conversion.load_shared(planned.run.space)
    early_check.delete_links(conversion)  # One may hold the room of a file that has been replaced.
    parts.allocate_shared_files(conversion)
    planned.run.channel.begin("converting", conversion.plan.count)
    link_suffix = early_check.link_files(conversion)
    return [ConvertJob(planned.conversion, task.number, link_suffix) for task in conversion.plan.tasks]


def work(run: Run, job: ConvertJob) -> Done[str]:
    """Leaves the task's receipt in the work folder, unless an earlier run has. Returns the job's `link_suffix`."""
    conversion = job.conversion.load_shared(run.space)
    task = conversion.plan.tasks[job.task_number]
    on_progress = run.channel.advancing("converting", str(task.number))
    receipt = tasks.convert_once(conversion, task, run.channel.stop_check(), on_progress)
    early_check.check(conversion, receipt, job.link_suffix)
    run.channel.advance("converting", str(task.number), task.count)
    counts = {
        "images_reused" if receipt.borrowed_from else "images_converted": receipt.count,
        "images_skipped": len(receipt.rejects),
        "images_reencoded": len(receipt.tally.reencoded),
        "bytes_written": sum(part.size for part in receipt.parts.values() if not part.path),
    }
    return Done(job.link_suffix, counts)


def gather(planned: Planned, link_suffixes: list[str]) -> Converted:
    """Reads the receipts, which together are too large to be results, and gives each task its final position."""
    run = planned.run
    conversion = planned.conversion.load_shared(run.space)
    # They differ if a runner has made the jobs twice.
    link_suffix = link_suffixes[0] if len(set(link_suffixes)) == 1 else ""

    def receipt_of(task: Task) -> Receipt:
        if not (receipt := receipts.stored_receipt(conversion, task)):  # It was damaged since its job ended.
            receipt = tasks.convert_once(conversion, task)
            early_check.check(conversion, receipt, link_suffixes[task.number])
        return receipt

    placed = placement.place(conversion, list(ordered_map(receipt_of, conversion.plan.tasks)))
    return Converted(planned.build, planned.conversion, store(run.space, placed), link_suffix)


CONVERT_IMAGES = for_each_split("ConvertImages", make_jobs, work, gather)
