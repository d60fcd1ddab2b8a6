"""Labelled image archives to TFRecord shards and one ordered binary, with every byte checked.

The public API is the names below, and `beam_pipeline.readers`. Every other module may change.
"""

from typing import TYPE_CHECKING, Any

from beam_pipeline.api import build, rebuild, verify
from beam_pipeline.config.keywords import BuildOptions
from beam_pipeline.errors import DataError, Error, RunnerError, StorageError, UsageError
from beam_pipeline.outcome import Changes, Outcome, Output, Sample, Verdict

if TYPE_CHECKING:
    from beam_pipeline.pipeline.build_dataset import BuildDataset
    from beam_pipeline.pipeline.write_examples import WriteExamples

__all__ = [
    "BuildDataset",
    "BuildOptions",
    "Changes",
    "DataError",
    "Error",
    "Outcome",
    "Output",
    "RunnerError",
    "Sample",
    "StorageError",
    "UsageError",
    "Verdict",
    "WriteExamples",
    "build",
    "rebuild",
    "verify",
]


if not TYPE_CHECKING:  # Else a type checker would take any misspelt name for one that exists.

    def __getattr__(name: str) -> Any:
        if name == "BuildDataset":  # Beam takes a second to import, and readers do without it.
            from beam_pipeline.pipeline.build_dataset import BuildDataset

            return BuildDataset
        if name == "WriteExamples":
            from beam_pipeline.pipeline.write_examples import WriteExamples

            return WriteExamples
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
