"""A transform that writes a user's PCollection as a split.

    elements ─► Stage ─► GroupByKey (one key) ─► ListPacks ─► the graph ─► DeleteStaged ─► Outcome

Stage writes the images to the work folder, and passes on only a small reference for each file. `staging/` has the
files, and `staged_build.py` the other steps.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.base.location import Location
from beam_pipeline.base.serial import digest
from beam_pipeline.channel import Channel
from beam_pipeline.errors import UsageError
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline import execution, staged_build, transforms
from beam_pipeline.pipeline.graph import GRAPH
from beam_pipeline.pipeline.staged_build import TAKE_LISTING, StagedBuild
from beam_pipeline.pipeline.transforms import Collect
from beam_pipeline.stages.list_inner_archives import LIST_INNER_ARCHIVES
from beam_pipeline.stages.list_members import LIST_MEMBERS
from beam_pipeline.staging import elements
from beam_pipeline.staging.packs import PackWriter

_BEFORE_LISTING = GRAPH.stages[: GRAPH.stages.index(LIST_MEMBERS)]
_AFTER_LISTING = GRAPH.stages[GRAPH.stages.index(LIST_INNER_ARCHIVES) + 1 :]


class WriteExamples(beam.PTransform):
    """Writes a bounded PCollection of dicts as a split, and emits its `Outcome` once it is published.

    Each dict has a `name` of its own, and as `image` the bytes of an image file. Its `label` is a class's index from 0,
    or a name in `classes`. If it is missing or -1 in all elements, the split is unlabelled. With `multi_label=True`, it
    has a list `labels` instead. Every other key becomes a column of ints, floats or text, or of lists of those. None is
    a missing number, and a 1-D NumPy array is a list.

    The files and the manifest depend on the elements and the options, and not on the order in which elements arrive.
    The images are staged in the output's work folder, which takes room for one more copy until the split is published.

    It turns off the flush timer of Beam's local runner for this process, since that timer can tear elements.

    Args:
        output: The folder that the split goes to. All workers must see it.
        classes: The class names in label order, or a class file as for `beam_pipeline.build`.
        **options: As for `beam_pipeline.build`, without those that find, choose or label the images of an input.

    Raises:
        UsageError: An option is unknown, has a wrong value or has no meaning here, or the PCollection is unbounded.
            An element that cannot be stored fails the pipeline, with a message that names it.

    Example:
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     examples = pipeline | beam.Create(paths) | beam.Map(load)  # {"name": ..., "image": ..., "label": 1}
        ...     examples | WriteExamples("out", split="train", write="parquet", classes=["cat", "dog"])
    """

    def __init__(self, output: Location, *, classes: Location | Sequence[str] | None = None, **options: Any) -> None:
        self._build = staged_build.from_keywords(output, classes, options)
        super().__init__()
        transforms.turn_off_flush_timer()

    def default_label(self) -> str:
        """Labels must be unique in a pipeline, and no two of its transforms write the same split to the same folder."""
        settings = self._build.settings
        return f"WriteExamples({'+'.join(split.split for split in settings.splits)}-{digest(settings.output)[:6]})"

    def expand(self, examples: Any) -> Any:
        _check_collection(examples)
        build, settings, channel = self._build, self._build.settings, Channel()
        folder, began_ns = build.space.new_staging_folder(), time.time_ns()
        in_one_window = examples | "OneWindow" >> beam.WindowInto(GlobalWindows())
        packs = in_one_window | "Stage" >> beam.ParDo(_Stage(folder, build.reserved_names))
        # Without it, an empty PCollection would give no group, and the pipeline would succeed with nothing written.
        no_pack = examples.pipeline | "NoPack" >> beam.Create([None]).with_output_types(Any)
        edge = (packs, no_pack) | beam.Flatten() | Collect() | "ListPacks" >> beam.Map(_list_packs, build, folder)
        edge = transforms.run_stages(edge, _BEFORE_LISTING, settings, channel)
        edge = edge | TAKE_LISTING.name >> beam.Map(_take_listing)
        edge = transforms.run_stages(edge, _AFTER_LISTING, settings, channel)
        delete_staged = beam.Map(staged_build.delete_staged, build, folder, began_ns).with_output_types(Outcome)
        return transforms.run_last_step(edge, GRAPH.last, channel) | "DeleteStaged" >> delete_staged


class _Stage(beam.DoFn):
    """Checks elements and writes them to packs. It emits a `Pack` for each file, before its bundle ends."""

    def __init__(self, folder: str, reserved_names: frozenset[str]) -> None:
        self._folder, self._reserved_names = folder, reserved_names

    def start_bundle(self) -> None:
        self._writer = PackWriter(self._folder)

    def process(self, element: Any) -> Iterator[Any]:
        yield from self._writer.add(elements.checked(element, self._reserved_names))

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._writer.flush())


def _check_collection(examples: Any) -> None:
    if not isinstance(examples, beam.PCollection):
        raise UsageError("Apply WriteExamples to one PCollection of dicts. beam.Flatten joins several.")
    if not examples.is_bounded:
        raise UsageError(
            "WriteExamples needs all elements before it can order them, and this PCollection is unbounded. Write the "
            "stream to files, and build from those."
        )


def _list_packs(group: Any, build: StagedBuild, folder: str) -> Any:
    _, packs = group
    return staged_build.first_edge(build, folder, filter(None, packs))


def _take_listing(edge: Any) -> Any:
    return execution.apply(TAKE_LISTING, edge)
