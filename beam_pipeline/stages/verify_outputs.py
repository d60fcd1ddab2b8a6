"""VerifyOutputs: reads every byte of the staged files back from storage, and converts again what fails.

It skips only the tensors that ConvertImages has read back: see `conversion/early_check.py`.
"""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.resources import core_count
from beam_pipeline.conversion import assembly, early_check, parts, placement, tasks
from beam_pipeline.conversion.description import StagedSplit, describe
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.receipts import Receipt
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.stored import store
from beam_pipeline.errors import DataError, StorageError
from beam_pipeline.integrity import read_back
from beam_pipeline.integrity.read_back import CheckJob, FilesJob
from beam_pipeline.outputs.format import Fault
from beam_pipeline.planning import carrying
from beam_pipeline.run import Run
from beam_pipeline.stages.each_split import SplitJob, SplitResult, for_each_split
from beam_pipeline.stages.edges import Carried, Checked, DatasetState, Staged
from beam_pipeline.stages.jobs import check, check_jobs
from beam_pipeline.stages.stage import Done, FanOut

_MAX_REPAIRS = 3
_MAX_PROBLEMS_SHOWN = 3


def make_jobs(split: Staged | Carried) -> list[CheckJob]:
    """Jobs that between them read every block of the staged files. Those of a carried split lie in its old version."""
    space = split.run.space
    if isinstance(split, Carried):
        return _jobs(split.run, carrying.as_staged(space))
    conversion = split.conversion.load_shared(space)
    checked = early_check.intact_files(conversion, split.link_suffix) if split.link_suffix else ()
    return _jobs(split.run, split.split.load(space), checked)


def work(run: Run, job: CheckJob) -> Done[list[Fault]]:
    """Runs one job of the check. A `FilesJob` also syncs its files, so the disk flushes while the others read."""
    if isinstance(job, FilesJob):
        for url, _ in job.files:
            storage.store(url).sync(url)
    return check("verifying", run, job)


def gather(split: Staged | Carried, results: list[list[Fault]]) -> Checked | Carried:
    """Repairs whatever the jobs found at fault.

    Raises StorageError if it stays so, and DataError for damage in a carried split, whose inputs are not read.
    """
    faults = list(chain.from_iterable(results))
    if isinstance(split, Carried):
        if faults:
            raise DataError(f"It cannot be taken over. {read_back.describe_faults(faults)[0]} {carrying.BUILD_ALL}")
        return split
    intact = store(split.run.space, _repair(split, faults)) if faults else split.split
    return Checked(split.build, split.conversion, intact)


def _jobs(run: Run, split: StagedSplit, checked: Collection[str] = ()) -> list[CheckJob]:
    return check_jobs("verifying", run, split.manifest, split.locations, checked)


def _repair(staged: Staged, faults: list[Fault]) -> StagedSplit:
    """Converts, assembles and checks again until nothing is at fault. That is rare, so one worker does it."""
    run, origin, width = staged.run, staged.build.inputs.origin, core_count()
    conversion, placed = staged.conversion.load_shared(run.space), staged.placed.load_shared(run.space)
    for _ in range(_MAX_REPAIRS):
        placed = _convert_again(run, conversion, placed, faults)
        files = ordered_map(partial(assembly.assemble, conversion, placed), assembly.jobs(conversion, placed), width)
        repaired = describe(conversion, origin, placed, list(chain.from_iterable(files)))
        checks = ordered_map(partial(check, "verifying", run), _jobs(run, repaired), width)
        faults = [fault for done in checks for fault in done.result]
        if not faults:
            return repaired
    raise StorageError(
        f"The output still fails its check after it was written {_MAX_REPAIRS + 1} times. "
        f"{' '.join(read_back.describe_faults(faults)[:_MAX_PROBLEMS_SHOWN])} "
        "The storage or the memory of a worker may be faulty."
    )


def _convert_again(
    run: Run, conversion: Conversion, placed: Sequence[PlacedTask], faults: Sequence[Fault]
) -> tuple[PlacedTask, ...]:
    """Converts the tasks that the faults may lie in, and keeps the receipts of the others."""
    parts.allocate_shared_files(conversion)
    positions_at_fault = {fault.first for fault in faults if fault.count}
    urls_at_fault = {fault.url for fault in faults if not fault.count}
    with_own_files = [format for format in conversion.formats if not conversion.is_in_place(format)]

    def receipt_of(item: PlacedTask) -> Receipt:
        positions = range(item.first, item.first + item.receipt.count)
        # A fault outside any example, such as a wrong size, lies in a part only if that part is the whole file.
        part_urls = (parts.span_of(conversion, item.task, x, item.receipt.parts[x.name]).url for x in with_own_files)
        if positions and positions_at_fault.isdisjoint(positions) and urls_at_fault.isdisjoint(part_urls):
            return item.receipt
        return tasks.convert(conversion, item.task, run.channel.stop_check(), outdated=item.receipt)

    return placement.place(conversion, list(ordered_map(receipt_of, placed, core_count())))


VERIFY_OUTPUTS: FanOut[DatasetState[Staged], SplitJob, SplitResult, DatasetState[Checked]] = for_each_split(
    "VerifyOutputs", make_jobs, work, gather, takes_carried=True
)
