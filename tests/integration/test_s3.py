"""S3 against SeaweedFS, a real server that enforces signatures, permissions and conditions, behind a proxy."""

import random
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from beam_pipeline import StorageError, storage
from beam_pipeline.dataset import workspace
from beam_pipeline.errors import ShortFile
from beam_pipeline.storage import Span, retries, s3_parts
from tests.support import datasets, files, make, servers, steps, tools
from tests.support.proxy import Proxy, s3_error

pytestmark = pytest.mark.integration

MIB = 1 << 20
BUCKET = "s3://private"
IDENTITIES = [
    {"name": "all", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]},
    {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "test"}], "actions": ["Read", "List"]},
    {"name": "anonymous", "actions": ["Read:public", "List:public"]},
]
TAR = make.tar(make.in_class_folders(48))
# A binary of 29 MB from three tasks, large enough for the server to copy some parts.
LARGE = {"recipe": {"size": 224, "resize": 224}, "shards": 1}
TINY = {"first": 1, "shards": 1}
BINARY = "binary/validation.bin"
NOT_IMPLEMENTED = s3_error(501, "NotImplemented")
DENIED = s3_error(403, "AccessDenied")


@pytest.fixture(scope="module")
def admin():
    """A client of the tests' own, which does not pass the proxy."""
    with servers.seaweedfs(tools.required("weed"), IDENTITIES) as url:
        client = boto3.session.Session().client("s3", endpoint_url=url)
        client.create_bucket(Bucket="private")
        client.put_object(Bucket="private", Key="in.tar", Body=TAR)
        yield client


@pytest.fixture(autouse=True)
def proxy(admin, monkeypatch):
    with Proxy(admin.meta.endpoint_url).running() as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setattr(storage, "_clients", {})
        monkeypatch.setattr(files, "s3_client", lambda: admin)
        monkeypatch.setattr(retries, "_FIRST_PAUSE_SECONDS", 0.001)
        yield proxy


@pytest.fixture
def folder():
    return f"{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    steps.build(files.put(folder / "in.tar", TAR), folder / "out", **LARGE)
    return files.digests(folder / "out")


def key(url):
    return url.removeprefix(f"{BUCKET}/")


def begin_upload(url):
    files.s3_client().create_multipart_upload(Bucket="private", Key=key(url))
    return url


def open_uploads(folder):
    listing = files.s3_client().list_multipart_uploads(Bucket="private", Prefix=key(folder))
    return sorted(f"{BUCKET}/{upload['Key']}" for upload in listing.get("Uploads", ()))


def pieces(folder, *sizes):
    """Spans of new objects with these sizes, and all their bytes."""
    contents = [random.Random(number).randbytes(size) for number, size in enumerate(sizes)]
    spans = [Span(files.put(f"{folder}/in/{number}", data), 0, len(data)) for number, data in enumerate(contents)]
    return spans, b"".join(contents)


def uploaded_bytes(proxy):
    return sum(request.body_bytes for request in proxy.requests if request.uploads_a_part)


# First, since it has much to do before it writes: a new SeaweedFS holds back all writes but one for 15 s.
def test_a_rerun_aborts_the_upload_of_a_killed_build(proxy, folder, on_disk, tmp_path):
    def kill_before_completing(request):
        if request.completes_an_upload:
            process.kill()
            reached.set()
            return "reset"
        return None

    config = files.put(tmp_path / "build.toml", "shards = 1\n[recipe]\nsize = 224\nresize = 224\n")
    proxy.answer, reached = kill_before_completing, threading.Event()
    command = make.command("build", "--config", config, "--input", f"{BUCKET}/in.tar", "--output", folder)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            messages = process.communicate(timeout=240)[1]
        finally:
            process.kill()
    assert reached.wait(5), messages
    (left,) = open_uploads(folder)
    assert left.startswith(f"{folder}/_work/validation/") and left.endswith(BINARY)
    proxy.answer = lambda request: None
    assert steps.build(f"{BUCKET}/in.tar", folder, **LARGE).status == "built"
    assert files.digests(folder) == on_disk and open_uploads(folder) == []


def test_one_of_many_racing_writers_wins(folder):
    url, store = f"{folder}/claim", storage.store(folder)
    for old in (None, b"first"):
        names = [b"writer %d" % number for number in range(4)]
        with ThreadPoolExecutor(4) as pool:
            won = list(pool.map(store.swap, [url] * 4, [old] * 4, names))
        assert [name for name, has_won in zip(names, won, strict=True) if has_won] == [files.get(url)]
        files.put(url, b"first")


def test_the_server_joins_all_but_the_parts_in_which_two_objects_meet(proxy, folder):
    spans, whole = pieces(folder, 8, 15 * MIB - 8, 5 * MIB, 3 * MIB, 3 * MIB, 4 * MIB, 100)
    storage.store(folder).concatenate(spans, f"{folder}/whole")
    assert files.get(f"{folder}/whole") == whole
    assert uploaded_bytes(proxy) == 3 * 5 * MIB + 100
    ranges = {request.headers["x-amz-copy-source-range"] for request in proxy.requests if request.copies_a_part}
    assert ranges == {None, f"bytes={5 * MIB - 8}-{10 * MIB - 9}", f"bytes={10 * MIB - 8}-{15 * MIB - 9}"}


def test_parts_grow_until_one_upload_takes_them_all(proxy, folder, monkeypatch):
    monkeypatch.setattr(s3_parts, "MAX_PARTS", 3)
    spans, whole = pieces(folder, *[5 * MIB] * 4)
    storage.store(folder).concatenate(spans, f"{folder}/out/whole")
    assert files.get(f"{folder}/out/whole") == whole and files.listing(f"{folder}/out") == ["whole"]
    assert not any("partNumber=4" in request.path for request in proxy.requests)


def test_a_part_that_is_too_short_is_not_joined(folder):
    (span,), _ = pieces(folder, 6 * MIB)
    with pytest.raises(ShortFile, match="/in/0 is shorter"):
        storage.store(folder).concatenate([Span(span.url, 0, 17 * MIB)], f"{folder}/whole")


def test_a_server_that_cannot_copy_parts_gets_the_bytes(proxy, folder):
    proxy.answer = lambda request: NOT_IMPLEMENTED if request.copies_a_part else None
    spans, whole = pieces(folder, 8, 11 * MIB, 6 * MIB)
    storage.store(folder).concatenate(spans, f"{folder}/whole")
    assert files.get(f"{folder}/whole") == whole and open_uploads(folder) == []


@pytest.mark.parametrize(
    ("copies_parts", "max_bytes", "uploaded"),
    [(True, 8 * MIB, 0), (False, 16 * MIB, 0), (False, 8 * MIB, 12 * MIB)],
    ids=["in parts", "501, as one object", "501, too large for that"],
)
def test_the_copy_of_a_large_object(proxy, folder, monkeypatch, copies_parts, max_bytes, uploaded):
    def answer(request):
        if request.copies_a_part:
            return None if copies_parts else NOT_IMPLEMENTED
        return s3_error(400, "InvalidRequest") if "x-amz-copy-source" in request.headers and too_large else None

    monkeypatch.setattr(s3_parts, "COPY_PART_BYTES", 6 * MIB)
    monkeypatch.setattr(s3_parts, "MAX_PART_BYTES", max_bytes)
    (source,), data = pieces(folder, 12 * MIB)
    proxy.answer, too_large = answer, len(data) > max_bytes
    storage.store(folder).copy(source.url, f"{folder}/final")
    assert files.get(f"{folder}/final") == data and uploaded_bytes(proxy) == uploaded


@pytest.mark.parametrize("garbled", ["download", "upload", "stored copy"])
def test_a_copy_through_the_worker_lets_no_damage_pass(proxy, folder, monkeypatch, garbled):
    def answer(request):
        if request.copies_a_part:
            return NOT_IMPLEMENTED
        if garbled == "upload":
            is_chosen = request.uploads_a_part
        else:
            is_chosen = request.method == "GET" and request.path.endswith("/0" if garbled == "download" else "/final")
        return next(once, None) if is_chosen else None

    monkeypatch.setattr(s3_parts, "COPY_PART_BYTES", 5 * MIB)
    monkeypatch.setattr(s3_parts, "MAX_PART_BYTES", 5 * MIB)
    (source,), data = pieces(folder, 10 * MIB)
    proxy.answer, once = answer, iter(["garbled upload" if garbled == "upload" else "garbled answer"])
    if garbled == "stored copy":
        with pytest.raises(StorageError, match="final was damaged while it was copied"):
            storage.store(folder).copy(source.url, f"{folder}/final")
    else:
        storage.store(folder).copy(source.url, f"{folder}/final")
        assert files.get(f"{folder}/final") == data
    assert not list(once)


def test_a_fault_in_the_joined_file_is_found_and_repaired(proxy, folder, on_disk):
    build = steps.Stepper(f"{BUCKET}/in.tar", folder, **LARGE).through("AssembleFiles")
    assert any(request.copies_a_part for request in proxy.requests)
    files.flip(build.load("split").locations[BINARY], 15 * MIB)
    build.finish()
    assert files.digests(folder) == on_disk


def test_a_rebuild_has_the_server_copy_what_it_reuses(proxy, folder):
    source = datasets.Source.of(f"{folder}/in")
    source.rebuild(f"{folder}/root", write="binary,tfrecord")
    source.edit("validation", 0, label="dog")
    proxy.requests.clear()
    outcome = source.rebuild(f"{folder}/root", write="binary,tfrecord", keep=1)
    sent = [request.path for request in proxy.requests if request.method == "PUT" and request.body_bytes]
    assert outcome.files_reused == 4
    assert len([path for path in sent if path.endswith(".tfrecord") or "-of-" in path]) == 1
    clean = source.build(f"{folder}/clean", write="binary,tfrecord")
    assert datasets.everything(outcome.folder) == datasets.everything(clean.folder)


def test_only_uploads_that_are_ours_and_unclaimed_are_aborted(folder):
    build = steps.Stepper(f"{BUCKET}/in.tar", folder, **TINY).through("Publish")
    space = build.run.space
    other_split = steps.Stepper(f"{BUCKET}/in.tar", folder, split="validation2").through("CheckPublished").run.space
    claimed = [begin_upload(url) for url in (space.url("staged", BINARY), f"{folder}/{BINARY}")]
    begin_upload(space.shared(f"{'0' * 16}-{'0' * 8}", "staged", BINARY))  # All that is left of an older work folder.
    not_ours = [
        other_split.url("staged", BINARY),
        space.shared("notes", "a"),
        f"{folder}/{BINARY}.backup",
        f"{folder}2",
    ]
    not_ours = [begin_upload(url) for url in not_ours]
    workspace.tidy(space)
    assert open_uploads(folder) == sorted(claimed + not_ours)
    build.finish()
    assert open_uploads(folder) == sorted(not_ours)


def test_a_twin_succeeds_though_the_first_to_publish_has_ended_its_upload(proxy, folder, on_disk):
    def overtake(request):
        if request.completes_an_upload:
            proxy.answer = lambda request: None
            first.append(steps.build(f"{BUCKET}/in.tar", folder, **LARGE).status)

    proxy.answer, first = overtake, []
    assert [steps.build(f"{BUCKET}/in.tar", folder, **LARGE).status, *first] == ["built", "built"]
    assert files.digests(folder) == on_disk and open_uploads(folder) == []


@pytest.mark.parametrize(("method", "query"), [("GET", "?uploads"), ("DELETE", "uploadId=")], ids=["list", "abort"])
def test_a_build_needs_no_permission_to_abort(proxy, folder, method, query):
    build = steps.Stepper(f"{BUCKET}/in.tar", folder, **TINY).through("CheckPublished")
    left = begin_upload(build.run.space.url("staged", BINARY))
    proxy.answer = lambda request: DENIED if request.method == method and query in request.path else None
    outcome = build.finish()
    assert (outcome.status, open_uploads(folder), files.listing(f"{folder}/_work")) == ("built", [left], [])
    assert not any(note.startswith("Warning") for note in outcome.notes)


def test_without_credentials_only_a_public_bucket_is_read(no_credentials, on_disk, tmp_path):
    files.s3_client().create_bucket(Bucket="public")
    steps.build(files.put("s3://public/in.tar", TAR), tmp_path / "out", **LARGE)
    assert files.digests(tmp_path / "out") == on_disk
    with pytest.raises(StorageError, match=r"private/in\.tar: there are no AWS credentials.*AWS_PROFILE"):
        steps.build(f"{BUCKET}/in.tar", tmp_path / "other")


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("AWS_ACCESS_KEY_ID", "reader", r'claim\.json: access denied .* says: "Access Denied.*s3:PutObject'),
        ("AWS_SECRET_ACCESS_KEY", "mistyped", r'in\.tar: access denied .*SignatureDoesNotMatch.* says: "The request'),
    ],
    ids=["read only", "wrong key"],
)
def test_a_refusal_gives_the_servers_reason(folder, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    with pytest.raises(StorageError, match=words):
        steps.build(f"{BUCKET}/in.tar", folder)
