"""Labelled image archives to TFRecord shards and one ordered binary, with every byte checked.

The public API is the names below, and `beam_pipeline.readers`. Every other module may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from beam_pipeline.api import build, rebuild, verify
from beam_pipeline.config.keywords import BuildOptions
from beam_pipeline.errors import DataError, Error, RunnerError, StorageError, UsageError
from beam_pipeline.outcome import Changes, Outcome, Output, Sample, Verdict

if TYPE_CHECKING:
    from beam_pipeline.pipeline.build_dataset import BuildDataset
    from beam_pipeline.pipeline.read_examples import ReadExamples
    from beam_pipeline.pipeline.write_examples import WriteExamples

__all__ = [
    "BuildDataset",
    "BuildOptions",
    "Changes",
    "DataError",
    "Error",
    "Outcome",
    "Output",
    "ReadExamples",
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

# Each with its module, which is imported when first used. Beam takes a second to import, and readers do without it.
_TRANSFORMS = {"BuildDataset": "build_dataset", "ReadExamples": "read_examples", "WriteExamples": "write_examples"}

if not TYPE_CHECKING:  # Else a type checker would take any misspelt name for one that exists.

    def __getattr__(name: str) -> Any:
        if name in _TRANSFORMS:
            return getattr(import_module(f"{__name__}.pipeline.{_TRANSFORMS[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
