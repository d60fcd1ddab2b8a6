"""Two NumPy files as an output format. Tasks write the images, and the labels are a side file."""

from beam_pipeline.outputs import tensors
from beam_pipeline.outputs.format import OutputFormat, Place
from beam_pipeline.storage import urls


def _python_line(place: Place) -> str:
    """NumPy maps only a file on a disk."""
    start = f"{place.folder}/{place.split}"
    line = f"numpy.load({start + '.images.npy'!r}, mmap_mode='r'), numpy.load({start + '.labels.npy'!r})"
    return line if urls.is_local(start) else ""


NPY = OutputFormat(
    name="npy",
    kind="npy",
    path=lambda settings, shard, shards: f"npy/{settings.split}.images.npy",
    estimate_size=lambda settings, count, image_bytes: tensors.NPY_HEADER_BYTES + count * settings.recipe.image_bytes,
    write_part=tensors.write_part,
    read_back=tensors.check_pixels,
    read_images=tensors.read_tensors,
    python=_python_line,
    needs_tensors=True,
    depends_on_position=False,
    depends_on_all_classes=False,
    examples_per_block=tensors.IMAGES_PER_BLOCK,
    bytes_per_example=lambda settings: settings.recipe.image_bytes,
    header=tensors.npy_header,
    side_files=lambda manifest, labels: {f"npy/{manifest.split}.labels.npy": tensors.labels_as_npy(labels)},
)
