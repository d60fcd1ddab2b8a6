"""`verify` for other programs' TFRecord files. With no manifest, it checks what the files show by themselves."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from beam_pipeline import storage
from beam_pipeline.base.concurrency import ordered_map
from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import MEMBER_BYTES, Allowance, Limits, PastLimit, RunningSize
from beam_pipeline.base.location import Location
from beam_pipeline.base.progress import Progress
from beam_pipeline.base.resources import core_count
from beam_pipeline.base.wording import counted, examples, shorten
from beam_pipeline.dataset import layout, splits
from beam_pipeline.dataset.index import NO_LABEL
from beam_pipeline.errors import BadImage, DataError, UsageError
from beam_pipeline.imaging.decode import decode
from beam_pipeline.outcome import Verdict
from beam_pipeline.sources import braces, extents, loose, names, series, unpack, unreadable
from beam_pipeline.sources.containers import registry, tfrecord
from beam_pipeline.sources.containers.base import HEAD_BYTES
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Damage
from beam_pipeline.sources.series import Series
from beam_pipeline.storage import Stat, urls
from beam_pipeline.tfrecords import framing, keys, tf_example

_MAX_FAULTS_SHOWN = 3

# TensorFlow has no limit on an image's shape, and protobuf takes no larger message.
_LIMITS = Limits(max_aspect=2**31)
_MAX_RECORD_BYTES = 2**31
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF")


@dataclass(frozen=True)
class Shards:
    """One set of TFRecord files."""

    series: Series
    files: tuple[Stat, ...]
    # Whether the user named their folder. A file or a glob may select a part of the set on purpose.
    is_whole_folder: bool


@dataclass
class Findings:
    """What one file holds, and what is wrong with it. A place is worded as in "record 3, at byte 1,024"."""

    url: str
    # The number of records whose checksums match, and of images that decode.
    count: int = 0
    images: int = 0
    # The first few faults, each with its place, and the number of all.
    faults: list[str] = field(default_factory=list)
    fault_count: int = 0
    # The keys of the image and the label, once a record has shown them.
    image_key: str = ""
    label_key: str = ""
    # Whether a key was found only after the first record, so that the earlier ones must be checked again.
    has_late_key: bool = False
    # How often each label occurs, and where it first does.
    labels: Counter[int] = field(default_factory=Counter)
    first_with: dict[int, str] = field(default_factory=dict)
    # The images that decode, but not as a JPEG or PNG that every reader takes.
    unusual_count: int = 0
    first_unusual: str = ""

    def add_fault(self, fault: str) -> None:
        self.fault_count += 1
        if len(self.faults) < _MAX_FAULTS_SHOWN:
            self.faults.append(fault)


def find(location: Location, split: str | None, *, needs_binary: bool = False) -> list[Shards]:
    """The sets of TFRecord files in a folder, in a glob, or of one file. With a `split`, only those named for it.

    A folder that a build has written to has none, even without a manifest: its split is just not finished. Raises
    UsageError if no set is named for `split`, if a file is of another kind, or if the caller `needs_binary`.
    """
    root = urls.normalise(location)
    files, is_folder = _files_at(root)
    every = series.group(files)
    chosen = series.named_for(split, every, root if is_folder else "") if split else every
    if every and not chosen:
        raise UsageError(f"{root} has no shards named for {split}, only {examples(item.pattern for item in every)}.")
    if chosen and needs_binary:
        raise UsageError(f"{root} has no manifest, and so no binary to take the MD5 of.")
    for item in chosen:
        _refuse_other_kind(files[item.files[0]])
    return [Shards(item, tuple(files[url] for url in item.files), is_folder) for item in chosen]


def only_one(found: Sequence[Shards]) -> Shards:
    """The only set, or else that of the validation split. Raises UsageError if that leaves several or none."""
    named = series.named_for("validation", [item.series for item in found], names.folder(found[0].series.pattern))
    fitting = found if len(found) == 1 else [item for item in found if item.series in named]
    if len(fitting) != 1:
        patterns = examples((item.series.pattern for item in found), 8)
        raise UsageError(f"There are several sets of shards: {patterns}. Name one by its split or its glob.")
    return fitting[0]


def verify(shards: Shards, on_progress: Callable[[Progress], None] = lambda progress: None) -> Verdict:
    """Reads every record of a set, decodes its image, and returns what it found. Progress is counted in bytes."""
    size, done, found = sum(file.size for file in shards.files), 0, []
    for file, findings in zip(shards.files, ordered_map(_check_file, shards.files, core_count()), strict=True):
        found.append(findings)
        done += file.size
        on_progress(Progress("reading", done, size))
    labels: Counter[int] = sum((findings.labels for findings in found), Counter())
    class_count = _class_count(shards, found)
    problems = [_described(findings) for findings in found if findings.faults]
    problems += _problems_with_labels(found, class_count)
    warnings = list(_warnings(found, labels))
    if gap := shards.series.gap():
        (problems if shards.is_whole_folder else warnings).append(f"{shards.series.pattern}: {gap}.")
    if repeat := shards.series.repeat():
        problems.append(f"{repeat}.")
    if not (problems or any(findings.count for findings in found)):
        problems.append(f"{shards.series.pattern}: it holds no records.")
    folder, _, pattern = (shards.series.pattern if len(found) > 1 else found[0].url).rpartition("/")
    return Verdict(
        split=pattern,
        folder=folder,
        count=sum(findings.count for findings in found),
        size=size,
        problems=tuple(problems),
        warnings=tuple(warnings),
        notes=tuple(_notes(found, labels)),
        unchecked=tuple(_unchecked(shards, found, has_labels=bool(labels), has_class_count=class_count is not None)),
    )


def _files_at(root: str) -> tuple[dict[str, Stat], bool]:
    """The files to check by their URLs, and whether `root` is a folder. A file that is named needs no usual name."""
    if urls.is_web(root):
        return {}, False
    store = storage.store(root)
    if file := store.stat(root):
        return {root: file}, False
    if not os.path.isdir(root) and (loose.WILDCARD.search(root) or "{" in root):
        matches = {file.url: file for pattern in braces.expand(root) for file in loose.files_at(pattern)}
        # Files with another extension, such as DALI's `.idx`, are not shards.
        shards = _shards_among(matches)
        plain = {url: file for url, file in matches.items() if "." not in names.base(url)}
        return shards | plain if shards else matches, False
    if splits.split_names(root) or any(any(store.walk(urls.join(root, name))) for name in (layout.META, layout.WORK)):
        return {}, True  # A build has written here, finished or not.
    return _shards_among({file.url: file for file in store.walk(root)}, root), True


def _refuse_other_kind(file: Stat) -> None:
    """An intact file of another kind would be reported as a damaged TFRecord file."""
    head = storage.store(file.url).read(file.url, 0, min(file.size, HEAD_BYTES))
    container = registry.recognise(head, "", accept_damaged=False)
    kind = container.noun if container else "packed with ZLIB" if unreadable.is_zlib(head) else None
    if kind and container is not tfrecord.CONTAINER:
        raise UsageError(f"{file.url} is {kind}. Without a manifest, only plain and GZIP TFRecord files are checked.")


def _shards_among(files: dict[str, Stat], root: str = "") -> dict[str, Stat]:
    return {
        url: file
        for url, file in files.items()
        if registry.of_shard(url) is tfrecord.CONTAINER and not (root and names.is_hidden(url.removeprefix(root)))
    }


def _class_count(shards: Shards, found: Sequence[Findings]) -> int | None:
    """The number of classes that TFDS's list beside the shards names, if there is one."""
    key = next((findings.label_key for findings in found if findings.label_key), None)
    folder = names.folder(shards.files[0].url)
    listed = storage.store(folder).read_all(folder + keys.tfds_class_file(key)) if key else None
    return len([line for line in listed.splitlines() if line.strip()]) if listed else None


def _described(findings: Findings) -> str:
    hidden = findings.fault_count - _MAX_FAULTS_SHOWN
    more = f"; and {counted(hidden, 'more record')}" if hidden > 0 else ""
    return f"{findings.url}: {'; '.join(findings.faults)}{more}."


def _problems_with_labels(found: Sequence[Findings], class_count: int | None) -> Iterator[str]:
    for findings in found:
        least, most = min(findings.labels, default=0), max(findings.labels, default=0)
        if least < NO_LABEL:
            yield f"{findings.url}: {findings.first_with[least]} has the label {least}, and no class is negative."
        elif class_count is not None and most >= class_count:
            yield (
                f"{findings.url}: {findings.first_with[most]} has the label {most}, and the list of classes beside it "
                f"names {class_count:,}, from 0."
            )


def _warnings(found: Sequence[Findings], labels: Counter[int]) -> Iterator[str]:
    if empty := [findings.url for findings in found if not (findings.count or findings.faults)]:
        yield f"No record is in {counted(len(empty), 'file')}: {examples(empty)}. A failed copy leaves such files."
    if count := sum(findings.unusual_count for findings in found):
        first = next(f"{findings.url}, {findings.first_unusual}" for findings in found if findings.unusual_count)
        yield f"TensorFlow may refuse or misread {counted(count, 'image')} that Pillow decodes, such as {first}."
    if 0 < labels[NO_LABEL] < labels.total():
        yield f"The label is {NO_LABEL}, which stands for none, in {counted(labels[NO_LABEL], 'record')}."


def _notes(found: Sequence[Findings], labels: Counter[int]) -> Iterator[str]:
    if not any(findings.count for findings in found):
        return
    images = counted(sum(findings.images for findings in found), "image")
    yield f"Read {counted(len(found), 'file')}, checked each record's length and checksums, and decoded {images}."
    if classes := sorted(labels.keys() - {NO_LABEL}):
        start = " None is 0, so they may count from 1." if classes[0] > 0 else ""
        yield f"The labels run from {classes[0]:,} to {classes[-1]:,}, with {counted(len(classes), 'value')}.{start}"
    elif labels:
        yield f"Every label is {NO_LABEL}, as in an unlabelled split."


def _unchecked(shards: Shards, found: Sequence[Findings], *, has_labels: bool, has_class_count: bool) -> Iterator[str]:
    yield "Whether records are missing: a file that is cut between two records looks whole."
    if not shards.series.is_numbered:
        yield "Whether files are missing: their names do not say how many there are."
    if without := [findings.url for findings in found if findings.count and not findings.image_key]:
        yield f"The images of {examples(without)}: the records have no image file under a usual key."
    if not has_labels and any(findings.count for findings in found):
        yield "The labels: the records have no whole number under a usual key."
    elif has_class_count:
        yield "Whether each label is its image's."
    else:
        yield "Whether each label is its image's, and whether the largest is one of your model's classes."


def _check_file(file: Stat) -> Findings:
    """Reads a file, plain or compressed, as far as it can be read. Over a network, a fault must show twice."""
    first = _check_once(file, Findings(file.url))
    if first.has_late_key or (first.faults and not urls.is_local(file.url)):
        return _check_once(file, Findings(file.url, image_key=first.image_key, label_key=first.label_key))
    return first


def _check_once(file: Stat, findings: Findings) -> Findings:
    stored = extents.stream([Extent(file.url, file.version, 0, file.size)])
    allowance = Allowance(file.url, _LIMITS, lambda: file.size)
    try:
        _, chunks = unpack.decompressed(stored, allowance)
        _check_records(Cursor(chunks), findings, RunningSize(allowance.check))
    except PastLimit as error:  # `verify` has no flags for the limits, and only a compressed file can pass one.
        raise DataError(f"{error.cause}. If that is right, unpack it, and check the result.") from error
    except Damage as damage:
        findings.add_fault(str(damage))
    return findings


def _check_records(cursor: Cursor, findings: Findings, parsed: RunningSize) -> None:
    for number in itertools.count():
        place = f"record {number:,}, at byte {cursor.position:,}"
        parsed.add(MEMBER_BYTES, place)
        try:
            payload = framing.read(cursor, _MAX_RECORD_BYTES)
        except framing.BadPayload as error:
            findings.add_fault(f"{place}: {error}")
            continue
        except framing.BadFrame as error:
            result = "nothing after it can be read" if number else "it may be no TFRecord file"
            findings.add_fault(f"{place}: {error}, so {result}")
            return
        if payload is None:
            return
        findings.count += 1
        try:
            features = tf_example.parse_all(payload, partial(parsed.add, part=place))
        except ValueError as error:
            if findings.image_key or findings.label_key:  # Else it is a file of other messages.
                findings.add_fault(f"{place}: {error}")
            continue
        if name := features.get(keys.of_name(features)):
            place += f" ({shorten(names.decode(name[0]) if isinstance(name[0], bytes) else str(name[0]), 80)})"
        known = findings.image_key, findings.label_key
        _check_image(features, place, findings)
        _check_label(features, place, findings)
        findings.has_late_key |= number > 0 and known != (findings.image_key, findings.label_key)


def _check_image(features: Mapping[str, Sequence[Any]], place: str, findings: Findings) -> None:
    key = findings.image_key or keys.of_image(features)
    data = next(iter(features.get(key, ())), None)
    # Under any key but the classic one, many programs store raw pixels, which cannot be checked.
    is_file = isinstance(data, bytes) and (key == keys.ENCODED or data.startswith(_IMAGE_SIGNATURES))
    if not (findings.image_key or is_file):
        return
    findings.image_key = key
    if not isinstance(data, bytes):
        findings.add_fault(f"{place}: it has no {key}")
        return
    try:
        decoded = decode(data, _LIMITS, check_only=True)
    except BadImage as cause:
        findings.add_fault(f"{place}: its image is bad: {cause}")
        return
    findings.images += 1
    if not (decoded.plain_channels or decoded.format == "PNG"):
        findings.unusual_count += 1
        findings.first_unusual = findings.first_unusual or place


def _check_label(features: Mapping[str, Sequence[Any]], place: str, findings: Findings) -> None:
    key = findings.label_key or keys.of_label(features)
    labels = [label for label in features.get(key, ()) if isinstance(label, int)]
    if labels:
        findings.label_key = key
    elif findings.label_key and key not in features:
        findings.add_fault(f"{place}: it has no {key}")
    for label in labels:
        findings.labels[label] += 1
        findings.first_with.setdefault(label, place)
