"""Checking one TFRecord file of another program, record by record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import MEMBER_BYTES, Allowance, Limits, PastLimit, RunningSize
from beam_pipeline.base.wording import shorten
from beam_pipeline.errors import BadImage, DataError
from beam_pipeline.imaging.decode import decode
from beam_pipeline.sources import extents, names, unpack
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Damage
from beam_pipeline.storage import Stat, urls
from beam_pipeline.tfrecords import framing, keys, tf_example

_MAX_FAULTS_KEPT = 10
# TensorFlow has no limit on an image's shape, and protobuf takes no larger message.
_LIMITS = Limits(max_aspect=2**31)
_MAX_RECORD_BYTES = 2**31
_IMAGE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"RIFF")


@dataclass
class Findings:
    """What one file holds, and what is wrong with it. A place is worded as in "record 3, at byte 1,024"."""

    url: str
    # The number of records whose checksums hold, and of images that decode.
    count: int = 0
    images: int = 0
    # The first few faults, each with its place, and the number of all.
    faults: list[str] = field(default_factory=list)
    fault_count: int = 0
    # Where its records have their image and label, once one has shown that.
    image_key: str = ""
    label_key: str = ""
    # Whether earlier records went by before that.
    has_late_key: bool = False
    # How often each label occurs, and where it first does.
    labels: Counter[int] = field(default_factory=Counter)
    first_with: dict[int, str] = field(default_factory=dict)
    # The images that decode, but not as a JPEG or PNG that every reader takes.
    unusual_count: int = 0
    first_unusual: str = ""

    def add_fault(self, fault: str) -> None:
        self.fault_count += 1
        if len(self.faults) < _MAX_FAULTS_KEPT:
            self.faults.append(fault)


def check_file(file: Stat) -> Findings:
    """Reads a file, plain or compressed, as far as it can be read. Over a network, a fault counts if it shows twice."""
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
    for number in count():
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
