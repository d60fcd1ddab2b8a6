"""A lack of memory ends the run. It never makes an image bad, and never changes what is stored of one."""

import json
import mmap
import os
import resource
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from PIL import Image, ImageFile, features

from beam_pipeline.base.limits import Limits
from beam_pipeline.conversion.image import convert_image, needs_of
from beam_pipeline.conversion.mapping import Facts
from beam_pipeline.errors import BadImage
from beam_pipeline.imaging.decode import decode
from beam_pipeline.request import split_settings
from tests.support import files, make

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space that is enforced")

END = b"\xff\xd9"
SIZE = (1600, 1600)
# Each is a mode, a format and its options, and the options of the build.
KINDS = {
    "progressive JPEG": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}, {}),
    "progressive JPEG, shards only": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}, {"write": "tfrecord"}),
    "CMYK JPEG": ("CMYK", "JPEG", {"progressive": True}, {}),
    "PNG": ("RGBA", "PNG", {}, {}),
    "WebP": ("RGB", "WEBP", {"method": 0}, {}),
    "lossless WebP": ("RGBA", "WEBP", {"lossless": True, "method": 0}, {}),
    "extended WebP": ("RGB", "WEBP", {"method": 0, "xmp": b"<x/>"}, {}),
    "TIFF": ("RGB", "TIFF", {"compression": "tiff_lzw", "strip_size": 1 << 30}, {}),
    "AVIF": ("RGB", "AVIF", {"speed": 10}, {}),
    "HEIF": ("RGB", "HEIF", {"enc_params": {"preset": "ultrafast"}}, {}),
    "JPEG 2000": ("RGBA", "JPEG2000", {}, {}),
    "OpenCV": ("RGB", "JPEG", {"progressive": True, "subsampling": 0}, {"recipe": "mlperf"}),
}


def limit_memory(spare_bytes):
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    resource.setrlimit(resource.RLIMIT_AS, (in_use + spare_bytes, resource.getrlimit(resource.RLIMIT_AS)[1]))


def outcome(settings, data):
    tensor = np.zeros(settings.recipe.image_bytes, np.uint8)
    try:
        made = convert_image(settings, needs_of(settings), Facts.of("image"), data, tensor)
    except MemoryError:
        return "out of memory"
    except BadImage as cause:
        return f"bad: {cause}"
    return f"{'reencoded' in made.events} {zlib.crc32(made.file.data)} {zlib.crc32(tensor)}"


def outcomes_as_memory_grows(small, large, options):
    """Runs in a process of its own. The last outcome is the one with memory to spare."""
    settings = split_settings({"input": "/in", "output": "/out", **json.loads(options)})
    outcome(settings, Path(small).read_bytes())  # Loads the libraries.
    data, found = Path(large).read_bytes(), []
    for megabytes in [*range(2, 100, 3), 2000]:
        if megabytes == 2000 or found[-1:] in ([], ["out of memory"]):
            limit_memory(megabytes << 20)
            found.append(outcome(settings, data))
    print(json.dumps(found))


def run_python(code, *arguments):
    # With a fixed threshold, glibc gives large blocks back, so that the limit means the same each time.
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536", "MALLOC_ARENA_MAX": "1"}
    command = [sys.executable, "-c", f"import sys, {__name__} as here; {code}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=Path(__file__).parents[2], timeout=240)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_sound_image_converts_the_same_or_runs_out_of_memory(tmp_path, kind):
    mode, format, saving, options = KINDS[kind]
    if format == "AVIF" and "avif" not in features.get_supported_modules():
        pytest.skip("this Pillow has no AVIF")
    small, large = (
        files.put(tmp_path / str(size), make.encoded(make.picture().resize(size).convert(mode), format, **saving))
        for size in ((64, 64), SIZE)
    )
    done = run_python("here.outcomes_as_memory_grows(*sys.argv[1:])", small, large, json.dumps(options))
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert set(found) == {"out of memory", found[-1]} and found[-1].startswith(("True", "False"))


def build_with_little_memory(*arguments):
    """Runs the command line, with room for the pixels of one image but not for libjpeg's coefficients."""
    from beam_pipeline.cli.main import run
    from beam_pipeline.conversion import tasks

    def make_in_little_memory(*given, **named):
        before = resource.getrlimit(resource.RLIMIT_AS)
        limit_memory(180 << 20)
        try:
            return convert_image(*given, **named)
        finally:
            resource.setrlimit(resource.RLIMIT_AS, before)

    tasks.convert_image = make_in_little_memory
    sys.argv[1:] = arguments
    run()


@pytest.mark.slow
def test_a_build_ends_with_exit_3_and_the_next_has_the_image(tmp_path):
    large = make.encoded(Image.new("RGB", (6000, 6000)), progressive=True, subsampling=0)
    source = files.put(tmp_path / "in.tar", make.tar({"a.jpg": large, "labels.txt": b"a.jpg 0\n"}))
    arguments = ["build", "--input", source, "--output", tmp_path / "out", "--on-bad-image=skip"]
    done = run_python("here.build_with_little_memory(*sys.argv[1:])", *arguments, "--direct_running_mode=in_memory")
    assert (done.returncode, "out of memory" in done.stderr) == (3, True), done.stderr
    assert not (tmp_path / "out/meta/validation.manifest.json").exists()
    assert make.cli(*arguments).returncode == 0
    assert files.examples(tmp_path / "out") == [("a.jpg", 0)]


def print_outcome_in_little_memory(path):
    settings = split_settings({"input": "/in", "output": "/out"})
    limit_memory(400 << 20)
    print(outcome(settings, Path(path).read_bytes()))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "JPEG2000"])
def test_a_damaged_image_is_still_bad_under_a_limit(tmp_path, format):
    data = make.encoded(make.picture(size=(500, 375)), format)
    done = run_python("here.print_outcome_in_little_memory(sys.argv[1])", files.put(tmp_path / "a", data[:-2000]))
    assert done.stdout.startswith("bad: "), done.stderr


@pytest.mark.parametrize("data", [make.jpeg()[:-99] + END, make.jpeg()[:-2] + bytes(20) + END], ids=["cut", "untidy"])
def test_a_strict_check_without_memory_gives_no_verdict(monkeypatch, data):
    complaints = iter(["Corrupt JPEG data", "Insufficient memory (case 4)"])

    def fail(*_, **__):
        raise ValueError(next(complaints))

    monkeypatch.setattr(simplejpeg, "decode_jpeg", fail)
    with pytest.raises(MemoryError):
        decode(data, Limits())


def test_a_shortage_that_has_passed_is_not_blamed_on_the_image(monkeypatch):
    def fail_once(_):
        monkeypatch.undo()
        raise OSError("broken data stream when reading image file")

    data = make.encoded(make.picture(), "BMP")
    monkeypatch.setattr(ImageFile.ImageFile, "load", fail_once)
    assert decode(data, Limits()).width == 48


@pytest.mark.parametrize("function", ["imdecode", "resize", "cvtColor"])
def test_opencv_s_own_error_for_memory_is_a_memory_error(monkeypatch, function):
    cv2 = pytest.importorskip("cv2")

    def fail(*_, **__):
        error = cv2.error("Failed to allocate")
        error.code = cv2.Error.StsNoMem
        raise error

    monkeypatch.setattr(cv2, function, fail)
    settings = split_settings({"input": "/in", "output": "/out", "recipe": "mlperf"})
    assert outcome(settings, make.jpeg()) == "out of memory"
