"""CheckPublished: reads back each split that is already there. Those that are missing or damaged are claimed."""

from functools import partial

from beam_pipeline.dataset import commit
from beam_pipeline.dataset.splits import Split
from beam_pipeline.integrity.read_back import CheckJob
from beam_pipeline.planning import shared_inputs
from beam_pipeline.planning.builds import Build, Finished
from beam_pipeline.stages import each_split
from beam_pipeline.stages.each_split import SplitJob, SplitResult
from beam_pipeline.stages.edges import Carried, Claimed, DatasetState, Resolved
from beam_pipeline.stages.jobs import check, check_jobs
from beam_pipeline.stages.stage import FanOut


def make_jobs(dataset: DatasetState[Resolved]) -> list[SplitJob]:
    """Jobs that read back the published splits that have this build's fingerprints."""
    return [SplitJob(split.run, job) for split in dataset.splits if isinstance(split, Resolved) for job in _jobs(split)]


def gather(dataset: DatasetState[Resolved], results: list[SplitResult]) -> DatasetState[Claimed]:
    """Finishes the splits that have passed, and claims the others."""
    builds = [split.build for split in dataset.splits if isinstance(split, Resolved)]
    claimed = dataset.run.publisher.claim(dataset.run.space, builds, each_split.results_by_split(dataset, results))
    listed: set[shared_inputs.Key] = set()

    def state_of(build: Build | Finished) -> Claimed | Carried | Finished:
        if isinstance(build, Finished):
            return build
        return Carried(build) if build.is_carried else Claimed(build, shared_inputs.listed_before(build, listed))

    return dataset.with_splits(map(state_of, claimed))


def _jobs(split: Resolved) -> list[CheckJob]:
    space = split.run.space
    published = commit.up_to_date(space) if split.is_published else None
    return check_jobs("checking", split.run, published, Split(space.output, published).locations) if published else []


CHECK_PUBLISHED = FanOut(
    "CheckPublished", make_jobs, partial(each_split.work_on_split, partial(check, "checking")), gather
)
