"""The files that an audit writes: its findings for the report, a table of them all, and a list for --exclude."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from beam_pipeline import storage
from beam_pipeline.audit import copies
from beam_pipeline.audit.copies import Group
from beam_pipeline.audit.listing import Listing
from beam_pipeline.audit.results import Audit, Example
from beam_pipeline.base.concurrency import batched
from beam_pipeline.base.limits import Limits
from beam_pipeline.base.serial import digest
from beam_pipeline.base.wording import counted
from beam_pipeline.dataset import index
from beam_pipeline.dataset.splits import Split
from beam_pipeline.errors import DataError, UsageError
from beam_pipeline.selection import exclusions
from beam_pipeline.selection.exclusions import Exclusion
from beam_pipeline.storage import urls
from beam_pipeline.tables import files

TABLE = "findings.csv"

_SUMMARY = "audit.json"
_COLUMNS = ("finding", "group", "split", "position", "name", "label", "class", "detail")
_ROWS_PER_WRITE = 10_000


def content_of(splits: Sequence[Split]) -> str:
    """A hash of the splits' files, by which a report knows whether the last audit was of these."""
    return digest({split.manifest.split: [file.crc32c for file in split.manifest.files] for split in splits})


def load(results: str) -> Audit | None:
    """The last audit, or None if there is none or it is damaged."""
    return storage.load(urls.join(results, _SUMMARY), Audit)


def save(results: str, audit: Audit, listing: Listing, groups: Sequence[Group], blank: Iterable[int]) -> None:
    """Stores a CSV row for each image of each finding, and then the findings for the report.

    Text is escaped as in the index, so no cell is a formula.
    """
    url, rows = urls.join(results, TABLE), chain([_COLUMNS], _rows(audit, listing, groups, blank))
    with storage.store(url).create(url) as sink:
        sink.write(codecs.BOM_UTF8)  # With the byte order mark, Excel reads it as UTF-8.
        for batch in batched(rows, _ROWS_PER_WRITE):
            safe = ([index.escape(cell) if isinstance(cell, str) else cell for cell in row] for row in batch)
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(safe)
            sink.write(text.getvalue().encode())
    storage.save(urls.join(results, _SUMMARY), audit)


def read_exclude_list(url: str) -> list[Exclusion]:
    """The rows of an earlier list at `url`. Raises UsageError if another kind of file is there."""
    found = storage.stat(url)
    if found is None or not found.size:
        return []
    with suppress(DataError):
        if (rows := exclusions.parse(files.download(url, Limits()), Limits())) is not None:
            return rows
    raise UsageError(f"--write-exclude {url} exists, and is not such a list. Choose another name.")


def write_exclude_list(url: str, listing: Listing, numbers: Iterable[int]) -> int:
    """Adds these examples to the list at `url`, and returns how many are new in it.

    Its earlier rows stay, since the dataset may be clean only because it was built with them.
    """
    # A held-out split's images are excluded from its source.
    sources = [x.manifest.identity.options.get("held_out_of", x.manifest.split) for x in listing.splits]
    earlier = dict.fromkeys(read_exclude_list(url))
    rows = earlier | dict.fromkeys(Exclusion(listing.name(at), sources[listing.split_numbers[at]]) for at in numbers)
    storage.write(url, exclusions.serialise(rows))
    return len(rows) - len(earlier)


def _rows(audit: Audit, listing: Listing, groups: Sequence[Group], blank: Iterable[int]) -> Iterator[Sequence[object]]:
    def row(finding: str, example: Example, detail: str = "", group: int | str = "") -> Sequence[object]:
        return finding, group, example.split, example.position, example.name, example.label, example.class_name, detail

    for group_number, group in enumerate(groups, 1):
        in_splits, has_conflict = copies.splits_in(listing, group), copies.has_conflict(listing, group)
        match = "same bytes" if group.is_exact else "near copy"
        for number in group.numbers:
            is_repeated = in_splits[listing.split_numbers.item(number)] > 1
            kinds = {"leak": len(in_splits) > 1, "conflict": has_conflict, "duplicate": is_repeated}
            yield from (row(kind, listing.example(number), match, group_number) for kind in kinds if kinds[kind])
    yield from (row("blank", listing.example(number)) for number in blank)
    for split, small in audit.small_classes.items():
        for name in small.empty:
            yield "empty class", "", split, "", "", "", name, ""
        for name, size in small.tiny.items():
            yield "tiny class", "", split, "", "", "", name, counted(size, "image")
    for item in audit.agreements:
        if item.verdict == "wrong":
            yield "wrong numbering", "", item.split, "", "", "", "", f"build with {item.flags}"
    for suspect in audit.suspects:
        detail = f"probability {suspect.probability:.2g}; model-labelled as {suspect.model_labelled_as}"
        yield row("suspect", suspect.example, detail)
