"""JoinLabels: gives each member its label, reports every fault that metadata shows, fixes the order, and cuts tasks."""

from beam_pipeline.conversion import reuse, work_files
from beam_pipeline.conversion.plan import Plan, expected_output
from beam_pipeline.conversion.work_files import Conversion
from beam_pipeline.dataset import stored
from beam_pipeline.dataset.class_table import ClassTable
from beam_pipeline.outcome import Outcome
from beam_pipeline.outputs import registry
from beam_pipeline.stages.common import own_inputs
from beam_pipeline.stages.common.classes import check_classes
from beam_pipeline.stages.common.planning import make_plan
from beam_pipeline.stages.common.room import CONVERSION_FOLDERS, bytes_to_convert, make_room
from beam_pipeline.stages.edges import Build, Finished, Listed, Planned, Run
from beam_pipeline.stages.stage import Step
from beam_pipeline.storage import mounts, urls


def join_labels(listed: Listed) -> Planned | Finished:
    """Plans the conversion, and makes sure that the disk has room for it. A dry run ends here.

    The plan is made anew on every run: that is quick, and then no damage to it can outlast a run.
    """
    return prepare(listed, make_plan(listed))


def prepare(listed: Listed, plan: Plan) -> Planned | Finished:
    """All that follows the plan: holding its classes against other splits, finding what to reuse, and making room."""
    run = listed.run
    own_inputs.refuse_replacing(run.settings, plan, listed.build.inputs.unpack().in_output)
    own = ClassTable(run.settings.split, plan.schema.class_count, plan.schema.classes)
    build = listed.build.noting(*check_classes(listed.build, own))
    if run.settings.dry_run:
        return Finished(run, _outcome_of_dry_run(build, plan))
    libraries = work_files.code_versions(run.settings)
    conversion = Conversion(
        run.settings,
        run.space,
        plan,
        run_id=run.channel.run_id(),
        libraries=libraries,
        shares_a_disk=_shares_a_disk(run),
        previous=None if run.settings.force else reuse.find_previous(run.space, plan, libraries),
    )
    _make_room_for(conversion, run)
    return Planned(build, stored.store(run.space, conversion))


def _outcome_of_dry_run(build: Build, plan: Plan) -> Outcome:
    settings = build.run.settings
    return Outcome(
        status="dry-run",
        split=settings.split,
        folder=settings.output,
        fingerprint=build.run.space.fingerprint,
        count=plan.count,
        class_count=plan.schema.class_count,
        skipped=plan.skipped,
        outputs=tuple(expected_output(settings, plan, format) for format in registry.written_by(settings)),
        samples=plan.samples,
        labelled=settings.is_labelled,
        notes=(*plan.notes, *build.notes),
    )


def _shares_a_disk(run: Run) -> bool:
    """Whether all workers may write into one file of the work folder at once."""
    if not urls.is_local(run.space.root):
        return False
    return not mounts.is_fuse(run.space.url()) if run.channel.local else run.channel.has_coherent_disk


def _make_room_for(conversion: Conversion, run: Run) -> None:
    needed = bytes_to_convert(conversion)
    stems = work_files.stems(conversion)

    def is_current(path: str) -> bool:
        return path.startswith(run.space.build_key) or path.partition(".")[0] in stems

    make_room(run, needed, "the output", CONVERSION_FOLDERS, is_current)


JOIN_LABELS: Step[Listed, Planned] = Step("JoinLabels", join_labels)
