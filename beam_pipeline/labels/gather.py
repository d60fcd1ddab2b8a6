"""Asks every source of labels that the options allow for its proposals."""

from collections.abc import Mapping
from dataclasses import replace

from beam_pipeline.labels import devkit, folders, found_lists, implied, lists, record_labels
from beam_pipeline.labels.found_lists import Found
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Evidence, Proposal
from beam_pipeline.tables import table
from beam_pipeline.tables.files import ListFile


def gather(images: Images, given: Mapping[str, ListFile]) -> Found:
    """The proposals for these images. Of equals that agree, the earlier one gives the order of the examples.

    `given` holds the files that the options name, by option. A label file is the only source if there is one.
    """
    settings = images.settings
    if label_file := given.get("label_file"):
        return Found(_from_label_file(label_file, images))

    def allows(source: str) -> bool:
        if settings.labels_from != "auto":
            return source == settings.labels_from
        if settings.folder_level:
            return source == "folders"
        return source in ("list", "sidecars") or not settings.label_column

    # Nothing beats stored labels, so there is no need to read on.
    if settings.takes_labels_of_records and (stored := record_labels.from_records(images)):
        return Found(stored)
    if allows("cls") and (stored := implied.from_cls_members(images) or implied.from_container(images)):
        return Found(stored)
    wnid_folders = implied.from_wnid_folders(images) if allows("folders") and not settings.folder_level else []
    wnids = wnid_folders or (implied.from_file_names(images) if allows("names") else [])
    found = found_lists.from_lists(images) if allows("list") else Found()
    if settings.labels_from == "list" and (only_list := _passed_over_list(found, images)):
        return Found(_from_label_file(only_list, images))
    proposals = [*found.proposals]
    if allows("list") and not wnids and not any(x.evidence >= Evidence.INFERRED for x in proposals):
        proposals += found_lists.from_devkit(images)  # It has no names, so it fits only images that say nothing.
    if allows("sidecars"):
        proposals += implied.from_sidecars(images)
    proposals += wnids
    if allows("folders") and not wnid_folders:
        proposals += folders.from_class_folders(images)
    return replace(found, proposals=proposals)


def _passed_over_list(found: Found, images: Images) -> ListFile | None:
    """The source's only list, if nothing in it is plausible. --labels-from list then names it."""
    if not found.proposals or any(proposal.evidence > Evidence.IMPLAUSIBLE for proposal in found.proposals):
        return None
    of_images, _ = found_lists.text_files(images)
    if len(of_images) != 1 or "submission" in of_images[0].member.lower():
        return None
    return replace(of_images[0], discovered=False)


def _from_label_file(file: ListFile, images: Images) -> list[Proposal]:
    limits, class_map = images.settings.limits, None
    if devkit.is_archive(file):
        file, class_map = devkit.unpack(file, limits)
    try:
        proposals = lists.proposals(table.parse(file, limits, images.knows), file, images)
    except lists.NothingInCommon:
        of_images, _ = found_lists.text_files(images)
        joined = next(found_lists.join_by_id([file], of_images, images), None)
        if joined is None:
            raise
        proposals = lists.proposals(joined[1], joined[0], images)
    return [replace(proposal, class_file=class_map) for proposal in proposals.values()]
