"""From the listing to the plan, for JoinLabels and for comparing an input with a finished split."""

from dataclasses import replace

from beam_pipeline.config.options import flag_of
from beam_pipeline.conversion import work_files
from beam_pipeline.conversion.plan import Plan, write_plan
from beam_pipeline.planning import box_files
from beam_pipeline.selection.join import join
from beam_pipeline.sources import catalogue
from beam_pipeline.stages.edges import Listed
from beam_pipeline.tables import files


def make_plan(listed: Listed) -> Plan:
    """Joins the listed members with their labels, and stores the plan in the work folder."""
    space, inputs = listed.run.space, listed.build.inputs.unpack()
    settings = replace(listed.run.settings, input=inputs.given)
    members = catalogue.load(listed.scans.load(space))
    lists = {
        name: files.load(location, inputs.origin.identity.inputs[flag_of(name)], members, settings)
        for name, location in settings.named_lists.items()
    }
    xml_files = box_files.list_files(listed.run, inputs.origin.identity.inputs.get(flag_of("boxes")))
    joined = join(settings, members, lists, inputs.tables, xml_files)
    return write_plan(settings, members, joined, work_files.plan_url(space))
