"""Reading a split back as a stage's jobs: a published one for CheckPublished, a staged one for VerifyOutputs."""

from collections.abc import Mapping

from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.integrity import read_back
from beam_pipeline.integrity.read_back import CheckJob, ExamplesJob
from beam_pipeline.outputs.format import Fault
from beam_pipeline.stages.edges import Run
from beam_pipeline.stages.stage import Done


def check_jobs(activity: str, run: Run, manifest: Manifest, locations: Mapping[str, str]) -> list[CheckJob]:
    """The jobs that read the files at `locations`. Their progress is shown as `activity`."""
    run.channel.begin(activity, manifest.count)
    return read_back.jobs(manifest, locations)


def check(activity: str, run: Run, job: CheckJob) -> Done[list[Fault]]:
    """Runs one job of a check, and shows its progress as `activity`. It only reads."""
    faults = read_back.check(job)
    if isinstance(job, ExamplesJob):
        run.channel.advance(activity, str(job.rows.first), job.rows.count)
    return Done(faults, {"faults_found": len(faults)})
