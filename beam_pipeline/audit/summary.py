"""An audit's findings in words, for the command and for the report."""

from collections.abc import Iterator

from beam_pipeline.audit.results import Agreement, Audit, Copies, Example
from beam_pipeline.base.wording import counted, examples, percentage, shorten


def counts(audit: Audit) -> dict[str, list[str]]:
    """For each kind of finding that was looked for: a line for each split or pair of splits, or "none"."""
    small = audit.small_classes.items()
    lines = {
        "Leaks": [
            f"{counted(leak.count, 'image')} of {leak.smaller} ({percentage(leak.share)}) also in {leak.larger}"
            for leak in audit.leaks
        ],
        "Conflicts": [f"{counted(audit.conflicts.count, 'picture')} under two labels"] if audit.conflicts.count else [],
        "Duplicates": [f"{counted(x.extra_images, 'extra image')} in {split}" for split, x in audit.duplicates.items()],
        "Empty classes": [
            f"{len(x.empty):,} in {split} ({examples(map(brief, x.empty))})" for split, x in small if x.empty
        ],
        "Tiny classes": [
            f"{len(x.tiny):,} in {split} ({examples(f'{brief(name)}: {size}' for name, size in x.tiny.items())})"
            for split, x in small
            if x.tiny
        ],
    }
    if audit.searched_near:
        names = examples(map(place, audit.blank))
        lines["Nearly blank"] = [f"{counted(audit.blank_count, 'image')} ({names})"] if audit.blank else []
    if audit.agreements:
        lines["Numbering"] = [f"{item.verdict} in {item.split}" for item in audit.agreements]
    return {title: found or ["none"] for title, found in lines.items()}


def groups_by_title(audit: Audit) -> dict[str, tuple[Copies, ...]]:
    """The first few groups of each leak, of the conflicts, and of each split's duplicates."""
    groups = {
        **{f"In both {leak.smaller} and {leak.larger}": leak.first for leak in audit.leaks},
        "Under two labels": audit.conflicts.first,
        **{f"More than once in {split}": repeats.first for split, repeats in audit.duplicates.items()},
    }
    return {title: some for title, some in groups.items() if some}


def of_agreement(item: Agreement) -> Iterator[str]:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in item.shares.items())
    yield f"On {counted(item.sampled, 'image')} of {item.split}, the model agrees with the labels: {shares}."
    if item.verdict == "wrong":
        yield f"So the numbering is wrong. Build {item.split} again with {item.flags}"


def place(example: Example) -> str:
    return f"{example.split}: {shorten(example.name)}"


def brief(class_name: str) -> str:
    """ImageNet's names list synonyms, with commas between."""
    return shorten(class_name.partition(",")[0], 40)
