"""Builds on file systems that lack `fallocate`, and on a FUSE mount."""

import errno
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest

from beam_pipeline import storage
from tests.support import files, make, steps

# By processor: the number of `fallocate` among Linux's system calls.
FALLOCATE = {"x86_64": 285, "aarch64": 47}
# The kernel answers every `fallocate` with an error, so that the real C library meets what such a file system says.
FAILING_FALLOCATE = """
import ctypes, struct, sys

LOAD, JUMP_IF_EQUAL, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x0005_0000, 0x7FFF_0000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
call, code = map(int, sys.argv[1:3])
rules = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, call), (RETURN, 0, 0, FAIL | code), (RETURN, 0, 0, ALLOW)]
packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER), struct.pack("HP", len(rules), ctypes.addressof(packed))) == 0
"""
ALLOCATE = "from beam_pipeline import storage; storage.DISK.allocate(sys.argv[3], 64 << 20)"

needs_seccomp = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in FALLOCATE, reason="needs Linux on x86-64 or ARM64"
)


def with_failing_fallocate(code, program, *arguments):
    numbers = FALLOCATE[platform.machine()], code
    command = [sys.executable, "-c", FAILING_FALLOCATE + program, *map(str, (*numbers, *arguments))]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.labelled_tar(6))


@needs_seccomp
def test_a_build_needs_no_fallocate(source, tmp_path):
    program = "from beam_pipeline.cli.main import run; run(sys.argv[3:])"
    flags = "--input", source, "--output", tmp_path / "out", "--write", "binary"
    done = with_failing_fallocate(errno.EOPNOTSUPP, program, "build", *flags)
    assert done.returncode == 0, done.stderr
    steps.build(source, tmp_path / "usual", write="binary", recipe="paddle")
    assert files.digests(tmp_path / "out") == files.digests(tmp_path / "usual")


@needs_seccomp
@pytest.mark.parametrize("code", [errno.EOPNOTSUPP, errno.ENOSYS], ids=errno.errorcode.get)
def test_no_block_is_written_in_place_of_fallocate(tmp_path, code):
    done = with_failing_fallocate(code, ALLOCATE, tmp_path / "file")
    assert done.returncode == 0, done.stderr
    found = (tmp_path / "file").stat()
    assert found.st_size == 64 << 20 and found.st_blocks * 512 < 1 << 20


@needs_seccomp
def test_a_full_disk_is_still_reported(tmp_path):
    done = with_failing_fallocate(errno.ENOSPC, ALLOCATE, tmp_path / "file")
    assert f"{tmp_path}/file: No space left on device. Free some space" in done.stderr and not files.listing(tmp_path)


@pytest.mark.parametrize(
    ("kind", "is_in_place"), [("fuse.gcsfuse", False), ("fuse", False), ("macfuse", False), ("nfs4", True)]
)
def test_a_local_build_writes_in_place_but_not_on_a_fuse_mount(source, tmp_path, monkeypatch, kind, is_in_place):
    steps.build(source, tmp_path / "usual")
    table = [SimpleNamespace(mountpoint=str(tmp_path.resolve() / "mount"), fstype=kind)]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: table)
    fill, filled = storage.DISK.fill, []
    monkeypatch.setitem(vars(storage.DISK), "fill", lambda url, offset: filled.append(url) or fill(url, offset))
    steps.build(source, tmp_path / "mount/out")
    assert bool(filled) == is_in_place
    assert files.digests(tmp_path / "mount/out") == files.digests(tmp_path / "usual")
