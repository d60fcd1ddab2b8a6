"""What a build takes over from the split that the output already holds, so that the same command leaves it unchanged.

Earlier releases had other defaults, and recorded some things in another way. Their splits keep their fingerprints,
and the summary says what --force would change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from beam_pipeline.config.fingerprint import deciding_options
from beam_pipeline.config.settings import Settings
from beam_pipeline.dataset.manifest import Identity, Manifest
from beam_pipeline.sources import inputs
from beam_pipeline.sources.inputs import Source

# The first output revisions with today's defaults for pictures, and with today's rules for dealing images to splits.
_UPRIGHT_PICTURES, _SEPARATE_SPLITS = 4, 5
_OLD_PICTURE_DEFAULTS = {"exif": "ignore", "background": "drop"}


def have_same_options(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether two `Identity.options` are the same, apart from --shards and from naming a default of version 0.1."""
    return _without_old_defaults(one) | {"shards": None} == _without_old_defaults(other) | {"shards": None}


def with_stored_shards(settings: Settings, stored: Manifest | None) -> Settings:
    """Without --shards, a split keeps its number of shards for as long as the other options stay the same."""
    if settings.shards or not (stored and have_same_options(deciding_options(settings), stored.identity.options)):
        return settings
    return replace(settings, shards=stored.identity.options.get("shards"), stored_shards=stored.planned_shards)


def as_stored(identity: Identity, stored: Manifest | None, sources: Sequence[Source], output: str) -> Identity:
    """The identity as the release that built `stored` would have written it, if that makes the two the same."""
    if stored is None or stored.has_picture_defaults:
        return identity
    options, versions = _without_old_defaults(identity.options), dict(identity.inputs)
    if stored.output_revision == 1:  # It counted `.DS_Store` and the like as part of a folder.
        for title, source in zip(identity.inputs, sources, strict=False):
            if not source.pieces and versions[title] != stored.identity.inputs.get(title):
                versions[title] = f"{source.name} ({inputs.version_with_all_files(source, output)})"
    is_same = options == stored.identity.options and versions.items() <= stored.identity.inputs.items()
    return Identity(options, versions) if is_same else identity


def mixes_split_folders(stored: Manifest | None, sources: Sequence[Source]) -> bool:
    """Whether `stored` was built from these very sources before their split folders became splits of their own."""
    versions = {f"{source.name} ({source.version})" for source in sources}
    return bool(stored and stored.output_revision < _SEPARATE_SPLITS and versions <= {*stored.identity.inputs.values()})


def is_old_deal(stored: Manifest) -> bool:
    """Whether --holdout has dealt this split before it kept copies together."""
    return stored.output_revision < _SEPARATE_SPLITS and "holdout" in stored.identity.options


def notes(settings: Settings, stored: Manifest) -> Iterator[str]:
    """For a split that is left as it is, although this command would now build it differently."""
    asks_for_earlier = all(getattr(settings, name) == value for name, value in _OLD_PICTURE_DEFAULTS.items())
    if stored.output_revision < _UPRIGHT_PICTURES and not asks_for_earlier:
        yield (
            "Note: version 0.1 built this split. Unless its images are ImageNet's own, --force builds it with photos "
            "upright and without their location, and with transparent parts on a background."
        )
    if is_old_deal(stored) and settings.held_out_of:
        yield (
            "Warning: an earlier version dealt this split, so other splits may have copies of its images. "
            "--force deals all anew."
        )


def _without_old_defaults(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if (name, value) not in _OLD_PICTURE_DEFAULTS.items()}
