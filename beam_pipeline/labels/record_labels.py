"""The labels and classes that Parquet files and TFRecord shards store with their images."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from beam_pipeline.base import split_names
from beam_pipeline.base.wording import choices, examples, option
from beam_pipeline.dataset import layout
from beam_pipeline.errors import DataError
from beam_pipeline.labels import lists
from beam_pipeline.labels.candidate import Candidate, Standing, from_column, with_labels
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.lists import ImageList
from beam_pipeline.sources import names, records, series
from beam_pipeline.sources.records import RecordSchema
from beam_pipeline.tables import files, text
from beam_pipeline.tfrecords import keys


def from_records(images: Images) -> list[Candidate]:
    """The records' own labels, in the order in which they are stored."""
    schema = images.catalogue.record_schema
    if schema is None or not schema.label_field:
        return []
    members = np.flatnonzero(images.everywhere)
    cells = images.catalogue.table["label"].combine_chunks().take(members).dictionary_decode()
    of_tfds = _files_of_tfds(images, schema)
    listed = records.listed_classes(schema.class_names)
    if (class_file := of_tfds.get(keys.tfds_class_file(schema.label_field))) is not None:
        content = text.decode(files.of_member(class_file, images.catalogue, images.settings))
        listed = records.listed_classes([line.strip() for line in content.split("\n") if line.strip()])
    title = f"the field {schema.label_field} of {examples(names.base(x.pattern) for x in series.group(schema.files))}"
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    found = from_column(title, "cls", cells, members, lambda at: images.catalogue.member(members[at]).place)
    if not found.count_among(images.included):
        return []
    return [
        replace(
            found,
            labels=with_labels(found.labels, listed),  # A class may have no image.
            standing=Standing.STATED,
            numbering="zero" if of_tfds else schema.numbering,
            may_count_from_one=True,
            classes=listed or schema.classes,
        )
    ]


def of_splits(images: Images) -> list[ImageList]:
    """The field that --split-column names, as a list. Or nothing.

    Raises `DataError` if a field speaks of splits and is not named, unless the files are named for splits themselves.
    """
    schema, settings = images.catalogue.record_schema, images.settings
    if schema is None:
        return []
    if (name := settings.column_of_splits) and name in schema.other_fields:
        stored = images.catalogue.table["columns"].take(images.numbers).to_pylist()
        values = (json.loads(fields or "{}").get(name) for fields in stored)
        cells = ["" if value is None else str(value) for value in values]
        return [lists.of_fields("the records", images.numbers, {name: cells}, images)]
    is_open = split_names.usual(settings.split_in_source) and not (settings.split_column or settings.select)
    is_divided = any(
        split_names.splits_in(names.base(file)) or split_names.usual(names.base(names.folder(file)[:-1]))
        for file in schema.files
    )
    if is_open and not is_divided and (field := next(filter(split_names.is_header, schema.other_fields), None)):
        raise DataError(
            f"The records of {examples(schema.files)} have a field {field}, which may divide them. Pass "
            f"{option('--split-column', field)}, and for codes their splits too, as in split:0=train,1=test. "
            "To take all, pass --split all or --split-column none."
        )
    return []


def notes(images: Images) -> Iterator[str]:
    """Sentences on what the records have, or should have, that the split does not get."""
    schema = images.catalogue.record_schema
    if schema is None:
        return
    for item in series.group(schema.files):
        if gap := item.gap():
            yield f"Warning: only part of {item.pattern} was passed: {gap}."
    kept = images.settings.kept_columns.values()
    if others := [name for name in schema.other_fields if name not in (*kept, images.settings.column_of_splits)]:
        yield f"Not stored: the records' {choices(others, 8)}. --keep-columns keeps such fields."


def _files_of_tfds(images: Images, schema: RecordSchema) -> dict[str, int]:
    """The members beside the shards that show them to be TFDS's, by base name. Other programs name shards alike."""
    if schema.lists_classes or schema.label_field == keys.LABEL:
        return {}
    telling = (layout.TFDS_INFO, layout.TFDS_FEATURES, keys.tfds_class_file(schema.label_field))
    candidates = {at: name for at, path in images.other_files.items() if (name := names.base(path)) in telling}
    folder = names.folder(schema.files[0])
    return {name: at for at, name in candidates.items() if images.catalogue.member(at).url == folder + name}
