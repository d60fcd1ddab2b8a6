"""--md5 and --expect-md5, for a split that is about to be published and for one that is `unchanged`."""

from collections.abc import Mapping

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Manifest
from beam_pipeline.errors import DataError
from beam_pipeline.integrity.read_back import md5_of


def take_md5(manifest: Manifest, locations: Mapping[str, str]) -> str | None:
    """The MD5 of the split's binary, whose URL is in `locations`."""
    binary = manifest.binary
    return md5_of(locations[binary.path], binary) if binary else None


def check_md5(settings: Settings, md5: str | None) -> None:
    """Raises DataError if --expect-md5 names another."""
    if settings.expect_md5 not in (None, md5):
        raise DataError(
            f"The binary of {settings.split} has the MD5 {md5}, and --expect-md5 says {settings.expect_md5}. "
            "The images, their order, the labels, the recipe or the JPEG decoder differ from those behind that value. "
            "Correct the options or the value: finished work is kept for the next run."
        )
