"""The build as a transform for a user's own pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import apache_beam as beam

from beam_pipeline.base.location import Location
from beam_pipeline.base.serial import digest
from beam_pipeline.channel import Channel
from beam_pipeline.config.keywords import BuildOptions
from beam_pipeline.pipeline import execution, transforms
from beam_pipeline.pipeline.transforms import RunGraph, Start
from beam_pipeline.request import settings_from_keywords


class BuildDataset(beam.PTransform):
    """Builds one split or a whole dataset inside your own pipeline, and emits its `Outcome` once it is published.

    Apply it to the pipeline to start at once. Apply it to a bounded PCollection, or a tuple of them, to start when
    that is complete, so that the pipeline can first fetch or make the input. The elements are ignored. A pipeline may
    hold several builds, side by side or one after the other.

    It turns off the flush timer of Beam's local runner for this process, since that timer can tear elements.

    Args:
        input: One or more archives, folders or globs. They need not exist until the build starts.
        output: The folder that the split goes to. All workers must see it.
        config: As for `beam_pipeline.build`. It is read at once.
        dataset: As for `beam_pipeline.build`.
        **options: As for `beam_pipeline.build`. Name a list that the pipeline has yet to make by an absolute path or a
            URL: a relative name that is no file is taken for a member of the input.

    Raises:
        UsageError: An option is unknown or has a wrong value. Any later failure fails the pipeline, with the message
            that `build` would give.

    Example:
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     fetched = pipeline | beam.Create(urls) | beam.Map(download)
        ...     train = fetched | BuildDataset("data/train", "out", split="train")
        ...     validation = fetched | BuildDataset("data/val", "out")
    """

    def __init__(
        self,
        input: Location | Sequence[Location] | None = None,
        output: Location | None = None,
        *,
        config: Location | Mapping[str, Any] | None = None,
        dataset: str | None = None,
        **options: Unpack[BuildOptions],
    ) -> None:
        self._settings = settings_from_keywords({"input": input, "output": output, **options}, config, dataset)
        super().__init__()
        transforms.turn_off_flush_timer()

    def default_label(self) -> str:
        """Labels must be unique in a pipeline, and no two of its builds write the same split to the same folder."""
        settings = self._settings
        names = "+".join(split.split for split in settings.to_build)
        return f"BuildDataset({names}-{digest((settings.output, settings.dry_run))[:6]})"

    def expand(self, before: Any) -> Any:
        if self._settings.dry_run:  # It may not touch the output, and workers share no other place, so one does it.
            return before | "Start" >> Start(self._settings) | "DryRun" >> beam.Map(execution.run_without_beam)
        return RunGraph(self._settings, Channel()).expand(before)
