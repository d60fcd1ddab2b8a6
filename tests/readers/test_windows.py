"""Windows, imitated in a process that lacks its POSIX modules and calls, and whose listings have backslashes."""

import json
import subprocess
import sys

import pytest

from tests.support import files, make, steps

AS_ON_WINDOWS = """
import contextlib, mmap, os, signal, sys, types
import random, shutil, tempfile, threading  # The standard library would have made its own choices on Windows.

for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
for module, names in {
    os: "fork register_at_fork pread preadv pwrite posix_fallocate sched_getaffinity statvfs getuid O_DIRECT",
    mmap: "MAP_PRIVATE",
    signal: "SIGPIPE SIGKILL SIGHUP",
}.items():
    for name in names.split():
        vars(module).pop(name, None)

# There, `os.open` gives a file of text unless it gets this flag, and `os.scandir` joins paths with a backslash.
os.O_BINARY, real_open, real_scandir = 1 << 30, os.open, os.scandir

def open_as_binary(path, flags, *rest):
    assert flags & os.O_BINARY, path
    return real_open(path, flags & ~os.O_BINARY, *rest)

@contextlib.contextmanager
def scandir(folder):
    kept = ("name", "is_dir", "is_file", "is_symlink", "stat")
    with real_scandir(folder) as entries:
        yield [
            types.SimpleNamespace(path=f"{folder}\\\\{entry.name}", **{name: getattr(entry, name) for name in kept})
            for entry in entries
        ]

os.open, os.scandir = open_as_binary, scandir
"""
READ = """
import json
from beam_pipeline import readers

out, images = sys.argv[1:]
sources = readers.open_binary(out), readers.ShardDataset(out), readers.ListDataset(images, f"{images}/list.txt")
print(json.dumps([[label for _, label in map(source.__getitem__, range(len(source)))] for source in sources]))
"""
NEEDS = "imagenet-beam needs Linux, macOS or WSL."


def on_windows(program, *arguments):
    command = [sys.executable, "-c", AS_ON_WINDOWS + program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240)


@pytest.mark.parametrize("options", [{}, {"versioned": True, "compression": "gzip"}], ids=["built", "rebuilt"])
def test_the_readers_read(tmp_path, options):
    members = make.images(3)
    for name, data in (members | {"list.txt": make.label_list(zip(members, (0, 2, 1), strict=True))}).items():
        files.put(tmp_path / "images" / name, data)
    steps.build(tmp_path / "images", tmp_path / "out", split="only", **options)
    done = on_windows(READ, tmp_path / "out", tmp_path / "images")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[0, 2, 1]] * 3


@pytest.mark.parametrize("command", ["demo --output", "verify"])
def test_the_command_says_what_it_needs(tmp_path, command):
    done = on_windows("from beam_pipeline.cli.main import run; run()", *command.split(), tmp_path)
    assert done.returncode == 2 and NEEDS in done.stderr and "Traceback" not in done.stderr


def test_so_do_the_functions(tmp_path):
    done = on_windows("import beam_pipeline; beam_pipeline.build(sys.argv[1], sys.argv[1])", tmp_path)
    assert f"UsageError: {NEEDS}" in done.stderr
