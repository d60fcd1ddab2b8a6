"""The labels and classes that Parquet files and TFRecord shards store with their images."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline.base.wording import choices, examples
from beam_pipeline.dataset import layout
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Evidence, Proposal, propose
from beam_pipeline.sources import names, records, series
from beam_pipeline.sources.records import RecordSchema
from beam_pipeline.tables import files, text
from beam_pipeline.tfrecords import keys


def from_records(images: Images) -> list[Proposal]:
    """Proposes the records' own labels, in the order in which they are stored."""
    schema = images.catalogue.record_schema
    if schema is None or not schema.label_field:
        return []
    labels = images.catalogue.table["label"].to_pylist()
    labelled = [(number, labels[number]) for number in images.everywhere if labels[number]]
    first_with: dict[str, int] = {}
    for number, label in labelled:
        first_with.setdefault(label, number)
    members = images.catalogue.members(list(first_with.values()))
    places = {label: member.place for label, member in zip(first_with, members, strict=True)}
    of_tfds = _files_of_tfds(images, schema)
    listed = records.listed_classes(schema.class_names)
    if (class_file := of_tfds.get(keys.tfds_class_file(schema.label_field))) is not None:
        content = text.decode(files.of_member(class_file, images.catalogue, images.settings))
        listed = records.listed_classes([line.strip() for line in content.split("\n") if line.strip()])
    places |= {label: schema.files[0] for label in listed if label not in places}  # A class may have no image.
    sets = examples(names.base(item.pattern) for item in series.group(schema.files))
    found = propose(f"the field {schema.label_field} of {sets}", "--labels-from cls", labelled, places)
    if not found.count_among(images.included):
        return []
    return [
        replace(
            found,
            source="cls",
            evidence=Evidence.STORED,
            numbering="zero" if of_tfds else schema.numbering,
            may_count_from_one=True,
            classes=listed or schema.classes,
        )
    ]


def notes(images: Images) -> Iterator[str]:
    """Sentences on what the records have, or should have, that the split does not get."""
    schema = images.catalogue.record_schema
    if schema is None:
        return
    for item in series.group(schema.files):
        if gap := item.gap():
            yield f"Warning: only part of {item.pattern} was passed: {gap}."
    kept = images.settings.kept_columns.values()
    if others := [name for name in schema.other_fields if name not in kept]:
        yield f"Not stored: the records' {choices(others, 8)}. --keep-columns keeps such fields."


def _files_of_tfds(images: Images, schema: RecordSchema) -> dict[str, int]:
    """The members beside the shards that show them to be TFDS's, by base name. Other programs name shards alike."""
    if schema.lists_classes or schema.label_field == keys.LABEL:
        return {}
    telling = (layout.TFDS_INFO, layout.TFDS_FEATURES, keys.tfds_class_file(schema.label_field))
    candidates = {at: name for at in images.other_files() if (name := names.base(images.names[at])) in telling}
    folder = names.folder(schema.files[0])
    return {name: at for at, name in candidates.items() if images.catalogue.member(at).url == folder + name}
