"""Reads that are repeated because their bytes may have been corrupted in transit."""

import pytest

from beam_pipeline import StorageError, storage


def reader(*results):
    return iter(results).__next__


def test_the_first_valid_read_counts():
    assert storage.read_until_valid(reader(b"1", b"2", b"3", b"a"), bytes.isalpha, StorageError()) == b"a"
    with pytest.raises(StorageError, match="never valid"):
        storage.read_until_valid(reader(b"1", b"1", b"1", b"1", b"a"), bytes.isalpha, StorageError("never valid"))


def test_bytes_count_once_they_are_valid_or_have_come_twice():
    assert storage.read_until_stable(reader(b"1", b"2", b"1"), "in.tar") == b"1"
    assert storage.read_until_stable(reader(b"1", b"a"), "in.tar", bytes.isalpha) == b"a"
    with pytest.raises(StorageError, match=r"in\.tar: every read gives other bytes"):
        storage.read_until_stable(reader(b"1", b"2", b"3", b"4", b"4"), "in.tar", bytes.isalpha)
