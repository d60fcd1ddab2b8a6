"""The official devkit: validation labels in name order, and the map from its ids to wnids."""

import re
from collections.abc import Sequence
from dataclasses import replace

from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import DataError
from beam_pipeline.sources import names, small_archives
from beam_pipeline.sources.members import Damage
from beam_pipeline.tables.files import ListFile, check_size

_GROUND_TRUTH = re.compile(r"ILSVRC\d+_(clsloc_)?validation_ground_truth\.txt")
_CLASS_MAPS = ("meta.mat", "meta_clsloc.mat", "map_clsloc.txt")


def find(file_names: Sequence[str]) -> tuple[int, int] | None:
    """The indexes of the labels and of the class map among these names, or None unless both are there."""
    bases = {names.base(name): at for at, name in enumerate(file_names) if name.endswith((".txt", ".mat"))}
    labels = next((at for base, at in bases.items() if _GROUND_TRUTH.fullmatch(base)), None)
    class_map = next((bases[base] for base in _CLASS_MAPS if base in bases), None)
    return None if labels is None or class_map is None else (labels, class_map)


def is_archive(file: ListFile) -> bool:
    """Whether an option names an archive rather than a list. The devkit is the only archive that one may name."""
    return small_archives.is_archive(file.data)


def unpack(archive: ListFile, limits: Limits) -> tuple[ListFile, ListFile]:
    """The labels and the class map out of a devkit archive. Raises `DataError` for any other archive."""
    try:
        files = small_archives.list_files(archive.data, archive.allowance(limits))
        found = find([file.name for file in files])
        if found is None:
            raise DataError(
                f"{archive.name} is an archive, but not the ImageNet devkit. Save a spreadsheet as CSV; "
                "pass another archive as a further --input, and name the list inside it."
            )
        labels, class_map = (_read(archive, files[at], limits) for at in found)
    except Damage as damage:
        raise DataError(f"{archive.name}: {damage}. Download it again.") from damage
    return labels, class_map


def _read(archive: ListFile, file: small_archives.File, limits: Limits) -> ListFile:
    name = f"{archive.name}, {file.name}"
    check_size(name, file.length, limits)
    archive.allowance(limits).check(file.length, file.name)
    return replace(
        archive, name=name, held=small_archives.read(archive.data, file), is_packed=False, member="", beside=""
    )
