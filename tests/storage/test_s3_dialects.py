"""Servers that answer otherwise than Amazon's."""

import base64
import random
import zlib

import pytest

from beam_pipeline import StorageError, storage
from beam_pipeline.storage import Span, s3_parts
from tests.support import datasets, files, make, s3_quirks, steps
from tests.support.proxy import Answer, s3_error

MIB = 1 << 20


def test_a_range_that_comes_with_the_whole_objects_checksum_as_from_ceph(proxied_s3, proxy, pauses):
    data = bytes(range(256))
    url = files.put(f"{proxied_s3}/file", data)
    checksum = base64.b64encode(zlib.crc32(data).to_bytes(4, "big")).decode()
    proxy.add_headers = lambda request: {"x-amz-checksum-crc32": checksum}
    assert storage.store(url).read(url, 10, 20) == data[10:30]


def test_a_listing_of_uploads_that_ignores_the_prefix_and_has_two_pages(proxy):
    def page(keys, rest=""):
        uploads = "".join(f"<Upload><Key>{key}</Key><UploadId>id</UploadId></Upload>" for key in keys)
        return Answer(200, f"<ListMultipartUploadsResult>{uploads}{rest}</ListMultipartUploadsResult>")

    more = "<IsTruncated>true</IsTruncated><NextKeyMarker>k</NextKeyMarker><NextUploadIdMarker>i</NextUploadIdMarker>"
    first, second = page(["other/a", "work/a"], more), page(["work/b", "work2/a"])
    proxy.answer = lambda request: second if "key-marker=k" in request.path else first
    uploads = storage.store("s3://bucket").open_uploads("s3://bucket/work")
    assert [upload.url for upload in uploads] == ["s3://bucket/work/a", "s3://bucket/work/b"]


@pytest.mark.parametrize("quirk", [s3_quirks.ceph, s3_quirks.r2], ids=["Ceph", "R2"])
def test_rebuilds_move_the_pointer_however_the_server_wants_its_etags(proxied_s3, proxy, tmp_path, quirk):
    proxy.answer, source = quirk(), datasets.Source.of(tmp_path, count=4)
    del source.splits["train"]
    first = source.rebuild(proxied_s3, shards=1)
    second = source.edit("validation", 0, data=datasets.image(7)).rebuild(proxied_s3, shards=1, keep=1)
    assert (first.status, second.status) == ("built", "built")
    assert first.folder != second.folder == datasets.current(proxied_s3)
    assert {path.partition("/")[0] for path in files.listing(proxied_s3)} == {
        "LATEST",
        second.folder.rpartition("/")[2],
    }


@pytest.mark.parametrize("new", [b"new", None], ids=["write", "delete"])
@pytest.mark.parametrize("when", [1, 2], ids=["before the first request", "between the two"])
def test_on_ceph_a_change_in_the_midst_of_a_swap_wins(proxied_s3, proxy, new, when):
    def intrude(request):
        if "If-Match" in request.headers and next(conditional_requests) == when:
            files.put(url, b"theirs")
        return ceph(request)

    url, ceph, conditional_requests = files.put(f"{proxied_s3}/file", b"old"), s3_quirks.ceph(), iter([1, 2])
    proxy.answer = intrude
    assert not storage.store(url).swap(url, b"old", new) and files.get(url) == b"theirs"


def test_on_r2_a_swap_that_loses_to_a_change_and_its_undoing_is_tried_again(proxied_s3, proxy, pauses):
    url, r2, once = files.put(f"{proxied_s3}/file", b"old"), s3_quirks.r2(), iter([s3_quirks.PRECONDITION_FAILED])
    proxy.answer = lambda request: r2(request) or (next(once, None) if "If-Match" in request.headers else None)
    assert storage.update(url, lambda old: b"new") == files.get(url) == b"new"


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
def test_a_server_that_takes_no_conditional_write_gives_a_clear_error(proxied_s3, proxy, pauses, tmp_path, header):
    proxy.answer = lambda request: s3_quirks.PRECONDITION_FAILED if header in request.headers else None
    with pytest.raises(StorageError, match=r"rebuilds\.json could not be changed in 30 tries.*conditional writes"):
        datasets.Source.of(tmp_path, count=4).rebuild(proxied_s3)


def test_a_binary_of_several_parts_is_built_on_r2(proxied_s3, proxy, tmp_path):
    source = files.put(tmp_path / "in.tar", make.tar(make.in_class_folders(48)))
    proxy.answer, options = s3_quirks.r2(), {"recipe": "paddle", "write": "binary"}
    steps.build(source, proxied_s3, **options)
    assert any(request.copies_a_part for request in proxy.requests)
    steps.build(source, tmp_path / "out", **options)
    assert files.digests(proxied_s3) == files.digests(tmp_path / "out")


@pytest.mark.parametrize("way", ["upload", "copy", "join of ranges", "join without UploadPartCopy"])
def test_every_way_to_write_in_parts_suits_r2(proxied_s3, proxy, monkeypatch, way):
    def answer(request):
        return s3_error(501, "NotImplemented") if request.copies_a_part and "without" in way else r2(request)

    monkeypatch.setattr(s3_parts, "UPLOAD_PART_BYTES", 5 * MIB)
    monkeypatch.setattr(s3_parts, "COPY_PART_BYTES", 6 * MIB)
    data, target = random.Random(0).randbytes(16 * MIB + 1), f"{proxied_s3}/target"
    source, proxy.answer, r2 = files.put(f"{proxied_s3}/source", data), answer, s3_quirks.r2()
    if way == "upload":
        storage.write(target, data)
    elif way == "copy":
        storage.store(target).copy(source, target)
    else:
        storage.store(target).concatenate([Span(source, 0, 8), Span(source, 8, len(data) - 8)], target)
    assert files.get(target) == data and any(request.completes_an_upload for request in proxy.requests)
