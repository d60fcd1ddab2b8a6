"""The graph: one list of stages, for every runner and for the tests.

Every build is a dataset of one or more splits. Everything happens inside the graph, checking and publishing too, so a
job needs no driver that waits.
"""

from beam_pipeline.config.jobs import AuditSettings, DatasetSettings, JobSettings
from beam_pipeline.stages.assemble_files import ASSEMBLE_FILES
from beam_pipeline.stages.check_published import CHECK_PUBLISHED
from beam_pipeline.stages.clean_up import CLEAN_UP
from beam_pipeline.stages.convert_images import CONVERT_IMAGES
from beam_pipeline.stages.edges import Requested
from beam_pipeline.stages.hash_images import HASH_IMAGES, REPORT
from beam_pipeline.stages.join_labels import JOIN_LABELS
from beam_pipeline.stages.list_inner_archives import LIST_INNER_ARCHIVES
from beam_pipeline.stages.list_members import LIST_MEMBERS
from beam_pipeline.stages.publish import PUBLISH
from beam_pipeline.stages.resolve_inputs import RESOLVE_INPUTS
from beam_pipeline.stages.stage import Chain, Graph, Stage
from beam_pipeline.stages.verify_outputs import VERIFY_OUTPUTS

GRAPH = (
    Chain[Requested[DatasetSettings]]()
    .then(RESOLVE_INPUTS)  # → Resolved
    .then(CHECK_PUBLISHED)  # → Claimed
    .then(LIST_MEMBERS)  # → Scanned
    .then(LIST_INNER_ARCHIVES)  # → Listed
    .then(JOIN_LABELS)  # → Planned
    .then(CONVERT_IMAGES)  # → Converted
    .then(ASSEMBLE_FILES)  # → Staged
    .then(VERIFY_OUTPUTS)  # → Checked
    .then(PUBLISH)  # → Finished
    .finally_(CLEAN_UP)  # → Outcome
)

# `audit` builds nothing. It only uses the runners to hash images.
HASHING_GRAPH = Chain[Requested[AuditSettings]]().then(HASH_IMAGES).finally_(REPORT)


def graph_for(settings: JobSettings) -> Graph:
    return HASHING_GRAPH if isinstance(settings, AuditSettings) else GRAPH


def stage_named(name: str) -> Stage:
    """The stage with this name in either graph. Workers look stages up, so that no code is serialised."""
    return next(x for graph in (GRAPH, HASHING_GRAPH) for x in (*graph.stages, graph.last) if x.name == name)
