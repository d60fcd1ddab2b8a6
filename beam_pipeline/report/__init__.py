"""One self-contained HTML page about a dataset, so that a person can see that it is right."""

from collections.abc import Sequence

from beam_pipeline import storage
from beam_pipeline.base.location import Location
from beam_pipeline.dataset import layout
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import UsageError
from beam_pipeline.outcome import Verdict
from beam_pipeline.report import audit_section, banner, findings, page
from beam_pipeline.storage import urls


def report_url(folder: str, split_names: Sequence[str], output: Location | None = None) -> str:
    """Returns where the page about these splits goes: to `output`, or else beside the manifests in `folder`.

    Raises `UsageError` unless `output` ends in .html.
    """
    if output is None:
        return urls.join(folder, layout.report(split_names[0]) if len(split_names) == 1 else layout.DATASET_REPORT)
    url = urls.normalise(output)
    # This also keeps a mistyped path from replacing a shard or a manifest.
    if not url.lower().endswith((".html", ".htm")):
        raise UsageError(f"--output {urls.display(url)} names the page, so it must end in .html.")
    return url


def write_report(root: str, splits: Sequence[Split], verdicts: Sequence[Verdict], url: str) -> None:
    """Writes the page about these splits of the dataset in `root` to `url`.

    `verdicts` has one for each of them, and then one for each split whose manifest cannot be read. The page replaces
    any earlier one, and appears whole or not at all.
    """
    pairs = zip(splits, verdicts, strict=False)
    shown = [findings.SplitShown(split.manifest, verdict, findings.gather(split)) for split, verdict in pairs]
    audit = audit_section.last_audit(root)
    html = page.render(shown, banner.render(verdicts, audit.findings), audit_section.content(audit))
    storage.write(url, html.encode(errors="replace"))
