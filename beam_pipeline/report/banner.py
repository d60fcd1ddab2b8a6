"""The banner at the top of the page. Its title and colour are those of the worst finding."""

from collections.abc import Sequence

from beam_pipeline.audit import summary
from beam_pipeline.audit.results import Audit
from beam_pipeline.outcome import Verdict
from beam_pipeline.report.markup import Content, Html, tag

_INTACT = "Every byte was read back, and matches the manifest."


def render(verdicts: Sequence[Verdict], audit: Audit | None) -> Html:
    """The banner for these checks of the bytes, and the dataset's audit if it has a current one.

    It is green only if both found nothing.
    """
    if problems := [problem for verdict in verdicts for problem in verdict.problems]:
        return _banner("damaged", "Damaged", "Running the command that built a split repairs it.", _list(problems))
    if audit is None:
        return _banner("unaudited", "Sound, but not audited", f"{_INTACT} Leaks and wrong labels were not looked for.")
    if titles := _kinds_found(audit):
        counts = summary.counts(audit)
        worst = f"{'; '.join(counts[titles[0]])}."
        others = f"The audit below also found: {', '.join(titles[1:]).lower()}. " if titles[1:] else ""
        return _banner("faulty" if audit.has_faults else "flawed", titles[0], worst, tag("p", others, _INTACT))
    return _banner("sound", "Sound", f"{_INTACT} The audit found no leak, conflict or duplicate.")


def _kinds_found(audit: Audit) -> list[str]:
    """The kinds of finding that the audit has, by their titles in `summary.counts`, from the worst to the mildest."""
    small = audit.small_classes.values()
    found = {
        "Numbering": any(item.verdict == "wrong" for item in audit.agreements),
        "Leaks": audit.leaks,
        "Conflicts": audit.conflicts.count,
        "Duplicates": audit.duplicates,
        "Empty classes": any(classes.empty for classes in small),
        "Tiny classes": any(classes.tiny for classes in small),
        "Nearly blank": audit.blank,
    }
    return [title for title, is_found in found.items() if is_found]


def _banner(css_class: str, title: str, sentence: str, details: Content = "") -> Html:
    return tag("div", tag("b", title), f" {sentence}", details, id="verdict", class_=f"verdict {css_class}")


def _list(lines: Sequence[str]) -> Html:
    return tag("ul", (tag("li", line) for line in lines))
