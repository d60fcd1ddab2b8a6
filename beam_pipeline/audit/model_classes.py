"""Finding out what a model's 1,000 classes are. The package holds no list of them: that is part of ImageNet."""

from collections.abc import Sequence

from beam_pipeline.audit.classifier import CLASS_COUNT, Classifier
from beam_pipeline.audit.numberings import ModelClasses, with_wnids
from beam_pipeline.base.limits import Limits, PastLimit
from beam_pipeline.base.wording import counted
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError
from beam_pipeline.labels import classes, devkit
from beam_pipeline.labels.classes import ClassList
from beam_pipeline.tables import files


def read_list(url: str) -> ClassList:
    """What `audit --classes` names: any list that `build --classes` takes, if it has ImageNet's 1,000 wnids."""
    limits = Limits()
    try:
        file = files.download(url, limits)
        listed = classes.parse(devkit.unpack(file, limits)[1] if devkit.is_archive(file) else file, limits)
    except PastLimit as error:  # `audit` has no flags for the limits.
        raise DataError(f"{error.cause}. Pass LOC_synset_mapping.txt, or the devkit.") from error
    if (count := len(with_wnids(listed.classes))) != CLASS_COUNT:
        raise DataError(
            f"--classes {url} has {counted(count, 'wnid')}, and must list all 1,000 that the model knows. "
            "Pass LOC_synset_mapping.txt, or the devkit."
        )
    return listed


def find(model: Classifier, listed: ClassList | None, splits: Sequence[Split]) -> ModelClasses:
    """From --classes, or else from the model, or else from a split that has 1,000 wnids."""
    offers = [listed.classes if listed else (), [Class(*item) for item in model.classes]]
    offers += (split.manifest.classes for split in splits)
    found = next((items for items in map(with_wnids, offers) if len(items) == CLASS_COUNT), [])
    in_order = tuple(sorted(found, key=lambda item: item.id))
    if not (listed and listed.devkit):
        return ModelClasses(in_order)
    index_of = {item.id: index for index, item in enumerate(in_order)}
    return ModelClasses(in_order, {id: index_of[listed.classes[at].id] for id, at in listed.devkit.items()})
