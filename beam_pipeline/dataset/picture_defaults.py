"""Splits from before output revision 4, for which leaving out --exif and --background meant `ignore` and `drop`."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Identity, Manifest

_FIRST_REVISION_WITH_NEW_DEFAULTS = 4
_OLD_DEFAULTS = {"exif": "ignore", "background": "drop"}


def as_stored(identity: Identity, stored: Manifest) -> Identity:
    """The identity under which a command finds the split `stored` up to date, if it built that before revision 4.

    Such a split's identity names neither `--exif ignore` nor `--background drop`, since those were the defaults.
    Today's does, so they are taken out again where nothing else differs. A split whose manifest `has_picture_defaults`
    names neither for another reason: it was built with today's defaults.
    """
    options = {name: value for name, value in identity.options.items() if (name, value) not in _OLD_DEFAULTS.items()}
    is_same = not stored.has_picture_defaults and options == stored.identity.options
    has_same_inputs = identity.inputs.items() <= stored.identity.inputs.items()
    return replace(identity, options=options) if is_same and has_same_inputs else identity


def notes(settings: Settings, stored: Manifest) -> Iterator[str]:
    """For a split that is left as it is, although this command would now treat its pictures differently."""
    asks_for_earlier = all(getattr(settings, name) == value for name, value in _OLD_DEFAULTS.items())
    if stored.output_revision < _FIRST_REVISION_WITH_NEW_DEFAULTS and not asks_for_earlier:
        yield (
            "Note: version 0.1 built this split. Unless its images are ImageNet's own, --force builds it with photos "
            "upright and without their location, and with transparent parts on a background."
        )
