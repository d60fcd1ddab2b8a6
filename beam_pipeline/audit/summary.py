"""An audit's findings in words, for the command and for the report."""

from collections.abc import Iterator

from beam_pipeline.audit.results import Agreement, Audit, Copies, Example
from beam_pipeline.base.wording import counted, examples, percentage, shorten

_INDEXES_SHOWN = 10
_VERDICTS = {"own": "not the model's"}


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
        lines["Numbering"] = [f"{_VERDICTS.get(x.verdict, x.verdict)} in {x.split}" for x in audit.agreements]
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
    """Yields sentences on how often the model agrees with a split's labels, and what follows from that."""
    shares = ", ".join(f"{name} {share:.0%}" for name, share in item.shares.items())
    compared = "the classes, matched by wnid" if item.verdict == "own" else "the labels"
    yield f"On {counted(item.sampled, 'image')} of {item.split}, the model agrees with {compared}: {shares}."
    if item.verdict == "wrong":
        yield f"So the numbering is wrong. Build {item.split} again with {item.flags}"
    elif item.verdict == "own":
        indexes = examples(("none" if index is None else index for index in item.model_indexes), _INDEXES_SHOWN)
        yield (
            f"But its argmax is not the label: for the labels 0 to {len(item.model_indexes) - 1}, it uses the indexes "
            f"{indexes} (--json has all, as model_indexes). To score it, keep only those columns of its output."
        )
    elif item.model_indexes:
        yield "Its index 0 is a background class, so its argmax is the label plus 1."


def place(example: Example) -> str:
    """How a message names an example: its split and its name."""
    return f"{example.split}: {shorten(example.name)}"


def brief(class_name: str) -> str:
    """A class name without its synonyms, which ImageNet lists after a comma."""
    return shorten(class_name.partition(",")[0], 40)
