"""Input past a limit is refused quickly and in bounded memory. Each case runs in a capped process."""

import gzip
import json
import os
import resource
import struct
import subprocess
import sys
import tarfile
import zlib

import pytest

from beam_pipeline import DataError
from tests.support import bombs, files, make, steps

IMAGE = make.jpeg()
MOST_MEMORY_BYTES = 600e6
MOST_CPU_SECONDS = 60


def labelled(data, name="a.jpg"):
    return make.tar({f"n00000001/{name}": data})


def huge_jpeg():
    at = IMAGE.index(b"\xff\xc0") + 5
    return IMAGE[:at] + struct.pack(">HH", 60_000, 60_000) + IMAGE[at + 4 :]


def huge_png(side):
    png = make.encoded(make.picture(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def zeros_in_a_tar_gz(name, megabytes):
    info = tarfile.TarInfo(name)
    info.size = megabytes << 20
    return gzip.compress(info.tobuf()) + gzip.compress(bytes(1 << 20)) * megabytes + gzip.compress(bytes(1024))


def zip_that_claims(size):
    packed = bytearray(make.zip_of({"n00000001/a.jpg": IMAGE}))
    struct.pack_into("<I", packed, packed.index(b"PK\x01\x02") + 24, size)
    return bytes(packed)


def nested(pack, depth):
    data = labelled(IMAGE)
    for _ in range(depth):
        data = pack(data)
    return data


CASES = {
    "JPEG pixels": (lambda: labelled(huge_jpeg()), [], "--max-pixels"),
    "PNG pixels": (lambda: labelled(huge_png(13_000), "a.png"), [], "--max-pixels"),
    "PNG pixels past Pillow's own limit": (lambda: labelled(huge_png(100_000), "a.png"), [], "--max-pixels"),
    "aspect": (lambda: labelled(make.encoded(make.picture(0, (20_000, 1)).convert("P"), "PNG")), [], "--max-aspect"),
    "member size": (lambda: zip_that_claims(3_000_000_000), [], "--max-member-bytes"),
    "nested archives": (lambda: nested(lambda data: make.tar({"inner.tar": data}), 30), [], "--max-nesting"),
    "nested compression": (lambda: nested(gzip.compress, 30), [], "--max-nesting"),
    "unpack ratio": (lambda: zeros_in_a_tar_gz("a.jpg", 20_000), [], "--max-unpack-ratio"),
    "unpacked size": (
        lambda: zeros_in_a_tar_gz("a.jpg", 2000),
        ["--max-unpacked-bytes", 10**7],
        "--max-unpacked-bytes",
    ),
    "line length": (
        lambda: make.tar({"a.jpg": IMAGE, "l": b"a.jpg 0\n" + b"x " * 10**7}),
        ["--label-file", "l"],
        "line 2: the line",
    ),
    "name length": (lambda: labelled(IMAGE, "x" * 10**6), [], "--max-line-bytes"),
    "label file size": (
        lambda: zeros_in_a_tar_gz("l", 40),
        ["--label-file", "l", "--max-label-bytes", 10**6],
        "--max-label-bytes",
    ),
    "JSON values": (
        lambda: gzip.compress(make.tar({"a.jpg": IMAGE, "l": b"[" + b"{}," * 20_000_000 + b"{}]"})),
        ["--label-file", "l"],
        "--max-unpack-ratio",
    ),
    "Parquet cells": (lambda: bombs.parquet(image=bombs.repeated(bytes(30_000_000), 64)), [], "--max-unpack-ratio"),
    "Parquet texts in a list": (
        lambda: bombs.parquet(image=[IMAGE], label=bombs.one_list(bombs.repeated("x" * 10**6, 10_000))),
        [],
        "--max-unpack-ratio",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_FSIZE, (300 << 20, 300 << 20))


# A small process of its own starts the build, since a child's peak counts the memory of the parent that forked it.
MEASURED = """
import json, resource, subprocess, sys
done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([done.returncode, done.stderr, peak]))
"""


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit(tmp_path, case):
    content, options, words = CASES[case]
    command = make.command(
        "build", "--input", files.put(tmp_path / "in", content()), "--output", tmp_path / "out", *options
    )
    measured = subprocess.run(
        [sys.executable, "-c", MEASURED, *command], capture_output=True, preexec_fn=cap, timeout=180
    )
    code, errors, peak = json.loads(measured.stdout)
    assert (code, "Traceback" in errors) == (1, False), errors
    assert words in errors.splitlines()[-1] and len(errors) < 2000
    assert peak < MOST_MEMORY_BYTES
    if (
        "--label-file" in options and case != "line length"
    ):  # The archive was unpacked to its end, and is kept for the corrected command.
        assert files.published(tmp_path / "out") == {}
    else:
        assert files.listing(tmp_path / "out") == []


@pytest.mark.parametrize(
    ("data", "limit", "enough"),
    [
        (labelled(IMAGE), "max_pixels", 48 * 40),
        (labelled(make.jpeg(0, (402, 2))), "max_aspect", 201),
        (labelled(IMAGE), "max_member_bytes", len(IMAGE)),
        (nested(lambda data: make.tar({"inner.tar": data}), 5), "max_nesting", 6),
        (gzip.compress(labelled(IMAGE)), "max_unpacked_bytes", len(labelled(IMAGE))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_limit_is_exact_and_adjustable(tmp_path, data, limit, enough):
    source = files.put(tmp_path / "in", data)
    with pytest.raises(DataError, match=f"--{limit.replace('_', '-')}"):
        steps.build(source, tmp_path / "out", **{limit: enough - 1})
    assert steps.build(source, tmp_path / "out", **{limit: enough}).count == 1


def test_a_zip_entry_never_unpacks_past_its_stated_size(tmp_path):
    with pytest.raises(DataError, match="CRC in the zip does not match"):
        steps.build(files.put(tmp_path / "in.zip", zip_that_claims(100)), tmp_path / "out")


@pytest.mark.slow
def test_odd_names_stay_names(tmp_path):
    from beam_pipeline.dataset.splits import open_split

    odd = [
        "../../escape",
        "/root/absolute",
        "tab\there",
        "line\nbreak\r",
        '"quote',
        "=cmd()",
        "\x1b[31m",
        "\u2028",
        "\udce9",
    ]
    members = {f"{name}_n00000001.jpg": IMAGE for name in odd}
    source = files.put(
        tmp_path / "deep/er/in.tar", make.tar(members | {"../../inner.tar.gz": gzip.compress(labelled(IMAGE))})
    )
    done = make.cli(
        "build",
        "--input",
        source,
        "--output",
        tmp_path / "deep/er/out",
        "--labels-from=names",
        "--on-unlabelled=skip",
        "--order=source",
    )
    assert done.returncode == 0, done.stderr
    assert all(path.startswith("deep/er/out/") for path in files.listing(tmp_path) if not path.endswith("in.tar"))
    assert sorted(os.listdir(tmp_path / "deep/er")) == ["in.tar", "out"]
    rows = files.table(tmp_path / "deep/er/out")
    assert len(rows) == len(odd) and not any(row["name"][0] in '"=' for row in rows)
    names = [row.name for row in open_split(tmp_path / "deep/er/out").rows()]
    assert names == [name.removeprefix("/").replace("\udce9", "é") for name in members]
    preview = make.cli("build", "--input", source, "--output", tmp_path, "--include=*31m*", "--dry-run")
    assert "\\x1b[31m" in preview.stdout and "\x1b" not in preview.stdout
