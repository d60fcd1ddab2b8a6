"""From checked files to a published split, and what is left to do once it exists."""

from dataclasses import replace

from beam_pipeline import check, publish, versions
from beam_pipeline.errors import DataError
from beam_pipeline.formats.manifest import Manifest
from beam_pipeline.outcome import Outcome
from beam_pipeline.published import Split
from beam_pipeline.steps.run import Run, ended
from beam_pipeline.storage import urls


def publish_split(run: Run) -> Run:
    assert run.manifest
    manifest = replace(run.manifest, binary_md5=_md5(run, run.manifest, run.locations))
    return ended(run, "built", publish.publish(run.space, manifest, run.locations, overwrite=run.settings.may_replace))


def finish(run: Run) -> Outcome:
    """A stage apart from publishing, so that a retry of that one still finds its input."""
    settings, space, outcome = run.settings, run.space, run.outcome
    assert outcome
    if run.manifest:  # A dry run has none.
        publish.clean_up(space)
        outcome = replace(outcome, binary_md5=_md5(run, run.manifest, Split(space.output, run.manifest).locations))
        if settings.versioned:
            outcome = _make_current(run, outcome)
    run.channel.finish(outcome)
    return outcome


def _make_current(run: Run, outcome: Outcome) -> Outcome:
    root, split, keep = run.settings.output, run.settings.split, run.settings.keep
    if not versions.advance(root, split, urls.base_name(run.space.output), run.started):
        return replace(outcome, status="superseded")
    return replace(outcome, pruned=versions.prune(root, split, keep) if keep else ())


def _md5(run: Run, manifest: Manifest, locations: dict[str, str]) -> str | None:
    md5, expected = manifest.binary_md5, run.settings.expect_md5
    if run.settings.md5 and manifest.binary and not md5:
        md5 = check.md5_of(locations[manifest.binary.path], manifest.binary)
    if expected not in (None, md5):
        raise DataError(
            f"The binary of {manifest.split} has the MD5 {md5}, and --expect-md5 says {expected}. "
            "The images, their order, the labels, the recipe or the JPEG decoder differ from those behind that value."
        )
    return md5
