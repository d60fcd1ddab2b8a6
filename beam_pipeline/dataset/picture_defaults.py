"""Splits from before output revision 4, for which leaving out --exif and --background meant `ignore` and `drop`."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Identity, Manifest

_FIRST_REVISION_WITH_TODAYS = 4
_EARLIER = {"exif": "ignore", "background": "drop"}


def as_stored(identity: Identity, stored: Manifest) -> Identity:
    """`identity`, without `ignore` and `drop` if `stored` was built with those and does not say so.

    A command that names them then finds that split up to date.
    """
    options = {name: value for name, value in identity.options.items() if (name, value) not in _EARLIER.items()}
    is_same = not stored.has_picture_defaults and options == stored.identity.options
    has_same_inputs = identity.inputs.items() <= stored.identity.inputs.items()
    return replace(identity, options=options) if is_same and has_same_inputs else identity


def notes(settings: Settings, stored: Manifest) -> Iterator[str]:
    """For a split that is left as it is, although this command would now treat its pictures differently."""
    asks_for_earlier = all(getattr(settings, name) == value for name, value in _EARLIER.items())
    if stored.output_revision < _FIRST_REVISION_WITH_TODAYS and not asks_for_earlier:
        yield (
            "Note: version 0.1 built this split. Unless its images are ImageNet's own, --force builds it with photos "
            "upright and without their location, and with transparent parts on a background."
        )
