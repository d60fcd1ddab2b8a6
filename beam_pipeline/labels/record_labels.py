"""The labels and classes that Parquet files and TFRecord shards store with their images."""

from collections.abc import Iterator
from dataclasses import replace

from beam_pipeline.base.wording import examples
from beam_pipeline.dataset.manifest import Class
from beam_pipeline.labels import files, text
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Evidence, Proposal, propose
from beam_pipeline.sources import names, records, series
from beam_pipeline.sources.records import RecordSchema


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
    listed = schema.classes if schema.lists_classes else _classes_beside_the_shards(images, schema)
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
            numbering=schema.numbering,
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
        yield f"Not stored: the records' {examples(others, 8)}. --keep-columns keeps such fields."


def _classes_beside_the_shards(images: Images, schema: RecordSchema) -> dict[str, Class]:
    """TFDS names a feature's classes in a file of their own, a line each."""
    if schema.numbering != "zero":
        return {}
    url = f"{names.folder(schema.files[0])}{schema.label_field}.labels.txt"
    for number in images.other_files():
        if url.endswith(images.names[number]) and images.catalogue.member(number).url == url:
            content = text.decode(files.of_member(number, images.catalogue, images.settings))
            return records.listed_classes([line.strip() for line in content.split("\n") if line.strip()])
    return {}
