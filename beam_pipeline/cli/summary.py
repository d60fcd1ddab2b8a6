"""What a command says when it is done."""

from collections.abc import Iterator

from beam_pipeline.base.wording import byte_size, counted
from beam_pipeline.outcome import Outcome, Output, Verdict
from beam_pipeline.outputs import registry


def of_build(outcome: Outcome, seconds: float) -> Iterator[str]:
    """The lines that end `build` and `rebuild`."""
    if outcome.status == "submitted":
        yield f"Not waiting. {outcome.split} is finished once its manifest is in {outcome.folder}."
        return
    classes = counted(outcome.class_count, "class") if outcome.labelled else "no labels"
    what = f"{outcome.split}: {counted(outcome.count, 'image')}, {classes}"
    yield {
        "built": f"Built and checked {what}, in {seconds:.1f} s.",
        "superseded": f"Built and checked {what}. A newer rebuild holds the pointer, so it stays.",
        "unchanged": f"Nothing to do for {what}. It is up to date, and passed the check.",
        "dry-run": f"Dry run of {what}. Nothing was converted.",
    }[outcome.status]
    yield from outcome.notes
    if outcome.reused:
        yield f"Reused {counted(outcome.reused, 'image')} that an earlier run had converted."
    if outcome.reencoded:
        yield f"Re-encoded {counted(outcome.reencoded, 'image')} as RGB JPEG for the shards."
    if outcome.skipped:
        causes = ", ".join(f"{count:,} {fault}" for fault, count in outcome.skipped.items())
        yield f"Skipped {counted(sum(outcome.skipped.values()), 'image')}: {causes}."
    if outcome.samples:
        yield "The first examples:"
        yield from (f"  {sample.name}  {sample.label}  {sample.class_name}".rstrip() for sample in outcome.samples)
    yield f"{'It would write to' if outcome.status == 'dry-run' else 'In'} {outcome.folder}:"
    for output in outcome.outputs:
        others = f" and {counted(output.files - 1, 'more shard')}" if output.files > 1 else ""
        about = "about " if outcome.status == "dry-run" and not _has_exact_estimate(output) else ""
        yield f"  {output.path}{others}, {about}{byte_size(output.size)}"
    if outcome.binary_md5:
        yield f"MD5 of the binary: {outcome.binary_md5}"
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
