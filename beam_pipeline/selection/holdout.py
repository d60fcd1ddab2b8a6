"""--holdout: dealing one source's images to several splits.

An image's split follows from the seed and its own name alone, so it stays there whatever else comes or goes. The price
is that each class gives up its share only about, as a coin comes up heads about half of the time.
"""

import hashlib
from collections.abc import Iterator, Mapping

from beam_pipeline.base.wording import counted, examples
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.labels.numbering import Numbering


def belongs_here(settings: Settings, name: str) -> bool:
    """Whether the image with this name goes to the split that `settings` build."""
    # Not the hash of --order shuffle, or a split's examples would all come from one end of that order.
    digest = hashlib.sha256(f"holdout:{settings.seed}:{name}".encode()).digest()
    draw = int.from_bytes(digest[:8], "big") / 2**64
    for split, share in settings.holdout.items():
        if draw < share:
            return split == settings.split
        draw -= share
    return not settings.held_out_of


def notes(settings: Settings, every: Mapping[int, int], ours: Mapping[int, int], numbering: Numbering) -> Iterator[str]:
    """Sentences on this split's part of the source. `every` and `ours` give each image's label by its number."""
    yield f"Holdout: {len(ours):,} of {counted(len(every), 'image')} are in this split, by seed {settings.seed}."
    if lacking := sorted(set(every.values()) - set(ours.values()) - {NO_LABEL}):
        classes = numbering.classes
        names = (classes[label].name or classes[label].id if classes else label for label in lacking)
        yield (
            f"Note: --holdout leaves this split without any image of {counted(len(lacking), 'class')} "
            f"({examples(names)}). Another share or --seed may give it some."
        )
