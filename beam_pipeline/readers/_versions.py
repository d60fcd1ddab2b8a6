"""Holding on to one version of a dataset."""

from beam_pipeline.base.location import Location
from beam_pipeline.dataset import splits
from beam_pipeline.storage import urls


def current_folder(root: Location) -> str:
    """The folder of the version that `root/LATEST` names now, or `root` itself if it has no such pointer.

    Every reader follows the pointer when it is opened. Open several splits in this folder instead, and they are of one
    version even if a rebuild ends in between.

    Raises:
        DataError: The pointer is damaged.
    """
    return splits.current_folder(urls.normalise(root))
