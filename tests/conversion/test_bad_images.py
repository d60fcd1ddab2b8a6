import io

import pytest
from PIL import Image

from beam_pipeline import DataError, RunnerError, StorageError
from beam_pipeline.base.limits import Limits
from beam_pipeline.errors import BadImage
from beam_pipeline.imaging import decode
from tests.support import files, make, steps

PHOTO = make.picture(1, (160, 120))
JPEG, PNG = make.encoded(PHOTO, quality=95), make.encoded(PHOTO, "PNG")
END = b"\xff\xd9"


def halved(data):
    return data[: len(data) // 2]


def with_stray_bytes(data):
    return data.replace(b"\xff\xdb", b"\0\1\2\xff\xdb", 1)


BAD = {
    "empty": b"",
    "text": b"<html>Not found</html>",
    "header only": JPEG[:100],
    "cut": halved(JPEG),
    "cut, then an end marker": halved(JPEG) + END,
    "stray bytes, cut, then an end marker": halved(with_stray_bytes(JPEG)) + END,
    "progressive, cut": halved(make.encoded(PHOTO, progressive=True)) + END,
    "CMYK, cut": halved(make.encoded(PHOTO.convert("CMYK"))) + END,
    "grey, cut": halved(make.encoded(PHOTO.convert("L"))) + END,
    "restart markers, cut": halved(make.encoded(PHOTO, restart_marker_rows=1)) + END,
    "PNG, cut": halved(PNG),
    "PNG, wrong checksum": PNG[:-14] + bytes([PNG[-14] ^ 1]) + PNG[-13:],
    "WebP, cut": halved(make.encoded(PHOTO, "WEBP")),
    "PostScript": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n",
    "floats": make.encoded(PHOTO.convert("F"), "TIFF"),
}


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("check_only", [False, True])
def test_a_damaged_image_is_refused(kind, check_only):
    with pytest.raises(BadImage):
        decode.decode(BAD[kind], Limits(), check_only=check_only)


@pytest.mark.parametrize(
    "untidy",
    [
        with_stray_bytes(JPEG),
        JPEG[:-2] + b"\0\0\0\0\0\0\0\0" + END,
        JPEG + b"\0" * 99,
        JPEG[:2] + b"\xff\xe1\0\x0eExif\0\0II*\0\xff\xff" + JPEG[2:],
        JPEG[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\x09\x02ab" + JPEG[2:],
    ],
    ids=["stray bytes", "padding before the end", "bytes after the end", "broken EXIF", "broken profile"],
)
def test_an_untidy_jpeg_has_the_pixels_of_the_clean_one(untidy):
    assert decode.decode(untidy, Limits()).to_pillow().tobytes() == Image.open(io.BytesIO(JPEG)).tobytes()


@pytest.fixture
def source(tmp_path):
    members = {"a.JPEG": make.jpeg(1), "b.JPEG": halved(JPEG), "c.JPEG": make.jpeg(2), "l.txt": b"a 0\nb 5\nc 9\n"}
    return files.put(tmp_path / "in.tar", make.tar(members))


def test_a_bad_image_is_named_and_the_corrected_command_just_runs(source, tmp_path):
    with pytest.raises(DataError, match=r"in\.tar, b\.JPEG: its pixel data ends early.*--on-bad-image skip"):
        steps.build(source, tmp_path / "out")
    assert files.published(tmp_path / "out") == {}
    assert steps.build(source, tmp_path / "out", on_bad_image="skip").count == 2
    assert files.binary(tmp_path / "out")[1].tolist() == [0, 9]


def test_shards_alone_skip_just_the_bad_images_of_a_batch(tmp_path):
    members = {}
    for number, data in enumerate(BAD.values()):
        members |= {f"{number:02d}-bad.jpg": data, f"{number:02d}-good.jpg": make.jpeg(number)}
    labels = "".join(f"{name} {number % 3}\n" for number, name in enumerate(members))
    source = files.put(tmp_path / "in.tar", make.tar(members | {"l.txt": labels.encode()}))
    limits = {"max_bad_images": len(BAD), "max_skipped": len(BAD)}
    steps.build(source, tmp_path / "out", write=["tfrecord"], shards=1, on_bad_image="skip", **limits)
    assert [row["name"] for row in files.table(tmp_path / "out")] == [name for name in members if "good" in name]


@pytest.mark.parametrize("limit", ["max_bad_images", "max_skipped"])
def test_skipping_has_a_limit(source, tmp_path, limit):
    with pytest.raises(DataError, match=f"--{limit.replace('_', '-')} allows .*b.JPEG"):
        steps.build(source, tmp_path / "out", on_bad_image="skip", **{limit: 0})
    assert steps.build(source, tmp_path / "out", on_bad_image="skip", **{limit: 1}).count == 2


def test_the_limit_counts_over_all_tasks(tmp_path):
    members = {"a.jpg": b"x", "b.jpg": make.jpeg(), "c.jpg": b"x", "l.txt": b"a 0\nb 5\nc 9\n"}
    with pytest.raises(DataError, match="at least 2 bad-image"):
        steps.build(
            files.put(tmp_path / "in.tar", make.tar(members)), tmp_path, on_bad_image="skip", max_bad_images=1, shards=3
        )


def test_a_split_of_bad_images_alone_is_refused(source, tmp_path):
    with pytest.raises(DataError, match="Every image is bad"):
        steps.build(source, tmp_path / "out", on_bad_image="skip", include="b*", label_file="l.txt")


@pytest.mark.parametrize(("error", "raised"), [(MemoryError, RunnerError), (StorageError, StorageError)])
def test_a_failure_of_ours_is_never_a_bad_image(source, tmp_path, monkeypatch, error, raised):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(
        *(("PIL.Image.open", fail) if error is MemoryError else ("beam_pipeline.sources.fetch._read_from_disk", fail))
    )
    with pytest.raises(raised) as caught:
        steps.build(source, tmp_path / "out", on_bad_image="skip")
    assert isinstance(caught.value.__cause__ or caught.value, error)
