"""The classes of a split that have no images, or far fewer than most."""

import statistics
from collections import Counter
from itertools import islice

from beam_pipeline.audit.listing import Listing
from beam_pipeline.audit.results import SmallClasses

# A class is tiny with a tenth of the median class's images, or with one. Below this median, none stands out.
_MIN_MEDIAN, _TINY_SHARE = 5, 0.1
# Labels that are only numbers may leave gaps of any size.
_MAX_EMPTY = 100_000


def find(listing: Listing) -> dict[str, SmallClasses]:
    """Returns the empty and tiny classes of each labelled split that has any, by split."""
    found = {}
    for number, split in enumerate(listing.splits):
        manifest = split.manifest
        if manifest.is_labelled:
            sizes = Counter(listing.labels_of(number).tolist())
            median = statistics.median(sizes.values())
            limit = max(1, median * _TINY_SHARE) if median >= _MIN_MEDIAN else 0
            empty = islice((label for label in range(manifest.class_count) if label not in sizes), _MAX_EMPTY)
            tiny = {manifest.class_name(label): size for label, size in sorted(sizes.items()) if size <= limit}
            if (small := SmallClasses(tuple(map(manifest.class_name, empty)), tiny)).empty or tiny:
                found[manifest.split] = small
    return found
