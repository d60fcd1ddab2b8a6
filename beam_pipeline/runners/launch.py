"""Choosing where a build runs."""

import importlib.util
from collections.abc import Callable, Sequence

from beam_pipeline.base.progress import Progress
from beam_pipeline.config.jobs import JobSettings
from beam_pipeline.errors import UsageError
from beam_pipeline.imaging.recipes import OPENCV_FILTER
from beam_pipeline.outcome import Outcome
from beam_pipeline.pipeline import failures
from beam_pipeline.runners import beam_options, local, remote


@failures.hiding_wrapped_errors()
def launch(
    settings: JobSettings,
    beam_args: Sequence[str],
    *,
    waits: bool = True,
    shared_paths: bool = False,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    report: Callable[[str], None] = lambda line: None,
) -> Outcome:
    """Runs a build where `beam_args` say: on this machine, or on a cluster. A dry run always stays here.

    Args:
        waits: If false, returns a "submitted" outcome as soon as a cluster has the job.
        shared_paths: Whether a cluster's workers see this machine's paths.
        report: Gets the lines that the user should see at once, such as warnings and a job's id.

    Raises:
        Error: The build's first failure, or a UsageError for options that cannot work.
    """
    given = beam_options.parse(beam_args)
    for warning in given.warnings:
        report(f"Warning: {warning}")
    # Dask's workers must have what this process has. Those of other clusters bring their own packages.
    needs_decoders_here = given.runner in ("", "dask") or settings.dry_run
    for recipe in (split.recipe for split in settings.to_build):
        if needs_decoders_here and recipe.filter == OPENCV_FILTER and not importlib.util.find_spec("cv2"):
            raise UsageError(f"The recipe {recipe.name} needs OpenCV. Run: pip install opencv-python-headless")
    if given.runner and not settings.dry_run:
        return remote.run_on_cluster(settings, given, on_progress, report, waits=waits, shared_paths=shared_paths)
    if not waits and not settings.dry_run:
        raise UsageError("--no-wait needs a runner that outlives this process, such as --runner=DataflowRunner.")
    return local.run_locally(settings, given, on_progress)
