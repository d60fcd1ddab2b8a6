"""What a command says when it is done."""

from collections.abc import Iterator, Mapping, Sequence

from beam_pipeline.base.wording import byte_size, counted, listed, shell_word
from beam_pipeline.dataset import listings
from beam_pipeline.dataset.versions.changes import describe
from beam_pipeline.outcome import Outcome, Verdict
from beam_pipeline.outputs import registry

_COLUMNS = ("split", "images", "classes", "output", "labels", "size", "files")
_RIGHT_ALIGNED = ("images", "classes", "size")


def of_build(outcome: Outcome, seconds: float) -> Iterator[str]:
    """The lines that end `build` and `rebuild`: what happened, a table of splits and outputs, and then the notes."""
    if outcome.status == "submitted":
        what = f"{outcome.split} is finished once its manifest is" if outcome.split else "The dataset will be"
        yield f"Not waiting. {what} in {outcome.folder}."
        return
    name = outcome.split or listed([split.split for split in outcome.splits])
    what = f"{name}: {_counts(outcome)}"
    yield {
        "built": f"Built and checked {what}, in {seconds:.1f} s.",
        "superseded": f"Built and checked {what}. A newer rebuild holds the pointer, so it stays.",
        "rolled-back": f"The inputs give a version that was rolled back, so the pointer stays. It has {what}.",
        "unchanged": f"Nothing to do for {what}. It is up to date, and passed the check.",
        "dry-run": f"Dry run of {what}. Nothing was converted.",
    }[outcome.status]
    if outcome.status == "rolled-back":
        root, _, version = outcome.folder.rpartition("/")
        picked = ["--split", outcome.split] if outcome.split else []
        arguments = " ".join(map(shell_word, [root, version, *picked]))
        yield f"To publish it all the same, run: imagenet-beam rollback {arguments}"
    splits = outcome.splits or (outcome,)
    yield f"{'It would write to' if outcome.status == 'dry-run' else 'In'} {outcome.folder}:"
    yield from _table([row for split in splits for row in _rows(split)])
    yield ""
    yield from _each_once({split.split: list(_notes_of_split(split, outcome.status)) for split in splits})
    yield from _totals(outcome)
    for split in (split for split in splits if split.samples):
        yield f"The first examples of {split.split}:"
        for sample in split.samples:
            label = list(sample.labels) if split.multi_label else sample.label
            yield f"  {sample.name}  {label}  {sample.class_name}".rstrip()


def next_step(outcome: Outcome, output: str) -> Iterator[str]:
    """The line that says what to run after a build into `output`, if there is something to run."""
    if outcome.status == "dry-run":
        yield "Next, if those labels are right, run the same command without --dry-run."
    elif outcome.status in ("built", "unchanged"):
        yield f"Next, for the Python that opens it: imagenet-beam info {shell_word(output)}"


def of_verdict(verdict: Verdict) -> Iterator[str]:
    """The lines that `verify` prints for one split."""
    if verdict.sound:
        checked = f"{counted(verdict.count, 'image')}, {byte_size(verdict.size)} checked"
        yield f"{verdict.split} in {verdict.folder} is sound: {checked}."
    else:
        yield f"{verdict.split} in {verdict.folder} fails the check:"
        yield from (f"  {problem}" for problem in verdict.problems)
        if verdict.unchecked:  # It is another program's.
            yield "Copy or write those files again."
        elif verdict.binary_md5:  # It is taken only of a split without damage.
            yield (
                "The split is not damaged, so building it again gives the same MD5. Its images, their order, the "
                "labels, the recipe or the JPEG decoder differ from those behind the expected value."
            )
        else:
            yield "Running the command that built it repairs a damaged split."
    if verdict.binary_md5:
        yield f"MD5 of the binary: {verdict.binary_md5}"
    yield from verdict.notes
    yield from (f"Warning: {warning}" for warning in verdict.warnings)
    if verdict.unchecked:
        yield "There is no manifest, so this was not checked:"
        yield from (f"  {line}" for line in verdict.unchecked)


def _counts(outcome: Outcome) -> str:
    classes = counted(outcome.class_count, "class") if outcome.labelled else "no labels"
    if outcome.empty_classes:
        return f"{counted(outcome.count, 'image')}, in {outcome.class_count - outcome.empty_classes:,} of {classes}"
    return f"{counted(outcome.count, 'image')}, {classes}"


def _rows(split: Outcome) -> Iterator[tuple[str, ...]]:
    """A row of `_COLUMNS` for each output format of one split. Only the first names the split."""
    classes = f"{split.class_count:,}" if split.labelled else "-"
    if split.empty_classes:
        classes = f"{split.class_count - split.empty_classes:,} of {classes}"
    start = (split.split, f"{split.count:,}", classes)
    for output in split.outputs:
        if format := registry.of_kind(output.kind):
            first = split.tfrecord_label_offset if "tfrecord_label_offset" in format.options else 0
            labels = f"{first} to {first + split.class_count - 1}" if split.labelled else "none"
            labels = f"lists of {labels}" if split.labelled and split.multi_label else labels
            about = "about " if split.status == "dry-run" and not format.bytes_per_example else ""
            more = f" and {output.files - 1:,} more" if output.files > 1 else ""
            path = f"{listings.folder_of(output.path)}/" if format.loose_files else output.path + more
            yield *start, format.name, labels, about + byte_size(output.size), path
            start = ("", "", "")


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The rows below the header `_COLUMNS`, in aligned columns."""
    widths = [max(map(len, column)) for column in zip(_COLUMNS, *rows, strict=True)]
    for row in (_COLUMNS, *rows):
        cells = zip(_COLUMNS, row, widths, strict=True)
        padded = (cell.rjust(width) if title in _RIGHT_ALIGNED else cell.ljust(width) for title, cell, width in cells)
        yield f"  {'  '.join(padded)}".rstrip()


def _notes_of_split(split: Outcome, status_of_build: str) -> Iterator[str]:
    if split.status == "unchanged" and status_of_build == "built":
        yield "It was up to date."
    yield from split.notes
    if split.skipped:
        causes = ", ".join(f"{count:,} {fault}" for fault, count in split.skipped.items())
        where = "".join(f" See {output.path}." for output in split.outputs if output.kind == "rejects")
        yield f"Skipped {counted(sum(split.skipped.values()), 'image')}: {causes}.{where}"
    if split.changes:
        yield f"Since {split.changes.previous}: {describe(split.changes, split.multi_label)}."
    if split.binary_md5:
        yield f"MD5 of the binary: {split.binary_md5}"


def _each_once(notes_by_split: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Each distinct note once, those of all splits first. With several splits, it starts with those that have it."""
    splits_by_note: dict[str, list[str]] = {}
    for split, notes in notes_by_split.items():
        for note in dict.fromkeys(notes):
            splits_by_note.setdefault(note, []).append(split)
    for note, splits in sorted(splits_by_note.items(), key=lambda item: len(item[1]) < len(notes_by_split)):
        whose = "each split" if len(splits) == len(notes_by_split) else ", ".join(splits)
        yield f"[{whose}] {note}" if len(notes_by_split) > 1 else note


def _totals(outcome: Outcome) -> Iterator[str]:
    """What there is to say of all splits together."""
    if outcome.reused:
        yield f"Reused {counted(outcome.reused, 'image')} that an earlier run had converted."
    if outcome.reencoded:
        yield f"Re-encoded {counted(outcome.reencoded, 'image')} as RGB JPEG for the shards."
    if outcome.splits:  # Otherwise these are the one split's own.
        yield from outcome.notes
        if outcome.changes:
            yield f"In all, since {outcome.changes.previous}: {describe(outcome.changes, outcome.multi_label)}."
    if outcome.files_reused:
        files = sum(output.files for output in outcome.outputs if registry.of_kind(output.kind))
        yield f"Reused {outcome.files_reused:,} of {counted(files, 'file')} from the version before."
    if outcome.pruned:
        yield f"Pruned {', '.join(outcome.pruned)}."
