"""A stored split's index and hashes, read as columns."""

import hashlib
from dataclasses import replace

import pytest

from beam_pipeline import DataError
from beam_pipeline.dataset import columns, index
from beam_pipeline.dataset.splits import open_split
from tests.support import files, make, steps

_NAMES = ["c0/plain.jpg", 'c0/"quoted".jpg', "c0/a\tb\r.jpg", "c1/é\u2028.jpg", "c1/NA.jpg", "=c/a,b.jpg"]


@pytest.fixture
def members():
    return {name: make.jpeg(seed, (8, 8)) for seed, name in enumerate(_NAMES)}


@pytest.fixture
def split(members, tmp_path):
    steps.build(files.put(tmp_path / "in.tar", make.tar(members)), tmp_path / "out", shards=3)
    return open_split(tmp_path / "out")


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_the_columns_are_the_rows_and_the_hashes(members, split, batch_bytes, monkeypatch):
    monkeypatch.setattr(columns, "_BATCH_BYTES", batch_bytes)
    assert columns.read_columns(split, *index.Row._fields).to_pylist() == [row._asdict() for row in split.rows()]
    found = columns.read_columns(split, "sha256", "name").to_pydict()
    assert sorted(found["name"]) == sorted(members)
    assert found["sha256"] == [hashlib.sha256(members[name]).digest() for name in found["name"]]


def test_a_split_without_hashes_has_nulls(split):
    kept = tuple(file for file in split.manifest.files if file != split.manifest.source_hashes)
    without = replace(split, manifest=replace(split.manifest, files=kept))
    assert columns.read_columns(without, "sha256")["sha256"].to_pylist() == [None] * len(_NAMES)


def test_a_damaged_index_is_refused(split, tmp_path):
    path = tmp_path / "out" / split.manifest.index.path
    path.write_bytes(path.read_bytes().replace(b"plain", b"plane"))
    with pytest.raises(DataError, match="is damaged at byte"):
        columns.read_columns(split, "label")
