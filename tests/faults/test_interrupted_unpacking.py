"""Unpacking carries on after an interruption, and checks first that it has the room."""

import gzip
import os
import random
import signal
import subprocess
import sys

import pytest

from beam_pipeline import StorageError, storage
from beam_pipeline.errors import NoRoom
from beam_pipeline.sources import extents, unpack
from tests.support import files, graph, make, steps

PIECE_BYTES = 20_000
PIECES = "_work/*/*/unpacked/[!.]*"

# The command, with small pieces. It logs each that it writes, and is killed in the middle of the one that it is told.
COMMAND = f"""
import contextlib, os, runpy, signal, sys
from beam_pipeline import storage
from beam_pipeline.sources import unpack

unpack.PIECE_BYTES, create = {PIECE_BYTES}, storage.DISK.create
log, fatal = sys.argv.pop(1), sys.argv.pop(1)

@contextlib.contextmanager
def logged(url, *more):
    with create(url, *more) as sink:
        yield sink
        if "/unpacked/" in url:
            if url.endswith(fatal):
                os.kill(os.getpid(), signal.SIGKILL)
            with open(log, "a") as file:
                print(int(url[-5:]), file=file)

storage.DISK.create = logged
runpy.run_module("beam_pipeline", run_name="__main__")
"""


@pytest.fixture
def packed(members, tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "PIECE_BYTES", PIECE_BYTES)
    return files.put(tmp_path / "in.tgz", gzip.compress(make.tar(members)))


def disk_of(monkeypatch, output, size):
    """Makes the disk hold `size` bytes of pieces."""
    monkeypatch.setattr(
        storage.DISK, "free_bytes", lambda folder: size - sum(path.stat().st_size for path in output.glob(PIECES))
    )


def identities(output):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in output.glob(PIECES)}


@pytest.mark.slow
def test_a_killed_command_keeps_its_pieces(members, packed, tmp_path):
    def run(output, fatal="none"):
        log = files.put(tmp_path / "log", b"")
        flags = ["build", "--input", packed, "--output", output, *graph.THREADS]
        done = subprocess.run([sys.executable, "-c", COMMAND, log, fatal, *map(str, flags)], timeout=240)
        return done.returncode, list(map(int, log.read_text().split()))

    every = list(range(-(-len(make.tar(members)) // PIECE_BYTES)))
    assert run(tmp_path / "clean") == (0, every)
    assert run(tmp_path / "out", "-00004") == (-signal.SIGKILL, every[:4])
    assert run(tmp_path / "out") == (0, every[4:])
    assert files.digests(tmp_path / "out") == files.digests(tmp_path / "clean")
    assert not (tmp_path / "out/_work").exists()


DAMAGE = {
    "deleted": os.remove,
    "emptied": lambda path: os.truncate(path, 0),
    "cut": lambda path: os.truncate(path, PIECE_BYTES // 2),
    "longer": lambda path: os.truncate(path, PIECE_BYTES + 1),
    "flipped first": lambda path: files.flip(path, 0),
    "flipped last": lambda path: files.flip(path, PIECE_BYTES - 1),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_only_a_damaged_piece_is_written_again(members, packed, output, monkeypatch, damage):
    monkeypatch.setattr("beam_pipeline.sources.compression._MAX_CHUNK_BYTES", 3000)
    steps.Stepper(packed, output).through("ListMembers")
    before, damaged = identities(output), sorted(output.glob(PIECES))[2]
    DAMAGE[damage](damaged)
    stepper = steps.Stepper(packed, output).through("ListMembers")
    assert before.items() - identities(output).items() <= {(damaged.name, before[damaged.name])}
    assert b"".join(path.read_bytes() for path in sorted(output.glob(PIECES))) == make.tar(members)
    assert all(storage.holds(x.url, x.size, x.crc32c) for scan in stepper.load("scans") for x in scan.pieces)
    assert stepper.finish().count == 64


def test_an_archive_that_cannot_fit_is_refused_at_once(packed, output, monkeypatch):
    disk_of(monkeypatch, output, packed.stat().st_size - 1)
    with pytest.raises(NoRoom, match="unpacking the input needs about"):
        steps.build(packed, output)
    assert files.listing(output) == []


def test_one_that_swells_is_refused_early_and_then_needs_only_the_rest(tmp_path, output, monkeypatch):
    monkeypatch.setattr(unpack, "PIECE_BYTES", 400_000)
    monkeypatch.setattr(extents, "_CHUNK_BYTES", 4096)
    data = make.tar({f"a/{n}.jpg": random.Random(n).randbytes(1000) + bytes(4000) for n in range(700)})
    source = files.put(tmp_path / "in.tgz", gzip.compress(data))
    disk_of(monkeypatch, output, len(data) // 2)
    with pytest.raises(StorageError, match=r"if it swells as it has so far, needs about .* is kept"):
        steps.Stepper(source, output).through("ListMembers")
    kept = identities(output)
    assert len(kept) == 1

    disk_of(monkeypatch, output, 400_001)
    with pytest.raises(StorageError, match=r"unpacking the input needs about .* is kept"):
        steps.Stepper(source, output).through("ListMembers")
    disk_of(monkeypatch, output, len(data) + 50_000)
    steps.Stepper(source, output).through("ListMembers")
    assert kept.items() < identities(output).items()


@pytest.mark.parametrize("outer", [make.tar, make.zip_of, lambda inner: gzip.compress(make.tar(inner))])
def test_inner_archives_need_room_of_their_own(members, tmp_path, output, monkeypatch, outer):
    inner = gzip.compress(make.tar(members))
    stepper = steps.Stepper(files.put(tmp_path / "in", outer({"a.tgz": inner})), output).through("ListMembers")
    monkeypatch.setattr(storage.DISK, "free_bytes", lambda folder: len(inner) // 2)
    with pytest.raises(StorageError, match="unpacking the input needs about"):
        stepper.through("ListInnerArchives")
