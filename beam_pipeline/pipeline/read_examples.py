"""A finished split as a PCollection, for a user's own pipeline."""

from typing import Any

import apache_beam as beam

from beam_pipeline.base.location import Location
from beam_pipeline.base.serial import digest
from beam_pipeline.pipeline import transforms
from beam_pipeline.pipeline.transforms import Start
from beam_pipeline.readers import _examples
from beam_pipeline.storage import urls


class ReadExamples(beam.PTransform):
    """Reads a split in parallel, and emits a dict for each example, in no particular order.

    The dict has `name`, `image` (the stored file's bytes), `label` (counted from 0, or -1) and each column. A missing
    number is None. After --store none there is no `image`. Boxes are not given. Every byte is checked against the
    manifest, and damage fails the pipeline.

    Apply it to the pipeline to start at once, or to a bounded PCollection, such as that of `BuildDataset`, to start
    when that is complete. Like `BuildDataset`, it turns off the flush timer of Beam's local runner.

    Args:
        folder: The `--output` of `build` or `rebuild`: a path, gs:// or s3://. All workers must see it.
        split: The split's name. By default the folder's only split, or else "validation".

    Example:
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     sizes = pipeline | ReadExamples("imagenet", "train") | beam.Map(lambda x: len(x["image"]))
    """

    def __init__(self, folder: Location, split: str | None = None) -> None:
        self._folder, self._split = urls.normalise(folder), split
        super().__init__()
        transforms.turn_off_flush_timer()

    def default_label(self) -> str:
        return f"ReadExamples({self._split or 'default'}-{digest(self._folder)[:6]})"

    def expand(self, before: Any) -> Any:
        return (
            before
            | "Start" >> Start(self._folder)
            | "ListPieces" >> beam.FlatMap(_examples.pieces_of, self._split)
            | "Spread" >> beam.Reshuffle()
            | "Read" >> beam.FlatMap(_examples.read).with_output_types(dict)
        )
