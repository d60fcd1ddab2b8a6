"""Labels in a small JSON file beside each image, as img2dataset and WebDataset write them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from beam_pipeline.base.wording import choices, option
from beam_pipeline.errors import DataError
from beam_pipeline.labels import lists, plausibility
from beam_pipeline.labels.images import Images
from beam_pipeline.labels.proposal import Evidence, Proposal
from beam_pipeline.sources import fetch, names
from beam_pipeline.tables import columns, files, json_rows, table
from beam_pipeline.tables.files import ListFile

_SAMPLE_SIZE = 20
_MAX_FIELDS = 64
_FILES_PER_BATCH = 1000


def from_sidecars(images: Images) -> list[Proposal]:
    """A proposal for each field whose name says "label", or for the one that --label-column names.

    Such files hold all sorts of things, so other fields do not count, and a sample shows whether to read them all.
    """
    sidecar_of = _sidecars(images)
    given = images.settings.label_column
    sample = _read(table.spread(list(sidecar_of.values()), _SAMPLE_SIZE), images, strict=False)
    keys = dict.fromkeys(key for fields in sample for key in fields)
    header = [key for key in keys if key == given] or [key for key in keys if _is_wanted(key, given)]
    if len(header) > _MAX_FIELDS:
        raise DataError(
            f"{len(header):,} fields of the .json beside each image may hold its label: {choices(header, 5)}. "
            "Name one with --label-column."
        )
    if not header:
        return []
    members = sorted(sidecar_of, key=images.names.__getitem__)
    sidecars = [sidecar_of[member] for member in members]
    rows = [[fields.get(key, "") for key in header] for fields in _read(sidecars, images, strict=True)]
    cells = [[images.names[member] for member in members], *map(list, zip(*rows, strict=True))]
    listed = table.Table("the .json beside each image", cells, range(1, len(members) + 1), "file", ("image", *header))
    judged = plausibility.judge_columns(listed, 0, discovered=True)
    proposals = []
    for at, key in enumerate(header, 1):
        found = lists.of_column(
            f"the field {key} of the .json beside each image",
            f"--labels-from sidecars {option('--label-column', key)}",
            listed.columns[at],
            dict(zip(members, range(len(members)), strict=True)),
            lambda row: images.names[sidecars[row]],
        )
        judgement = judged.get(at, plausibility.implausible("is empty"))
        # One step lower than in a list: a field called "category" does not outdo class folders.
        evidence = Evidence.NAMED if given else Evidence(max(0, judgement.evidence - 1))
        objection = "" if given else judgement.objection
        proposals.append(replace(found, source="sidecars", evidence=evidence, objection=objection, is_sole_column=True))
    return proposals


def _is_wanted(key: str, given: str | None) -> bool:
    plain = columns.plain(key)
    return plain == columns.plain(given) if given else bool(columns.says_label(plain))


def _sidecars(images: Images) -> dict[int, int]:
    """For each image that has one, the number of its `.json`: `a.json` or `a.jpg.json` for `a.jpg`."""
    by_key = {name[: -len(".json")]: at for at, name in enumerate(images.names) if name.endswith((".json", ".JSON"))}
    found = {}
    for at, name in enumerate(images.names if by_key else ()):
        if names.is_image(name):
            keys = (name, names.without_image_extension(name), names.webdataset_key(name))
            if key := next((key for key in keys if key in by_key), None):
                found[at] = by_key[key]
    return found


def _read(numbers: Sequence[int], images: Images, *, strict: bool) -> Iterator[dict[str, str]]:
    """Each file's fields. One that is no JSON object is an error if `strict`, and else has none."""
    for start in range(0, len(numbers), _FILES_PER_BATCH):
        members = images.catalogue.members(numbers[start : start + _FILES_PER_BATCH])
        for member in members:
            files.check_size(member.place, member.length, images.settings.limits)
        readable = [member for member in members if not member.problem]
        contents = fetch.fetch(readable)
        for member in members:
            content = member.problem or next(contents)
            try:
                if not isinstance(content, bytes):
                    raise DataError(f"{member.place}: {content}.")
                yield json_rows.fields(ListFile(member.place, content), images.settings.limits)
            except DataError:
                if strict:
                    raise
                yield {}
