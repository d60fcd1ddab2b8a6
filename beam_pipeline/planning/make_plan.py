"""From a split's listed members to its plan."""

from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.config.options import flag_of
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import Plan, write_plan
from beam_pipeline.planning import box_files
from beam_pipeline.planning.builds import Build
from beam_pipeline.selection.join import join
from beam_pipeline.sources import catalogue
from beam_pipeline.sources.scans import Scan
from beam_pipeline.tables import files


def make_plan(build: Build, scans: Sequence[Scan]) -> Plan:
    """Joins the members in `scans` with their labels, and stores the plan in the work folder.

    Raises DataError for any fault that the names and the lists show.
    """
    inputs, members = build.inputs, catalogue.load(scans)
    settings, versions = replace(build.run.settings, input=inputs.given), inputs.origin.identity.inputs
    lists = {
        name: files.load(location, versions[flag_of(name)], members, settings)
        for name, location in settings.named_lists.items()
    }
    xml_files = box_files.list_files(build.run, versions.get(flag_of("boxes")))
    joined = join(settings, members, lists, inputs.tables, xml_files)
    return write_plan(settings, members, joined, work_files.plan_url(build.run.space))
