"""The build of one split: what it reads, and how it ends."""

from dataclasses import dataclass, replace

from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.dataset.manifest import Manifest, Origin
from beam_pipeline.dataset.stored import Packed, pack
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.outcome import Outcome, Output
from beam_pipeline.planning import earlier_splits
from beam_pipeline.run import Run
from beam_pipeline.sources.inputs import Source


@dataclass(frozen=True)
class Inputs:
    """A split's inputs, pinned to what they were when the build began."""

    # What --input named, for messages.
    given: tuple[str, ...]
    sources: tuple[Source, ...]
    origin: Origin
    # The class tables of the dataset's other splits, which this one is to follow.
    tables: tuple[ClassTable, ...] = ()
    # The class table of the split that this one replaces. Its classes keep their labels.
    earlier_table: ClassTable | None = None
    # Whether the output has this very split already. It then keeps its labels, whatever the other splits have.
    is_stored: bool = False
    # The files in the output folder that any split of the job reads, by their paths there.
    in_output: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finished:
    """A split that is published, by this run or another, or whose dry run is over."""

    run: Run
    outcome: Outcome


@dataclass(frozen=True)
class Build:
    """The build of one split, once its inputs are pinned."""

    run: Run
    packed_inputs: Packed[Inputs]
    # For the summary.
    notes: tuple[str, ...]
    # Whether `rebuild --split` carries this split over from the previous version, without reading its inputs.
    is_carried: bool = False

    @property
    def inputs(self) -> Inputs:
        return self.packed_inputs.unpack()

    def noting(self, *notes: str) -> "Build":
        return replace(self, notes=(*self.notes, *notes))

    def with_space(self, space: Workspace) -> "Build":
        return replace(self, run=replace(self.run, space=space))

    def with_inputs(self, inputs: Inputs) -> "Build":
        return replace(self, packed_inputs=pack(inputs))

    def finished(self, status: str, manifest: Manifest, reused: int = 0, files_reused: int = 0) -> Finished:
        """The end of this build, given the manifest that is published for it. The rest is as in `Outcome`."""
        kinds = dict.fromkeys(file.kind for file in manifest.files)
        outputs = (Output(kind, manifest.of_kind(kind)[0].path, *manifest.totals(kind)) for kind in kinds)
        outcome = Outcome(
            status=status,
            split=manifest.split,
            folder=self.run.space.output,
            fingerprint=manifest.fingerprint,
            count=manifest.count,
            class_count=manifest.class_count,
            empty_classes=manifest.class_sizes.empty if manifest.class_sizes else 0,
            reused=reused,
            files_reused=files_reused,
            reencoded=manifest.reencoded,
            skipped=manifest.skipped,
            outputs=tuple(outputs),
            binary_md5=manifest.binary_md5,
            labelled=manifest.is_labelled,
            multi_label=manifest.is_multi_label,
            tfrecord_label_offset=manifest.tfrecord_label_offset,
            notes=(*manifest.notes, *earlier_splits.notes(self.run.settings, manifest), *self.notes),
        )
        return Finished(self.run, outcome)
