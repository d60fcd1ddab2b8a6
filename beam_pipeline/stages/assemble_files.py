"""AssembleFiles: joins the parts into whole files, writes the index, and describes all that in a manifest."""

from dataclasses import dataclass, replace

from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.conversion import assembly
from beam_pipeline.conversion.assembly import AssemblyJob, StagedFile
from beam_pipeline.conversion.description import describe
from beam_pipeline.conversion.placement import PlacedTask
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset.stored import Stored, store
from beam_pipeline.outputs import registry
from beam_pipeline.run import Run
from beam_pipeline.stages.each_split import SplitJob, for_each_split
from beam_pipeline.stages.edges import Converted, Staged
from beam_pipeline.stages.stage import Done


@dataclass(frozen=True)
class FilesToAssemble:
    """An assembly job, and what it works on."""

    conversion: Stored[Conversion]
    placed: Stored[tuple[PlacedTask, ...]]
    job: AssemblyJob


def make_jobs(converted: Converted) -> list[FilesToAssemble]:
    """Jobs that each make a few files of one output."""
    space = converted.run.space
    converted.run.channel.begin("assembling", 0)
    jobs = assembly.jobs(converted.conversion.load_shared(space), converted.placed.load_shared(space))
    return [FilesToAssemble(converted.conversion, converted.placed, job) for job in jobs]


def work(run: Run, files: FilesToAssemble) -> Done[Stored[list[StagedFile]]]:
    """Writes the files in the work folder. A second run writes the same bytes."""
    staged = assembly.assemble(files.conversion.load_shared(run.space), files.placed.load_shared(run.space), files.job)
    return Done(store(run.space, staged), {"files_assembled": len(staged)})


def gather(converted: Converted, results: list[Stored[list[StagedFile]]]) -> Staged:
    """Describes the files in the manifest that they will be published with."""
    space, origin = converted.run.space, converted.build.inputs.origin
    files = [file for of_job in ordered_map(lambda result: result.load(space), results) for file in of_job]
    staged = describe(converted.conversion.load_shared(space), origin, converted.placed.load_shared(space), files)
    return Staged(converted.build, converted.conversion, converted.placed, store(space, staged), converted.link_suffix)


def _nodes(settings: JobSettings) -> list[str]:
    return [*(format.name for format in registry.FORMATS if format.name in settings.write), assembly.INDEX]


def _node_of(job: SplitJob) -> str:
    return job.job.job.output.partition(".")[0] if isinstance(job.job, FilesToAssemble) else assembly.INDEX


ASSEMBLE_FILES = replace(for_each_split("AssembleFiles", make_jobs, work, gather), nodes=_nodes, node_of=_node_of)
