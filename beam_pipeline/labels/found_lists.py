"""Lists among the input's own members, which no option names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from beam_pipeline.errors import DataError
from beam_pipeline.labels import devkit, id_tables, lists, merging
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.merging import ListColumn
from beam_pipeline.labels.proposal import Evidence, Proposal
from beam_pipeline.sources import names
from beam_pipeline.tables import columns, files, table, text
from beam_pipeline.tables.files import ListFile
from beam_pipeline.tables.table import Table

_LIST_EXTENSIONS = ("txt", "csv", "tsv", "json", "jsonl", "lst", "list")
_MAX_LISTS = 64
_SAMPLE_CHARACTERS = 200_000


@dataclass(frozen=True)
class Found:
    """What the lists in a source come to."""

    proposals: list[Proposal] = field(default_factory=list)
    # The errors of lists that may be meant as the labels, and cannot be read.
    faults: list[DataError] = field(default_factory=list)
    # The errors of lists that name no image of the source, or lack the column that the user has named.
    unrelated: list[DataError] = field(default_factory=list)


def from_lists(images: Images) -> Found:
    """Proposes each column of each text file that names images, itself or through ids that another list explains."""
    found = Found()
    read: list[ListColumn] = []
    of_images, others = text_files(images)
    for file, joined in [*((file, None) for file in of_images), *id_tables.joined(others, of_images, images)]:
        try:
            whole = joined or table.parse(file, images.settings.limits, images.knows)
            shape = _shape(whole, images)
            read += [ListColumn(file.member, (*shape, at), x) for at, x in lists.proposals(whole, file, images).items()]
        except lists.NamesAlone:
            continue
        except (lists.NothingInCommon, columns.NoSuchColumn) as error:
            found.unrelated.append(text.with_notes(error, text.notes_on_encoding(file)))
        except DataError as error:
            found.faults.append(text.with_notes(error, text.notes_on_encoding(file)))
    return replace(found, proposals=merging.merge(read, images.settings.split_in_source))


def from_devkit(images: Images) -> list[Proposal]:
    """The labels of a devkit that was passed as a further input, with its class map."""
    numbers = devkit.find(images.names)
    if numbers is None:
        return []
    labels, class_map = (files.of_member(number, images.catalogue, images.settings) for number in numbers)
    proposals = lists.proposals(table.parse(labels, images.settings.limits), labels, images).values()
    return [replace(x, flags="--labels-from list", evidence=Evidence.DECLARED, class_file=class_map) for x in proposals]


def text_files(images: Images) -> tuple[list[ListFile], list[ListFile]]:
    """The members that may be lists: those that name images, and the others, such as a README or a list of classes."""
    of_images: list[ListFile] = []
    others: list[ListFile] = []
    candidates = _candidates(images)
    for number in candidates:
        file = replace(files.of_member(number, images.catalogue, images.settings, len(candidates)), discovered=True)
        (of_images if _names_images(file, images) else others).append(file)
    return of_images, others


def _candidates(images: Images) -> list[int]:
    """The members that may be lists, those nearest the top first."""
    found = [number for number, name in enumerate(images.names) if names.extension(name) in _LIST_EXTENSIONS]
    if found:  # A caption or an annotation beside an image is not a list.
        stems = {key for name in images.names if names.is_image(name) for key in _keys(names.base(name))}
        found = [number for number in found if names.base(images.names[number]).rpartition(".")[0] not in stems]
        found = [number for number in found if not names.is_hidden(images.names[number])] or found
    return sorted(found, key=lambda number: (images.names[number].count("/"), images.names[number]))[:_MAX_LISTS]


def _keys(image: str) -> Iterator[str]:
    yield image
    yield names.without_image_extension(image)


def _names_images(file: ListFile, images: Images) -> bool:
    """Whether a file of unknown purpose starts like a list of images."""
    content = file.data[:_SAMPLE_CHARACTERS].decode("ascii", "replace")  # Enough to see that an unreadable one is one.
    with suppress(DataError):
        content = text.decode(file)

    def names_an_image(words: Sequence[str], enough: int) -> bool:
        not_numbers = (word for word in words[:enough] if not word.isdecimal())
        return any(map(names.is_image, words)) or any(map(images.knows, not_numbers))

    if content.lstrip()[:1] in ("[", "{"):
        return names_an_image(re.findall(r'"([^"\n]{1,1000})"', content[:_SAMPLE_CHARACTERS]), 200) or (
            '"file_name"' in content and '"category_id"' in content
        )
    lines = [line for line in content[:_SAMPLE_CHARACTERS].split("\n") if line.strip()][:100]
    rows = [re.split(r"[\s,;|:\"'\[\]{}]+", line) for line in lines]
    if len(rows) > 1 and re.search(r"(?i)^\W*(image_?)?id\b", lines[0]):  # Then a bare number may be a name.
        return 2 * sum(names_an_image(row, 4) or images.knows(row[0]) for row in rows[1:]) >= len(rows) - 1
    return bool(rows) and 2 * sum(names_an_image(row, 4) for row in rows) >= len(rows)


def _shape(whole: Table, images: Images) -> tuple[str | int, ...]:
    """What two lists have in common if they are parts of one."""
    name = columns.name_column(whole, images.settings.name_column, images.knows)
    return (len(whole.columns), *map(columns.plain, columns.data_rows(whole, name, images.knows).header))
