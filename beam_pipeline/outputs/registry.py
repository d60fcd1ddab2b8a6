"""All output formats, and those that one build writes."""

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.outputs.array_record.output import ARRAY_RECORD
from beam_pipeline.outputs.binary.output import BINARY
from beam_pipeline.outputs.edm2.output import EDM2
from beam_pipeline.outputs.format import OutputFormat, Schema
from beam_pipeline.outputs.imagefolder.output import IMAGEFOLDER
from beam_pipeline.outputs.npy.output import NPY
from beam_pipeline.outputs.npz.output import NPZ
from beam_pipeline.outputs.parquet.output import PARQUET
from beam_pipeline.outputs.tfds.output import TFDS
from beam_pipeline.outputs.tfrecord.output import TFRECORD
from beam_pipeline.outputs.webdataset.output import WEBDATASET

# One line per format. Manifests and summaries list their files in this order.
FORMATS: list[OutputFormat] = [
    TFRECORD,
    BINARY,
    WEBDATASET,
    PARQUET,
    TFDS,
    ARRAY_RECORD,
    IMAGEFOLDER,
    NPY,
    NPZ,
    EDM2,
]


def named(name: str) -> OutputFormat:
    """The format with this name in --write. The name must be valid."""
    return next(format for format in FORMATS if format.name == name)


def of_kind(kind: str) -> OutputFormat | None:
    """The format whose files have this kind in a manifest. None for other files, such as the index."""
    usual, _, key = kind.partition(".")
    format = next((format for format in FORMATS if format.kind == usual), None)
    if key:
        return format.array_files.for_reading(key) if format and format.array_files else None
    return format


def in_manifest(manifest: Manifest) -> list[OutputFormat]:
    """The formats that a split has files of."""
    return list(filter(None, map(of_kind, dict.fromkeys(file.kind for file in manifest.files))))


def with_images(manifest: Manifest) -> list[OutputFormat]:
    """Those of a split's formats from which its images can be read. Empty if it has only a model's arrays."""
    return [format for format in in_manifest(manifest) if format.read_images and manifest.has_images]


def written_by(settings: Settings) -> tuple[OutputFormat, ...]:
    """The formats that a build writes."""
    return tuple(format for format in FORMATS if format.name in settings.write)


def stored_by(settings: Settings, schema: Schema) -> tuple[OutputFormat, ...]:
    """Like `written_by`, once the columns are known: an array that has a file of its own has a format of its own."""
    formats: list[OutputFormat] = []
    for format in written_by(settings):
        formats += format.array_files.for_writing(format, settings, schema) if format.array_files else [format]
    return tuple(formats)


def needs_pixels(settings: Settings) -> bool:
    """Whether a build applies its recipe. Otherwise an image is only checked, and stored as it is."""
    formats = written_by(settings)
    return bool(settings.compute) or any(x.applies_recipe or (x.needs_files and settings.stores_crops) for x in formats)
