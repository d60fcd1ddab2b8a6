"""Listing an input once, and so unpacking it once, however many of a dataset's splits use it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from beam_pipeline.base.serial import digest
from beam_pipeline.planning.builds import Build
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.listing import context_of, list_here, wanted_fields
from beam_pipeline.sources.scans import Scan
from beam_pipeline.storage import urls

# An input with all the options that decide how it is listed.
Key = Hashable


def listed_before(build: Build, listed: set[Key]) -> frozenset[int]:
    """The numbers of the split's inputs that an earlier split lists. The others are added to `listed`."""
    keys = _keys(build)
    numbers = frozenset(number for number, key in enumerate(keys) if key in listed)
    listed.update(keys)
    return numbers


def scans_of_others(build: Build, own: Sequence[Scan], by_key: dict[Key, list[Scan]]) -> list[Scan]:
    """The scans of the inputs that the split has left to earlier ones. Its `own` scans are added to `by_key`."""
    keys, listed_here = _keys(build), {scan.source for scan in own}
    for scan in own:
        by_key.setdefault(keys[scan.source], []).append(scan)
    return [
        replace(scan, source=number)
        for number, source in enumerate(build.inputs.sources)
        if number not in listed_here
        for scan in _usable(build, source, by_key.get(keys[number], []))
    ]


def _keys(build: Build) -> list[Key]:
    settings = build.run.settings

    def key_of(source: Source) -> Key:
        md5s = tuple(settings.input_md5.get(urls.base_name(piece.url)) for piece in source.pieces)
        may_hold_records = not source.pieces or registry.of_shard(source.name)
        wanted = wanted_fields(settings) if may_hold_records else None
        return source.name, source.stamp, md5s, settings.encoding, settings.limits, wanted

    return list(map(key_of, build.inputs.sources))


def _usable(build: Build, source: Source, of_another: list[Scan]) -> list[Scan]:
    """Another split's scans of `source`, or else new ones.

    That split may have finished meanwhile. Or the input held records, although its name did not say so, and this split
    needs other fields of them.
    """
    context = context_of(build.run)
    if of_another and all(scan.wanted in (None, context.wanted) for scan in of_another):
        return of_another
    names = {urls.base_name(piece.url) for piece in source.pieces}
    md5s = {name: md5 for name, md5 in context.md5s.items() if name in names}
    return list_here([source], replace(context, key=f"{context.key}-{digest(source)}", md5s=md5s))
