"""Publish for a dataset: once every split is checked, publishes one after the other, and sums up their outcomes."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from beam_pipeline.conversion.description import StagedSplit
from beam_pipeline.outcome import Outcome
from beam_pipeline.stages import publish
from beam_pipeline.stages.datasets import carrying
from beam_pipeline.stages.each_split import SplitEdge, attempt
from beam_pipeline.stages.edges import Carried, Checked, Finished, Run, Together, UnderWay
from beam_pipeline.stages.stage import Step


def publish_all(together: Together) -> Finished:
    """If this is cut off, a rerun checks the splits that are published, and goes on with the others.

    Behind a pointer, no reader sees any of them before CleanUp has moved that.
    """
    staged = [attempt(edge, partial(_last_checks, edge)) for edge in together.edges]
    # The checks may have taken minutes. There is no later look, since stopping then would leave half a dataset.
    together.run.channel.stop_if_failed()
    splits = tuple(map(_commit, together.edges, staged))
    run = together.with_edges(splits).run
    return Finished(run, _summed_up(run, [split.outcome for split in splits]), splits)


def _last_checks(edge: SplitEdge) -> StagedSplit | Finished:
    if isinstance(edge, Checked):
        return publish.last_checks(edge)
    if isinstance(edge, Carried):
        return carrying.as_staged(edge)
    assert isinstance(edge, Finished)
    return edge


def _commit(edge: SplitEdge, staged: StagedSplit | Finished) -> Finished:
    if isinstance(staged, Finished):
        return staged
    assert isinstance(edge, UnderWay)
    return attempt(edge, partial(publish.commit_split, edge.build, staged))


def _summed_up(run: Run, outcomes: Sequence[Outcome]) -> Outcome:
    statuses = {outcome.status for outcome in outcomes}
    return Outcome(
        status=statuses.pop() if len(statuses) == 1 else "built",
        split="",
        folder=outcomes[0].folder,
        fingerprint=run.space.fingerprint,
        count=sum(outcome.count for outcome in outcomes),
        class_count=max(outcome.class_count for outcome in outcomes),
        reused=sum(outcome.reused for outcome in outcomes),
        reencoded=sum(outcome.reencoded for outcome in outcomes),
        skipped=dict(sum((Counter(outcome.skipped) for outcome in outcomes), Counter())),
        outputs=tuple(output for outcome in outcomes for output in outcome.outputs),
        notes=run.settings.remarks,
        labelled=any(outcome.labelled for outcome in outcomes),
        files_reused=sum(outcome.files_reused for outcome in outcomes),
    )


PUBLISH: Step[Together, Finished] = Step(publish.PUBLISH.name, publish_all)
