"""All output formats, and those that one build writes."""

from beam_pipeline.config.settings import Settings
from beam_pipeline.outputs.array_record.output import ARRAY_RECORD
from beam_pipeline.outputs.binary.output import BINARY
from beam_pipeline.outputs.edm2.output import EDM2
from beam_pipeline.outputs.format import OutputFormat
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
    return next((format for format in FORMATS if format.kind == kind), None)


def written_by(settings: Settings) -> tuple[OutputFormat, ...]:
    """The formats that a build writes."""
    return tuple(format for format in FORMATS if format.name in settings.write)


def needs_pixels(settings: Settings) -> bool:
    """Whether a build applies its recipe. Otherwise an image is only checked, and stored as it is."""
    stores_crops = settings.store != "original"
    return any(format.applies_recipe or (format.needs_files and stores_crops) for format in written_by(settings))
