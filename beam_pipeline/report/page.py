"""Renders the report as HTML, with a function for each section. The page has no script, and loads nothing."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from beam_pipeline.base.wording import byte_size, counted, examples
from beam_pipeline.dataset import class_table
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.dataset.manifest import LABELS, Manifest
from beam_pipeline.imaging.recipes import IMAGENET_PIXEL_MEAN
from beam_pipeline.imaging.values import value_of
from beam_pipeline.outcome import Verdict
from beam_pipeline.outputs import registry
from beam_pipeline.report.findings import Findings, Sample, SplitShown, sampled_format
from beam_pipeline.report.markup import Content, Html, bar, figure, section, table, tag
from beam_pipeline.report.style import STYLE

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MOST_UNEVEN_SHOWN = 8
_MAX_NAMED_BARS = 20
_MAX_COLUMNS = 250


def render(splits: Sequence[SplitShown], banner: Html, audit: Content) -> str:
    """The whole page, as one HTML document that needs no other file. `audit` is the content of that section."""
    title = ", ".join(split.manifest.split for split in splits)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_CONTENT_SECURITY_POLICY),
        tag("title", f"{title}: imagenet-beam report"),
        tag("style", STYLE),
    )
    if len(splits) == 1:
        sections = [*_of_split(splits[0]), section("Audit", audit)]
    else:
        across = section("Splits", _compare_splits(splits)), section("Balance of classes", _class_balance(splits))
        sections = [_side_by_side(*across), section("Audit", audit)]
        for split in splits:
            sections += [tag("h1", split.manifest.split), *_of_split(split, f"{split.manifest.split}-")]
    heading = tag("h1", title, " ", tag("small", "imagenet-beam report"))
    body = tag("body", heading, tag("main", banner, sections))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _of_split(split: SplitShown, id_prefix: str = "") -> list[Html]:
    manifest, findings, part = split.manifest, split.findings, partial(section, id_prefix=id_prefix)
    return [
        _counts(manifest, split.verdict, id_prefix),
        part("Samples", _samples(manifest, findings)),
        part("Outputs", _outputs(manifest)),
        _side_by_side(part("Classes", _classes(manifest, findings.histogram)), part("Channels", _channels(manifest))),
        _side_by_side(part("Re-encoded", _reencoded(manifest)), part("Skipped", _skipped(manifest, findings))),
        _side_by_side(part("Settings", _settings(manifest)), part("Recipe and sources", _provenance(manifest))),
    ]


def _side_by_side(*sections: Html) -> Html:
    return tag("div", sections, class_="pair")


def _counts(manifest: Manifest, verdict: Verdict, id_prefix: str) -> Html:
    counts = {
        "images": f"{manifest.count:,}",
        **({"classes": f"{manifest.class_count:,}"} if manifest.is_labelled else {"labels": "no"}),
        "shards": f"{sum(len(manifest.of_kind(format.kind)) for format in registry.FORMATS if format.is_sharded):,}",
        "in all files": byte_size(verdict.size),
        "re-encoded": f"{manifest.reencoded:,}",
        "skipped": f"{sum(manifest.skipped.values()):,}",
    }
    tiles = (tag("div", tag("b", value), f" {what}") for what, value in counts.items())
    return tag("div", tiles, id=f"{id_prefix}counts", class_="counts")


def _outputs(manifest: Manifest) -> Iterator[Html]:
    rows = []
    for format in registry.in_manifest(manifest):
        files = manifest.of_kind(format.kind)
        size, paths = byte_size(sum(file.size for file in files)), examples((file.path for file in files), 1)
        rows.append((format.name, f"{counted(len(files), 'file')}, {size}: {paths}"))
    yield table((), rows, "pairs")
    if further := [column.name for column in manifest.columns] + (["boxes"] if manifest.has_boxes else []):
        first = "image" if manifest.has_images else "name"
        yield tag("p", f"Beside its {first} and label, each example has: {', '.join(further)}.")


def _samples(manifest: Manifest, findings: Findings) -> Content:
    if not registry.with_images(manifest):
        return tag("p", "This split holds a model's arrays, and no images.")
    if not findings.samples:
        return tag("p", "The index is damaged, so no record can be found.")
    format = sampled_format(manifest)
    origin = {"binary": "binary", "tfrecord": "shards"}.get(format.name, f"{format.name} shards")
    what = "Pixels" if manifest.is_multi_label else "Pixels and labels"
    note = tag("p", f"Evenly spaced, first to last. {what} are decoded back from the {origin}.")
    return note, tag("div", (_figure(manifest, sample) for sample in findings.samples), class_="samples")


def _figure(manifest: Manifest, sample: Sample) -> Html:
    place = f"#{sample.position} · {sample.name}"
    if manifest.is_multi_label:
        return figure(sample.jpeg, "", place, title=place)
    name = "" if sample.label is None else manifest.class_name(sample.label)
    return figure(sample.jpeg, name, place, title=f"{name}, label {sample.label}\n{place}")


def _classes(manifest: Manifest, histogram: Counter[int]) -> Content:
    if not manifest.is_labelled:
        return tag("p", f"This split is unlabelled: every label is {NO_LABEL}.")
    if manifest.is_multi_label:
        return tag("p", f"Each example has a list of labels, in “{LABELS.name}”. This page does not read those.")
    if not histogram:
        return tag("p", "The index is damaged, so the classes cannot be counted.")
    smallest, largest = min(histogram.values()), max(histogram.values())
    spread = counted(largest, "image") if smallest == largest else f"{smallest:,} to {largest:,} images"
    empty = manifest.class_count - len(histogram)
    note = tag("p", f"{spread} a class", f", apart from {counted(empty, 'class')} with none." if empty else ".")
    if manifest.class_count > _MAX_NAMED_BARS:
        return note, _column_chart(manifest, histogram)
    rows = (
        (manifest.class_name(label), f"{histogram[label]:,}", bar(histogram[label] / largest))
        for label in range(manifest.class_count)
    )
    return note, table((), rows, "bars")


def _column_chart(manifest: Manifest, histogram: Counter[int]) -> Iterator[Html]:
    """A column chart, for too many classes to name. Above `_MAX_COLUMNS` classes, neighbours share a column."""
    width = math.ceil(manifest.class_count / _MAX_COLUMNS)
    totals: Counter[int] = Counter()
    for label, count in histogram.items():
        totals[label // width] += count
    tallest = max(totals.values())

    def column(start: int) -> Html:
        last, total = min(start + width, manifest.class_count) - 1, totals[start // width]
        name = manifest.class_name(start) if start == last else f"labels {start} to {last}"
        return tag("div", style=f"height:{total / tallest:.1%}", title=f"{name}: {total:,}")

    yield tag("div", map(column, range(0, manifest.class_count, width)), class_="columns")
    yield tag("p", f"Labels 0 to {manifest.class_count - 1:,}, {width:,} to a column.")


def _channels(manifest: Manifest) -> Iterator[Html]:
    found, recipe = manifest.statistics, manifest.recipe
    if found is None:
        yield tag("p", "These figures are taken from the binary, and this split has none.")
        return
    yield tag("p", f"As written to the binary, beside what the value mode “{recipe.values}” gives.")
    usual, lowest, highest = (value_of(recipe, pixel) for pixel in (IMAGENET_PIXEL_MEAN, (0,) * 3, (255,) * 3))
    rows = []
    for at, channel in enumerate(recipe.channel_order):
        numbers = (f"{values[at]:z.3f}" for values in (found.mean, usual, found.minimum, found.maximum))
        rows.append((("red", "green", "blue")[channel], *numbers, f"{lowest[at]:z.3f} to {highest[at]:z.3f}"))
    yield table(("", "mean", "ImageNet’s", "min", "max", "possible"), rows, "numbers")
    yield tag("p", "Means depend on the pictures, so they never fail the check.")


def _reencoded(manifest: Manifest) -> Content:
    if not manifest.reencoded:
        return tag("p", "None.")
    names = manifest.reencoded_examples
    turned = "turned upright or " if manifest.identity.options.get("exif") == "apply" else ""
    images = counted(manifest.reencoded, "image")
    what = f"{images} {turned}of a kind that readers may refuse, stored in the shards as RGB JPEG."
    return tag("p", what, _truncation_note(len(names), manifest.reencoded)), table((), ([name] for name in names))


def _skipped(manifest: Manifest, findings: Findings) -> Content:
    if not manifest.skipped:
        return tag("p", "None.")
    causes = ", ".join(f"{count:,} {fault}" for fault, count in manifest.skipped.items())
    listed = "".join(f" All are listed in {file.path}." for file in manifest.of_kind("rejects"))
    note = tag("p", f"{causes}.", listed, _truncation_note(len(findings.rejects), sum(manifest.skipped.values())))
    return note, table((), ((reject.name, reject.cause) for reject in findings.rejects))


def _truncation_note(shown: int, count: int) -> str:
    return f" The first {shown:,}:" if 0 < shown < count else ""


def _settings(manifest: Manifest) -> Iterator[Html]:
    yield tag("p", f"The options that decide the bytes. Fingerprint {manifest.fingerprint}.")
    yield _key_value_table({name: value for name, value in manifest.identity.options.items() if name != "recipe"})
    yield from (tag("p", note) for note in manifest.notes)


def _provenance(manifest: Manifest) -> Iterator[Html]:
    yield tag("p", "How the pixels were prepared, from what, and by which libraries.")
    yield _key_value_table(vars(manifest.recipe) | {"MD5 of the binary": manifest.binary_md5})
    yield _key_value_table(manifest.identity.inputs)
    yield _key_value_table(manifest.libraries)


def _key_value_table(values: Mapping[str, Any]) -> Html:
    def shown(value: Any) -> str:
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return table((), ((name, shown(value)) for name, value in values.items() if value not in (None, [], {})), "pairs")


def _compare_splits(splits: Sequence[SplitShown]) -> Html:
    """A table of counts, with a column for each split."""
    total = sum(split.manifest.count for split in splits)
    cells: dict[str, Callable[[SplitShown], str]] = {
        "images": lambda split: f"{split.manifest.count:,}",
        "share": lambda split: f"{split.manifest.count / total:.1%}",
        "classes with images": lambda split: f"{len(_sizes(split)):,}" if _sizes(split) else "–",
        "images a class": lambda split: f"{min(sizes):,} to {max(sizes):,}" if (sizes := _sizes(split)) else "–",
        "skipped": lambda split: f"{sum(split.manifest.skipped.values()):,}",
        "size": lambda split: byte_size(split.verdict.size),
        "outputs": lambda split: ", ".join(x.name for x in registry.in_manifest(split.manifest)),
        "check": lambda split: "sound" if split.verdict.sound else "damaged",
    }
    header = ("", *(split.manifest.split for split in splits))
    return table(header, ((title, *map(cell, splits)) for title, cell in cells.items()), "numbers")


def _class_balance(splits: Sequence[SplitShown]) -> Content:
    """Each class's share of each split. Of many classes, only those whose shares differ most."""
    labelled = [split for split in splits if _sizes(split)]
    tables = [class_table.of_manifest(split.manifest) for split in labelled]
    if len(labelled) < 2:
        return tag("p", "Fewer than two splits have labels that can be counted.")
    if any(class_table.conflict(tables[0], x) or not class_table.are_related(tables[0], x) for x in tables[1:]):
        return tag("p", "The splits do not have the same classes. Each has its own below.")
    widest = max((split.manifest for split in labelled), key=lambda manifest: manifest.class_count)
    labels = sorted({label for split in labelled for label in split.findings.histogram})
    shares = {label: [x.findings.histogram[label] / x.manifest.count for x in labelled] for label in labels}
    note = "Each class’s share of a split."
    if len(labels) > _MAX_NAMED_BARS:
        labels = sorted(labels, key=lambda label: min(shares[label]) - max(shares[label]))[:_MOST_UNEVEN_SHOWN]
        note = f"Each class’s share of a split, for the {len(labels)} of {len(shares):,} that differ most."
    largest = max(max(shares[label]) for label in labels)
    header = ("", *(cell for split in labelled for cell in (split.manifest.split, "")))
    cells = {label: [x for share in shares[label] for x in (f"{share:.1%}", bar(share / largest))] for label in labels}
    rows = ((widest.class_name(label), *cells[label]) for label in labels)
    return tag("p", note), table(header, rows, "bars balance")


def _sizes(split: SplitShown) -> list[int]:
    """The sizes of the classes that have images. Empty without one label per image, or with a damaged index."""
    return list(split.findings.histogram.values()) if split.manifest.has_one_label else []
