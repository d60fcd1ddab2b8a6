"""What a command says when it is done."""

from collections.abc import Iterator

from beam_pipeline.base.wording import byte_size, counted, listed, shell_word
from beam_pipeline.dataset.versions.changes import describe
from beam_pipeline.outcome import Outcome, Output, Verdict
from beam_pipeline.outputs import registry


def of_build(outcome: Outcome, seconds: float) -> Iterator[str]:
    """The lines that end `build` and `rebuild`."""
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
    for split in outcome.splits:
        yield f"{split.split}: {_counts(split)}{', up to date' if split.status == 'unchanged' else ''}."
        yield from (f"  {line}" for line in (*_details(split), *_md5(split)))
    yield from outcome.notes if outcome.splits else _details(outcome)
    if outcome.splits and outcome.changes:
        yield f"In all, since {outcome.changes.previous}: {describe(outcome.changes)}."
    if outcome.files_reused:
        files = sum(output.files for output in outcome.outputs if registry.of_kind(output.kind))
        yield f"Reused {outcome.files_reused:,} of {counted(files, 'file')} from the version before."
    yield f"{'It would write to' if outcome.status == 'dry-run' else 'In'} {outcome.folder}:"
    for output in outcome.outputs:
        noun = "more shard" if registry.of_kind(output.kind) else "more file"
        others = f" and {counted(output.files - 1, noun)}" if output.files > 1 else ""
        about = "about " if outcome.status == "dry-run" and not _has_exact_estimate(output) else ""
        yield f"  {output.path}{others}, {about}{byte_size(output.size)}"
    yield from _md5(outcome)
    if outcome.pruned:
        yield f"Pruned {', '.join(outcome.pruned)}."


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


def _has_exact_estimate(output: Output) -> bool:
    format = registry.of_kind(output.kind)
    return bool(format and format.bytes_per_example)


def _counts(outcome: Outcome) -> str:
    classes = counted(outcome.class_count, "class") if outcome.labelled else "no labels"
    if outcome.empty_classes:
        return f"{counted(outcome.count, 'image')}, in {outcome.class_count - outcome.empty_classes:,} of {classes}"
    return f"{counted(outcome.count, 'image')}, {classes}"


def _details(outcome: Outcome) -> Iterator[str]:
    """What there is to say of one split's images."""
    yield from outcome.notes
    if outcome.reused:
        yield f"Reused {counted(outcome.reused, 'image')} that an earlier run had converted."
    if outcome.reencoded:
        yield f"Re-encoded {counted(outcome.reencoded, 'image')} as RGB JPEG for the shards."
    if outcome.skipped:
        causes = ", ".join(f"{count:,} {fault}" for fault, count in outcome.skipped.items())
        yield f"Skipped {counted(sum(outcome.skipped.values()), 'image')}: {causes}."
    if outcome.changes:
        yield f"Since {outcome.changes.previous}: {describe(outcome.changes)}."
    if outcome.samples:
        yield "The first examples:"
        yield from (f"  {sample.name}  {sample.label}  {sample.class_name}".rstrip() for sample in outcome.samples)


def _md5(outcome: Outcome) -> Iterator[str]:
    if outcome.binary_md5:
        yield f"MD5 of the binary: {outcome.binary_md5}"
