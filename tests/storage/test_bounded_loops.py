"""Whatever a store answers, every loop around it ends, with an error that names the file."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from beam_pipeline import StorageError, storage
from beam_pipeline.dataset import derived
from beam_pipeline.dataset.versions import ledger
from tests.support import files, make, steps
from tests.support.proxy import Answer


@pytest.fixture
def source(tmp_path):
    return files.put(tmp_path / "in.tar", make.labelled_tar(4))


@pytest.fixture
def refuse_swaps(monkeypatch, pauses):
    """Makes every swap fail, of the files on a disk that have this name."""
    swap = storage.DISK.swap

    def refuse(name):
        monkeypatch.setitem(vars(storage.DISK), "swap", lambda url, *data: not url.endswith(name) and swap(url, *data))

    return refuse


def test_no_racing_update_is_lost(tmp_path):
    url = str(tmp_path / "log")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: storage.update(url, lambda old: (old or b"") + bytes([number])), range(32)))
    assert sorted(files.get(url)) == list(range(32))


@pytest.mark.parametrize("name", ["claim.json", "_info.json", "rebuilds.json", "LATEST.validation"])
def test_a_file_that_cannot_be_swapped_is_named(source, tmp_path, refuse_swaps, pauses, name):
    refuse_swaps(name)
    with pytest.raises(StorageError, match=f"/{name} could not be changed in 30 tries"):
        steps.build(
            source, tmp_path / "out", write="webdataset", versioned=name in ("rebuilds.json", "LATEST.validation")
        )
    assert len(pauses) >= 29


def test_a_lost_claim_that_cannot_be_written_again_is_named(source, tmp_path, refuse_swaps):
    build = steps.Stepper(source, tmp_path / "out").through("VerifyOutputs")
    files.delete(build.run.space.claim_url)
    refuse_swaps("claim.json")
    with pytest.raises(StorageError, match=r"/claim\.json could not be changed"):
        build.finish()


def test_an_export_that_cannot_be_swapped_is_named(tmp_path, refuse_swaps):
    files.put(tmp_path / "dataset_info.json", json.dumps({"name": "imagenet_beam", "splits": [{"name": "train"}]}))
    refuse_swaps("dataset_info.json")
    with pytest.raises(StorageError, match=r"/dataset_info\.json could not be changed"):
        derived.remove(str(tmp_path), "train", [])


def test_the_search_for_a_free_version_ends(source, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "take_hold", lambda space, hold: False)
    with pytest.raises(StorageError, match=r"1,000 versions named \w+-N in a row are taken"):
        steps.build(source, tmp_path / "out", versioned=True)


def s3_page(token):
    return Answer(200, f"<ListBucketResult><IsTruncated>true</IsTruncated>{token}</ListBucketResult>")


@pytest.mark.parametrize(
    ("bucket", "page"),
    [
        ("gs://bucket", Answer(200, json.dumps({"nextPageToken": "same"}))),
        ("s3://bucket", s3_page("<NextContinuationToken>same</NextContinuationToken>")),
        ("s3://bucket", s3_page("")),
    ],
    ids=["GCS", "S3", "S3 without a token"],
)
def test_a_listing_that_repeats_a_page_ends(proxy, bucket, page):
    proxy.answer = lambda request: page
    with pytest.raises(StorageError, match=f"{bucket}/in: the server's listing never ends"):
        list(storage.store(bucket).walk(f"{bucket}/in"))


def test_a_copy_on_gcs_that_makes_no_progress_ends(proxy, pauses):
    state = {"done": False, "rewriteToken": "same", "totalBytesRewritten": "5", "objectSize": "9"}
    proxy.answer = lambda request: Answer(200, json.dumps(state))
    with pytest.raises(StorageError, match=r"bucket/b: gave up after 10 tries \(the copy makes no progress\)"):
        storage.store("gs://bucket").copy("gs://bucket/a", "gs://bucket/b")
