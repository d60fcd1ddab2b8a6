"""Damage that `tarfile` hides is an error, with the offset and the last good member."""

import bz2
import gzip
import hashlib
import io
import lzma
import random
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_pipeline import DataError, UsageError
from beam_pipeline.errors import SourceChanged
from beam_pipeline.sources import catalogue, compression, fetch, scans
from tests.support import files, make, steps

MEMBERS = {"n00000001/a.jpg": make.jpeg(1), "n00000001/b.jpg": make.jpeg(2), "n00000002/c.jpg": make.jpeg(3)}
TAR = make.tar(MEMBERS)
THIRD = tarfile.open(fileobj=io.BytesIO(TAR)).getmembers()[2].offset  # noqa: SIM115
GZIP = gzip.compress(TAR)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


DAMAGE = {
    "cut between members": (TAR[:THIRD], f"ends at byte {THIRD:,}", "b.jpg"),
    "cut in a header": (TAR[: THIRD + 100], f"inside the header at byte {THIRD:,}", "b.jpg"),
    "cut in data": (TAR[: THIRD + 600], f"c.jpg, whose data starts at byte {THIRD + 512:,}", "b.jpg"),
    "a flipped bit in a header": (flipped(TAR, THIRD + 3), f"header at byte {THIRD:,} is damaged", "b.jpg"),
    "a header of zeros": (TAR[:THIRD] + bytes(512) + TAR[THIRD + 512 :], f"byte {THIRD + 512:,}", "b.jpg"),
    "rubbish after the end": (TAR + b"rubbish" * 99, f"byte {len(TAR):,}", "c.jpg"),
    "an unfinished download": (TAR[:THIRD] + bytes(9 << 20), f"only zeros from byte {THIRD:,}", "b.jpg"),
    "a cut tar in a sound gzip": (gzip.compress(TAR[:THIRD]), f"ends at byte {THIRD:,}", "b.jpg"),
    "a wrong gzip CRC": (flipped(GZIP, -6), f"checksum at packed byte {len(GZIP) - 8:,}", "c.jpg"),
    "no gzip trailer": (GZIP[:-8], f"at packed byte {len(GZIP) - 8:,}", "c.jpg"),
    "a cut gzip": (GZIP[:-400], f"at packed byte {len(GZIP) - 400:,}", "b.jpg"),
    "rubbish after a gzip": (GZIP + b"rubbish", f"at packed byte {len(GZIP):,}", "c.jpg"),
    "a cut xz": (lzma.compress(TAR)[:-9], "xz data ends early", "c.jpg"),
    "a cut bzip2": (bz2.compress(TAR)[:-3], "bzip2 data ends early", "c.jpg"),
    "a cut inner tar": (make.tar({"inner.tar": TAR[:THIRD]}), f"inner.tar: it ends at byte {THIRD:,}", "b.jpg"),
}


@pytest.mark.parametrize("kind", DAMAGE)
@pytest.mark.parametrize("range_bytes", [1024, 1 << 20])
def test_damage_is_located(tmp_path, monkeypatch, kind, range_bytes):
    monkeypatch.setattr(scans, "RANGE_BYTES", range_bytes)
    data, place, last = DAMAGE[kind]
    message = steps.refusal(files.put(tmp_path / "in.tar", data))
    assert message.startswith(f"{tmp_path}/in.tar")
    assert place in message
    assert f"{last}. Download" in message.partition("The last good member is ")[2]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><p>Sign in", "is a web page"),
        (b"a.jpg 1\n", "is not a tar, a TFRecord file, a zip or a Parquet file"),
        (gzip.compress(b"a.jpg 1\n"), "is not a tar, a TFRecord file, a zip or a Parquet file"),
        (flipped(TAR, 3), "header at byte 0 is damaged"),
        (make.tar({}), "holds no images"),
        (make.zip_of(MEMBERS)[:-30], "zip directory at its end is missing"),
        (compression.zstd.compress(TAR)[:-3], "zstd data ends early"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sound_archive_is_named(tmp_path, data, words):
    assert words in steps.refusal(files.put(tmp_path / "in", data))


def test_a_damaged_zip_entry_is_a_bad_image(tmp_path):
    packed = make.zip_of(MEMBERS, zipfile.ZIP_STORED)
    source = files.put(tmp_path / "in.zip", flipped(packed, packed.index(MEMBERS["n00000001/b.jpg"]) + 700))
    with pytest.raises(DataError, match=r"b\.jpg: its CRC in the zip does not match"):
        steps.build(source, tmp_path / "out")


def test_a_missing_piece(tmp_path):
    first, _, last = (
        files.put(tmp_path / f"a.tgz.parta{x}", GZIP[at * 1000 :][: 1000 if at < 2 else None])
        for at, x in enumerate("abc")
    )
    assert "missing at byte 1,000, between a.tgz.partaa and a.tgz.partac" in steps.refusal([last, first])
    assert "ends early, at packed byte 2,000" in steps.refusal(tmp_path / "a.tgz.parta[ab]")
    assert "if it comes in pieces, pass them all" in steps.refusal(tmp_path / "a.tgz.parta[bc]").lower()


def test_inputs_that_are_not_there(tmp_path):
    files.put(tmp_path / "val.tgz", GZIP)
    assert steps.refusal(tmp_path / "*.tar") == f"No file matches {tmp_path}/*.tar. {tmp_path} holds val.tgz."
    assert "shard-01.tar does not exist" in steps.refusal(
        files.put(tmp_path / "shard-00.tar", TAR).parent / "shard-{00..01}.tar"
    )


def test_a_member_stored_twice(tmp_path):
    twice = files.put(tmp_path / "twice.tar", make.tar([*MEMBERS.items(), ("./n00000001/b.jpg", make.jpeg(9))]))
    assert "n00000001/b.jpg is stored twice" in steps.refusal(twice)
    message = steps.refusal([files.put(tmp_path / name, TAR) for name in ("one.tar", "copy.tar")])
    assert "one.tar" in message and "copy.tar" in message


def test_input_md5(tmp_path):
    source = files.put(tmp_path / "in.tar", TAR)
    assert len(steps.planned(source, input_md5={"in.tar": hashlib.md5(TAR).hexdigest().upper()})) == 3
    assert f"has the MD5 {hashlib.md5(TAR).hexdigest()}" in steps.refusal(source, input_md5=f"in.tar={'0' * 32}")
    with pytest.raises(UsageError, match=r"--input-md5 names other\.tar"):
        steps.planned(source, input_md5=f"other.tar={'0' * 32}")


@pytest.mark.parametrize("after", ["ResolveInputs", "JoinLabels"])
def test_a_source_that_changes_during_the_run(place, tmp_path, after):
    source = files.put(f"{place}/in.tar", TAR)
    stepper = steps.Stepper(source, tmp_path / "out").through(after)
    files.put(source, make.tar(dict(reversed(MEMBERS.items()))) + bytes(512))
    with pytest.raises(SourceChanged, match=r"in\.tar changed during the run"):
        stepper.finish()
    assert steps.build(source, tmp_path / "out").count == 3


@pytest.mark.slow
@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    blocks=st.integers(1, 30),
    format=st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_a_scan_by_ranges_equals_a_serial_one(tmp_path_factory, seed, blocks, format):
    draw = random.Random(seed)

    def content():
        decoy = make.tar({f"decoy{number}.jpg": draw.randbytes(draw.randrange(900)) for number in range(6)})
        # A tar inside a member, also without its end, so that its chain runs on into the real headers.
        return draw.choice([b"", draw.randbytes(draw.randrange(4000)), bytes(3000), decoy, decoy.rstrip(b"\0")])

    names = [f"{'é' * draw.choice([0, 3, 120])}{number}.jpg" for number in range(draw.randrange(1, 25))]
    members = {name: content() for name in names}
    joint = draw.randrange(len(names) + 1)
    data = b"".join(make.tar(part, format) for part in (list(members.items())[:joint], list(members.items())[joint:]))
    with tarfile.open(fileobj=io.BytesIO(data), ignore_zeros=True) as archive:
        serial = [(info.name, info.offset_data, info.size) for info in archive]
    source = files.put(tmp_path_factory.mktemp("ranges") / "in.tar", data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scans, "RANGE_BYTES", 512 * blocks)
        stepper = steps.Stepper(source, "/nowhere", dry_run=True).through("ListInnerArchives")
    listed = catalogue.load(stepper.load("scans")).members(range(len(names)))
    assert sum(scan.count for scan in stepper.load("scans")) == len(names)
    assert [(member.name, member.offset, member.size) for member in listed] == serial
    assert list(fetch.fetch(listed)) == list(members.values())


def test_ranges_of_an_ordinary_tar_are_not_scanned_again(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "RANGE_BYTES", 8192)
    source = files.put(
        tmp_path / "in.tar", make.tar({f"é{name}": x for name, x in make.images(60).items()}, tarfile.PAX_FORMAT)
    )
    stepper = steps.Stepper(source, tmp_path / "out").through("ListMembers")
    assert len(stepper.load("scans")) > 15
    assert len([name for name in files.listing(tmp_path / "out") if "-from-" in name and name.endswith(".json")]) <= 1


def test_a_size_in_base_256(tmp_path):
    header = bytearray(TAR[:512])
    header[124:136] = b"\x80" + len(make.jpeg(1)).to_bytes(11, "big")
    header[148:156] = b"%06o\0 " % (sum(header[:148]) + 256 + sum(header[156:]))
    assert steps.build(files.put(tmp_path / "in.tar", bytes(header) + TAR[512:]), tmp_path).count == 3
