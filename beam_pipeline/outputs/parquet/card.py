"""The dataset card, with which the Parquet folder can be uploaded to Hugging Face as it is."""

import re
from collections.abc import Sequence

from beam_pipeline.base.wording import byte_size, counted, shorten
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.manifest import Manifest

# The Hub's names for numbers of examples.
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M", "100M<n<1B")
_MAX_CLASSES_SHOWN = 20
_FIRST_REVISION = 5


def dataset_card(manifests: Sequence[Manifest]) -> str | None:
    """`README.md`. It names no input, since it is meant to be published, and no licence, which only the user knows."""
    if all(item.output_revision < _FIRST_REVISION for item in manifests):  # A stored dataset stays as it is.
        return None
    total, fullest = sum(item.count for item in manifests), max(manifests, key=lambda item: item.class_count)
    size = _SIZES[min(len(_SIZES) - 1, max(0, len(str(total)) - 3))]
    names = [_as_text(fullest.class_name(label)) for label in range(min(fullest.class_count, _MAX_CLASSES_SHOWN))]
    more = ", ..." if fullest.class_count > len(names) else ""
    images = " in the column `image`." if fullest.has_images else ", each named in the column `name` and not stored."
    labels = "`label` counts from 0, and is -1 without a label."
    if fullest.is_multi_label:
        labels = "`labels` lists each one's classes, counted from 0."
    lines = [
        *("---", "task_categories:", "- image-classification", "size_categories:", f"- {size}", "---", ""),
        f"<!-- {layout.DATASET_NAME} writes this card again with each build. Delete this line to keep your edits. -->",
        *("", "# Image classification dataset", ""),
        f"{counted(total, 'image')}{images} {labels}",
        *(("", f"{counted(fullest.class_count, 'class')}, in that order: {', '.join(names)}{more}") if names else ()),
        *("", "| Split | Images | Size |", "|---|---:|---:|"),
        *(
            f"| {_as_text(x.split)} | {x.count:,} | {byte_size(sum(file.size for file in x.of_kind('parquet')))} |"
            for x in manifests
        ),
    ]
    return "\n".join(lines) + "\n"


def _as_text(name: str) -> str:
    """A user's name that neither Markdown nor HTML acts on, and that cannot be taken for our own."""
    return re.sub(r"[^\w ,-]|_", lambda found: f"&#{ord(found[0])};", shorten(name, 60))
