"""The graph: one list of stages, for every runner and for the tests.

Everything happens inside it, checking and publishing too, so a job needs no driver that waits.
"""

from beam_pipeline.config.settings import Settings
from beam_pipeline.stages import hash_images
from beam_pipeline.stages.assemble_files import ASSEMBLE_FILES
from beam_pipeline.stages.check_published import CHECK_PUBLISHED
from beam_pipeline.stages.clean_up import clean_up
from beam_pipeline.stages.convert_images import CONVERT_IMAGES
from beam_pipeline.stages.datasets import carrying, claiming, one_class_table, publishing, resolving, shared_listing
from beam_pipeline.stages.each_split import for_each_split
from beam_pipeline.stages.join_labels import JOIN_LABELS
from beam_pipeline.stages.list_inner_archives import LIST_INNER_ARCHIVES
from beam_pipeline.stages.list_members import LIST_MEMBERS
from beam_pipeline.stages.publish import PUBLISH
from beam_pipeline.stages.resolve_inputs import RESOLVE_INPUTS
from beam_pipeline.stages.stage import START, Graph
from beam_pipeline.stages.verify_outputs import VERIFY_OUTPUTS

GRAPH = (
    START.then(RESOLVE_INPUTS)  # Requested → Resolved
    .then(CHECK_PUBLISHED)  # → Claimed
    .then(LIST_MEMBERS)  # → Scanned
    .then(LIST_INNER_ARCHIVES)  # → Listed
    .then(JOIN_LABELS)  # → Planned
    .then(CONVERT_IMAGES)  # → Converted
    .then(ASSEMBLE_FILES)  # → Staged
    .then(VERIFY_OUTPUTS)  # → Checked
    .then(PUBLISH)  # → Finished
    .finally_("CleanUp", clean_up)  # → Outcome
)

# The same stages for all splits of a dataset at once. Each edge is a `Together` of the edges above.
DATASET_GRAPH = (
    START.then(resolving.RESOLVE_INPUTS)
    .then(claiming.CHECK_PUBLISHED)
    .then(for_each_split(LIST_MEMBERS))
    .then(for_each_split(LIST_INNER_ARCHIVES, then=shared_listing.hand_out))
    .then(one_class_table.JOIN_LABELS)
    .then(for_each_split(CONVERT_IMAGES))
    .then(for_each_split(ASSEMBLE_FILES))
    .then(carrying.VERIFY_OUTPUTS)
    .then(publishing.PUBLISH)
    .finally_("CleanUp", clean_up)
)


HASHING_GRAPH = START.then(hash_images.HASH_IMAGES).finally_("Report", hash_images.report)

GRAPHS = {"split": GRAPH, "dataset": DATASET_GRAPH, "hashing": HASHING_GRAPH}


def name_of_graph(settings: Settings) -> str:
    """Its key in `GRAPHS`."""
    if settings.hashing:
        return "hashing"
    return "split" if settings.split else "dataset"


def graph_for(settings: Settings) -> Graph:
    return GRAPHS[name_of_graph(settings)]
