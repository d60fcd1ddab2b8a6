"""The sections that set a dataset's splits side by side."""

from collections.abc import Callable, Iterator, Sequence

from beam_pipeline.base.wording import byte_size
from beam_pipeline.dataset import class_table
from beam_pipeline.outputs import registry
from beam_pipeline.report.findings import SplitShown
from beam_pipeline.report.markup import Html, table, tag
from beam_pipeline.report.widgets import MAX_NAMED_BARS, bar

_MOST_UNEVEN_SHOWN = 8


def counts(splits: Sequence[SplitShown]) -> Html:
    """A column for each split."""
    total = sum(split.manifest.count for split in splits)
    cells: dict[str, Callable[[SplitShown], str]] = {
        "images": lambda split: f"{split.manifest.count:,}",
        "share": lambda split: f"{split.manifest.count / total:.1%}",
        "classes with images": lambda split: f"{len(_sizes(split)):,}" if _sizes(split) else "–",
        "images a class": lambda split: f"{min(sizes):,} to {max(sizes):,}" if (sizes := _sizes(split)) else "–",
        "skipped": lambda split: f"{sum(split.manifest.skipped.values()):,}",
        "size": lambda split: byte_size(split.verdict.size),
        "outputs": lambda split: ", ".join(x.name for x in registry.FORMATS if split.manifest.of_kind(x.kind)),
        "check": lambda split: "sound" if split.verdict.sound else "damaged",
    }
    header = ("", *(split.manifest.split for split in splits))
    return table(header, ((title, *map(cell, splits)) for title, cell in cells.items()), "numbers")


def balance(splits: Sequence[SplitShown]) -> Iterator[Html]:
    """Each class's share of each split. Of many classes, only those whose shares differ most."""
    labelled = [split for split in splits if _sizes(split)]
    tables = [class_table.of_manifest(split.manifest) for split in labelled]
    if len(labelled) < 2:
        yield tag("p", "Fewer than two splits have labels that can be counted.")
        return
    if any(class_table.conflict(tables[0], x) or not class_table.are_related(tables[0], x) for x in tables[1:]):
        yield tag("p", "The splits do not have the same classes. Each has its own below.")
        return
    widest = max((split.manifest for split in labelled), key=lambda manifest: manifest.class_count)
    labels = sorted({label for split in labelled for label in split.findings.histogram})
    shares = {label: [x.findings.histogram[label] / x.manifest.count for x in labelled] for label in labels}
    if len(labels) > MAX_NAMED_BARS:
        labels = sorted(labels, key=lambda label: min(shares[label]) - max(shares[label]))[:_MOST_UNEVEN_SHOWN]
        yield tag("p", f"Each class’s share of a split, for the {len(labels)} of {len(shares):,} that differ most.")
    else:
        yield tag("p", "Each class’s share of a split.")
    largest = max(max(shares[label]) for label in labels)
    header = ("", *(cell for split in labelled for cell in (split.manifest.split, "")))
    rows = (
        (
            widest.class_name(label),
            *(cell for share in shares[label] for cell in (f"{share:.1%}", bar(share / largest))),
        )
        for label in labels
    )
    yield table(header, rows, "bars balance")


def _sizes(split: SplitShown) -> list[int]:
    """Of the classes that have images. Empty without labels, or with a damaged index."""
    return list(split.findings.histogram.values()) if split.manifest.is_labelled else []
