"""From a split's listed members to its plan."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.config.options import flag_of
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import Plan, write_plan
from beam_pipeline.dataset.manifest import Column
from beam_pipeline.errors import DataError
from beam_pipeline.planning import box_files
from beam_pipeline.planning.builds import Build
from beam_pipeline.planning.sample import columns_of_steps
from beam_pipeline.selection.identical import KnownCopies
from beam_pipeline.selection.join import JoinInputs, join
from beam_pipeline.sources import catalogue
from beam_pipeline.sources.scans import Scan
from beam_pipeline.tables import files


def make_plan(
    build: Build, scans: Sequence[Scan], copies: KnownCopies | None = None, columns: Sequence[Column] = ()
) -> Plan:
    """Joins the members in `scans` with their labels, and stores the plan in the work folder.

    The splits of one --holdout may share their `copies`. `columns` are those of the other splits with the same --map.
    Raises DataError for any fault that the names and the lists show, or a sample under the user's steps.
    """
    inputs, members = build.inputs, catalogue.load(scans)
    settings, versions = replace(build.run.settings, input=inputs.given), inputs.origin.identity.inputs
    lists = {
        name: files.load(location, versions[flag_of(name)], members, settings)
        for name, location in settings.named_lists.items()
    }
    xml_files = box_files.list_files(build.run, versions.get(flag_of("boxes")))
    earlier = None if settings.allow_renumbering else inputs.earlier_table
    try:
        joined = join(
            settings, members, JoinInputs(lists, inputs.tables, earlier, xml_files, {} if copies is None else copies)
        )
    except DataError as error:
        if settings.is_from_split_folders:
            error.args += (
                "The source has a folder for each split, and a flag holds for all. "
                "To build the splits one by one, pass --split.",
            )
        raise
    added = columns_of_steps(settings, members, joined, columns)
    return write_plan(settings, members, joined, work_files.plan_url(build.run.space), added)
