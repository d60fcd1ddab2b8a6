"""A write or a delete that rests on what was read holds only if that is still there."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from beam_pipeline import StorageError, storage
from beam_pipeline.dataset import commit, workspace
from beam_pipeline.storage import objects
from tests.support import files, steps
from tests.support.proxy import Proxy

LARGE = bytes(17 << 20)  # Past the size from which an upload to S3 goes in parts.


@pytest.fixture
def after_reading(monkeypatch):
    """Runs `intrude` once, right after a file whose URL ends thus has been read for the nth time."""

    def arrange(ending, intrude, nth=1):
        snapshot, reads = objects.ObjectStore._snapshot, []

        def intruded(store, url):
            found = snapshot(store, url)
            if url.endswith(ending):
                reads.append(url)
                if len(reads) == nth:
                    intrude(url)
            return found

        monkeypatch.setattr(objects.ObjectStore, "_snapshot", intruded)

    return arrange


@pytest.mark.parametrize("store", ["strict_gcs", "s3", "disk"])
def test_swap_deletes_only_what_it_expects(request, store):
    folder = request.getfixturevalue(store)
    url = files.put(f"{folder}/file", b"a")
    assert not storage.store(url).swap(url, b"b", None) and files.get(url) == b"a"
    assert storage.store(url).swap(url, b"a", None) and files.listing(folder) == []
    assert not storage.store(url).swap(url, b"a", None)


@pytest.mark.parametrize("new", [b"new", LARGE, None], ids=["small", "large", "delete"])
@pytest.mark.parametrize("theirs", [b"theirs", None], ids=["replaced", "deleted"])
def test_a_change_in_the_midst_of_a_swap_wins(s3, after_reading, new, theirs):
    url = files.put(f"{s3}/file", b"old")
    after_reading("/file", lambda url: files.put(url, theirs) if theirs else files.delete(url))
    swapped = storage.store(url).swap(url, b"old", new)
    assert storage.store(url).read_all(url) == theirs
    assert not swapped or new == theirs


def test_a_large_body_is_created_only_where_nothing_is(s3):
    url = files.put(f"{s3}/file", b"theirs")
    assert not storage.store(url).swap(url, None, LARGE)
    assert files.get(url) == b"theirs"


def test_release_leaves_the_claim_of_a_build_that_took_over(s3, source, after_reading):
    ours = steps.Stepper(source, s3).through("CheckPublished")
    after_reading(
        "claim.json", lambda url: steps.Stepper(source, s3, first=2, overwrite=True).through("CheckPublished")
    )
    workspace.release(ours.run.space)
    assert workspace.holder(ours.run.space).identity.options["first"] == 2


@pytest.mark.slow
def test_withdraw_leaves_the_manifest_of_a_build_that_came_between(s3, source, after_reading):
    steps.build(source, s3)
    ours = steps.Stepper(source, s3, first=2, overwrite=True).through("VerifyOutputs")
    after_reading("manifest.json", lambda url: files.put(url, b"theirs"), nth=2)
    commit.withdraw(ours.run.space)
    assert files.get(f"{s3}/meta/validation.manifest.json") == b"theirs"


def test_gcs_is_asked_to_delete_one_generation(strict_gcs, gcs_emulator, monkeypatch):
    """The emulator deletes whatever the request says, so this reads the request, and answers as GCS does."""
    url, deletes = files.put(f"{strict_gcs}/file", b"old"), []

    def refuse_deletes(method, path):
        if method == "DELETE":
            deletes.append(path)
            return "412"
        return None

    with Proxy(gcs_emulator, refuse_deletes).running() as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        monkeypatch.setattr(storage, "_clients", {})
        assert not storage.store(url).swap(url, b"old", None)
        assert len(deletes) == 1 and f"ifGenerationMatch={storage.stat(url).version}" in deletes[0]


def test_a_server_without_conditional_deletes_still_builds(s3, source):
    def refuse(request, **_):
        if "If-Match" in request.headers:
            refused.append(request.url)
            raise ClientError({"Error": {"Code": "NotImplemented"}, "ResponseMetadata": {"HTTPStatusCode": 501}}, "")

    refused, events = [], storage.store(s3)._client.meta.events
    events.register("before-send.s3.DeleteObject", refuse)
    try:
        assert steps.build(source, s3).status == "built"
    finally:
        events.unregister("before-send.s3.DeleteObject", refuse)
    assert refused and not any(path.startswith("_work") for path in files.listing(s3))


def test_swaps_on_a_disk_stay_atomic_while_the_folder_comes_and_goes(tmp_path):
    """Each thread takes a create-only file in turn, and removes the folder after it, as a run does with `_work`."""
    folder, holders, most = str(tmp_path / "_work/validation"), set(), []

    def take_turns(name):
        for _ in range(150):
            if storage.DISK.swap(f"{folder}/claim", None, name):
                holders.add(name)
                most.append(len(holders))
                assert storage.DISK.read_all(f"{folder}/claim") == name
                holders.remove(name)
                assert storage.DISK.swap(f"{folder}/claim", name, None)
            storage.DISK.delete_unfinished(f"{folder}/")
            storage.DISK.remove_empty(folder, str(tmp_path / "_work"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(take_turns, [b"a", b"b", b"c", b"d"]))
    assert set(most) == {1} and list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("race", [FileExistsError, FileNotFoundError])
def test_a_folder_is_made_although_other_runs_remove_it_or_its_parent(race, tmp_path, monkeypatch):
    """`mkdir` meets a folder that is gone a moment later, or finds that its parent has just gone."""
    mkdir, races = os.mkdir, [race] * 3

    def racing_mkdir(*arguments):
        if races:
            raise races.pop()
        mkdir(*arguments)

    monkeypatch.setattr(os, "mkdir", racing_mkdir)
    storage.write(f"{tmp_path}/_work/validation/claim", b"ours")
    assert (tmp_path / "_work/validation/claim").read_bytes() == b"ours" and not races


def test_a_file_in_the_place_of_a_folder_is_named(tmp_path):
    (tmp_path / "_work").touch()
    with pytest.raises(StorageError, match="_work: File exists"):
        storage.DISK.swap(f"{tmp_path}/_work/validation/claim", None, b"ours")
