"""Checking the run's manifest against its files: first a published split, later the staged one."""

from beam_pipeline import check
from beam_pipeline.steps.run import Run


def jobs(stage: str, run: Run) -> list[check.Job]:
    if not run.manifest:
        return []
    run.channel.begin(stage, run.manifest.count)
    return check.jobs(run.manifest, run.locations)


def faults(stage: str, run: Run, job: check.Job) -> list[check.Fault]:
    assert run.manifest
    found = check.run(run.manifest, job)
    if isinstance(job, check.Examples):
        run.channel.advance(stage, str(job.rows[1].first), check.size_of(job))
    return found
