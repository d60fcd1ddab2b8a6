"""An image inside a gzip wrapper is recovered, within the limits."""

import gzip
import re
import tracemalloc

import pytest

import beam_pipeline
from beam_pipeline import DataError, readers
from beam_pipeline.base.limits import Limits
from beam_pipeline.conversion import gzip_wrapper
from beam_pipeline.errors import BadImage
from tests.support import datasets, files, make, steps

NAME = "c1/001.jpg"
MEMBERS = make.in_class_folders(12, 2)
OF_SOURCE = re.compile(r"^hashes/|manifest")
PACKED = gzip.compress(MEMBERS[NAME])


def source_with(folder, data):
    return files.put(folder / "in.tar", make.tar(MEMBERS | {NAME: data}))


@pytest.mark.parametrize("write", ["tfrecord", "binary,tfrecord,webdataset"])
def test_the_outputs_store_the_image_inside(tmp_path, write):
    steps.build(source_with(tmp_path, MEMBERS[NAME]), tmp_path / "plain", write=write)
    outcome = steps.build(source_with(tmp_path, PACKED), tmp_path / "out", write=write)
    assert f"Unpacked 1 image ({NAME}) from a gzip wrapper." in outcome.notes
    plain, recovered = (
        {path: digest for path, digest in files.digests(tmp_path / name).items() if not OF_SOURCE.search(path)}
        for name in ("plain", "out")
    )
    assert plain and recovered == plain
    assert beam_pipeline.verify(tmp_path / "out").sound


def test_a_rebuild_reuses_it_and_keeps_the_note(tmp_path, monkeypatch):
    source = source_with(tmp_path, PACKED)
    steps.build(source, tmp_path / "out", versioned=True)
    files.put(source, source.read_bytes() + make.tar({"readme": b"new"}))
    decoded = datasets.watch_decoding(monkeypatch)
    outcome = steps.build(source, tmp_path / "out", versioned=True)
    assert (outcome.status, outcome.count, decoded) == ("built", 12, [])
    assert any("gzip wrapper" in note for note in outcome.notes)


def test_the_sample_for_a_users_step_has_it(tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar({name: gzip.compress(x) for name, x in MEMBERS.items()}))
    step = files.put(tmp_path / "step.py", b"def keep(example):\n    return example\n")
    assert steps.build(source, tmp_path / "out", map=f"{step}:keep").count == 12


BAD = {
    "cut": (PACKED[:-40], "broken gzip file: its gzip data ends early"),
    "a wrong checksum": (PACKED[:-8] + bytes(8), "broken gzip file: the gzip checksum"),
    "only a header": (PACKED[:5], "broken gzip file"),
    "no image": (gzip.compress(b"text"), "it is not an image"),
    "two wrappers": (gzip.compress(PACKED), "it is not an image"),
    "too large": (gzip.compress(MEMBERS[NAME] + bytes(100_000)), "more than --max-member-bytes"),
}


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_one_is_a_bad_image(tmp_path, kind):
    data, cause = BAD[kind]
    source = source_with(tmp_path, data)
    with pytest.raises(DataError, match=f"{NAME}: .*{cause}.*--on-bad-image skip"):
        steps.build(source, tmp_path / "out", max_member_bytes=50_000)
    assert steps.build(source, tmp_path / "out", max_member_bytes=50_000, on_bad_image="skip").count == 11


def test_a_bomb_is_refused_before_it_is_in_memory():
    bomb = gzip.compress(bytes(10 << 20)) * 100
    tracemalloc.start()
    try:
        with pytest.raises(BadImage, match="swells to more than 16,777,216 bytes"):
            gzip_wrapper.unwrap(bomb, Limits())
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


def test_a_list_of_loose_files_is_read_like_a_build(tmp_path):
    files.put(tmp_path / "plain.jpg", MEMBERS[NAME])
    files.put(tmp_path / "wrapped.jpg", PACKED)
    dataset = readers.ListDataset(tmp_path, files.put(tmp_path / "list.txt", "plain.jpg 0\nwrapped.jpg 0\n"))
    assert dataset[1][0].tobytes() == dataset[0][0].tobytes()
