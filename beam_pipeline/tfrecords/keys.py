"""The keys of TensorFlow's classic ImageNet records, and those under which other programs store the same."""

from collections.abc import Mapping, Sequence
from typing import Any

ENCODED = "image/encoded"
FULL_PATH, FILE_NAME = "image/fullpath", "image/filename"
FORMAT, HEIGHT, WIDTH, CHANNELS, COLORSPACE = ABOUT_THE_IMAGE = tuple(
    f"image/{key}" for key in ("format", "height", "width", "channels", "colorspace")
)
LABEL, SYNSET, CLASS_TEXT = ABOUT_THE_CLASS = "image/class/label", "image/class/synset", "image/class/text"
BOX_CORNERS = tuple(f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax"))
BOX_LABELS = "image/object/bbox/label"

# The classic key comes first, and then that of TFDS.
_USUAL_IMAGES = (ENCODED, "image", "image_raw", "image_bytes", "img")
_USUAL_LABELS = (LABEL, "label", "class", "target")
_USUAL_NAMES = (FULL_PATH, FILE_NAME, "file_name", "filename", "image_name")


def of_image(features: Mapping[str, Sequence[Any]]) -> str:
    """The key of a record's image, or "" if it has none."""
    return next((key for key in _USUAL_IMAGES if features.get(key) and isinstance(features[key][0], bytes)), "")


def of_label(features: Mapping[str, Sequence[Any]]) -> str:
    """The key of a record's label, or "" if it has none."""
    return next((key for key in _USUAL_LABELS if key in features), "")


def of_name(features: Mapping[str, Sequence[Any]]) -> str:
    """The key of a record's name, or "" if it has none."""
    return next((key for key in _USUAL_NAMES if key in features), "")


def tfds_class_file(label_key: str) -> str:
    """The name of the file in which TFDS lists the classes of a feature, one per line."""
    return f"{label_key.replace('/', '.')}.labels.txt"
