"""The graph. Everything happens inside it, so a job needs no driver that waits."""

import os
from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from beam_pipeline.pipeline import flush_timer
from beam_pipeline.pipeline.stages import Apply, FanOut, Finish
from beam_pipeline.progress import Channel
from beam_pipeline.settings import Settings, make_settings
from beam_pipeline.steps import building, dry_run, finishing, listing, starting
from beam_pipeline.steps.run import Run


class Build(beam.PTransform):
    def __init__(self, settings: Settings, channel: Channel) -> None:
        super().__init__()
        self._first = Run(settings, channel)

    def expand(self, begin: Any) -> Any:
        local = self._first.channel.local
        start = begin | "Start" >> beam.Create([self._first])
        if self._first.settings.dry_run and not local:
            return start | "DryRun" >> Finish(dry_run.on_one_worker, local)
        return (
            start
            | "ResolveInputs" >> Apply(starting.resolve)
            | "CheckPublished" >> FanOut(starting.CHECK_PUBLISHED, local)
            | "ListMembers" >> FanOut(listing.LIST_MEMBERS, local)
            | "ListInnerArchives" >> FanOut(listing.LIST_INNER_ARCHIVES, local)
            | "JoinLabels" >> Apply(listing.join_labels)
            | "ConvertImages" >> FanOut(building.CONVERT_IMAGES, local)
            | "AssembleFiles" >> FanOut(building.ASSEMBLE_FILES, local)
            | "VerifyOutputs" >> FanOut(building.VERIFY_OUTPUTS, local)
            | "Publish" >> Apply(finishing.publish_split)
            | "CleanUp" >> Finish(finishing.finish, local)
        )


class BuildDataset(Build):
    """Builds one split inside your own pipeline, and emits its `Outcome`. Takes the options of `build`."""

    def __init__(
        self,
        input: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        output: str | os.PathLike[str],
        **options: Any,
    ) -> None:
        super().__init__(make_settings({"input": input, "output": output, **options}), Channel())
        flush_timer.turn_off()  # The user's pipeline may run locally too.
