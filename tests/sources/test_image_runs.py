"""The fast listing of a tar's ordinary images gives what the careful one does: members, checksums and errors."""

import gzip
import random
import tarfile
from collections import Counter
from dataclasses import replace

import pytest

from beam_pipeline.base.cursor import Cursor
from beam_pipeline.base.limits import Limits
from beam_pipeline.sources import extents, members, scans, unpack
from beam_pipeline.sources.containers import tar
from beam_pipeline.sources.containers.base import OpenArchive
from beam_pipeline.sources.extents import Extent
from beam_pipeline.sources.members import Damage, Entry, ImageRun
from tests.support import files, make, steps

ODD_NAMES = [
    *("./a.jpg", "/a.png", "a//b.JPEG", "a\\b.jpg", "a/./b.jpg", "a./b.jpg", ".jpg", "é.jpg", "a\nb.jpg", "a.Jpg"),
    *("a.cls", "a.tar", "a.txt", "a.jpg/", "a.jpg.x", *(f"{'n' * size}.jpg" for size in (94, 95, 96, 97))),
    f"{'folder/' * 16}a.jpg",
]
# The name's end, the size, the checksum, the kind, the magic and the name's prefix.
FIELDS = [*range(12), *range(96, 104), *range(124, 136), *range(148, 158), *range(257, 265), 345]


def random_tar(draw):
    """Mostly ordinary images. Some headers are changed, with or without a checksum that fits, and some tars are cut."""
    format = draw.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
    data = b""
    for number in range(draw.randrange(40)):
        info = tarfile.TarInfo(draw.choice(ODD_NAMES) if draw.random() < 0.15 else f"c/{number}.JPEG")
        info.size = draw.choice([0, 1, 511, 512, 513, draw.randrange(3000), 40_000 * (number == 7)])
        if draw.random() < 0.1:
            info.mtime, info.type, info.linkname = 0.5, draw.choice([b"0", b"\0", b"1", b"2", b"5", b"7"]), "a.jpg"
            info.size *= info.isreg()
        try:
            header = bytearray(info.tobuf(format))
        except ValueError:  # The name is too long for ustar.
            continue
        if draw.random() < 0.05:
            header[draw.choice([*FIELDS, draw.randrange(512)])] = draw.choice(b"\0 018_-/xL\x80\xff")
            if draw.random() < 0.7:
                header[148:156] = b"%06o\0 " % (sum(header[:148]) + 256 + sum(header[156:512]))
        data += header + draw.randbytes(info.size) + bytes(-info.size % 512)
        data += bytes(1024 * (draw.random() < 0.02))
    data += bytes(1024)
    return data[: draw.randrange(len(data))] if draw.random() < 0.15 else data


def outcome(walk, data, chunk_bytes, limits, is_remote, kinds):
    """All that a walk gives and does, with the reads that it asks for."""
    found, folders, reads = [], [], []

    def reopen(start):
        for at in range(start, len(data), chunk_bytes):
            reads.append(at)
            yield data[at : at + chunk_bytes]

    cursor = Cursor(reopen(0), 0, reopen, keep_checksums=is_remote)
    try:
        for item in walk(OpenArchive(cursor, (), limits, lambda name: is_remote, folders.append)):
            rows = zip(*item[:3], *item[2:], strict=True) if isinstance(item, ImageRun) else [item]
            for row in rows:
                found.append(Entry(*row))
                kinds[type(item)] += 1
    except Damage as damage:
        found.append(str(damage))
        kinds[Damage] += 1
    return found, folders, reads, cursor.position, cursor.checksums()


def test_runs_agree_with_the_careful_walk():
    kinds = Counter()
    for seed in range(1500):
        draw = random.Random(seed)
        limits = Limits(max_line_bytes=draw.choice([50, 100, 65_536, 65_536]))
        case = (random_tar(draw), draw.choice([700, 4096, 10_001, 1 << 20]), limits, draw.random() < 0.5)
        assert outcome(tar.walk_in_runs, *case, kinds) == outcome(tar.walk, *case, Counter()), seed
    assert min(kinds[ImageRun], kinds[Entry]) > 5000 and kinds[Damage] > 300


@pytest.mark.parametrize("filler", [0, 127, 128, 255])
def test_a_checksum_is_the_whole_sum(filler):
    """Adler-32 wraps around at 65,521, and a header's sum must not."""
    header = bytearray(b"a.jpg".ljust(100, b"\0") + bytes([filler]) * 412)
    header[124:136], header[148:157], header[345] = b"0" * 11 + b"\0", b" " * 8 + b"0", 0
    total = sum(header)
    for stated in {total, total % 65_521, total + 65_521}:
        header[148:156] = b"%06o\0 " % stated
        assert tar.is_header(bytes(header)) == (stated == total)
        case = (make.tar({"first.jpg": b""})[:512] + header + bytes(1024), 4096, Limits(), False, Counter())
        assert outcome(tar.walk_in_runs, *case) == outcome(tar.walk, *case)


@pytest.mark.parametrize("shape", ["ranges", "nested", "nested in gzip"])
def test_the_table_is_the_same_without_runs(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(scans, "RANGE_BYTES", 8192)
    monkeypatch.setattr(unpack, "PIECE_BYTES", 7000)
    monkeypatch.setattr(members, "_ROWS_PER_BATCH", 7)
    data = make.tar({f"{('', './', 'a/', 'b/')[n % 4]}{n}.jpg": bytes(n * 9) for n in range(250)})
    data = data if shape == "ranges" else make.tar({"x/a.tar": data, "last.jpg": b"1", "b.tar": data})
    source = files.put(tmp_path / "in", gzip.compress(data) if "gzip" in shape else data)

    def listed():
        table = steps.listed(source).table
        found = members.from_table(table)
        assert [member._asdict() for member in found] == table.to_pylist()
        return [[replace(x, url=x.url[-5:]) for x in member.extents] for member in found], table.drop(["url", "rest"])

    places, table = listed()
    monkeypatch.setattr(tar, "_image_run", lambda archive, stop: None)
    careful_places, careful = listed()
    assert (places, table.to_pylist()) == (careful_places, careful.to_pylist())


def test_members_lie_where_a_cut_of_the_archive_does():
    draw = random.Random(0)
    whole = [Extent(f"piece-{n}", "", draw.randrange(9), draw.choice([0, 1, 5, 30])) for n in range(40)]
    total = extents.total(whole)
    entries = [Entry("a", offset, size, size) for offset in range(total - 70) for size in (1, 5, 70)]
    found = members.from_table(members.located(members.entry_table(entries), "in", "tar", whole))
    for entry, member in zip(entries, found, strict=True):
        assert member.extents == extents.cut(whole, entry.offset, entry.size)
