"""Lists every way to label the images that the options allow."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.labels import folders, found_lists, implied, list_columns, masks, record_labels, several, sidecars
from beam_pipeline.labels.candidate import Candidate, Standing
from beam_pipeline.labels.found_lists import Lists
from beam_pipeline.labels.images import Images
from beam_pipeline.tables.files import ListFile


@dataclass(frozen=True)
class Found:
    """The candidates, and the lists that were read. Of candidates that agree, the first gives the examples' order."""

    candidates: list[Candidate] = field(default_factory=list)
    lists: Lists = field(default_factory=Lists)


def gather(images: Images, given: Mapping[str, ListFile]) -> Found:
    """The candidates for these images. Raises `DataError` if a list or a column that an option names is faulty.

    `given` holds the files that the options name, by option.
    """
    settings = images.settings
    # Lists are read whatever gives the labels, since they may divide the images into splits.
    lists = found_lists.read(images, given.get("label_file"))
    lists.of_images.extend([*record_labels.of_splits(images), *sidecars.of_splits(images)])
    if settings.label_pattern:
        return Found(masks.without_companions(implied.from_pattern(images, settings.label_pattern), images), lists)
    if settings.takes_labels_of_records and (stored := _stored(images)):
        return Found(stored, lists)

    def allows(source: str) -> bool:
        if settings.labels_from != "auto":
            return source == settings.labels_from
        if settings.folder_level or settings.label_file:
            return source == ("folders" if settings.folder_level else "list")
        return source in ("list", "sidecars") or not settings.label_column

    def has_any(candidates: list[Candidate]) -> bool:
        return any(candidate.standing >= Standing.PLAIN for candidate in candidates)

    wnid_folders = implied.from_wnid_folders(images) if allows("folders") and not settings.folder_level else []
    wnids = wnid_folders or (implied.from_file_names(images) if allows("names") else [])
    found = list_columns.candidates(lists.for_labels) if allows("list") else []
    if allows("list") and not (wnids or settings.label_file or has_any(found)):
        found += list_columns.candidates(found_lists.of_devkit(images))  # Without names, it fits any images.
    found += _as_sets(sidecars.candidates(images), images) if allows("sidecars") else []
    levels = folders.from_class_folders(images, images.is_class) if allows("folders") and not wnid_folders else []
    found += masks.without_companions([*wnids, *levels], images)
    if (settings.labels_from != "auto" or settings.folder_level) and not has_any(found):
        found = [replace(x, standing=Standing.PLAIN) for x in found]  # The user has named this source.
    return Found(found, lists)


def _stored(images: Images) -> list[Candidate]:
    """The labels that are stored with the images. Beside a list of labels in each `.json`, each `.cls` has only -1."""
    found = record_labels.from_records(images) or implied.stored(images)
    if [list(x.labels) for x in found] == [[str(NO_LABEL)]] and sidecars.candidates(images):
        return []
    return _as_sets(found, images)


def _as_sets(found: list[Candidate], images: Images) -> list[Candidate]:
    return [several.as_sets(x, images.is_class) for x in found] if images.settings.multi_label else found
