"""Listing an input once, and so unpacking it once, however many of a dataset's splits use it."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from beam_pipeline.base.serial import digest
from beam_pipeline.dataset.stored import store
from beam_pipeline.sources.containers import registry
from beam_pipeline.sources.inputs import Source
from beam_pipeline.sources.listing import context_of, list_here, wanted_fields
from beam_pipeline.sources.scans import Scan
from beam_pipeline.stages.each_split import SplitEdge, attempt
from beam_pipeline.stages.edges import Build, Claimed, Listed, Together
from beam_pipeline.storage import urls


def assign(together: Together) -> Together:
    """Before the listing: leaves each input to the first split that would list it in the same way."""
    seen: set[Hashable] = set()

    def assigned(edge: SplitEdge) -> SplitEdge:
        if not isinstance(edge, Claimed):
            return edge
        keys = _keys(edge.build)
        by_others = frozenset(number for number, key in enumerate(keys) if key in seen)
        seen.update(keys)
        return replace(edge, listed_by_others=by_others)

    return together.with_edges(map(assigned, together.edges))


def hand_out(together: Together) -> Together:
    """After the listing: gives each split the scans of the inputs that another has listed for it."""
    by_key: dict[Hashable, list[Scan]] = {}

    def completed(listed: Listed) -> Listed:
        own, keys = listed.scans.load(listed.run.space), _keys(listed.build)
        for scan in own:
            by_key.setdefault(keys[scan.source], []).append(scan)
        sources, listed_here = listed.build.inputs.unpack().sources, {scan.source for scan in own}
        handed = [
            replace(scan, source=number)
            for number, key in enumerate(keys)
            if number not in listed_here
            for scan in _scans_for(listed, sources[number], by_key.get(key, []))
        ]
        return replace(listed, scans=store(listed.run.space, (*own, *handed))) if handed else listed

    return together.with_edges(
        attempt(edge, partial(completed, edge)) if isinstance(edge, Listed) else edge for edge in together.edges
    )


def _keys(build: Build) -> list[Hashable]:
    """For each input: all that decides how it is listed."""
    settings = build.run.settings

    def key_of(source: Source) -> Hashable:
        md5s = tuple(settings.input_md5.get(urls.base_name(piece.url)) for piece in source.pieces)
        may_hold_records = not source.pieces or registry.of_shard(source.name)
        wanted = wanted_fields(settings) if may_hold_records else None
        return source.name, source.stamp, md5s, settings.encoding, settings.limits, wanted

    return list(map(key_of, build.inputs.unpack().sources))


def _scans_for(listed: Listed, source: Source, of_another: list[Scan]) -> list[Scan]:
    """Another split's scans, unless it has ended meanwhile, or they met records under a name that did not say so."""
    context = context_of(listed.run)
    if of_another and all(scan.wanted in (None, context.wanted) for scan in of_another):
        return of_another
    names = {urls.base_name(piece.url) for piece in source.pieces}
    md5s = {name: md5 for name, md5 in context.md5s.items() if name in names}
    return list_here([source], replace(context, key=f"{context.key}-{digest(source)}", md5s=md5s))
