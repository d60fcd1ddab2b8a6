"""The section that shows the last audit's findings as pictures."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from beam_pipeline.audit import result_files, summary
from beam_pipeline.audit.results import Audit, Copies, Example
from beam_pipeline.dataset import layout, splits
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError
from beam_pipeline.report import findings
from beam_pipeline.report.markup import Html, figure, table, tag
from beam_pipeline.storage import urls

_MAX_SUSPECTS = 24

# Thumbnails, by split and position.
_Pictures = Mapping[tuple[str, int], bytes | None]


@dataclass(frozen=True)
class LastAudit:
    """A dataset's last audit, and the splits in which its examples lie."""

    # None if there is no audit, or if it is out of date.
    findings: Audit | None
    splits: Sequence[Split] = ()
    is_out_of_date: bool = False


def last_audit(root: str) -> LastAudit:
    """Loads the audit of the dataset in `root`.

    An audit from before the dataset changed gives no findings, since its positions would name other images.
    """
    audit = result_files.load(urls.join(root, layout.AUDIT))
    found: list[Split] = []
    with suppress(DataError):
        found = splits.open_all(root) if audit else []
    if audit and audit.content != result_files.content_of(found):
        return LastAudit(None, is_out_of_date=True)
    return LastAudit(audit, found)


def content(last: LastAudit) -> Iterator[Html]:
    """Yields the section's content."""
    audit = last.findings
    if audit is None:
        state = (
            "The dataset has changed since its last audit."
            if last.is_out_of_date
            else "This dataset has not been audited."
        )
        yield tag("p", f"{state} “imagenet-beam audit” looks for leaks, duplicates and wrong labels.")
        return
    groups, suspects = summary.groups_by_title(audit), audit.suspects[:_MAX_SUSPECTS]
    in_pairs = [example for some in groups.values() for group in some for example in group.examples[:2]]
    pictures = _pictures(last.splits, [*in_pairs, *audit.blank, *(suspect.example for suspect in suspects)])
    yield table((), ((title, "; ".join(lines)) for title, lines in summary.counts(audit).items()), "pairs")
    for agreement in audit.agreements:
        yield tag("p", " ".join(summary.of_agreement(agreement)))
    yield tag("div", (_pairs_of_copies(title, some, pictures) for title, some in groups.items()), class_="kinds")
    if audit.blank:
        yield tag("h3", "Nearly blank")
        yield tag("div", (_figure(example, pictures) for example in audit.blank), class_="samples")
    if audit.suspects:
        yield tag("h3", "Suspects")
        yield tag("p", "The labels that the model finds least likely. It may be the model that is wrong.")
        figures = (
            _figure(x.example, pictures, f"model-labelled: {x.model_labelled_as}", f"probability {x.probability:.2g}")
            for x in suspects
        )
        yield tag("div", figures, class_="samples", id="suspects")
    yield tag("h3", "Not checked")
    yield tag("ul", (tag("li", line) for line in audit.not_checked))


def _pictures(found: Sequence[Split], examples: Sequence[Example]) -> _Pictures:
    pictures: dict[tuple[str, int], bytes | None] = {}
    for split in found:
        names = {x.position: x.name for x in examples if x.split == split.manifest.split}
        pictures |= {(split.manifest.split, x.position): x.jpeg for x in findings.samples_at(split, names)}
    return pictures


def _pairs_of_copies(title: str, groups: Sequence[Copies], pictures: _Pictures) -> Html:
    def pair(group: Copies) -> Html:
        match = "same bytes" if group.is_exact else "near copies"
        remark = f"{match}, {group.count:,} in all" if group.count > 2 else match
        return tag("div", (_figure(example, pictures) for example in group.examples[:2]), tag("small", remark))

    return tag("div", tag("h3", title), tag("div", map(pair, groups), class_="copies"))


def _figure(example: Example, pictures: _Pictures, *details: str) -> Html:
    jpeg = pictures.get((example.split, example.position))
    return figure(jpeg, example.class_name, f"{example.split} · {example.name}", *details)
